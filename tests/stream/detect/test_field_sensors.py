"""Sensors as they are in the field: coarse, spiky, slow, half connected or uncalibrated."""

import numpy as np
import pytest

from gridcls.signals.samples import SECOND
from gridcls.stream.detect.engine import Engine
from tests.feeders import Feeder
from tests.grids import Recording, found, rows, run, seconds
from tests.stream.detect.test_engine import by_source, in_random_chunks
from tests.stream.detect.test_excursions import of_frequency, times
from tests.stream.detect.test_faults import told
from tests.wide_area import frequency_only, loss, settings_for


@pytest.mark.parametrize("frames", [1, 2])
@pytest.mark.parametrize("size_hz", [0.03, -1.5])
def test_a_spike_in_a_lone_frequency_is_no_event_and_does_not_date_a_loss(frames, size_hz):
    change = loss(times(60) - 15)
    for at in (60, 130, 500):
        change[at : at + frames] += size_hz
    (event,) = of_frequency(change).events
    assert (event.name, seconds(event.start_ns)) == ("frequency_drop", pytest.approx(15, abs=0.7))


def test_a_step_in_a_lone_frequency_is_still_an_event():
    (event,) = of_frequency(0.03 * (np.abs(times(40) - 21) < 1)).events
    assert (event.name, seconds(event.start_ns)) == ("unknown", pytest.approx(20, abs=0.4))


def test_a_quiet_frequency_in_whole_millihertz_is_not_frozen():
    hertz = 60.0004 + loss(times(40) - 15) + 0.0005 * np.sin(times(40))
    hertz[:8] += 0.001 * (np.arange(8) % 2)
    result = run(settings_for(10), frequency_only(hertz.round(3), 10))
    assert (result.names, result.problems) == (["frequency_drop"], {})


def test_a_lone_frequency_that_sticks_is_frozen_after_ten_seconds_however_it_is_chunked():
    hertz = 60 + np.random.default_rng(0).normal(0, 0.001, 500)
    hertz[100:400] = hertz[99]
    block = frequency_only(hertz, 10)
    assert run(settings_for(10), block).problems == {"frozen": 200}
    assert in_random_chunks(settings_for(10), [block], np.random.default_rng(1)).problems == {"frozen": 200}


@pytest.mark.parametrize("missing_s", [(0, 7), (1, 4), (5, 9)])
def test_a_dropout_in_a_new_sources_first_seconds_does_not_hide_a_loss(missing_s):
    at = times(35)
    hertz = 60 + loss(at - 15) + np.random.default_rng(0).normal(0, 0.001, len(at))
    block = rows(frequency_only(hertz, 10), (at < missing_s[0]) | (at >= missing_s[1]))
    assert run(settings_for(10), block).names == ["frequency_drop"]


@pytest.mark.parametrize(("step_hz", "names"), [(0.12, []), (0.3, ["unknown"])])
def test_frequency_may_move_further_between_slow_readings(step_hz, names):
    change = 0.01 * np.sin(np.arange(400)) - step_hz * (np.arange(400) > 300)
    assert of_frequency(change, 1 / 15, 50).names == names


@pytest.mark.parametrize("kind", ["waveform", "phasor"])
@pytest.mark.parametrize(("current", "state"), [(1, (["voltage"], False)), (0, ([], True))])
def test_a_source_with_current_and_no_voltage_is_blind_and_not_dead(kind, current, state):
    recording = Recording(8, kind, 30 if kind == "phasor" else 960)
    half = len(recording.seconds) // 2
    recording.voltage[:half], recording.current[:half] = 0, current
    block, engine = recording.block(), Engine(recording.settings())
    for part, expected in ((slice(half), state), (slice(half, None), ([], False))):
        engine.feed([rows(block, part)])
        health = engine.sources["elm"].health
        assert (health.blind_to, health.de_energised) == expected


@pytest.mark.parametrize("kind", ["waveform", "phasor"])
@pytest.mark.parametrize(
    ("triggered", "level", "names"), [(False, 0.85, ["sag"]), (True, 0.85, []), (True, 0.75, ["sag"])]
)
def test_a_phase_that_starts_low_is_a_sag_unless_a_recorders_gain_explains_it(kind, triggered, level, names):
    recording = Recording(8 if kind == "phasor" else 0.5, kind)
    recording.voltage[:, 1] = level
    assert found(recording, signal={"triggered": triggered}).names == names


@pytest.mark.parametrize("contacts", [False, True])
def test_a_weak_fault_and_the_trip_that_follows_it_are_one_event(contacts):
    feeder = Feeder(0.8)
    feeder.amperes[feeder.between(0.05, 0.1)] *= 2.8
    feeder.open(0.25)
    settings, block = feeder.record(contacts)
    result = run(settings, block)
    (event,) = result.events
    assert (event.measures["fault_phases"], event.measures["trips"]) == ("ABC", 1)
    assert event.measures["clearing_s"] == pytest.approx(0.05, abs=1 / 120)
    assert by_source(in_random_chunks(settings, [block], np.random.default_rng(0))) == by_source(result)


@pytest.mark.parametrize(("level", "severity"), [(0.4, "critical"), (0.0, "info")], ids=["bus", "line"])
def test_behind_an_open_breaker_a_deep_sag_pages_and_a_reclose_at_the_far_end_does_not(level, severity):
    feeder = Feeder(1.2)
    cleared_s = feeder.fault("AG", 0.1, 0.18, times=12)
    feeder.open(cleared_s)
    feeder.volts[feeder.between(cleared_s, 0.9)] *= level
    assert {event.severity for event in feeder.events()} == {severity}


def test_each_frequency_emergency_in_a_long_oscillation_is_an_event_of_its_own():
    at = times(400)
    change = 0.012 * np.sin(2 * np.pi * at) * (at > 30)
    for start_s in (100, 300):
        change -= np.interp(at - start_s, [0, 2, 10, 14, 24], [0, 0.07, 0.6, 0.6, 0])
    result = of_frequency(change)
    paged = [event for event in result.events if event.severity == "critical"]
    assert [(event.name, round(seconds(event.start_ns), -1)) for event in paged] == [
        ("underfrequency", 100),
        ("underfrequency", 300),
    ]
    assert not any("oscillation" in event.conditions for event in paged)


def test_a_loss_that_was_missed_in_one_clip_does_not_hide_that_in_the_next():
    first = frequency_only(60 + loss(times(35) - 2, 0.06, 0.025), 10)
    second = frequency_only(60 + loss(times(35) - 15), 10)
    second.time_ns = second.time_ns + 86_400 * SECOND
    (event,) = run(settings_for(10), first, second).events
    assert seconds(event.start_ns) == pytest.approx(86_415, abs=1)


def test_an_emergency_at_a_slow_source_does_not_wait_for_its_window():
    hertz = 50 + 0.01 * np.sin(np.arange(200)) - (np.arange(200) >= 101)
    at_s, event = told(settings_for(1 / 15, 50), frequency_only(hertz, 1 / 15), step_s=15)[0]
    assert event.severity == "critical"
    assert at_s <= 103 * 15


@pytest.mark.parametrize("cycle", [0.3, 1.2, 1.8])
def test_an_early_transient_and_its_step_of_current_are_one_event_under_a_short_window(cycle):
    recording = Recording(10 / 60, "waveform", 7680)
    recording.current[recording.at(cycle / 60, 1)] = 1.5
    since = np.maximum(recording.seconds * 60 - cycle, 0)
    block = recording.block()
    block.values[:, 0] += 4000 * np.exp(-since / 0.15) * np.sin(2 * np.pi * 8 * since)
    settings = recording.settings(signal={"triggered": True}, window={"length_s": 4 / 60})
    assert run(settings, block).names == ["transient"]
