"""The course of each class of event as a PMU sees it. Time is in seconds, and angles in radians."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gridcls.signals.randomised import faults
from gridcls.signals.randomised.draws import Array, Draw, decay, spin
from gridcls.signals.randomised.faults import FAULTS, Change


@dataclass
class Scene:
    """Steady phasors, to which an event adds."""

    draw: Draw
    since: Array  # (N, 1, T) seconds since the onset
    blur: Array  # the seconds over which a frame is averaged
    load: Array
    voltage: Array  # (N, 3, T) with each phase over its own nominal direction
    current: Array
    angle: Array  # (N, 1, T) by which both have turned

    def on(self, delay: Array | float = 0.0) -> Array:
        return np.asarray(((self.since - delay) / self.blur + 0.5).clip(0, 1))

    def add(self, change: Change, course: Array) -> None:
        self.voltage += change.voltage * course
        self.current += change.current * course

    def speed_up(self, hertz: Array) -> None:
        self.angle += 2 * np.pi * hertz.cumsum(2) * (self.since[..., 1:2] - self.since[..., :1])

    def swing(self, angle: Array, course: Array) -> None:
        """Rotors that swing against each other move the voltage and the flow with them."""
        draw = self.draw
        self.angle += angle * course.real
        self.voltage += angle * draw.log(0.01, 0.6) * (course * draw.turn(-50, 50)).real * draw.sign()
        flow = draw.log(0.3, 60) * draw.either(0.6, draw.turn(-25, 25), draw.turn()) * draw.sign()
        self.current += (
            np.tanh(np.abs(angle * flow)) * flow / np.abs(flow) * (course * draw.turn(-30, 30)).real
        )

    def ring_down(self, angle: Array, struck: bool = False) -> None:
        """The grid's modes, from rest toward a new balance; or, if `struck`, from a kick in speed."""
        draw, since = self.draw, np.maximum(self.since, 0)
        for low_hz, high_hz in (0.15, 0.7), (0.5, 1.2), (0.9, 2.0):
            omega = 2 * np.pi * draw.uniform(low_hz, high_hz)
            mode = spin(omega * since) * decay(since, 1 / (omega * draw.log(0.03, 0.3)))
            self.swing(angle * draw.normal() * 0.6, -1j * mode if struck else 1 - mode)

    def redistribute(self, voltage: Array, current: Array) -> None:
        """A step, which the voltage regulators then partly take back."""
        draw = self.draw
        regulated = draw.uniform(-0.3, 1) * (1 - decay(self.since, draw.log(0.3, 8)))
        self.voltage += voltage * self.on() * (1 - regulated)
        self.current += current * self.on()


def _frequency_response(scene: Scene, slope: Array) -> Array:
    """Hertz: inertia sets the first slope, and governors bring the turn."""
    draw, since = scene.draw, np.maximum(scene.since, 0)
    omega, lasting = np.pi / 2 / draw.log(1.5, 15), draw.uniform(0.25, 1)
    settling = (1 - decay(since, 0.7 / omega)) * 0.7
    passing = np.sin(omega * since) * decay(since, 1 / (omega * draw.uniform(0.3, 1)))
    return np.asarray(slope / omega * (lasting * settling + (1 - lasting) * passing))


def imbalance(side: int, scene: Scene) -> None:
    """Generation is lost (-1), or load (+1). Nearby the angle jumps; far away the change arrives late."""
    draw = scene.draw
    slope = draw.either(0.8, draw.log(0.005, 0.3), draw.log(0.1, 1.5))
    jump = (slope * draw.log(0.01, 2.5)).clip(0, 0.35)
    response = _frequency_response(scene, side * slope)
    late = draw.chance(0.5) * draw.uniform(0, 1) * decay(scene.since, draw.log(0.1, 1))
    scene.speed_up(response * (1 - late))
    scene.angle += (
        side
        * jump
        * (scene.on() + draw.uniform(0, 2) * (1 - decay(scene.since, draw.log(0.1, 1))) * scene.on())
    )
    scene.ring_down(slope * draw.log(0.01, 0.6) + jump * draw.log(0.1, 1))
    flow = (jump * draw.log(0.3, 30)).clip(0, 1.5) * draw.turn()
    step = draw.either(0.5, jump * draw.log(0.05, 1.2), slope * draw.log(0.01, 0.8))
    scene.redistribute(side * draw.sign(0.9 if side > 0 else 0.8) * step.clip(0, 0.12), flow)
    scene.current += response / slope * draw.normal() * (slope * draw.log(0.01, 0.5)).clip(0, 0.1)
    scene.voltage += response * draw.normal() * draw.log(0.002, 0.05)


def line_trip(scene: Scene) -> None:
    """Power takes other ways, and as much is made and used as before."""
    draw = scene.draw
    jump = draw.log(0.001, 0.2)
    scene.angle += jump * draw.sign() * draw.uniform(0.1, 1) * scene.on()
    scene.ring_down(jump * draw.log(0.1, 1.5))
    dip = -draw.sign(0.8) * (jump * draw.log(0.05, 3)).clip(0, 0.09)
    scene.redistribute(
        dip, draw.log(0.04, 2) * draw.either(0.6, scene.load * draw.turn(-30, 30) * draw.sign(), draw.turn())
    )
    # A weaker grid has lower voltages, at which loads take less. So the frequency mostly rises a little.
    scene.speed_up(_frequency_response(scene, draw.sign(0.8) * (jump * draw.log(0.03, 3)).clip(0, 0.03)))
    scene.current *= 1 - draw.chance(0.2) * scene.on()


def fault(name: str, scene: Scene) -> None:
    draw = scene.draw
    change, cleared = (
        faults.short_circuit(draw, name, scene.load),
        draw.either(0.8, draw.log(0.04, 0.2), draw.log(0.15, 1)),
    )
    during = scene.on() - scene.on(cleared)
    reclosed = draw.log(0.4, 5)
    during += draw.chance(0.1) * (scene.on(cleared + reclosed) - scene.on(2 * cleared + reclosed))
    scene.add(change, during)
    depth = np.abs(change.voltage.mean(1, keepdims=True))
    # Machines speed up while they cannot deliver, and stalled motors keep the voltage down afterwards.
    kick = depth * cleared.clip(0, 0.2) * draw.log(0.03, 5)
    scene.ring_down(kick, struck=True)
    scene.speed_up(kick * draw.uniform(-0.5, 2) * decay(scene.since, draw.log(0.5, 6)))
    recovery = (
        depth * draw.chance(0.6) * draw.uniform(-0.25, 0.1) * decay(scene.since - cleared, draw.log(0.05, 3))
    )
    scene.voltage += recovery
    # Clearing it may take a line or some load out.
    after = draw.chance(0.5) * scene.on(cleared)
    scene.add(Change(depth * draw.log(0.005, 0.08) * draw.turn(), draw.log(0.02, 0.7) * draw.turn()), after)
    scene.current *= 1 - draw.chance(0.12) * (
        scene.on(cleared) - draw.chance(0.5) * scene.on(cleared + reclosed)
    )


def oscillation(scene: Scene) -> None:
    """Forced, or a mode that has lost its damping. It may have begun before the window."""
    draw, span = scene.draw, float(np.ptp(scene.since[0]))
    rate = scene.since.shape[2] / span
    hertz = draw.log(
        min(max(0.1, 1 / span), rate / 8), min(5, rate / 3) if draw.rng.random() < 0.3 else min(2, rate / 3)
    )
    since = np.maximum(scene.since + draw.chance(0.5) * draw.uniform(0, span), 0)
    growth = draw.either(0.75, draw.uniform(-0.2, 1) / span, -2 * np.pi * hertz * draw.uniform(0, 0.05))
    envelope = (1 - decay(since, draw.log(0.05, 8) / hertz)) * np.exp(growth * since)
    angle = draw.log(0.0005, 0.2) / hertz / envelope.max(2, keepdims=True).clip(0.05)
    wave = spin(2 * np.pi * hertz * since) * draw.turn()
    beat = draw.chance(0.4) * draw.uniform(0, 0.5) * spin(2 * np.pi * hertz * draw.log(0.6, 2) * since)
    scene.swing(angle, envelope * (wave + beat * decay(since, draw.log(1, 100))))
    # A force that sets in suddenly also pushes the whole grid, until the governors take that back.
    push = draw.chance(0.5) * draw.normal() * 1.5 * (angle * hertz).clip(0, 0.03)
    scene.speed_up(push * (1 - decay(since, 0.3)) * decay(since, draw.log(1, 6)))


def voltage_step(scene: Scene) -> None:
    """A tap changer, a capacitor or a reactor: no active power moves."""
    draw = scene.draw
    step = draw.log(0.004, 0.06) * draw.sign()
    current = draw.either(
        0.5, step * scene.load * draw.uniform(-1, 1.5), 1j * draw.sign() * draw.log(0.02, 0.8)
    )
    scene.add(Change(step * draw.turn(-8, 8), current), scene.on())


def load_change(scene: Scene) -> None:
    """On the device's own feeder, and too small for the grid to feel."""
    draw = scene.draw
    share = draw.either(0.5, draw.log(0.08, 1.5), -draw.log(0.08, 0.7))
    current = scene.load * share * draw.turn(-25, 25) * (1 + draw.log(0.01, 0.3) * draw.normal(3))
    voltage = -np.sign(share) * draw.log(0.0002, 0.01) * draw.turn(-10, 60)
    scene.add(
        Change(voltage, current), draw.either(0.7, scene.on(), (scene.since / draw.log(0.1, 3)).clip(0, 1))
    )


def motor_start(scene: Scene) -> None:
    draw = scene.draw
    run_up = draw.log(0.4, 8)
    starting = (1 - (scene.since.clip(0, run_up) / run_up) ** draw.log(0.8, 8)) * scene.on()
    drawn = draw.log(0.25, 8)
    scene.add(Change(-draw.log(0.01, 0.18) * draw.turn(-20, 10), drawn * draw.turn(-80, -50)), starting)
    scene.current += drawn / 6 * draw.turn(-35, -20) * (scene.on() - starting)


def open_phase(scene: Scene) -> None:
    scene.add(faults.open_phase(scene.draw, scene.load), scene.on())


def interruption(scene: Scene) -> None:
    """The supply goes, after a fault or without one; or it comes back."""
    draw = scene.draw
    cleared = draw.chance(0.4) * draw.log(0.04, 0.5)
    scene.add(faults.short_circuit(draw, "fault_lg", scene.load), scene.on() - scene.on(cleared))
    gone = scene.on(cleared) - scene.on(cleared + draw.log(0.6, 200))
    going = 1 - gone * (
        1 - np.maximum(decay(scene.since - cleared, draw.log(0.005, 0.4)), draw.log(1e-4, 0.05))
    )
    left = draw.either(0.85, going, scene.on())
    scene.voltage *= left
    scene.current *= left


def lasting(side: int, scene: Scene) -> None:
    """A voltage that stays low (-1) for longer than any fault, or is high (+1)."""
    draw = scene.draw
    phases = draw.either(0.65, 1.0, draw.any_phase(faults.FIRST_PHASE[None] + 0 * scene.load.real))
    size = side * draw.log(0.08, 0.7 if side < 0 else 0.4) * phases
    begun = draw.either(0.6, scene.on(), (scene.since / draw.log(0.1, 10)).clip(0, 1))
    course = begun * (1 - scene.on(draw.log(1.2 if side < 0 else 0.1, 100)))
    scene.add(Change(size, size * scene.load * draw.uniform(-1, 1)), course)


def unknown(scene: Scene) -> None:
    """What no grid does, so that the model has somewhere to put it."""
    draw, samples = scene.draw, scene.since.shape[2]
    on = draw.either(0.5, scene.on(), 1.0) * draw.log(0.05, 0.5)
    for values in scene.voltage, scene.current:
        values *= 1 + on * draw.either(0.6, draw.normal(3, samples), 2 * draw.wander(samples, 3))
        values *= spin(on * draw.chance(0.5) * 3 * draw.normal(3, samples))
    scene.angle += on * draw.normal(1, samples) * draw.log(0.05, 2)


EVENTS: dict[str, Callable[[Scene], None]] = {
    **{name: partial(fault, name) for name in FAULTS},
    "line_trip": line_trip,
    "generation_loss": partial(imbalance, -1),
    "load_loss": partial(imbalance, 1),
    "oscillation": oscillation,
    "voltage_step": voltage_step,
    "load_change": load_change,
    "motor_start": motor_start,
    "open_phase": open_phase,
    "interruption": interruption,
    "sag": partial(lasting, -1),
    "swell": partial(lasting, 1),
    "unknown": unknown,
    "normal": lambda scene: None,
}
