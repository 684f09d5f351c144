"""What the currents and contacts tell of a fault, and what is no fault."""

from dataclasses import asdict

import numpy as np
import pytest

from gridcls.config.load import validate
from gridcls.signals.faults import Faults
from gridcls.signals.samples import SECOND
from gridcls.signals.simulator.fleet import Fleet
from gridcls.stream.detect.engine import Engine
from tests.feeders import BALANCED, SOURCE, Feeder
from tests.grids import rows, run, seconds
from tests.stream.detect.test_engine import by_source, in_random_chunks

HALF_CYCLE_S = 1 / 120
KINDS = ["AG", "BG", "CG", "AB", "BC", "CA", "ABG", "BCG", "CAG", "ABC"]
with_and_without_contacts = pytest.mark.parametrize("contacts", [False, True], ids=["currents", "contacts"])


def sequence(event):
    return tuple(event.measures[name] for name in ("trips", "recloses", "lockout"))


def told(settings, block, step_s=0.1):
    """Each message, with the second of data in which it is published."""
    engine, step = Engine(settings), round(step_s * settings.signal.sample_rate_hz)
    return [
        (seconds(block.time_ns[first]) + step_s, finding.event)
        for first in range(0, len(block.time_ns), step)
        for finding in engine.feed([rows(block, slice(first, first + step))]).findings
    ]


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("per_cycle", [16, 81.92])
def test_a_fault_has_its_phases_and_its_clearing_time(name, per_cycle):
    feeder = Feeder(per_cycle=per_cycle, off_hz=-0.1, seed=KINDS.index(name))
    cleared_s = feeder.fault(name, 0.1, 0.17)
    feeder.open(cleared_s)
    (event,) = feeder.events()
    assert (event.conditions, event.measures["fault_phases"], sequence(event)) == (
        ["sag"],
        name,
        (1, 0, False),
    )
    assert event.measures["clearing_s"] == pytest.approx(cleared_s - 0.1, abs=HALF_CYCLE_S)


def test_the_fault_current_is_the_largest_rms_of_a_cycle():
    feeder = Feeder()
    feeder.fault("AG", 0.1, 0.2)
    settings, block = feeder.record()
    largest = max(np.sqrt(np.mean(block.values[at : at + 32, 3] ** 2)) for at in range(0, 1100, 16))
    assert run(settings, block).events[0].measures["fault_current"] == pytest.approx(largest, rel=1e-3)


@pytest.mark.parametrize("name", ["AG", "BC", "BCG", "ABC"])
@pytest.mark.parametrize("trouble", ["saturated", "reversed", "one reversed", "ACB", "no voltage", "no load"])
def test_the_wiring_and_the_cts_do_not_change_the_answer(name, trouble):
    feeder = Feeder(load=trouble != "no load")
    cleared_s = feeder.fault(name, 0.1, 0.25)
    if trouble == "saturated":
        feeder.saturate(25)
    elif trouble == "ACB":
        feeder.volts, feeder.amperes = feeder.volts[:, [0, 2, 1]], feeder.amperes[:, [0, 2, 1]]
    feeder.amperes *= {"reversed": -1, "one reversed": [1, -1, 1]}.get(trouble, 1)
    feeder.volts *= trouble != "no voltage"
    (event,) = feeder.events()
    assert event.measures["fault_phases"] == name
    assert event.measures["clearing_s"] == pytest.approx(cleared_s - 0.1, abs=HALF_CYCLE_S)


@pytest.mark.parametrize(("first", "then"), [("AG", "ABG"), ("BC", "BCG"), ("CG", "ABC")])
def test_a_fault_that_spreads_is_named_for_what_it_became(first, then):
    feeder = Feeder()
    cleared_s = feeder.fault(then, feeder.fault(first, 0.1, 0.16), 0.26)
    (event,) = feeder.events()
    assert event.measures["fault_phases"] == then
    assert event.measures["clearing_s"] == pytest.approx(cleared_s - 0.1, abs=HALF_CYCLE_S)


@with_and_without_contacts
def test_a_fault_that_another_breaker_clears_is_no_trip(contacts):
    feeder = Feeder()
    feeder.load *= np.where(feeder.between(0.2), 0.6, 1)[:, None]
    feeder.amperes = feeder.load.copy()
    feeder.fault("BG", 0.1, 0.19, times=8)
    (event,) = feeder.events(contacts=contacts)
    assert (event.measures["fault_phases"], sequence(event)) == ("BG", (0, 0, False))


@pytest.mark.parametrize("first_slot", range(0, 32, 5))
def test_one_cycle_before_the_fault_is_enough(first_slot):
    feeder = Feeder()
    feeder.fault("ABC", 1 / 60, 0.1)
    (event,) = feeder.events(first_slot=first_slot)
    assert (event.measures["fault_phases"], event.measures["residual_pu"]) == (
        "ABC",
        pytest.approx(0.5, abs=0.01),
    )


@with_and_without_contacts
@pytest.mark.parametrize("poles", [(0, 1, 2), (0,)], ids=["three poles", "one pole"])
def test_a_good_reclose_seen_through_line_side_vts_is_no_blackout(contacts, poles):
    feeder = Feeder(1.2)
    cleared_s = feeder.fault("AG", 0.1, 0.18, times=12)
    feeder.open(cleared_s, 0.8, poles, line_side=True)
    result = run(*feeder.record(contacts))
    assert {(tuple(f.event.conditions), f.event.severity) for f in result.findings} == {(("sag",), "info")}
    (event,) = result.events
    assert (event.measures["phases"], sequence(event)) == (["a"], (1, 1, False))
    assert event.measures["duration_s"] == pytest.approx(cleared_s - 0.1, abs=2 * HALF_CYCLE_S)


@pytest.mark.parametrize("kind", ["waveform", "phasor"])
@pytest.mark.parametrize("story", ["stays dead", "lockout", "lockout, bus VTs", "no fault"])
def test_a_line_that_is_lost_pages_within_five_seconds(kind, story):
    feeder = Feeder(9.5, per_cycle=16)
    lost_s = 3.0 if story == "no fault" else feeder.fault("AG", 3, 3.1, times=12)
    if story.startswith("lockout"):
        feeder.open(lost_s, 3.6, line_side="bus" not in story)
        lost_s = feeder.fault("AG", 3.6, 3.7, times=12)
    feeder.open(lost_s, 4.0 if story == "no fault" else np.inf, line_side="bus" not in story)
    messages = told(*(feeder.pmu(30) if kind == "phasor" else feeder.record()))
    at_s, event = next(message for message in messages if message[1].severity == "critical")
    assert at_s <= lost_s + 5
    assert ("interruption" in event.conditions) == ("bus" not in story)
    if story.startswith("lockout"):
        assert sequence(messages[-1][1]) == (2, 1, True)


def test_a_record_that_ends_on_a_dead_line_is_an_interruption():
    feeder = Feeder()
    feeder.open(feeder.fault("AG", 0.1, 0.18, times=12), line_side=True)
    (event,) = feeder.events()
    assert (event.name, event.severity, event.measures["fault_phases"]) == ("interruption", "critical", "AG")


@pytest.mark.parametrize(("closed_s", "name"), [(0.4, "sag"), (np.inf, "interruption")])
def test_exact_zeros_that_begin_with_a_trip_are_a_dead_line(closed_s, name):
    feeder = Feeder()
    cleared_s = feeder.fault("AG", 0.1, 0.18, times=12)
    feeder.open(cleared_s, closed_s)
    settings, block = feeder.record(contacts=True)
    block.values[feeder.between(cleared_s, closed_s), :6] = 0
    result = run(settings, block)
    assert (result.names, result.problems) == ([name], {})
    assert by_source(in_random_chunks(settings, [block], np.random.default_rng(2))) == by_source(result)


def test_a_deep_sag_on_the_closed_poles_is_not_excused_by_a_reclose():
    feeder = Feeder(1.2)
    feeder.open(feeder.fault("AG", 0.1, 0.18, times=12), 0.8, poles=(0,), line_side=True)
    feeder.volts[feeder.between(0.4, 0.5), 1] *= 0.3
    assert "critical" in {event.severity for event in feeder.events()}


@with_and_without_contacts
def test_each_shot_is_an_event_and_the_last_tells_of_the_lockout(contacts):
    feeder = Feeder(1.3)
    feeder.open(feeder.fault("CG", 0.1, 0.18, times=12), 0.7)
    feeder.open(feeder.fault("CG", 0.7, 0.78, times=12))
    assert [
        (e.measures["fault_phases"], e.severity, sequence(e)) for e in feeder.events(contacts=contacts)
    ] == [
        ("CG", "info", (1, 0, False)),
        ("CG", "critical", (2, 1, True)),
    ]


def test_a_line_that_is_closed_onto_a_fault_shows_it():
    feeder = Feeder(1, per_cycle=16)
    feeder.open(0, 0.3, line_side=True)
    cleared_s = feeder.fault("AG", 0.3, 0.38)
    feeder.open(cleared_s, line_side=True)
    (event,) = feeder.events()
    assert (event.name, event.measures["fault_phases"], sequence(event)) == (
        "interruption",
        "AG",
        (1, 0, False),
    )
    assert event.measures["clearing_s"] == pytest.approx(cleared_s - 0.3, abs=HALF_CYCLE_S)


def test_a_trip_without_a_fault_is_an_event_with_no_phases():
    feeder = Feeder(load=0)
    feeder.open(0.3)
    (event,) = feeder.events(contacts=True)
    assert (sequence(event), "fault_phases" in event.measures) == ((1, 0, False), False)


@pytest.mark.parametrize("rate", [30, 120])
@pytest.mark.parametrize("name", ["BG", "CA", "ABG", "ABC"])
def test_phasors_measure_a_fault_to_within_a_frame_or_two(name, rate):
    feeder = Feeder(4, per_cycle=16)
    cleared_s = feeder.fault(name, 2.5, 2.65, times=15)
    feeder.open(cleared_s, 3.4, line_side=True)
    (event,) = run(*feeder.pmu(rate)).events
    assert (event.conditions, event.measures["fault_phases"], sequence(event)) == (
        ["sag"],
        name,
        (1, 1, False),
    )
    assert event.measures["clearing_s"] == pytest.approx(cleared_s - 2.5, abs=1 / rate + HALF_CYCLE_S)


@pytest.mark.parametrize("kind", ["waveform", "phasor"])
@pytest.mark.parametrize("cause", ["load on and off", "one-phase load", "motor", "inrush", "upstream sag"])
def test_loads_motors_and_transformers_are_no_faults(kind, cause):
    feeder = Feeder(5, per_cycle=16)
    since_s = np.maximum(feeder.seconds - 2.5, 0)[:, None]
    if cause == "motor":
        feeder.draw(-6j * BALANCED, 6j * SOURCE * BALANCED, 2.5, 3.5)
    elif cause == "inrush":
        flux = feeder.wave(-1j * BALANCED) * [1, -1, 1] + [0.7, 0.3, -0.2] * np.exp(-since_s / 0.4)
        feeder.amperes += 14 * (flux - 1).clip(0) * [1, -1, 1] * (since_s > 0)
        feeder.volts *= 1 - 0.13 * np.exp(-since_s / 0.4) * (since_s > 0)
    elif cause == "upstream sag":
        feeder.volts[feeder.between(2.5, 2.6)] *= 0.5
        feeder.amperes *= 1 + 2 * feeder.between(2.6, 2.8)[:, None]
    else:
        added = 3 * BALANCED * ([1, 0, 0] if cause == "one-phase load" else 1)
        feeder.draw(added, -SOURCE * added, 2.5, 2.7)
    events = run(*(feeder.pmu() if kind == "phasor" else feeder.record())).events
    assert events
    assert not any({"fault_phases", "trips"} & {*event.measures} for event in events)


@pytest.mark.parametrize("voltage", [1, 0], ids=["with voltage", "unconnected"])
@pytest.mark.parametrize("start_s", [1 / 60, 0.3])
def test_a_current_is_watched_from_the_second_cycle(voltage, start_s):
    feeder = Feeder()
    feeder.volts *= voltage
    feeder.amperes[feeder.between(start_s)] *= 1.5
    (event,) = feeder.events()
    assert seconds(event.start_ns) == pytest.approx(start_s, abs=HALF_CYCLE_S * 1.01)


def test_a_disturbance_in_the_first_cycles_is_not_learnt_as_noise():
    feeder = Feeder()
    feeder.amperes[feeder.between(0.02, 0.07)] *= 3
    feeder.amperes[feeder.between(0.4)] *= 0.5
    assert [round(seconds(event.start_ns), 1) for event in feeder.events()] == [0, 0.4]


def test_the_last_count_of_idle_inputs_is_no_event():
    settings, block = Feeder(2).record()
    block.values[:, 3:] = np.random.default_rng(0).random((len(block.values), 3)) < 0.001
    assert run(settings, block).events == []


@pytest.mark.parametrize("seed", range(4))
def test_chunking_and_restarts_change_no_measure(seed):
    feeder = Feeder(1.5, seed=seed)
    feeder.volts[40, 1] += 0.4
    feeder.open(feeder.fault("BC", 0.3, 0.38), 0.7, line_side=seed % 2)
    feeder.open(feeder.fault("BCG", 0.7, 0.78), line_side=seed % 2)
    settings, block = feeder.record(contacts=seed > 1)
    whole = run(settings, block)
    assert (whole.names[0], sequence(whole.events[-1])) == ("transient", (2, 1, True))
    assert by_source(in_random_chunks(settings, [block], np.random.default_rng(seed))) == by_source(whole)


def test_currents_are_no_longer_followed_once_a_fault_is_well_over(monkeypatch):
    fleet, ends, read = Fleet(sources=1, interval_s=None), [], Faults.read
    monkeypatch.setattr(Faults, "read", lambda own, end, *rest: ends.append(end) or read(own, end, *rest))
    fleet.inject("fault_lg", fleet.start_ns + 8 * SECOND, severity=1)
    engine = Engine(validate({"signal": asdict(fleet.signal), "model": {"base": False}}))
    assert "fault_current" in engine.feed(fleet.blocks(14, 14)).findings[-1].event.measures
    # Only to read the load again, twice a second.
    assert sum(end > ends[0] + 45 for end in ends) <= 4
