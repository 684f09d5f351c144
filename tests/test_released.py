"""What the released version wrote, in tests/released/, still opens whole."""

import csv
import io
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

from gridcls.config.load import load
from gridcls.store import captures, versions
from gridcls.store.database import Store
from gridcls.stream.worker.partition import Partition
from tests.sites import Site

RELEASED = Path(__file__).parent / "released"
ANSWERS = json.loads((RELEASED / "answers.json").read_text())


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    shutil.copy(RELEASED / "gridcls.toml", tmp_path)
    with tarfile.open(RELEASED / "state.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    site.settings = load(tmp_path / "gridcls.toml")
    return site


def objects(site, *arguments):
    return [json.loads(line) for line in site(*arguments, "--json").stdout.splitlines()]


def assert_kept(now, released):
    """Fields may have been added."""
    assert [{key: new[key] for key in old} for new, old in zip(now, released, strict=True)] == released


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_every_event_keeps_every_field_and_can_be_traced(site):
    events = ANSWERS["events"]
    assert_kept(objects(site, "events"), events)
    for name in ("swell", "underfrequency", "unknown", "fault_ll"):
        event = next(event for event in events if event["class"] == name)
        assert event["id"] in site("events", "show", event["id"]).stdout
    status = site.json("status")
    assert (status["events"], status["labels"], status["model"]) == (len(events), 23, "v1")


def test_old_events_are_given_their_conditions_and_severity(site):
    rated = {(e["rule_class"], e["severity"]) for e in objects(site, "events") if e["conditions"]}
    assert {("underfrequency", "critical"), ("swell", "warning")} <= rated


def test_old_incidents_are_listed_and_shown_with_all_their_events(site):
    sources = {}
    for event in sorted(ANSWERS["events"], key=lambda event: event["start"]):
        sources.setdefault(event["incident"], set()).add(event["source"])
    found = objects(site, "incidents")
    assert [(one["id"], one["sources"]) for one in found] == [(key, len(own)) for key, own in sources.items()]
    assert {"critical", "warning"} <= {one["severity"] for one in found} and any(
        one["label"] for one in found
    )
    assert found[0]["worst_source"] in site("incidents", "show", found[0]["id"]).stdout


def test_labels_keep_their_corrections_and_withdrawals(site):
    assert_kept(table(site("label", "export").stdout), table(ANSWERS["labels"]))
    assert_kept(table(site("label", "export", "--history").stdout), table(ANSWERS["label_history"]))


def test_the_pool_and_the_versions_are_listed_as_before(site):
    assert_kept(objects(site, "pool", "list"), ANSWERS["pool"])
    assert_kept(objects(site, "model", "list"), ANSWERS["models"])


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_model_predicts_as_before(site, version):
    with Store(site.settings) as store:
        windows = np.stack([captures.window(store, item) for item in ANSWERS["windows"]])
        proba = versions.load(store, version).classifier.predict_proba(windows)
    # Another processor rounds otherwise. The two versions differ by far more.
    np.testing.assert_allclose(proba, ANSWERS["proba"][version], atol=2e-3)


def test_versions_can_be_promoted_rolled_back_and_trained_on(site):
    site("model", "promote", "v2")
    assert site.json("status")["model"] == "v2"
    site("model", "rollback")
    assert site.json("status")["model"] == "v1"
    for event in ANSWERS["events"][-4:]:
        site("label", "set", event["id"], event["class"])
    site("train")
    newest = objects(site, "model", "list")[-1]
    assert (newest["id"], newest["parent"], newest["active"]) == ("v3", "v1", True)


def test_its_checkpoint_is_refused_by_its_format_number():
    partition = Partition(load(RELEASED / "gridcls.toml"), "pmus/0", 24)
    with pytest.raises(ValueError, match="its format is 1"):
        partition.restore((RELEASED / "checkpoint.bin").read_bytes(), 0)
    assert not partition.sources
