import numpy as np
import pytest

from gridcls.errors import UserError
from gridcls.labeling.importing import import_spans
from gridcls.labeling.labels import classes, give
from gridcls.records import Capture, Delivery, Event, Finding, Guess
from gridcls.signals.samples import SECOND, Span
from gridcls.store import captures, events, labels, pool, review
from gridcls.store.renames import Renames
from gridcls.stream.hub.ingest import Hub
from tests.cli.operator_commands import objects, run
from tests.labeling.stocked import add_event, open_store, said

GUESS = Guess({"fault_lg": 0.6, "fault_ll": 0.3, "normal": 0.1}, 0.4, {})
NAMED = {"name": "fault_lg", "decided_by": "model", "model": "v1", "guess": GUESS}


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open_store(tmp_path, review__classes=["fault_lg", "fault_ll", "tap"]) as opened:
        yield opened


def found_later(store, name, second):
    """As the hub stores what a model that knows only the old names has named."""
    window, at = np.ones((120, 14), np.float32), second * SECOND
    event = Event(
        f"e{second}", "elm", at, at + SECOND, "closed", name, 0.6, "model", "sag", "v1", guess=GUESS
    )
    Hub(store, live=True).take([Delivery("run", findings=[Finding(event, window, Capture(at, window))])])
    return events.get(store, event.id)


def test_a_rename_reaches_labels_events_pool_and_queue_and_keeps_the_history(store):
    labelled, waiting = add_event(store, 0, **NAMED), add_event(store, 9, **NAMED)
    give(store, labelled, "fault_lg", "set", note="tree")
    window = captures.window(store, waiting.id)
    pool.add(store, [pool.PoolWindow("e1", "fault_lg", "oak", 0, 1, 0.9, "v1", window)])

    assert "1 label" in run("label rename FAULT_LG 'Earth [L1]' --who ann")
    history = [(one.name, one.how, one.note) for one in labels.history(store, labelled.id)]
    assert history == [("fault_lg", "set", "tree"), ("Earth [L1]", "rename", "tree")]
    assert [one["class"] for one in objects("events")] == ["Earth [L1]"] * 2
    assert [one["class"] for one in objects("incidents")] == ["Earth [L1]"] * 2
    assert pool.counts(store) == {"Earth [L1]": 1}
    assert [entry.best for entry in review.waiting(store)] == ["Earth [L1]"]
    assert classes(store) == ["normal", "Earth [L1]", "fault_ll", "tap"]  # on the same key
    later = found_later(store, "fault_lg", 100)
    assert (later.name, later.guess.best) == ("Earth [L1]", "Earth [L1]")


def test_a_class_stays_as_severe_as_under_its_old_name(store):
    assert found_later(store, "earth [1]", 100).severity == "info"
    run("label rename fault_lg 'earth [1]'")
    assert found_later(store, "fault_lg", 200).severity == "warning"
    assert found_later(store, "earth [1]", 300).severity == "warning"


def test_a_merge_adds_up_the_guesses_and_a_chain_of_renames_is_followed(store):
    run("label merge fault_lg fault_ll short")
    run("label rename short fault")
    assert found_later(store, "fault_ll", 100).guess.proba == pytest.approx({"fault": 0.9, "normal": 0.1})
    run("label rename fault fault_lg")
    assert [Renames.of(store)(name) for name in ("fault_lg", "fault_ll", "short")] == ["fault_lg"] * 3


def test_a_class_of_the_base_model_can_be_renamed_before_any_event_has_it(store, monkeypatch):
    monkeypatch.setenv("GRIDCLS_MODEL__BASE", "true")
    run("label rename generation_loss 'unit trip'")
    event = found_later(store, "generation_loss", 100)
    assert (event.name, event.severity) == ("unit trip", "warning")


def test_a_class_merged_into_normal_leaves_the_rules_class(store):
    before = found_later(store, "fault_lg", 100)
    run("label merge fault_lg normal")
    for event in (events.get(store, before.id), found_later(store, "fault_lg", 200)):
        assert (event.name, event.decided_by, event.confidence) == ("sag", "rule", 1)


def test_an_old_log_follows_the_new_name_and_an_operator_can_bring_the_old_one_back(store):
    first, second = add_event(store, 0), add_event(store, 9)
    rows = [Span(event.source, event.start_ns, event.end_ns, "fault_ll") for event in (first, second)]
    import_spans(store, rows[:1])
    run("label merge fault_ll fault_lg")
    outcome = import_spans(store, rows)
    assert (outcome.unchanged, outcome.added, set(said(store).values())) == (1, 1, {"fault_lg"})
    run(f"label set {first.id} fault_ll")
    assert found_later(store, "fault_ll", 100).name == "fault_ll"


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("rename fault_ll fault_lg", "gridcls label merge"),
        ("rename arc spark", "no class 'arc'"),
        ("rename normal quiet", "keeps its name"),
        ("rename fault_lg unsure", "is no class"),
        ("rename fault_lg fault_lg", "already"),
        ("merge fault_lg arc tap", "no class 'arc'"),
    ],
)
def test_a_mistake_changes_nothing(store, command, words):
    give(store, add_event(store, 0), "fault_lg", "set")
    with pytest.raises(UserError, match=words):
        run(f"label {command}")
    assert len(labels.every(store)) == 1 and not Renames.of(store).names
