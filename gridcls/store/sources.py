"""What each source has sent, and what was wrong with it."""

import json
import time
from collections import Counter
from dataclasses import dataclass, field

from gridcls.signals.samples import SECOND
from gridcls.store.database import Store
from gridcls.store.records import Delivery

# A source is forgotten after this long a silence.
_KEEP_NS = 30 * 86_400 * SECOND


@dataclass
class Totals:
    """One source, over all runs."""

    source: str
    last_ns: int = 0
    samples: int = 0
    windows: int = 0
    de_energised: bool = False
    heard_at: int | None = None  # when Kafka last brought a good sample of it
    problems: Counter[str] = field(default_factory=Counter)


def record(store: Store, delivery: Delivery) -> None:
    """A report that is repeated after a crash, with smaller totals, changes nothing."""
    now = time.time_ns()
    store.execute_many(
        """INSERT INTO sources VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (source, run) DO UPDATE SET
               first_ns = excluded.first_ns, last_ns = excluded.last_ns, samples = excluded.samples,
               windows = excluded.windows, de_energised = excluded.de_energised, problems = excluded.problems,
               seen_at = iif(excluded.samples > samples, excluded.seen_at, seen_at)
           WHERE excluded.samples >= samples""",
        [
            (
                h.source, delivery.run, delivery.partition, h.first_ns, h.last_ns, h.samples, h.windows,
                h.de_energised, json.dumps(h.problems) if h.problems else "{}", now,
            )
            for h in delivery.health
        ],
    )  # fmt: skip


def totals(store: Store) -> list[Totals]:
    """By name. The one with no name holds the problems of input that named no source."""
    found: dict[str, Totals] = {}
    for row in store.rows("SELECT * FROM sources ORDER BY source, seen_at"):
        total = found.setdefault(row["source"], Totals(row["source"]))
        total.last_ns, total.de_energised = max(total.last_ns, row["last_ns"]), bool(row["de_energised"])
        total.samples += row["samples"]
        total.windows += row["windows"]
        total.problems.update(json.loads(row["problems"]))
        if row["partition"]:
            total.heard_at = row["seen_at"]
    return list(found.values())


def silences(store: Store, now_ns: int) -> dict[str, float]:
    """Seconds since Kafka last brought a good sample, for the sources heard in the past day."""
    rows = store.rows(
        """SELECT source, max(seen_at) FROM sources WHERE partition IS NOT NULL AND source != ''
           GROUP BY source HAVING max(seen_at) > ?""",
        [now_ns - 86_400 * SECOND],
    )
    return {source: (now_ns - seen_at) / SECOND for source, seen_at in rows}


def split(store: Store, since_at: int) -> dict[str, list[str]]:
    """Sources whose samples of one stretch of time came on several partitions, with those partitions."""
    rows = store.rows(
        """SELECT DISTINCT one.source, one.partition FROM sources AS one JOIN sources AS other USING (source)
           WHERE source != '' AND one.partition != other.partition AND min(one.seen_at, other.seen_at) > ?
           AND one.first_ns < other.last_ns AND other.first_ns < one.last_ns ORDER BY 1, 2""",
        [since_at],
    )
    partitions: dict[str, list[str]] = {}
    for source, partition in rows:
        partitions.setdefault(source, []).append(partition)
    return partitions


def forget_old(store: Store, now_ns: int) -> None:
    """Keeps the table bounded where names come and go."""
    room = 2 * store.settings.limits.sources
    store.execute(
        """DELETE FROM sources WHERE seen_at < max(?, coalesce(
               (SELECT seen_at FROM sources ORDER BY seen_at DESC LIMIT 1 OFFSET ?), 0))""",
        [now_ns - _KEEP_NS, room],
    )
