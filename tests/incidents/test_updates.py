"""An incident's messages and pages as it grows, merges and closes."""

import json
import time

from gridcls.labeling.labels import give
from gridcls.store import alerting, events, incidents, online_copy, review
from gridcls.store.database import FILE_NAME
from gridcls.stream.hub.ingest import Hub
from tests.incidents.made import dip, event, listed, moved, open_hub, take, watched


def published(hub, clock, after_s=1):
    clock(after_s)
    hub.update_incidents()
    bodies = [json.loads(body) for (body,) in hub.store.rows("SELECT body FROM incident_outbox ORDER BY seq")]
    hub.store.execute("DELETE FROM incident_outbox")
    return bodies


def pages(hub):
    _, active = alerting.active(hub.store, time.time_ns(), 50)
    return [(one.id, one.escalation, one.name) for one in active if one.severity == "critical"]


def test_it_is_published_when_it_opens_closes_and_is_labelled_and_a_crash_loses_nothing(hub, clock):
    take(hub, dip("a", 0, state="open"), dip("b", 0, state="open"))
    (opened,) = published(hub, clock)
    assert (opened["state"], opened["end"], opened["sources"], published(hub, clock, 10)) == (
        "open",
        None,
        2,
        [],
    )
    (incident,) = take(hub, dip("a", 0), dip("b", 0))
    hub = Hub(hub.store, live=True)
    assert published(hub, clock) == [incident.to_json() | {"id": opened["id"], "state": "closed"}]
    take(hub, dip("a", 0, state="open"), dip("a", 0))
    assert published(hub, clock) == []
    give(hub.store, incident.ranked[0], "tree", "set")
    assert [body["label"] for body in published(hub, clock)] == ["tree"]


def test_it_stays_open_while_a_capped_event_goes_on(hub, clock):
    dead, states = dip("a", 0, 0, 120, state="capped"), []
    take(hub, dead)
    for second in range(130, 300, 10):
        take(hub, health=[watched("a", second, [dead.event.id] * (second < 200))])
        states += [(second, body["state"]) for body in published(hub, clock, 10)]
    assert states == [(130, "open"), (210, "closed")]


def test_what_a_replay_finds_is_not_published(tmp_path, clock):
    with (hub := open_hub(tmp_path, live=False)).store:
        give(hub.store, take(hub, dip("a", 0))[0].ranked[0], "tree", "set")
        assert published(Hub(hub.store, live=True), clock) == []


def test_a_merge_keeps_the_id_that_paged_and_all_that_refers_to_the_other_follows(hub, clock):
    small, paged = take(hub, dip("a", 0), dip("b", 0), dip("c", 5, 0.3))
    give(hub.store, small.ranked[0], "tree", "set")
    review.claim(hub.store, "screen", small.id)
    published(hub, clock)
    (merged,) = take(hub, dip("d", 2.5))
    assert (merged.id, merged.label, merged.first_source) == (paged.id, "tree", "a")
    assert published(hub, clock) == [
        {"id": small.id, "area": "all", "state": "merged", "merged_into": paged.id},
        merged.to_json(),
    ]
    assert pages(hub) == [(paged.id, 1, "sag")]
    last = {
        key: json.loads(body) for key, body in hub.store.rows("SELECT key, body FROM outbox ORDER BY seq")
    }
    assert [body["incident"] for body in last.values()] == [paged.id] * 4
    assert incidents.find(hub.store, small.id[:8]) == listed(hub, incident=small.id)[0] == merged
    assert len(list(events.select(hub.store, events.Filter(incident=small.id)))) == 4
    assert (review.waiting(hub.store), review.claimed(hub.store, "")) == ([], {paged.id})


def test_its_alert_has_its_class_and_not_that_of_the_deepest_event(hub, clock):
    (incident,) = take(
        hub, dip("a", 0, 0.45, called=("fault_ll", 0.4)), dip("b", 0, 0.46, called=("fault_lg", 0.9))
    )
    published(hub, clock)
    assert pages(hub) == [(incident.id, 1, "fault_lg")]


def test_a_merge_repeats_no_page(hub, clock):
    first, _ = take(hub, dip("a", 0, 0.3), dip("b", 5, 0.3))
    take(hub, dip("c", 2.5))
    assert pages(hub) == [(first.id, 1, "sag")]


def test_a_merge_loses_no_page(hub, clock):
    first, _ = take(hub, dip("a", 0, 0.3), dip("b", 5, 0))
    take(hub, dip("c", 2.5))
    assert pages(hub) == [(first.id, 2, "interruption")]


def test_a_growing_oscillation_pages_once_however_late_its_sources_notice(hub, clock):
    take(hub, *(event(f"s{n}", "oscillation", 60 * n, 300, "open", damping_ratio=-0.01) for n in range(4)))
    assert [page[1:] for page in pages(hub)] == [(1, "oscillation")]


def test_an_island_pages_once_the_other_sources_have_shown_that_they_stayed(hub, clock):
    (incident,) = take(hub, moved("x", 0, 20, 0.3, 60.3), health=[watched("main", 25)])
    assert ([body["severity"] for body in published(hub, clock)], pages(hub)) == (["warning"], [])
    take(hub, health=[watched("main", 55)])
    assert [body["conditions"] for body in published(hub, clock, 30)] == [["island", "frequency_rise"]]
    assert pages(hub) == [(incident.id, 1, "island")]


def test_an_island_that_is_found_late_is_a_ticket(hub, clock):
    finding = moved("x", 0, 20, 0.3, 60.3)
    finding.event.backlog = True
    take(hub, finding, health=[watched("main", 55)])
    published(hub, clock, 30)
    assert (pages(hub), alerting.missed(hub.store, time.time_ns())) == ([], 1)


def test_a_merge_during_a_backup_is_whole_in_the_copy(hub, tmp_path, monkeypatch):
    take(hub, dip("a", 0), dip("b", 5))
    write = online_copy._write

    def merging(copy, rows):
        write(copy, rows)
        if "captures" in rows:
            take(hub, dip("c", 2.5))

    monkeypatch.setattr(online_copy, "_write", merging)
    (tmp_path / "copy").mkdir()
    online_copy.snapshot(tmp_path / FILE_NAME, tmp_path / "copy" / FILE_NAME, lambda _: None)
    with (restored := open_hub(tmp_path / "copy")).store:
        assert (listed(restored), restored.store.count("incidents")) == (listed(hub), 1)


def test_a_step_that_proves_to_be_a_milder_ringdown_is_updated_and_its_repeat_is_not(hub):
    step = event("a", None, 0, 5, called=("oscillation", 0.9))
    ringdown = event(
        "a", "oscillation", 0, 12, called=("oscillation", 0.9), amplitude=0.02, damping_ratio=0.06
    )
    assert take(hub, step)[0].severity == "warning"
    for finding in (ringdown, step):
        (incident,) = take(hub, finding)
        assert (incident.conditions, incident.severity) == (["oscillation"], "info")


def test_an_oscillation_that_closes_where_it_was_capped_is_closed(hub):
    capped, closed = (event("a", "oscillation", 0, 130, state) for state in ("capped", "closed"))
    take(hub, capped, closed)
    take(hub, capped)  # as after a restart
    assert events.get(hub.store, capped.event.id).state == "closed"
