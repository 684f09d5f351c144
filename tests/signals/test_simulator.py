from collections import Counter

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.ensemble import ExtraTreesClassifier

from gridcls.config.roles import ROLES
from gridcls.errors import UserError
from gridcls.signals.samples import SECOND
from gridcls.signals.signal import Signal
from gridcls.signals.simulator.disturbances import GRID_WIDE
from gridcls.signals.simulator.fleet import LARGE_GRID, START_NS, Fleet, classes, default_signal, examples

PHASOR, WAVEFORM = default_signal("phasor"), default_signal("waveform")
SLOW = Signal("phasor", 10, 50, ["v1_mag", "i1_mag", "freq"])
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
        made = Fleet(signal, sources=3, seed=4, interval_s=duration_s / 5, independent=True, drift=2)
        for label in classes(signal, long=True):
            made.inject(label, START_NS + SECOND // 2, 2)
        return made

    whole, pieces = fleet(), fleet()
    expected = record(whole, duration_s)
    got = np.concatenate([record(pieces, 1, 0.013), record(pieces, duration_s - 1, 0.7)], axis=1)
    np.testing.assert_array_equal(got, expected)
    assert pieces.truth == whole.truth
    assert len(whole.truth) >= 9 + 2 * len(classes(signal, long=True))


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


@pytest.mark.parametrize("label", [label for label in classes(PHASOR) if label not in GRID_WIDE])
def test_a_local_disturbance_is_abrupt_once_and_then_fades(label):
    disturbed, quiet = (Fleet(sources=40, seed=1, interval_s=None) for _ in range(2))
    for source in disturbed.sources:
        disturbed.inject(label, START_NS + 2 * SECOND, [source])
    values = record(disturbed, 25)
    steps, since_s = abrupt(values), np.arange(15, 750) / 30 - 2
    assert not steps[:, since_s <= 0].any()
    assert steps[:, since_s < 0.7].any(axis=1).mean() >= 0.95
    assert not steps[:, since_s > 4].any()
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


def injected(label, seed, duration_s, severity=None):
    """The true spans and measures, the samples, and the samples without the disturbance; nearest first."""
    fleet, quiet = (Fleet(SLOW, 6, seed, interval_s=None, reach=3) for _ in range(2))
    fleet.inject(label, START_NS, severity=severity)
    values, undisturbed = record(fleet, duration_s).astype(float), record(quiet, duration_s)
    order = np.roll(np.arange(6), -fleet.sources.index(fleet.truth[0].source))
    return fleet.truth, fleet.measures[fleet.truth[0]], values[order], undisturbed[order]


def changes_mhz(hertz):
    """The spread of the changes in 1, 4, 16 and 64 s, at 10 frames a second."""
    return [1000 * np.std(np.concatenate([x[k:] - x[:-k] for x in hertz])) for k in (10, 40, 160, 640)]


def test_frequency_wanders_as_a_real_grids_does(data):
    table = pq.read_table(data / "streams/wide-area/ambient.parquet").drop_null()
    source, hertz = np.array(table["source"].to_pylist()), table["freq"].to_numpy().astype(float)
    real = [hertz[(source == name) & np.isfinite(hertz)] for name in np.unique(source)]
    simulated = record(Fleet(SLOW, 2, interval_s=None), 7200)[..., 2].astype(float)
    np.testing.assert_allclose(changes_mhz(simulated), changes_mhz(real), rtol=0.2)


@pytest.mark.parametrize(("wander", "most_mhz"), [(1, 20), (LARGE_GRID, 6)])
def test_all_sources_share_one_wandering_frequency(wander, most_mhz):
    hertz = record(Fleet(SLOW, 10, interval_s=None, wander=wander), 3600)[..., 2].astype(float)
    shared = hertz.mean(axis=0)
    assert 1000 * np.abs(shared[40:] - shared[:-40]).max() == pytest.approx(most_mhz, rel=0.25)
    assert (hertz - shared).std() < 0.001


def test_the_wander_does_not_depend_on_the_blocks_across_its_segments():
    whole, pieces = (record(Fleet(SLOW, 1, interval_s=None), 900, block_s) for block_s in (900, 40.96))
    np.testing.assert_array_equal(whole, pieces)
    assert np.abs(np.diff(whole[0, :, 2])).max() < 0.008


@pytest.mark.parametrize(
    ("label", "severity", "change_hz"), [("generation_loss", 0, -0.027), ("load_loss", 1, 0.134)]
)
def test_an_imbalance_moves_the_whole_grid_slowly_and_is_made_up_in_minutes(label, severity, change_hz):
    truth, measures, values, quiet = injected(label, 1, 500, severity)
    share = (values - quiet)[..., 2] / change_hz
    assert measures == {"change_hz": pytest.approx(change_hz)}
    np.testing.assert_allclose(share.max(axis=1), 1, atol=0.03)
    assert (share[:, 5] < 0.45).all()
    assert ((share.argmax(axis=1) >= 40) & (share.argmax(axis=1) <= 150)).all()
    assert (share[:, 400] > 0.55).all()
    assert not share[:, -1].any()
    delays_s = np.array([span.start_ns - START_NS for span in truth]) / SECOND
    assert (np.diff(delays_s) > 0).all()
    assert len(delays_s) == 6
    assert delays_s.max() < 2


@pytest.mark.parametrize("label", ["oscillation", "forced_oscillation", "growing_oscillation"])
@pytest.mark.parametrize("seed", range(3))
def test_an_oscillation_has_its_stated_mode_and_damping_and_weakens_on_the_way(label, seed):
    truth, measures, values, quiet = injected(label, seed, 300)
    swing = (values - quiet)[:, : (truth[0].end_ns - START_NS) * 10 // SECOND, 2]
    # A damped sinusoid obeys a recurrence of the second order. A forced one does once it has built up.
    x = swing[0, len(swing[0]) // 2 if label != "oscillation" else 2 :]
    pole = np.log(np.roots([1, *-np.linalg.lstsq(np.c_[x[1:-1], x[:-2]], x[2:])[0]])[0])
    assert abs(pole.imag) * 10 / (2 * np.pi) == pytest.approx(measures["mode_hz"], rel=0.02)
    assert -pole.real / abs(pole) == pytest.approx(measures["damping_ratio"], rel=0.05, abs=0.001)
    assert (np.diff(swing.std(axis=1)) < 0).all()
    assert swing[-1].any()


def test_an_island_keeps_another_frequency_than_the_rest():
    truth, measures, values, quiet = injected("island", 0, 60)
    apart_hz = (values - quiet)[:, -1, 2]
    np.testing.assert_allclose(apart_hz, [measures["change_hz"]] * 3 + [0] * 3, atol=1e-4)
    assert abs(measures["change_hz"]) >= 0.2
    assert len(truth) == 3


@pytest.mark.parametrize(("label", "direction"), [("voltage_decline", -1), ("voltage_rise", 1)])
def test_a_voltage_creeps_past_its_limit_without_a_step(label, direction):
    _, _, values, quiet = injected(label, 0, 3800)
    moved = direction * (values[..., 0] / quiet[..., 0] - 1)
    assert (moved[:3].max(axis=1) > 0.11).all()
    assert not moved[3:].any()
    assert np.abs(moved[:, 10:] - moved[:, :-10]).max() < 0.002


@pytest.mark.parametrize("label", ["reclosing", "lockout"])
@pytest.mark.parametrize("seed", range(3))
def test_a_recloser_opens_its_own_line_and_its_neighbours_see_a_dip_for_each_shot(label, seed):
    truth, measures, values, quiet = injected(label, seed, 400, severity=1)
    pu = values[..., 0] / quiet[..., 0]

    def times_below(levels, limit):
        return np.count_nonzero(np.diff(levels < limit, prepend=False)) // 2

    assert measures["trips"] == measures["recloses"] + (label == "lockout")
    assert times_below(pu[1], 0.99) == measures["trips"]
    assert pu[1].min() > 0.2
    assert pu[0].min() < 0.02
    assert pu[0, -1] == 1
    assert (truth[0].end_ns - truth[0].start_ns > 120 * SECOND) == (label == "lockout")


def test_a_relays_contacts_follow_its_breaker():
    fleet = Fleet(Signal("waveform", 960, 60, ["ia", "trip", "breaker"]), 1, interval_s=None)
    fleet.inject("reclosing", START_NS + SECOND // 10, severity=1)
    current, trip, breaker = record(fleet, 0.5)[0].T
    assert (breaker[0], breaker[-1]) == (1, 0)
    np.testing.assert_array_equal(trip, 1 - breaker)
    assert np.abs(current[-100:]).max() < 0.1 * np.abs(current[:90]).max()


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
