"""The latest snapshot as Prometheus metrics.

Every label has a bounded number of values. Counters are exported at 0 before their first count, wherever
their label values can be known, because `increase()` misses a counter that is born at 1.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from importlib.metadata import version
from itertools import islice
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from gridcls.config.settings import Settings
from gridcls.reports import times
from gridcls.signals.severity import LEVELS
from gridcls.stream.metrics.health import is_classifying, why_unready, window_patience_s
from gridcls.stream.metrics.snapshot import HubStats, Snapshot, WorkerStats

MAX_CLASSES = 64
MAX_SOURCES = 100
MAX_LABEL_LENGTH = 100
INCIDENT_EXPIRY_S = 300.0
OUTCOMES = ("promoted", "held", "refused", "insufficient", "failed")
OTHER = "other"
_MEASURES = {
    "peak_pu": ("peak_voltage_ratio", "Its highest voltage, per unit."),
    "frequency_hz": ("frequency_hertz", "Its frequency furthest from nominal."),
    "change_hz": ("frequency_change_hertz", "Its largest change of frequency."),
    "rocof_hz_per_s": ("rocof_hertz_per_second", "Its fastest change of frequency."),
    "mode_hz": ("mode_hertz", "The frequency of its oscillation."),
    "damping_ratio": ("damping_ratio", "The damping of its oscillation."),
}


class SnapshotCollector(Collector):
    """`snapshot` is replaced whole by the daemon's thread, and read once by each scrape."""

    def __init__(self, settings: Settings) -> None:
        self.snapshot = Snapshot(taken_at=time.time(), started_at=time.time())
        self.patience_s = window_patience_s(settings)
        self._version, self._zone, self._web = version("gridcls"), settings.display.time_zone, settings.web
        # Once a class has a series it keeps it, so that no counter falls when the model changes.
        self._classes: tuple[str, ...] = ()

    def update(self, snapshot: Snapshot) -> None:
        if hub := snapshot.hub:
            names = dict.fromkeys([*self._classes, *hub.classes, *hub.events, *hub.incidents, *hub.pool])
            self._classes = tuple(islice(names, MAX_CLASSES))
        self.snapshot = snapshot

    def collect(self) -> Iterator[Metric]:
        snapshot, now = self.snapshot, time.time()
        yield from self._process(snapshot, now)
        if snapshot.worker:
            yield from self._worker(snapshot.worker, now)
        if hub := snapshot.hub:
            # A stuck loop must not keep an incident alive for ever.
            expired = now - snapshot.taken_at > INCIDENT_EXPIRY_S
            yield from self._incidents(HubStats() if expired else hub)
            yield from self._sources(hub)
            yield from self._hub(hub)
            yield from self._learning(hub)

    def _process(self, snapshot: Snapshot, now: float) -> Iterator[Metric]:
        ready = not why_unready(snapshot, now, self.patience_s)
        yield _gauges("build_info", "The version of gridcls.", "version", {self._version: 1})
        in_use = dict.fromkeys(snapshot.models or ["none"], 1)
        yield _gauges("model_info", "The model version in use, for each kind.", "version", in_use)
        yield _address("web_info", "Where people open the incidents' pages.", self._web.url)
        yield _address("runbook_info", "Where people open the runbook.", self._web.runbook)
        yield _gauge("start_timestamp_seconds", "When the daemon started.", snapshot.started_at)
        yield _gauge("loop_timestamp_seconds", "When the main loop last turned.", snapshot.taken_at)
        yield _gauge("ready", "1 if /readyz answers 200.", ready)
        yield _gauge("broker_up", "1 if Kafka answers.", snapshot.broker_up)
        yield _gauge("model_refused", "1 if the active version is damaged or unfit.", snapshot.model_refused)
        yield _gauge("store_failing", "1 if the last write to the store failed.", snapshot.store_failing)

    def _worker(self, worker: WorkerStats, now: float) -> Iterator[Metric]:
        classifying = is_classifying(worker, now, self.patience_s)
        yield _gauge("classifying", "1 if this worker's input is becoming windows.", classifying)
        yield _gauge("partitions", "Input partitions assigned to this worker.", worker.partitions)
        yield _gauge("worker_sources", "Sources that this worker follows.", worker.sources)
        yield _gauge("lag_messages", "Input messages not yet read.", worker.lag_messages)
        yield _gauge("lag_seconds", "For how long the next message has been seen to wait.", worker.lag_s)
        blocked = {
            (partition, source): seconds for partition, source, seconds in worker.blocked[:MAX_SOURCES]
        }
        about = "For how long an open transaction has held input back."
        yield _gauges("transaction_blocked_seconds", about, "partition source", blocked)
        yield _gauge(
            "schema_blocked_partitions", "Partitions that wait for the registry.", worker.awaiting_schemas
        )
        yield _gauge("last_message_timestamp_seconds", "When a message last came.", worker.message_at)
        yield _gauge("last_window_timestamp_seconds", "When a window last formed.", worker.window_at)

    def _incidents(self, hub: HubStats) -> Iterator[Metric]:
        counts, shown = {level: hub.active_counts.get(level, 0) for level in LEVELS}, hub.active_incidents
        yield _gauges(
            "recent_incidents", "Incidents under way, or in the past 5 minutes.", "severity", counts
        )
        yield _gauge(
            "muted_incidents", "Those that only muted sources saw.", hub.active_counts.get("muted", 0)
        )
        info = {
            (
                *(i.id, i.severity, str(i.escalation), i.area, i.name, i.source, i.worst_source),
                *(times.moment(i.start_ns, self._zone, "seconds"), "true" * i.acknowledged, i.beyond_mute),
            ): 1
            for i in shown
        }
        labels = "incident severity escalation area class source worst_source time acknowledged beyond_mute"
        yield _gauges("incident_info", "What, where and when a recent incident is.", labels, info)
        sources = {each.id: each.sources for each in shown}
        depths = {each.id: each.residual_pu for each in shown if each.residual_pu is not None}
        yield _gauges("incident_sources", "Sources that saw it.", "incident", sources)
        yield _gauges("incident_residual_voltage_ratio", "Its lowest voltage, per unit.", "incident", depths)
        for measure, (name, about) in _MEASURES.items():
            values = {i.id: i.measures[measure] for i in shown if i.measures.get(measure) is not None}
            yield _gauges(f"incident_{name}", about, "incident", values)
        yield _gauge("missed_incidents", "Critical incidents found too late to page.", hub.missed_incidents)

    def _sources(self, hub: HubStats) -> Iterator[Metric]:
        silent = dict(islice(hub.silent.items(), MAX_SOURCES))
        blind = dict.fromkeys(islice(hub.blind.items(), MAX_SOURCES), 1)
        dead = dict.fromkeys(hub.de_energised[:MAX_SOURCES], 1)
        yield _gauge("sources", "Sources known to the hub, and not retired.", hub.sources)
        yield _gauge("stale_sources", "Continuous sources with no good sample lately.", len(hub.silent))
        yield _gauges("source_silence_seconds", "How long each has been so.", "source", silent)
        yield _gauge("blind_sources", "Sources that send, but lack a quantity.", len(hub.blind))
        yield _gauges("source_blind", "1 for each of those.", "source quantity", blind)
        yield _gauge("muted_sources", "Sources that raise no alert of their own.", len(hub.muted))
        muted = {_text(name): until for name, until in islice(hub.muted.items(), MAX_SOURCES)}
        yield _gauges("source_muted_until_timestamp_seconds", "When each alerts again.", "source", muted)
        yield _gauge("deenergised_sources", "Sources whose line is dead.", len(hub.de_energised))
        yield _gauges("source_deenergised", "1 for each of those.", "source", dead)
        yield _gauge("split_sources", "Sources that come on several partitions.", hub.split_sources)

    def _hub(self, hub: HubStats) -> Iterator[Metric]:
        events, incidents = _within(self._classes, hub.events), _within(self._classes, hub.incidents)
        yield _counters("events", "Events, by their class on opening.", "class", events)
        yield _counters("incidents", "Incidents, by their first event's class.", "class", incidents)
        yield _gauge("hub_lag_messages", "Workers' reports not yet read.", hub.lag_messages)
        yield _gauge("unpublished_events", "Events waiting for the broker.", hub.unpublished)
        yield _gauge("disk_used_bytes", "The size of the state folder.", hub.disk_bytes)
        yield _gauge("disk_cap_bytes", "The size that retention keeps it under.", hub.disk_cap_bytes)
        yield _gauge("disk_free_bytes", "Free space on its file system.", hub.disk_free_bytes)

    def _learning(self, hub: HubStats) -> Iterator[Metric]:
        pool, outcomes = _within(self._classes, hub.pool), _within(OUTCOMES, hub.fine_tunes)
        yield _gauges("pool_windows", "Windows in the prototype pool.", "class", pool)
        yield _gauge("review_queue_items", "Items waiting for an operator.", hub.review_queue)
        yield _gauge("labels", "Operators' labels in the store.", hub.labels)
        yield _gauge("drifting", "1 if the input has moved from what the model knows.", hub.drifting)
        yield _gauge("training", "1 while a fine-tune runs.", hub.training)
        yield _counters("fine_tunes", "Finished fine-tunes.", "outcome", outcomes)
        yield _gauge("last_fine_tune_failed", "1 if the last fine-tune crashed.", hub.last_fine_tune_failed)


def _text(value: str) -> str:
    """Names come from data and operators, and end up in terminals and pagers."""
    return "".join(char if char.isprintable() else "\ufffd" for char in value[:MAX_LABEL_LENGTH])


def _within(allowed: Iterable[str], counts: Mapping[str, float]) -> dict[str, float]:
    """A count for each allowed value, and any others together."""
    result = dict.fromkeys(allowed, 0.0)
    for name, count in counts.items():
        key = name if name in result else OTHER
        result[key] = result.get(key, 0.0) + count
    return result


def _gauge(name: str, about: str, value: float) -> Metric:
    return GaugeMetricFamily(f"gridcls_{name}", about, float(value))


def _address(name: str, about: str, url: str | None) -> Metric:
    """From the config, and so not cut short as other labels are."""
    family = GaugeMetricFamily(f"gridcls_{name}", about, labels=["url"])
    if url:
        family.add_metric([url], 1)
    return family


def _gauges(
    name: str, about: str, labels: str, values: Mapping[Any, float], kind: Any = GaugeMetricFamily
) -> Any:
    """With several labels, separated by spaces, each key is a tuple."""
    family, merged = kind(f"gridcls_{name}", about, labels=labels.split()), defaultdict[Any, float](float)
    for key, value in values.items():
        # Two names may be the same once they are cut short, and a series may appear only once.
        merged[tuple(map(_text, key if " " in labels else [key]))] += value
    for key, value in merged.items():
        family.add_metric(key, value)
    return family


_counters = partial(_gauges, kind=CounterMetricFamily)
