"""Blocks in, findings out. It touches no socket or clock, and no file but the base models' weights.

The same rows of each source, in the same order and under the same model, give the same events
however they are batched. All state is in the sources, so that a checkpoint of those resumes exactly.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import chain, pairwise

from gridcls import wire
from gridcls.config.roles import Kind
from gridcls.config.settings import Settings
from gridcls.model.version import ModelVersion
from gridcls.records import Health
from gridcls.signals.samples import SECOND, Block
from gridcls.stream.detect.announcement import Announcement
from gridcls.stream.detect.base_naming import ask_base_models
from gridcls.stream.detect.classification import as_findings, name_events
from gridcls.stream.detect.cleaning import mask_blocks
from gridcls.stream.detect.device_learner import Sorted
from gridcls.stream.detect.parameters import Parameters, by_device
from gridcls.stream.detect.report import Report
from gridcls.stream.detect.rounds import read_hops
from gridcls.stream.detect.source import Hop, Source
from gridcls.stream.detect.window_scores import WindowScores

# Holes are filled in, so a few rows can make many hops. Beyond this many they are read before more are made.
_MAX_WAITING_HOPS, _ROWS_AT_ONCE = 8192, 2048
# When the table of sources is full, one that is this far behind a newcomer makes room for it.
_EVICT_AFTER_NS = 86_400 * SECOND

Sources = dict[str, Source]  # of one partition, or of one replay


class Engine:
    """One serves a whole worker, whose partitions each bring their sources. A replay uses `sources`."""

    def __init__(self, settings: Settings, models: Mapping[Kind, ModelVersion] | None = None) -> None:
        self.params, self.models = Parameters(settings), models or {}
        self.sources: Sources = {}

    def feed(self, blocks: Iterable[Block]) -> Report:
        return self.feed_together([(self.sources, blocks)])[0]

    def feed_together(
        self, feeds: list[tuple[Sources, Iterable[Block]]], sampled_sources: float = math.inf
    ) -> list[Report]:
        """Each call of numpy has a fixed cost, so the hops of all are read at once.

        The first report has the scores of all. A feed gives the quiet windows of `sampled_sources` at most.
        """
        shares = [(sources, list[Hop](), Report()) for sources, _ in feeds]
        touched = [self._take(blocks, *share) for (_, blocks), share in zip(feeds, shares, strict=True)]
        for sources, _, report in shares:
            report.sampled_share = sampled_sources / max(1, len(sources))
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
            report.count(source.finish(hops, params), source)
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
                report.count(Counter(wrong_rate=len(block.time_ns)), source)
        masked = by_device([(params, block) for _, params, block in readable], mask_blocks)
        for (source, params, _), masked_block in zip(readable, masked, strict=True):
            before = source.health.samples
            if params.device != source.device or not source.health.signal_kind:
                report.count(source.switch(hops, params), source)
            if source.cleaner.passes(masked_block, params):
                source.append(masked_block.rows, hops, params, flawless=not masked_block.missing)
            else:
                for piece in masked_block.pieces(_ROWS_AT_ONCE):
                    report.count(problems := source.push(piece, hops, params), source)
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
            scores.score(hop for hop in hops if hop.turn)
        reports = [report for _, own, report in shares for _ in own]
        announced: dict[int, list[Announcement]] = {}
        barriers = [after for after, hop in enumerate(hops, 1) if hop.barrier]
        for first, end in pairwise([0, *barriers, len(hops)]):
            for place, own in read_hops(hops[first:end], reports[first:end], scores).items():
                announced[first + place] = own
        announcements = list(chain.from_iterable(announced.values()))
        for kind, model in self.models.items():
            if of_kind := [one for one in announcements if one.params.device.kind == kind]:
                name_events(of_kind, model, settings)
        if settings.model.base:
            ask_base_models(announcements)
        for place in sorted(announced):
            reports[place].findings += as_findings(announced[place], settings)


def compacted(sources: Sources) -> Sources:
    """Drops the room in their buffers, which is not worth saving."""
    for source in sources.values():
        for segment in (source.segment, source.trend.segment):
            if segment:
                segment.buffer = segment.rows
    return sources
