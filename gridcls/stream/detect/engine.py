"""Blocks in, findings out. It touches no file, socket or clock.

The same rows of each source, in the same order and under the same model, give the same events
however they are batched. All state is in `sources`, so that a checkpoint of those resumes exactly.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, count, repeat

import numpy as np

from gridcls import wire
from gridcls.config.settings import Settings
from gridcls.model.version import ModelVersion
from gridcls.records import Finding, Health, QuietWindow
from gridcls.signals.readings import HopSummary, Readings
from gridcls.signals.samples import SECOND, Block
from gridcls.stream.detect.alignment import Run
from gridcls.stream.detect.classification import Scores, as_findings, name_events, score_windows
from gridcls.stream.detect.cleaning import mask_blocks
from gridcls.stream.detect.model_trigger import WindowScore
from gridcls.stream.detect.parameters import Parameters
from gridcls.stream.detect.source import Announcement, Hop, Source

_BATCH_HOPS = 512
_BATCH_VALUES = 2**21
# Holes are filled in, so a few rows can make many hops. Beyond this many they are read before more are made.
_MAX_WAITING_HOPS, _ROWS_AT_ONCE = 8192, 2048
# When the table of sources is full, one that is this far behind a newcomer makes room for it.
_EVICT_AFTER_NS = 86_400 * SECOND

# What is known of a hop without its source's state: its summary, its batch's readings with its place in
# them, whether its window is whole, and the model's word on that.
Look = tuple[HopSummary, Readings, int, bool, WindowScore | None]


@dataclass
class Report:
    """What came of one call."""

    findings: list[Finding] = field(default_factory=list)
    samples: list[QuietWindow] = field(default_factory=list)
    accepted: int = 0  # good samples
    windows: int = 0
    problems: Counter[str] = field(default_factory=Counter)
    scores: Scores = field(default_factory=Scores)


class Engine:
    def __init__(self, settings: Settings, model: ModelVersion | None = None) -> None:
        self.params = Parameters(settings)
        self.model = model
        self.sources: dict[str, Source] = {}
        self._batch = max(
            1, min(_BATCH_HOPS, _BATCH_VALUES // (self.params.window * len(settings.signal.channels)))
        )

    def feed(self, blocks: Iterable[Block]) -> Report:
        return feed_together([(self, blocks)])[0]

    def finish(self) -> Report:
        """The input has ended: reads what was waiting, and closes what is open."""
        report = Report()
        hops: list[Hop] = []
        for source in self.sources.values():
            before, problems = source.health.samples, Counter[str]()
            self._extend(source, source.cleaner.flush(self.params, problems), problems, hops, report)
            source.end_segment(hops, self.params)
            report.accepted += source.health.samples - before
        _read_together([(self, hops, report)])
        return report

    def preview(self, names: Iterable[str], held: list[Block]) -> tuple[Report, list[Health]]:
        """What these sources would still give if they never sent again. Their state is left as it is."""
        trial = Engine(self.params.settings, self.model)
        copied = wire.pack(self.state(names))
        trial.sources = wire.unpack(copied, dict[str, Source])
        report, rest = trial.feed(held), trial.finish()
        report.findings += rest.findings
        report.samples += rest.samples
        report.windows += rest.windows
        for finding in report.findings:
            finding.provisional = True
        return report, [source.health for source in trial.sources.values()]

    def is_disturbed(self, name: str) -> bool:
        """Whether an event is under way at the source, or the model is about to open one."""
        source = self.sources.get(name)
        if source is None:
            return False
        return bool(source.events or source.model_trigger.streak)

    def expects(self, block: Block) -> bool:
        """Whether the block starts right after the last row of its source, which must be known."""
        aligner = self.sources[block.source].cleaner.aligner
        return aligner.expects(self.params.slots.of(block.time_ns[:1], aligner.shift).item())

    def state(self, names: Iterable[str] | None = None) -> dict[str, Source]:
        """These sources, or all, without the room in their buffers, which is not worth saving."""
        known = self.sources
        chosen = known if names is None else {name: known[name] for name in names if name in known}
        for source in chosen.values():
            if source.segment:
                source.segment.buffer = source.segment.rows
        return chosen

    def _take(self, blocks: Iterable[Block]) -> tuple[list[Hop], list[Source], Report]:
        """Adds the rows to their sources. Returns the hops that they complete, and those sources."""
        report, params = Report(), self.params
        blocks = [block for block in blocks if len(block.time_ns)]
        hops: list[Hop] = []
        touched: dict[str, Source] = {}
        for masked_block in mask_blocks(blocks, params) if blocks else ():
            block = masked_block.block
            source = self.sources.get(block.source) or self._admit(block)
            if source is None:
                report.problems["too_many_sources"] += len(block.time_ns)
                continue
            touched[block.source] = source
            source.mark(block)
            before = source.health.samples
            if source.cleaner.passes(masked_block, params):
                source.append(masked_block.rows, hops, params, flawless=not masked_block.missing)
            else:
                for piece in masked_block.pieces(_ROWS_AT_ONCE):
                    problems: Counter[str] = Counter()
                    self._extend(source, source.cleaner.push(piece, params, problems), problems, hops, report)
                    if problems["dropped_frame"] and len(hops) > _MAX_WAITING_HOPS:
                        self._drain(hops, report)
            report.accepted += source.health.samples - before
        return hops, list(touched.values()), report

    def _drain(self, hops: list[Hop], report: Report) -> None:
        _read_together([(self, hops, report)])
        for source in {id(hop.source): hop.source for hop in hops}.values():
            source.trim(self.params)
        hops.clear()

    def _admit(self, block: Block) -> Source | None:
        if len(self.sources) >= self.params.settings.limits.sources:
            # Each in turn is looked at once, so that a flood of new names is refused quickly.
            name = next(iter(self.sources))
            candidate = self.sources.pop(name)
            if block.time_ns.item(0) - candidate.health.last_ns < _EVICT_AFTER_NS:
                self.sources[name] = candidate
                return None
        source = self.sources[block.source] = Source.named(block.source, self.params)
        return source

    def _extend(
        self, source: Source, runs: list[Run], problems: Counter[str], hops: list[Hop], report: Report
    ) -> None:
        for run in runs:
            source.extend(run, hops, self.params)
        _count(problems, source, report)

    def _read(self, hops: list[Hop], looks: Iterator[Look], report: Report) -> list[Announcement]:
        params = self.params
        announcements: list[Announcement] = []
        crowd, phases = len(self.sources), params.meter.phases
        # `looks` may go on with the hops of another engine.
        for hop, (summary, readings, index, whole, score) in zip(hops, looks, strict=False):
            source, segment = hop.source, hop.segment
            if not segment.begun:
                source.begin(segment, params)
            tracker = source.tracker
            assert tracker
            if tracker.hop(hop.end, summary, readings, index, params):
                _count(Counter(reference_changed=1), source, report)
            if hop.last:
                source.ended_at = segment.end
            if sample := source.look_out(hop, whole, score, crowd, announcements, params):
                report.samples.append(sample)
            if tracker.lifecycle.events or source.model_trigger.event:
                source.report(hop, announcements, params)
            source.health.windows += whole
            source.health.de_energised = tracker.voltage.dead
            source.health.blind_to = source.blindness.watch(summary, tracker.voltage, phases, params.hop_s)
            report.windows += whole
        return announcements

    def _looks(self, hops: list[Hop], scores: Scores) -> Iterator[Look]:
        params = self.params
        for first in range(0, len(hops), self._batch):
            batch = hops[first : first + self._batch]
            whole = [hop.segment.has_window(hop.end - params.window, hop.end) for hop in batch]
            model = self.model if any(whole) else None
            length = max(params.meter.length, params.window if model else 0)
            recent = np.array([hop.segment.cut(hop.end - length, hop.end) for hop in batch])
            readings = params.meter.read(recent[:, -params.meter.length :])
            summaries, scored = readings.summaries(), iter(list[WindowScore]())
            if model:
                windows = recent[:, -params.window :]
                scored = iter(
                    score_windows(windows if all(whole) else windows[whole], model, params.settings, scores)
                )
            window_scores = [next(scored, None) if is_whole else None for is_whole in whole]
            yield from zip(summaries, repeat(readings), count(), whole, window_scores)


def feed_together(feeds: list[tuple[Engine, Iterable[Block]]]) -> list[Report]:
    """Feeds engines that share settings and a model. A call of the model costs as much as a dozen windows,
    so their hops go through it together; the first report has the scores of all.
    """
    taken = [(engine, *engine._take(blocks)) for engine, blocks in feeds]
    if taken:
        _read_together([(engine, hops, report) for engine, hops, _, report in taken])
    for engine, _, touched, _ in taken:
        for source in touched:
            source.trim(engine.params)
    return [report for *_, report in taken]


def _read_together(shares: list[tuple[Engine, list[Hop], Report]]) -> None:
    first, _, scored = shares[0]
    looks = first._looks([hop for _, hops, _ in shares for hop in hops], scored.scores)
    announcements = [engine._read(hops, looks, report) for engine, hops, report in shares]
    if first.model:
        name_events(list(chain(*announcements)), first.model, first.params.settings, first._batch)
    for (_, _, report), own in zip(shares, announcements, strict=True):
        report.findings += as_findings(own, first.params.settings)


def _count(problems: Counter[str], source: Source, report: Report) -> None:
    for reason, more in problems.items():
        report.problems[reason] += more
        source.health.problems[reason] = source.health.problems.get(reason, 0) + more
