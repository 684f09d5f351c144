"""Losses of generation and load, and what only looks like one."""

from dataclasses import replace

import numpy as np
import pytest

from tests.grids import Recording, found, rows, run, seconds
from tests.wide_area import frequency_only, loss, settings_for, swing, wander


def of_frequency(change_hz, rate=10, nominal=60, seed=0):
    noise = np.random.default_rng(seed).normal(0, 0.0005, len(change_hz))
    return run(settings_for(rate, nominal), frequency_only(np.round(nominal + change_hz + noise, 3), rate))


def times(length_s, rate=10):
    return np.arange(round(length_s * rate)) / rate


@pytest.mark.parametrize(
    ("kind", "rate", "nominal"),
    [
        ("phasor", 10, 60),
        ("phasor", 25, 50),
        ("phasor", 120, 60),
        ("waveform", 400, 50),
        ("waveform", 1000, 60),
    ],
)
def test_the_smallest_real_loss_is_found_after_15_s_and_its_capture_holds_the_nadir(kind, rate, nominal):
    recording = Recording(40, kind, rate, nominal)
    recording.frequency += 0.01 + loss(recording.seconds - 15)
    result = found(recording)
    (event,) = result.events
    assert (event.name, event.state, event.severity) == ("frequency_drop", "closed", "warning")
    assert seconds(event.start_ns) == pytest.approx(15, abs=0.7)
    assert event.measures["change_hz"] == pytest.approx(-0.027, abs=0.002)
    assert event.measures["frequency_hz"] == pytest.approx(nominal - 0.017, abs=0.002)
    capture = result.findings[-1].capture
    frequency = capture.values[:, capture.signal.channels.index("freq")]
    assert seconds(capture.start_ns) < 10
    assert seconds(capture.start_ns) + len(frequency) / capture.signal.sample_rate_hz > 29
    assert np.nanquantile(frequency, 0.05) == pytest.approx(nominal - 0.017, abs=0.002)


@pytest.mark.parametrize("rate", [0.5, 1, 10])
def test_a_loss_of_load_is_a_rise_at_slow_rates_too(rate):
    (event,) = of_frequency(-loss(times(300, rate) - 200, 0.1, 0.06, 10), rate, 50).events
    assert event.name == "frequency_rise"
    assert event.measures["change_hz"] == pytest.approx(0.1, abs=0.005)
    assert event.measures["settled_hz"] == pytest.approx(50.095, abs=0.006)


def test_frequency_is_taken_from_the_angle_where_a_pmu_gives_none():
    recording = Recording(40)
    recording.frequency += loss(recording.seconds - 15)
    block = recording.block()
    block.values = block.values[:, :12]
    (event,) = run(recording.settings(signal={"channels": recording.channels[:12]}), block).events
    assert event.measures["change_hz"] == pytest.approx(-0.027, abs=0.003)


def test_a_loss_is_followed_while_a_waveform_source_proves_continuous():
    recording = Recording(90, "waveform", 400, 50)
    recording.frequency += loss(recording.seconds - 56)
    block = replace(recording.block(), channels=tuple(recording.channels))
    (event,) = run(settings_for(50, 50), block).events
    assert (event.state, event.measures["change_hz"]) == ("closed", pytest.approx(-0.027, abs=0.002))


def test_the_limits_follow_the_sources_own_wander():
    def names(in_4_s_hz, size_hz):
        change = wander(9000, 10, in_4_s_hz, np.random.default_rng(1))
        return of_frequency(change + loss(times(900) - 850, size_hz, 0.6 * size_hz)).names

    assert names(0.0015, 0.03) == ["frequency_drop"]
    assert names(0.007, 0.03) == []
    assert names(0.007, 0.1) == ["frequency_drop"]


def test_a_grave_fall_is_one_event_under_the_id_that_the_fast_time_scale_gave_it():
    recording = Recording(120)
    recording.frequency += np.interp(recording.seconds, [20, 32, 50, 70], [0, -0.8, -0.8, -0.1])
    result = found(recording)
    (event,) = result.events
    assert {finding.event.id for finding in result.findings} == {event.id}
    assert result.findings[0].event.name == "unknown"
    assert (event.conditions, event.severity) == (["underfrequency", "frequency_drop"], "critical")
    assert event.measures["change_hz"] == pytest.approx(-0.8, abs=0.005)
    assert seconds(event.end_ns) == pytest.approx(60, abs=0.3)


def test_a_gentle_fall_that_reaches_the_limit_keeps_its_id_and_pages():
    recording = Recording(120)
    recording.frequency += np.interp(recording.seconds, [20, 50], [0, -0.6])
    result = found(recording)
    assert len({finding.event.id for finding in result.findings}) == 1
    assert result.findings[0].event.name == "frequency_drop"
    assert (result.events[0].name, result.events[0].severity) == ("underfrequency", "critical")


def test_a_step_of_current_that_proves_to_be_a_loss_is_renamed():
    recording = Recording(60)
    recording.current[recording.at(20, 60)] = 1.5
    recording.frequency += loss(recording.seconds - 20)
    result = found(recording)
    assert [f.event.name for f in result.findings if f.event.state == "closed"] == [
        "unknown",
        "frequency_drop",
    ]
    assert result.names == ["frequency_drop"]


def test_a_fault_that_trips_a_generator_is_a_sag_and_a_drop():
    recording = Recording(60)
    recording.voltage[recording.at(20, 20.1)] = 0.5
    recording.frequency += loss(recording.seconds - 20.1, 0.1, 0.06)
    events = {event.name: event for event in found(recording).events}
    assert events.keys() == {"sag", "frequency_drop"}
    assert "overlaps" in events["frequency_drop"].trace


def test_recovery_is_no_rise_but_a_second_loss_is_an_event():
    at = times(200)
    change = np.interp(at, [20, 26, 45, 52, 100, 106], [0, -0.2, -0.2, -0.05, -0.05, -0.15])
    slow = [event for event in of_frequency(change).events if event.conditions]
    assert [(event.name, round(event.measures["change_hz"], 2)) for event in slow] == [
        ("frequency_drop", -0.2),
        ("frequency_drop", -0.1),
    ]


@pytest.mark.parametrize(
    "change",
    [
        swing(times(90), 0.2, 0.06, 20, damping_ratio=0.3),  # the overspeed after a fault
        np.where(np.abs(times(90) - 20) < 0.15, -0.45, 0),  # a jump of angle
        np.where(np.abs(times(90) - 21) < 1.5, -0.05, 0),
        swing(times(200), 0.1, -0.05, 20),
        swing(times(200), 0.12, 0.004, 20, damping_ratio=-0.03),
        np.interp(times(300), [20, 200], [0, -0.15]),  # the ramp at a change of schedule
    ],
)
def test_what_does_not_fall_and_stay_is_no_drop(change):
    conditions = {name for event in of_frequency(change).events for name in event.conditions}
    assert not conditions & {"frequency_drop", "frequency_rise"}


@pytest.mark.parametrize("gap_s", [(12, 15), (19, 21.5), (26, 29)])
def test_zero_frequencies_and_a_short_gap_do_not_hide_a_loss(gap_s):
    at = times(50)
    hertz = 60 + loss(at - 20, 0.04, 0.025)
    hertz[np.random.default_rng(0).random(len(at)) < 0.1] = 0
    block = rows(frequency_only(hertz, 10), (at < gap_s[0]) | (at >= gap_s[1]))
    (event,) = run(settings_for(10), block).events
    assert (event.name, event.state) == ("frequency_drop", "closed")
    assert event.measures["change_hz"] == pytest.approx(-0.04, abs=0.004)


def test_a_change_across_a_long_gap_is_no_event():
    at = times(120)
    block = rows(frequency_only(60 - 0.1 * (at > 40), 10), (at < 30) | (at > 60))
    assert run(settings_for(10), block).events == []


def test_motors_that_run_down_on_a_dead_line_are_no_drop():
    recording = Recording(60)
    recording.voltage *= np.interp(recording.seconds, [20, 21, 25], [1, 0.3, 0.01])[:, None]
    recording.frequency += np.interp(recording.seconds, [20.8, 40], [0, -10])
    assert not any("frequency_drop" in event.conditions for event in found(recording).events)


@pytest.mark.parametrize(("level", "name"), [(0.88, "undervoltage"), (1.12, "overvoltage")])
def test_a_voltage_that_creeps_for_an_hour_is_found(level, name):
    recording = Recording(3900, rate=2)
    recording.voltage *= np.interp(recording.seconds, [100, 3700], [1, level])[:, None]
    assert found(recording).names == [name]
