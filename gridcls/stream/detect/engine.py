"""Blocks in, findings out. It touches no socket or clock, and no file but the base models' weights.

The same rows of each source, in the same order and under the same model, give the same events
however they are batched. All state is in the sources, so that a checkpoint of those resumes exactly.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, count, islice, repeat
from typing import TypeVar

import numpy as np

from gridcls import wire
from gridcls.config.roles import Kind
from gridcls.config.settings import Settings
from gridcls.model.version import ModelVersion
from gridcls.records import Finding, Health, QuietWindow
from gridcls.signals.samples import SECOND, Block
from gridcls.stream.detect.announcement import Announcement
from gridcls.stream.detect.base_naming import ask_base_models
from gridcls.stream.detect.classification import as_findings, name_events
from gridcls.stream.detect.cleaning import mask_blocks
from gridcls.stream.detect.device_learner import Sorted
from gridcls.stream.detect.hops import HopReading, finish_hop, track_hop
from gridcls.stream.detect.parameters import Parameters
from gridcls.stream.detect.source import Hop, Source
from gridcls.stream.detect.window_scores import Scores, WindowScores, is_turn

# A source that needs one window scored often needs the next ones, and they cost less than another call.
_SCORED_AHEAD = 8
# Holes are filled in, so a few rows can make many hops. Beyond this many they are read before more are made.
_MAX_WAITING_HOPS, _ROWS_AT_ONCE = 8192, 2048
# When the table of sources is full, one that is this far behind a newcomer makes room for it.
_EVICT_AFTER_NS = 86_400 * SECOND

Sources = dict[str, Source]  # of one partition, or of one replay
T = TypeVar("T")
U = TypeVar("U")


@dataclass
class Report:
    """What came of one call."""

    findings: list[Finding] = field(default_factory=list)
    samples: list[QuietWindow] = field(default_factory=list)
    accepted: int = 0  # good samples
    windows: int = 0
    problems: Counter[str] = field(default_factory=Counter)
    scores: Scores = field(default_factory=Scores)
    # The sources that were fed and have an event under way, each with the time of the row that it expects.
    disturbed: dict[str, int | None] = field(default_factory=dict)


_Step = tuple[int, Hop, HopReading, Report]  # a hop with its place in the call, and where its results go


class Engine:
    """One serves a whole worker, whose partitions each bring their sources. A replay uses `sources`."""

    def __init__(self, settings: Settings, models: Mapping[Kind, ModelVersion] | None = None) -> None:
        self.params, self.models = Parameters(settings), models or {}
        self.sources: Sources = {}

    def feed(self, blocks: Iterable[Block]) -> Report:
        return self.feed_together([(self.sources, blocks)])[0]

    def feed_together(self, feeds: list[tuple[Sources, Iterable[Block]]]) -> list[Report]:
        """A call of the model costs as much as a dozen windows, so the hops of all go through it at once.

        The first report has the scores of all.
        """
        shares = [(sources, list[Hop](), Report()) for sources, _ in feeds]
        touched = [self._take(blocks, *share) for (_, blocks), share in zip(feeds, shares, strict=True)]
        self._read_together(shares)
        for fed, (_, _, report) in zip(touched, shares, strict=True):
            for name, source in fed.items():
                source.trim(self.params)
                if source.is_disturbed:
                    report.disturbed[name] = source.cleaner.aligner.expected_ns(self.params.of(source.device))
        return [report for *_, report in shares]

    def finish(self) -> Report:
        """The input has ended: reads what was waiting, and closes what is open."""
        return self._finish(self.sources, Report())

    def preview(self, sources: Sources, held: list[Block]) -> tuple[Report, list[Health]]:
        """What these sources would still give if they never sent again. Their state is left as it is."""
        copies = wire.unpack(wire.pack(compacted(sources)), Sources)
        report = self._finish(copies, self.feed_together([(copies, held)])[0])
        for finding in report.findings:
            finding.provisional = True
        return report, [source.health for source in copies.values()]

    def hops(self, blocks: Iterable[Block]) -> list[Hop]:
        """Of a few blocks by themselves, cleaned and aligned, and not read."""
        sources, hops, report = Sources(), list[Hop](), Report()
        self._take(blocks, sources, hops, report)
        self._end(sources, hops, report)
        return hops

    def _finish(self, sources: Sources, report: Report) -> Report:
        hops: list[Hop] = []
        self._end(sources, hops, report)
        self._read_together([(sources, hops, report)])
        return report

    def _end(self, sources: Sources, hops: list[Hop], report: Report) -> None:
        params = self.params
        held = [
            (source, part)
            for name, source in sources.items()
            for part in source.learner.flush(name, params.expected, params.settings.source(name))
        ]
        self._align(held, sources, hops, report)
        for source in sources.values():
            before = source.health.samples
            _count(source.finish(hops, params), source, report)
            report.accepted += source.health.samples - before

    def _take(self, blocks: Iterable[Block], sources: Sources, hops: list[Hop], report: Report) -> Sources:
        """Adds the rows to their sources, which it returns, and the hops that they complete to `hops`."""
        expected, settings = self.params.expected, self.params.settings
        touched: Sources = {}
        parts: list[tuple[Source, Sorted]] = []
        for block in blocks:
            if not len(block.time_ns):
                continue
            source = sources.get(block.source) or self._admit(block, sources)
            if source is None:
                report.problems["too_many_sources"] += len(block.time_ns)
                continue
            touched[block.source] = source
            source.mark(block)
            for part in source.learner.push(block, expected, settings.source(block.source)):
                parts.append((source, part))
        self._align(parts, sources, hops, report)
        return touched

    def _align(
        self, parts: list[tuple[Source, Sorted]], sources: Sources, hops: list[Hop], report: Report
    ) -> None:
        readable, of = [], self.params.of
        for source, (device, block) in parts:
            if device:
                readable.append((source, of(device), block))
            else:
                _count(Counter(wrong_rate=len(block.time_ns)), source, report)
        masked = _by_device([(params, block) for _, params, block in readable], mask_blocks)
        for (source, params, _), masked_block in zip(readable, masked, strict=True):
            before = source.health.samples
            if params.device != source.device or not source.health.signal_kind:
                _count(source.switch(hops, params), source, report)
            if source.cleaner.passes(masked_block, params):
                source.append(masked_block.rows, hops, params, flawless=not masked_block.missing)
            else:
                for piece in masked_block.pieces(_ROWS_AT_ONCE):
                    _count(problems := source.push(piece, hops, params), source, report)
                    if problems["dropped_frame"] and len(hops) > _MAX_WAITING_HOPS:
                        self._read_together([(sources, hops, report)])
                        for waiting in {id(hop.source): hop.source for hop in hops}.values():
                            waiting.trim(params)
                        hops.clear()
            report.accepted += source.health.samples - before

    def _admit(self, block: Block, sources: Sources) -> Source | None:
        if len(sources) >= self.params.settings.limits.sources:
            # Each in turn is looked at once, so that a flood of new names is refused quickly.
            name = next(iter(sources))
            candidate = sources.pop(name)
            if block.time_ns.item(0) - candidate.health.last_ns < _EVICT_AFTER_NS:
                sources[name] = candidate
                return None
        source = sources[block.source] = Source.named(block.source, self.params)
        return source

    def _read_together(self, shares: list[tuple[Sources, list[Hop], Report]]) -> None:
        if not shares:
            return
        settings, scores = self.params.settings, WindowScores(self.models, shares[0][2].scores)
        hops = [hop for _, own, _ in shares for hop in own]
        if self.models:
            scores.score(filter(is_turn, hops))
        reports = [report for _, own, report in shares for _ in own]
        measured = _by_device([(hop.params, hop) for hop in hops], _measure)
        announced = _read(zip(count(), hops, measured, reports), scores)
        announcements = list(chain.from_iterable(announced.values()))
        for kind, model in self.models.items():
            if of_kind := [one for one in announcements if one.params.device.kind == kind]:
                name_events(of_kind, model, settings)
        if settings.model.base:
            ask_base_models(announcements)
        for place in sorted(announced):
            reports[place].findings += as_findings(announced[place], settings)


def _measure(hops: list[Hop], params: Parameters) -> Iterator[HopReading]:
    length = params.meter.length
    for first in range(0, len(hops), params.batch):
        batch = hops[first : first + params.batch]
        recent = np.array([hop.segment.cut(hop.end - length, hop.end) for hop in batch])
        readings = params.meter.read(recent)
        trends = params.trend.read([(hop.trend, hop.end) for hop in batch], recent, readings)
        yield from zip(readings.summaries(), repeat(readings), count(), trends)


def _read(steps: Iterable[_Step], scores: WindowScores) -> dict[int, list[Announcement]]:
    """What to publish, by the place of its hop. A source that needs a score waits, to share a batch."""
    announced: dict[int, list[Announcement]] = {}

    def read(place: int, hop: Hop, reading: HopReading, report: Report) -> bool:
        source = hop.source
        if not hop.tracked and (problems := track_hop(hop, reading)):
            _count(Counter(problems), source, report)
        before = source.health.windows
        if (own := finish_hop(hop, reading, scores, report.samples)) is None:
            return False
        if own:
            announced[place] = own
        report.windows += source.health.windows - before
        return True

    waiting: dict[int, deque[_Step]] = {}
    for step in steps:
        if (source := id(step[1].source)) in waiting or not read(*step):
            waiting.setdefault(source, deque()).append(step)
    queues = list(waiting.values())
    while queues:
        scores.score(step[1] for queue in queues for step in islice(queue, 1, _SCORED_AHEAD))
        for queue in queues:
            while queue and read(*queue[0]):
                queue.popleft()
        queues = [queue for queue in queues if queue]
    return announced


def compacted(sources: Sources) -> Sources:
    """Drops the room in their buffers, which is not worth saving."""
    for source in sources.values():
        for segment in (source.segment, source.trend.segment):
            if segment:
                segment.buffer = segment.rows
    return sources


def _by_device(
    items: list[tuple[Parameters, T]], work: Callable[[list[T], Parameters], Iterable[U]]
) -> Iterator[U]:
    """Does the work for all the items of one sort of device at once, and gives the results in their order."""
    groups: dict[Parameters, list[T]] = {}
    for params, item in items:
        groups.setdefault(params, []).append(item)
    results = {params: iter(work(group, params)) for params, group in groups.items()}
    return (next(results[params]) for params, _ in items)


def _count(problems: Counter[str], source: Source, report: Report) -> None:
    for reason, more in problems.items():
        report.problems[reason] += more
        source.health.problems[reason] = source.health.problems.get(reason, 0) + more
