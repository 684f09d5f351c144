"""What the commands share: the --config option, and printing."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from gridcls.config.load import DEFAULT_PATH
from gridcls.config.roles import Kind
from gridcls.text import plain as plain

ConfigPath = Annotated[
    Path,
    typer.Option(
        "--config", envvar="GRIDCLS_CONFIG", help="The settings file.", show_default=str(DEFAULT_PATH)
    ),
]
DEMO_FOLDER = Path("gridcls-demo")
JsonFlag = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
KindOption = Annotated[Kind | None, typer.Option("--kind", help="Only for this kind of signal.")]

# Markup and emoji codes are off, so that names from data and operators print as they are.
out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """On a terminal's standard error. Gives a function that takes the stage, and the share that is done."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as bar:
        task = bar.add_task("", total=1.0)
        yield lambda stage, done: bar.update(task, description=stage, completed=done)
