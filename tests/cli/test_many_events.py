"""Commands on a large store keep to their share of 5 s and 200 MB for a million events.

`STORED_EVENTS=1000000 pytest -s` on this file prints the figures for the full million.
"""

import json
import os

import pytest

from gridcls.labeling import labels
from gridcls.records import Event
from gridcls.signals.samples import SECOND, iso
from gridcls.store import events
from gridcls.store.database import Store
from tests.capped import capped
from tests.grids import EPOCH_NS
from tests.sites import Site

COUNT = int(os.environ.get("STORED_EVENTS", 200_000))
CAPS = {"seconds": 5 * COUNT / 1e6 + 0.5 * (COUNT < 1e6), "megabytes": 200 * COUNT / 1e6}
LABELLED = [f"e{number}" for number in range(0, COUNT, COUNT // 10)]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """An event every second, at 100 sources in turn."""
    site = Site(tmp_path_factory.mktemp("many"))
    measures = {"residual_pu": 0.6, "phases": ["a"], "duration_s": 0.5, "category": "instantaneous sag"}
    first = Event("e0", "pmu-0", EPOCH_NS, EPOCH_NS + 1, "closed", "sag", 1, "rule", "sag", None, measures)
    first.incident = "i0"
    with Store(site.settings) as store, store.transaction():
        events.put(store, first)
        own = {"seq": "NULL", "id": "'e' || n", "incident": "'i' || n", "source": "'pmu-' || (n % 100)"}
        own |= {name: f"{name} + n * {SECOND}" for name in ("start_ns", "end_ns")}
        columns = [own.get(row["name"], row["name"]) for row in store.rows("PRAGMA table_info(events)")]
        store.execute(
            f"""WITH RECURSIVE counter(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter LIMIT {COUNT - 1})
                INSERT INTO events SELECT {", ".join(columns)} FROM counter, events WHERE id = 'e0'"""
        )
        store.execute(
            """INSERT INTO incidents (id, area, first_ns, last_ns)
               SELECT incident, '', start_ns, start_ns FROM events"""
        )
        for item in LABELLED:
            labels.give(store, events.get(store, item), "tree", "set")
        labels.give(store, events.get(store, "e1"), "unsure", "set")
    rows = [f"{iso(EPOCH_NS + n * SECOND)},sag,pmu-{n % 100}\n" for n in range(7, COUNT, COUNT // 200)]
    (site.folder / "log.csv").write_text("start,label,source\n" + "".join(rows))
    (site.folder / "anywhere.csv").write_text("start,label,note\n" + "".join(rows))
    return site


def run(site, *arguments):
    done = capped(site.folder, *arguments, **CAPS)
    print(arguments, f"{done.seconds:.2f} s, {done.megabytes:.0f} MB")
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_events_are_filtered_by_label(site):
    found = map(json.loads, run(site, "events", "--labelled", "--json").splitlines())
    assert [event["id"] for event in found if event["label"] != "sag"] == LABELLED
    assert "e0 " in run(site, "events", "--labelled", "--until", iso(EPOCH_NS + SECOND))
    assert f"e{COUNT - 1} " in run(site, "events", "--unlabelled")
    found = run(site, "events", "--unlabelled", "--json", "--until", iso(EPOCH_NS + 2 * SECOND)).splitlines()
    assert [json.loads(line)["id"] for line in found] == ["e1", "e2"]


def test_incidents_are_listed_and_filtered(site):
    assert f"i{COUNT - 1} " in run(site, "incidents")
    found = map(json.loads, run(site, "incidents", "--labelled", "--json").splitlines())
    assert [one["id"] for one in found if one["label"] == "tree"] == [f"i{item[1:]}" for item in LABELLED]
    assert run(site, "incidents", "--class", "swell") == run(site, "incidents", "--source", "none") == ""


def test_status_counts_them(site):
    assert json.loads(run(site, "status", "--json"))["events"] == COUNT


@pytest.mark.parametrize("log", ["log.csv", "anywhere.csv"])
def test_a_log_is_scored_and_imported(site, log):
    scores = json.loads(run(site, "evaluate", log, "--tolerance", 86_400, "--json"))
    assert (scores["accuracy"], scores["false_events"]) == (1, COUNT - 200)
    outcome = json.loads(run(site, "label", "import", log, "--tolerance", 86_400, "--json"))
    assert outcome["added"] + outcome["unchanged"] == 200
