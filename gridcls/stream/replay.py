"""Recordings through the pipeline, into the store."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from gridcls.records import Delivery, Health
from gridcls.signals.samples import Block
from gridcls.store import retention, versions
from gridcls.store.database import Store
from gridcls.stream.detect.engine import Pipeline, Report
from gridcls.stream.hub.ingest import Hub

_VALUES_AT_ONCE = 2**19


@dataclass
class Summary:
    samples: int = 0
    windows: int = 0
    events: int = 0
    rejected: Counter[str] = field(default_factory=Counter)


def reports(pipeline: Pipeline, blocks: Iterable[Block]) -> Iterator[Report]:
    """All that comes of the blocks, to their end."""
    batch: list[Block] = []
    size = 0
    for block in blocks:
        batch.append(block)
        size += block.values.size
        if size >= _VALUES_AT_ONCE:
            yield pipeline.feed(batch)
            batch, size = [], 0
    yield pipeline.feed(batch)
    yield pipeline.finish()


def replay(
    store: Store,
    blocks: Iterable[Block],
    run: str,
    unread: Counter[str] | None = None,
    watch: Callable[[Report], None] | None = None,
) -> Summary:
    """`unread` is the reader's count of rows that never became blocks. The same `run` counts only once."""
    active = versions.active_id(store)
    pipeline = Pipeline(store.settings, versions.load(store, active) if active else None)
    hub, summary = Hub(store, live=False), Summary()
    found: set[str] = set()
    configs = {pipeline.plan.config_id: pipeline.plan.config}
    for report in reports(pipeline, blocks):
        for finding in report.findings:
            finding.event.backlog = True  # a recording is history, and must page nobody
        hub.take([Delivery(run, None, report.findings, report.samples, configs=configs)])
        hub.learn(pipeline.model)
        summary.samples += report.accepted
        summary.windows += report.windows
        found.update(finding.event.id for finding in report.findings)
        summary.events = len(found)
        summary.rejected += report.problems
        if report.findings:
            retention.enforce(store)
        if watch:
            watch(report)
    health = [source.health for source in pipeline.sources.values()]
    if unread:
        summary.rejected += unread
        health.append(Health("", problems=dict(unread)))
    hub.take([Delivery(run, health=health)])
    return summary
