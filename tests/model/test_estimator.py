from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

from gridcls.model.estimator import ExTPACLClassifier
from gridcls.model.recipe import GENERIC, PAPER
from gridcls.model.saved import from_bytes, to_bytes
from gridcls.signals.signal import Signal
from gridcls.signals.simulator.fleet import default_signal, examples


def test_five_labels_a_class_name_new_phasor_windows(model, fresh):
    assert model.classes_.tolist() == sorted(set(fresh[1]))
    assert model.score(*fresh) >= 0.9


def test_one_label_a_class_is_not_swamped_by_presumed_normal_waveforms():
    signal, names = default_signal("waveform"), ["fault_lg", "fault_lll", "normal"]
    y = names + ["normal"] * 100
    weights = np.where(np.array(y) == "normal", 0.3, 1)
    model = ExTPACLClassifier(signal, random_state=0).fit(examples(signal, y, 256), y, weights)
    assert model.score(examples(signal, names * 15, 256, seed=1), names * 15) >= 0.85


def test_an_assessment_is_consistent(model, fresh):
    found = model.assess(fresh[0])
    np.testing.assert_allclose(found.proba.sum(1), 1)
    np.testing.assert_allclose(found.expert_weights.sum(1), 1, atol=1e-5)
    assert found.expert_weights.shape == (100, len(model.expert_names))
    assert np.ptp(found.expert_weights, axis=0).min() > 0  # routed window by window
    assert found.embedding.shape == (100, model.prototypes_.shape[1])
    assert model.assess(fresh[0][:0]).proba.shape == (0, 4)


def test_an_unseen_class_lies_far_out_and_known_ones_are_seldom_unknown(model, fresh, simulate):
    known, unseen = model.assess(fresh[0]), model.assess(simulate(["fault_lll"], 20, seed=2)[0])
    assert known.unknown.mean() <= 0.03
    assert (unseen.novelty[:, None] > known.novelty).mean() >= 0.9


def test_a_window_like_no_class_is_unknown(model, fresh):
    X = fresh[0][:20]
    assert model.assess(X * np.random.default_rng(0).uniform(0.5, 1.5, X.shape)).unknown.all()


def test_an_answer_does_not_depend_on_the_batch(model, fresh):
    X = fresh[0][:12].copy()
    X[3], X[4, 50:60] = np.nan, np.nan
    alone = np.concatenate([model.predict_proba(window[None]) for window in X])
    np.testing.assert_allclose(alone, model.predict_proba(X), atol=1e-4)
    assert [model.agrees(window[None])[0] for window in X] == model.agrees(X).tolist()


def test_nearest_gives_positions_of_labelled_windows(model, taught):
    X, y = taught
    assert model.nearest(X[40:], k=1)[:, 0].tolist() == list(range(40, 60))
    assert (y[model.nearest(X[:40])] != "-1").all()
    assert model.nearest(X[:2], k=99).shape == (2, 20)


def test_views_agree_on_clear_windows_but_not_on_all_borderline_ones(quick, tones):
    X, y = tones
    share = np.linspace(0, 1, 200)[:, None]
    assert quick.fit(X, y).agrees(X).all()
    assert not quick.agrees(share * X[0] + (1 - share) * X[1]).all()


def test_the_same_seed_gives_the_same_model_and_leaves_torch_alone(quick, tones):
    X, y = tones
    state = torch.random.get_rng_state()
    first, second, other = (clone(quick).set_params(random_state=seed).fit(X, y) for seed in (1, 1, 2))
    assert to_bytes(first) == to_bytes(second)
    assert (first.predict_proba(X) != other.predict_proba(X)).any()
    assert torch.equal(state, torch.random.get_rng_state())


def test_it_works_inside_scikit_learn(quick, tones):
    assert cross_val_score(quick, *tones, cv=2).min() > 0.9


@pytest.mark.parametrize(
    ("names", "blank"), [([7, 0, 3], -1), (["b", "c", "a"], -1), (["b", "c", "a"], "-1")]
)
def test_labels_may_be_integers_or_strings(quick, tones, names, blank):
    X, y = tones
    labels = np.array(names, object)[y]
    seen = []
    quick.fit(X, np.where(np.arange(60) < 3, labels, blank), progress=seen.append)
    assert quick.classes_.tolist() == sorted(names)
    assert (quick.predict(X) == labels).mean() > 0.9
    assert seen == sorted(seen)
    assert seen[-1] == 1


@pytest.mark.filterwarnings("error")
def test_missing_constant_and_infinite_values_are_borne(quick, tones):
    X, y = tones
    X = np.stack([X, np.full_like(X, np.nan), np.full_like(X, 5)], axis=2)
    X[np.random.default_rng(0).random(X.shape) < 0.05] = np.nan
    X[0], X[1, 5] = np.nan, np.inf
    before = X.copy()
    assert np.isfinite(quick.fit(X, y).predict_proba(X)).all()
    assert quick.score(X[2:], y[2:]) > 0.9
    np.testing.assert_array_equal(X, before)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(2, 2, 1), (4, 9, 40), (4, 5000, 1)])
def test_odd_shapes_and_a_single_group_fit(quick, shape):
    y = np.arange(shape[0]) % 2
    X = np.random.default_rng(0).normal(size=shape) + 5 * y[:, None, None]
    assert quick.fit(X, y, groups=["same"] * len(y)).score(X, y) == 1


def test_a_label_with_no_weight_is_ignored(quick, tones):
    X, y = tones
    assert quick.fit(X, y, sample_weight=y != 2).classes_.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, {"X": np.zeros(60)}, "windows, samples, channels"),
        ({}, {"X": np.zeros((60, 1))}, "2 samples or more"),
        ({}, {"y": [0, 1]}, "one value for each of the 60"),
        ({}, {"y": [-1] * 59 + [1]}, "at least 2 classes"),
        ({}, {"y": np.linspace(0, 1, 60)}, "integers or only strings"),
        ({}, {"sample_weight": -np.ones(60)}, "not negative"),
        ({}, {"groups": [1]}, "groups has shape"),
        ({"signal": Signal("waveform", 960, 60, ["va", "vb"])}, {}, "2 channels"),
        ({"signal": "phasor"}, {}, "gridcls.Signal"),
        ({"preset": "best"}, {}, "'scratch' or 'paper'"),
        ({"device": "abacus"}, {}, "'cpu' or 'cuda'"),
    ],
)
def test_mistakes_are_named(tones, settings, arguments, message):
    with pytest.raises(ValueError, match=message):
        ExTPACLClassifier(**settings).fit(**{"X": tones[0], "y": tones[1]} | arguments)


def test_prediction_needs_a_fit_and_its_shape(model, fresh):
    with pytest.raises(NotFittedError):
        clone(model).predict(fresh[0])
    with pytest.raises(ValueError, match=r"fitted on \(N, 120, 14\)"):
        model.predict(fresh[0][:, :100])


def test_cuda_is_used_where_there_is_one_and_refused_where_there_is_none(quick, tones):
    quick.set_params(device="cuda")
    if torch.cuda.is_available():
        on_cpu = from_bytes(to_bytes(quick.fit(*tones)))
        np.testing.assert_allclose(on_cpu.predict_proba(tones[0]), quick.predict_proba(tones[0]), atol=1e-2)
    else:
        with pytest.raises(ValueError, match="no GPU"):
            quick.fit(*tones)


@pytest.mark.parametrize("recipe", [replace(PAPER, updates=80), replace(GENERIC, experts=("encoder",))])
def test_the_network_learns_with_no_solved_expert_to_help(tones, recipe):
    X, y = tones
    model = ExTPACLClassifier(preset=recipe, random_state=0).fit(X, np.where(np.arange(60) < 15, y, -1))
    assert model.score(X[15:], y[15:]) > 0.9
    np.testing.assert_array_equal(from_bytes(to_bytes(model)).predict_proba(X), model.predict_proba(X))


def test_the_paper_preset_tells_one_shape_by_where_it_is():
    y = np.arange(60) % 2
    X = np.random.default_rng(0).normal(0, 0.2, (60, 96))
    X[y == 0, 32:36] += 1
    X[y == 1, 56:60] += 1
    model = ExTPACLClassifier(preset=replace(PAPER, updates=60), random_state=0)
    assert model.fit(X, np.where(np.arange(60) < 10, y, -1)).score(X[10:], y[10:]) > 0.9


@pytest.mark.parametrize("loss", ["prototype_loss", "contrastive_loss", "balance_loss"])
def test_each_added_loss_reaches_the_weights(quick, tones, loss):
    X, y = tones
    y = np.where(np.arange(60) < 15, y, -1)
    without = clone(quick).set_params(preset=replace(quick.preset, **{loss: 0.0}))
    assert (quick.fit(X, y).predict_proba(X) != without.fit(X, y).predict_proba(X)).any()


def test_a_class_of_two_unlike_groups_keeps_its_own_prototype(quick):
    """Held out, each group of class 0 looks like another class. That must not become its prototype."""
    pitches = np.repeat([0.3, 1.3, 0.35, 1.2], 12)
    rng = np.random.default_rng(0)
    X = np.sin(np.outer(pitches, np.arange(48)) + rng.uniform(0, 6, (48, 1)))
    y, groups = np.repeat([0, 0, 1, 2], 12), np.r_[np.repeat([0, 1], 12), 2 + np.arange(24)]
    prototypes = quick.fit(X, y, groups=groups).prototypes_
    assert prototypes.diagonal().min() > 0.6  # a class's score for itself
