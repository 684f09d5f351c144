from dataclasses import replace

import numpy as np

from gridcls.labeling.learning import dataset
from gridcls.labeling.learning.learner import Learner
from gridcls.labeling.learning.pool import admit, update_prototypes
from gridcls.model.estimator import ExTPACLClassifier
from gridcls.records import QuietWindow
from gridcls.store import activations, pool, versions
from tests.labeling.learning.trained import active, fill_pool, move_prototypes, new_site, trained_site


def entry(number, name, source):
    return pool.PoolWindow(
        f"{name}{source}{number}", name, source, number, number, 0.9, "v1", np.zeros((2, 14))
    )


def test_the_pool_is_bounded_by_class_and_source_and_outlasts_a_restart(tmp_path):
    limits = {"per_class": 6, "per_source": 4}
    with new_site(tmp_path, pool=limits).store as store:
        pool.add(store, [entry(0, "rare", "busy"), entry(0, "common", "calm")])
        pool.add(store, [entry(number, "common", "busy") for number in range(50)])
        assert pool.counts(store) == {"rare": 1, "common": 5}
        pool.add(store, [entry(number, "common", "other") for number in range(50)])
    with new_site(tmp_path, pool=limits).store as store:
        held = [(each.source, each.start_ns) for each in pool.entries(store) if each.name == "common"]
    assert held == [("calm", 0), ("busy", 48), ("busy", 49), ("other", 47), ("other", 48), ("other", 49)]


def test_only_confident_windows_that_agree_across_views_are_admitted(tmp_path):
    site = trained_site(tmp_path)
    findings = site.run(1800)[0]
    model, windows = active(site), np.stack([finding.window for finding in findings])
    confidence = model.classifier.predict_proba(windows).max(1)
    bar = float(np.median(confidence))
    strict = new_site(tmp_path, pool={"confidence": bar}).store
    admit(strict, model, findings, [])

    entries = pool.entries(strict)
    assert 0 < len(entries) <= (confidence >= bar).sum()
    assert all(each.confidence >= bar for each in entries)
    assert np.mean([each.name == site.truth[each.item] for each in entries]) > 0.8


def test_events_never_teach_normal_and_quiet_windows_teach_nothing_else(tmp_path):
    site = trained_site(tmp_path)
    findings, quiet = site.run(900)
    calm_events = [
        replace(found, window=sample.window) for found, sample in zip(findings, quiet, strict=False)
    ]
    loud_samples = [
        replace(sample, window=found.window) for found, sample in zip(findings, quiet, strict=False)
    ]
    doubts = [replace(sample, kind="doubt") for sample in quiet]
    assert admit(site.store, active(site), calm_events, loud_samples + doubts) == 0
    assert admit(site.store, active(site), [], quiet) > 0
    assert not any(dataset.is_held_out(each.item) for each in pool.entries(site.store))


def test_an_update_is_a_version_that_reaches_predictions_and_rolls_back_exactly(tmp_path):
    site = trained_site(tmp_path)
    first = active(site).classifier
    outcome, windows = move_prototypes(site)
    before, second = first.assess(windows), active(site).classifier

    assert (outcome.result, outcome.version) == ("promoted", "v2"), outcome.reason
    assert not np.array_equal(second.prototypes_, first.prototypes_)
    assert not np.array_equal(second.predict_proba(windows), before.proba)
    assert update_prototypes(site.store).version is None

    activations.rollback(site.store, "test")
    restored = active(site).classifier.assess(windows)
    assert np.array_equal(restored.proba, before.proba)
    assert np.array_equal(restored.novelty, before.novelty)
    assert update_prototypes(site.store).version is None


def test_an_update_that_forgets_the_labelled_examples_is_refused(tmp_path, monkeypatch):
    site = trained_site(tmp_path)
    honest = ExTPACLClassifier.with_pool

    def misled(self, X, y, weights, max_shift):
        """Every window under the next class's name, and no bound: what the other safeguards prevent."""
        return honest(self, X, np.roll(self.classes_, 1)[np.searchsorted(self.classes_, y)], weights, 99)

    monkeypatch.setattr(ExTPACLClassifier, "with_pool", misled)
    outcome, _ = move_prototypes(site)
    assert (outcome.result, versions.active_id(site.store)) == ("refused", "v1")
    checks = versions.get(site.store, outcome.version).report["checks"]
    assert {check["name"]: check["state"] for check in checks}["anchors"] == "refused"


def test_a_frozen_pool_admits_nothing_and_moves_nothing(tmp_path):
    site = trained_site(tmp_path)
    fill_pool(site, 600)
    held = pool.counts(site.store)
    pool.set_frozen(site.store, True)
    fill_pool(site, 600)
    assert pool.counts(site.store) == held != {}
    assert update_prototypes(site.store).version is None


def test_a_flood_of_quiet_windows_evicts_no_event(tmp_path):
    site = trained_site(tmp_path, pool={"confidence": 0.3, "per_class": 10}, drift={"enabled": False})
    fill_pool(site)
    events = [each.item for each in pool.entries(site.store) if each.name != "normal"]
    quiet, model, learner = site.record(600)[1], active(site), Learner(site.store)
    for turn in range(1, 21):
        at_ns = site.fleet.now_ns + turn * 60 * 10**9
        flood = [
            QuietWindow(f"{n}-{turn}", f"s{n}", at_ns, at_ns, quiet[n % 50].window, "quiet")
            for n in range(500)
        ]
        learner.observe([], flood, {"phasor": model})
    assert pool.counts(site.store)["normal"] == 10
    assert [each.item for each in pool.entries(site.store) if each.name != "normal"] == events
