"""Finds what an earlier replay stored of the same recordings under another `input.time_zone`."""

import contextlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from gridcls.config.settings import Settings
from gridcls.errors import UserError
from gridcls.readers.files.recordings import Account, read_files, recordings
from gridcls.readers.files.table_columns import OtherFile
from gridcls.signals.samples import SECOND
from gridcls.store import time_shift
from gridcls.store.database import Store

Periods = dict[str, tuple[int, int]]  # by source, its first and last time


@dataclass
class ZoneChange:
    files: set[str] = field(default_factory=set)
    old_zones: set[str] = field(default_factory=set)
    starts: dict[time_shift.Item, int] = field(default_factory=dict)  # where each belongs under the new zone

    @property
    def events(self) -> int:
        return sum(item.config is not None for item in self.starts)


def find(store: Store, paths: Sequence[Path]) -> ZoneChange:
    """A recording is known by its file's name, its sources and the period that it has under the old zone."""
    settings, change = store.settings, ZoneChange()
    zone = settings.input.time_zone or "UTC"
    others = {config: old for config, old in time_shift.zones(store).items() if old != zone}
    files = recordings(paths)
    stored = time_shift.events_from(store, {path.name for path in files}, others)
    for path in (path for path in files if path.name in stored):
        now: Periods = {}
        with contextlib.suppress(OtherFile):  # any other fault stops the replay before anything is moved
            _read_periods(path, settings, settings.input.time_zone, now)
        for old in sorted({others[event.config or ""] for event in stored[path.name]}):
            before: Periods = {}
            with contextlib.suppress(UserError):  # the earlier replay stopped at the same row
                _read_periods(path, settings, old, before)
            for source, (first_ns, last_ns) in before.items():
                if now.get(source, before[source]) == before[source]:
                    continue  # its times carry their own offset, or the zones agree
                events = [
                    event
                    for event in stored[path.name]
                    if (event.source, others[event.config or ""]) == (source, old)
                    and first_ns - SECOND <= event.start_ns <= last_ns
                ]
                if events:
                    change.files.add(path.name)
                    change.old_zones.add(old)
                    for item in [*events, *time_shift.windows_between(store, source, first_ns, last_ns)]:
                        change.starts[item] = _in_zone(item.start_ns, old, zone)
    return change


def _read_periods(path: Path, settings: Settings, zone: str | None, periods: Periods) -> None:
    given = settings.input.model_copy(update={"time_zone": zone})
    accounts: dict[Path, Account] = {}
    try:
        for _ in read_files(
            [path], settings.model_copy(update={"input": given}), Counter(), accounts=accounts
        ):
            pass
    finally:  # as far as it was read
        periods |= accounts.get(path, Account()).periods


def _in_zone(time_ns: int, old: str, new: str) -> int:
    """The moment at which clocks in the new zone show what those in the old one show at `time_ns`."""
    seconds, rest_ns = divmod(time_ns, SECOND)
    shown = datetime.fromtimestamp(seconds, ZoneInfo(old))
    return int(shown.replace(tzinfo=ZoneInfo(new)).timestamp()) * SECOND + rest_ns
