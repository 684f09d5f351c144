"""Seeded scenes that mix emergencies with nuisances, and the check that no emergency goes unheard."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gridcls import wire
from gridcls.signals.samples import SECOND
from gridcls.stream.detect.engine import Engine, compacted
from gridcls.stream.detect.source import Source
from tests.grids import Recording, rows

DEADLINE_S = 5.0
NUISANCES = ("dip", "swell", "chatter", "gap", "dropout", "clock step", "ratio change", "wild frame")
SHORTEST_S = {"blackout": 0.2, "deep sag": 0.2, "frequency": 3}
CONDITIONS = {
    "blackout": {"interruption"},
    "deep sag": {"sag", "interruption"},
    "frequency": {"underfrequency", "overfrequency"},
}


@dataclass
class Emergency:
    kind: str
    span: slice
    heard: bool = False  # by a critical event, in time
    named: bool = False  # which had its condition
    heard_at_all: bool = False


class Scene:
    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        kind = "waveform" if rng.random() < 0.1 else "phasor"
        # The long ones have room for an event to be capped, and for a reference to heal.
        self.length_s = 200 if kind == "phasor" and rng.random() < 0.15 else 30
        nominal = float(rng.choice([50, 60]))
        rate = 16 * nominal if kind == "waveform" else float(rng.choice([10, nominal / 2, nominal]))
        self.recording = recording = Recording(self.length_s, kind, rate, nominal, seed=seed)
        recording.noise = float(rng.choice([0.0001, 0.0005, 0.002]))
        count = len(recording.seconds)
        self.ratio, self.shift_s = np.ones(count), np.zeros(count, np.int64)
        self.sent, self.masked = np.ones(count, bool), np.zeros(count, bool)
        self.nuisances = [str(name) for name in rng.choice(NUISANCES, rng.integers(1, 6))]
        for name in self.nuisances:
            self._nuisance(name)
        # Around one another, so that they overlap in every way.
        self.emergencies = [self._emergency() for _ in range(rng.choice([0, 1, 1, 1, 2, 3]))]

    def _span(self, shortest_s, longest_s):
        start_s = self.rng.uniform(2, self.length_s - 8)
        return self.recording.at(
            start_s, start_s + shortest_s * (longest_s / shortest_s) ** self.rng.random()
        )

    def _phases(self):
        return self.rng.permutation(3)[: self.rng.integers(1, 4)]

    def _nuisance(self, name):
        rng, recording = self.rng, self.recording
        if name in ("dip", "swell"):
            level = rng.uniform(0.53, 0.89) if name == "dip" else rng.uniform(1.12, 1.4)
            recording.voltage[self._span(0.1, 10 * self.length_s), self._phases()] = level
        elif name == "chatter":
            span, period_s = self._span(5, self.length_s), rng.uniform(0.3, 4)
            on = np.zeros(len(self.sent), bool)
            on[span] = recording.seconds[span] % period_s < 0.15
            recording.current[on] *= 2
            recording.voltage[on] = np.minimum(recording.voltage[on], rng.uniform(0.75, 0.97))
        elif name == "gap":
            self.sent[self._span(0.1, 15)] = False
        elif name == "dropout":
            self.masked[self._span(0.1, 15)] = True
        elif name == "clock step":
            self.shift_s[self._span(1, 2).start :] += rng.choice([-1, 1]) * rng.choice(
                [1, 5, 60, 3600, 86_400]
            )
        elif name == "ratio change" and (self.ratio == 1).all():
            self.ratio[self._span(1, 2).start :] = rng.choice([3**0.5, 1000]) ** rng.choice([-1, 1])
        elif name == "wild frame":
            recording.voltage[self._span(1, 2).start] = rng.uniform(2.6, 20)

    def _emergency(self):
        rng, recording = self.rng, self.recording
        kind = str(rng.choice(list(CONDITIONS)))
        span = self._span(SHORTEST_S[kind], self.length_s)
        if kind == "blackout":
            recording.voltage[span], recording.current[span] = rng.uniform(0, 0.08), 0
        elif kind == "deep sag":
            phases = self._phases()
            recording.voltage[span, phases] = np.minimum(
                recording.voltage[span, phases], rng.uniform(0, 0.48)
            )
        else:
            recording.frequency[span] = recording.nominal + rng.choice([-1, 1]) * rng.uniform(1, 3)
        return Emergency(kind, span)

    def block(self):
        block = self.recording.block()
        block.values[:, slice(0, 6, 2) if self.recording.kind == "phasor" else slice(3)] *= self.ratio[
            :, None
        ]
        block.values[self.masked] = np.nan
        block.time_ns += self.shift_s * SECOND
        return block

    def flaw(self, emergency):
        """Why its samples are not good, if they are not."""
        rate, first = self.recording.rate, emergency.span.start
        # Until the new ratio has shown on an undisturbed voltage, nothing can tell a depth.
        if emergency.kind != "frequency" and self.ratio[-1] > 1:
            changed = np.argmax(self.ratio > 1)
            plain = (self.recording.voltage == 1).all(axis=1) & self.sent & ~self.masked & (self.ratio > 1)
            shown = longest_run(plain[:first]) >= 3 * rate
            seen = first + np.argmax((self.sent & ~self.masked)[first:])
            if changed < emergency.span.stop and changed <= seen + rate and not shown:
                return "ratio unknown"
        soon = slice(first, first + round(DEADLINE_S * rate))
        if not self.sent[soon].all() or self.masked[soon].any() or np.ptp(self.shift_s[soon]):
            good = (self.sent & ~self.masked & (np.diff(self.shift_s, prepend=0) == 0))[emergency.span]
            enough = round(SHORTEST_S[emergency.kind] * rate)
            return "some samples missing" if longest_run(good) >= enough else "samples missing"
        return None


def longest_run(flags):
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return (edges[1::2] - edges[::2]).max(initial=0)


def play(seed):
    """Returns the counts of emergencies by outcome. Those that start with `FAILED` should be absent."""
    scene = Scene(seed)
    recording, block, outcome = scene.recording, scene.block(), Counter()
    engine, critical, count = Engine(recording.settings()), {}, len(scene.sent)
    deadline = round(DEADLINE_S * recording.rate)
    cuts = {0, count, *scene.rng.integers(0, count, 12).tolist()}
    for emergency in scene.emergencies:
        cuts |= {emergency.span.start + deadline * part // 5 for part in range(6)}
    ongoing = []
    for first, end in pairwise(sorted(cuts)):
        findings = engine.feed([rows(block, np.flatnonzero(scene.sent[first:end]) + first)]).findings
        findings += engine.finish().findings if end == count else []
        told = [finding.event for finding in findings if finding.event.severity == "critical"]
        critical |= {event.id: event for event in told}
        source = engine.sources.get("elm")
        # One that has been critical since before, and is still under way, has the pager's attention.
        told += ongoing
        ongoing = (
            [critical[one] for one in source.ongoing(engine.params) if one in critical] if source else []
        )
        told += ongoing
        for emergency in scene.emergencies:
            emergency.heard_at_all |= bool(told) and end > emergency.span.start
            if told and emergency.span.start < end <= emergency.span.start + deadline:
                emergency.heard = True
                emergency.named |= any(CONDITIONS[emergency.kind] & {*event.conditions} for event in told)
        if scene.rng.random() < 0.2:
            saved, engine = wire.pack(compacted(engine.sources)), Engine(recording.settings())
            engine.sources = wire.unpack(saved, dict[str, Source])

    # A ratio that falls reads as a loss of voltage until it has lasted, which is the safe mistake.
    plain = scene.ratio[-1] >= 1
    for emergency in scene.emergencies:
        flaw = scene.flaw(emergency)
        if flaw == "some samples missing" and not emergency.heard_at_all:
            outcome[f"FAILED: {emergency.kind} never heard"] += 1
        elif flaw:
            outcome[
                f"{flaw}, {'heard' if emergency.heard else 'late' if emergency.heard_at_all else 'not heard'}"
            ] += 1
        elif not emergency.heard:
            outcome[f"FAILED: {emergency.kind} not heard"] += 1
        elif plain and len(scene.emergencies) == 1 and not emergency.named:
            outcome[f"FAILED: {emergency.kind} under another name"] += 1
        else:
            outcome["heard"] += 1
    if not scene.emergencies and plain:
        outcome["FAILED: a nuisance paged" if critical else "nuisances alone, no page"] += 1
    return outcome
