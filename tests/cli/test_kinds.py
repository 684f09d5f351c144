"""PMUs and relays in one installation, through the real commands."""

import csv
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gridcls.errors import UserError
from gridcls.signals.samples import SECOND, iso
from gridcls.signals.simulator.fleet import START_NS, Fleet, default_signal
from gridcls.store import labels
from tests.cli.operator_commands import objects, run
from tests.labeling.stocked import open_store
from tests.sites import Site

# Neither is in the form that its model sees.
PMU = replace(default_signal("phasor", 50), sample_rate_hz=50)
RELAY = default_signal("waveform", 50)
CLASSES = {"phasor": ("generation_loss", "motor_start"), "waveform": ("fault_lg", "fault_lll")}


def disturbance(signal, name, truth, minute):
    """Its samples, and its onset."""
    start_ns, before_s = START_NS + minute * 60 * SECOND, 6 if signal is PMU else 0.3
    fleet = Fleet(signal, sources=1, seed=minute, start_ns=start_ns, interval_s=None)
    fleet.inject(truth, onset_ns := start_ns + round(before_s * SECOND), severity=0.9)
    (block,) = fleet.blocks(3 * before_s, 3 * before_s)
    return replace(block, source=name, channels=signal.channels), onset_ns


def record(folder, signal, name, truth, minute):
    """Writes one disturbance, and returns its row for a labels file."""
    block, onset_ns = disturbance(signal, name, truth, minute)
    columns = {
        "source": [name] * len(block.time_ns),
        "time": pa.array(block.time_ns, pa.timestamp("ns", "UTC")),
    }
    columns |= dict(zip(signal.channels, np.ascontiguousarray(block.values.T), strict=True))
    Path(folder).mkdir(exist_ok=True)
    pq.write_table(pa.table(columns), f"{folder}/{name}.parquet")
    return name, iso(onset_ns), iso(onset_ns + SECOND // 10), truth


def record_all(folder, each, first_minute):
    wanted = [(signal, truth) for signal in (PMU, RELAY) for truth in CLASSES[signal.kind] * each]
    rows = [
        record(folder, signal, f"{signal.kind}-{minute}", truth, minute)
        for minute, (signal, truth) in enumerate(wanted, first_minute)
    ]
    with Path(f"{folder}.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("source", "start", "end", "label"), *rows])
    return {source: truth for source, _, _, truth in rows}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    open_store(folder, learning__gate__folds=2).close()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        record_all("past", 5, 0)
        run("replay past")
        assert objects("label import past.csv")[0]["added"] == 20
        (outcome,) = objects("train")
    results = {kind: (own["version"], own["result"]) for kind, own in outcome["kinds"].items()}
    assert results == {"phasor": ("v1", "promoted"), "waveform": ("v2", "promoted")}, outcome
    return folder


@pytest.fixture
def site(trained, tmp_path, monkeypatch):
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_each_kinds_events_are_named_by_its_own_model(site):
    truth = record_all("new", 1, 100)
    run("replay new")
    for source, name in truth.items():
        event = objects(f"events --source {source}")[0]
        model = "v1" if source.startswith("phasor") else "v2"
        assert (event["class"], event["decided_by"], event["model"]) == (name, "model", model)
    assert objects("evaluate new.csv")[0]["accuracy"] == 1
    pooled = {(row["signal_kind"], row["model"]) for row in objects("pool list")}
    assert pooled == {("phasor", "v1"), ("waveform", "v2")}
    run("pool purge --kind phasor")
    assert [bool(classes) for classes in objects("pool show")[0]["kinds"].values()] == [False, True]


def test_status_shows_each_model_and_what_each_source_is(site):
    (status,) = objects("status")
    assert {kind: own["model"] for kind, own in status["kinds"].items()} == {"phasor": "v1", "waveform": "v2"}
    keys = "signal_kind", "sample_rate_hz", "nominal_frequency_hz", "triggered"
    learned = {tuple(source[key] for key in keys) for source in status["sources"]}
    assert learned == {("phasor", 50, 50, False), ("waveform", 1600, 50, True)}
    assert "Model (waveform)" in run("status") and "1600/s" in run("status")


def test_a_rollback_asks_which_kind_and_leaves_the_other(site):
    assert [report["signal_kind"] for report in objects("model show")] == ["phasor", "waveform"]
    with pytest.raises(UserError, match="--kind phasor for v1 or --kind waveform for v2"):
        run("model rollback")
    assert "No waveform model is active: the rules name" in run("model rollback --kind waveform")
    assert [row["active"] for row in objects("model list")] == [True, False]
    run("model promote v2")
    assert [row["active"] for row in objects("model list")] == [True, True]


@pytest.mark.parametrize(("source", "name"), [("phasor-1", "out.parquet"), ("waveform-11", "out.csv")])
def test_an_exported_capture_replays_to_the_same_event(site, monkeypatch, source, name):
    event = objects(f"events --source {source}")[0]
    assert "at 50 Hz" in run(f"events show {event['id']}")
    run(f"events capture {event['id']} {name}")
    monkeypatch.setenv("GRIDCLS_STORE__PATH", "elsewhere")
    run(f"replay {name}")
    again = objects("events")[0]
    assert (again["id"], again["conditions"]) == (event["id"], event["conditions"])
    assert again["residual_pu"] == pytest.approx(event["residual_pu"], abs=0.01)


def test_exported_labels_and_their_recordings_fill_a_new_store(site, monkeypatch):
    run("label export labels.csv")
    monkeypatch.setenv("GRIDCLS_STORE__PATH", "elsewhere")
    run("label import labels.csv --data past")
    with open_store(Path()) as store:
        assert [len(labels.examples(own)) for own in store.each_kind()] == [10, 10]


def test_a_row_just_before_a_relays_fault_is_not_taken_for_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record("past", RELAY, "relay", "fault_lg", 0)
    start = iso(START_NS + SECOND // 10)
    Path("labels.csv").write_text(f"source,start,end,label\nrelay,{start},{start},normal")
    with open_store(tmp_path) as store:
        assert objects("label import labels.csv --data past")[0]["without_event"] == 1
        assert len(labels.examples(store.of_kind("waveform"))) == 1


def test_a_worker_gets_both_models_from_its_hub(broker, site, tmp_path):
    blocks = [disturbance(PMU, "pmu", "motor_start", 101)[0], disturbance(RELAY, "relay", "fault_lg", 102)[0]]
    with Site(tmp_path, broker, learning={"enabled": False}) as live:
        live.publish(blocks)
        hub, worker = live.start("hub"), live.start("worker")

        def named():
            found = [event for event in live.closed_events() if event["source"] in ("pmu", "relay")]
            return len(found) >= 2 and {(event["source"], event["class"], event["model"]) for event in found}

        assert live.wait_for(named, "both events") == {
            ("pmu", "motor_start", "v1"),
            ("relay", "fault_lg", "v2"),
        }
        assert [daemon.metric("gridcls_model_info") for daemon in (hub, worker)] == [2, 2]
