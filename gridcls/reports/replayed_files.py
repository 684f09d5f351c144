"""What a replay made of each file, also of one that gave no event."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, Self

from gridcls.readers.files.recordings import Account
from gridcls.records import Event
from gridcls.signals.samples import iso


class Seen(NamedTuple):
    """As much of an event as places it in a file."""

    source: str
    start_ns: int
    end_ns: int

    @classmethod
    def of(cls, event: Event) -> Self:
        return cls(event.source, event.start_ns, event.end_ns)


def file_accounts(accounts: dict[Path, Account], events: Iterable[Seen]) -> list[dict[str, Any]]:
    """An event counts for every file that has samples of it."""
    starts: dict[str, list[int]] = defaultdict(list)
    ends: dict[str, list[int]] = defaultdict(list)
    for event in events:
        starts[event.source].append(event.start_ns)
        ends[event.source].append(event.end_ns)
    for times in (*starts.values(), *ends.values()):
        times.sort()
    return [
        {
            "file": str(path),
            "sources": list(account.periods),
            "sample_rates_hz": sorted(account.rates_hz),
            "start": iso(min(first for first, _ in account.periods.values())) if account.periods else None,
            "samples": account.samples,
            "events": sum(
                bisect_right(starts[source], last) - bisect_left(ends[source], first)
                for source, (first, last) in account.periods.items()
            ),
            "passed_over": account.passed_over or None,
        }
        for path, account in sorted(accounts.items())
    ]
