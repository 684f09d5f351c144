"""A site's model, which starts from the base model."""

from dataclasses import replace

import numpy as np
import pytest

from gridcls.model.estimator import ExTPACLClassifier
from gridcls.model.recipe import SITE
from gridcls.model.site.head import LANDMARKS, Head
from gridcls.model.site.router import Router
from gridcls.signals.signal import Signal
from gridcls.signals.simulator.fleet import default_signal


def test_with_one_label_a_class_the_network_carries_it_under_the_sites_own_names(simulate):
    own = {"fault_lg": "earth", "fault_ll": "phases", "generation_loss": "unit", "load_loss": "shed"}
    (X, y), (X_test, y_test) = simulate(list(own), 1, seed=4), simulate(list(own), 15, seed=5)
    y, y_test = ([own[name] for name in names] for names in (y, y_test))
    whole, without = (
        ExTPACLClassifier(default_signal(), recipe, 0).fit(X, y).score(X_test, y_test)
        for recipe in (SITE, replace(SITE, experts=("forest",)))
    )
    assert whole >= 0.9
    assert whole >= without + 0.05


def test_unlabelled_windows_move_the_prototypes(model, taught):
    X, y = taught
    still = ExTPACLClassifier(default_signal(), replace(SITE, pool_rounds=0), 0).fit(X, y)
    assert np.abs(still.prototypes_ - model.prototypes_).max() > 0.02


def test_a_window_too_short_for_the_base_model_is_learned_from_scratch(tones):
    X, y = tones
    model = ExTPACLClassifier(Signal("waveform", 1440, 60, ["va"]), random_state=0).fit(X[:12], y[:12])
    assert "kernels" in model.expert_names


def test_an_expert_gets_the_windows_of_the_class_that_it_is_right_about():
    """Each is right about two classes, and cannot tell the other two apart."""
    rng, codes = np.random.default_rng(0), np.arange(200) % 4
    guessed = codes // 2 * 2 + rng.integers(2, size=200)
    scores = np.eye(4)[np.c_[np.where(codes < 2, codes, guessed), np.where(codes < 2, guessed, codes)]]
    weights = Router.fit(np.array([0.5, 0.5]), scores, codes, np.ones(200))(scores)
    assert weights[codes < 2, 0].min() > 0.8
    assert weights[codes >= 2, 1].min() > 0.8


@pytest.mark.parametrize("right", [0, 1])
def test_an_expert_that_fails_on_held_out_labels_loses_its_weight(right):
    codes = np.arange(60) % 3
    scores = np.random.default_rng(0).dirichlet([1, 1, 1], (60, 2))
    scores[:, right] = 0.2 + 0.4 * np.eye(3)[codes]
    assert Router.fit(np.array([0.6, 0.4]), scores, codes, np.ones(60))(scores)[:, right].mean() > 0.9


def test_the_head_keeps_a_rare_class_among_more_labels_than_landmarks():
    codes = (np.arange(2 * LANDMARKS) < 3).astype(int)
    features = (np.random.default_rng(0).normal(0, 0.1, (len(codes), 8)) + codes[:, None]).astype(np.float32)
    head = Head.fit(features, codes, np.where(codes, 100, 0.4), 2, seed=0)
    assert len(head.landmarks) == LANDMARKS
    assert (head(features).argmax(1) == codes).all()
    np.testing.assert_allclose(head(features[:1] + 50), 0.5, atol=1e-3)
