"""A recording in local time is replayed, labelled, and replayed again under the right time zone."""

import csv
import io
from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from gridcls.cli import replay
from gridcls.cli.main import app
from gridcls.errors import UserError
from gridcls.signals.samples import iso
from gridcls.store import labels
from gridcls.store.database import Store
from tests.grids import with_sag
from tests.sites import Site

BERLIN = {"time_zone": "Europe/Berlin"}


def record(site, name="elm.csv", suffix="", hours=(0, 1)):
    """A sag each hour, so that one moves to exactly where the other was."""
    lines = ["source,time,va_mag,freq"]
    for hour in hours:
        block = with_sag(residual=0.4 + 0.3 * (hour % 2)).block()
        for time_ns, row in zip(block.time_ns.tolist(), block.values, strict=True):
            lines.append(f"elm,{iso(time_ns + hour * 3600 * 10**9)[:26]}{suffix},{row[0]},{row[12]}")
    (site.folder / name).write_text("\n".join(lines))
    return name


def new_site(folder, **sections):
    return Site(folder, signal={"channels": ["va_mag", "freq"]}, **sections)


@pytest.fixture
def site(tmp_path):
    site = new_site(tmp_path / "site")
    site("replay", record(site))
    deep, shallow = (event["id"] for event in site.events())
    site("label", "set", deep, "bird")
    site("label", "set", deep, "tree", "--note", "seen on patrol")
    site("label", "set", shallow, "motor")
    site("label", "withdraw", shallow)
    (site.folder / "log.csv").write_text("source,start,label\nelm,2026-03-01T08:00:20Z,normal\n")
    site("label", "import", "log.csv", "--data", "elm.csv")
    site.configure(input=BERLIN)
    return site


def history(site):
    return list(csv.DictReader(io.StringIO(site("label", "export", "--history").stdout)))


def said(rows, hours=0):
    """Without the ids, and with the times moved."""
    moved = timedelta(hours=hours)
    return [
        [
            datetime.fromisoformat(cell) + moved if key in ("start", "end") else cell
            for key, cell in row.items()
            if key != "id"
        ]
        for row in rows
    ]


def assert_replaced(site, before, tmp_path):
    fresh = new_site(tmp_path / "fresh", input=BERLIN)
    fresh("replay", site.folder / "elm.csv")
    deep, shallow = fresh.events()
    assert site.events() == [deep | {"label": "tree"}, shallow]
    assert said(history(site)) == said(before, hours=-1)
    assert site.value("SELECT count(*) FROM incidents") == 2
    with Store(site.settings) as store:
        tree, normal = labels.examples(store)
    assert (tree.window[:, 0].min() < 0.5 * 7967, normal.name) == (True, "normal")


def test_nothing_changes_until_the_user_agrees_and_then_labels_follow(site, tmp_path):
    events, before = site.events(), history(site)
    refusal = site("replay", "elm.csv", ok=False).stderr
    assert "from UTC to Europe/Berlin" in refusal and "2 events" in refusal and "--replace" in refusal
    assert (site.events(), history(site)) == (events, before)
    site("replay", "elm.csv", "--replace")
    assert_replaced(site, before, tmp_path)
    assert "time zone" not in site("replay", ".").stderr
    assert_replaced(site, before, tmp_path)


def test_a_terminal_is_asked(site, tmp_path, monkeypatch):
    events, before = site.events(), history(site)
    monkeypatch.chdir(site.folder)
    monkeypatch.setattr(replay, "sys", SimpleNamespace(stdin=SimpleNamespace(isatty=lambda: True)))
    assert isinstance(CliRunner().invoke(app, ["replay", "elm.csv"], input="\n").exception, UserError)
    assert site.events() == events
    assert "keeping their labels? [y/N]" in CliRunner().invoke(app, ["replay", "elm.csv"], input="y\n").stderr
    assert_replaced(site, before, tmp_path)


def test_events_that_stand_twice_are_joined(site):
    site.configure(input={"time_zone": "Asia/Tokyo"})
    before = history(site)
    site("replay", "elm.csv", "--keep-both")
    new = site.events()[:2]
    assert len(site.events()) == 4
    site("replay", "elm.csv", "--replace")
    assert site.events() == [new[0] | {"label": "tree"}, new[1]]
    assert said(history(site)) == said(before, hours=-9)


def test_times_with_an_offset_and_other_days_of_the_same_name_are_left_alone(tmp_path):
    site = new_site(tmp_path)
    site("replay", record(site, "utc.csv", "Z"), record(site, hours=[24]))
    events = site.events()
    site.configure(input=BERLIN)
    site("replay", "utc.csv", record(site, hours=[48]), "--replace")
    assert site.events()[:-1] == events


def test_labels_never_go_to_the_event_of_a_file_that_has_yet_to_be_moved(tmp_path):
    site = new_site(tmp_path)
    site("replay", record(site, "eight.csv", hours=[0]), record(site, "nine.csv", hours=[1]))
    site("label", "set", site.events()[1]["id"], "tree")
    events = site.events()
    site.configure(input=BERLIN)
    assert "one of 'eight.csv'" in site("replay", "nine.csv", "--replace", ok=False).stderr
    assert site.events() == events
    site("replay", "nine.csv", "eight.csv", "--replace")
    assert [(event["start"][11:13], event["label"]) for event in site.events()] == [
        ("07", None),
        ("08", "tree"),
    ]
