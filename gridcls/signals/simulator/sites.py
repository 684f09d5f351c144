"""Where the simulated devices stand: each at a bus with its own grid, load and noise.

Quantities are per unit. Sequence components are ordered zero, positive, negative.

`change` says how far a site has moved from its first state. One unit is a large change: more load at a
worse power factor, on a weaker, more resistive, less well earthed grid with less inertia.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.float64]
Complexes = NDArray[np.complex128]

TURN = np.exp(2j * np.pi / 3)

_LINE_VOLTS = (13.8e3, 69e3, 138e3, 230e3, 500e3)
_MAX_CHANGE = 2.5


def saturate(change: Reals) -> Reals:
    """Keeps a grid that drifts for ever within what a real one does."""
    return np.asarray(_MAX_CHANGE * np.tanh(change / _MAX_CHANGE))


@dataclass(frozen=True)
class Bus:
    """One site at one moment, as a disturbance finds it."""

    load: complex  # the positive-sequence current
    impedance: complex  # of the grid behind the bus
    earthing: float  # the share of a fault's zero sequence that gets through the transformers
    change: float


@dataclass(frozen=True)
class Sites:
    """Every array has one row for each source."""

    volts: Reals  # RMS of 1 pu, phase to neutral
    amperes: Reals
    angle: Reals  # radians
    voltage: Reals
    load: Reals
    load_angle: Reals
    impedance: Reals
    x_over_r: Reals
    earthing: Reals
    voltage_unbalance: Complexes  # (sources, 2): zero and negative sequence
    current_unbalance: Complexes
    noise: Reals  # 1 is a middling instrument
    filter_cycles: Reals  # how long a PMU takes to follow a step
    harmonics: Reals  # (sources, 3): orders 3, 5 and 7
    wander_rad_per_s: Reals  # (sources, 2): voltage and load
    wander_angle: Reals

    @classmethod
    def draw(cls, count: int, rng: np.random.Generator) -> Self:
        def between(low: float, high: float, *shape: int) -> Reals:
            return rng.uniform(low, high, (count, *shape))

        def unbalance(most: float) -> Complexes:
            return np.asarray(between(0, most, 2) * np.exp(1j * between(-np.pi, np.pi, 2)))

        return cls(
            volts=rng.choice(_LINE_VOLTS, count) / np.sqrt(3),
            amperes=between(200, 1200),
            angle=between(-np.pi, np.pi),
            voltage=between(0.985, 1.03),
            load=between(0.5, 1.0),
            load_angle=-np.radians(between(8, 30)),
            impedance=between(0.05, 0.11),
            x_over_r=between(4, 12),
            earthing=between(0.15, 1.0),
            voltage_unbalance=unbalance(0.005),
            current_unbalance=unbalance(0.025),
            noise=np.exp(between(-0.7, 0.7)),
            filter_cycles=between(2, 4),
            harmonics=between(0, 1, 3) * [0.008, 0.02, 0.01],
            wander_rad_per_s=2 * np.pi / between(40, 400, 2),
            wander_angle=between(-np.pi, np.pi, 2),
        )

    def steady(self, time_s: Reals, change: Reals) -> tuple[Complexes, Complexes]:
        """Sequence voltages and currents, each (sources, times, 3), with no disturbance."""
        wander = np.sin(self.wander_rad_per_s[..., None] * time_s + self.wander_angle[..., None])
        voltage = self.voltage[:, None] + 0.003 * wander[:, 0] - 0.012 * change
        current = _loaded(self.load[:, None], self.load_angle[:, None], change) * (1 + 0.04 * wander[:, 1])
        skew = np.exp(0.4 * change)
        return (
            _sequences(voltage.astype(np.complex128), skew, self.voltage_unbalance),
            _sequences(current, skew, self.current_unbalance),
        )

    def bus(self, source: int, change: float) -> Bus:
        angle = np.arctan(self.x_over_r[source] * np.exp(-0.9 * change))
        return Bus(
            load=complex(_loaded(self.load[source], self.load_angle[source], np.asarray(change))),
            impedance=complex(self.impedance[source] * np.exp(0.4 * change + 1j * angle)),
            earthing=min(1.0, float(self.earthing[source] * np.exp(-0.6 * change))),
            change=change,
        )


def _loaded(load: Reals, angle: Reals, change: Reals) -> Complexes:
    return np.asarray(load * np.exp(0.25 * change + 1j * (angle - 0.2 * change)))


def _sequences(positive: Complexes, skew: Reals, unbalance: Complexes) -> Complexes:
    stray = positive * skew
    return np.stack([stray * unbalance[:, :1], positive, stray * unbalance[:, 1:]], axis=-1)
