"""Every class of disturbance, and the builders of those that are a switching."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gridcls.signals.signal import Signal
from gridcls.signals.simulator import faults, wide_area
from gridcls.signals.simulator.scene import Scene, SimulatedDisturbance, Term
from gridcls.signals.simulator.sites import Complexes

Builder = Callable[[Scene], SimulatedDisturbance]


def _positive(value: complex) -> Complexes:
    return np.array([0, value, 0], complex)


def _line_trip(scene: Scene) -> SimulatedDisturbance:
    """A parallel line opens and this one takes its load, or a line in series opens and this one sheds it."""
    direction = scene.sign(0.6)
    current = direction * scene.bus.load * scene.sized(0.22, 0.6) * np.exp(1j * scene.between(-0.9, 0.6))
    voltage = -scene.between(-0.015, 0.035, growth=0.4) - 1j * direction * scene.between(0.01, 0.06)
    swing = scene.swing(direction * scene.between(0.002, 0.035), scene.between(0.5, 2))
    step = Term(np.ones_like, voltage, current)
    # A waveform's event is over in a few cycles, so a change of frequency after it would be a second one.
    sequel = [swing] if scene.signal.kind == "phasor" else scene.offset(_positive(current))
    return SimulatedDisturbance(scene.step_length_s, [step, *sequel])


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


# Those that a model can name from the few seconds around their onset.
_CLASSES: dict[str, Builder] = {
    **{f"fault_{kind}": partial(faults.fault, kind) for kind in faults.KINDS},
    "line_trip": _line_trip,
    "generation_loss": partial(wide_area.imbalance, -1),
    "load_loss": partial(wide_area.imbalance, 1),
    "oscillation": wide_area.ringdown,
    "motor_start": _motor_start,
    "capacitor_switching": _capacitor_switching,
}
# These last for minutes, or page, so a fleet has them only when asked.
_LONG: dict[str, Builder] = {
    "forced_oscillation": wide_area.forced_oscillation,
    "growing_oscillation": wide_area.growing_oscillation,
    "island": wide_area.island,
    "voltage_decline": partial(wide_area.voltage_creep, -1),
    "voltage_rise": partial(wide_area.voltage_creep, 1),
    "reclosing": partial(faults.reclosing, False),
    "lockout": partial(faults.reclosing, True),
}
BUILDERS = _CLASSES | _LONG
GRID_WIDE = ("generation_loss", "load_loss", "oscillation", "forced_oscillation", "growing_oscillation")


def classes(signal: Signal, *, long: bool = False) -> tuple[str, ...]:
    """Those that a fleet has by default, or with `long` all that it can have.

    A few cycles of waveform cannot show a swing of the frequency.
    """
    names = BUILDERS if long else _CLASSES
    return tuple(name for name in names if signal.kind == "phasor" or name not in GRID_WIDE)
