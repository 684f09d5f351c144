from collections import Counter

import numpy as np
import pytest
from scipy import stats

from gridcls.config.learning import Gate
from gridcls.config.load import validate
from gridcls.labeling.learning import promotion, scores
from gridcls.model.abstention import confident_classes
from gridcls.model.assessment import Assessment
from gridcls.store.labels import Example

LIMITS = Gate()


def examples(names, groups=None):
    return [
        Example(None, name, None, str(group))
        for name, group in zip(names, groups or range(999), strict=False)
    ]


def scored(names, answers):
    """A letter for each incident; `-` is silence."""
    return scores.cases(examples(names), [None if answer == "-" else answer for answer in answers])


@pytest.mark.parametrize(
    ("names", "answers", "state"),
    [
        ("aaaaabbbbbcccccddddd", "aaaa-bbbcacccdbddd-a", "passed"),
        ("aaaaabbbbbcccccddddd", "abcdabcdabcdabcdabcd", "refused"),
        ("aaaaaaaaaaaaaaaaaabb", "aaaaaaaaaaaaaaaaaaaa", "refused"),  # 90 % right, by always saying the same
        ("aaaaabbbbbcccccddddd", "--------------------", "refused"),
        ("aabbccdd", "aabbccd-", "passed"),
        ("aabbccdd", "abbaccab", "insufficient"),
    ],
)
def test_beating_guessing(names, answers, state):
    assert promotion.beats_guessing(scored(names, answers), Counter(names), LIMITS).state == state


def test_the_chance_agrees_with_fishers_exact_test():
    names = "aaaaaaaabbbbbbbb"
    exact = stats.fisher_exact([[6, 2], [2, 6]], alternative="greater").pvalue
    assert scores.chance(scored(names, "aaaaaabbaabbbbbb"), Counter(names)) == pytest.approx(exact, abs=0.01)


def test_random_answers_seldom_pass():
    rng, names = np.random.default_rng(0), list("abcd" * 5)
    checks = [
        promotion.beats_guessing(scored(names, rng.permutation(names)), Counter(names), LIMITS)
        for _ in range(200)
    ]
    assert sum(check.state == "passed" for check in checks) <= 8


def test_an_incident_counts_once_however_many_sources_saw_it():
    cases = scores.cases(examples("aaaab", [1, 1, 1, 1, 2]), ["a", "a", "a", None, "a"])
    assert [case.right for case in cases] == [0.75, 0]
    assert scores.confusion(cases) == {"a": {"a": 0.75, "normal": 0.25}, "b": {"a": 1}}


@pytest.mark.parametrize(
    ("new", "groups", "enough"),
    [
        ([], None, False),
        (["normal"] * 30, None, False),
        (["normal"] * 30 + ["a"], None, False),
        ("a" * 30, None, False),
        ("aaaabbbb", [1] * 8, False),
        ("aabb", None, False),
        ("aaaabbbb", None, True),
        ("aabbccdd", None, True),
    ],
)
def test_the_least_labels_for_a_first_model(new, groups, enough):
    given = examples(new, groups)
    assert (promotion.lacking(given, scores.incidents_by_class(given), LIMITS) is None) == enough


def test_five_labels_of_a_new_class_are_enough_for_a_fine_tune():
    assert promotion.lacking(examples("eeeee"), Counter("abcde" * 5), LIMITS) is None


@pytest.mark.parametrize(("lost", "state"), [(0, "passed"), (1, "passed"), (2, "refused")])
def test_the_tolerance_on_new_and_on_earlier_labels(lost, state):
    names = "abcd" * 5
    candidate, active = scored(names, "-" * lost + names[lost:]), scored(names, names)
    assert promotion.new_labels(candidate, active, LIMITS).state == state
    assert promotion.earlier_labels(candidate, active, LIMITS).state == state


@pytest.mark.parametrize(
    ("answers", "state"),
    [("--cd" + "abcd" * 4, "passed"), ("----" + "abcd" * 4, "refused"), ("-bcd" * 3 + "abcd" * 2, "refused")],
)
def test_between_two_fits_a_loss_must_be_more_than_chance(answers, state):
    names = "abcd" * 5
    check = promotion.earlier_labels(scored(names, answers), scored(names, names), LIMITS, refitted=True)
    assert check.state == state


def test_forgetting_a_rare_class_is_refused():
    names = "a" * 98 + "bb"
    assert promotion.earlier_labels(scored(names, "a" * 100), scored(names, names), LIMITS).state == "refused"


@pytest.mark.parametrize(
    ("false", "active_false", "state"),
    [(2, 0, "passed"), (3, 0, "refused"), (7, 5, "passed"), (10, None, "passed"), (11, None, "refused")],
)
def test_false_events_in_a_hundred_quiet_windows(false, active_false, state):
    def said(count):
        return None if count is None else ["a"] * count + [None] * (100 - count)

    assert promotion.quiet_windows(said(false), said(active_false), LIMITS).state == state


def test_what_cannot_be_measured_says_so_and_a_refusal_outranks_doubt():
    unmeasured = promotion.quiet_windows([], [], LIMITS)
    good, doubt, bad = (promotion.Check("", state, state) for state in ("passed", "insufficient", "refused"))
    assert unmeasured.state == "not measured"
    assert promotion.verdict([good, unmeasured])[0] == "passed"
    assert promotion.verdict([doubt, good, bad]) == ("refused", "refused")


def test_advice_names_the_missed_classes_first():
    advice = promotion.advice(Counter("aaabbbccczzz"), scored("abcz", "abc-"))
    assert advice.index("z (3") < advice.index("a (3")


def test_intervals_agree_with_scipy():
    for hits, total in [(0, 5), (3, 7), (10, 10)]:
        expected = stats.binomtest(hits, total).proportion_ci(method="wilson")
        assert scores.interval(hits, total) == pytest.approx(tuple(expected), abs=1e-4)


def test_the_model_is_silent_when_it_says_normal_is_unsure_or_finds_a_window_novel():
    signal = {"kind": "generic", "sample_rate_hz": 1, "channels": ["x"]}
    settings = validate({"signal": signal, "events": {"name_confidence": 0.6}})
    proba = np.array([[0.9, 0.1], [0.1, 0.9], [0.55, 0.45], [0.9, 0.1]])
    novelty = np.array([0, 0, 0, 2], np.float32)
    assessment = Assessment(proba, novelty, novelty > 1, proba, proba)
    assert confident_classes(assessment, np.array(["sag", "normal"]), settings) == ["sag", None, None, None]
