"""`gridcls incidents`, on a replayed recording."""

import csv
import json
import re

import pytest

from gridcls.signals.samples import iso
from gridcls.store.database import Store
from gridcls.stream.replay import replay
from tests.grids import Recording, with_sag
from tests.incidents.made import at
from tests.sites import Site

NAMES = [f"pmu-{number}" for number in range(9)]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A dip that all sources see, and half a minute later a swell and then a dip at one."""
    site = Site(tmp_path_factory.mktemp("incidents"), signal={"channels": Recording(1).channels})
    grid = [with_sag(90, 10, 10.1, 0.85 - 0.06 * depth, source=name) for depth, name in enumerate(NAMES)]
    grid[0].voltage[grid[0].at(40, 41)] = 1.2
    grid[1].voltage[grid[1].at(70, 71)] = 0.8
    with Store(site.settings) as store:
        replay(store, [recording.block() for recording in grid], "run")
    return site


def listed(site, *filters):
    return [json.loads(line) for line in site("incidents", "--json", *filters).stdout.splitlines()]


def test_each_is_one_line_of_the_table_or_of_an_export(site):
    found = listed(site)
    assert [(one["class"], one["severity"], one["sources"], one["worst_source"]) for one in found] == [
        ("sag", "critical", 9, "pmu-8"),
        ("swell", "warning", 1, "pmu-0"),
        ("sag", "info", 1, "pmu-1"),
    ]
    ids = [one["id"] for one in found]
    assert [line.split()[0] for line in site("incidents").stdout.splitlines()[1:]] == ids
    rows = list(csv.DictReader(site("incidents", "--csv").stdout.splitlines()))
    assert [row["id"] for row in rows] == ids and rows[0].keys() >= found[0].keys()


@pytest.mark.parametrize(
    ("filters", "sources"),
    [
        (["--source", "pmu-1"], ["pmu-8", "pmu-1"]),
        (["--class", "SAG", "--limit", 1], ["pmu-1"]),
        (["--limit", 2], ["pmu-0", "pmu-1"]),
        (["--since", iso(at(20)), "--until", iso(at(50))], ["pmu-0"]),
        (["--labelled"], []),
    ],
)
def test_it_has_the_filters_of_events(site, filters, sources):
    assert [one["worst_source"] for one in listed(site, *filters)] == sources


def test_it_is_labelled_by_its_id(site):
    incident = listed(site)[0]["id"]
    site("label", "set", incident, "tree")
    assert [(one["id"], one["label"]) for one in listed(site, "--labelled")] == [(incident, "tree")]
    assert "withdrawn: 9" in site("label", "withdraw", incident).stdout


def test_show_ranks_all_sources_and_plots_the_deepest_dip(site):
    incident = listed(site)[0]
    shown = site("incidents", "show", incident["id"][:7]).stdout
    assert re.findall(r"^\d +(pmu-\d)", shown, re.MULTILINE) == NAMES[::-1]
    scale = [float(mark) for mark in re.findall(r"([\d.]+)┤", shown)]
    assert min(scale) == pytest.approx(incident["residual_pu"], abs=0.01)
    assert [one["source"] for one in site.json("incidents", "show", incident["id"])["events"]] == NAMES[::-1]
    assert "`gridcls incidents` lists them" in site("incidents", "show", "nothing", ok=False).stderr
