import numpy as np
import pytest

from gridcls.labeling.labels import give, withdraw
from gridcls.labeling.review.blind_accuracy import blind_score
from gridcls.labeling.review.queue import Queue
from gridcls.labeling.screen.session import ReviewSession
from gridcls.records import Guess, QuietWindow
from gridcls.signals.samples import SECOND
from gridcls.store import captures, events, quiet_windows, review
from tests.kinds import add_relay_events
from tests.labeling.stocked import WINDOW, add_event, add_events, open_store, recorded, said

RARE = ["line_trip", "motor_start", "generation_loss", "capacitor_switching"]


@pytest.fixture
def store(tmp_path):
    with open_store(tmp_path) as opened:
        yield opened


def play(session, truth, answers):
    """The picks that an operator who knows the truth was shown."""
    session.advance()
    picks = []
    for _ in range(answers):
        picks.append(session.item.pick)
        session.answer(truth[picks[-1].item])
    return picks


def test_with_no_model_a_few_answers_find_every_rare_class(store):
    truths = ["fault_lg"] * 100 + RARE + ["fault_lg"] * 100
    with store.transaction():
        truth = {add_event(store, at, name, seed=at).id: name for at, name in enumerate(truths)}
    play(ReviewSession(store), truth, 10)
    assert set(said(store).values()) == {"fault_lg", *RARE}


def test_the_twin_of_a_labelled_event_comes_last_however_unsure_the_model_is(store):
    unsure, sure = Guess({"a": 0.5, "b": 0.5}, 2, {}), Guess({"a": 0.99, "b": 0.01}, 0.1, {})
    give(store, add_event(store, 0, seed=1), "a", "set")
    add_event(store, 1, seed=1, guess=unsure)
    different = add_event(store, 2, seed=2, guess=sure)
    assert Queue(store).next().item == different.id


@pytest.mark.parametrize(
    ("guess", "reason"),
    [
        (Guess({"common": 0.5, "other": 0.45, "rare": 0.05}, 0.5, {}), "uncertain"),
        (Guess({"common": 0.9, "other": 0.05, "rare": 0.05}, 2.0, {}), "novel"),
        (Guess({"common": 0.05, "other": 0.05, "rare": 0.9}, 0.5, {}), "rare"),
    ],
)
def test_of_equal_events_the_uncertain_novel_or_rare_one_is_asked(store, guess, reason):
    for event, name in zip(add_events(store, ["fault_lg"] * 7), ["common"] * 6 + ["rare"], strict=True):
        give(store, event, name, "set")
    dull = Guess({"common": 0.9, "other": 0.05, "rare": 0.05}, 0.5, {})
    _, wanted, _ = (
        add_event(store, 10 + at, "line_trip", seed=0, guess=one)
        for at, one in enumerate([dull, guess, dull])
    )
    pick = Queue(store).next()
    assert (pick.item, pick.reason) == (wanted.id, reason)


def test_an_answer_at_one_source_settles_the_incident_until_it_is_withdrawn(store):
    seen = [add_event(store, 0, source=source) for source in ("a", "b", "c")]
    add_event(store, 5, state="open")
    assert review.waiting_count(store) == 1
    give(store, seen[1], "LG", "set")
    assert (review.waiting_count(store), Queue(store).next()) == (0, None)
    withdraw(store, seen[1], "set")
    assert review.waiting_count(store) == 1


def test_a_full_queue_drops_look_alikes_and_keeps_an_old_rare_event(tmp_path):
    with open_store(tmp_path, review__capacity=20, review__random_share=0.1) as store:
        rare = add_events(store, RARE)
        kept = {entry.item for entry in review.waiting(store) if not entry.blind}
        add_events(store, ["fault_lg"] * 300, first_minute=10)
        assert 20 <= review.waiting_count(store) <= 25
        assert kept and kept <= {entry.item for entry in review.waiting(store)}
        assert len(list(events.select(store, events.Filter()))) == 300 + len(rare)


def test_a_claim_keeps_an_incident_from_others_until_it_lapses(store):
    add_event(store, 0)
    pick = Queue(store).next()
    assert Queue(store).next() is None
    store.execute("UPDATE claims SET expires_at = expires_at - ?", [601 * SECOND])
    assert Queue(store).next() == pick


def test_a_skipped_incident_returns_in_the_next_sitting_but_not_first(store):
    add_events(store, ["fault_lg"] * 2)
    first = Queue(store)
    first.skip(skipped := first.next())
    first.hold(None)
    later = Queue(store)
    later.skip(other := later.next())
    assert other.item != skipped.item == later.next().item


def test_a_doubtful_window_can_be_reviewed_and_a_quiet_one_is_not(store):
    window = recorded("oscillation", 0)[:WINDOW]
    quiet_windows.add(
        store, [QuietWindow(kind, "a", 0, 4 * SECOND, window, kind) for kind in ("doubt", "quiet")]
    )
    assert review.waiting_count(store) == 1
    play(ReviewSession(store), {"doubt": "oscillation"}, 1)
    assert (said(store), review.waiting_count(store)) == ({"doubt": "oscillation"}, 0)


def test_windows_without_good_samples_do_not_upset_the_ranking(store):
    add_event(store, 0, values=np.full_like(recorded("fault_lg", 0), np.nan))
    add_event(store, 1, values=np.zeros_like(recorded("fault_lg", 0)))
    add_event(store, 2)
    truth = {entry.item: f"class {at}" for at, entry in enumerate(review.waiting(store))}
    play(ReviewSession(store), truth, 3)
    assert said(store) == truth


def test_the_blind_share_measures_accuracy_where_ranked_answers_would_not(tmp_path):
    # The model is wrong on one event in five, and unsure of just those, so the ranking seeks them out.
    with open_store(tmp_path, review__random_share=0.5) as store:
        truth = {}
        with store.transaction():
            for at in range(400):
                wrong = at % 5 == 0
                guess = Guess({"a": 0.51, "b": 0.49} if wrong else {"a": 1.0, "b": 0.0}, 0.5, {})
                truth[add_event(store, at, seed=at % 200, name="a", model="v1", guess=guess).id] = "ab"[wrong]
            picks = play(ReviewSession(store), truth, 80)
        assert [pick.blind for pick in picks] == [False, True] * 40
        assert np.mean([truth[pick.item] == "a" for pick in picks if not pick.blind]) < 0.5

        right, total = review.running_accuracy(store)
        assert (right, total) == (sum(truth[pick.item] == "a" for pick in picks if pick.blind), 40)
        score = blind_score(store)
        assert score["accuracy"] == right / total
        assert score["interval"][0] < 0.8 < score["interval"][1]
        assert score["per_class"]["b"]["right"] == 0


def test_a_blind_answer_is_scored_against_what_was_said_before_it(tmp_path):
    with open_store(tmp_path, review__random_share=1) as store:
        event = add_event(store, 0, name="LL", model="v1")
        before_any_model = add_event(store, 1, name="sag")
        play(ReviewSession(store), {event.id: "LG", before_any_model.id: "LG"}, 2)
        add_event(store, 0, name="LG", model="v2")  # replayed under a model that has learnt the label
        assert review.running_accuracy(store) == (0, 1)
        withdraw(store, event, "set")
        assert review.running_accuracy(store) == (0, 0)


def test_short_sessions_still_get_their_blind_share(tmp_path):
    with open_store(tmp_path, review__random_share=0.1) as store, store.transaction():
        truth = {event.id: "LG" for event in add_events(store, ["fault_lg"] * 80)}
        picks = [pick for _ in range(7) for pick in play(ReviewSession(store), truth, 3)]
        assert sum(pick.blind for pick in picks) == 2


def test_the_kinds_take_turns_even_at_one_answer_a_session_and_neither_crowds_the_other_out(tmp_path):
    with open_store(tmp_path, review__capacity=20) as store:
        relays = {event.id for event in add_relay_events(store, [100, 101, 102])}
        add_events(store, ["fault_lg"] * 40)
        asked = []
        for _ in range(6):
            queue = Queue(store)
            asked.append(queue.next().item)
            give(store, events.get(store, asked[-1]), "fault", "screen")
            queue.hold(None)
        assert set(asked[1::2]) == relays


def test_an_incident_is_asked_about_once_for_each_kind_that_saw_it(store):
    for source in "ab":
        add_event(store, 0, source=source)
        add_relay_events(store, [0], source=f"relay-{source}")
    assert (store.count("incidents"), review.waiting_count(store)) == (1, 2)
    queue, kinds = Queue(store), []
    while pick := queue.next():
        give(store, events.get(store, pick.item), "fault", "screen")
        kinds.append(captures.store_of(store, pick.item).kind)
    assert kinds == ["phasor", "waveform"]
