import csv
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from gridcls.config.load import validate
from gridcls.errors import UserError
from gridcls.labeling.labels import give
from gridcls.readers.files.recordings import read_files
from gridcls.reports.event_text import measures
from tests.cli.operator_commands import objects, run
from tests.labeling.stocked import SIGNAL, add_event, add_events, open_store, recorded


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open_store(tmp_path) as opened:
        yield opened


def test_json_has_every_event_and_the_table_the_newest(store):
    assert run("events --json") == ""
    stored = add_events(store, ["fault_lg"] * 60)
    assert objects("events") == [event.to_json() for event in stored]
    table = run("events")
    assert [event for event in stored if event.id in table] == stored[-50:]


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ("--source b", [1]),
        ("--class swell", [2]),
        ("--class SWELL", [2]),
        ("--since 2026-03-01T08:01:00Z", [1, 2]),
        ("--until '2026-03-01 09:01' --time-zone Europe/Berlin", [0, 1]),
        ("--labelled", [0]),
        ("--unlabelled --limit 1", [2]),
        ("--limit 2", [1, 2]),
    ],
)
def test_filters(store, options, wanted):
    stored = [add_event(store, 0), add_event(store, 1, source="b"), add_event(store, 2, name="swell")]
    give(store, stored[0], "LG", "set")
    assert [one["id"] for one in objects(f"events {options}")] == [stored[at].id for at in wanted]


def test_names_stay_text_in_the_terminal_and_in_a_spreadsheet(store):
    event = add_event(store, 0, source="=[red]\x1b[2J", measures={"rocof_hz_per_s": -1.5})
    for command in ("events", f"events show {event.id}"):
        assert r"=[red]\x1b[2J" in run(command) and "\x1b" not in run(command)
    run("events -o out.csv")
    (row,) = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert (row["source"][:2], row["rocof_hz_per_s"]) == ("'=", "-1.5")
    with pytest.raises(UserError, match="exists"):
        run("events -o out.csv")


def test_show_plots_and_traces_an_event_also_once_its_samples_are_gone(store):
    store.execute("INSERT INTO configs VALUES ('c0ffee', ?)", ['{"rules": {"sag_pu": 0.9}}'])
    trace = {"origin": "grid/3", "first_offset": 1200, "last_offset": 1290, "config": "c0ffee"}
    event, other = add_event(store, 0, model="v7", trace=trace), add_event(store, 0, source="pmu-02")
    give(store, event, "LG", "set", "day shift")
    give(store, event, "LL", "screen", "night shift", "two phases")
    shown = run(f"events show {event.id[:9]}")
    wanted = ["frequency, Hz", "grid/3, offsets 1200 to 1290", "c0ffee", "v7", other.id, "LG, by day shift"]
    assert [part for part in [*wanted, "LL, by night shift"] if part not in shown] == []
    (traced,) = objects(f"events show {event.id}")
    assert (traced["settings"], traced["capture"]["samples"]) == ({"rules": {"sag_pu": 0.9}}, 240)

    store.execute("DELETE FROM captures")
    assert "dropped" in run(f"events show {other.id}")
    with pytest.raises(UserError, match="dropped"):
        run(f"events capture {other.id} out.csv")


def test_a_capture_is_written_exactly_with_its_gaps(store):
    values = recorded("fault_lg", 0).copy()
    values[10, 0] = np.nan
    event = add_event(store, 0, values=values)
    for name in ("out.parquet", "out.csv"):
        run(f"events capture {event.id} {name}")
    table, rows = pq.read_table("out.parquet"), list(csv.reader(Path("out.csv").read_text().splitlines()))
    assert table.column_names == rows[0] == ["source", "time", *SIGNAL.channels]
    assert table["time"][60].value == event.start_ns and rows[61][1] == "2026-03-01T08:00:00.000000000Z"
    np.testing.assert_array_equal(np.stack([table[name].to_numpy() for name in SIGNAL.channels], 1), values)
    np.testing.assert_array_equal(
        np.float32([[cell or "nan" for cell in row[2:]] for row in rows[1:]]), values
    )


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_written_capture_replays_to_its_event(store, monkeypatch, name):
    event = add_event(store, 0, seed=4)
    run(f"events capture {event.id} {name}")
    monkeypatch.setenv("GRIDCLS_STORE__PATH", "elsewhere")
    assert objects(f"replay {name}")[0]["samples"] == 240
    assert [one["start"][:20] for one in objects("events")] == ["2026-03-01T08:00:00."]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_written_capture_is_read_back_unscaled_whatever_the_input_settings(store, name):
    values = recorded("fault_lg", 0)
    run(f"events capture {add_event(store, 0, values=values).id} {name}")
    given = {"scale": {"va_mag": 1000.0}, "angle_unit": "rad", "frequency_offset_hz": 60.0}
    given |= {"encoding": "utf-16", "decimal": ",", "source_from": "file"}
    settings = validate({"signal": asdict(SIGNAL), "input": given})
    blocks = list(read_files([Path(name)], settings, Counter()))
    assert {block.source for block in blocks} == {"pmu-01"}
    np.testing.assert_array_equal(np.concatenate([block.values for block in blocks]), values)


def test_a_swell_goes_up_and_a_sag_down():
    assert measures({"residual_pu": 1.2, "peak_pu": 1.2}) == "up to 1.20 pu"
    assert measures({"residual_pu": 0.5, "peak_pu": 1.2}) == "down to 0.50 pu, up to 1.20 pu"


def test_people_read_and_type_times_in_the_configured_zone_and_json_stays_in_utc(store, monkeypatch):
    monkeypatch.setenv("GRIDCLS_DISPLAY__TIME_ZONE", "Asia/Kolkata")
    early, late = add_event(store, 0), add_event(store, 5)
    for command in ("events", "incidents", f"events show {early.id}", f"incidents show {early.incident}"):
        assert "2026-03-01T13:30:00.000+05:30" in run(command) and "T08:0" not in run(command)
    assert [one["start"] for one in objects("events --since '2026-03-01 13:31'")] == [
        "2026-03-01T08:05:00.000000+00:00"
    ]
    monkeypatch.setattr("time.time_ns", lambda: late.start_ns + 3600 * 10**9)
    assert [one["id"] for one in objects("incidents --since 62m")] == [late.incident]
    assert len(objects("events --since today")) == 2 and not objects("events --until today")


def test_the_table_names_each_incident_and_both_lists_filter_by_label(store):
    first, second, _ = add_events(store, ["fault_lg"] * 3)
    give(store, first, "tree", "set")
    give(store, second, "bird", "set")
    assert f"{first.id}  {first.incident}" in run("events")
    assert [one["id"] for one in objects("events --label TREE")] == [first.id]
    assert [one["id"] for one in objects("incidents --label bird --limit 1")] == [second.incident]
    assert [one["id"] for one in objects(f"events --incident {first.incident[:8]}")] == [first.id]


def test_the_other_kind_of_id_is_named_as_such_with_the_way_on(store):
    event = add_event(store, 0)
    with pytest.raises(UserError, match=f"is an incident's id.* show {event.incident}`"):
        run(f"events show {event.incident[:6]}")
    for command in ("incidents show", "events --incident", "incidents --incident"):
        with pytest.raises(UserError, match=f"is an event's id.* {event.incident}"):
            run(command, event.id[:6])
