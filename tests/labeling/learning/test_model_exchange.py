"""A version, or labels with their samples, go from one site to another."""

from dataclasses import asdict, replace

import numpy as np
import pytest

from gridcls import ExTPACLClassifier
from gridcls.config.load import validate
from gridcls.errors import UserError
from gridcls.labeling import label_exchange, renaming
from gridcls.labeling.learning import dataset
from gridcls.labeling.learning.fine_tune import train
from gridcls.labeling.learning.model_exchange import import_version
from gridcls.signals.signal import Signal
from gridcls.signals.simulator.fleet import Fleet, default_signal, examples
from gridcls.store import labels, versions
from gridcls.store.database import Store
from tests.cli.learning_commands import objects, run
from tests.labeling.learning.trained import CLASSES, active, move_prototypes, new_site, trained_site

CHANNELS = default_signal().channels
EUROPE = Signal("phasor", 50, 50, CHANNELS[::-1])


@pytest.fixture
def home(tmp_path):
    return trained_site(tmp_path / "home")


@pytest.fixture
def file(home, tmp_path):
    run(home, f"model export {tmp_path / 'site.model'}")
    return tmp_path / "site.model"


@pytest.fixture
def away(home, tmp_path):
    site = new_site(tmp_path / "away")
    site.fleet = Fleet(sources=4, seed=1, weights=dict.fromkeys(CLASSES, 1), start_ns=home.fleet.now_ns)
    return site


def store_of(folder, signal, **sections):
    return Store(validate({"signal": asdict(signal), "store": {"path": str(folder)}, **sections}))


def take(store, file):
    return import_version(store, file, lambda *_: None)


def test_a_site_without_labels_takes_it_with_the_same_answers_and_can_roll_it_back(
    home, away, file, monkeypatch
):
    monkeypatch.delenv("GRIDCLS_MODEL__BASE")
    windows = np.stack([finding.window for finding in away.run(600)[0]])
    assert objects(away, f"model import {file}")[0]["result"] == "promoted"
    wanted = active(home).classifier.predict_proba(windows)
    assert np.array_equal(active(away).classifier.predict_proba(windows), wanted)
    assert np.array_equal(ExTPACLClassifier.load(file).predict_proba(windows), wanted)
    assert "imported from site.model, where it was v1" in run(away, "model show")
    assert "the base model and the rules" in run(away, "model rollback")
    assert versions.active_id(away.store) is None


def test_the_sites_own_labels_judge_it(away, file):
    findings = away.balanced(4, CLASSES)
    away.label(findings, np.random.default_rng(0).permutation(away.names(findings)).tolist())
    assert take(away.store, file).result == "refused"

    away.label(findings, [f"our {name}" for name in away.names(findings)])
    assert "gridcls label merge" in take(away.store, file).reason
    for name in CLASSES:
        renaming.rename(away.store, [name], f"our {name}", merge=True)
    assert take(away.store, file).result == "promoted"
    assert set(active(away).classifier.classes_) == {"normal", *(f"our {name}" for name in CLASSES)}


def test_a_model_that_passed_no_gate_needs_labels_or_force(home, away, tmp_path):
    active(home).classifier.save(tmp_path / "own.model")
    assert take(away.store, tmp_path / "own.model").result == "insufficient"
    assert versions.active_id(away.store) is None


def test_labels_that_it_learned_are_no_evidence_for_it(home, file):
    outcome = take(home.store, file)
    assert versions.get(home.store, outcome.version).report["confusion"] == {}


@pytest.mark.usefixtures("brief_fits")
def test_its_classes_outlast_fine_tunes_and_withdrawals(away, file):
    take(away.store, file)
    away.label(away.balanced(5, CLASSES[1:3]))
    assert train(away.store).result == "promoted"
    labels.add(away.store, replace(labels.current(away.store)[0], verdict="withdrawn", name=None))
    outcome = train(away.store)
    assert outcome.result == "promoted", outcome.reason
    assert set(CLASSES) < set(active(away).classifier.classes_)
    assert move_prototypes(away)[0].version


def test_a_site_of_another_rate_frequency_and_channel_order_gets_its_windows_converted(file, tmp_path):
    store, truth = store_of(tmp_path / "europe", EUROPE), [*CLASSES, "normal"] * 8
    assert take(store, file).result == "promoted"
    windows = examples(EUROPE, truth, store.settings.window_samples, 3)
    classifier = versions.load(store, "v1").classifier
    assert (classifier.predict(windows) == truth).mean() > 0.6
    assert classifier.nearest(windows).shape == (40, 3) and classifier.agrees(windows).any()


@pytest.mark.parametrize(
    ("signal", "sections", "words"),
    [
        (Signal("generic", 30, 60, ["x"]), {}, "reads no phasor signals"),
        (default_signal(), {"window": {"length_s": 1.0}}, "1 s cannot fill one of 4 s"),
    ],
)
def test_a_site_whose_windows_it_cannot_read_is_told_why(file, tmp_path, signal, sections, words):
    store = store_of(tmp_path / "other", signal, **sections)
    with pytest.raises(UserError, match=words):
        take(store, file)
    assert versions.every(store) == []


def test_the_wrong_file_is_a_users_mistake(home, file, tmp_path):
    with pytest.raises(UserError, match="exists"):
        run(home, f"model export {file}")
    with pytest.raises(UserError, match="no gridcls labels file"):
        label_exchange.import_labels(home.store, file, None)
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(UserError, match="damaged"):
        run(home, f"model import {file}")


@pytest.mark.usefixtures("brief_fits")
def test_labels_with_their_samples_train_a_site_of_another_form(home, tmp_path):
    (file := tmp_path / "site.labels").write_bytes(label_exchange.export_labels(home.store)[0])
    store = store_of(tmp_path / "europe", EUROPE, learning={"gate": {"folds": 2}})
    assert label_exchange.import_labels(store, file, None)[0].added == 20
    assert label_exchange.import_labels(store, file, None)[0].unchanged == 20
    assert len({example.group for example in dataset.labelled(store)}) == 20
    assert train(store).result == "promoted"
    windows = examples(EUROPE, [*CLASSES] * 8, store.settings.window_samples, 3)
    assert (versions.load(store, "v1").classifier.predict(windows) == [*CLASSES] * 8).mean() > 0.6


@pytest.mark.usefixtures("brief_fits")
def test_a_renamed_or_merged_class_is_relearned_under_its_new_name(home):
    renaming.rename(home.store, ["fault_lg"], "earth fault", merge=False)
    renaming.rename(home.store, ["motor_start", "capacitor_switching"], "switching", merge=True)
    outcome = train(home.store)
    assert outcome.result == "promoted", outcome.reason
    assert set(active(home).classifier.classes_) == {"earth fault", "switching", "line_trip", "normal"}
