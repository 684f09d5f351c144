"""Phasor windows: an ambient grid, an event, and a PMU. A long one is the slow scale's decimated trend."""

import numpy as np

from gridcls.config.roles import ROLES
from gridcls.signals.randomised import faults
from gridcls.signals.randomised.draws import Array, Draw, spin
from gridcls.signals.randomised.phasor_events import EVENTS, Scene
from gridcls.signals.signal import Signal

CHANNELS = (*ROLES["phasor"][:12], "freq")
_RATES_HZ = (10, 15, 25, 25, 30, 30, 30, 30)
_SECONDS = (1, 2, 4, 4, 4, 4, 4, 4, 4, 6, 8)
_SLOW_RATES_HZ, _SLOW_SECONDS = (1, 2, 5, 10, 12), (14, 16, 20, 30, 45)


def draw_form(rng: np.random.Generator) -> tuple[Signal, int]:
    """A signal, and the frames in its window."""
    slow = rng.random() < 0.15
    rate, seconds = map(rng.choice, (_SLOW_RATES_HZ, _SLOW_SECONDS) if slow else (_RATES_HZ, _SECONDS))
    return Signal("phasor", rate, 60, CHANNELS), int(rate * seconds)


def windows(draw: Draw, name: str, signal: Signal, samples: int) -> tuple[Array, Array, Array]:
    """(N, T, 13) with NaN for a missing channel; whether the event shows; whether three phases do."""
    slow = samples / signal.sample_rate_hz >= min(_SLOW_SECONDS)
    scene = _ambient(draw, signal, samples, slow)
    before = scene.voltage.copy(), scene.current.copy(), scene.angle.copy()
    EVENTS[name](scene)

    three = draw.chance(0 if slow else 0.55)
    sequence = draw.chance(0.8)  # else one phase
    voltage, current, calm_voltage, calm_current = (
        np.where(three | ~sequence, part, part.mean(1, keepdims=True))
        for part in (scene.voltage, scene.current, *before[:2])
    )
    only_frequency = draw.chance(0.3 if slow else 0.03)
    has_voltage = draw.chance(0.96) & ~only_frequency
    has_current = (draw.chance(0.78) | ~has_voltage) & ~only_frequency
    has_angles = draw.chance(0.92)
    has_frequency = draw.chance(1 if slow else 0.85) | only_frequency
    phases = three | (np.arange(3) == 0)[:, None]

    def moved(now: Array, calm: Array) -> Array:
        return np.asarray((np.abs(now - calm) * phases).max((1, 2), keepdims=True))

    shows = has_voltage & (moved(voltage, calm_voltage) > 0.004)
    shows |= has_current & (moved(current, calm_current) > (0.015 if name == "oscillation" else 0.04))
    turning = np.diff(scene.angle - before[2]) * signal.sample_rate_hz / (2 * np.pi)
    shows |= (has_frequency | has_angles) & (np.abs(turning).max(2, keepdims=True) > 0.006)

    if name in faults.FAULTS:  # by the swing that it leaves, it cannot be told from other events
        shows = has_voltage & (moved(voltage, calm_voltage) > 0.02)
        shows |= ~has_voltage & has_current & (moved(current, calm_current) > 0.3)

    bus_angle = scene.angle + np.angle(scene.voltage.mean(1, keepdims=True)) * draw.chance(0.7)
    # The slow scale measures angles from the voltage.
    turned = faults.ROTATION * (spin(-np.angle(voltage[:, :1])) if slow else spin(scene.angle) * draw.turn())
    values = np.empty((draw.count, len(CHANNELS), samples), np.float32)
    for first, phasor, has, noise in (0, voltage, has_voltage, 0.002), (6, current, has_current, 0.015):
        measured = _measured(draw, phasor, noise, slow) * turned
        values[:, first : first + 6 : 2] = np.where(has & phases, np.abs(measured), np.nan)
        values[:, first + 1 : first + 6 : 2] = np.where(
            has & phases & has_angles, np.angle(measured, True), np.nan
        )
    values[:, 12:] = np.where(has_frequency, _frequency(draw, bus_angle, signal), np.nan)
    return values.transpose(0, 2, 1), shows.ravel(), (three & ~only_frequency).ravel()


def _ambient(draw: Draw, signal: Signal, samples: int, slow: bool) -> Scene:
    rate = signal.sample_rate_hz
    seconds, length = np.arange(samples, dtype=np.float32) / np.float32(rate), samples / rate
    # A detector may notice a gentle change late.
    usual = length / 4 + draw.either(0.7, draw.uniform(-0.1, 0.05), draw.uniform(-0.5, 0.1)) * min(
        length / 4, 1
    )
    onset = draw.either(0 if slow else 0.8, usual, length * draw.uniform(0.15, 0.75 if slow else 0.6))
    blur = np.maximum(draw.log(0.005, 0.1), slow / rate)
    load = faults.load_current(draw)
    voltage = 1 + draw.log(3e-4, 0.015) * draw.turn(phases=3) + draw.log(2e-5, 0.002) * draw.wander(samples)
    current = load * (
        1 + draw.log(0.003, 0.15) * draw.turn(phases=3) + draw.log(2e-4, 0.04) * draw.wander(samples)
    )
    scene = Scene(draw, seconds - onset, blur, load, voltage, current, np.zeros_like(seconds - onset))
    scene.speed_up(
        draw.normal() * draw.log(0.002, 0.1) + draw.log(5e-5, 0.003) * length**0.5 * draw.wander(samples)
    )
    scene.swing(draw.log(2e-5, 0.0015), spin(2 * np.pi * draw.uniform(0.2, 1.2) * seconds) * draw.turn())
    return scene


def _measured(draw: Draw, phasor: Array, most_noise: float, slow: bool) -> Array:
    size, samples = draw.log(most_noise / 100, most_noise), phasor.shape[2]
    noise = draw.normal(3, samples) + (not slow) * 1j * draw.normal(3, samples) * draw.log(0.3, 2)
    return np.asarray(phasor * np.exp(draw.normal(3) * draw.log(0.001, 0.02)) + size * noise)


def _frequency(draw: Draw, angle: Array, signal: Signal) -> Array:
    """The angle's change over a few frames. Some PMUs leave a jump's spike in it, and some suppress it."""
    samples, rate = angle.shape[2], signal.sample_rate_hz
    hertz = np.diff(angle, prepend=2 * angle[..., :1] - angle[..., 1:2]) * np.float32(rate / (2 * np.pi))
    padded = np.pad(hertz, ((0, 0), (0, 0), (4, 0)), "edge")
    recent = np.stack([padded[..., 4 - back : 4 - back + samples] for back in range(5)])
    frames = np.ceil(draw.uniform(0, min(5, max(1, rate / 6))))
    mean = (recent * (np.arange(5)[:, None, None, None] < frames)).sum(0) / frames
    hertz = draw.either(0.7, mean, np.sort(recent, axis=0)[2]) + draw.log(3e-5, 0.004) * draw.normal(
        1, samples
    )
    return np.asarray(signal.nominal_frequency_hz + draw.either(0.25, hertz.round(3), hertz))
