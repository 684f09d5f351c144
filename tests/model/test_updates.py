"""The two ways that a new classifier comes from a fitted one: fine-tuning, and the pool."""

import numpy as np
import pytest
import torch

from gridcls.model.saved import from_bytes, to_bytes


def test_fine_tuning_on_a_new_class_alone_keeps_the_old_ones(model, fresh, simulate):
    before = to_bytes(model)
    X, y = simulate(["load_loss"], 25, seed=3)
    tuned = from_bytes(before).fine_tune(X[:5], y[:5])
    assert tuned.classes_.tolist() == sorted([*model.classes_, "load_loss"])
    assert tuned.score(X[5:], y[5:]) >= 0.9
    assert tuned.score(*fresh) >= 0.9
    assert tuned.nearest(X, k=9).shape == (25, 5)  # only positions in this call's X


def test_fine_tuning_starts_from_the_parent_and_leaves_it_alone(quick, tones):
    before = to_bytes(quick.fit(*tones))
    tuned = quick.set_params(random_state=5).fine_tune(*tones)
    old, new = (part.fitted_.mixture.network.encoder.project.weight.flatten() for part in (quick, tuned))
    assert 0.9 < torch.cosine_similarity(old, new, dim=0) < 1
    assert to_bytes(quick.set_params(random_state=0)) == before


def test_a_renamed_class_does_not_linger(quick, tones):
    X, y = tones
    assert quick.fit(X, y).fine_tune(X, np.where(y == 2, 9, y)).classes_.tolist() == [0, 1, 9]


def test_fine_tuning_refuses_another_type_of_label(quick, tones):
    X, y = tones
    with pytest.raises(ValueError, match="same type"):
        quick.fit(X, y).fine_tune(X, y.astype(str))


def test_the_pool_moves_only_its_own_classes_and_not_too_far(model, fresh):
    X, y = fresh
    wrong = X[y == "normal"]
    moved = model.with_pool(wrong, ["fault_lg"] * 25, np.ones(25), max_shift=0.2)
    shift = np.linalg.norm(moved.prototypes_ - model.anchors_, axis=1)
    gap = np.linalg.norm(model.anchors_[1:] - model.anchors_[0], axis=1).min()
    assert 0.1 * gap < shift[0] <= 0.2001 * gap
    assert not shift[1:].any()
    np.testing.assert_array_equal(model.prototypes_, moved.anchors_)


def test_pool_updates_do_not_add_up_or_depend_on_class_sizes(model, fresh):
    X, y = fresh
    once = model.with_pool(X, y, np.ones(100))
    again = once.with_pool(X, y, np.where(y == "normal", 50, 1))
    np.testing.assert_allclose(again.prototypes_, once.prototypes_, atol=1e-5)
    np.testing.assert_array_equal(once.with_pool(X[:0], [], []).prototypes_, model.anchors_)


def test_prototypes_decide_the_class(model, fresh):
    X, y = fresh
    swapped = np.select([y == "fault_lg", y == "normal"], ["normal", "fault_lg"], y)
    assert model.with_pool(X, swapped, np.ones(100), max_shift=10).score(X, swapped) >= 0.9


def test_the_pool_refuses_a_class_that_the_model_lacks(model, fresh):
    with pytest.raises(ValueError, match="comet"):
        model.with_pool(fresh[0][:1], ["comet"], [1])
