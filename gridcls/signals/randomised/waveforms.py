"""Waveform windows: a steady supply, an event, and a recorder."""

import numpy as np

from gridcls.signals.randomised import faults
from gridcls.signals.randomised.draws import Array, Draw, spin
from gridcls.signals.randomised.waveform_events import EVENTS, Scene
from gridcls.signals.signal import Signal

CHANNELS = ("va", "vb", "vc", "ia", "ib", "ic")
_SAMPLES_PER_CYCLE = (8, 12, 16, 16, 16, 20, 24, 32, 32, 32, 32)
_CYCLES = (4, 6, 8, 8, 8, 8, 8, 8, 10, 12, 16, 16, 32)
# The channels that a recorder has, and how often.
_WIRINGS = {
    (1, 1, 1, 1, 1, 1): 0.66,
    (1, 1, 1, 0, 0, 0): 0.14,
    (0, 0, 0, 1, 1, 1): 0.08,
    (1, 1, 1, 1, 0, 1): 0.02,
    (1, 1, 1, 1, 0, 0): 0.01,
    (1, 0, 0, 1, 1, 1): 0.02,
    (1, 0, 0, 1, 0, 0): 0.03,
    (1, 0, 0, 0, 0, 0): 0.03,
    (0, 0, 0, 1, 0, 0): 0.01,
}


def draw_form(rng: np.random.Generator) -> tuple[Signal, int]:
    """A signal, and the samples in its window."""
    per_cycle = int(rng.choice(_SAMPLES_PER_CYCLE))
    channels = ("vab", "vbc", "vca", *CHANNELS[3:]) if rng.random() < 0.08 else CHANNELS
    return Signal("waveform", 60 * per_cycle, 60, channels), per_cycle * int(rng.choice(_CYCLES))


def windows(draw: Draw, name: str, signal: Signal, samples: int) -> tuple[Array, Array, Array]:
    """(N, T, 6) with NaN for a missing channel; whether the event shows; whether three phases do."""
    scene = _steady(draw, signal, samples + 1)  # the recorder's filter uses one up
    before = np.concatenate([scene.voltage, scene.current], axis=1)
    EVENTS[name](scene)
    values = np.concatenate([scene.voltage, scene.current], axis=1)
    wired = np.array(list(_WIRINGS), bool)[
        draw.rng.choice(len(_WIRINGS), draw.count, p=list(_WIRINGS.values()))
    ]
    if "vab" in signal.channels:
        for part in values, before:
            part[:, :3] = (part[:, :3] - part[:, [1, 2, 0]]) * 3**-0.5
    moved = np.abs(values - before).max(2) * wired
    shows = (moved[:, :3].max(1) > 0.015) | (moved[:, 3:].max(1) > 0.06)
    values = np.concatenate([_recorded(draw, values[:, :3], 0.008), _recorded(draw, values[:, 3:], 0.04)], 1)
    # With the phases in the other order, or the currents' names moved on by one.
    values = np.where(draw.chance(0.15), values[:, [0, 2, 1, 3, 5, 4]], values)
    values = np.where(draw.chance(0.03), values[:, [0, 1, 2, 4, 5, 3]], values)
    values[~wired] = np.nan
    return values.transpose(0, 2, 1), shows, np.asarray(wired[:, :3].all(1) | wired[:, 3:].all(1))


def _steady(draw: Draw, signal: Signal, samples: int) -> Scene:
    cycles = np.arange(samples, dtype=np.float32) / np.float32(signal.samples_per_cycle)
    length = samples / signal.samples_per_cycle
    # The engine puts the onset a quarter of the way in, give or take a cycle. A recorder's trigger may not.
    onset = draw.either(0.65, length / 4 + draw.uniform(-0.6, 0.9), length * draw.uniform(0.14, 0.7))
    off_nominal = draw.normal() * draw.log(1e-4, 0.01) + draw.normal() * draw.log(1e-6, 2e-4) * cycles
    first = spin(2 * np.pi * (cycles * (1 + off_nominal) + draw.uniform(0, 1)))
    carrier, load = first * faults.ROTATION, faults.load_current(draw)
    top_order = min(signal.samples_per_cycle, draw.rng.choice([8, 16, 32, 32, 32])) / 2
    voltage = _distorted(draw, carrier, top_order, 0.02, 0.06)
    current = _distorted(draw, carrier * load, top_order, 0.15, 0.25)
    voltage *= 1 + draw.log(1e-4, 0.004) * draw.wander(samples)
    current *= 1 + draw.log(1e-3, 0.04) * draw.wander(samples)
    return Scene(draw, cycles - onset.clip(1.05), carrier, load, top_order, voltage, current)


def _distorted(draw: Draw, phasor: Array, top_order: float, imbalance: float, distortion: float) -> Array:
    total = (phasor * (1 + draw.log(imbalance / 30, imbalance) * draw.turn(phases=3))).real
    size, square, power = draw.log(distortion / 30, distortion), phasor * phasor, phasor
    for _ in range(3, int(min(top_order, 7)) + 1, 2):
        power = power * square
        total += (size * draw.uniform(0, 1) * draw.turn() * power).real
    return np.ascontiguousarray(total, np.float32)


def _recorded(draw: Draw, values: Array, most_noise: float) -> Array:
    """Through sensors that may be uncalibrated, and a filter."""
    gain = np.exp(draw.normal(3) * draw.either(0.85, draw.log(0.001, 0.03), draw.uniform(0.05, 0.3)))
    noise = draw.normal(3, values.shape[2]) * draw.log(most_noise / 200, most_noise)
    values = values * gain + noise + draw.normal(3) * draw.log(1e-4, most_noise)
    lag = draw.chance(0.5) * draw.uniform(0, 0.5)
    return np.asarray(values[..., 1:] * (1 - lag) + values[..., :-1] * lag)
