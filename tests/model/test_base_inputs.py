"""Stored models and the base weights read these tracks, so their values must never change."""

from pathlib import Path

import numpy as np
import pytest

from gridcls.model.base.inputs import base_steps
from gridcls.signals.features import physical_tracks
from gridcls.signals.signal import Signal

# In half precision, from the code that the base models were trained with. Never make it again.
PINNED = Path(__file__).with_name("pinned_tracks.npz")
PHASES = ["va", "vb", "vc", "ia", "ib", "ic"]
PARTS = [f"{name}_{part}" for name in PHASES for part in ("mag", "ang")]
FORMS = {
    "pmu": (Signal("phasor", 30, 60, [*PARTS, "freq", "rocof"]), 120),
    "fast_pmu_of_one_phase": (Signal("phasor", 50, 50, ["va_mag", "va_ang", "ib_mag"]), 203),
    "recorder": (Signal("waveform", 7680, 60, [*PHASES, "in"]), 1024),
    "slow_open_delta": (Signal("waveform", 1000, 60, ["vab", "vbc", "ia", "ic"]), 300),
}


def faults(signal, samples, count):
    """Noisy windows of a ground fault on phase A, off the nominal frequency. Every third has holes."""
    rng = np.random.default_rng(0)
    time_s = np.arange(samples) / signal.sample_rate_hz
    during = (time_s >= time_s[samples // 4]) & (time_s < time_s[samples // 2])
    turn = np.exp(-2j * np.pi / 3 * np.arange(3))[:, None] * np.exp(0.4j * np.pi * time_s + 2j)
    phasors = dict(zip(PHASES, [*7200 * turn, *100 * np.exp(-0.4j) * turn], strict=True))
    phasors["va"] *= np.where(during, 0.6 * np.exp(-0.1j), 1)
    phasors["ia"] += 300 * np.exp(-1.3j) * turn[0] * during
    phasors |= {"vab": phasors["va"] - phasors["vb"], "vbc": phasors["vb"] - phasors["vc"]}
    phasors["in"] = phasors["ia"] + phasors["ib"] + phasors["ic"] + 20
    spin = np.exp(2j * np.pi * signal.nominal_frequency_hz * time_s)
    values = {"freq": 60.2 - 0.05 * during, "rocof": 0.1 * during}
    for name, phasor in phasors.items():
        values |= {name: (phasor * spin).real, f"{name}_mag": abs(phasor)}
        values[f"{name}_ang"] = np.angle(phasor, deg=True)
    clean = np.stack([values[name] for name in signal.channels], axis=1)
    noise = (0.05 if signal.kind == "waveform" else 0.002) * abs(clean[:20]).max(0)
    windows = (clean + noise * rng.uniform(-1, 1, (count, *clean.shape))).astype(np.float32)
    windows[::3, -30:-24] = windows[::3, :2, 0] = np.nan
    return windows


@pytest.mark.parametrize("form", FORMS)
def test_tracks_are_those_that_models_were_trained_on(form):
    signal, samples = FORMS[form]
    window = faults(signal, samples, 1)
    with np.load(PINNED) as pinned:
        steps, physical = pinned[f"{form}.steps"], pinned[f"{form}.physical"]
    np.testing.assert_allclose(base_steps(window, signal)[0], steps, atol=0.005)
    np.testing.assert_allclose(physical_tracks(window, signal)[0, :, ::5], physical, atol=0.005)


@pytest.mark.parametrize("form", FORMS)
def test_no_bit_of_a_windows_steps_depends_on_its_batch(form):
    signal, samples = FORMS[form]
    windows = faults(signal, samples, 150)
    windows[4, :, 0], windows[5] = np.nan, 0
    together = base_steps(windows, signal)
    for rows in slice(0, 1), slice(1, 2), slice(1, 3), slice(2, 9), slice(149, 150):
        np.testing.assert_array_equal(base_steps(windows[rows], signal), together[rows])
