"""Disturbances that take seconds to an hour, with the sizes and speeds of field recordings."""

import numpy as np

from gridcls.signals.simulator.scene import Excursion, Scene, SimulatedDisturbance, Term, ease
from gridcls.signals.simulator.sites import Reals

_SLOWEST_MODE_HZ, _FASTEST_MODE_HZ = 0.1, 5.0


def imbalance(direction: int, scene: Scene) -> SimulatedDisturbance:
    """Generation (-1) or load (+1) is lost.

    Inertia slows the frequency, governors stop it and win some back, and reserves restore it in minutes.
    """
    lost_inertia = float(np.exp(0.4 * scene.bus.change))
    change_hz = direction * scene.at_origin(0.027, 0.134) * lost_inertia
    nadir_s, rebound = scene.between(5, 13) / lost_inertia, scene.between(0.05, 0.35)
    restored_s = scene.between(240, 480)

    def hertz(t: Reals) -> Reals:
        fallen = 1 - (1 - np.clip(t / nadir_s, 0, 1)) ** 2.5
        return change_hz * fallen * (1 - rebound * ease((t - nadir_s) / 20)) * (1 - ease(t / restored_s))

    near = scene.nearness**2
    current = -direction * scene.bus.load * min(0.6, scene.between(-0.08, 0.45, growth=0.3))
    voltage = direction * (scene.between(0, 0.02, growth=0.4) + 1j * scene.between(0, 0.03))
    swing = scene.swing(change_hz * near * scene.between(0, 0.2), scene.between(0.5, 1.5))
    return SimulatedDisturbance(
        nadir_s,
        [Term(np.ones_like, near * voltage, near * current), swing],
        _delay_s(scene),
        Excursion(hertz, restored_s),
        {"change_hz": change_hz},
    )


def island(scene: Scene) -> SimulatedDisturbance:
    """Its sources part from the grid, keep a frequency of their own for minutes, and are brought back."""
    direction = scene.sign(0.5)
    change_hz = direction * scene.at_origin(0.2, 1.5)
    settle_s, apart_s, return_s = scene.between(1.5, 4), scene.between(60, 180), 120

    def hertz(t: Reals) -> Reals:
        return change_hz * -np.expm1(-np.maximum(t, 0) / settle_s) * (1 - ease((t - apart_s) / return_s))

    voltage = direction * scene.between(0.005, 0.04) * scene.nearness
    current = -scene.bus.load * scene.between(0.2, 0.7) * scene.nearness
    return SimulatedDisturbance(
        apart_s + return_s,
        [Term(np.ones_like, voltage, current, end_s=apart_s, fade_s=return_s)],
        excursion=Excursion(hertz, apart_s + return_s),
        measures={"change_hz": change_hz},
    )


def ringdown(scene: Scene) -> SimulatedDisturbance:
    """A poorly damped swing, set off by a small switching."""
    mode_hz, damping, direction = _mode_hz(scene), scene.between(0.03, 0.1, growth=-0.4), scene.sign(0.5)
    decay_s = 1 / (2 * np.pi * mode_hz * damping)
    size_hz = _spread(scene, mode_hz) * scene.at_origin(0.012, 0.06)
    rate = -1 / decay_s + 2j * np.pi * mode_hz
    swing = scene.mode(direction * size_hz, lambda t: np.exp(rate * t).imag, 3 * decay_s, 2 * decay_s)
    switched = direction * scene.bus.load * 0.3 * (scene.between(0, 1) * scene.nearness) ** 2
    return SimulatedDisturbance(
        2 * decay_s,
        [swing, Term(np.ones_like, current=switched)],
        _delay_s(scene),
        measures={"mode_hz": mode_hz, "amplitude_hz": size_hz, "damping_ratio": damping},
    )


def forced_oscillation(scene: Scene) -> SimulatedDisturbance:
    """A faulty control drives the grid at one frequency and size, until it is taken out."""
    mode_hz = _mode_hz(scene)
    length_s, build_up_s = max(20 / mode_hz, scene.between(60, 300)), scene.between(0.5, 3) / mode_hz
    size_hz = _spread(scene, mode_hz) * scene.at_origin(0.003, 0.03)

    def envelope(t: Reals) -> Reals:
        return np.asarray(-np.expm1(-t / build_up_s) * np.sin(2 * np.pi * mode_hz * t))

    return SimulatedDisturbance(
        length_s,
        [scene.mode(size_hz, envelope, length_s, 3 * build_up_s)],
        _delay_s(scene),
        measures={"mode_hz": mode_hz, "amplitude_hz": size_hz, "damping_ratio": 0.0},
    )


def growing_oscillation(scene: Scene) -> SimulatedDisturbance:
    """An unstable mode rises out of the noise, until a unit is tripped."""
    mode_hz = _mode_hz(scene)
    length_s = max(20 / mode_hz, scene.between(40, 120))
    first_hz, last_hz = 0.001, scene.at_origin(0.03, 0.15)
    rate = np.log(last_hz / first_hz) / length_s + 2j * np.pi * mode_hz
    size_hz = _spread(scene, mode_hz) * last_hz

    def envelope(t: Reals) -> Reals:
        return np.asarray(np.exp(rate.real * np.minimum(t - length_s, 0)) * np.sin(rate.imag * t))

    return SimulatedDisturbance(
        length_s,
        [scene.mode(size_hz, envelope, length_s, 5 / mode_hz)],
        _delay_s(scene),
        measures={"mode_hz": mode_hz, "amplitude_hz": size_hz, "damping_ratio": -rate.real / abs(rate)},
    )


def voltage_creep(direction: int, scene: Scene) -> SimulatedDisturbance:
    """The voltage declines (-1) or rises (+1) past its limit, over five minutes to an hour.

    The load draws the same power meanwhile.
    """
    ramp_s, held_s, return_s = 300 * 12 ** scene.between(0, 1), scene.between(60, 180), 300
    change = direction * scene.sized(0.125, 0.2)
    current = scene.bus.load * (1 / (1 + change) - 1)
    creep = Term(lambda t: np.minimum(t / ramp_s, 1), change, current, end_s=ramp_s + held_s, fade_s=return_s)
    return SimulatedDisturbance(ramp_s + held_s, [creep], 10 * _delay_s(scene))


def _mode_hz(scene: Scene) -> float:
    """Most lie between 0.3 and 2 Hz. An instrument reports none near half its rate."""
    fastest_hz = max(_SLOWEST_MODE_HZ, min(_FASTEST_MODE_HZ, 0.4 * scene.signal.sample_rate_hz))
    drawn_hz = _SLOWEST_MODE_HZ * (fastest_hz / _SLOWEST_MODE_HZ) ** scene.rng.triangular(0, 0.5, 1)
    # Less inertia swings faster.
    return float(np.clip(drawn_hz * np.exp(0.35 * scene.bus.change), _SLOWEST_MODE_HZ, fastest_hz))


def _spread(scene: Scene, mode_hz: float) -> float:
    """The share of an oscillation that reaches this source. Fast modes stay near their origin."""
    return float(scene.nearness ** max(1.0, mode_hz))


def _delay_s(scene: Scene) -> float:
    """A swing travels as an electromechanical wave, which takes up to 2 s to cross a grid."""
    return scene.between(0.5, 2) * (1 - scene.nearness) ** 2
