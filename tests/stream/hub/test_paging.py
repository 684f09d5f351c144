"""What pages, what gives a ticket and what alerts as blind, from messages to metrics on a pretended clock."""

import json
import time

import numpy as np
import pytest

from gridcls.reports import status
from gridcls.signals.samples import SECOND, Block
from gridcls.store import sources
from gridcls.stream.worker.partition import FORGET_AFTER_S
from tests.grids import Recording, rows, with_sag
from tests.stream.hub.monitor import EPOCH_S, blackout


def test_an_event_that_gets_worse_is_published_again_and_pages(monitor):
    recording, grid = with_sag(60, 10, 60, 0.85), monitor()
    recording.voltage[recording.at(28, 60), 0] = 0.25
    grid.live([recording.block()], 40)
    bodies = [json.loads(body) for (body,) in grid.store.rows("SELECT body FROM outbox")]
    assert [(b["severity"], round(b["residual_pu"], 2)) for b in bodies] == [
        ("info", 0.85),
        ("critical", 0.25),
    ]
    assert [at_s for *_, at_s in grid.pages] == [29]


@pytest.mark.parametrize("first", ["sag", "blackout"])
@pytest.mark.parametrize(("grouping", "incidents"), [({"join_gap_s": 30}, 1), ({}, 2)])
def test_a_blackout_that_follows_a_page_is_one_more_page(monitor, first, grouping, incidents):
    recording, grid = with_sag(270, 10, 10.3, 0.3), monitor(incidents=grouping)
    if first == "blackout":
        recording.voltage[recording.at(10, 10.3)] = 0
    for at_s in range(30, 250, 20):
        recording.voltage[recording.at(at_s, at_s + 0.2), 1] = 0.85
    others = [blackout(270, 250 + late_s, 270, name) for late_s, name in enumerate(["ash", "oak", "yew"])]
    grid.live([recording.block(), *others], 270, step_s=2)
    assert grid.paged == [("sag" if first == "sag" else "interruption", "elm"), ("interruption", "ash")]
    assert len({event.incident for event in grid.events if event.severity == "critical"}) == incidents


def test_recloses_and_the_dips_of_one_frequency_emergency_are_one_page_each(monitor):
    reclosing, slow = Recording(120), Recording(120, source="oak")
    for start_s in (10, 18, 30):
        reclosing.voltage[reclosing.at(start_s, start_s + 2)] = 0
    slow.frequency[:] = np.interp(slow.seconds, [8, 12, 106, 110], [60, 58.8, 58.8, 60])
    for start_s in (50, 95):
        slow.voltage[slow.at(start_s, start_s + 0.2)] = 0.85
    grid = monitor(sources={"oak": {"area": "south"}})
    grid.live([reclosing.block(), slow.block()], 120, step_s=2)
    assert sorted(grid.paged) == [("interruption", "elm"), ("underfrequency", "oak")]
    assert [event.name for event in grid.events if event.source == "oak"] == ["underfrequency", "sag", "sag"]


@pytest.mark.parametrize(("slow_s", "stamp_slow_s"), [(0, 360), (0, None), (360, 360), (360, None), (360, 0)])
@pytest.mark.parametrize("at_s", [2, 30])
def test_live_data_pages_however_slow_its_clocks_are(monitor, slow_s, stamp_slow_s, at_s):
    grid, slow, healthy = monitor(), blackout(70, at_s, at_s + 1), blackout(70, 60, 61, "oak")
    for second in range(70):
        grid.now += 1
        grid.send(rows(healthy, slice(30 * second, 30 * second + 30)))
        grid.send(rows(slow, slice(30 * second, 30 * second + 30)), slow_s, stamp_slow_s)
        grid.turn()
    assert grid.paged == [("interruption", "elm"), ("interruption", "oak")]
    assert ([event.backlog for event in grid.events], grid.most_missed) == ([False, False], 0)


def test_a_slow_clock_that_sends_in_batches_pages(monitor):
    grid, block = monitor(), blackout(120, 70, 71)
    for second in range(120):
        grid.now = second // 30 * 30 + 30 + second % 30 / 100
        grid.send(rows(block, slice(30 * second, 30 * second + 30)), 3600, 3600)
        grid.turn()
        if second % 30 == 29:
            grid.now += 28
            grid.turn()
    assert grid.paged == [("interruption", "elm")]


@pytest.mark.parametrize("stamp_slow_s", [0, 3600])
def test_the_first_record_of_a_recorder_with_a_slow_clock_pages(monitor, stamp_slow_s):
    grid = monitor(signal={"triggered": True})
    grid.live([], 10)
    grid.send(blackout(10, 3, 10), 3600, stamp_slow_s)
    grid.live([], 60)
    assert (grid.paged, grid.pages[0][-1] < 15, grid.most_missed) == ([("interruption", "elm")], True, 0)


@pytest.mark.parametrize("stamp_slow_s", [0, 3600])
@pytest.mark.parametrize("dies_s", [20, 40], ids=["before", "meanwhile"])
def test_after_an_outage_a_dead_line_pages_and_what_has_ended_gives_one_ticket(monitor, dies_s, stamp_slow_s):
    grid = monitor(sources={"elm": {"area": "north"}})
    blocks = [blackout(900, dies_s, 900), blackout(900, 35, 36, "oak"), blackout(900, 80, 81, "ash")]
    grid.live(blocks, 30, step_s=10, stamp_slow_s=stamp_slow_s)
    grid.live(blocks, 600, step_s=10, running=False, stamp_slow_s=stamp_slow_s)
    grid.pages.clear()
    grid.restart()
    grid.live(blocks, 660, step_s=5, stamp_slow_s=stamp_slow_s)
    assert (grid.paged, grid.most_missed, grid.stats.de_energised) == (
        [("interruption", "elm")],
        2,
        ["elm"],
    )


@pytest.mark.parametrize("triggered", [False, True])
@pytest.mark.parametrize("messages_a_turn", [1, 7, 1000])
def test_old_data_that_is_read_at_once_pages_nobody(monitor, triggered, messages_a_turn):
    recording, grid = Recording(1200), monitor(signal={"triggered": triggered})
    for start_s in range(25, 1200, 60):
        recording.voltage[recording.at(start_s, start_s + 1)] = 0.2
    recording.voltage[recording.at(1185, 1200)] = 0
    block = recording.block()
    grid.live([], 5)
    for start_s in range(0, 1200, 10):
        if not triggered or start_s % 60 == 20:
            grid.send(rows(block, recording.at(start_s, start_s + 10)), slow_s=7200)
    while grid.partition.offset < len(grid.log):
        grid.now += 0.5
        grid.turn(messages_a_turn)
    grid.live([], grid.now + 60)
    assert (grid.paged, grid.most_missed >= 19) == ([], True)


@pytest.mark.parametrize("pause_s", [9, 15, 40])
def test_old_data_that_is_sent_in_two_goes_pages_nobody(monitor, pause_s):
    grid, block = monitor(), blackout(200, 90, 92)
    for second in range(200):
        grid.send(rows(block, slice(30 * second, 30 * second + 30)), slow_s=7200)
        grid.now += 0.01
        grid.turn()
        grid.live([], grid.now + pause_s * (second == 99))
    grid.live([], grid.now + 40)
    assert (grid.paged, grid.most_missed) == ([], 1)


def test_the_gravest_incident_is_kept_in_a_storm_of_small_ones(monitor):
    names = [f"pmu-{number}" for number in range(260)]
    grid, deep, shallow = (
        monitor(sources={n: {"area": n} for n in names}),
        with_sag(9, 2, 2.5, 0.2),
        with_sag(9, 4, 4.5, 0.85),
    )
    blocks = [(shallow if at else deep).block() for at in range(260)]
    grid.live([Block(name, b.time_ns, b.values) for name, b in zip(names, blocks, strict=True)], 9, step_s=3)
    assert grid.stats.active_counts == {"critical": 1, "warning": 0, "info": 259}
    assert [incident.area for incident in grid.stats.active_incidents[:2]] == ["pmu-0", "pmu-259"]


@pytest.mark.parametrize("max_length_s", [120, 900])
def test_an_incident_stays_for_as_long_as_its_condition_and_five_minutes(monitor, max_length_s):
    grid, shown = monitor(events={"max_length_s": max_length_s}), []
    block = blackout(1100, 10, 700)
    for until_s in (600, 900, 1100):
        grid.live([block], until_s, step_s=10)
        shown.append(grid.stats.active_counts["critical"])
    assert (shown, len(grid.pages)) == ([1, 1, 0], 1)


def test_an_open_transaction_shows_as_lag_and_what_it_held_back_pages(monitor):
    grid, block = monitor(), blackout(400, 25, 26)
    grid.live([block], 20, step_s=5)
    grid.open_transaction = len(grid.log)
    grid.live([block], 360, step_s=5)
    arrivals, now = grid.partition.arrivals, EPOCH_S + grid.now
    assert (arrivals.blocked_s(now), arrivals.lag_s(grid.partition.offset, now), grid.paged) == (335, 335, [])
    grid.open_transaction = None
    for _ in range(30):
        grid.now += 1
        grid.turn(3)
    assert (grid.paged, arrivals.blocked_s(now)) == ([("interruption", "elm")], 0)


def test_a_silent_source_alerts_until_it_is_retired_and_again_once_it_has_returned(monitor):
    grid, day_s = monitor(), 86_400
    grid.live([Recording(70).block()], 70, step_s=10)

    def silent_at(at_s):
        grid.now = at_s
        sources.forget_old(grid.store, time.time_ns())
        grid.turn()
        return list(grid.stats.silent)

    assert [silent_at(at_s) for at_s in (100, 200, 2 * day_s, 60 * day_s)] == [[], ["elm"], ["elm"], ["elm"]]
    sources.retire(grid.store, ["elm"])
    assert (silent_at(60 * day_s + 10), status.gather(grid.store)["sources"][0]["state"]) == ([], "retired")
    grid.send(Recording(10).block(), slow_s=-60 * day_s)
    assert [silent_at(60 * day_s + at_s) for at_s in (20, 200)] == [[], ["elm"]]


def test_a_source_without_voltages_alerts_until_it_is_retired(monitor):
    grid, block = monitor(), Recording(60).block()
    block.values[300:, 0:6] = np.nan
    grid.live([block], 30, step_s=5)
    assert (grid.stats.blind, grid.stats.de_energised) == ({"elm": "voltage"}, [])
    assert status.gather(grid.store)["sources"][0]["state"] == "no voltage"
    sources.retire(grid.store, ["elm"])
    grid.live([block], 60, step_s=5)
    assert grid.stats.blind == {}


def test_a_change_to_one_sources_settings_drops_nothing_of_the_others(monitor):
    grid = monitor()
    blocks = [with_sag(30, 10, 30, 0.8, source=name).block() for name in ("ash", "elm", "oak")]
    grid.live(blocks, 10, step_s=10)
    grid.restart(sources={"ash": {"area": "north"}, "oak": {"base_voltage": 10_000}})
    grid.live(blocks, 20, step_s=10)
    depths = {event.source: round(event.measures["residual_pu"], 2) for event in grid.events}
    assert depths == {"ash": 0.8, "elm": 0.8, "oak": 0.64}


def test_names_that_were_used_once_are_forgotten(monitor):
    grid, block = monitor(), Recording(700).block()
    for number in range(50):
        grid.send(Block(f"once-{number}", block.time_ns[:30], block.values[:30]))
    grid.live([block], FORGET_AFTER_S + 40, step_s=10)
    assert list(grid.partition.sources) == ["elm"]
    grid.send(Block("once-0", block.time_ns[-10:], block.values[-10:]))
    grid.live([], grid.now + 20)
    assert {own.source: own.silent_s < 30 for own in sources.live(grid.store, time.time_ns())}["once-0"]


def test_events_at_the_same_timestamps_on_both_sides_of_a_clock_step_are_both_kept(monitor):
    recording, grid = with_sag(40, 15.5, 16.5, 0.3), monitor()
    recording.voltage[recording.at(20.2, 22), 1] = 0.4
    block = recording.block()
    block.time_ns[600:] -= 5 * SECOND
    grid.live([block], 40)
    assert [event.measures["phases"] for event in grid.events] == [["b"], ["a"]]


@pytest.mark.parametrize("dip_pu", [0.8, 0.05])
def test_events_within_events_are_all_kept(monitor, dip_pu):
    recording, grid = with_sag(260, 30, 260, 0.88), monitor()
    recording.frequency[:] = np.interp(recording.seconds, [200, 203, 230, 240], [60, 58.6, 58.6, 60])
    recording.voltage[recording.at(206, 206.2), 1] = dip_pu
    grid.live([recording.block()], 260, step_s=2)
    assert [(event.name, event.severity) for event in grid.events if event.conditions] == [
        ("sag", "info"),
        ("underfrequency", "critical"),
        ("sag", "critical" if dip_pu < 0.5 else "info"),
    ]
