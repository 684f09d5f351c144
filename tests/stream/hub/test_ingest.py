"""Findings enter the store once, and join into incidents."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridcls.records import Capture, Delivery, Event, Finding, Health
from gridcls.signals.samples import SECOND
from gridcls.signals.simulator.fleet import Fleet
from gridcls.store import events, sources
from gridcls.store.database import Store
from gridcls.stream.hub.ingest import Hub
from gridcls.stream.replay import replay
from tests.grids import EPOCH_NS, Recording, with_sag


def open_store(folder, **sections):
    return Store(Recording(1).settings(store={"path": folder}, **sections))


def finding(at_s, source="elm", state="closed", length_s=0.5, provisional=False, **more):
    start_ns, window = EPOCH_NS + round(at_s * SECOND), np.ones((120, 14), np.float32)
    event = Event(
        f"e{source}{at_s}",
        source,
        start_ns,
        start_ns + round(length_s * SECOND),
        state,
        "sag",
        1.0,
        "rule",
        "sag",
    )
    return Finding(replace(event, **more), window, Capture(start_ns, window), provisional)


def take(store, *findings, live=True):
    Hub(store, live).take([Delivery("run", findings=list(findings))])
    return list(events.select(store, events.Filter()))


def outbox(store):
    return [json.loads(body) for (body,) in store.rows("SELECT body FROM outbox ORDER BY seq")]


def incidents(stored):
    names = list(dict.fromkeys(event.incident for event in stored))
    return [names.index(event.incident) for event in stored]


@pytest.mark.parametrize(
    ("onsets_s", "expected"),
    [
        ([0, 30, 61], [0, 0, 1]),
        ([30, 0], [0, 0]),  # a source that lags
        ([0, 50, 20], [0, 0, 1]),  # these are never merged
        (list(range(0, 340, 20)), [0] * 16 + [1]),  # up to the longest length
    ],
)
@pytest.mark.parametrize("window", [{"join_gap_s": 30}, {"max_length_s": 300}])
def test_with_a_fixed_window_onsets_within_the_gap_share_an_incident(tmp_path, onsets_s, expected, window):
    with open_store(tmp_path, incidents=window) as store:
        assert incidents(take(store, *map(finding, onsets_s))) == expected


def test_faults_at_the_same_moment_in_two_areas_are_two_incidents(tmp_path):
    with open_store(tmp_path, sources={"oak": {"area": "south"}}) as store:
        assert incidents(take(store, finding(0, "ash"), finding(0, "elm"), finding(0, "oak"))) == [0, 0, 1]


def test_a_generator_trip_seen_by_forty_sources_is_one_incident(tmp_path):
    fleet = Fleet(sources=40, interval_s=None)
    fleet.inject("generation_loss", fleet.start_ns + 20 * SECOND, sources=40, severity=1)
    with open_store(tmp_path, signal={"channels": list(fleet.signal.channels)}) as store:
        replay(store, fleet.blocks(90, 10), "run")
        stored = list(events.select(store, events.Filter()))
    assert (len({event.source for event in stored}), set(incidents(stored))) == (40, {0})


def test_a_trip_with_two_recloses_is_one_incident(tmp_path):
    recording = Recording(120)
    for fault_s, reclose_s in ((10, 10.6), (10.7, 25), (25.1, 50)):
        recording.voltage[recording.at(fault_s, fault_s + 0.1), 0] = 0.4
        recording.voltage[recording.at(fault_s + 0.1, reclose_s)] = 0.001
    with open_store(tmp_path) as store:
        replay(store, [recording.block()], "run")
        stored = list(events.select(store, events.Filter()))
    assert ({event.name for event in stored}, set(incidents(stored))) == ({"interruption"}, {0})


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), max_size=5))
def test_any_repeats_after_crashes_store_and_publish_each_event_once(tmp_path_factory, crashes):
    log = [finding(at_s, state=state) for at_s in (0, 10, 100) for state in ("open", "closed")]
    with open_store(tmp_path_factory.mktemp("hub")) as store:
        reached = 0
        for restart, crash in [*crashes, (6, 6)]:
            stored = take(store, *log[min(restart, reached) : crash])
            reached = max(reached, crash)
        assert [(event.state, event.id) for event in stored] == [("closed", f.event.id) for f in log[::2]]
        assert [(body["id"], body["state"]) for body in outbox(store)] == [
            (f.event.id, f.event.state) for f in log
        ]


def test_an_event_closed_on_silence_gives_way_to_what_really_followed(tmp_path):
    with open_store(tmp_path) as store:
        take(store, finding(0, state="open"), finding(0, state="truncated", provisional=True))
        (event,) = take(
            store,
            finding(0, state="open"),
            finding(0, length_s=9),
            finding(0, state="truncated", provisional=True),
        )
        assert (event.state, event.end_ns - event.start_ns) == ("closed", 9 * SECOND)
        assert [body["state"] for body in outbox(store)] == ["open", "truncated", "closed"]


def test_an_event_found_again_under_a_newer_model_keeps_its_id_and_name(tmp_path):
    with open_store(tmp_path) as store:
        take(store, finding(0, state="open", name="LG", decided_by="model", model="v1"))
        (event,) = take(store, finding(0.1, name="LL", decided_by="model", model="v2"))
        assert (event.id, event.state, event.name, event.model) == ("eelm0", "closed", "LG", "v1")


def test_a_replay_names_stored_events_afresh_and_publishes_nothing(tmp_path):
    with open_store(tmp_path) as store:
        (before,) = take(store, finding(0), live=False)
        (after,) = take(store, finding(0, name="LG", decided_by="model", model="v1"), live=False)
        assert (after.id, after.incident, after.name, outbox(store)) == (before.id, before.incident, "LG", [])


def test_a_recording_that_stops_early_does_not_shorten_a_stored_event(tmp_path):
    with open_store(tmp_path) as store:
        whole = take(store, finding(0, length_s=50), live=False)
        assert take(store, finding(0, state="truncated", length_s=24), live=False) == whole


def test_replaying_twice_counts_once(tmp_path):
    with open_store(tmp_path) as store:
        for _ in range(2):
            assert replay(store, [with_sag().block()], "run").events == 1
        assert (store.value("SELECT count(*) FROM events"), sources.totals(store)[0].samples) == (1, 900)


def test_an_event_left_open_by_a_worker_that_lost_its_state_is_closed_in_time(tmp_path):
    with open_store(tmp_path) as store:
        take(store, finding(0, state="open"))
        hub, states = Hub(store, live=True), []
        for at_s in (100, 200):
            hub.take([Delivery("run", "in/0", health=[Health("elm", 1, EPOCH_NS + at_s * SECOND, at_s)])])
            hub.close_abandoned()
            states.append(events.get(store, "eelm0").state)
        assert states == ["open", "truncated"]


def test_an_event_costs_no_more_for_joining_a_large_incident(tmp_path):
    with open_store(tmp_path) as store:
        hub, steps = Hub(store, live=True), []
        store._db.set_progress_handler(lambda: steps.append(first), 10)
        for first in (0, 100, 200, 300):
            opened = [finding(0, f"pmu-{number}", "open") for number in range(first, first + 100)]
            hub.take([Delivery("run", findings=opened)])
        assert hub.incidents_opened.total() == 1
        assert steps.count(300) < 1.1 * steps.count(0)
