"""Oscillations, and the slow time scale as a whole: quiet windows, checkpoints and real recordings."""

import numpy as np
import pytest

from gridcls import wire
from gridcls.signals.samples import SECOND
from gridcls.stream.detect.engine import Engine, compacted
from tests.grids import Recording, found, rows, run, seconds
from tests.stream.detect.test_engine import by_source, in_random_chunks
from tests.wide_area import loss, recorded, settings_for, swing, wander


def oscillating(length_s, *mode, quantity="frequency", **options):
    recording = Recording(length_s, **options)
    recording.frequency += wander(len(recording.seconds), recording.rate, 0.001, np.random.default_rng(0))
    wave = swing(recording.seconds, *mode)
    if quantity == "frequency":
        recording.frequency += wave
    else:
        (recording.voltage if quantity == "voltage" else recording.current)[:] += wave[:, None]
    return recording


@pytest.mark.parametrize(
    ("quantity", "hz", "amplitude", "options"),
    [
        ("frequency", 0.11, 0.03, {}),
        ("frequency", 0.27, 0.006, {}),
        ("frequency", 0.38, 0.003, {"rate": 10}),
        ("frequency", 0.62, 0.003, {"rate": 50, "nominal": 50}),
        ("frequency", 1.27, 0.003, {}),
        ("frequency", 4.9, 0.01, {"rate": 60}),
        ("voltage", 2.0, 0.003, {}),
        ("power", 0.8, 0.03, {}),
        ("frequency", 0.7, 0.01, {"kind": "waveform", "rate": 400, "nominal": 50}),
    ],
)
def test_a_steady_oscillation_is_one_event_with_its_mode_and_does_not_page(quantity, hz, amplitude, options):
    end_s = 25 + max(35, 12 / hz)
    result = found(
        oscillating(end_s + max(25, 15 / hz), hz, amplitude, 25, end_s, quantity=quantity, **options)
    )
    (event,) = result.events
    assert (event.name, event.state, event.measures["oscillating"]) == ("oscillation", "closed", quantity)
    assert event.measures["mode_hz"] == pytest.approx(hz, abs=0.01)
    assert event.measures["amplitude"] == pytest.approx(amplitude, rel=0.2)
    assert seconds(event.start_ns) == pytest.approx(25, abs=max(2, 1.5 / hz))
    assert seconds(event.end_ns) == pytest.approx(end_s, abs=max(5, 3 / hz))
    assert "critical" not in {finding.event.severity for finding in result.findings}


@pytest.mark.parametrize(
    ("hz", "amplitude", "ratio", "severity"),
    [(0.8, 0.001, -0.015, "critical"), (0.25, 0.004, -0.02, "critical"), (0.6, 0.05, 0.03, "warning")],
)
def test_damping_is_measured_and_growth_pages(hz, amplitude, ratio, severity):
    (event,) = found(oscillating(30 + max(45, 22 / hz), hz, amplitude, 30, np.inf, ratio)).events
    assert event.measures["damping_ratio"] == pytest.approx(ratio, abs=0.004)
    assert event.severity == severity


def test_one_that_begins_to_grow_after_a_steady_minute_pages_then():
    recording = oscillating(140, 0.9, 0.005, 25)
    growth = np.expm1(0.05 * np.clip(recording.seconds - 90, 0, None))
    recording.frequency += swing(recording.seconds, 0.9, 0.005, 25) * growth
    result = found(recording)
    paged = [
        seconds(finding.event.end_ns) for finding in result.findings if finding.event.severity == "critical"
    ]
    assert 90 < paged[0] < 125
    assert len(result.events) == 1


@pytest.mark.parametrize(("hz", "onset_s"), [(0.46, 25), (0.55, 25), (0.9, 25), (0.92, 26)])
def test_one_that_takes_a_few_cycles_to_build_up_does_not_page(hz, onset_s):
    recording = oscillating(80, hz, 0, 25)
    built_up = -np.expm1(-np.clip(recording.seconds - onset_s, 0, None) * hz / 3)
    recording.frequency += swing(recording.seconds, hz, 0.024, onset_s) * built_up
    result = found(recording)
    assert result.names == ["oscillation"]
    assert "critical" not in {finding.event.severity for finding in result.findings}


def test_a_large_one_is_found_though_it_was_there_from_the_first_sample():
    assert found(oscillating(40, 1.5, 0.01, 0)).names == ["oscillation"]


def test_a_fault_at_its_start_and_its_ringdown_do_not_hide_a_forced_oscillation():
    recording = oscillating(60, 0.5, 0.003, 25)
    recording.voltage[recording.at(25, 25.1)] = 0.4
    recording.frequency += swing(recording.seconds, 0.75, 0.03, 25, damping_ratio=0.08)
    (forced,) = (event for event in found(recording).events if event.state == "truncated")
    assert forced.measures["mode_hz"] == pytest.approx(0.5, abs=0.01)


def test_two_modes_that_beat_are_found():
    recording = oscillating(90, 0.8, 0.006, 25)
    recording.frequency += swing(recording.seconds, 0.97, 0.005, 25)
    (event,) = (event for event in found(recording).events if event.conditions)
    assert event.measures["mode_hz"] == pytest.approx(0.8, abs=0.03)


def test_a_sag_and_a_switching_inside_five_minutes_of_oscillation_are_events_of_their_own():
    recording = oscillating(380, 0.7, 0.02, 40, 340)
    recording.voltage[recording.at(150, 150.3), 0] = 0.6
    recording.current[recording.at(250, 380)] = 1.6
    result = found(recording)
    assert result.names == ["oscillation", "sag", "unknown"]
    assert ["overlaps" in event.trace for event in result.events] == [False, True, True]
    own = [finding for finding in result.findings if finding.event.name == "oscillation"]
    assert list(dict.fromkeys(finding.event.state for finding in own)) == ["open", "capped", "closed"]
    assert seconds(own[-1].event.end_ns) == pytest.approx(340, abs=5)
    capture = [finding.capture for finding in own if finding.capture][-1]
    frequency = capture.values[:, capture.signal.channels.index("freq")]
    hertz = np.fft.rfftfreq(len(frequency) - 1, 1 / capture.signal.sample_rate_hz)
    assert hertz[np.abs(np.fft.rfft(np.diff(frequency))).argmax()] == pytest.approx(0.7, abs=0.01)
    assert np.median(capture.values[:, capture.signal.channels.index("ia_ang")]) == pytest.approx(
        -25, abs=0.1
    )


@pytest.mark.parametrize("period_s", [1.3, 3.0, 7.0])
def test_a_load_that_switches_on_a_timer_is_no_oscillation(period_s):
    recording = Recording(160)
    on = (recording.seconds > 50) & (recording.seconds % period_s < period_s / 2)
    recording.current[on], recording.voltage[on] = 1.1, 0.99
    assert "oscillation" not in found(recording).names


def test_a_sensor_that_turns_noisy_shows_no_oscillation():
    recording, rng = Recording(400), np.random.default_rng(0)
    noisy = recording.at(100, 400)
    recording.frequency[noisy] += rng.normal(0, 0.02, len(recording.frequency[noisy]))
    recording.current[noisy] += rng.normal(0, 0.08, (len(recording.current[noisy]), 1))
    assert not any(event.conditions for event in found(recording).events)


def eventful(seed):
    recording, rng = oscillating(230, 1.1, 0.0005, 100, 160, -0.01, seed=seed), np.random.default_rng(seed)
    recording.frequency += loss(recording.seconds - 40, *[(0.03, 0.018), (0.7, 0.4)][seed % 2])
    recording.voltage[recording.at(140, 140.2), 0] = 0.6
    block = recording.block()
    kept = np.ones(len(recording.seconds), bool)
    for start_s, length_s in zip(rng.uniform([30, 30, 30, 55], 220), (0.3, 1.5, 3, 12), strict=True):
        kept[recording.at(start_s, start_s + length_s)] = False
    return recording.settings(), rows(block, kept)


@pytest.mark.parametrize("seed", range(4))
def test_any_chunking_and_any_restart_give_the_same_slow_findings(seed):
    config, block = eventful(seed)
    whole = run(config, block)
    assert {"frequency_drop", "oscillation"} <= {name for event in whole.events for name in event.conditions}
    assert by_source(in_random_chunks(config, [block], np.random.default_rng(seed))) == by_source(whole)


def test_no_quiet_window_comes_from_a_slow_event_or_from_before_it_was_found():
    recording = oscillating(330, 0.2, 0.015, 130, 230)
    recording.frequency += loss(recording.seconds - 50)
    result = found(recording)
    assert result.names == ["frequency_drop", "oscillation"]
    starts = [seconds(window.start_ns) for window in result.samples]
    assert not [start for start in starts if 46 < start < 63 or 126 < start < 230]
    assert min(starts) < 46 < 230 < max(starts)


def test_an_endless_oscillation_is_ongoing_and_its_state_stays_small():
    recording = oscillating(400, 0.4, 0.01, 30)
    engine, block, ids = Engine(recording.settings()), recording.block(), set()
    for start_s in range(0, 400, 20):
        ids |= {f.event.id for f in engine.feed([rows(block, recording.at(start_s, start_s + 20))]).findings}
    assert engine.sources["elm"].ongoing(engine.params) == list(ids)
    assert len(wire.pack(compacted(engine.sources))) < 40_000


def replayed(data, name, rate, nominal):
    channels, blocks = recorded(data / "streams" / "wide-area" / f"{name}.parquet")
    return run(settings_for(rate, nominal, channels), *blocks), min(block.time_ns[0] for block in blocks)


def test_new_englands_oscillation_is_one_event_at_each_terminal(data):
    result, zero_ns = replayed(data, "new-england", 30, 60)
    events = [event for event in result.events if event.start_ns < zero_ns + 140 * SECOND]
    assert len({event.source for event in events}) == len(events) == 35
    assert [event.measures["mode_hz"] for event in events] == [pytest.approx(1.13, abs=0.01)] * 35
    # When it is first published, an oscillation's end is 2 s behind the newest sample.
    early = {
        f.event.source
        for f in result.findings
        if f.event.conditions and f.event.end_ns <= zero_ns + 73 * SECOND
    }
    assert len(early) >= 18


def test_real_ambient_frequency_raises_nothing(data):
    assert replayed(data, "ambient", 10, 50)[0].events == []


def test_toledos_two_oscillations_are_seen_without_a_mode_and_then_its_blackout(data):
    result, zero_ns = replayed(data, "toledo", 0.5, 50)
    minutes = [(event.name, round((event.start_ns - zero_ns) / SECOND / 60) - 60) for event in result.events]
    assert minutes == [("oscillation", 3), ("oscillation", 19), ("frequency_drop", 33), ("interruption", 33)]
    assert result.events[-1].conditions == ["interruption", "underfrequency"]
    assert not any("mode_hz" in event.measures for event in result.events)
