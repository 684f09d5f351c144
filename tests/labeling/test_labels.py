import time

import pytest

from gridcls.config.review import MAX_CLASSES
from gridcls.errors import UserError
from gridcls.labeling.labels import classes, give, withdraw
from gridcls.store import labels
from tests.labeling.stocked import add_event, add_events, open_store, said


@pytest.fixture
def store(tmp_path):
    with open_store(tmp_path, review__classes=["Tree contact"]) as opened:
        yield opened


def test_a_correction_is_a_new_record_with_who_when_and_how(store):
    event, before = add_event(store, 0), time.time_ns()
    give(store, event, "LG", "set", "day shift")
    give(store, event, "LL", "screen", "night shift", "two phases dip")
    first, second = labels.history(store, event.id)
    assert (first.name, first.who, first.how) == ("LG", "day shift", "set")
    assert (second.name, second.who, second.how, second.note) == (
        "LL",
        "night shift",
        "screen",
        "two phases dip",
    )
    assert before <= first.given_at <= second.given_at
    assert [example.name for example in labels.examples(store)] == ["LL"]


def test_a_class_has_one_spelling(store):
    words = ["LG", " lg ", "NORMAL", "tree  CONTACT", "Ströme", "stro\u0308me"]
    given = [
        give(store, event, word, "set").name
        for event, word in zip(add_events(store, ["fault_lg"] * 6), words, strict=True)
    ]
    assert given == ["LG", "LG", "normal", "Tree contact", "Ströme", "Ströme"]
    assert classes(store) == ["normal", "Tree contact", "LG", "Ströme"]


@pytest.mark.parametrize("word", ["unknown", " Unknown", "", "  ", "-1", "x" * 41, "red\x1b[31m"])
def test_what_cannot_be_a_class_is_refused(store, word):
    with pytest.raises(UserError):
        give(store, add_event(store, 0), word, "set")
    assert not said(store)


def test_classes_are_bounded_and_a_withdrawn_one_frees_its_place(store):
    *first, last = add_events(store, ["fault_lg"] * (MAX_CLASSES - 1))
    with store.transaction():
        for number, event in enumerate(first):
            give(store, event, f"class {number}", "set")
    with pytest.raises(UserError, match="too many"):
        give(store, last, "another", "set")
    withdraw(store, first[0], "set")
    assert give(store, last, "another", "set").name == "another"


def test_unsure_and_bad_data_are_never_trained_on(store):
    one, other = add_events(store, ["fault_lg"] * 2)
    give(store, one, "Unsure", "set")
    give(store, other, "bad data", "set")
    assert said(store) == {one.id: "unsure", other.id: "bad_data"}
    assert labels.examples(store) == []


def test_the_config_refuses_classes_that_labels_could_not_have(tmp_path):
    with pytest.raises(UserError, match=r"'unknown'.*twice"):
        open_store(tmp_path, review__classes=["unknown", "LG", "lg"])
