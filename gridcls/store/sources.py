"""What each source has sent, what was wrong with it, and whether it has been retired."""

import json
import sqlite3
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from gridcls.config.roles import Kind
from gridcls.records import Delivery
from gridcls.signals.samples import SECOND
from gridcls.store.database import Store

_DAY_NS = 86_400 * SECOND
_KEEP_NS = 30 * _DAY_NS


class Learned(NamedTuple):
    """What its samples have shown a source to be. None until they have."""

    kind: Kind | None = None
    rate_hz: float | None = None
    nominal_hz: float | None = None
    triggered: bool | None = None

    @classmethod
    def of(cls, row: sqlite3.Row) -> Self:
        triggered = None if row["triggered"] is None else bool(row["triggered"])
        return cls(row["kind"], row["rate_hz"], row["nominal_hz"], triggered)


@dataclass
class Totals:
    """One source, over all runs."""

    source: str
    last_ns: int = 0
    samples: int = 0
    windows: int = 0
    de_energised: bool = False
    blind_to: str = ""
    problems: Counter[str] = field(default_factory=Counter)
    learned: Learned = field(default_factory=Learned)


class Live(NamedTuple):
    """A source that has come through Kafka, as it was last reported."""

    source: str
    silent_s: float  # since its last good sample came
    de_energised: bool
    blind_to: str
    whole_at: int
    retired: bool
    learned: Learned


def record(store: Store, delivery: Delivery) -> None:
    """A report that is repeated after a crash, with smaller totals, changes nothing."""
    now = time.time_ns()
    # Smaller totals with later samples are those of a source that its worker had forgotten.
    store.execute_many(
        """INSERT INTO sources VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
           ON CONFLICT (source, run) DO UPDATE SET
               first_ns = excluded.first_ns, last_ns = excluded.last_ns, samples = excluded.samples,
               windows = excluded.windows, de_energised = excluded.de_energised, problems = excluded.problems,
               blind_to = excluded.blind_to, kind = coalesce(excluded.kind, kind),
               rate_hz = coalesce(excluded.rate_hz, rate_hz),
               nominal_hz = coalesce(excluded.nominal_hz, nominal_hz),
               triggered = coalesce(excluded.triggered, triggered),
               seen_at = CASE WHEN excluded.samples > samples OR excluded.last_ns > last_ns
                   THEN excluded.seen_at ELSE seen_at END,
               whole_at = CASE WHEN excluded.samples > samples OR excluded.last_ns > last_ns
                   THEN max(whole_at, excluded.whole_at) ELSE whole_at END
           WHERE excluded.samples >= samples
           OR (excluded.first_ns != first_ns AND excluded.last_ns > last_ns)""",
        [
            (
                h.source, delivery.run, delivery.partition, h.first_ns, h.last_ns, h.samples, h.windows,
                h.de_energised, json.dumps(h.problems) if h.problems else "{}", now,
                ",".join(h.blind_to), now if h.samples and not h.blind_to else 0,
                h.signal_kind, h.rate_hz, h.nominal_hz, h.triggered,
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
        total.blind_to = row["blind_to"]
        total.learned = Learned.of(row) if row["kind"] else total.learned
        total.samples += row["samples"]
        total.windows += row["windows"]
        total.problems.update(json.loads(row["problems"]))
    return list(found.values())


def live(store: Store, now_ns: int) -> list[Live]:
    # Beside max(), SQLite takes the other columns from the row that has the maximum.
    rows = store.rows(
        """SELECT source, max(seen_at) AS seen_at, de_energised, blind_to, whole_at, retired_at,
               kind, rate_hz, nominal_hz, triggered
           FROM sources LEFT JOIN retirements USING (source)
           WHERE partition IS NOT NULL AND source != '' GROUP BY source"""
    )
    return [
        Live(
            row["source"],
            (now_ns - row["seen_at"]) / SECOND,
            bool(row["de_energised"]),
            row["blind_to"],
            row["whole_at"],
            (row["retired_at"] or 0) > row["whole_at"],
            Learned.of(row),
        )
        for row in rows
    ]


def retire(store: Store, names: Iterable[str], undo: bool = False) -> None:
    """Undoing it dates it before the source was ever seen."""
    rows = [(name, 0 if undo else time.time_ns()) for name in names]
    with store.transaction():
        store.execute_many("INSERT OR REPLACE INTO retirements VALUES (?, ?)", rows)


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
    """Keeps the table bounded where names come and go. A watched source stays until it is retired."""
    watched = """partition IS NOT NULL AND windows > 0 AND NOT EXISTS (
                     SELECT 1 FROM sources AS later WHERE later.source = sources.source
                     AND later.partition IS NOT NULL AND later.windows > 0 AND later.seen_at > sources.seen_at
                 ) AND source NOT IN (SELECT source FROM retirements WHERE retired_at < ?1)"""
    with store.transaction():
        store.execute(
            """DELETE FROM retirements
               WHERE retired_at <= (SELECT coalesce(max(whole_at), 1e19) FROM sources
                                   WHERE source = retirements.source AND partition IS NOT NULL)"""
        )
        store.execute(f"DELETE FROM sources WHERE seen_at < ?1 AND NOT ({watched})", [now_ns - _KEEP_NS])
        store.execute(
            """DELETE FROM sources WHERE seen_at < ? AND partition IS NOT NULL AND windows = 0
               AND source != '' AND problems = '{}'""",
            [now_ns - _DAY_NS],
        )
        # A flood of new names pushes out its own kind first.
        store.execute(
            """DELETE FROM sources WHERE (source, run) IN (
                   SELECT source, run FROM sources
                   ORDER BY windows > 0 DESC, seen_at DESC LIMIT -1 OFFSET ?)""",
            [2 * store.settings.limits.sources],
        )
