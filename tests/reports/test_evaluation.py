import random

import pytest

from gridcls.records import Event
from gridcls.reports.evaluation import evaluate, evaluate_stored, match
from gridcls.signals.samples import SECOND, Span
from gridcls.store import events as stored
from gridcls.store import onsets
from gridcls.store.database import Store
from tests.sites import Site


def span(at_s, label, source="elm"):
    return Span(source, at_s * SECOND, (at_s + 1) * SECOND, label)


def event(at_s, name, source="elm"):
    return Event(
        f"{source}{at_s}",
        source,
        round(at_s * SECOND),
        round((at_s + 1) * SECOND),
        "closed",
        name,
        1,
        "model",
    )


def test_scores_agree_with_a_count_by_hand():
    spans = [span(0, "LG"), span(10, "LG"), span(20, "LL"), span(30, "LL"), span(40, "normal")]
    # Right, wrong, right, a repeat, and one in a quiet span. The span at 30 s is missed.
    events = [event(0.2, "lg"), event(10, "LL"), event(19.9, "LL"), event(20.5, "LL"), event(40, "sag")]
    scores = evaluate(spans, events, SECOND)
    assert (scores["event_recall"], scores["accuracy"], scores["false_events"]) == (0.75, 0.5, 2)
    assert scores["macro_f1"] == pytest.approx((2 / 3 + 2 / 5) / 2)
    assert scores["per_class"]["LL"] == {
        "support": 2,
        "found": 1,
        "right": 1,
        "precision": 1 / 3,
        "recall": 0.5,
        "f1": 0.4,
    }


def test_one_long_event_cannot_answer_for_several_spans():
    assert list(match([span(0, "a"), span(1, "a"), span(50, "a")], [event(0.9, "a")], 2 * SECOND)) == [1]


def test_an_event_at_another_source_matches_only_a_span_that_names_none():
    assert list(match([span(0, "a"), span(0, "a", source="")], [event(0, "a", "oak")], SECOND)) == [1]


def test_nothing_true_is_not_measured_rather_than_perfect():
    scores = evaluate([span(0, "normal")], [], SECOND)
    assert (scores["event_recall"], scores["macro_f1"], scores["false_events"]) == (None, None, 0)


@pytest.mark.parametrize("tolerance_s", [0, 2, 100])
def test_stored_events_score_as_they_do_in_memory(tmp_path, monkeypatch, tolerance_s):
    monkeypatch.setattr(onsets, "_PAGE", 7)
    pick = random.Random(0).choice
    spans = [span(pick(range(1, 60)), pick("abc"), pick(["elm", "oak", ""])) for _ in range(70)]
    with Store(Site(tmp_path).settings) as store, store.transaction():
        for _ in range(100):
            one = event(pick(range(1, 60)), pick("aAbc"), pick(["elm", "oak", "ash"]))
            one.incident = "i"
            stored.put(store, one)
        classes = onsets.census(store, 0, 60 * SECOND).classes
        every = list(stored.select(store, stored.Filter()))
        assert evaluate_stored(store, spans, classes, tolerance_s * SECOND) == evaluate(
            spans, every, tolerance_s * SECOND
        )
