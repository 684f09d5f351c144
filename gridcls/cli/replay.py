"""`gridcls replay`."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from gridcls.cli.common import ConfigPath, JsonFlag, counted, out, print_json
from gridcls.cli.progress import progress_bar
from gridcls.config.load import DEFAULT_PATH, load
from gridcls.errors import UserError


def replay(
    paths: Annotated[list[Path], typer.Argument(help="Parquet, CSV or COMTRADE files, or folders of them.")],
    as_json: JsonFlag = False,
    config: ConfigPath = DEFAULT_PATH,
) -> None:
    """Find the events in recordings, and store them. Replaying again names them with the active model."""
    from gridcls.signals.samples import stable_id
    from gridcls.store.database import Store
    from gridcls.stream import replay as replaying
    from gridcls.stream.inputs.files import read_files

    settings, unread = load(config), Counter[str]()
    run = stable_id("r", repr(sorted(path.resolve() for path in paths)), 0)
    with Store(settings) as store, progress_bar() as show:
        summary = replaying.replay(
            store, read_files(paths, settings, unread, partial(show, "Replaying")), run, unread
        )
    rejected = ", ".join(f"{reason} {count:,}" for reason, count in summary.rejected.most_common())
    if as_json:
        print_json(vars(summary))
    else:
        counts = {"sample": summary.samples, "window": summary.windows, "event": summary.events}
        out.print(", ".join(counted(count, noun) for noun, count in counts.items()) + ".")
        if rejected:
            out.print(f"Bad data: {rejected}. `gridcls status` shows it by source.")
        if summary.events:
            out.print("`gridcls events` lists the events, and `gridcls label` reviews them.")
    if not summary.samples:
        raise UserError(
            f"No sample could be used{f' ({rejected})' if rejected else ''}. "
            "Check that the config fits these files: `gridcls init` says what it finds in them."
        )
