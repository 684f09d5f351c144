"""What `label`, `events` and `evaluate` share: options, and a --config on either side of the subcommand."""

from pathlib import Path
from typing import Annotated

import typer

from gridcls.cli.common import DEMO_FOLDER, err
from gridcls.config.load import DEFAULT_PATH, load
from gridcls.config.mapping import DateOrder
from gridcls.config.settings import Settings
from gridcls.labeling.labels import operator, storable

Output = Annotated[Path | None, typer.Option("--output", "-o", help="Write to this file.")]
Force = Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")]
Zone = Annotated[
    str | None,
    typer.Option(
        "--time-zone",
        "--timezone",
        metavar="ZONE",
        help="The zone of times with no offset, such as Europe/Berlin.",
    ),
]
Dates = Annotated[DateOrder | None, typer.Option(help="Day or month first, in dates such as 03/04/2026.")]
Encoding = Annotated[str, typer.Option(help="The file's encoding, such as cp1252.")]
EventId = Annotated[str, typer.Argument(metavar="ID", help="An event's id, or the start of one.")]
Author = Annotated[
    str | None,
    typer.Option(
        "--who", "--by", envvar="GRIDCLS_WHO", help="The name to record.", show_default="your login"
    ),
]


def author(given: str | None) -> str:
    return storable((given or "").strip() or operator())[:100]


def settings_for(context: typer.Context, config: Path) -> Settings:
    typed_here = getattr(context.get_parameter_source("config"), "name", "") == "COMMANDLINE"
    group = context.parent.params if context.parent else {}
    path, demo = config if typed_here else Path(group.get("config", config)), DEMO_FOLDER / DEFAULT_PATH
    if path == DEFAULT_PATH and not path.exists() and demo.exists():
        err.print(f"There is no {path} here, so this uses the demo's simulated data in {DEMO_FOLDER}.")
        path = demo
    return load(path)
