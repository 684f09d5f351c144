import numpy as np
import pytest

from gridcls.config.roles import ROLES
from gridcls.signals.features import physical_tracks
from gridcls.signals.features.phases import hold, sequences
from gridcls.signals.signal import Signal

PHASES = ["va", "vb", "vc", "ia", "ib", "ic"]
PMU = Signal("phasor", 30, 60, [f"{name}_{part}" for name in PHASES for part in ("mag", "ang")])
RELAY = Signal("waveform", 4096, 50, PHASES)  # 81.92 samples a cycle
TURN = np.exp(-2j * np.pi / 3 * np.arange(3))
VOLTAGE_CHANGE = 0  # the first track: asinh(change in positive-sequence voltage / 0.01)


def window(signal, remaining=0.6, faulted=(0,), hz_off=0.0, degrees=0.0):
    """One window (1, T, 6 or 12) in which the faulted phases sag from a quarter of the way in."""
    length = 120 if signal.kind == "phasor" else round(8 * signal.samples_per_cycle)
    time_s = np.arange(length)[:, None] / signal.sample_rate_hz
    phasors = np.tile(np.r_[7200 * TURN, 100 * np.exp(-0.4j) * TURN], (length, 1))
    for phase in faulted:
        phasors[length // 4 :, phase] *= remaining
        phasors[length // 4 :, 3 + phase] += 900 * (1 - remaining) * np.exp(-1.3j) * TURN[phase]
    phasors *= np.exp(1j * (2 * np.pi * hz_off * time_s + np.radians(degrees)))
    if signal.kind == "phasor":
        return np.stack([abs(phasors), np.angle(phasors, deg=True)], 2).reshape(1, length, 12).astype("f")
    return (phasors * np.exp(2j * np.pi * signal.nominal_frequency_hz * time_s)).real[None].astype("f")


def alike(first, second, signal):
    np.testing.assert_allclose(physical_tracks(first, signal), physical_tracks(second, signal), atol=0.03)


@pytest.mark.parametrize("signal", [PMU, RELAY, Signal("waveform", 400, 60, PHASES)])
@pytest.mark.parametrize(("faulted", "change"), [((), 0), ((0,), -0.4 / 3), ((0, 1, 2), -0.4)])
def test_the_depth_of_a_sag_is_kept_in_per_unit(signal, faulted, change):
    track = physical_tracks(window(signal, faulted=faulted), signal)[0, VOLTAGE_CHANGE]
    assert 0.01 * np.sinh(track[[0, -1]]) == pytest.approx([0, change], abs=1e-4)


def test_sequences_of_a_lost_phase_match_the_textbook():
    phases = (TURN * [0, 1, 1]).astype(np.complex64)[:, None, None]
    assert sequences(phases, 1)[:, 0, 0] == pytest.approx([-1 / 3, 2 / 3, -1 / 3], abs=1e-6)


@pytest.mark.parametrize("signal", [PMU, RELAY])
def test_units_do_not_matter(signal):
    gains = [1 if name.endswith("ang") else {"v": 1e-4, "i": 50}[name[0]] for name in signal.channels]
    alike(window(signal), window(signal) * np.float32(gains), signal)


def test_angles_may_have_any_reference_and_spin_and_wrap():
    alike(window(PMU), window(PMU, hz_off=0.4, degrees=170), PMU)


def test_it_does_not_matter_which_phase_is_faulted():
    alike(window(PMU, faulted=(0,)), window(PMU, faulted=(2,)), PMU)


def test_phase_rotation_may_be_reversed():
    swapped = window(PMU)[:, :, [0, 1, 4, 5, 2, 3, 6, 7, 10, 11, 8, 9]]
    alike(window(PMU), swapped, PMU)


@pytest.mark.parametrize("signal", [PMU, RELAY])
def test_a_gap_does_not_look_like_an_outage(signal):
    gappy = window(signal)
    gappy[:, :3] = gappy[:, -20:-5] = np.nan
    alike(window(signal), gappy, signal)


def test_gaps_are_held_and_empty_rows_left():
    rows = np.array([[np.nan, 1, np.nan, 3], [np.nan] * 4], np.float32)
    np.testing.assert_array_equal(hold(rows), [[1, 1, 1, 3], [np.nan] * 4])


def test_line_voltages_stand_in_for_phase_voltages():
    phases = window(RELAY, faulted=(0, 1, 2))[:, :, :3]
    signal = Signal("waveform", 4096, 50, ["vab", "vbc", "vca"])
    track = physical_tracks(phases - np.roll(phases, -1, 2), signal)[0, VOLTAGE_CHANGE]
    assert 0.01 * np.sinh(track[-1]) == pytest.approx(-0.4, abs=1e-3)


def test_a_positive_sequence_pmu_reads_like_a_balanced_three_phase_one():
    full = window(PMU, faulted=(0, 1, 2))
    signal = Signal("phasor", 30, 60, ["v1_mag", "v1_ang", "i1_mag", "i1_ang"])
    np.testing.assert_allclose(
        physical_tracks(full[:, :, [0, 1, 6, 7]], signal), physical_tracks(full, PMU), atol=0.03
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("kind", "rate_hz"), [("phasor", 30), ("waveform", 1000)])
def test_any_subset_of_channels_gives_finite_tracks_that_ignore_the_batch(kind, rate_hz):
    rng = np.random.default_rng(0)
    roles = ROLES[kind]
    for channels in [*([role] for role in roles), *(rng.choice(roles, 5, replace=False) for _ in range(10))]:
        signal = Signal(kind, rate_hz, 60, channels)
        windows = rng.normal(60, 20, (5, 100, len(channels))).astype(np.float32)
        windows[0], windows[1], windows[2, :, 0], windows[3, :50] = np.nan, 0, np.nan, 0
        tracks = physical_tracks(windows, signal)
        assert np.isfinite(tracks).all(), channels
        np.testing.assert_allclose(tracks[4:], physical_tracks(windows[4:], signal), atol=1e-4)


def test_a_generic_signal_has_none():
    with pytest.raises(ValueError, match="generic"):
        physical_tracks(np.zeros((1, 8, 1), np.float32), Signal("generic", 1, 60, ["x"]))
