"""The worker's running totals, which outlast its connections."""

import time
from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from gridcls.config.settings import Settings
from gridcls.stream.detect.engine import Report
from gridcls.stream.metrics.snapshot import Histogram, WorkerVitals
from gridcls.stream.worker.partition import Partition, Read

_BLOCKED_AFTER_S, _BLOCKED_SOURCES = 10.0, 5


class Tally:
    def __init__(self, settings: Settings) -> None:
        self.problems: Counter[str] = Counter()
        continuous = not settings.signal.triggered or any(
            s.triggered is False for s in settings.sources.values()
        )
        self._vitals = WorkerVitals(triggered_only=not continuous)
        self._experts: Counter[str] = Counter()
        self._taken = 0

    def took(self, messages: int, now: float) -> None:
        self._taken += messages
        self._vitals.message_at = now

    def read(self, read: Read, now: float) -> None:
        vitals, report = self._vitals, read.report
        vitals.samples += report.accepted
        vitals.windows += report.windows
        if report.windows:
            vitals.window_at = now
        self.problems.update(report.problems)
        self._experts.update(report.scores.expert_weight)
        for confidence in report.scores.confidence:
            vitals.confidence = _with(vitals.confidence, confidence)
        if read.arrived_at:
            vitals.latency = _with(vitals.latency, [max(0.0, now - at) for at in read.arrived_at])

    def read_all(self) -> None:
        """Messages count only now, when nothing of them waits."""
        self._vitals.messages += self._taken
        self._taken = 0

    def previewed(self, report: Report, now: float) -> None:
        """A triggered record is classified now, and counted when the next one comes."""
        if report.windows and self._vitals.triggered_only:
            self._vitals.window_at = now

    def holding(self, partitions: list[Partition], lag_messages: int, lag_s: float) -> None:
        vitals, now = self._vitals, time.time()
        vitals.partitions, vitals.lag_messages, vitals.lag_s = len(partitions), lag_messages, lag_s
        vitals.sources = sum(len(partition.pipeline.sources) for partition in partitions)
        vitals.blocked = [
            (partition.name, source, seconds)
            for partition in partitions
            if (seconds := partition.arrivals.blocked_s(now)) >= _BLOCKED_AFTER_S
            for source in list(islice(partition.pipeline.sources, _BLOCKED_SOURCES)) or [""]
        ]

    def vitals(self) -> WorkerVitals:
        return replace(self._vitals, problems=dict(self.problems), expert_weight=dict(self._experts))


def _with(histogram: Histogram, values: ArrayLike) -> Histogram:
    added = np.bincount(np.searchsorted(histogram.bounds, values), minlength=len(histogram.counts))
    return Histogram(
        histogram.bounds, (added + histogram.counts).tolist(), histogram.total + float(np.sum(values))
    )
