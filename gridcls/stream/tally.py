"""The worker's running totals, which outlast its connections."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gridcls.config.settings import Settings
from gridcls.stream.partition import Partition
from gridcls.stream.pipeline import Report
from gridcls.stream.vitals import Histogram, WorkerVitals


class Tally:
    def __init__(self, settings: Settings) -> None:
        self.problems: Counter[str] = Counter()
        continuous = not settings.signal.triggered or any(
            s.triggered is False for s in settings.sources.values()
        )
        self._vitals = WorkerVitals(triggered_only=not continuous)
        self._experts: Counter[str] = Counter()

    def read(self, records: Sequence[Any], report: Report, now: float) -> None:
        vitals = self._vitals
        vitals.messages += len(records)
        vitals.samples += report.accepted
        vitals.windows += report.windows
        vitals.message_at = now
        if report.windows:
            vitals.window_at = now
        self.problems.update(report.problems)
        self._experts.update(report.scores.expert_weight)
        for confidence in report.scores.confidence:
            vitals.confidence = _with(vitals.confidence, confidence)
        if fresh := sum(not finding.event.backlog for finding in report.findings):
            # The deciding message is one of these. The oldest gives an upper bound.
            vitals.latency = _with(vitals.latency, [max(0.0, now - records[0].timestamp / 1000)] * fresh)

    def previewed(self, report: Report, now: float) -> None:
        """A triggered record is classified now, and counted when the next one comes."""
        if report.windows and self._vitals.triggered_only:
            self._vitals.window_at = now

    def holding(self, partitions: list[Partition], lag_messages: int, lag_s: float) -> None:
        vitals = self._vitals
        vitals.partitions, vitals.lag_messages, vitals.lag_s = len(partitions), lag_messages, lag_s
        vitals.sources = sum(len(partition.pipeline.sources) for partition in partitions)

    def vitals(self) -> WorkerVitals:
        return replace(self._vitals, problems=dict(self.problems), expert_weight=dict(self._experts))


def _with(histogram: Histogram, values: ArrayLike) -> Histogram:
    added = np.bincount(np.searchsorted(histogram.bounds, values), minlength=len(histogram.counts))
    return Histogram(
        histogram.bounds, (added + histogram.counts).tolist(), histogram.total + float(np.sum(values))
    )
