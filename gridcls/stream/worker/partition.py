"""One input partition: its messages through the decoder and the engine, and all of that as a checkpoint.

Events depend on the messages alone. The wall clock decides only when health is reported, whether an
event is old news, and when a silent source's unfinished event is reported ahead of its next message.
"""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from gridcls import wire
from gridcls.config.settings import Settings
from gridcls.readers.messages.decoder import Decoder, Failure
from gridcls.records import Delivery, Finding, Health, QuietWindow
from gridcls.stream.detect.engine import Engine, Sources, compacted
from gridcls.stream.detect.parameters import Parameters
from gridcls.stream.detect.report import Report
from gridcls.stream.detect.source import Source
from gridcls.stream.worker.backlog import Arrivals, Clocks
from gridcls.stream.worker.read_queue import ReadQueue, Taken, Urgency
from gridcls.wire import Checkpointed

log = logging.getLogger(__name__)

# Raise this with any change to what a checkpoint holds. One in another format is refused.
CHECKPOINT_FORMAT = 4
HEALTH_EVERY_S = 5.0
# How long a source must be silent before what it has sent so far is read to its end.
RECORD_ENDS_AFTER_S = 1.0
SILENT_AFTER_S = 10.0
# A larger partition sheds quiet windows, so that it gives the hub no more than this many sources would.
_SAMPLED_SOURCES = 100
# A name that is silent for so long, and never brought a minute of samples, was no source.
FORGET_AFTER_S, _ESTABLISHED_S = 600.0, 60.0
_PREVIEWS_AT_ONCE = 500
_LOGGED_FAILURES = 20  # between two health reports
_SAMPLES_AT_ONCE = 128  # more do not wait for the next health report, or storing them would hold events up


class Read(NamedTuple):
    report: Report
    delivery: Delivery | None
    arrived_at: list[float]  # for each fresh finding, of the message that decided it


class _Envelope(msgspec.Struct):
    """The first format had no number."""

    number: int = msgspec.field(default=1, name="format")
    state: msgspec.Raw = msgspec.field(default=msgspec.Raw(), name="state")


class Checkpoint(Checkpointed):
    config: str
    run: str
    nameless: dict[str, int]
    decoder: bytes
    sources: dict[str, Source]
    ends: list[tuple[int, float]]


class Partition:
    def __init__(self, settings: Settings, name: str, offset: int) -> None:
        self.name, self.offset = name, offset  # the next one to read
        self.sources: Sources = {}
        self.arrivals, self._params = Arrivals(), Parameters(settings)
        self._settings, self._decoder = settings, Decoder(settings)
        self._clocks = Clocks(self._is_triggered, self.arrivals)
        self.read_queue = ReadQueue(name, self._decoder, settings, self.sources.keys(), self._clocks)
        self._run = f"{name}@{offset}"
        self._nameless: Counter[str] = Counter()  # problems that belong to no source
        self._samples: list[QuietWindow] = []
        self._heard_at: dict[str, float] = {}  # sources with samples since their last preview
        self._message_at: float | None = None  # None once the silence after it has been dealt with
        self._unreported: set[str] = set()
        self._reported_at = 0.0
        self._failures = 0
        self._strangers: dict[str, float] = {}  # silent since then, with too few samples to count as sources

    def checkpoint(self) -> bytes:
        assert not self.read_queue  # its messages lie before the offset, and would be lost
        config, sources, ends = self._params.checkpoint_id, compacted(self.sources), self.arrivals.ends[:1]
        state = Checkpoint(config, self._run, self._nameless, self._decoder.state(), sources, ends)
        return wire.pack({"format": CHECKPOINT_FORMAT, "state": state})

    def restore(self, checkpoint: bytes, now: float) -> None:
        """Raises ValueError if it was made under other settings, or by a version that keeps other state."""
        envelope, params = wire.unpack(checkpoint, _Envelope), self._params
        if envelope.number != CHECKPOINT_FORMAT:
            raise ValueError(f"its format is {envelope.number}, and this gridcls reads {CHECKPOINT_FORMAT}")
        saved = wire.unpack(envelope.state, Checkpoint)
        if saved.config != params.checkpoint_id:
            raise ValueError("the settings have changed")
        self._decoder.restore(saved.decoder)
        self._run, self._nameless = saved.run, Counter(saved.nameless)
        self._heard_at, self._message_at = dict.fromkeys(saved.sources, now), now
        self.arrivals.ends = saved.ends
        for name, source in saved.sources.items():
            self.sources[name] = source if source.fits(params) else source.afresh(params)
            if self.sources[name] is not source:
                log.info("The settings of %r have changed, so it starts afresh.", name)

    def keep_configurations(self, checkpoint: bytes) -> None:
        """Takes C37.118's from a checkpoint that was refused, since a producer may send them only once."""
        with suppress(ValueError):
            saved = wire.unpack(wire.unpack(checkpoint, _Envelope).state, Checkpoint)
            self._decoder.keep_configurations(saved.decoder)

    def look_back(self, records: Iterable[Any]) -> None:
        """Takes the C37.118 configurations from messages before its offset."""
        self._decoder.c37118.learn(records)

    def lose(self, count: int) -> None:
        self._nameless["offsets_lost"] += count
        self._unreported.add("")

    def add(self, records: Sequence[Any], in_burst: bool, now: float) -> bool:
        """The records of one poll, which then wait for `read`. Says whether they brought work."""
        self.offset, self._message_at = records[-1].offset + 1, now
        return self.read_queue.add(records, in_burst, now)

    @staticmethod
    def read(
        partitions: Iterable["Partition"],
        most: float,
        engine: Engine,
        now: float,
        urgency: Urgency = Urgency.QUIET,
    ) -> list[Read]:
        """Reads about `most` blocks, the oldest first. With an urgency, only those that have it."""
        shares = []
        for partition in sorted(partitions, key=lambda partition: partition.read_queue.since):
            taken = partition.read_queue.take(most, urgency, now)
            if taken.blocks or taken.failures:
                shares.append((partition, taken))
                most -= len(taken.blocks)
        reports = engine.feed_together(
            [(own.sources, taken.blocks) for own, taken in shares], _SAMPLED_SOURCES
        )
        return [
            partition._note(taken, report, now)
            for (partition, taken), report in zip(shares, reports, strict=True)
        ]

    def _note(self, taken: Taken, report: Report, now: float) -> Read:
        heard = dict.fromkeys(taken.arrived_at, now)
        if refused := report.problems["too_many_sources"]:
            for name in heard.keys() - self.sources.keys():
                del heard[name]
                self._clocks.forget(name)
            self._nameless["too_many_sources"] += refused
            self._complain("%d samples in %s are of sources beyond limits.sources", refused, self.name)
        queue = self.read_queue
        for name in heard.keys() & queue.disturbed.keys():
            del queue.disturbed[name]
            queue.due.discard(name)
        queue.disturbed |= report.disturbed
        queue.due.update(filter(self._is_due, report.disturbed))
        self._heard_at |= heard
        self._unreported.update(heard)
        self._count(taken.failures, report)
        self._date(report.findings, now)
        self._samples += report.samples
        samples: list[QuietWindow] = []
        if len(self._samples) > _SAMPLES_AT_ONCE:
            samples, self._samples = self._samples, []
        return Read(
            report,
            self._delivery(report.findings, samples, []) if report.findings or samples else None,
            [taken.arrived_at[found.event.source] for found in report.findings if not found.event.backlog],
        )

    def _is_due(self, name: str) -> bool:
        """Whether a disturbed source's next hop may announce or end an event. The model's always may."""
        source = self.sources.get(name)
        if not (source and source.segment and source.tracker and source.tracker.lifecycle.events):
            return True
        params = self._params.of(source.tracked)
        return source.tracker.lifecycle.is_due(source.segment.read + params.hop, params)

    def settle(self, engine: Engine, now: float) -> tuple[Report, Delivery] | None:
        """Reads to the end of what silent sources have sent. Call it only when no message is waiting."""
        self._forget_strangers(now)
        is_triggered, patience_s = self._is_triggered, SILENT_AFTER_S + 2 * self._params.hop_s
        ended = (
            name
            for name, at in self._heard_at.items()
            if now - at >= RECORD_ENDS_AFTER_S and (is_triggered(name) or now - at >= self._patience_s(name))
        )
        silent = list(islice(ended, _PREVIEWS_AT_ONCE))
        held = self._decoder.pending(silent)
        if self._message_at and now - self._message_at >= patience_s and len(silent) < _PREVIEWS_AT_ONCE:
            # A source's last few rows may never have left the decoder, and so never have been heard of.
            held, self._message_at = self._decoder.pending(), None
        if not silent and not held:
            return None
        for name in silent:
            self._clocks.fell_silent(name)
            if not is_triggered(name):
                self._strangers[name] = now
            del self._heard_at[name]
        names = {*silent, *(block.source for block in held)} & self.sources.keys()
        report, health = engine.preview({name: self.sources[name] for name in names}, held)
        self._date(report.findings, now)
        return report, self._delivery(report.findings, report.samples, [self._dated(h, now) for h in health])

    def _is_triggered(self, name: str) -> bool:
        device = source.learner.device if (source := self.sources.get(name)) else None
        return device.triggered if device else self._settings.is_triggered(name)

    def _patience_s(self, name: str) -> float:
        params = self._params.of(source.device) if (source := self.sources.get(name)) else self._params
        return SILENT_AFTER_S + 2 * params.hop_s

    def _forget_strangers(self, now: float) -> None:
        """All that they gave was reported when they fell silent."""
        sources = self.sources
        for name in [name for name, at in self._strangers.items() if now - at >= FORGET_AFTER_S]:
            del self._strangers[name]
            source = sources.get(name)
            if not source or name in self._heard_at or source.events:
                continue
            if source.health.samples < _ESTABLISHED_S * source.device.rate_hz:
                del sources[name]
                self._decoder.forget(name)
                self._clocks.forget(name)

    def health(self, now: float, at_once: bool = False) -> Delivery | None:
        """What has gathered since the last report, if the next is due."""
        if not self._unreported or not (at_once or now - self._reported_at >= HEALTH_EVERY_S):
            return None
        sources, params = self.sources, self._params
        health = [
            self._dated(source.health, now, source.ongoing(params))
            for name in self._unreported
            if (source := sources.get(name))
        ]
        if self._nameless:
            health.append(Health("", problems=dict(self._nameless)))
        if self._failures > _LOGGED_FAILURES:
            log.warning(
                "%d more such messages in %s were only counted", self._failures - _LOGGED_FAILURES, self.name
            )
        samples, self._samples = self._samples, []
        self._unreported, self._reported_at, self._failures = set(), now, 0
        return self._delivery([], samples, health)

    def _delivery(
        self, findings: list[Finding], samples: list[QuietWindow], health: list[Health]
    ) -> Delivery:
        configs = {self._params.config_id: self._params.config} if findings else {}
        return Delivery(self._run, self.name, findings, samples, health, configs)

    def _count(self, failures: list[Failure], report: Report) -> None:
        for failure in failures:
            self._nameless[failure.reason] += 1
            report.problems[failure.reason] += 1
            self._complain(
                "Passed over %s offset %d, %s: %r", self.name, failure.offset, failure.reason, failure.detail
            )

    def _complain(self, *message: Any) -> None:
        self._unreported.add("")
        self._failures += 1
        if self._failures <= _LOGGED_FAILURES:
            log.warning(*message)

    def _date(self, findings: list[Finding], now: float) -> None:
        for event in (finding.event for finding in findings):
            as_of = now - self.arrivals.held_up_s(now)
            event.backlog = event.end_ns < self._clocks.news_since_ns(event.source, as_of)

    def _dated(self, health: Health, now: float, ongoing: Sequence[str] = ()) -> Health:
        """With what the hub needs to tell news from old news."""
        is_slow = self._clocks.slow_s(health.source) > 0
        if not (ongoing or is_slow):
            return health
        since_ns = self._clocks.news_since_ns(health.source, now)
        if health.last_ns < since_ns:
            return health
        return replace(health, ongoing=list(ongoing), news_since_ns=since_ns * is_slow)
