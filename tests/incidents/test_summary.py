"""What an incident is called, and what it says of its sources."""

import pytest

from gridcls.labeling.labels import give, withdraw
from gridcls.signals.samples import iso
from tests.incidents.made import at, dip, event, listed, moved, open_hub, take, watched


def test_it_has_its_first_and_worst_source_and_the_worst_of_each_measure(hub):
    (incident,) = take(
        hub,
        dip("far", 0, 0.85, duration_s=0.3, peak_pu=1.2),
        dip("bus", 0.02, 0.401, phases="ab", duration_s=0.1),
        dip("bus/feeder", 0.02, 0.402, fault_current=900.0, fault_phases="AG", clearing_s=0.08),
        moved("far", 2, 20, -0.06, 59.97),
        moved("near", 1, 21, -0.08, 59.96),
    )
    assert incident.to_json() == {
        "id": incident.id,
        "area": "all",
        "start": iso(at(0)),
        "end": iso(at(22)),
        "state": "closed",
        "class": "sag",
        "confidence": 1.0,
        "conditions": ["sag", "frequency_drop"],
        "severity": "critical",
        "sources": 4,
        "first_source": "far",
        "worst_source": "bus/feeder",
        "label": None,
        "acknowledged_by": None,
        "residual_pu": 0.401,
        "phases": ["a", "b"],
        "duration_s": 0.3,
        "peak_pu": 1.2,
        "fault_current": 900.0,
        "fault_phases": "AG",
        "clearing_s": 0.08,
        "change_hz": -0.08,
        "frequency_hz": 59.92,
        "settled_hz": 59.96,
    }


def test_an_oscillation_is_measured_where_it_is_largest_in_frequency(hub):
    seen = {"a": ("power", 0.2, 1.2), "b": ("frequency", 0.014, 1.13), "c": ("frequency", 0.011, 1.1)}
    findings = [
        event(source, "oscillation", 0, 60, oscillating=quantity, amplitude=amplitude, mode_hz=mode_hz)
        for source, (quantity, amplitude, mode_hz) in seen.items()
    ]
    (incident,) = take(hub, *findings)
    assert ([one.source for one in incident.ranked], incident.measures["mode_hz"]) == (["b", "c", "a"], 1.13)


def test_its_mode_is_that_which_lasts_and_not_a_larger_ringdown(hub):
    (incident,) = take(
        hub,
        event("a", "oscillation", 0, 12, amplitude=0.014, mode_hz=0.7, damping_ratio=0.07),
        event("a", "oscillation", 5, 60, amplitude=0.006, mode_hz=0.38, damping_ratio=0.0),
    )
    assert [incident.measures[name] for name in ("mode_hz", "amplitude", "damping_ratio")] == [0.38, 0.006, 0]


@pytest.mark.parametrize(("damping", "name"), [(0.04, "line_trip"), (0.0, "oscillation")])
def test_a_ringdown_takes_the_name_of_its_cause_and_a_sustained_oscillation_does_not(hub, damping, name):
    (incident,) = take(
        hub,
        event("a", "oscillation", 0, 12, amplitude=0.01, mode_hz=0.7, damping_ratio=damping),
        event("b", None, 0, called=("line_trip", 0.9)),
    )
    assert (incident.name, incident.conditions, incident.severity) == (name, ["oscillation"], "warning")


def test_the_largest_transient_is_the_worst(hub):
    (incident,) = take(
        hub, event("a", "transient", 0, transient_pu=0.2), event("b", "transient", 0, transient_pu=0.6)
    )
    assert (incident.ranked[0].source, incident.measures["transient_pu"]) == ("b", 0.6)


def distant(count, called):
    return [dip(f"far-{number}", 0, 0.86, called=called) for number in range(count)]


@pytest.mark.parametrize(
    ("findings", "name", "severity"),
    [
        ([dip("a", 0, 0.3, called=("fault_lg", 0.8)), *distant(60, ("motor", 0.99))], "fault_lg", "critical"),
        ([dip("a", 0, 0.6), *distant(1, ("fault_ll", 0.99))], "sag", "warning"),
        ([dip("a", 0, 0.8), dip("b", 0, 0.81, called=("fault_ll", 0.9))], "fault_ll", "warning"),
        (
            [dip("a", 0, 0.49, called=("fault_ll", 0.4)), dip("b", 0, 0.52, called=("fault_lg", 0.9))],
            "fault_lg",
            "critical",
        ),
        ([dip("a", 0, 0), *distant(30, ("motor", 0.99))], "interruption", "critical"),
        ([dip("a", 0, 0, called=("motor", 0.99))], "motor", "critical"),
        ([event("a", None, 0), event("b", None, 0, called=("line_trip", 0.6))], "line_trip", "warning"),
        ([event("a", None, 0), event("b", None, 0)], "unknown", "info"),
    ],
)
def test_the_sources_that_saw_it_best_name_it_and_none_lowers_its_severity(hub, findings, name, severity):
    (incident,) = take(hub, *findings)
    assert (incident.name, incident.severity) == (name, severity)


def test_sources_that_disagree_lower_its_confidence(hub):
    (incident,) = take(hub, dip("a", 0, 0.5, called=("x", 0.9)), dip("b", 0, 0.5, called=("y", 0.6)))
    assert (incident.name, incident.confidence) == ("x", pytest.approx(0.45))


def test_its_label_is_the_commonest_of_its_events_and_then_that_of_the_worst(hub):
    findings = [dip("a", 0, 0.8), dip("b", 0, 0.5), dip("c", 0, 0.7)]
    take(hub, *findings)
    seen = []
    for finding, word in zip(findings, ("bird", "tree", "bird"), strict=True):
        give(hub.store, finding.event, word, "set")
        seen.append(listed(hub, labelled=True)[0].label)
    for finding in findings:
        withdraw(hub.store, finding.event, "set")
    assert (seen, listed(hub, labelled=False)[0].label) == (["bird", "tree", "bird"], None)


def test_an_oscillation_that_has_grown_stays_critical_and_still_closes(hub):
    take(hub, event("a", "oscillation", 0, 20, "open", damping_ratio=-0.02))
    (incident,) = take(hub, event("a", "oscillation", 0, 90, damping_ratio=0.01))
    assert (incident.state, incident.severity) == ("closed", "critical")


def fleet(prefix, count, *arguments, **more):
    return [moved(f"{prefix}{number}", *arguments, **more) for number in range(count)]


QUIET = [watched(f"quiet{number}", 100) for number in range(3)]
ISLANDS = {
    "the parts move apart": (fleet("x", 2, 0, 15, 0.3, 60.25) + fleet("m", 4, 0, 20, -0.04, 59.97), [], 2),
    "one part falls further": (
        fleet("x", 1, 0, 40, -0.4, 59.65) + fleet("m", 3, 0, 15, -0.04, 59.97),
        [watched(f"m{number}", 100) for number in range(3)],
        1,
    ),
    "the rest does not move": (fleet("x", 2, 0, 20, 0.3, 60.3), QUIET, 2),
    "the rest has yet to report": (fleet("x", 2, 0, 20, 0.3, 60.3), [watched("a", 25), watched("b", 25)], 0),
    "the rest has gaps": (fleet("x", 1, 0, 20, 0.3, 60.3), [watched("a", 100, share=0.5)], 0),
    "a few miss a large change": (fleet("x", 9, 0, 20, -0.3, 59.75), QUIET, 0),
    "most miss a small change": (fleet("x", 1, 0, 20, -0.134, 59.87), QUIET, 0),
    "events end at the nadir and after the recovery": (
        fleet("x", 2, 0, 10, -0.4, 59.6) + fleet("m", 2, 0, 60, -0.38, 59.98),
        [],
        0,
    ),
    "others' events are still open": (
        fleet("x", 1, 0, 30, -0.4, 59.6) + fleet("m", 3, 0, 6, -0.1, 59.9, state="open"),
        [watched(f"m{number}", 100) for number in range(3)],
        0,
    ),
    "a swing beside a fault": (fleet("x", 1, 0, 1, 0.4, 60.3), QUIET, 0),
}


@pytest.mark.parametrize("case", ISLANDS)
def test_an_island_is_noticed_where_part_of_an_area_keeps_another_frequency(hub, clock, case):
    findings, health, size = ISLANDS[case]
    take(hub, *findings, health=health)
    clock(1)
    hub.update_incidents()
    (incident,) = listed(hub)
    assert incident.island == [f"x{number}" for number in range(size)]
    assert (incident.name == "island", incident.severity) == (bool(size), "critical" if size else "warning")
    assert len(listed(hub, name="island")) == bool(size)


def test_sources_of_another_area_are_no_witnesses(tmp_path, clock):
    with (hub := open_hub(tmp_path, sources={"x0": {"area": "north"}})).store:
        take(hub, *fleet("x", 1, 0, 20, 0.3, 60.3), health=QUIET)
        hub.update_incidents()
        assert listed(hub)[0].island == []
