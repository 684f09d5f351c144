"""The parts that a disturbance is built from, and what it adds to a bus's voltages, currents and frequency.

Every source that sees a disturbance builds it from an equally seeded generator, so they agree on its
duration and phases. The number of draws must therefore not depend on the bus, the severity or the distance.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gridcls.signals.signal import Signal
from gridcls.signals.simulator.sites import Bus, Complexes, Reals

# A lasting step is held this long, and then fades too slowly to be a second event.
HOLD_S, FADE_S = 3.5, 16.0

Envelope = Callable[[Reals], Reals | Complexes]


def ease(x: Reals) -> Reals:
    """A smooth step from 0 to 1."""
    x = np.clip(x, 0, 1)
    return x * x * (3 - 2 * x)


@dataclass(frozen=True)
class Term:
    """Fixed changes, scaled by a function of the seconds since `start_s`, which fade from `end_s` on."""

    envelope: Envelope
    voltage: complex | Complexes = 0j  # one number is positive sequence alone
    current: complex | Complexes = 0j
    hertz: float = 0.0
    opened: float = 0.0  # 1 while the breaker is open
    start_s: float = 0.0
    end_s: float = HOLD_S
    fade_s: float = FADE_S  # 0 is as fast as the instrument follows


@dataclass(frozen=True)
class Excursion:
    """A change of frequency that all the sources of a disturbance share, each with its delay."""

    hertz: Callable[[Reals], Reals]  # of the seconds since the onset; 0 before it and after `lifetime_s`
    lifetime_s: float


class Effect(NamedTuple):
    voltage: Complexes  # (n, 3)
    current: Complexes
    hertz: Reals  # (n,)
    opened: Reals


@dataclass(frozen=True)
class SimulatedDisturbance:
    length_s: float  # of the part that an operator would mark
    terms: list[Term]
    delay_s: float = 0.0  # until it reaches this source
    excursion: Excursion | None = None
    measures: dict[str, float] = field(default_factory=dict)  # the true values, named as an event's are

    def lifetime_s(self, rise_s: float) -> float:
        return max((term.end_s + max(term.fade_s, rise_s) for term in self.terms), default=0.0)

    def at(self, since_s: Reals, rise_s: float) -> Effect:
        """Through a filter that settles in `rise_s`."""
        voltage, current = np.zeros((2, len(since_s), 3), complex)
        hertz, opened = np.zeros((2, len(since_s)))
        for term in self.terms:
            fade_s = max(term.fade_s, rise_s)
            if since_s[-1] <= term.start_s or since_s[0] >= term.end_s + fade_s:
                continue
            own_s = np.maximum(since_s - term.start_s, 0)
            share = term.envelope(own_s) * ease(own_s / rise_s) * (1 - ease((since_s - term.end_s) / fade_s))
            for total, step in ((voltage, term.voltage), (current, term.current)):
                if isinstance(step, np.ndarray):
                    total += share[:, None] * step
                else:
                    total[:, 1] += share * step
            hertz += share.real * term.hertz
            opened += share.real * term.opened
        return Effect(voltage, current, hertz, opened)


@dataclass(frozen=True)
class Scene:
    """One source's view of a disturbance."""

    signal: Signal
    bus: Bus
    severity: float  # at its origin: from 0, about the least that can be detected, to 1
    rank: int  # how many sources are nearer to the origin
    rng: np.random.Generator

    @property
    def nearness(self) -> float:
        return float((1 + self.rank / 2) ** -0.5)

    def sized(self, least: float, most: float) -> float:
        """At this source. The farthest still sees the least."""
        return float(least * (most / least) ** (self.severity * self.nearness))

    def at_origin(self, least: float, most: float) -> float:
        return float(least * (most / least) ** self.severity)

    def between(self, low: float, high: float, *, growth: float = 0.0) -> float:
        """`growth` is how the value follows the site's slow change."""
        return float(self.rng.uniform(low, high) * np.exp(growth * self.bus.change))

    def sign(self, positive_share: float) -> int:
        return 1 if self.rng.random() < positive_share else -1

    @property
    def step_length_s(self) -> float:
        return 6 / self.signal.nominal_frequency_hz if self.signal.kind == "waveform" else 3.0

    def transient(self, hertz: float, decay_s: float, voltage: complex, current: Complexes) -> list[Term]:
        """A decaying wave at another frequency than the grid's. A PMU filters it out."""
        if self.signal.kind != "waveform":
            return []
        rate = -1 / decay_s + 2j * np.pi * (hertz - self.signal.nominal_frequency_hz)
        return [Term(lambda t: np.exp(rate * t), voltage, current)]

    def offset(self, current: Complexes) -> list[Term]:
        """The direct current that keeps the current in an inductance from jumping."""
        x_over_r = self.bus.impedance.imag / self.bus.impedance.real
        return self.transient(0, x_over_r / (2 * np.pi * self.signal.nominal_frequency_hz), 0j, -current)

    def swing(self, hertz: float, decay_s: float) -> Term:
        """Nearby machines swinging against each other for a moment."""
        rate = -1 / decay_s + 2j * np.pi * self.between(0.6, 1.6, growth=0.35)
        return self.mode(hertz, lambda t: np.exp(rate * t).imag)

    def mode(self, hertz: float, envelope: Envelope, end_s: float = HOLD_S, fade_s: float = FADE_S) -> Term:
        """An oscillation of the frequency, with the power and voltage that go with it."""
        power = hertz * self.between(1.5, 4) * self.bus.load
        sag = -abs(hertz) * self.between(0.1, 0.4)
        return Term(envelope, sag, power, hertz, end_s=end_s, fade_s=fade_s)
