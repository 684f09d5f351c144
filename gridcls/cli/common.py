"""What the commands share: the --config option, and printing."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from gridcls.config.load import DEFAULT_PATH

ConfigPath = Annotated[
    Path,
    typer.Option(
        "--config", envvar="GRIDCLS_CONFIG", help="The settings file.", show_default=str(DEFAULT_PATH)
    ),
]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]

# Markup and emoji codes are off, so that names from data and operators print as they are.
out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: object) -> str:
    """Text from outside, with the characters that would steer a terminal made visible."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))
