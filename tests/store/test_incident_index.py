"""The index agrees with the incidents as they are read whole, however the store has changed since."""

import itertools

import numpy as np
import pytest

from gridcls.signals.severity import LEVELS
from gridcls.store import incident_index, joining
from gridcls.store.incident_index import IncidentIndex, incident_ids
from tests.incidents.made import at, dip, listed, moved, open_hub, take


def indexed(index, store):
    index.refresh(store)
    rows, classes, sources = index.columns, list(index.classes), list(index.sources)
    ids, found = incident_ids(store, rows.incident.tolist()), []
    for number, own in itertools.groupby(range(len(rows.incident)), rows.incident.__getitem__):
        own = rows.take(np.array(list(own)))
        seen = sorted(sources[one] for one in own.source[own.first_at_source])
        found.append((ids[number], own.first_ns[0], classes[own.name[0]], LEVELS[own.level[0]], seen))
    return found


def whole(hub):
    return [
        (one.id, one.start_ns, one.name, one.severity, sorted(event.source for event in one.ranked))
        for one in listed(hub)
    ]


@pytest.mark.parametrize("live", [True, False])
def test_it_follows_joins_merges_new_names_and_retention(tmp_path, monkeypatch, live):
    monkeypatch.setattr(incident_index, "_PAGE", 3)
    hub, index, rng = open_hub(tmp_path, live), IncidentIndex(), np.random.default_rng(0)
    store = hub.store
    for step in range(90):
        # On either side of full hours, so that incidents move from one to another.
        start_s = int(3600 * rng.integers(3) + 4 * rng.integers(-4, 4))
        called = rng.choice([None, "fault_lg", "tree"])
        pu, source = rng.choice([0.3, 0.6, 0.85]).item(), f"pmu-{rng.integers(4)}"
        take(hub, dip(source, start_s, pu, called=called and (called, 0.9)))
        if step % 4 == 0:
            hub.update_incidents()
        if step % 9 == 8:
            (seq, incident), *_ = store.rows("SELECT seq, incident FROM events ORDER BY seq")
            store.execute("DELETE FROM events WHERE seq = ?", [seq])
            joining.refit(store, incident)
        assert indexed(index, store) == whole(hub)
    assert store.value("SELECT count(*) FROM merged_incidents")
    assert indexed(IncidentIndex(), store) == whole(hub)
    assert indexed(IncidentIndex(at(1000), at(5000)), store) == [
        one for one in whole(hub) if at(1000) <= one[1] <= at(5000)
    ]


def test_it_follows_an_island_and_an_event_that_closes(tmp_path):
    hub, index = open_hub(tmp_path), IncidentIndex()
    take(hub, moved("elm", 0, 20, -0.3, 59.7), moved("oak", 0, 20, 0.3, 60.3))
    take(hub, dip("ash", 9000, 0.8, state="open", duration_s=0.1))
    assert [one[3] for one in indexed(index, hub.store)] == ["warning", "info"]
    assert np.isnan(index.columns.pu).all()
    hub.store.execute("UPDATE incidents SET due_at = 0")
    hub.update_incidents()
    take(hub, dip("ash", 9000, 0.75, 2, duration_s=2))
    assert [one[2:4] for one in indexed(index, hub.store)] == [("island", "critical"), ("sag", "info")]
    assert (index.columns.pu[-1], index.columns.duration_s[-1]) == (0.75, 2)


def test_only_the_hours_that_changed_are_read_again(tmp_path, monkeypatch):
    hub, index, read = open_hub(tmp_path), IncidentIndex(), []
    take(hub, *(dip("elm", 3600 * hour) for hour in range(20)))
    index.refresh(hub.store)
    columns = index._columns
    monkeypatch.setattr(index, "_columns", lambda store, rows: read.extend(rows) or columns(store, rows))
    take(hub, dip("oak", 3600 * 7 + 100))
    assert indexed(index, hub.store) == whole(hub)
    assert len(read) == 2
