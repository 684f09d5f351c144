"""Blocks in, findings out. It touches no file, socket or clock.

The same rows of each source, in the same order and under the same model, give the same events
however they are batched. All state is in `sources`, so that a checkpoint of those resumes exactly.
"""

import copy
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from gridcls.config.settings import Settings
from gridcls.model.version import ModelVersion
from gridcls.signals.samples import SECOND, Block
from gridcls.store.records import Finding, Health, Sample
from gridcls.stream.align import Run
from gridcls.stream.intake import screen
from gridcls.stream.lookout import Verdict
from gridcls.stream.plan import Plan
from gridcls.stream.scoring import Scores, name_events, score_windows
from gridcls.stream.source import Hop, Notice, Source

_BATCH_HOPS = 512
_BATCH_VALUES = 2**21
# Once a source is established, a quiet window is kept this often; less often where there are many sources.
_SAMPLE_EVERY_S = 30
# When the table of sources is full, one that is this far behind a newcomer makes room for it.
_EVICT_AFTER_NS = 86_400 * SECOND


@dataclass
class Report:
    """What came of one call."""

    findings: list[Finding] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    accepted: int = 0  # good samples
    windows: int = 0
    problems: Counter[str] = field(default_factory=Counter)
    scores: Scores = field(default_factory=Scores)


class Pipeline:
    def __init__(self, settings: Settings, model: ModelVersion | None = None) -> None:
        self.plan = Plan(settings)
        self.model = model
        self.sources: dict[str, Source] = {}
        self._batch = max(
            1, min(_BATCH_HOPS, _BATCH_VALUES // (self.plan.window * len(settings.signal.channels)))
        )

    def feed(self, blocks: Iterable[Block]) -> Report:
        report, plan = Report(), self.plan
        blocks = [block for block in blocks if len(block.time_ns)]
        hops: list[Hop] = []
        touched: dict[str, Source] = {}
        for screened in screen(blocks, plan) if blocks else ():
            block = screened.block
            source = self.sources.get(block.source) or self._admit(block)
            if source is None:
                report.problems["too_many_sources"] += len(block.time_ns)
                continue
            touched[block.source] = source
            source.mark(block)
            before = source.health.samples
            if source.intake.passes(screened):
                source.extend(Run(screened.slot, screened.rows), hops, plan, flawless=not screened.missing)
            else:
                problems: Counter[str] = Counter()
                self._extend(source, source.intake.push(screened, plan, problems), problems, hops, report)
            report.accepted += source.health.samples - before
        self._read(hops, report)
        for source in touched.values():
            source.trim(plan)
        return report

    def finish(self) -> Report:
        """The input has ended: reads what was waiting, and closes what is open."""
        report = Report()
        hops: list[Hop] = []
        for source in self.sources.values():
            before, problems = source.health.samples, Counter[str]()
            self._extend(source, source.intake.flush(self.plan, problems), problems, hops, report)
            source.end_stretch(hops, self.plan)
            report.accepted += source.health.samples - before
        self._read(hops, report)
        return report

    def preview(self, names: Iterable[str], held: list[Block]) -> tuple[Report, list[Health]]:
        """What these sources would still give if they never sent again. Their state is left as it is."""
        trial = Pipeline(self.plan.settings, self.model)
        trial.sources = {name: copy.deepcopy(self.sources[name]) for name in names if name in self.sources}
        report, rest = trial.feed(held), trial.finish()
        report.findings += rest.findings
        report.samples += rest.samples
        report.windows += rest.windows
        for finding in report.findings:
            finding.provisional = True
        return report, [source.health for source in trial.sources.values()]

    def _admit(self, block: Block) -> Source | None:
        if len(self.sources) >= self.plan.settings.limits.sources:
            # Each in turn is looked at once, so that a flood of new names is refused quickly.
            name = next(iter(self.sources))
            candidate = self.sources.pop(name)
            if block.time_ns.item(0) - candidate.health.last_ns < _EVICT_AFTER_NS:
                self.sources[name] = candidate
                return None
        source = self.sources[block.source] = Source.named(block.source, self.plan)
        return source

    def _extend(
        self, source: Source, runs: list[Run], problems: Counter[str], hops: list[Hop], report: Report
    ) -> None:
        for run in runs:
            source.extend(run, hops, self.plan)
        report.problems += problems
        for reason, count in problems.items():
            source.health.problems[reason] = source.health.problems.get(reason, 0) + count

    def _read(self, hops: list[Hop], report: Report) -> None:
        plan = self.plan
        notices: list[Notice] = []
        sample_gap = max(
            plan.window, round(max(_SAMPLE_EVERY_S, len(self.sources)) * plan.signal.sample_rate_hz)
        )
        for first in range(0, len(hops), self._batch):
            batch = hops[first : first + self._batch]
            readings = plan.meter.read(
                np.array([s.cut(end - plan.meter.length, end) for _, s, end, _ in batch])
            )
            whole = [stretch.has_window(end - plan.window, end) for _, stretch, end, _ in batch]
            verdicts = self._verdicts(batch, whole, report)
            for index, (hop, summary) in enumerate(zip(batch, readings.summaries(), strict=True)):
                source, stretch, end, last = hop
                if not stretch.begun:
                    source.begin(stretch, plan)
                tracker = source.tracker
                tracker.hop(end, summary, readings, index, plan)
                if last:
                    tracker.cut_off(stretch.end, plan)
                    source.ended_at = stretch.end
                if sample := source.look_out(
                    hop, whole[index], verdicts.get(index), sample_gap, notices, plan
                ):
                    report.samples.append(sample)
                if tracker.disturbances or source.lookout.hunch:
                    source.keep_captures(hop, plan)
                    source.report(hop, notices, plan)
                source.health.windows += whole[index]
                source.health.de_energised = tracker.voltage.dead
            report.windows += sum(whole)
        report.findings = name_events(notices, self.model, plan.settings, self._batch)

    def _verdicts(self, batch: list[Hop], whole: list[bool], report: Report) -> dict[int, Verdict]:
        indices = [index for index, is_whole in enumerate(whole) if is_whole]
        if self.model is None or not indices:
            return {}
        length = self.plan.window
        windows = np.array([batch[i].stretch.cut(batch[i].end - length, batch[i].end) for i in indices])
        return dict(
            zip(indices, score_windows(windows, self.model, self.plan.settings, report.scores), strict=False)
        )
