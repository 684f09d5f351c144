"""Recordings through the engine, into the store."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from gridcls.incidents import islands
from gridcls.records import Delivery, Health
from gridcls.signals.samples import Block
from gridcls.store import events, incidents, retention, versions
from gridcls.store.database import Store
from gridcls.stream.detect.engine import Engine
from gridcls.stream.detect.report import Report
from gridcls.stream.hub.ingest import Hub

_VALUES_AT_ONCE = 2**19


@dataclass
class ReplaySummary:
    samples: int = 0
    windows: int = 0
    events: int = 0
    rejected: Counter[str] = field(default_factory=Counter)


def reports(engine: Engine, blocks: Iterable[Block]) -> Iterator[Report]:
    """All that comes of the blocks, to their end."""
    batch: list[Block] = []
    size = 0
    for block in blocks:
        batch.append(block)
        size += block.values.size
        if size >= _VALUES_AT_ONCE:
            yield engine.feed(batch)
            batch, size = [], 0
    yield engine.feed(batch)
    yield engine.finish()


def replay(
    store: Store,
    blocks: Iterable[Block],
    run: str,
    unread: Counter[str] | None = None,
    watch: Callable[[Report], None] | None = None,
) -> ReplaySummary:
    """`unread` is the reader's count of rows that never became blocks. The same `run` counts only once."""
    engine = Engine(store.settings, versions.load_active(store))
    hub, summary = Hub(store, live=False), ReplaySummary()
    found: set[str] = set()
    settled: set[str] = set()
    configs = {engine.params.config_id: engine.params.config}
    for report in reports(engine, blocks):
        for finding in report.findings:
            finding.event.backlog = True  # a recording is history, and must page nobody
        hub.take([Delivery(run, None, report.findings, report.samples, configs=configs)])
        hub.learn(engine.models)
        summary.samples += report.accepted
        summary.windows += report.windows
        found.update(finding.event.id for finding in report.findings)
        settled.update(one.event.id for one in report.findings if islands.has_settled(one.event))
        summary.events = len(found)
        summary.rejected += report.problems
        if report.findings:
            retention.enforce(store)
        if watch:
            watch(report)
    health = [source.health for source in engine.sources.values()]
    if unread:
        summary.rejected += unread
        health.append(Health("", problems=dict(unread)))
    hub.take([Delivery(run, health=health)])
    # Only now is it known which sources were watching.
    with store.transaction():
        for incident in {events.incident_of(store, one) for one in settled}:
            incidents.look_for_island(store, incident, finished=True)
    return summary
