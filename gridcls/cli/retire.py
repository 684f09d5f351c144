"""`gridcls retire`."""

import time
from fnmatch import fnmatchcase
from typing import Annotated

import typer

from gridcls.cli.common import ConfigPath, counted, err, out, plain
from gridcls.config.load import DEFAULT_PATH, load
from gridcls.errors import UserError
from gridcls.reports.status import is_stale
from gridcls.store import sources
from gridcls.store.database import Store


def retire(
    names: Annotated[
        list[str], typer.Argument(metavar="SOURCE...", help="Names, or patterns such as 'test-*'.")
    ],
    undo: Annotated[bool, typer.Option("--undo", help="Watch them again.")] = False,
    config: ConfigPath = DEFAULT_PATH,
) -> None:
    """Stop the alerts that a source is silent or blind, until it sends good, complete data again."""
    with Store(load(config)) as store:
        known = {own.source: own for own in sources.live(store, time.time_ns())}
        chosen: list[str] = []
        for name in names:
            if not (found := [name] if name in known else [own for own in known if fnmatchcase(own, name)]):
                raise UserError(
                    f"The daemon has heard no source {name!r}. `gridcls status --all` lists them."
                )
            chosen += found
        chosen = list(dict.fromkeys(chosen))
        sources.retire(store, chosen, undo)
        sending = [n for n in chosen if not (known[n].blind_to or is_stale(store, known[n]))]
    what = plain(chosen[0]) if len(chosen) == 1 else counted(len(chosen), "source")
    out.print(f"Watching {what} again." if undo else f"Retired {what}.")
    if sending and not undo:
        err.print(plain(f"{sending[0]} has just sent good data. If more comes, it is watched again."))
