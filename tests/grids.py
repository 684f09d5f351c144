"""Hand-made measurements whose right answers are known, and a way to run them through the engine."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from gridcls.config.load import validate
from gridcls.signals.samples import SECOND, Block
from gridcls.stream.detect.engine import Engine

EPOCH_NS = 1_772_352_000 * SECOND
PHASES = ("va", "vb", "vc", "ia", "ib", "ic")
PHASOR_CHANNELS = [f"{name}_{part}" for name in PHASES for part in ("mag", "ang")] + ["freq", "stat"]

RULES_ALONE = {"model": {"base": False}}


class Recording:
    """A steady three-phase source. Tests change `voltage`, `current` (per unit) and `frequency` over time."""

    def __init__(self, seconds, kind="phasor", rate=None, nominal=60.0, volts=7967.0, source="elm", seed=0):
        self.kind, self.nominal, self.volts, self.source = kind, nominal, volts, source
        self.rate = rate or (30 if kind == "phasor" else 32 * nominal)
        count = round(seconds * self.rate)
        self.seconds = np.arange(count) / self.rate
        self.voltage, self.current = np.ones((count, 3)), np.ones((count, 3))
        self.frequency = np.full(count, float(nominal))
        self.noise = 0.0005
        self.channels = PHASOR_CHANNELS if kind == "phasor" else list(PHASES)
        self._seed = seed

    def at(self, start_s, end_s):
        return slice(round(start_s * self.rate), round(end_s * self.rate))

    def settings(self, **sections):
        signal = {"kind": self.kind, "sample_rate_hz": self.rate, "nominal_frequency_hz": self.nominal}
        return validate(
            RULES_ALONE
            | sections
            | {"signal": signal | {"channels": self.channels} | sections.get("signal", {})}
        )

    def block(self):
        rng, count = np.random.default_rng(self._seed), len(self.seconds)
        turns = np.cumsum(self.frequency - (self.nominal if self.kind == "phasor" else 0)) / self.rate
        angles = 360 * turns[:, None] + np.array([0, -120, 120, -25, -145, 95])
        levels, scale = np.hstack([self.voltage, self.current]), np.repeat([self.volts, 200.0], 3)
        noise = rng.normal(0, self.noise, (count, 6))
        if self.kind == "waveform":
            values = (np.sqrt(2) * levels * np.cos(np.radians(angles)) + noise) * scale
        else:
            values = np.zeros((count, 14))
            values[:, 0:12:2] = np.abs(levels + noise) * scale
            values[:, 1:12:2] = (angles + rng.normal(0, 20 * self.noise, (count, 6)) + 180) % 360 - 180
            values[:, 12] = self.frequency + rng.normal(0, self.noise, count)
        time_ns = EPOCH_NS + np.rint(self.seconds * SECOND).astype(np.int64)
        return Block(self.source, time_ns, values.astype(np.float32))


def with_sag(seconds=30, start_s=10.0, end_s=10.5, residual=0.6, **options):
    recording = Recording(seconds, **options)
    recording.voltage[recording.at(start_s, end_s), 0] = residual
    return recording


def rows(block, index):
    return Block(block.source, block.time_ns[index], block.values[index])


def seconds(time_ns):
    return (time_ns - EPOCH_NS) / SECOND


@dataclass
class Result:
    findings: list = field(default_factory=list)
    samples: list = field(default_factory=list)
    problems: Counter = field(default_factory=Counter)
    accepted: int = 0
    windows: int = 0

    def add(self, report):
        self.findings += report.findings
        self.samples += report.samples
        self.problems += report.problems
        self.accepted += report.accepted
        self.windows += report.windows

    @property
    def events(self):
        closed = {f.event.id: f.event for f in self.findings if f.event.state != "open"}.values()
        return sorted(closed, key=lambda event: (event.start_ns, event.source))

    @property
    def names(self):
        return [event.name for event in self.events]

    @property
    def objects(self):
        return [event.to_json() for event in self.events]


def run(settings, *blocks, model=None):
    engine, result = Engine(settings, model and {settings.signal.kind: model}), Result()
    for block in blocks:
        result.add(engine.feed([block]))
    result.add(engine.finish())
    return result


def found(recording, **sections):
    return run(recording.settings(**sections), recording.block())
