"""What the rules and the change detector make of good data."""

import numpy as np
import pytest

from gridcls.config.load import validate
from gridcls.signals.rules import category
from gridcls.signals.samples import SECOND, Block
from tests.grids import EPOCH_NS, Recording, found, rows, run, seconds, with_sag

both_kinds = pytest.mark.parametrize("kind", ["phasor", "waveform"])


def test_ten_minutes_off_nominal_with_wrapping_angles_raise_nothing():
    recording = Recording(600)
    recording.frequency[:] = 59.98
    result = found(recording)
    assert (result.events, result.problems, result.windows) == ([], {}, 597)


@both_kinds
@pytest.mark.parametrize(("volts", "nominal"), [(7967, 60), (288_675, 60), (288.675, 50), (7.967, 50)])
def test_a_sag_is_the_same_at_any_voltage_unit_and_frequency(kind, volts, nominal):
    (event,) = found(with_sag(12, 5.0, 5.4, kind=kind, volts=volts, nominal=nominal)).events
    assert (event.name, event.decided_by, event.state) == ("sag", "rule", "closed")
    assert seconds(event.start_ns) == pytest.approx(5.0, abs=0.011)
    assert event.measures["residual_pu"] == pytest.approx(0.6, abs=0.003)
    assert event.measures["duration_s"] == pytest.approx(0.4, abs=0.011)
    assert (event.measures["phases"], event.measures["category"]) == (["a"], "instantaneous sag")


@pytest.mark.parametrize("rate", [400, 1000, 4096, 10_000])
def test_a_cycle_need_not_be_a_whole_number_of_samples(rate):
    (event,) = found(with_sag(3, 1.0, 1.2, kind="waveform", rate=rate)).events
    assert event.measures["residual_pu"] == pytest.approx(0.6, abs=0.01)


def test_waveform_sag_agrees_with_rms_worked_out_by_hand():
    recording = with_sag(2, 1.003, 1.013, 0.2, kind="waveform")  # shorter than a cycle
    va = recording.block().values[:, 0].astype(float)
    rms = np.array([np.sqrt(np.mean(va[at : at + 32] ** 2)) for at in range(0, len(va) - 31, 16)]) / 7967
    (event,) = found(recording).events
    assert event.measures["residual_pu"] == pytest.approx(rms.min(), abs=0.001)
    assert event.measures["duration_s"] == pytest.approx((rms < 0.9).sum() / 120, abs=1e-6)


def test_a_voltage_that_hovers_at_the_limit_is_one_sag():
    recording = with_sag(40, 10, 25, 0.89)
    for start in (12, 16, 20):
        recording.voltage[recording.at(start, start + 2), 0] = 0.91  # above the limit, within the hysteresis
    (event,) = found(recording).events
    assert (event.measures["duration_s"], event.measures["category"]) == (15, "temporary sag")


def test_sags_two_seconds_apart_are_two_events():
    recording = with_sag(30, 10, 10.2)
    recording.voltage[recording.at(12.2, 12.4), 1] = 0.4
    assert [event.measures["phases"] for event in found(recording).events] == [["a"], ["b"]]


@both_kinds
@pytest.mark.parametrize(
    ("levels", "name", "residual"),
    [
        ((1.3, 1, 1), "swell", 1.3),
        ((0.5, 1.3, 1.3), "sag", 0.5),  # a sag outranks a swell
        ((0.02, 0.02, 0.5), "sag", 0.02),  # an interruption needs every phase
        ((0.002, 0.002, 0.002), "interruption", 0.002),
    ],
)
def test_the_class_of_a_voltage_event(kind, levels, name, residual):
    recording = Recording(12, kind)
    recording.voltage[recording.at(5, 6)] = levels
    result = found(recording)
    assert (result.names, result.problems) == ([name], {})
    assert result.events[0].measures["residual_pu"] == pytest.approx(residual, abs=0.003)


@pytest.mark.parametrize(
    ("name", "duration_s", "words"),
    [
        ("sag", 0.5, "instantaneous sag"),
        ("swell", 0.51, "momentary swell"),
        ("interruption", 0.1, "momentary interruption"),
        ("sag", 3.1, "temporary sag"),
        ("sag", 61, "undervoltage"),
        ("interruption", 61, "sustained interruption"),
    ],
)
def test_ieee_1159_categories(name, duration_s, words):
    assert category(name, duration_s, 60) == words


def test_a_base_that_is_set_sees_a_sag_that_was_there_from_the_start():
    recording = with_sag(20, 0, 5, 0.8)
    (event,) = found(recording, sources={"elm": {"base_voltage": 7967}}).events
    assert event.measures["residual_pu"] == pytest.approx(0.8, abs=0.003)


def test_the_base_follows_a_slow_change_and_is_frozen_in_a_sag():
    recording = Recording(1500)
    recording.voltage[:] = np.interp(recording.seconds, [0, 1000], [1, 0.92])[:, None]
    recording.voltage[recording.at(1300, 1350)] *= 0.7
    (event,) = found(recording).events
    assert (event.measures["residual_pu"], event.measures["duration_s"]) == (
        pytest.approx(0.7, abs=0.005),
        50,
    )


@pytest.mark.parametrize("dead", [0.0, 0.01], ids=["noise", "induced"])
@pytest.mark.parametrize("sources", [{}, {"elm": {"base_voltage": 7967}}], ids=["sliding", "set"])
@pytest.mark.parametrize(
    ("kind", "rate", "hour"), [("phasor", 10, 3600), ("phasor", 30, 130), ("waveform", 480, 130)]
)
def test_a_line_that_is_energised_and_later_isolated_raises_one_interruption(kind, rate, hour, sources, dead):
    # dead ____/‾‾‾ live ‾‾‾\____ isolated ____/‾‾‾ live, with a sag ‾‾‾
    recording = Recording(hour + 100, kind, rate)
    recording.noise = 0.00005
    for span in (recording.at(0, 30), recording.at(60, 60 + hour)):
        recording.voltage[span], recording.current[span] = dead, 0
    recording.voltage[recording.at(60 + hour, 60.05 + hour)] = 1.2  # it overshoots on its return
    recording.voltage[recording.at(hour + 90, hour + 90.2), 2] = 0.5
    result = found(recording, sources=sources)
    assert result.names == ["interruption", "sag"]
    assert [event.state for event in result.events] == ["capped", "closed"]
    assert result.events[1].measures["residual_pu"] == pytest.approx(0.5, abs=0.01)


def test_a_lost_phase_does_not_blind_the_other_two():
    recording = with_sag(400, 10, 400, 0.001)
    recording.voltage[recording.at(300, 300.3), 1] = 0.7
    assert [(e.name, e.measures["phases"]) for e in found(recording).events] == [
        ("sag", ["a"]),
        ("sag", ["b"]),
    ]


@both_kinds
@pytest.mark.parametrize(("hertz", "name"), [(59.3, "underfrequency"), (60.8, "overfrequency")])
def test_frequency_beyond_its_limit_is_one_event(kind, hertz, name):
    recording = Recording(60, kind, rate=30 if kind == "phasor" else 960)
    recording.frequency[:] = np.interp(recording.seconds, [10, 14, 18, 24], [60, hertz, hertz, 60])
    (event,) = found(recording).events
    assert (event.name, event.measures["frequency_hz"]) == (name, pytest.approx(hertz, abs=0.01))


def test_a_fast_swing_within_the_frequency_limits_is_a_rocof_event():
    recording = Recording(30)
    recording.frequency[:] = np.interp(recording.seconds, [10, 10.6], [60.45, 59.55])
    (event,) = found(recording).events
    assert (event.name, event.measures["rocof_hz_per_s"]) == ("rocof", pytest.approx(-1.5, abs=0.05))


def test_frequency_is_not_judged_at_low_voltage():
    recording = with_sag(30, 10, 12, 0.3)
    recording.frequency[recording.at(10, 11.4)] = 57
    (event,) = found(recording).events
    assert event.name == "sag"
    assert "frequency_hz" not in event.measures


@both_kinds
def test_a_step_in_the_current_alone_is_an_unknown_event(kind):
    recording = Recording(12, kind)
    recording.current[recording.at(5, 12), 1] = 1.6
    (event,) = found(recording).events
    assert (event.name, event.decided_by, event.measures) == ("unknown", "detector", {"changed": ["current"]})
    assert seconds(event.start_ns) == pytest.approx(5, abs=0.02)


def test_a_current_that_turns_without_growing_is_an_unknown_event():
    recording = Recording(20)
    block = recording.block()
    block.values[recording.at(10, 20), 7:12:2] += 20
    assert run(recording.settings(), block).names == ["unknown"]


@pytest.mark.parametrize(("noise", "events"), [(0.002, 1), (0.05, 0)])
def test_a_step_counts_only_beyond_the_sources_own_noise(noise, events):
    recording = Recording(120)
    recording.current += np.random.default_rng(1).normal(0, noise, recording.current.shape)
    recording.current[recording.at(60, 120)] += 0.25
    assert len(found(recording).events) == events


@pytest.mark.parametrize("period_s", [1, 3, 7, 20])
def test_a_motor_that_switches_all_the_time_raises_no_flood_and_hides_no_sag(period_s):
    recording = with_sag(3600, 3000.4, 3000.6)
    rng, at = np.random.default_rng(period_s), 5.0
    while at < 3600:
        on_s = period_s * rng.uniform(0.7, 1.3)
        recording.current[recording.at(at, at + on_s)] += 0.5
        recording.current[recording.at(at, at + 0.2)] += rng.uniform(0.9, 1.1)
        at += on_s + period_s * rng.uniform(0.7, 1.3)
    events = found(recording).events
    assert [seconds(event.start_ns) for event in events if event.name == "sag"] == [pytest.approx(3000.4)]
    assert len(events) <= 15


def test_a_generic_signal_has_the_detector_and_no_rules():
    settings = validate({"signal": {"kind": "generic", "sample_rate_hz": 10, "channels": ["oil", "fan"]}})
    values = np.random.default_rng(0).normal(50, 0.1, (3000, 2)).astype(np.float32)
    values[2000:, 1] = 5
    result = run(settings, Block("t1", EPOCH_NS + np.arange(3000) * SECOND // 10, values))
    assert [(e.name, seconds(e.start_ns), e.measures) for e in result.events] == [
        ("unknown", 200, {"changed": ["fan"]})
    ]


def test_a_record_shorter_than_a_window_still_raises_its_sag():
    result = found(with_sag(1.5, 0.8, 1.5), signal={"triggered": True})
    assert (result.windows, [(event.name, event.state) for event in result.events]) == (
        0,
        [("sag", "truncated")],
    )


def test_an_event_is_announced_as_open_and_then_closed_under_one_id():
    opened, closed = (finding.event for finding in found(with_sag(40, 10, 20)).findings)
    assert (opened.state, closed.state, opened.id) == ("open", "closed", closed.id)
    assert (opened.to_json()["end"], seconds(closed.end_ns)) == (None, 20)


def test_the_window_is_anchored_on_the_onset_with_signal_before_it():
    finding = found(with_sag(30, 10.1, 10.6)).findings[-1]
    assert np.flatnonzero(finding.window[:, 0] < 6000).tolist() == list(range(30, 45))
    assert seconds(finding.capture.start_ns) == pytest.approx(6.1)


def test_quiet_windows_are_sampled_clear_of_events():
    recording = with_sag(300, 100, 101)
    samples = found(recording).samples
    assert len(samples) > 8
    assert min(sample.window[:, 0].min() for sample in samples) > 7900


def test_a_hop_that_does_not_divide_the_window_works_at_epoch_times():
    result = found(with_sag(70), window={"length_s": 4, "hop_s": 0.7})
    assert (result.names, result.windows) == (["sag"], 94)


def test_a_source_without_some_channels_is_no_fault():
    recording = with_sag()
    block = recording.block()
    block.values[:, 2:] = np.nan
    result = run(recording.settings(), rows(block, slice(200)), rows(block, slice(200, None)))
    assert (result.names, result.problems) == (["sag"], {})
