"""What a PMU or a waveform recorder reports of a bus. S is sources, T times and C channels."""

from dataclasses import dataclass

import numpy as np

from gridcls.config.roles import CONTACTS
from gridcls.signals.signal import Signal
from gridcls.signals.simulator.sites import TURN, Complexes, Reals, Sites

# Standard deviations at a middling instrument: per unit of voltage and current, hertz, hertz a second.
_NOISE = {"v": 0.0006, "i": 0.003, "freq": 0.0005, "rocof": 0.008}
_WAVEFORM_NOISE_FACTOR = 3.0
_HARMONICS = (3, 5, 7)


@dataclass
class GridState:
    voltage: Complexes  # (S, T, 3) sequence components
    current: Complexes
    hertz: Reals  # (S, T) off nominal
    rocof: Reals
    angle: Reals  # (S, T) radians: the phasors' reference, or for waveforms the running phase
    opened: Reals  # (S, T) 1 while the breaker is open


def read_phasors(signal: Signal, sites: Sites, state: GridState, noise: Reals) -> Reals:
    """(S, T, C), given unit normal `noise` of that shape."""
    values = np.zeros(noise.shape)
    level = sites.noise[:, None]
    phasors: dict[str, Complexes] = {}
    for column, channel in enumerate(signal.channels):
        if channel in ("freq", "rocof"):
            true = signal.nominal_frequency_hz + state.hertz if channel == "freq" else state.rocof
            values[..., column] = true + noise[..., column] * (level * _NOISE[channel])
        elif channel != "stat":
            name, part = channel.split("_")
            if name not in phasors:
                phasors[name] = _phasor(state, name[0], name[1])
            error = noise[..., column] * (level * _NOISE[name[0]])
            if part == "mag":
                values[..., column] = np.abs(np.abs(phasors[name]) + error) * _base(sites, name[0])
            else:
                turns = (np.angle(phasors[name]) + state.angle + error) / (2 * np.pi)
                values[..., column] = 360 * (turns - np.rint(turns))
    return values


def read_waveforms(signal: Signal, sites: Sites, state: GridState, noise: Reals) -> Reals:
    """(S, T, C), given unit normal `noise` of that shape."""
    carrier = np.exp(1j * state.angle)
    waves = {}
    for lag, phase in enumerate("abc"):
        distortion = sum(
            sites.harmonics[:, [index]] * np.cos(order * (state.angle - lag * 2 * np.pi / 3))
            for index, order in enumerate(_HARMONICS)
            if order < signal.samples_per_cycle / 2
        )
        voltage, current = _phasor(state, "v", phase), _phasor(state, "i", phase)
        waves["v" + phase] = (voltage * carrier).real + distortion * np.abs(voltage)
        waves["i" + phase] = (current * carrier).real - 2 * distortion * sites.load[:, None] * (
            1 - state.opened
        )
    for first, second in ("ab", "bc", "ca"):
        waves[f"v{first}{second}"] = waves["v" + first] - waves["v" + second]
    waves["vn"] = (waves["va"] + waves["vb"] + waves["vc"]) / 3
    waves["in"] = waves["ia"] + waves["ib"] + waves["ic"]

    values = np.empty(noise.shape)
    for column, channel in enumerate(signal.channels):
        if channel in CONTACTS:
            values[..., column] = (state.opened > 0.5) == (channel == "trip")
            continue
        error = noise[..., column] * (sites.noise[:, None] * _NOISE[channel[0]] * _WAVEFORM_NOISE_FACTOR)
        values[..., column] = (np.sqrt(2) * waves[channel] + error) * _base(sites, channel[0])
    return values


def _phasor(state: GridState, quantity: str, phase: str) -> Complexes:
    zero, positive, negative = np.moveaxis(state.voltage if quantity == "v" else state.current, -1, 0)
    if phase == "1":
        return np.asarray(positive)
    lead = TURN ** "abc".index(phase)
    return np.asarray(zero + positive * lead.conjugate() + negative * lead)


def _base(sites: Sites, quantity: str) -> Reals:
    return (sites.volts if quantity == "v" else sites.amperes)[:, None]
