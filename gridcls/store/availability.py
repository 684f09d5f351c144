"""For how much of a period each source delivered good samples.

A run's totals say how much it lost, and `data_gaps` says when it lost the longer stretches. The rest of the
loss is spread evenly over the run. A source on Kafka is expected from its first sample until it is retired,
and a recording only from its first sample to its last.
"""

import json
import sqlite3
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby

from gridcls.signals.samples import SECOND
from gridcls.store.database import Store
from gridcls.store.sources import Learned

_SOURCES_A_READ = 100
# The share of a stretch that lies within the period.
_WITHIN = "max(0, min(until_ns, :until) - max(from_ns, :since)) * 1.0 / (until_ns - from_ns)"


@dataclass(frozen=True)
class Availability:
    source: str
    learned: Learned
    expected_s: float
    good_s: float
    last_ns: int
    problems: Counter[str]  # of its whole runs

    @property
    def share(self) -> float | None:
        """None for a triggered source, from which nothing is expected between records."""
        if self.learned.triggered:
            return None
        return min(1.0, max(0.0, self.good_s / self.expected_s)) if self.expected_s else 0.0


def of_sources(
    store: Store, since_ns: int, until_ns: int, silent_s: Mapping[str, float]
) -> list[Availability]:
    """By name. `silent_s` has the sources that should be sending now and are not."""
    found: list[Availability] = []
    after = ""
    while runs := store.rows(
        f"""SELECT sources.*, coalesce(sum(lost_s), 0) AS gaps_s,
                coalesce(sum(lost_s * {_WITHIN}), 0) AS gaps_within_s
            FROM sources LEFT JOIN data_gaps USING (source, run) WHERE source IN (
                SELECT DISTINCT source FROM sources WHERE source > :after ORDER BY source LIMIT :most)
            GROUP BY source, run ORDER BY source, first_ns""",
        {"since": since_ns, "until": until_ns, "after": after, "most": _SOURCES_A_READ},
    ):
        for after, own in groupby(runs, lambda run: str(run["source"])):
            if one := _of_source(list(own), since_ns, until_ns, silent_s.get(after, 0.0)):
                found.append(one)
    return found


def _of_source(runs: list[sqlite3.Row], since_ns: int, until_ns: int, silent_s: float) -> Availability | None:
    def within_s(first_ns: int, last_ns: int) -> float:
        return max(0, min(last_ns, until_ns) - max(first_ns, since_ns)) / SECOND

    expected_s, good_s, streamed_ns, problems = 0.0, 0.0, 0, Counter[str]()
    for run in runs:
        if not (run["samples"] and run["rate_hz"]):
            problems.update(json.loads(run["problems"]))
            continue
        first_ns, end_ns = run["first_ns"], run["last_ns"] + round(SECOND / run["rate_hz"])
        span_s, own_s = max(1, end_ns - first_ns) / SECOND, within_s(first_ns, end_ns)
        kept = run["samples"] / run["rate_hz"] / max(1 / run["rate_hz"], span_s - run["gaps_s"])
        good_s += (own_s - run["gaps_within_s"]) * min(1.0, kept)
        expected_s += own_s
        if run["partition"]:
            expected_s += within_s(streamed_ns or first_ns, first_ns)
            streamed_ns = max(streamed_ns, end_ns)
        if own_s:
            problems.update(json.loads(run["problems"]))
    if streamed_ns:
        expected_s += within_s(streamed_ns, streamed_ns + round(silent_s * SECOND))
    newest = max(runs, key=lambda run: (run["kind"] is not None, run["seen_at"]))
    # One that has never sent a good sample has no times of its own.
    if not expected_s and any(run["samples"] and run["rate_hz"] for run in runs):
        return None
    last_ns = max(run["last_ns"] for run in runs)
    return Availability(newest["source"], Learned.of(newest), expected_s, good_s, last_ns, problems)
