"""The worker's counters, histograms and current state, which outlast its connections."""

from collections.abc import Mapping
from itertools import islice

from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics

from gridcls.config.settings import Settings
from gridcls.records import Health
from gridcls.stream.detect.report import Report
from gridcls.stream.metrics.snapshot import WorkerStats
from gridcls.stream.worker.partition import Partition, Read

# Every reason for which input is masked, dropped or refused. Anything else is counted as "other".
REASONS = (
    "undecodable", "too_large", "too_deep", "bad_time", "bad_source", "bad_value", "no_channels",
    "wrong_rate", "too_many_sources", "offsets_lost", "missing", "sentinel", "all_zero", "zero_value",
    "frozen", "reference_changed", "stat_invalid", "sync_lost", "gap", "dropped_frame", "duplicate", "late",
    "clock_jump", "angle_jump", "unknown_schema", "bad_checksum", "no_configuration",
    "stale_configuration", "other",
)  # fmt: skip
_LATENCY_BOUNDS_S = (0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0)
_CONFIDENCE_BOUNDS = (0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
_BLOCKED_AFTER_S, _BLOCKED_SOURCES = 10.0, 5


class WorkerMetrics:
    def __init__(self, settings: Settings) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        self.messages = self._counter("messages", "Input messages read.")
        self._samples = self._counter("samples", "Samples accepted.")
        self.windows = self._counter("windows", "Windows whole enough to classify.")
        self._problems = self._counter("data_problems", "Input masked, dropped or refused.", "reason")
        self._experts = self._counter("expert_weight", "The gate's weights, summed.", "expert")
        about = "From a message to the event it decides.", "Confidence in each window's best class."
        self._latency = self._histogram("event_latency_seconds", about[0], _LATENCY_BOUNDS_S)
        self._confidence = self._histogram("confidence_ratio", about[1], _CONFIDENCE_BOUNDS)
        self.count_problems(dict.fromkeys(REASONS, 0))
        self._usually_triggered = settings.signal.triggered
        self._some_continuous = any(source.triggered is False for source in settings.sources.values())
        self.stats = WorkerStats()
        self._expect_of([])
        self._polled = 0

    def polled(self, messages: int, now: float) -> None:
        self._polled += messages
        self.stats.message_at = now

    def count_problems(self, problems: Mapping[str, int]) -> None:
        for reason, count in problems.items():
            self._problems.labels(reason if reason in REASONS else "other").inc(count)

    def read(self, read: Read, now: float) -> None:
        report = read.report
        self._samples.inc(report.accepted)
        self.windows.inc(report.windows)
        if report.windows:
            self.stats.window_at = now
        self.count_problems(report.problems)
        for expert, weight in report.scores.expert_weight.items():
            self._experts.labels(expert).inc(weight)
        for confidence in report.scores.confidence:
            self._confidence.observe(confidence)
        for arrived_at in read.arrived_at:
            self._latency.observe(max(0.0, now - arrived_at))

    def read_all(self) -> None:
        """Messages count only now, when nothing of them waits."""
        self.messages.inc(self._polled)
        self._polled = 0

    def previewed(self, report: Report, now: float) -> None:
        """A triggered record is classified now, and counted when the next one comes."""
        if report.windows and self.stats.triggered_only:
            self.stats.window_at = now

    def holding(self, partitions: list[Partition], lag_messages: int, lag_s: float, now: float) -> None:
        stats = self.stats
        stats.partitions, stats.lag_messages, stats.lag_s = len(partitions), lag_messages, lag_s
        stats.sources = sum(len(partition.sources) for partition in partitions)
        self._expect_of([source.health for partition in partitions for source in partition.sources.values()])
        stats.blocked = [
            (partition.name, source, seconds)
            for partition in partitions
            if (seconds := partition.arrivals.blocked_s(now)) >= _BLOCKED_AFTER_S
            for source in list(islice(partition.sources, _BLOCKED_SOURCES)) or [""]
        ]

    def _expect_of(self, sources: list[Health]) -> None:
        """How often windows should come. The config says so only until the sources have shown it."""
        rates_hz = [own.rate_hz for own in sources if own.rate_hz and not own.triggered]
        triggered = self._usually_triggered or any(own.triggered for own in sources)
        self.stats.triggered_only = triggered and not (rates_hz or self._some_continuous)
        self.stats.sample_interval_s = 1 / max(rates_hz) if rates_hz else 0.0

    def _counter(self, name: str, about: str, *labels: str) -> Counter:
        return Counter(f"gridcls_{name}", about, labels, registry=self.registry)

    def _histogram(self, name: str, about: str, bounds: tuple[float, ...]) -> Histogram:
        return Histogram(f"gridcls_{name}", about, buckets=bounds, registry=self.registry)
