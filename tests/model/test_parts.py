import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import Ridge as ReferenceRidge

from gridcls.model import augment, calibration
from gridcls.model.encoder import Convolution
from gridcls.model.experts import MAX_LEAVES, Forest, Ridge
from gridcls.model.recipe import WAVEFORM
from gridcls.model.solved_experts import balanced, folds, gate_prior
from gridcls.model.views import Kernels
from gridcls.signals.simulator.fleet import default_signal


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("width", [5, 80])
def test_ridge_matches_scikit_learn(rng, width):
    X, codes, weights = rng.normal(size=(30, width)).astype("f"), np.arange(30) % 3, rng.random(30)
    expected = ReferenceRidge(0.5).fit(X, np.eye(3)[codes], weights).predict(X + 1)
    np.testing.assert_allclose(Ridge.fit(X, codes, weights, 3, 0.5)(X + 1), expected, atol=1e-4)


def test_the_flat_forest_matches_scikit_learn(rng):
    X, codes, weights = rng.normal(size=(90, 20)).astype("f"), np.arange(60) % 3, rng.random(60)
    reference = ExtraTreesClassifier(
        10, criterion="entropy", max_features=3, max_leaf_nodes=MAX_LEAVES, random_state=4
    )
    expected = reference.fit(X[:60], codes, weights).predict_proba(X[60:])
    np.testing.assert_allclose(Forest.fit(X[:60], codes, weights, 3, 10, 4)(X[60:]), expected, atol=1e-6)


def test_classes_weigh_alike_and_keep_their_proportions():
    weights = balanced(np.array([0, 1, 1, 1]), np.array([1, 0.3, 0.3, 0.6]))
    assert weights / weights[0] == pytest.approx([1, 0.25, 0.25, 0.5])


def test_folds_keep_groups_whole_and_every_class_in_every_fit(rng):
    for _ in range(300):
        codes = np.unique(rng.integers(5, size=14), return_inverse=True)[1]
        groups = np.unique(rng.integers(9, size=14), return_inverse=True)[1]
        fold = folds(codes, groups, rng)
        assert all(len(set(fold[groups == group])) == 1 for group in groups)
        assert all(set(codes[fold != number]) == set(codes) for number in range(5))


@pytest.mark.parametrize(("each", "moves"), [(2, False), (20, True)])
def test_the_gate_favours_what_did_well_on_held_out_labels_if_there_are_enough(rng, each, moves):
    codes = np.arange(2 * each) % 2
    scores = rng.dirichlet([1, 1], (len(codes), 3))
    scores[:, 1] = 0.4 + 0.2 * np.eye(2)[codes]  # timid, and always right
    prior = gate_prior(scores, codes, np.ones(len(codes)), np.ones(len(codes), bool), WAVEFORM)
    assert prior[2] > 0.8 if moves else prior == pytest.approx(list(WAVEFORM.shares.values()))


@pytest.mark.parametrize("truth", [1.5, 20.0])
def test_calibration_finds_the_sharpness_that_drew_the_labels(rng, truth):
    logits = rng.normal(0, 0.3, (3000, 3))
    codes = (softmax(truth * logits, axis=1).cumsum(1) < rng.random((3000, 1))).sum(1)
    assert calibration.sharpness(logits, codes, np.ones(3000)) == pytest.approx(truth, rel=0.15)


def test_a_few_right_answers_do_not_make_the_model_certain():
    logits = np.eye(2)[[0, 1, 0, 1]] - 1
    assert softmax(calibration.sharpness(logits, np.array([0, 1, 0, 1]), np.ones(4)) * logits[0])[0] < 0.99


def test_a_strong_copy_keeps_the_depth_of_a_sag(simulate):
    X = simulate(["fault_lg"], 8, seed=0)[0]
    copies = augment.keeping(X, default_signal(), strong=True, seed=0)
    depth, copied = (
        np.nanmin(x[:, :, :6:2], (1, 2)) / np.nanmedian(x[:, :20, :6:2], (1, 2)) for x in (X, copies)
    )
    assert copied == pytest.approx(depth, abs=0.01)
    assert not np.allclose(copies, X)


@pytest.mark.parametrize("width", [3, 7])
def test_the_serving_convolution_is_the_one_that_was_trained(width):
    layer, steps = Convolution(5, 4, width, padding=width // 2, bias=False), torch.randn(3, 5, 11)
    torch.testing.assert_close(layer.eval()(steps), layer.train()(steps))


@pytest.mark.parametrize("length", [3, 30, 70])
def test_a_kernel_responds_as_a_dilated_correlation(rng, length):
    tracks = rng.standard_normal((4, 2, length), np.float32)
    kernels, inputs = Kernels.draw(tracks, 12, False, rng), tracks.transpose(0, 2, 1).copy()
    group = len(kernels.weights) - 1
    spread_out = np.zeros(8 * 2**group + 1)
    spread_out[:: 2**group] = kernels.weights[group, 1]
    mixed = np.pad(inputs[0] @ kernels.mixing[group, 1], 4 * 2**group)
    expected = np.correlate(mixed, spread_out) - kernels.levels[group, 1]
    np.testing.assert_allclose(kernels._response(inputs, group)[0, :, 1], expected, atol=1e-3)
