"""The worker's running totals, which outlast its connections."""

import time
from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from gridcls.config.settings import Settings
from gridcls.stream.detect.engine import Report
from gridcls.stream.metrics.snapshot import Histogram, WorkerStats
from gridcls.stream.worker.partition import Partition, Read

_BLOCKED_AFTER_S, _BLOCKED_SOURCES = 10.0, 5


class WorkerMetrics:
    def __init__(self, settings: Settings) -> None:
        self.problems: Counter[str] = Counter()
        continuous = not settings.signal.triggered or any(
            s.triggered is False for s in settings.sources.values()
        )
        self._snapshot = WorkerStats(triggered_only=not continuous)
        self._experts: Counter[str] = Counter()
        self._taken = 0

    def took(self, messages: int, now: float) -> None:
        self._taken += messages
        self._snapshot.message_at = now

    def read(self, read: Read, now: float) -> None:
        snapshot, report = self._snapshot, read.report
        snapshot.samples += report.accepted
        snapshot.windows += report.windows
        if report.windows:
            snapshot.window_at = now
        self.problems.update(report.problems)
        self._experts.update(report.scores.expert_weight)
        for confidence in report.scores.confidence:
            snapshot.confidence = _with(snapshot.confidence, confidence)
        if read.arrived_at:
            snapshot.latency = _with(snapshot.latency, [max(0.0, now - at) for at in read.arrived_at])

    def read_all(self) -> None:
        """Messages count only now, when nothing of them waits."""
        self._snapshot.messages += self._taken
        self._taken = 0

    def previewed(self, report: Report, now: float) -> None:
        """A triggered record is classified now, and counted when the next one comes."""
        if report.windows and self._snapshot.triggered_only:
            self._snapshot.window_at = now

    def holding(self, partitions: list[Partition], lag_messages: int, lag_s: float) -> None:
        snapshot, now = self._snapshot, time.time()
        snapshot.partitions, snapshot.lag_messages, snapshot.lag_s = len(partitions), lag_messages, lag_s
        snapshot.sources = sum(len(partition.engine.sources) for partition in partitions)
        snapshot.blocked = [
            (partition.name, source, seconds)
            for partition in partitions
            if (seconds := partition.arrivals.blocked_s(now)) >= _BLOCKED_AFTER_S
            for source in list(islice(partition.engine.sources, _BLOCKED_SOURCES)) or [""]
        ]

    def snapshot(self) -> WorkerStats:
        return replace(self._snapshot, problems=dict(self.problems), expert_weight=dict(self._experts))


def _with(histogram: Histogram, values: ArrayLike) -> Histogram:
    added = np.bincount(np.searchsorted(histogram.bounds, values), minlength=len(histogram.counts))
    return Histogram(
        histogram.bounds, (added + histogram.counts).tolist(), histogram.total + float(np.sum(values))
    )
