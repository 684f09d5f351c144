import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gridcls.config.load import load
from gridcls.errors import UserError
from gridcls.store import captures, labels
from gridcls.store.database import Store
from tests.cli.operator_commands import objects, run
from tests.labeling.stocked import add_event, add_events, open_store, said


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open_store(tmp_path) as opened:
        yield opened


def test_without_a_terminal_it_says_what_to_use(store):
    with pytest.raises(UserError, match=r"label set.*label import"):
        run("label")


def test_set_labels_an_event_or_its_incident_and_never_replaces_the_class(store):
    first, second = (add_event(store, 0, source=source) for source in "ab")
    assert "new class" in run(f"label set {first.id[:8]} LG --who 'day shift' --note 'a tree'")
    assert [(one["class"], one["label"]) for one in objects("events --source a")] == [("sag", "LG")]
    run(f"label set {first.id} lg --incident")
    assert said(store) == {first.id: "LG", second.id: "LG"}
    run(f"label withdraw {second.id}")
    assert said(store) == {first.id: "LG"}
    record = next(csv.DictReader(run("label export --history").splitlines()))
    assert (record["who"], record["how"], record["note"]) == ("day shift", "set", "a tree")
    with pytest.raises(UserError, match="No event"):
        run("label set nothing LG")


@pytest.mark.parametrize("command", ["label --config {} export", "label export --config {}"])
def test_the_config_may_stand_on_either_side_of_the_subcommand(store, tmp_path, monkeypatch, command):
    monkeypatch.chdir(store.path)
    assert run(command.format(tmp_path / "gridcls.toml")) == "source,start,end,label\n"


def test_an_outage_log_in_local_time_lists_the_rows_that_matched_nothing(store):
    event = add_event(store, 0.5)  # 08:00:30 UTC
    Path("log.csv").write_text("time,cause\n2026-03-01 09:00,tree\n2026-03-01 14:00,bird\n")
    with pytest.raises(UserError, match="--tolerance"):
        run("label import log.csv --time-zone Europe/Berlin")
    printed = run("label import log.csv --time-zone Europe/Berlin --tolerance 60")
    assert said(store) == {event.id: "tree"}
    assert "bird" in printed and "tree" not in printed


@pytest.mark.parametrize("name", [".", "absent.csv"])
def test_importing_what_is_no_file_says_so(store, name):
    with pytest.raises(UserError, match="is no file"):
        run(f"label import {name}")


def test_an_export_is_safe_in_a_spreadsheet_reads_back_and_overwrites_nothing(store, tmp_path):
    (event,) = add_events(store, ["fault_lg"], source="=1+1")
    run(f"label set {event.id} @risk")
    run("label export out.csv")
    (row,) = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert (row["source"], row["label"]) == ("'=1+1", "'@risk")
    assert objects("label import out.csv --tolerance 0")[0]["unchanged"] == 1
    with pytest.raises(UserError, match="--force"):
        run("label export out.csv")
    run("label export out.csv --force")


def test_accuracy_is_not_measured_before_a_blind_answer(store):
    assert "Not measured" in run("label accuracy")


def test_labels_cut_from_a_recording_are_those_of_its_replayed_events(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recording, spans = (
        data / "streams" / "generator" / name for name in ("learn.parquet", "learn-labels-20.csv")
    )
    run("init", recording)

    def examples_after(folder, *commands):
        monkeypatch.setenv("GRIDCLS_STORE__PATH", folder)
        for command in commands:
            run(*command)
        with Store(load()) as store:
            assert len(labels.every(store)) == 20
            return {one.label.item: (one.name, one.window) for one in labels.examples(store)}

    replay, plain = ("replay", recording), ("label import", spans)
    with_data = (*plain, "--data", recording)
    replayed = examples_after("one", replay, plain, with_data)
    np.testing.assert_equal(examples_after("other", with_data, with_data), replayed)
    assert len(replayed) == 20
    np.testing.assert_equal(examples_after("other", replay, plain), replayed)
    assert len(objects("events --labelled")) == 20


def test_the_screen_and_the_event_list_load_neither_torch_nor_river():
    code = "import sys, gridcls.cli.main, gridcls.labeling.screen.app; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"torch", "river", "sklearn", "scipy", "pyarrow", "kafka"} & set(loaded.split())


def test_labels_go_to_another_site_with_their_samples(store, monkeypatch):
    event = add_event(store, 0)
    run(f"label set {event.id} fault_lg --note private")
    with pytest.raises(UserError, match="needs a file"):
        run("label export --samples")
    run("label export site.labels --samples")
    assert b"private" not in Path("site.labels").read_bytes()

    # Its window is longer, so it is cut again from the capture.
    monkeypatch.setenv("GRIDCLS_STORE__PATH", "elsewhere")
    monkeypatch.setenv("GRIDCLS_WINDOW__LENGTH_S", "6")
    assert objects("label import site.labels")[0]["added"] == 1
    with Store(load(Path("gridcls.toml"))) as other:
        [example] = labels.examples(other)
    assert example.name == "fault_lg"
    np.testing.assert_array_equal(example.window, captures.load(store, event.id).values[15:195])
