"""The commands on real recordings, with the config that `init` drafts."""

import csv
from collections import Counter, defaultdict

import numpy as np
import pyarrow.parquet as pq
import pytest

from gridcls.cli.init import init
from gridcls.config.load import load
from gridcls.readers.files.label_files import parse_time
from gridcls.readers.files.recordings import read_files
from gridcls.signals.samples import SECOND, Span
from gridcls.store import labels
from gridcls.store.database import Store
from gridcls.stream.detect.engine import Engine
from gridcls.stream.labelled_spans import cut_spans
from gridcls.stream.replay import reports
from tests.sites import Site


def drafted(folder, recording):
    site = Site(folder)
    (folder / "gridcls.toml").unlink()
    site("init", recording)
    site.settings = load(folder / "gridcls.toml")
    return site


def test_twenty_labels_teach_it_the_generators_faults(data, tmp_path):
    folder = data / "streams" / "generator"
    site = drafted(tmp_path, folder / "learn.parquet")
    summary = site.json("replay", folder / "learn.parquet")
    assert [file["events"] for file in summary.pop("files")] == [192]
    assert summary == {
        "samples": 48_960,
        "windows": 768,
        "events": 192,
        "rejected": {},
    }
    site("label", "import", folder / "learn-labels-20.csv", "--data", folder / "learn.parquet")
    site("train")
    site("replay", folder / "test.parquet")
    scores = site.json("evaluate", folder / "test-labels.csv")
    assert scores["event_recall"] >= 0.95
    assert scores["macro_f1"] >= 0.75
    assert scores["false_events"] <= 2


def test_labelled_spans_are_cut_as_serving_cuts_them(data, tmp_path):
    folder, examples = data / "streams" / "generator", []
    recording, spans = folder / "learn.parquet", folder / "learn-labels-20.csv"
    for name, commands in {
        "served": [("replay", recording), ("label", "import", spans)],
        "cut": [("label", "import", spans, "--data", recording)],
    }.items():
        site = drafted(tmp_path / name, recording)
        for command in commands:
            site(*command)
        with Store(site.settings) as store:
            examples.append({e.label.item: (e.name, e.window.tobytes()) for e in labels.examples(store)})
    assert len(examples[0]) == 20
    assert examples[0] == examples[1]

    start_ns = parse_time("2024-01-01T00:00:00Z")
    quiet, nowhere = (
        Span("bench", at, at, "normal") for at in (start_ns + SECOND // 24, start_ns + 30 * SECOND)
    )
    cut, nothing = cut_spans([recording], [quiet, nowhere], site.settings, SECOND // 100)
    np.testing.assert_array_equal(cut.window[:, 0], pq.read_table(recording)["va"].to_numpy()[8:136])
    assert nothing is None


def test_field_sags_have_their_true_depth_and_share_an_incident_across_sites(data, tmp_path):
    folder = data / "streams" / "upmu"
    site = drafted(tmp_path, folder / "sags.parquet")
    site("replay", folder / "sags.parquet")
    events, deep, incidents = site.events(), 0, defaultdict(set)
    for clip in csv.DictReader((folder / "lowest-voltage.csv").read_text().splitlines()):
        near = [e for e in events if abs(parse_time(e["start"]) - parse_time(clip["time"])) < 2 * SECOND]
        incidents[clip["time"][:19]] |= {event["incident"] for event in near}
        if float(clip["residual_pu"]) < 0.88:
            depths = [e["residual_pu"] for e in near if e["source"] == clip["source"] and e["class"] == "sag"]
            assert min(depths) == pytest.approx(float(clip["residual_pu"]), abs=0.01)
            deep += 1
    assert deep == 35
    assert [len(ids) for ids in incidents.values()] == [1] * 20


def test_undisturbed_mains_raise_nothing(data, tmp_path):
    recording = data / "streams" / "mains" / "quiet.parquet"
    summary = drafted(tmp_path, recording).json("replay", recording)
    assert (summary["samples"], summary["events"], summary["rejected"]) == (2_108_807, 0, {})


def test_a_record_that_is_faulted_from_its_first_sample_is_a_sag(data, tmp_path):
    (record,) = (data / "files" / "comtrade" / "xiong_tree_contact").glob("BAY10*.CFG")
    site = drafted(tmp_path, record)
    site("replay", record)
    (event,) = site.events()
    assert (event["class"], event["residual_pu"]) == ("sag", pytest.approx(0.6, abs=0.06))


def test_a_folder_of_many_recorders_gives_the_events_that_each_record_gives_alone(data, tmp_path):
    def found(path, folder):
        folder.mkdir()
        init([path], config=folder / "gridcls.toml")
        settings, accounts, events = load(folder / "gridcls.toml"), {}, {}
        for report in reports(Engine(settings, {}), read_files([path], settings, Counter(), None, accounts)):
            for event in (finding.event for finding in report.findings):
                events[event.source, event.start_ns] = event.end_ns, event.conditions, event.measures
        return events, {file: (one.samples, one.periods, one.rates_hz) for file, one in accounts.items()}

    records = data / "files" / "comtrade"
    events, accounts = found(records, tmp_path / "all")
    alone = [found(path, tmp_path / path.name) for path in accounts]
    assert len(alone) == 11 and len(events) >= 5
    assert accounts == {file: account for _, own in alone for file, account in own.items()}
    assert events == {key: event for own, _ in alone for key, event in own.items()}


def test_init_and_replay_name_what_they_leave_out_and_a_reversed_phase(data, tmp_path):
    folder, site = data / "files" / "comtrade" / "drewsilcock", Site(tmp_path)
    (tmp_path / "gridcls.toml").unlink()
    for said in (site("init", folder).stdout.partition("CHECK THESE")[2], site("replay", folder).stderr):
        said = " ".join(said.split())
        assert "not read: 'K1 -IG', 'J2 -VX'" in said and "'J2 -VC' are read as three phases, but" in said
