"""Runs `gridcls` in this process, in the working folder."""

import json
import shlex

from typer.testing import CliRunner

from gridcls.cli.main import app


def run(command, *more):
    """What it printed on standard output. A user's mistake comes out as the UserError."""
    result = CliRunner().invoke(app, [*shlex.split(command), *map(str, more)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def objects(command, *more):
    return [json.loads(line) for line in run(command, *more, "--json").splitlines()]
