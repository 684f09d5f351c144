"""The course of each class of waveform event. Time is in cycles."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gridcls.signals.randomised import faults
from gridcls.signals.randomised.draws import Array, Draw, decay, spin
from gridcls.signals.randomised.faults import FAULTS, Change


@dataclass
class Scene:
    """Steady waveforms (N, 3, T), to which an event adds."""

    draw: Draw
    since: Array  # (N, 1, T) cycles since the onset
    carrier: Array  # (N, 3, T) each phase's undisturbed voltage, as a turning phasor
    load: Array
    top_order: float  # the highest harmonic that the recorder passes
    voltage: Array
    current: Array

    def add(self, change: Change, on: Array) -> None:
        self.voltage += (change.voltage * self.carrier).real * on
        self.current += (change.current * self.carrier).real * on

    def ring(self, since: Array, voltage: Array, current: Array) -> None:
        """The network's capacitance swings against its inductance after a sudden change."""
        draw = self.draw
        order = draw.uniform(0.2, 0.95) * self.top_order
        swing = spin(2 * np.pi * order * since) * decay(since, draw.log(0.04, 0.7))
        self.voltage += voltage * swing.real
        self.current += current * swing.imag

    def at(self, since: Array) -> Array:
        """The carrier (N, 3, 1) at the sample where `since` reaches 0."""
        return np.take_along_axis(self.carrier, np.abs(since).argmin(2)[:, :, None], axis=2)


def _burst(scene: Scene, change: Change, since: Array, cycles: Array) -> None:
    """A fault's time on: with its decaying offset, the distortion of arcs and machines, and ringing."""
    draw, carrier = scene.draw, scene.carrier
    on = (since >= 0) & (since < cycles)
    # Near a machine the current falls off, and the voltage with it.
    falling = draw.chance(0.4) * draw.uniform(0, 0.75) * (1 - decay(since, draw.log(0.7, 8)))
    drift = spin(draw.chance(0.3) * draw.normal() * 0.03 * np.clip(since, 0, 8))
    voltage = change.voltage * carrier + draw.uniform(-0.1, 0.4) * falling * change.voltage * carrier
    current = change.current * carrier * drift * (1 - falling)
    start = scene.at(since)
    offset = (change.current * start).real * decay(since, draw.log(0.05, 4))
    distortion = draw.either(0.6, draw.log(0.005, 0.1), draw.log(0.1, 0.6))
    scene.voltage += on * (voltage.real + distortion * _harmonics(scene, change.voltage))
    scene.current += on * (current.real - offset + 0.5 * distortion * _harmonics(scene, change.current))
    step, size = (change.voltage * start).real, draw.log(0.02, 1)
    scene.ring(since, -step * size, step * size * draw.log(0.3, 10))
    # Without solid earthing the neutral swings back slowly, off the grid's frequency.
    neutral = (change.voltage * carrier).mean(1, keepdims=True) * draw.chance(0.4)
    after = since - cycles
    scene.voltage += (neutral * spin(draw.normal() * 0.6 * after)).real * decay(after, draw.log(0.2, 6))


def _harmonics(scene: Scene, change: Array) -> Array:
    """Mostly in the phases that changed. A machine's third harmonic is the same in all three."""
    draw, first = scene.draw, scene.carrier[:, :1]
    pattern, size = (change * faults.ROTATION), np.abs(change).max(1, keepdims=True)
    total, power = np.zeros_like(scene.voltage), first
    for order in range(3, int(min(scene.top_order, 9)) + 1, 2):
        power = power * first * first
        own = pattern * draw.turn() + size * draw.uniform(0, 0.5, 3) * draw.turn(phases=3)
        common = size * draw.chance(0.5) * draw.turn() * (order == 3)
        total += ((own + common) * draw.uniform(0, 3 / order) * power).real
    return total


def fault(name: str, scene: Scene) -> None:
    draw, since = scene.draw, scene.since
    cycles = draw.either(0.5, 1e3, draw.log(2, 20))
    _burst(scene, faults.short_circuit(draw, name, scene.load), since, cycles)
    # Where the device's own breaker clears it, the voltage may be measured on either side.
    opened = draw.chance(0.3) * (since >= cycles)
    scene.current *= ~opened
    scene.voltage *= 1 - opened * draw.chance(0.4) * (1 - decay(since - cycles, draw.log(0.05, 2)))
    lost = -scene.load * draw.chance(0.3) * draw.uniform(0, 0.5)
    scene.add(Change(0 * lost, lost), (since >= cycles) & ~opened)
    # A current transformer saturates.
    limit = np.abs(scene.current).max((1, 2), keepdims=True) * draw.either(0.1, draw.uniform(0.4, 1), 1e3)
    scene.current = scene.current.clip(-limit, limit)


def incipient_fault(scene: Scene) -> None:
    """An arc to earth that goes out by itself, and may strike again."""
    draw, since = scene.draw, scene.since
    change, again = faults.short_circuit(draw, "fault_lg", scene.load), draw.chance(0.4)
    for strike in range(3):
        cycles, kept = draw.log(0.15, 1.4), again | (strike == 0)
        _burst(scene, Change(change.voltage * kept, change.current * kept), since, cycles)
        since = since - cycles - draw.log(0.5, 8)


def inrush(scene: Scene) -> None:
    """A transformer's core saturates in one direction, once a cycle, until its flux offset has decayed."""
    draw, since = scene.draw, scene.since
    offset = draw.uniform(-0.6, 0.6, 3) - scene.at(since).imag
    flux = scene.carrier.imag + offset * decay(since, draw.log(3, 60))
    pulses = np.sign(flux) * np.maximum(np.abs(flux) - draw.uniform(1.05, 1.3), 0) * (since >= 0)
    pulses -= pulses.mean(1, keepdims=True) * draw.chance(0.5)
    scene.current *= np.where(since < 0, draw.either(0.35, 0.0, draw.uniform(0.3, 1)), 1)
    scene.current += pulses * draw.log(1, 20) * draw.sign(0.8)
    slope = np.gradient(pulses, axis=2) / (2 * np.pi * (since[..., 1:2] - since[..., :1]))
    scene.voltage -= slope * draw.log(0.01, 0.25)


def open_phase(scene: Scene) -> None:
    scene.add(faults.open_phase(scene.draw, scene.load), scene.since >= 0)


def capacitor_switching(scene: Scene) -> None:
    draw, since = scene.draw, scene.since
    bank = draw.log(0.05, 1) * draw.chance(0.6)
    scene.add(Change(draw.log(0.003, 0.05), 1j * bank), since >= 0)
    step = scene.at(since).real * draw.log(0.1, 0.9) * draw.uniform(0.5, 1, 3)
    scene.ring(since, -step, step * (draw.log(0.2, 2) + bank * draw.uniform(3, 15)))


def motor_start(scene: Scene) -> None:
    draw, since = scene.draw, scene.since
    drawn = draw.log(0.3, 8) * draw.turn(-80, -50) * draw.sign(0.85)
    easing = (since >= 0) * (1 - draw.uniform(0, 0.01) * since).clip(0.3)
    scene.add(Change(-draw.log(0.01, 0.15) * draw.turn(-20, 10), drawn), easing)
    scene.current -= (drawn * scene.at(since)).real * decay(since, draw.log(0.2, 1.5))


def load_change(scene: Scene) -> None:
    draw = scene.draw
    share = draw.either(0.5, draw.log(0.08, 2), -draw.log(0.08, 0.8))
    current = scene.load * share * draw.turn(-30, 30) * (1 + draw.log(0.01, 0.2) * draw.normal(3))
    voltage = -np.sign(share) * draw.log(0.0005, 0.025) * draw.turn(-10, 70)
    scene.add(Change(voltage, current), (scene.since / draw.log(0.02, 2)).clip(0, 1))


def line_trip(scene: Scene) -> None:
    """With no fault. The device's own poles open; or another line's, and the angle jumps as flows shift."""
    draw, own = scene.draw, scene.draw.chance(0.45)
    side = draw.sign(0.6)
    jump = -draw.uniform(-0.015, 0.04) - 1j * side * draw.log(0.01, 0.12)
    shifted = scene.load * side * draw.log(0.15, 0.9) * draw.turn(-55, 40) * ~own
    scene.add(Change(np.where(own, draw.log(0.001, 0.05) * draw.turn(), jump), shifted), scene.since >= 0)
    scene.current -= (shifted * scene.at(scene.since)).real * decay(scene.since, draw.log(0.05, 2))
    scene.current *= ~own | (scene.since < draw.uniform(0, 0.5, 3))


def interruption(scene: Scene) -> None:
    """The supply goes while motors hold the voltage up for a moment; or it comes back."""
    draw = scene.draw
    since = scene.since - draw.uniform(0, 0.4, 3) * draw.chance(0.5)
    going = np.where(since < 0, 1, decay(since, draw.log(0.01, 2)))
    left = draw.either(0.8, np.maximum(going, draw.log(0.0005, 0.05)), since >= 0)
    scene.voltage *= left
    scene.current *= left * draw.either(0.5, left > 0.99, 1.0)


def swell(scene: Scene) -> None:
    draw, since = scene.draw, scene.since
    rise = draw.log(0.04, 0.5) * draw.either(
        0.7, 1.0, draw.any_phase(faults.FIRST_PHASE[None] + 0 * scene.load.real)
    )
    on = (since / draw.log(0.02, 3)).clip(0, 1) * (since < draw.log(2, 100))
    scene.add(Change(rise, rise * scene.load * draw.uniform(-1, 1)), on)


def unknown(scene: Scene) -> None:
    """What no grid does, so that the model has somewhere to put it."""
    draw, samples = scene.draw, scene.since.shape[2]
    on = scene.since >= draw.either(0.5, 0.0, -1e3)
    for values in scene.voltage, scene.current:
        rough = draw.either(0.5, draw.normal(3, samples), 2 * draw.wander(samples, 3))
        values += on * rough * draw.log(0.15, 1) * draw.either(0.5, values, 1.0)


EVENTS: dict[str, Callable[[Scene], None]] = {
    **{name: partial(fault, name) for name in FAULTS},
    "fault_incipient": incipient_fault,
    "inrush": inrush,
    "open_phase": open_phase,
    "capacitor_switching": capacitor_switching,
    "motor_start": motor_start,
    "load_change": load_change,
    "line_trip": line_trip,
    "interruption": interruption,
    "swell": swell,
    "unknown": unknown,
    "normal": lambda scene: None,
}
