from collections import Counter

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier

from gridcls.config.roles import ROLES
from gridcls.errors import UserError
from gridcls.signals.samples import SECOND
from gridcls.signals.signal import Signal
from gridcls.signals.simulator.fleet import START_NS, Fleet, classes, default_signal, examples

PHASOR, WAVEFORM = default_signal("phasor"), default_signal("waveform")
A = np.exp(2j * np.pi / 3)
TO_SEQUENCES = np.array([[1, 1, 1], [1, A, A**2], [1, A**2, A]]).T / 3


def record(fleet, duration_s, block_s=None):
    """(sources, times, channels)"""
    blocks = list(fleet.blocks(duration_s, block_s or duration_s))
    return np.stack([np.concatenate([b.values for b in blocks if b.source == s]) for s in fleet.sources])


def sequences(values, first_column):
    magnitudes = values[..., first_column : first_column + 6 : 2]
    angles = values[..., first_column + 1 : first_column + 6 : 2]
    return (magnitudes * np.exp(1j * np.radians(angles))) @ TO_SEQUENCES


def abrupt(values):
    """(sources, times - 15): where phasors step by 2 % in voltage, 15 % in current, or 0.015 Hz."""
    now, before = values[:, 15:], values[:, 12:-3]
    step = np.abs(now - before)
    voltage = (step[..., 0:6:2] / before[..., 0:6:2]).max(-1) > 0.02
    current = step[..., 6:12:2].max(-1) / before[..., 6:12:2].max(-1) > 0.15
    return voltage | current | (np.abs(now[..., 12] - values[:, :-15, 12]) > 0.015)


def summary(windows):
    """Plain features of phasor windows, for a classifier that knows nothing of the simulator."""
    v, i = sequences(windows, 0), sequences(windows, 6)
    power = v[..., 1] * i[..., 1].conj() / np.abs(v[:, :1, 1] * i[:, :1, 1])
    v = np.abs(v / v[:, :1, 1:2])
    series = np.stack([v[..., 0], v[..., 1], v[..., 2], power.real, power.imag, windows[..., 12]], axis=-1)
    series = series[:, 30:] - series[:, :25].mean(axis=1, keepdims=True)
    peak = np.abs(series[:, :20, :3]).max(axis=1)
    late = series[:, 20:]
    return np.hstack([peak, peak / peak[:, 1:2], late[:, :20].mean(1), late[:, -20:].mean(1), late.std(1)])


@pytest.mark.parametrize(("signal", "duration_s"), [(PHASOR, 60), (WAVEFORM, 6)])
def test_samples_do_not_depend_on_how_they_are_asked_for(signal, duration_s):
    def fleet():
        return Fleet(signal, sources=3, seed=4, interval_s=duration_s / 5, independent=True, drift=2)

    whole, pieces = fleet(), fleet()
    expected = record(whole, duration_s)
    got = np.concatenate([record(pieces, 1, 0.013), record(pieces, duration_s - 1, 0.7)], axis=1)
    np.testing.assert_array_equal(got, expected)
    assert pieces.truth == whole.truth
    assert len(whole.truth) >= 9


def test_seeds_differ():
    assert not np.allclose(record(Fleet(seed=1), 1), record(Fleet(seed=2), 1))


def test_blocks_come_in_time_order_on_the_absolute_grid():
    blocks = list(Fleet(sources=2, start_ns=START_NS + SECOND // 20).blocks(2))
    assert [block.source for block in blocks] == ["pmu-01", "pmu-02"] * 2
    times = np.concatenate([block.time_ns for block in blocks[::2]]) - START_NS
    np.testing.assert_array_equal(times, np.rint(np.arange(2, 62) * SECOND / 30))


def test_angles_rotate_with_the_frequency_and_wrap():
    values = record(Fleet(sources=1, interval_s=None), 600)[0].astype(float)
    turned = np.unwrap(values[:, 1], period=360) - values[0, 1]
    np.testing.assert_allclose(turned, 360 * np.cumsum(values[:, 12] - 60) / 30, atol=3)
    assert np.ptp(turned) > 360
    assert np.abs(values[:, 1]).max() <= 180


def test_a_quiet_fleet_never_steps():
    fleet = Fleet(sources=20, interval_s=None, drift=1)
    assert not abrupt(record(fleet, 600)).any()
    assert fleet.truth == []


@pytest.mark.parametrize("label", classes(PHASOR))
def test_a_disturbance_is_abrupt_once_and_then_fades(label):
    disturbed, quiet = (Fleet(sources=40, seed=1, interval_s=None) for _ in range(2))
    for source in disturbed.sources:
        disturbed.inject(label, START_NS + 2 * SECOND, [source])
    values = record(disturbed, 25)
    steps, since_s = abrupt(values), np.arange(15, 750) / 30 - 2
    assert not steps[:, since_s <= 0].any()
    assert steps[:, since_s < 0.7].any(axis=1).mean() >= 0.95
    assert not steps[:, since_s > (9 if label == "oscillation" else 4)].any()
    np.testing.assert_allclose(values[:, -30:, 0:13:2], record(quiet, 25)[:, -30:, 0:13:2], rtol=1e-6)


@pytest.mark.parametrize(
    ("label", "zero", "negative"),
    [
        ("fault_lg", True, True),
        ("fault_ll", False, True),
        ("fault_llg", True, True),
        ("fault_lll", False, False),
    ],
)
def test_faults_have_the_sequence_currents_of_their_type(label, zero, negative):
    currents = sequences(examples(PHASOR, [label] * 30, 120), 6)
    currents = currents / np.abs(currents[:, :1, 1:2])
    rise = np.median(np.abs(currents[:, 30:45]).max(axis=1) - np.abs(currents[:, 0]), axis=0)
    assert (rise[0] > 0.1 * rise[1], rise[2] > 0.4 * rise[1]) == (zero, negative)


@pytest.mark.parametrize("hertz", [50, 60])
def test_waveforms_run_at_the_nominal_frequency_and_obey_kirchhoff(hertz):
    signal = Signal("waveform", 4000, hertz, ROLES["waveform"])
    fleet = Fleet(signal, sources=1, interval_s=None)
    fleet.inject("fault_lg", START_NS + SECOND // 2, severity=1)
    wave = dict(zip(signal.channels, record(fleet, 1)[0].T, strict=True))
    assert np.abs(np.fft.rfft(wave["va"])).argmax() == hertz
    np.testing.assert_allclose(wave["vab"], wave["va"] - wave["vb"], atol=0.03 * wave["va"].max())
    np.testing.assert_allclose(wave["in"], wave["ia"] + wave["ib"] + wave["ic"], atol=0.1 * wave["in"].max())
    assert np.abs(wave["in"][2000:]).max() > 5 * np.abs(wave["in"][:2000]).max()


def test_any_channels_and_rate_work():
    signal = Signal("phasor", 12.5, 50, ["stat", "freq", "v1_mag"])
    values = record(Fleet(signal, sources=1, interval_s=None), 8)[0]
    assert values.shape == (100, 3)
    assert not values[:, 0].any()
    np.testing.assert_allclose(values[:, 1], 50, atol=0.05)


def test_one_fault_reaches_many_sources_and_weakens_on_the_way():
    fleet = Fleet(sources=40, interval_s=None)
    fleet.inject("fault_lll", START_NS + SECOND, fleet.sources, severity=1)
    voltage = record(fleet, 3)[..., 0]
    residual = voltage.min(axis=1) / voltage[:, 0]
    assert len({(span.start_ns, span.end_ns) for span in fleet.truth}) == 1
    assert [span.source for span in fleet.truth] == fleet.sources
    assert residual[0] < residual[5] < residual[-1] < 0.95


def test_schedules_keep_their_interval_and_weights():
    weights = {"fault_lg": 9, "oscillation": 1}
    fleet = Fleet(sources=4, interval_s=25, independent=True, weights=weights)
    record(fleet, 1500)
    gaps = np.diff([span.start_ns for span in fleet.truth if span.source == "pmu-03"]) / SECOND
    assert 20 <= gaps.min() < gaps.max() <= 30
    counts = Counter(span.label for span in fleet.truth)
    assert counts.keys() == weights.keys()
    assert 0.04 < counts["oscillation"] / counts.total() < 0.18


def test_a_shift_moves_the_named_sources_for_good():
    shifted, steady = (Fleet(sources=2, interval_s=None) for _ in range(2))
    shifted.shift(1, START_NS + 5 * SECOND, ["pmu-02"])
    ratio = record(shifted, 60)[..., 6] / record(steady, 60)[..., 6]
    assert (ratio[0] == 1).all()
    assert (ratio[1, :150] == 1).all()
    assert (ratio[1, 150:] > 1.2).all()


def test_classes_can_be_learnt_from_few_labels_and_a_changed_grid_makes_that_stale():
    few, many = list(classes(PHASOR)) * 8, list(classes(PHASOR)) * 30
    model = ExtraTreesClassifier(100, random_state=0).fit(summary(examples(PHASOR, few, 120, seed=1)), few)
    fresh, stale = (model.score(summary(examples(PHASOR, many, 120, 2, shift)), many) for shift in (0, 2))
    assert 0.8 < fresh < 0.95
    assert stale < fresh - 0.08


def test_examples_are_anchored_at_a_quarter():
    normal, fault = (examples(WAVEFORM, [label], 256)[0] for label in ("normal", "fault_lll"))
    assert np.flatnonzero((normal != fault).any(axis=1))[0] == 64


def test_what_cannot_be_simulated_is_refused():
    with pytest.raises(UserError, match="generic"):
        Fleet(Signal("generic", 10, 60, ["x"]))
    with pytest.raises(ValueError, match="oscillation"):
        Fleet(WAVEFORM).inject("oscillation", START_NS)
    with pytest.raises(ValueError, match="already"):
        Fleet().inject("fault_lg", START_NS - 1)
