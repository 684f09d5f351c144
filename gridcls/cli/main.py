"""The `gridcls` command. Commands import what is heavy only when they run, so that the rest start at once."""

import logging
import os
import sqlite3
import sys
import time
from importlib.metadata import version
from typing import Annotated

import typer

from gridcls.cli import events, incidents, label, model, pool
from gridcls.cli.backup import backup, restore
from gridcls.cli.bridge import bridge
from gridcls.cli.common import plain
from gridcls.cli.demo import demo
from gridcls.cli.evaluate import evaluate
from gridcls.cli.init import init
from gridcls.cli.mute import mute, unmute
from gridcls.cli.produce import produce
from gridcls.cli.replay import replay
from gridcls.cli.report import report
from gridcls.cli.retire import retire
from gridcls.cli.run import run
from gridcls.cli.status import status
from gridcls.cli.train import train
from gridcls.cli.web import web
from gridcls.errors import UserError
from gridcls.text import print_any_text

# A traceback with its local variables could show a password.
app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (
    demo,
    init,
    run,
    replay,
    produce,
    bridge,
    train,
    evaluate,
    status,
    mute,
    unmute,
    retire,
    backup,
    restore,
):
    app.command()(command)
app.command()(report)
app.command()(web)
for name, group in (
    ("events", events),
    ("incidents", incidents),
    ("label", label),
    ("model", model),
    ("pool", pool),
):
    app.add_typer(group.app, name=name)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"gridcls {version('gridcls')}")
        raise typer.Exit


@app.callback()
def _gridcls(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Names power-grid disturbances, and learns from a few operator labels. Start with `gridcls demo`."""


def main() -> None:
    _decode_arguments_as_utf8()
    print_any_text()
    # Windows are small: more threads cost more than they give, and would starve the poll loop.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    _log_to_standard_error()
    try:
        app(prog_name="gridcls")
    except UserError as error:
        sys.exit(plain(error))
    except sqlite3.DatabaseError as error:
        if type(error) not in (sqlite3.DatabaseError, sqlite3.OperationalError):
            raise
        sys.exit(
            f"The store failed: {error}. Check the free space and permissions, or restore it from a backup."
        )
    except OSError as error:
        sys.exit(plain(error))


def _decode_arguments_as_utf8() -> None:
    """Under an ASCII locale, no argument or file name could hold an accent. Only a restart changes that."""
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        variables = {"PYTHONIOENCODING": "ascii", **os.environ, "PYTHONUTF8": "1"}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], variables)


def _log_to_standard_error() -> None:
    formatter = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    log = logging.getLogger("gridcls")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
