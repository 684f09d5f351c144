"""`gridcls replay`."""

import sys
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from gridcls.cli.common import ConfigPath, JsonFlag, counted, err, out, plain, print_json, progress_bar
from gridcls.config.load import DEFAULT_PATH, load
from gridcls.errors import UserError
from gridcls.signals.samples import stable_id
from gridcls.store import time_shift
from gridcls.store.database import Store


def replay(
    paths: Annotated[list[Path], typer.Argument(help="Parquet, CSV, COMTRADE or pcap files, or folders.")],
    replace: Annotated[
        bool | None,
        typer.Option(
            "--replace/--keep-both",
            help="After a change of time zone: replace these recordings' old events and keep their labels, "
            "or leave them beside the new.",
            show_default="ask",
        ),
    ] = None,
    as_json: JsonFlag = False,
    config: ConfigPath = DEFAULT_PATH,
) -> None:
    """Find the events in recordings, and store them. Replaying again names them with the active model."""
    from gridcls.readers.files.recordings import Account, read_files
    from gridcls.reports.replayed_files import Seen, file_accounts
    from gridcls.stream import replay as replaying
    from gridcls.stream.detect.report import Report

    settings, unread = load(config), Counter[str]()
    accounts: dict[Path, Account] = {}
    found: dict[str, Seen] = {}

    def note(report: Report) -> None:
        found.update((one.event.id, Seen.of(one.event)) for one in report.findings)

    run = stable_id("r", repr(sorted(path.resolve() for path in paths)), 0)
    with Store(settings) as store:
        if replace is not False:
            _replace_after_zone_change(store, paths, ask=not replace)
        with progress_bar() as show:
            blocks = read_files(paths, settings, unread, partial(show, "Replaying"), accounts)
            summary = replaying.replay(store, blocks, run, unread, note)
    rejected = ", ".join(f"{reason} {count:,}" for reason, count in summary.rejected.most_common())
    files = file_accounts(accounts, found.values())
    if as_json:
        print_json(vars(summary) | {"files": files})
    else:
        for file in files if len(files) > 1 else ():
            out.print(plain(_told(file)), soft_wrap=True)
        counts = {"sample": summary.samples, "window": summary.windows, "event": summary.events}
        out.print(", ".join(counted(count, noun) for noun, count in counts.items()) + ".")
        if rejected:
            out.print(f"Bad data: {rejected}. `gridcls status` shows it by source.")
        if summary.events:
            out.print("`gridcls incidents` and `gridcls events` list them, and `gridcls label` reviews them.")
    if not summary.samples:
        raise UserError(
            f"No sample could be used{f' ({rejected})' if rejected else ''}. "
            "Check that the config fits these files: `gridcls init` says what it finds in them."
        )


def _told(file: dict[str, Any]) -> str:
    if file["passed_over"]:
        return f"{file['file']}: passed over"
    rates = " and ".join(f"{hz:g}" for hz in file["sample_rates_hz"][:6])
    held = f"{counted(file['samples'], 'sample')} of {counted(len(file['sources']), 'source')}"
    events = counted(file["events"], "event") if file["events"] else "no event"
    return f"{file['file']}: {held}{f' at {rates} a second' if rates else ''}, {events}"


def _replace_after_zone_change(store: Store, paths: list[Path], ask: bool) -> None:
    """Moves the old events to their new times, where the replay then updates them."""
    from gridcls.readers.files.table_columns import listed
    from gridcls.stream import time_zone_change

    change, zone = time_zone_change.find(store, paths), store.settings.input.time_zone
    if not change.events:
        return
    said = (
        f"The time zone has changed from {' and '.join(sorted(change.old_zones))} to {zone or 'UTC'} since "
        f"{listed(sorted(change.files))} was replayed, "
        f"so {counted(change.events, 'event')} would stand twice."
    )
    err.print(plain(said), soft_wrap=True)
    question = "Replace the old events, keeping their labels?"
    if ask and not (sys.stdin and sys.stdin.isatty() and typer.confirm(question, err=True)):
        raise UserError(
            "Nothing was changed. Give --replace to replace the old events and keep their labels, "
            "or --keep-both if they are of another recording."
        )
    time_shift.shift(store, change.starts, zone)
    err.print(f"Moved {counted(change.events, 'event')} to the new times, with any labels.", soft_wrap=True)
