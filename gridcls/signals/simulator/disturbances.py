"""What each class of disturbance adds to a bus's sequence voltages, sequence currents and frequency.

A disturbance has one abrupt onset. What is left of it after `HOLD_S` fades too slowly to be a second event,
and is gone at `LIFETIME_S`. Severity runs from 0, about the least that can be detected, to 1.

Every source that sees a disturbance builds it from an equally seeded generator, so they agree on its
duration and phases. The number of draws must therefore not depend on the bus or the severity.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gridcls.signals.signal import Signal
from gridcls.signals.simulator.sites import Bus, Complexes, Reals

HOLD_S = 3.5
LIFETIME_S = 19.5
TURN = np.exp(2j * np.pi / 3)

Envelope = Callable[[Reals], Reals | Complexes]


@dataclass(frozen=True)
class Term:
    """Fixed changes, scaled by a function of the seconds since the onset."""

    envelope: Envelope
    voltage: complex | Complexes = 0j  # one number is positive sequence alone
    current: complex | Complexes = 0j
    hertz: float = 0.0
    until_s: float = LIFETIME_S


@dataclass(frozen=True)
class SimulatedDisturbance:
    length_s: float  # of the part that an operator would mark
    terms: list[Term]

    def at(self, since_s: Reals, rise_s: float) -> tuple[Complexes, Complexes, Reals]:
        """Voltages (n, 3), currents (n, 3) and hertz (n,), through a filter that settles in `rise_s`."""
        voltage, current = np.zeros((2, len(since_s), 3), complex)
        hertz = np.zeros(len(since_s))
        begun = _ease(since_s / rise_s) * _ease((LIFETIME_S - since_s) / (LIFETIME_S - HOLD_S))
        for term in self.terms:
            share = term.envelope(np.maximum(since_s, 0)) * begun
            if term.until_s < LIFETIME_S:
                share = share * (1 - _ease((since_s - term.until_s) / rise_s))
            for total, step in ((voltage, term.voltage), (current, term.current)):
                if isinstance(step, np.ndarray):
                    total += share[:, None] * step
                else:
                    total[:, 1] += share * step
            hertz += share.real * term.hertz
        return voltage, current, hertz


@dataclass(frozen=True)
class Scene:
    """What a disturbance is built from."""

    signal: Signal
    bus: Bus
    severity: float
    rng: np.random.Generator

    def sized(self, least: float, most: float) -> float:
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
        """Machines swinging against each other. Power follows their angle, a quarter turn from speed."""
        rate = -1 / decay_s + 2j * np.pi * self.between(0.6, 1.6, growth=0.35)
        power = hertz * self.between(1.5, 4) * self.bus.load
        sag = -abs(hertz) * self.between(0.1, 0.4)
        return Term(lambda t: np.exp(rate * t).imag, sag, power, hertz)


def _ease(x: Reals) -> Reals:
    """A smooth step from 0 to 1."""
    x = np.clip(x, 0, 1)
    return x * x * (3 - 2 * x)


def _positive(value: complex) -> Complexes:
    return np.array([0, value, 0], complex)


def _fault_currents(kind: str, z1: complex, z0: complex, scene: Scene) -> Complexes:
    """The sequence networks joined as each kind of fault joins them, symmetrical about phase a."""
    resistance = scene.between(0, 0.5, growth=0.5)
    if kind == "lg":
        return np.full(3, 1 / (2 * z1 + z0 + 3 * resistance))
    if kind == "ll":
        return np.asarray(np.array([0, 1, -1]) / (2 * z1 + resistance))
    if kind == "llg":
        # Through dry ground it comes close to a fault between two phases alone.
        earth = z0 + np.exp(scene.between(-2, 3.2))
        positive = 1 / (z1 + z1 * earth / (z1 + earth))
        return np.array([-z1 / (z1 + earth) * positive, positive, -earth / (z1 + earth) * positive])
    # The three arcs are never quite alike.
    return np.asarray(np.array([0, 1, -(scene.between(0, 0.8) ** 2)]) / (z1 + resistance))


def _fault(kind: str, scene: Scene) -> SimulatedDisturbance:
    bus = scene.bus
    z1 = bus.impedance / abs(bus.impedance)
    z0 = z1 * scene.between(0.8, 2.5)
    flow = _fault_currents(kind, z1, z0, scene)
    # Lines that are not transposed turn a little of any fault's current into zero sequence.
    flow[0] += flow[1] * scene.between(0, 0.12) * np.exp(1j * scene.between(-np.pi, np.pi))
    flow = flow * TURN ** (np.array([2, 0, 1]) * scene.rng.integers(3))
    flow = flow * scene.sized(0.1, 0.8) * np.array([bus.earthing, 1, 1])
    voltage = -flow * np.array([z0, z1, z1])
    # Only part of the fault's current passes this device.
    current = flow * scene.between(0.2, 0.8) / abs(bus.impedance)
    cycles = scene.between(3, 7 if scene.signal.kind == "waveform" else 14, growth=0.25)
    length_s = cycles / scene.signal.nominal_frequency_hz
    shaken_off = -bus.load * scene.between(0, 0.12) * scene.severity
    return SimulatedDisturbance(
        length_s,
        [
            Term(np.ones_like, voltage, current, until_s=length_s),
            Term(np.ones_like, current=shaken_off),
            scene.swing(scene.between(0, 0.008) * scene.severity, 0.8),
            *scene.offset(current),
        ],
    )


def _line_trip(scene: Scene) -> SimulatedDisturbance:
    """A parallel line opens and this one takes its load, or a line in series opens and this one sheds it."""
    direction = scene.sign(0.6)
    current = direction * scene.bus.load * scene.sized(0.22, 0.6) * np.exp(1j * scene.between(-0.9, 0.6))
    voltage = -scene.between(-0.015, 0.035, growth=0.4) - 1j * direction * scene.between(0.01, 0.06)
    swing = scene.swing(direction * scene.between(0.002, 0.035), scene.between(0.5, 2))
    # Now and then the line takes some generation or load with it.
    lost = Term(lambda t: 1 - np.exp(-t), hertz=-direction * 0.09 * scene.between(0, 1) ** 4)
    step = Term(np.ones_like, voltage, current)
    # A waveform's event is over in a few cycles, so a change of frequency after it would be a second one.
    sequel = [swing, lost] if scene.signal.kind == "phasor" else scene.offset(_positive(current))
    return SimulatedDisturbance(scene.step_length_s, [step, *sequel])


def _imbalance(direction: int, scene: Scene) -> SimulatedDisturbance:
    """Generation (-1) or load (+1) is lost. Inertia slows the frequency until the governors hold it."""
    settle_s = scene.between(0.6, 1.3, growth=-0.5)
    hertz = direction * scene.sized(0.05, 0.16)
    current = -direction * scene.bus.load * min(0.6, scene.between(-0.08, 0.45, growth=0.3))
    voltage = direction * (scene.between(0, 0.02, growth=0.4) + 1j * scene.between(0, 0.03))
    return SimulatedDisturbance(
        scene.step_length_s,
        [
            Term(lambda t: 1 - np.exp(-t / settle_s), hertz=hertz),
            Term(np.ones_like, voltage, current),
            scene.swing(direction * scene.between(0, 0.02, growth=0.5), scene.between(0.5, 1.5)),
        ],
    )


def _oscillation(scene: Scene) -> SimulatedDisturbance:
    """A poorly damped swing, set off by a small switching."""
    decay_s, direction = scene.between(1.2, 3.5, growth=-0.4), scene.sign(0.5)
    switching = Term(np.ones_like, current=direction * scene.bus.load * 0.3 * scene.between(0, 1) ** 2)
    return SimulatedDisturbance(
        2 * decay_s, [scene.swing(direction * scene.sized(0.022, 0.06), decay_s), switching]
    )


def _motor_start(scene: Scene) -> SimulatedDisturbance:
    """A large lagging current that dies away as the motor gains speed, and a small lasting load."""
    run_up_s = scene.between(1.0, 4.0, growth=-0.35)
    lag = scene.between(0.9, 1.35, growth=-0.25)
    inrush = scene.sized(0.025, 0.12) / abs(scene.bus.impedance) * np.exp(-1j * lag)
    running = 0.15 * abs(inrush) * np.exp(-0.5j)
    seen = scene.between(0.5, 1.0)
    return SimulatedDisturbance(
        run_up_s,
        [
            Term(lambda t: np.exp(-((t / run_up_s) ** 1.5)), -scene.bus.impedance * inrush, seen * inrush),
            Term(np.ones_like, -scene.bus.impedance * running, seen * running),
            *scene.offset(_positive(seen * inrush)),
        ],
    )


def _capacitor_switching(scene: Scene) -> SimulatedDisturbance:
    """A bank closes: the voltage steps up, after ringing with the grid's inductance."""
    leading = 1j * scene.sized(0.025, 0.055) / abs(scene.bus.impedance)
    seen = scene.between(0.1, 0.9)
    ring_hz = min(scene.between(280, 750, growth=-0.3), 0.4 * scene.signal.sample_rate_hz)
    collapse = scene.between(0.08, 0.45)
    ring = scene.transient(ring_hz, scene.between(0.003, 0.012), -collapse, _positive(3j * collapse * seen))
    step = Term(np.ones_like, -scene.bus.impedance * leading, seen * leading)
    return SimulatedDisturbance(scene.step_length_s, [step, *ring])


BUILDERS: dict[str, Callable[[Scene], SimulatedDisturbance]] = {
    **{f"fault_{kind}": partial(_fault, kind) for kind in ("lg", "ll", "llg", "lll")},
    "line_trip": _line_trip,
    "generation_loss": partial(_imbalance, -1),
    "load_loss": partial(_imbalance, 1),
    "oscillation": _oscillation,
    "motor_start": _motor_start,
    "capacitor_switching": _capacitor_switching,
}
_SLOW = ("generation_loss", "load_loss", "oscillation")


def classes(signal: Signal) -> tuple[str, ...]:
    """A few cycles of waveform cannot show what takes seconds."""
    return tuple(name for name in BUILDERS if signal.kind == "phasor" or name not in _SLOW)
