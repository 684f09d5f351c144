import time
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from gridcls.errors import UserError
from gridcls.labeling.importing import import_spans
from gridcls.labeling.learning import cross_validation, dataset
from gridcls.labeling.learning.candidates import BusyError, answers, training_lock
from gridcls.labeling.learning.cross_validation import split
from gridcls.labeling.learning.fine_tune import train
from gridcls.labeling.learning.model_report import describe
from gridcls.labeling.learning.schedule import Schedule
from gridcls.model.abstention import is_sure
from gridcls.records import Cut, Delivery
from gridcls.signals.samples import Span
from gridcls.signals.simulator.fleet import Fleet
from gridcls.store import activations, captures, labels, pool, quiet_windows, versions
from gridcls.store.database import Store
from gridcls.stream.hub.ingest import Hub
from tests.grids import run, seconds
from tests.labeling.learning.trained import CLASSES, active, fill_pool, first_training, new_site, trained_site
from tests.stream.detect.test_oscillations import oscillating


def shuffled(names):
    return np.random.default_rng(0).permutation(names).tolist()


def pass_verdict(site, finding, verdict):
    event = finding.event
    label = labels.Label(event.id, event.source, event.start_ns, event.end_ns, verdict, None, "test", "set")
    labels.add(site.store, label)


def test_twenty_labels_give_a_first_model_that_names_new_events(tmp_path):
    site = trained_site(tmp_path)
    outcome, progress = first_training()
    later = site.balanced(5, CLASSES)
    named = active(site).classifier.predict(np.stack([finding.window for finding in later]))

    assert (outcome.result, outcome.version) == ("promoted", "v1")
    assert (named == site.names(later)).mean() > 0.6
    assert progress == sorted(progress)
    assert (progress[0], progress[-1]) == (0, 1)
    recall = describe(site.store, "v1")["recall"]
    assert {name: row["incidents"] for name, row in recall.items()} == dict.fromkeys(CLASSES, 5) | {
        "normal": 0
    }


def test_nearest_rows_are_labelled_items(tmp_path):
    site = trained_site(tmp_path)
    example = labels.examples(site.store)[0]
    [[row]] = active(site).classifier.nearest(example.window[None], k=1)
    assert versions.examples_of(site.store, "v1")[row] == example.label.item


def test_a_first_model_on_shuffled_labels_is_refused(tmp_path):
    site = new_site(tmp_path)
    findings = site.balanced(5, CLASSES)
    site.label(findings, shuffled(site.names(findings)))
    outcome = train(site.store)
    assert outcome.result == "refused"
    assert versions.active_id(site.store) is None


def test_a_fine_tune_on_shuffled_labels_is_refused_and_kept_with_the_reason(tmp_path):
    site = trained_site(tmp_path)
    findings = site.balanced(5, CLASSES)
    site.label(findings, shuffled(site.names(findings)))
    outcome = train(site.store)

    assert outcome.result == "refused"
    assert versions.active_id(site.store) == "v1"
    kept = versions.get(site.store, outcome.version)
    assert (kept.status, kept.reason) == ("refused", outcome.reason)
    assert {check["name"]: check["state"] for check in kept.report["checks"]}["guessing"] == "refused"


@pytest.mark.usefixtures("brief_fits")
def test_a_class_whose_labels_were_all_taken_back_is_forgotten(tmp_path):
    site = trained_site(tmp_path)
    for example in labels.examples(site.store):
        if example.name == "fault_lg":
            labels.add(site.store, replace(example.label, verdict="bad_data", name=None))
    site.label(site.balanced(2, [name for name in CLASSES if name != "fault_lg"]))
    outcome = train(site.store)
    assert "fault_lg" not in versions.manifest(site.store, outcome.version).classes


def test_a_damaged_active_version_is_replaced_by_the_same_model_from_the_same_labels(tmp_path):
    site = trained_site(tmp_path)
    (tmp_path / "models" / "v1.safetensors").write_bytes(b"damaged")
    assert train(site.store).result == "promoted"
    assert versions.manifest(site.store, "v2").sha256 == versions.manifest(site.store, "v1").sha256


def test_a_new_class_is_promoted_and_a_rollback_restores_every_prediction(tmp_path):
    site = trained_site(tmp_path)
    for number in range(1, 7):
        site.fleet.inject("fault_lll", site.fleet.now_ns + (number * 90 + 5) * 10**9, severity=number / 6)
    findings = site.run(600)[0]
    windows = np.stack([finding.window for finding in findings])
    before = active(site).classifier.predict_proba(windows)
    site.label(findings)

    outcome = train(site.store)
    assert (outcome.result, outcome.version) == ("promoted", "v2"), outcome.reason
    assert "new class: fault_lll" in describe(site.store, "v2")["changes"]

    assert activations.rollback(site.store, "test") == "v1"
    assert np.array_equal(active(site).classifier.predict_proba(windows), before)


@pytest.mark.parametrize("make_site", [new_site, trained_site])
def test_labels_that_are_all_normal_promote_nothing(tmp_path, make_site):
    site = make_site(tmp_path)
    before = versions.active_id(site.store)
    for sample in site.run(600)[1][:30]:
        where = sample.source, sample.start_ns, sample.end_ns
        labels.add(site.store, labels.Label(sample.id, *where, "class", "normal", "test", "set"))
    outcome = train(site.store)
    assert (outcome.result, outcome.version) == ("insufficient", None)
    assert "gridcls label" in outcome.reason
    assert versions.active_id(site.store) == before


def test_without_new_labels_nothing_is_fitted(tmp_path):
    site = trained_site(tmp_path)
    assert train(site.store).result == "insufficient"
    assert len(versions.every(site.store)) == 1
    assert site.store.fact("last_training")["tries"] == 2


def test_one_training_runs_at_a_time(tmp_path):
    site = new_site(tmp_path)
    with training_lock(site.store), pytest.raises(BusyError):
        train(site.store)
    assert train(site.store).result == "insufficient"


def test_bad_data_and_unsure_never_train_and_a_label_outranks_the_pool(tmp_path):
    site = trained_site(tmp_path)
    findings = fill_pool(site)
    pooled = {entry.item for entry in pool.entries(site.store)}
    bad, unsure, corrected, untouched = [found for found in findings if found.event.id in pooled][:4]
    pass_verdict(site, bad, "bad_data")
    pass_verdict(site, unsure, "unsure")
    site.label([corrected], ["line_trip"])

    rows = dataset.gather(site.store).rows()
    targets = {row.item: row.target for row in rows}
    assert len(targets) == len(rows)
    assert not {bad.event.id, unsure.event.id} & set(targets)
    assert (targets[corrected.event.id], targets[untouched.event.id]) == ("line_trip", -1)


def test_quiet_windows_weigh_less_and_those_for_the_gate_never_train(tmp_path):
    site = new_site(tmp_path)
    site.run(3000)
    data = dataset.gather(site.store)
    held_out = {s.id for s in quiet_windows.unlabelled(site.store, "quiet") if dataset.is_held_out(s.id)}
    presumed = [row for row in data.rows() if row.target == "normal"]
    assert len(held_out) == len(data.quiet) > 0
    assert len(presumed) == dataset.MAX_PRESUMED
    assert all(row.weight < 1 and row.item not in held_out for row in presumed)


def test_the_order_of_labelling_changes_neither_rows_nor_seed(tmp_path):
    gathered = []
    for step in (1, -1):
        site = new_site(tmp_path / str(step))
        site.label(site.run(600)[0][::step])
        data = dataset.gather(site.store)
        gathered.append((data.seed, [row.item for row in data.rows()], split(data.examples, 3, data.seed)))
    assert gathered[0] == gathered[1]


def test_an_incident_is_held_out_whole_and_counts_at_few_sources(tmp_path):
    site = new_site(tmp_path)
    findings = site.run(1200)[0]
    for finding in findings[:15]:
        site.store.execute("UPDATE events SET incident = 'wide' WHERE id = ?", [finding.event.id])
    site.label(findings[:12], ["line_trip"] * 12)
    site.label(findings[15:])

    data = dataset.gather(site.store)
    folds = split(data.examples, 3, data.seed)
    assert sum(example.group == "wide" for example in data.examples) == dataset.MAX_PER_INCIDENT
    assert sum("wide" in fold for fold in folds) == 1
    assert not {row.item for row in data.rows(without={"wide"})} & {f.event.id for f in findings[:15]}


def checks_of(site, outcome):
    report = versions.get(site.store, outcome.version).report
    return {check["name"]: check["state"] for check in report["checks"]}


def share_let_through(site, findings):
    """Where the site's model is not sure of `normal`, it or the base model may name the event."""
    classifier = active(site).classifier
    found = classifier.assess(np.stack([finding.window for finding in findings]))
    normal = classifier.classes_[found.proba.argmax(1)] == "normal"
    return 1 - np.mean(normal & is_sure(found, site.store.settings))


def share_named(site, findings):
    said = answers(active(site).classifier, [finding.window for finding in findings], site.store.settings)
    return np.mean([name is not None for name in said])


@pytest.mark.usefixtures("brief_fits")
def test_twenty_false_alarms_labelled_normal_stop_that_false_alarm(tmp_path, monkeypatch):
    site = trained_site(tmp_path)
    real = site.balanced(3, CLASSES)
    site.fleet = Fleet(sources=4, seed=1, weights={"fault_ll": 1}, start_ns=site.fleet.now_ns)
    alarms = site.balanced(50, ["fault_ll"])
    assert share_let_through(site, alarms[20:]) > 0.15
    site.label(alarms[:20], ["normal"] * 20)

    fits, fit = [], cross_validation.Fitter.fit
    scored, score = [], cross_validation.score
    monkeypatch.setattr(cross_validation.Fitter, "fit", lambda *given: fits.append(given[1:3]) or fit(*given))
    monkeypatch.setattr(
        cross_validation, "score", lambda *given: scored.append((*fits[-1], given[1])) or score(*given)
    )
    outcome = train(site.store)
    assert outcome.result == "promoted", outcome.reason
    assert share_let_through(site, alarms[20:]) <= 0.07
    assert share_named(site, real) > 0.6

    # No earlier label was scored by a fit that had it, or that began from the version which had learned it.
    earlier = [one for one in scored if one[2][0].name != "normal"]
    assert sum(len(examples) for *_, examples in earlier) == 2 * 20
    for start, rows, examples in earlier:
        assert start is None and not {row.group for row in rows} & {example.group for example in examples}


@pytest.mark.usefixtures("brief_fits")
def test_real_events_that_are_all_called_normal_are_refused(tmp_path):
    site = trained_site(tmp_path)
    site.label(site.balanced(8, CLASSES), ["normal"] * 32)
    outcome = train(site.store)
    assert (outcome.result, versions.active_id(site.store)) == ("refused", "v1")


@pytest.mark.usefixtures("brief_fits")
def test_a_withdrawn_label_is_unlearned_at_once(tmp_path):
    site = trained_site(tmp_path)
    assert Schedule(site.store).due(time.time()) is None
    wrong = labels.examples(site.store)[0]
    labels.add(site.store, replace(wrong.label, verdict="withdrawn", name=None))
    assert Schedule(site.store).due(time.time()) == "fine_tune"

    outcome = train(site.store)
    assert outcome.result == "promoted", outcome.reason
    assert checks_of(site, outcome)["guessing"] == "passed"
    remembered = active(site).classifier.fitted_.memory.windows
    assert not any(np.array_equal(window, wrong.window, equal_nan=True) for window in remembered)
    assert Schedule(site.store).due(time.time()) is None


def test_six_trips_imported_at_five_pmus_each_are_six_incidents(tmp_path):
    site = new_site(tmp_path)
    [finding] = site.balanced(1, CLASSES[:1])
    rows = [
        Span(f"pmu-{pmu}", at_ns := (trip * 60_000 + pmu * 300) * 10**6, at_ns + 10**9, "generation_loss")
        for trip in range(6)
        for pmu in range(5)
    ]

    def cut(spans, *_):
        return [Cut(f"e{span.start_ns}", span.source, finding.window, finding.capture) for span in spans]

    assert import_spans(site.store, rows, cut=cut).added == 30
    examples = dataset.gather(site.store).examples
    assert len({example.group for example in examples}) == 6
    for fold in split(examples, 3, 0):
        trips = Counter(one.label.start_ns // (60 * 10**9) for one in examples if one.group in fold)
        assert list(trips.values()) == [5, 5]


@pytest.mark.parametrize(("missing", "learned"), [(0.2, True), (0.6, False)])
def test_a_window_that_serving_would_refuse_is_not_trained_on(tmp_path, missing, learned):
    site = new_site(tmp_path)
    findings = site.balanced(2, ["fault_lg"])
    for finding in findings:
        finding.window[-round(missing * len(finding.window)) :] = np.nan
        captures.save(site.store, finding.event.id, finding.window, finding.capture)
    site.label(findings[:1])
    items = {row.item for row in dataset.gather(site.store).rows()}
    assert [finding.event.id in items for finding in findings] == [learned, learned]


def test_a_slowly_growing_oscillation_is_not_learned_as_normal(tmp_path):
    # It grows from 0.3 mHz at second 200, and is found only when it has done so for a while.
    recording = oscillating(500, 0.4, 0.0003, 200, np.inf, -0.006)
    with Store(recording.settings(store={"path": tmp_path})) as store:
        result = run(store.settings, recording.block())
        Hub(store, live=False).take([Delivery("run", findings=result.findings, samples=result.samples)])
        data = dataset.gather(store)
    assert max(seconds(window.start_ns) for window in result.samples) > 250
    starts = {window.id: seconds(window.start_ns) for window in result.samples}
    assert 0 < max(starts[row.item] for row in data.rest if row.target == "normal") < 200


def test_many_labels_in_one_incident_are_said_to_be_that(tmp_path):
    site = new_site(tmp_path)
    findings = site.balanced(1, CLASSES)
    site.store.execute("UPDATE events SET incident = 'burst'")
    site.label(findings)
    assert "the 4 new labels all belong to one incident" in train(site.store).reason


def test_the_base_model_is_no_version_and_the_error_says_what_it_is(tmp_path):
    with pytest.raises(UserError, match="ships with gridcls"):
        versions.get(new_site(tmp_path).store, "base")
