"""An emergency is critical, and measured rightly, whatever came before it or comes beside it."""

import numpy as np
import pytest

from gridcls.signals.samples import SECOND, Block
from gridcls.stream.detect import lifecycle
from gridcls.stream.detect.disturbance import Stage
from gridcls.stream.detect.engine import Engine
from gridcls.stream.detect.rounds import read_hops
from tests.grids import Recording, found, rows, run, seconds, with_sag
from tests.scenes import play

both_kinds = pytest.mark.parametrize("kind", ["phasor", "waveform"])


def recording_of(kind, length_s, **options):
    return Recording(length_s, kind, 30 if kind == "phasor" else 960, **options)


def messages(recording, block=None):
    """Each event as it is published, with the second of data in which that happens."""
    engine, block = Engine(recording.settings()), block or recording.block()
    return [
        (second + 1, finding.event)
        for second in range(round(recording.seconds[-1]))
        for finding in engine.feed([rows(block, recording.at(second, second + 1))]).findings
    ]


def depths(result):
    return [(event.name, round(event.measures["residual_pu"], 2)) for event in result.events]


def test_every_stage_can_be_reached_and_leads_to_an_end():
    pairs = {(stage, after) for (stage, _), (after, _) in lifecycle.TRANSITIONS.items() if stage is not after}
    assert {after for _, after in pairs} == set(Stage) - {Stage.PENDING}
    assert {stage for stage, _ in pairs} == set(Stage) - {Stage.DONE}


@both_kinds
@pytest.mark.parametrize(("dip_pu", "dip_s"), [(0.85, 0.1), (0.75, 30)], ids=["a short dip", "a lasting sag"])
def test_a_dip_does_not_hide_a_frequency_emergency(kind, dip_pu, dip_s):
    recording = recording_of(kind, 50)
    recording.frequency[recording.at(10, 40)] = 58.2
    recording.voltage[recording.at(10, 10 + dip_s)] = dip_pu
    at_s, event = next((at_s, e) for at_s, e in messages(recording) if e.severity == "critical")
    assert (at_s <= 14, event.name, event.conditions[0]) == (True, "underfrequency", "underfrequency")
    events = found(recording).events
    assert {"sag", "underfrequency"} <= {name for event in events for name in event.conditions}
    assert min(e.measures.get("frequency_hz", 60) for e in events) == pytest.approx(58.2, abs=0.02)


def test_a_fault_within_a_frequency_emergency_is_its_own_event_and_does_not_end_it():
    recording = Recording(60)
    recording.frequency[:] = np.interp(recording.seconds, [8, 12, 37.5, 41.5], [60, 58.8, 58.8, 60])
    recording.voltage[recording.at(20, 20.2), 0] = 0.6
    slow, fault = found(recording).events
    assert (slow.name, slow.state, round(seconds(slow.end_ns))) == ("underfrequency", "closed", 40)
    assert (fault.conditions, seconds(fault.start_ns)) == (["sag"], 20)


def test_a_frequency_emergency_shows_through_missing_frames_and_after_a_line_returns():
    recording = Recording(200)
    recording.voltage[recording.at(10, 150)] = 0.001
    recording.frequency[recording.at(150, 170)] = 58.5
    block = recording.block()
    block.values[::5, 12] = np.nan
    at_s = next(at_s for at_s, event in messages(recording, block) if "underfrequency" in event.conditions)
    assert at_s <= 155


@both_kinds
def test_a_sag_that_deepens_is_published_again_at_once(kind):
    recording = recording_of(kind, 60)
    recording.voltage[recording.at(10, 50)] = 0.85
    recording.voltage[recording.at(28, 50)] = 0.25
    told = messages(recording)
    assert len({event.id for _, event in told}) == 1
    assert [(e.state, e.severity, round(e.measures["residual_pu"], 2)) for _, e in told] == [
        ("open", "info", 0.85),
        ("open", "critical", 0.25),
        ("closed", "critical", 0.25),
    ]
    assert told[1][0] <= 29


@pytest.mark.parametrize(("before", "after", "name"), [(0.52, 0.48, "sag"), (0.105, 0.095, "interruption")])
@pytest.mark.parametrize("cut", ["capped", "by a gap"])
def test_a_condition_that_stands_is_published_again_when_it_passes_a_limit(before, after, name, cut):
    recording = Recording(170)
    recording.voltage[recording.at(10, 150)], recording.voltage[recording.at(150, 170)] = before, after
    block = recording.block()
    if cut == "by a gap":
        block.values[recording.at(30, 40)] = np.nan
    at_s, event = next(
        told for told in messages(recording, block) if (told[1].lowest_pu or 1) < before - 0.005
    )
    assert (at_s, event.name, event.severity) == (151, name, "critical")


@pytest.mark.parametrize(
    ("step_s", "lost", "level", "name"),
    [(5, (20.5, 23.5), 0.001, "interruption"), (1, (20.3, 20.5), 0.4, "sag"), (60, (21, 21.2), 0.4, "sag")],
    ids=["five seconds", "a leap second", "a minute"],
)
@pytest.mark.parametrize("noise", [0.0005, 0])
@both_kinds
def test_what_happens_in_seconds_that_a_clock_repeats_is_found(kind, noise, step_s, lost, level, name):
    recording = recording_of(kind, 40)
    recording.noise = noise
    recording.voltage[recording.at(*lost)] = level
    block = recording.block()
    block.time_ns[recording.at(20, 40)] -= step_s * SECOND
    result = run(recording.settings(), block)
    assert ([(e.name, e.severity) for e in result.events], result.problems["clock_jump"]) == (
        [(name, "critical")],
        1,
    )


def test_rows_that_share_a_whole_second_are_no_step_of_the_clock():
    recording = Recording(20)
    block = recording.block()
    block.time_ns = block.time_ns // SECOND * SECOND
    assert "clock_jump" not in run(recording.settings(), block).problems


@both_kinds
@pytest.mark.parametrize(
    ("change_s", "before", "after"),
    [
        (2, 0.45, 1),
        (2, 0.85, 1),
        (2, 1.3, 1),
        (100, 1, 3**0.5),
        (100, 1, 3**-0.5),
        (100, 1, 1e-3),
        (100, 1, 1e3),
    ],
    ids=["starts deep", "starts low", "starts high", "ratio up", "ratio down", "to kV", "to V"],
)
def test_a_wrong_reference_heals_and_is_a_data_problem(kind, change_s, before, after):
    recording, healed_s = recording_of(kind, change_s + 330), change_s + 300
    recording.voltage[recording.at(healed_s, healed_s + 0.3), 0] = 0.6
    recording.voltage[recording.at(healed_s + 10, healed_s + 12)] = 0.002
    block, voltages = recording.block(), slice(0, 6, 2) if kind == "phasor" else slice(3)
    block.values[recording.at(0, change_s), voltages] *= before
    block.values[recording.at(change_s, 1000), voltages] *= after
    result = run(recording.settings(), block)
    result.findings = [f for f in result.findings if seconds(f.event.end_ns) > healed_s - 100]
    assert (depths(result), result.problems) == (
        [("sag", 0.6), ("interruption", 0)],
        {"reference_changed": 1},
    )


@pytest.mark.parametrize("sinking_s", [300, 1500])
def test_a_sag_that_sinks_past_the_level_of_a_ratio_change_is_not_taken_for_one(sinking_s):
    recording = Recording(sinking_s + 30)
    recording.voltage[:] = np.interp(recording.seconds, [10, 10.1, sinking_s], [1, 0.7, 0.45])[:, None]
    result = found(recording)
    assert (min(depth for _, depth in depths(result)), result.problems) == (0.45, {})


@pytest.mark.parametrize("phases", [[0], [0, 1, 2]])
def test_a_collapse_in_steps_of_root_three_is_not_followed_down(phases):
    recording = Recording(400)
    recording.voltage[recording.at(60, 160), phases], recording.voltage[recording.at(160, 400), phases] = (
        0.58,
        0.33,
    )
    recording.current[recording.at(60, 400)] = 1.5 if len(phases) > 1 else 1
    assert min(depth for _, depth in depths(found(recording))) == 0.33


@pytest.mark.parametrize("cause", ["load rejection", "earth fault beside a single-phase device"])
def test_a_real_overvoltage_is_a_swell(cause):
    recording = Recording(90)
    recording.voltage[recording.at(30, 60)] = 1.7
    recording.current[recording.at(30, 90)] = 0.02 if cause == "load rejection" else 1
    block = recording.block()
    block.values[:, 2:6] *= 1 if cause == "load rejection" else np.nan
    result = run(recording.settings(), block)
    assert (depths(result), result.events[0].measures["duration_s"]) == ([("swell", 1.7)], 30)


def test_a_line_that_flickers_from_the_start_is_watched():
    recording = Recording(60)
    recording.voltage *= 1 + 0.05 * np.sin(2 * np.pi * 8.8 * recording.seconds)[:, None]
    recording.voltage[recording.at(40, 45)] = 0
    assert "interruption" in found(recording).names


@both_kinds
@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ([(0, 0), (2, 0.91), (8, 0)], [("interruption", 0)]),
        ([(0, 0), (2, 0.3)], [("sag", 0.3)]),
        ([(0, (0.05, 1, 1)), (2, 1)], [("sag", 0.05)]),
        ([(0, 0), (2, (0.02, 1, 1))], [("sag", 0.02)]),
    ],
    ids=["low, then lost", "onto a fault", "faulted from the start", "one pole open"],
)
def test_a_set_reference_hides_nothing_at_the_start(kind, levels, expected):
    recording = recording_of(kind, 12)
    for start_s, level in levels:
        recording.voltage[recording.at(start_s, 12)] = level
    assert depths(found(recording, sources={"elm": {"base_voltage": 7967}})) == expected


def test_a_second_blackout_after_a_partial_recovery_is_a_second_event():
    recording = Recording(120)
    for start_s, level in ((30, 0), (33, 0.91), (100, 0)):
        recording.voltage[recording.at(start_s, 120)] = level
    assert [(e.name, seconds(e.start_ns)) for e in found(recording).events] == [
        ("interruption", 30),
        ("interruption", 100),
    ]


def test_a_short_gap_does_not_shorten_a_blackout():
    recording = Recording(100)
    recording.voltage[recording.at(30, 90)] = 0
    block = recording.block()
    (event,) = run(
        recording.settings(), rows(block, recording.at(0, 31)), rows(block, recording.at(33, 100))
    ).events
    assert (event.state, seconds(event.end_ns), event.measures["duration_s"]) == ("closed", 90, 58)


def test_one_zero_is_bad_data_at_any_rate():
    recording = Recording(100, rate=0.5)
    block = recording.block()
    block.values[25, 2] = 0
    assert run(recording.settings(window={"length_s": 16}), block).events == []


def test_a_unit_that_changes_during_a_blackout_heals_as_soon_as_the_line_is_back():
    recording = Recording(40)
    recording.voltage[recording.at(5, 20)], recording.voltage[recording.at(24, 24.3)] = 0.001, 0.25
    recording.voltage[recording.at(5, 19)] = 0.06
    block = recording.block()
    block.values[recording.at(19, 40), 0:6:2] *= 1000
    assert depths(run(recording.settings(), block))[-1] == ("sag", 0.25)


def test_a_rise_that_no_grid_could_hold_is_no_event():
    recording = Recording(60)
    recording.voltage[recording.at(20, 60)] *= 3**0.5
    recording.voltage[recording.at(24, 24.2)] *= 0.45
    assert depths(found(recording)) == [("sag", 0.45)]


def test_a_reference_that_rose_for_a_moment_of_garbage_comes_back():
    recording = Recording(60)
    recording.voltage[recording.at(20, 22)] = 3
    recording.voltage[recording.at(40, 40.2)] = 0.6
    assert depths(found(recording)) == [("sag", 0.6)]


@pytest.mark.parametrize(
    ("levels", "current"),
    [((0.001,) * 3, 0), ((0.01,) * 3, 0), ((0.01,) * 3, 1), ((0.3,) * 3, 1), ((0.05, 1.73, 1.73), 1)],
    ids=["dead at a thousandth", "induced", "blown fuses", "collapsed", "earth fault"],
)
def test_a_line_that_is_really_down_stays_down(levels, current):
    recording = Recording(1000)
    recording.noise = 0.000005
    recording.voltage[recording.at(60, 900)], recording.current[recording.at(60, 900)] = levels, current
    result = found(recording)
    ((event,), problems) = result.events, result.problems
    assert (event.severity, event.measures["duration_s"], seconds(event.end_ns), problems) == (
        "critical",
        840,
        900,
        {},
    )


def test_after_a_day_away_the_new_level_is_the_reference():
    recording = Recording(120)
    recording.voltage[recording.at(0, 60)], recording.voltage[recording.at(60, 120)] = 0.92, 1.04
    recording.voltage[recording.at(90, 90.3), 1] *= 0.6
    block = recording.block()
    block.time_ns[recording.at(60, 120)] += 86_400 * SECOND
    assert depths(run(recording.settings(), block)) == [("sag", 0.6)]


def test_after_a_day_away_a_dead_line_is_an_interruption():
    recording = Recording(80)
    recording.voltage[recording.at(60, 80)] = 0.001
    block = recording.block()
    block.time_ns[recording.at(60, 80)] += 86_400 * SECOND
    assert run(recording.settings(), block).names == ["interruption"]


def test_one_wild_frame_does_not_move_the_reference():
    recording = Recording(30)
    recording.voltage[300], recording.voltage[301:391] = 2.6, 0.3
    assert depths(found(recording)) == [("sag", 0.3)]


@pytest.mark.parametrize("fall_s", [60, 180, 400, 600, 1000, 3000])
def test_a_slow_fall_has_its_true_depth(fall_s):
    recording = Recording(fall_s + 90)
    recording.voltage[:] = np.interp(recording.seconds, [60, 60 + fall_s], [1, 0.4])[:, None]
    events = found(recording).events
    assert min(event.measures["residual_pu"] for event in events) == pytest.approx(0.4, abs=0.01)
    assert "critical" in {event.severity for event in events}


@pytest.mark.parametrize(("level", "name"), [(0.85, "undervoltage"), (1.15, "overvoltage")])
@pytest.mark.parametrize("creep_s", [600, 3600])
def test_a_voltage_that_creeps_out_of_its_limits_is_an_event_and_hides_no_fault(creep_s, level, name):
    recording = Recording(creep_s + 120)
    recording.voltage[:] = np.interp(recording.seconds, [30, 30 + creep_s], [1, level])[:, None]
    recording.voltage[recording.at(creep_s + 100, creep_s + 100.2), 0] = 0.45
    slow, fault = found(recording).events
    assert (slow.conditions, slow.measures["residual_pu"]) == ([name], pytest.approx(level, abs=0.01))
    assert (fault.name, fault.measures["residual_pu"]) == ("sag", pytest.approx(0.45, abs=0.01))


def test_a_line_whose_pmu_reports_exact_zeros_is_dead_for_its_true_length():
    recording = Recording(200)
    block = recording.block()
    block.values[recording.at(10, 170), :13] = [0] * 12 + [60]
    result = run(recording.settings(), block)
    (event,) = result.events
    assert (event.measures["duration_s"], event.measures["category"]) == (160, "sustained interruption")
    assert (seconds(event.start_ns), seconds(event.end_ns), result.problems) == (10, 170, {})


@pytest.mark.parametrize(
    ("columns", "frames"), [([2], 1), ([2], 20), ([6], 1), ([0, 2, 4], 2), (list(range(12)), 1)]
)
def test_a_magnitude_that_is_exactly_zero_for_a_moment_is_bad_data(columns, frames):
    recording = Recording(30)
    block = recording.block()
    block.values[300 : 300 + frames, columns] = 0
    result = run(recording.settings(), block)
    assert (result.events, result.problems) == ([], {"zero_value": frames})


@pytest.mark.parametrize(("length_s", "fault_current"), [(0.2, 8), (3, 1)], ids=["a fault", "a lost phase"])
def test_an_exact_zero_that_lasts_or_moves_the_rest_is_real(length_s, fault_current):
    recording = Recording(30)
    recording.current[recording.at(10, 10 + length_s), 1] = fault_current
    block = recording.block()
    block.values[recording.at(10, 10 + length_s), 2] = 0
    (event,) = run(recording.settings(), block).events
    assert (event.severity, event.measures["duration_s"]) == ("critical", pytest.approx(length_s))


@pytest.mark.parametrize("phases", [[1], [0, 1, 2]])
def test_a_record_with_a_cycle_and_a_half_before_its_fault_shows_the_sag(phases):
    recording = Recording(0.5, "waveform")
    recording.voltage[recording.at(0.025, 0.125), phases] = 0.45
    assert depths(found(recording, signal={"triggered": True})) == [("sag", 0.45)]


@both_kinds
@pytest.mark.parametrize(
    ("levels", "expected"),
    [((1, 0.6, 1), [("sag", 0.6)]), ((0.02, 1, 1), [("sag", 0.02)]), ((1, 0, 0), []), ((1, 0.95, 1.04), [])],
    ids=["one low", "one lost", "two not wired", "unbalanced"],
)
def test_data_that_begins_in_a_fault_is_judged_by_the_other_phases(kind, levels, expected):
    recording = recording_of(kind, 6)
    recording.voltage[:] = levels
    assert depths(found(recording)) == expected


@pytest.mark.parametrize("stat", [0x1000, 0x01C0], ids=["sorted by arrival", "time unknown"])
def test_angles_without_a_good_time_are_masked(stat):
    recording = Recording(30)
    block = recording.block()
    block.values[300:330, 13] = stat
    block.values[300:330, 7:12:2] += 40
    result = run(recording.settings(), block)
    assert (result.events, result.problems) == ([], {"sync_lost": 30})


@pytest.mark.parametrize(
    ("columns", "from_s", "blind_to"),
    [
        ([0, 2, 4], 10, ["voltage"]),
        ([0, 2, 4], 0, ["voltage"]),
        ([2], 10, ["vb"]),
        ([12], 10, ["frequency"]),
        ([2, 4, 12], 0, []),
    ],
    ids=["voltages lost", "never any", "one phase lost", "frequency lost", "a single-phase device"],
)
def test_a_quantity_that_cannot_be_seen_is_named_until_it_is_back(columns, from_s, blind_to):
    recording = Recording(40)
    block, engine = recording.block(), Engine(recording.settings())
    block.values[recording.at(from_s, 30), columns] = np.nan
    for span, expected in ((recording.at(0, 30), blind_to), (recording.at(30, 40), [])):
        engine.feed([rows(block, span)])
        assert engine.sources["elm"].health.blind_to == expected


def test_rows_far_apart_are_read_a_share_at_a_time(monkeypatch):
    recording = with_sag(400, 390, 400, 0.3)
    config = recording.settings(sources={"elm": {"sample_rate_hz": 30}})
    block, engine, held = recording.block(), Engine(config), []
    sparse = Block("elm", block.time_ns[0] + np.arange(12_000) * SECOND, block.values)
    monkeypatch.setattr(
        "gridcls.stream.detect.engine.read_hops",
        lambda hops, *more: held.append(len(hops)) or read_hops(hops, *more),
    )
    assert engine.feed([sparse]).findings[0].event.severity == "critical"
    assert len(held) > 1 and max(held) < 11_000


@pytest.mark.parametrize("first", range(0, 300, 100))
def test_every_emergency_among_nuisances_is_critical_within_five_seconds(first):
    outcomes = {seed: play(seed) for seed in range(first, first + 100)}
    assert {seed: own for seed, own in outcomes.items() if any("FAILED" in name for name in own)} == {}
    assert sum(own["heard"] for own in outcomes.values()) > 60


def test_a_frequency_emergency_that_a_returning_voltage_shows_begins_after_the_outage():
    """Were they to overlap, the hub would take it for the outage found again, and store it in its place."""
    recording = Recording(160)
    recording.voltage[recording.at(10, 150)], recording.current[recording.at(10, 150)] = 0.002, 0
    recording.voltage[recording.at(149.97, 150)] = 0.7
    recording.frequency[recording.at(149, 156)] = 58.5
    outage, low = found(recording).events
    assert (outage.name, low.name) == ("interruption", "underfrequency")
    assert outage.end_ns <= low.start_ns
