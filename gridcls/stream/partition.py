"""One input partition: its messages through the decoder and the pipeline, and all of that as a checkpoint.

Events depend on the messages alone. The wall clock decides only when health is reported, whether an
event is old news, and when a silent source's unfinished event is reported ahead of its next message.
"""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gridcls.config.settings import Settings
from gridcls.model.version import ModelVersion
from gridcls.signals.samples import SECOND
from gridcls.store.records import Delivery, Finding, Health, Sample
from gridcls.stream import wire
from gridcls.stream.inbox import Inbox, Taken
from gridcls.stream.inputs.messages import Decoder, Failure
from gridcls.stream.pipeline import Pipeline, Report, feed_together
from gridcls.stream.source import Source

log = logging.getLogger(__name__)

HEALTH_EVERY_S = 5.0
OLD_AFTER_S = 300.0
# How long a source must be silent before what it has sent so far is read to its end.
RECORD_ENDS_AFTER_S = 1.0
SILENT_AFTER_S = 10.0
_LOGGED_FAILURES = 20  # between two health reports
_SAMPLES_AT_ONCE = 32  # more do not wait for the next health report, or storing them would hold events up


class Read(NamedTuple):
    report: Report
    delivery: Delivery | None
    # For each fresh finding, the Kafka timestamp of the oldest message in the poll that decided it.
    logged_at: list[float]


@dataclass
class _Checkpoint:
    config: str
    run: str
    nameless: dict[str, int]
    decoder: bytes
    sources: dict[str, Source]


class Partition:
    def __init__(self, settings: Settings, name: str, offset: int) -> None:
        self.name, self.offset = name, offset  # the next one to read
        self.pipeline = Pipeline(settings)
        self.logged_at = 0.0  # the Kafka timestamp of the newest message read
        self._settings, self._decoder = settings, Decoder(settings)
        self.inbox = Inbox(name, self._decoder, self.pipeline)
        self._run = f"{name}@{offset}"
        self._nameless: Counter[str] = Counter()  # problems that belong to no source
        self._samples: list[Sample] = []
        self._heard_at: dict[str, float] = {}  # sources with samples since their last preview
        self._message_at: float | None = None  # None once the silence after it has been dealt with
        self._unreported: set[str] = set()
        self._reported_at = 0.0
        self._failures = 0
        self._delays: dict[str, tuple[float, float]] = {}  # of old stamps: when noted, and how old

    def checkpoint(self) -> bytes:
        assert not self.inbox  # its messages lie before the offset, and would be lost
        config, sources = self.pipeline.plan.config_id, self.pipeline.state()
        return wire.pack(_Checkpoint(config, self._run, self._nameless, self._decoder.state(), sources))

    def restore(self, checkpoint: bytes, now: float) -> None:
        """Raises ValueError if it was made under other settings, or by a version that keeps other state."""
        saved = wire.unpack(checkpoint, _Checkpoint)
        if saved.config != self.pipeline.plan.config_id:
            raise ValueError("the settings have changed")
        self._decoder.restore(saved.decoder)
        self._run, self._nameless, self.pipeline.sources = saved.run, Counter(saved.nameless), saved.sources
        self._heard_at, self._message_at = dict.fromkeys(saved.sources, now), now

    def lose(self, count: int) -> None:
        self._nameless["offsets_lost"] += count
        self._unreported.add("")

    def add(self, records: Sequence[Any], in_burst: bool, now: float) -> bool:
        """The records of one poll, which then wait for `read`. Says whether they brought work."""
        newest = records[-1]
        self.offset, self.logged_at, self._message_at = newest.offset + 1, newest.timestamp / 1000, now
        return self.inbox.add(records, in_burst, now)

    @staticmethod
    def read(
        partitions: Iterable["Partition"], most: float, model: ModelVersion | None, now: float
    ) -> list[Read]:
        """Reads the blocks that may decide an event, and of the rest the oldest, about `most` in all."""
        shares = []
        for partition in sorted(partitions, key=lambda partition: partition.inbox.since):
            taken = partition.inbox.take(most, now)
            if taken.blocks or taken.failures:
                shares.append((partition, taken))
                partition.pipeline.model, most = model, most - len(taken.blocks)
        reports = feed_together([(partition.pipeline, taken.blocks) for partition, taken in shares])
        return [
            partition._note(taken, report, now)
            for (partition, taken), report in zip(shares, reports, strict=True)
        ]

    def _note(self, taken: Taken, report: Report, now: float) -> Read:
        heard = dict.fromkeys(taken.logged_at, now)
        if refused := report.problems["too_many_sources"]:
            heard = {name: now for name in heard if name in self.pipeline.sources}
            self._nameless["too_many_sources"] += refused
            self._complain("%d samples in %s are of sources beyond limits.sources", refused, self.name)
        self._heard_at |= heard
        self._unreported.update(heard)
        self._count(taken.failures, report)
        self._date(report.findings, now)
        self._samples += report.samples
        samples: list[Sample] = []
        if len(self._samples) > _SAMPLES_AT_ONCE:
            samples, self._samples = self._samples, []
        return Read(
            report,
            self._delivery(report.findings, samples, []) if report.findings or samples else None,
            [taken.logged_at[found.event.source] for found in report.findings if not found.event.backlog],
        )

    def settle(self, model: ModelVersion | None, now: float) -> tuple[Report, Delivery] | None:
        """Reads to the end of what silent sources have sent. Call it only when no message is waiting."""
        settings = self._settings
        patience_s = SILENT_AFTER_S + 2 * self.pipeline.plan.hop_s
        silent = [
            name
            for name, at in self._heard_at.items()
            if now - at >= RECORD_ENDS_AFTER_S and (now - at >= patience_s or settings.is_triggered(name))
        ]
        held = self._decoder.pending(silent)
        if self._message_at and now - self._message_at >= patience_s:
            # A source's last few rows may never have left the decoder, and so never have been heard of.
            held, self._message_at = self._decoder.pending(), None
        if not silent and not held:
            return None
        for name in silent:
            del self._heard_at[name]
        self.pipeline.model = model
        report, health = self.pipeline.preview({*silent, *(block.source for block in held)}, held)
        self._date(report.findings, now)
        return report, self._delivery(report.findings, report.samples, health)

    def health(self, now: float, at_once: bool = False) -> Delivery | None:
        """What has gathered since the last report, if the next is due."""
        if not self._unreported or not (at_once or now - self._reported_at >= HEALTH_EVERY_S):
            return None
        sources = self.pipeline.sources
        health = [sources[name].health for name in self._unreported if name in sources]
        for own in health:
            if (
                now - own.last_ns / SECOND > OLD_AFTER_S
                and now - self._delays.get(own.source, (0, 0))[0] > 60
            ):
                self._delays[own.source] = now, now - own.last_ns / SECOND
        if self._nameless:
            health.append(Health("", problems=dict(self._nameless)))
        if self._failures > _LOGGED_FAILURES:
            log.warning(
                "%d more such messages in %s were only counted", self._failures - _LOGGED_FAILURES, self.name
            )
        samples, self._samples = self._samples, []
        self._unreported, self._reported_at, self._failures = set(), now, 0
        return self._delivery([], samples, health)

    def _delivery(self, findings: list[Finding], samples: list[Sample], health: list[Health]) -> Delivery:
        plan = self.pipeline.plan
        return Delivery(
            self._run, self.name, findings, samples, health, {plan.config_id: plan.config} if findings else {}
        )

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
        """Marks events that are old news. Old stamps that keep pace are only a wrong clock, and not that."""
        for event in (finding.event for finding in findings):
            delay_s = now - event.end_ns / SECOND
            noted_at, noted_delay_s = self._delays.get(event.source, (now, 0.0))
            slack_s = SILENT_AFTER_S + 2 * self.pipeline.plan.window / self._settings.signal.sample_rate_hz
            keeps_pace = noted_at < now and abs(delay_s - noted_delay_s) < slack_s
            event.backlog = now - self.logged_at > OLD_AFTER_S or (delay_s > OLD_AFTER_S and not keeps_pace)
