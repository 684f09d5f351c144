"""The events of an undisturbed run, and how the store differs from them."""

from collections import Counter
from dataclasses import dataclass

from benchmarks.chaos import ended
from gridcls.readers.messages.decoder import Decoder
from gridcls.stream.detect.engine import Engine
from tests.pmus import Record
from tests.sites import comparable

SLOW = {"frequency_drop", "frequency_rise", "oscillation", "undervoltage", "overvoltage"}
# Batches of another size round differently.
_CONFIDENCE_TOLERANCE = 1e-3
_OVERLAPPING = """
    SELECT count(*) FROM events AS one JOIN events AS other USING (source)
    WHERE one.seq < other.seq AND one.start_ns < other.end_ns AND other.start_ns < one.end_ns
    AND one.trace || other.trace NOT LIKE '%overlaps%'"""


class Reference:
    """One decoder and one engine that read every message once, and never stop."""

    def __init__(self, settings, models):
        self._decoder, self._engine = Decoder(settings), Engine(settings, models)
        self._offset, self._announced = 0, []

    def read(self, messages):
        records = [Record(value, at, key) for at, (key, value) in enumerate(messages, self._offset)]
        self._offset += len(records)
        decoded = self._decoder.decode(records, "reference")
        assert not decoded.failures, decoded.failures[:3]
        self._note(self._engine.feed(decoded.blocks))

    def finish(self):
        """The events, and the kind of signal that each source proved to have."""
        self._note(self._engine.feed(self._decoder.pending()))
        self._note(self._engine.finish())
        kinds = {name: source.health.signal_kind for name, source in self._engine.sources.items()}
        return ended(self._announced), kinds

    def _note(self, report):
        self._announced += [finding.event for finding in report.findings]


def differences(expected, stored, learning):
    """The events that are lost, those that are too many, and for each changed one its differing fields."""
    want, have = (_by_id(events, learning) for events in (expected, stored))
    changed = {key: fields for key in want if key in have and (fields := _differing(want[key], have[key]))}
    return (
        [want[key] for key in want if key not in have],
        [have[key] for key in have if key not in want],
        changed,
    )


def _by_id(events, learning):
    if learning:
        # Names depend on when each version arrived. The spans of the rules and of the detector do not.
        keys = ("id", "source", "start", "end", "state", "rule_class")
        return {e["id"]: {key: e[key] for key in keys} for e in events if e["rule_class"] or "changed" in e}
    pairs = zip(events, comparable(events), strict=True)
    return {event["id"]: fields | {"confidence": event["confidence"]} for event, fields in pairs}


def _differing(want, have):
    pairs = {key: (want.get(key, "absent"), have.get(key, "absent")) for key in want | have}
    return {
        key: (one, other)
        for key, (one, other) in pairs.items()
        if (abs(one - other) > _CONFIDENCE_TOLERANCE if key == "confidence" else one != other)
    }


def is_slow(event):
    return bool(SLOW & {*event["conditions"]})


@dataclass
class Outcome:
    disruptions: Counter
    compared: list  # the reference's events
    kinds: dict  # of signal, by source
    interrupted: set  # the ids of events that were open in the store when a disruption came
    lost: list
    extra: list
    changed: dict  # by id: for each field, the reference's value and the store's
    overlapping: int
    unpublished: int
    versions: int

    @classmethod
    def of(cls, site, disruptions, expected, kinds, interrupted, learning):
        stored, compared = site.events(), _by_id(expected, learning)
        published = {(event["id"], event["end"], event["class"]) for event in site.published()}
        return cls(
            disruptions,
            [event for event in expected if event["id"] in compared],
            kinds,
            interrupted,
            *differences(expected, stored, learning),
            overlapping=site.value(_OVERLAPPING),
            unpublished=sum((event["id"], event["end"], event["class"]) not in published for event in stored),
            versions=len({event["model"] for event in stored}),
        )

    @property
    def faults(self):
        doubled = len(self.extra) + self.overlapping
        counts = len(self.lost), doubled, len(self.changed), self.unpublished
        return dict(zip(("lost", "doubled", "changed", "unpublished"), counts, strict=True))

    @property
    def coverage(self):
        """A run that has none of one of these has not shown what it is for."""
        tests = {
            "slow events": is_slow,
            "slow events open at a disruption": lambda e: is_slow(e) and e["id"] in self.interrupted,
            "waveform events": lambda event: self.kinds[event["source"]] == "waveform",
            "events with recloses": lambda event: bool(event.get("recloses")),
            "events named by a model": lambda event: event["decided_by"] == "model",
        }
        return {name: sum(map(test, self.compared)) for name, test in tests.items()}

    def failures(self):
        wrong = [f"{count} {name}" for name, count in self.faults.items() if count]
        return wrong + [f"no {name}" for name, count in self.coverage.items() if not count]

    def __str__(self):
        def listed(counts):
            return ", ".join(f"{name} {count}" for name, count in sorted(Counter(counts).items()))

        events, by_id = self.compared, {event["id"]: event for event in self.compared}
        lines = [
            *(f"LOST {event}" for event in self.lost),
            *(f"NOT IN THE REFERENCE {event}" for event in self.extra),
            *(f"CHANGED (reference, store) {fields} of {by_id[key]}" for key, fields in self.changed.items()),
            f"{self.disruptions.total()} disruptions: {listed(self.disruptions)}",
            f"{len(events)} events compared, under {self.versions} model versions",
            f"  by kind: {listed(self.kinds[event['source']] for event in events)}",
            f"  by source: {listed(event['source'] for event in events)}",
            f"  by class: {listed(event['class'] for event in events)}",
            f"  by condition: {listed(name for event in events for name in event['conditions'])}",
            f"  decided by: {listed(event['decided_by'] for event in events)}",
            *(f"  {name}: {count}" for name, count in self.coverage.items()),
            ", ".join(f"{count} {name}" for name, count in self.faults.items()),
        ]
        return "\n".join(lines)
