import json
import subprocess
import sys
import time

import pytest

from gridcls.config.load import validate
from gridcls.errors import UserError
from gridcls.labeling.learning.candidates import submit
from gridcls.store import activations, versions
from gridcls.store.database import Store


def open_store(folder, rate_hz=10, **learning):
    signal = {"kind": "generic", "sample_rate_hz": rate_hz, "channels": ["x"]}
    return Store(validate({"signal": signal, "store": {"path": folder}, "learning": learning}))


@pytest.fixture
def store(tmp_path):
    with open_store(tmp_path) as opened:
        opened.execute("PRAGMA synchronous = OFF")
        yield opened


def offer(store, kind="fine_tune", **rest):
    """The store never looks inside the weights."""
    count = len(versions.every(store))
    rest = {"parent": versions.active_id(store), "labels_seq": count + 1, "examples": [f"e{count}"]} | rest
    return submit(store, versions.Draft(f"weights {count}".encode(), ["a", "b"], kind, **rest))


def test_a_version_is_files_with_a_checksum_and_a_lineage(store):
    assert versions.active_id(store) is None
    offer(store, "first")
    offer(store, "prototypes", examples=[])
    manifest = json.loads((store.path / "models" / "v2.json").read_text())

    assert versions.active_id(store) == "v2"
    assert versions.weights(store, "v2") == b"weights 1"
    assert (manifest["parent"], manifest["sha256"]) == ("v1", versions.manifest(store, "v2").sha256)
    assert versions.examples_of(store, "v2") == ["e0"]


@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: file.write_bytes(b"other")])
def test_a_damaged_version_is_neither_loaded_nor_returned_to(store, damage):
    for _ in range(3):
        offer(store)
    damage(store.path / "models" / "v2.safetensors")
    for action in (versions.load, activations.promote, lambda store, _: activations.rollback(store, "me")):
        with pytest.raises(UserError):
            action(store, "v2")
    assert versions.active(store).status == "promoted"
    assert activations.rollback(store, "me", to="v1") == "v1"


def test_a_version_for_another_signal_is_not_promoted(tmp_path):
    with open_store(tmp_path, promotion="manual") as store:
        offer(store)
    with open_store(tmp_path, rate_hz=20) as store, pytest.raises(UserError, match="sample_rate_hz"):
        activations.promote(store, "v1")


def test_rollback_walks_back_to_no_model_and_skips_what_was_never_active(store):
    offer(store, "first")
    offer(store, status="refused")
    offer(store, "prototypes")
    offer(store)
    assert [activations.rollback(store, "me") for _ in range(3)] == ["v3", "v1", None]
    assert [version.status for version in versions.every(store)] == [
        "rejected",
        "refused",
        "rejected",
        "rejected",
    ]
    with pytest.raises(UserError):
        activations.rollback(store, "me")


def test_rollback_undoes_the_promotion_of_an_old_version(store):
    offer(store)
    offer(store)
    activations.promote(store, "v1", "promote", "me")
    assert activations.rollback(store, "me") == "v2"
    assert [(each.how, each.who) for each in activations.history(store, "v2")][-1] == ("rollback", "me")


def test_the_labels_of_a_rejected_version_are_not_promoted_again(store):
    offer(store, labels_seq=20)
    offer(store, labels_seq=25)
    activations.rollback(store, "me")
    assert offer(store, labels_seq=25).result == "held"
    assert offer(store, labels_seq=30).result == "promoted"


def test_a_candidate_does_not_undo_a_rollback_made_while_it_trained(store):
    offer(store)
    offer(store)
    activations.rollback(store, "me")
    assert offer(store, parent="v2").result == "held"
    assert versions.active_id(store) == "v1"


def test_manual_promotion_holds_every_kind(tmp_path):
    with open_store(tmp_path, promotion="manual") as store:
        assert offer(store, "first").result == "held"
        activations.promote(store, "v1", "promote", "me")
        assert offer(store, "prototypes").result == "held"
        assert versions.active_id(store) == "v1"


def test_hourly_updates_stay_bounded_and_leave_what_is_needed(store, monkeypatch):
    monkeypatch.setattr(versions, "KEEP_ROWS", 5)
    offer(store, "first")
    offer(store, "prototypes")
    offer(store)
    offer(store, status="refused")
    (store.path / "models" / "v77.safetensors.part").write_bytes(b"left by a killed trainer")
    for _ in range(40):
        offer(store, "prototypes")

    kept = {file.stem for file in (store.path / "models").iterdir()}
    assert kept == {"v1", "v2", "v3", "v4", "v41", "v42", "v43", "v44"}
    assert len(versions.every(store)) < 20
    with pytest.raises(UserError):
        versions.weights(store, "v40")
    assert [activations.rollback(store, "me") for _ in range(6)] == ["v43", "v42", "v41", "v3", "v2", "v1"]


def test_only_a_model_trained_since_the_drift_clears_it(store):
    offer(store)
    early = versions.add(store, versions.Draft(b"early", ["a"], "fine_tune"))
    store.set_fact("drift", {"since_at": time.time_ns(), "what": "load"})
    activations.promote(store, early)
    offer(store, "prototypes")
    assert store.fact("drift")
    offer(store)
    assert store.fact("drift") is None


def test_reading_versions_and_reports_needs_neither_torch_nor_river():
    modules = "gridcls.labeling.learning.model_report, gridcls.labeling.learning.fine_tune, "
    modules += "gridcls.cli.model, gridcls.cli.pool"
    code = f"import sys, {modules}; print(sorted({{'torch', 'river'}} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
