from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from gridcls.model.estimator import ExTPACLClassifier
from gridcls.model.recipe import GENERIC
from gridcls.signals.simulator.fleet import default_signal, examples

KNOWN = ["fault_lg", "fault_ll", "generation_loss", "normal"]


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def simulate():
    def windows(names, each, seed):
        return examples(default_signal(), names * each, 120, seed), np.array(names * each)

    return windows


@pytest.fixture(scope="session")
def taught(simulate):
    """Five labels a class, after 40 unlabelled windows."""
    X, y = simulate(KNOWN, 15, seed=0)
    return X, np.where(np.arange(len(y)) < 40, "-1", y)


@pytest.fixture(scope="session")
def fresh(simulate):
    return simulate(KNOWN, 25, seed=1)


@pytest.fixture(scope="session")
def model(taught):
    with threadpool_limits(1):
        return ExTPACLClassifier(default_signal(), random_state=0).fit(*taught)


@pytest.fixture
def quick():
    """For tests of manners, which need no accuracy from the encoder."""
    return ExTPACLClassifier(preset=replace(GENERIC, updates=8, trees=8), random_state=0)


@pytest.fixture
def tones():
    """Noisy sines (N, 48) of three pitches."""
    rng = np.random.default_rng(0)
    y = np.arange(60) % 3
    return np.sin(np.outer(0.3 * 2.0**y, np.arange(48)) + rng.uniform(0, 6, (60, 1))) + rng.normal(
        0, 0.1, (60, 48)
    ), y
