"""What the single hub spends on each source's health and on each event, in wall time, since it waits for
the disk. Reports are unpacked as from Kafka, but not fetched."""

import time
from dataclasses import replace

from benchmarks.throughput import workload
from gridcls import wire
from gridcls.records import Delivery, Health
from gridcls.signals.samples import SECOND
from gridcls.store.database import Store
from gridcls.stream.detect.engine import Engine
from gridcls.stream.hub.ingest import Hub
from gridcls.stream.metrics.hub_stats import HubStatsReader
from gridcls.stream.worker.partition import HEALTH_EVERY_S

SOURCES_A_PARTITION = 1000
MESSAGES_A_POLL = 200


def _by_kind(settings, model):
    return {settings.signal.kind: model} if model else {}


def _take(hub, model, deliveries):
    messages, started = [wire.pack(delivery) for delivery in deliveries], time.perf_counter()
    for first in range(0, len(messages), MESSAGES_A_POLL):
        hub.take([wire.unpack(message, Delivery) for message in messages[first : first + MESSAGES_A_POLL]])
        hub.learn(_by_kind(hub.store.settings, model))
    return time.perf_counter() - started


def health_share(settings, model, sources):
    """The share of its time that the hub needs with no event at all: health, quiet windows and its survey."""
    fleet, engine, rounds = workload.fleet(20, interval_s=None), Engine(settings), []
    samples = engine.feed(fleet.blocks(10)).samples
    with Store(settings) as store:
        hub = Hub(store, live=True)
        watch = HubStatsReader(hub)
        for turn in range(1, 6):
            now_ns, deliveries = fleet.now_ns + round(turn * HEALTH_EVERY_S * SECOND), []
            for first in range(0, sources, SOURCES_A_PARTITION):
                names = [f"pmu-{number}" for number in range(first, first + SOURCES_A_PARTITION)]
                health = [Health(name, fleet.now_ns, now_ns, samples=turn) for name in names]
                # A partition keeps about one quiet window a second.
                quiet = [
                    replace(sample, id=f"{name}@{turn}", source=name, start_ns=now_ns, end_ns=now_ns)
                    for name, sample in zip(names[5 * turn :], samples[:5], strict=False)
                ]
                deliveries.append(Delivery(f"in/{first}@0", f"in/{first}", [], quiet, health))
            spent, started = _take(hub, model, deliveries), time.perf_counter()
            watch.read(_by_kind(settings, model), 0, time.time() + 2 * turn * HEALTH_EVERY_S)
            rounds.append(spent + time.perf_counter() - started)
    return sorted(rounds)[len(rounds) // 2] / HEALTH_EVERY_S


def incident_s(settings, model, sources):
    """To announce one disturbance that all these sources see, and then to close it."""
    opened, closed, *_ = (
        Engine(settings, _by_kind(settings, model))
        .feed(workload.fleet(1, interval_s=30).blocks(90, 90))
        .findings
    )

    def everywhere(finding):
        events = (
            replace(finding.event, id=f"e{number}", source=f"pmu-{number}") for number in range(sources)
        )
        return [Delivery("run", "in/0", [replace(finding, event=event)]) for event in events]

    with Store(settings) as store:
        hub = Hub(store, live=True)
        return [_take(hub, model, everywhere(finding)) for finding in (opened, closed)]


def events_a_second(settings, model):
    """Each is stored when it opens and when it closes, queued for review and offered to the pool."""
    fleet = workload.fleet(200, interval_s=30, independent=True)
    findings = Engine(settings, _by_kind(settings, model)).feed(fleet.blocks(200, 200)).findings
    findings.sort(key=lambda finding: finding.event.start_ns)
    with Store(settings) as store:
        spent = _take(Hub(store, live=True), model, [Delivery("run", "in/0", [one]) for one in findings])
        return store.value("SELECT count(*) FROM events") / spent
