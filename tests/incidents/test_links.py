"""Which events are one incident, in whatever order they come."""

from itertools import permutations

import pytest

from gridcls.records import Delivery
from gridcls.store import events
from tests.incidents.made import dip, event, listed, moved, open_hub, take, watched

TRIP = {"fault_current": 4000.0, "trips": 1, "recloses": 0}
# Each inner list is one incident.
CASES = {
    "one dip, by clocks a little off": [[dip("a", 0), dip("b", 0.03), event("relay", "transient", 2.4)]],
    "dips half a minute apart": [[dip("a", 0, 0.4), dip("b", 0)], [dip("a", 30, 0.4), dip("b", 30)]],
    "dips ten seconds apart elsewhere": [[dip("a", 0, 0.4)], [dip("b", 10, 0.4)]],
    "a logger that reads every 15 s": [[dip("a", 0, 0, 60), dip("logger", 14, 0, 45, rate_hz=1 / 15)]],
    "a logger that reads every ten minutes": [[dip("a", 0)], [dip("logger", 200, 0, 600, rate_hz=1 / 600)]],
    "the step when a long sag ends": [[dip("a", 0, 0.8, 40), event("b", None, 40)], [dip("c", 20)]],
    "a recloser that shows its trips": [
        [dip("a", 0, 0.5, **TRIP), dip("a", 180, 0.5, **TRIP), dip("b", 0), dip("b", 180)]
    ],
    "a fault after a good reclose": [
        [dip("a", 0, 0.5, **TRIP | {"recloses": 1})],
        [dip("a", 30, 0.5, **TRIP)],
    ],
    "a trip that counts on": [
        [dip("a", 0, 0.5, **TRIP | {"recloses": 1}), dip("a", 28, 0.5, **TRIP | {"trips": 2, "recloses": 1})]
    ],
    "a recloser seen by voltage alone": [[dip("a", 0, 0.5), dip("a", 5, 0.5), dip("a", 20, 0.55)]],
    "dips on other phases": [[dip("a", 0, 0.5)], [dip("a", 10, 0.5, phases="b")]],
    "a line that is dead for an hour between shots": [[dip("a", 0, 0, 3600), dip("a", 3605, 0, 10)]],
    "shots within one event": [[dip("a", 0, 0.5, 20, **TRIP | {"recloses": 2}), dip("b", 10)]],
    "slow events that overlap": [
        [
            event("a", "oscillation", 0, 100),
            event("b", "oscillation", 90, 100),
            event("c", "undervoltage", 180, 500),
        ],
        [moved("a", 720, 20, -0.05, 59.97)],
    ],
    "a fault that trips a generator": [[dip("a", 0, 0.4), moved("b", 5, 20, -0.1, 59.95)], [dip("c", 18)]],
    "a dip amid an undervoltage elsewhere": [
        [event("a", "undervoltage", 0, 3600, "capped")],
        [dip("b", 1800)],
    ],
    "an undervoltage that stands for a day": [
        [event("a", "undervoltage", 0, 86_400, "capped")],
        [moved("b", 40_000, 20, -0.05, 59.97)],
    ],
    "a blackout amid a frequency emergency": [[event("a", "underfrequency", 0, 90), dip("b", 60, 0, 600)]],
    "steps of frequency amid an oscillation": [
        [event("a", "oscillation", 0, 100), event("b", None, 50, changed=["frequency"])],
        [event("c", None, 70, changed=["current"])],
    ],
}


def groups(hub):
    found = {}
    for stored in events.select(hub.store, events.Filter()):
        found.setdefault(stored.incident, set()).add(stored.id)
    assert {incident.id for incident in listed(hub)} == found.keys()
    assert hub.store.count("incidents") == len(found)
    return sorted(map(sorted, found.values()))


@pytest.mark.parametrize("case", CASES)
def test_events_join_by_physics_in_any_order(hub, case):
    expected = sorted(sorted(finding.event.id for finding in incident) for incident in CASES[case])
    for order in permutations(finding for incident in CASES[case] for finding in incident):
        take(hub, *order)
        assert groups(hub) == expected, [finding.event.id for finding in order]
        for table in ("events", "incidents", "captures"):
            hub.store.execute(f"DELETE FROM {table}")


def test_an_open_event_takes_in_what_it_proves_to_overlap_and_nothing_else(hub):
    opened = [event(source, "oscillation", start_s, 20, "open") for source, start_s in (("a", 0), ("b", 100))]
    assert len(take(hub, *opened, event("c", "oscillation", 300, 20))) == 3
    assert [len(one.ranked) for one in take(hub, event("a", "oscillation", 0, 110))] == [2, 1]


def test_what_begins_while_a_slow_event_is_reported_as_under_way_joins_at_once(hub):
    first = event("a", "undervoltage", 0, 120, "capped")
    take(hub, first, health=[watched("a", 600, [first.event.id])])
    assert len(take(hub, event("b", "undervoltage", 602, 3, "open"))) == 1


def test_onsets_that_never_pause_are_cut_into_incidents(hub):
    found = take(hub, *(dip(f"pmu-{second}", second) for second in range(0, 700, 2)))
    assert [len(incident.ranked) // 10 for incident in found] == [15, 15, 5]


def test_the_tolerance_for_clocks_is_a_setting(tmp_path):
    with (hub := open_hub(tmp_path, incidents={"clock_tolerance_s": 10})).store:
        assert len(take(hub, dip("a", 0), dip("b", 9), dip("c", 20))) == 2


def test_merging_many_into_one_costs_no_more_as_it_grows(hub):
    steps, first = [], 0
    hub.store._db.set_progress_handler(lambda: steps.append(first), 10)
    for first in (0, 40, 80, 120):
        # Each is earlier than all before it, and is linked to them only by the next.
        starts = [start_s for n in range(first, first + 40) for start_s in (-40 * n - 40, -40 * n - 20)]
        made = [event(f"pmu{at_s}", "oscillation", at_s, 15, "open") for at_s in starts]
        hub.take([Delivery("run", findings=made)])
    assert hub.store.count("incidents") == 1
    assert steps.count(120) < 1.1 * steps.count(0)
