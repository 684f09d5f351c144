from dataclasses import replace

import pytest

from gridcls.model import estimator
from tests.labeling.learning.trained import first_training


@pytest.fixture
def brief_fits(monkeypatch):
    """For tests that make many fits, and need no accuracy from the encoder. The shared v1 is a full one."""
    first_training()
    learn = estimator.ExTPACLClassifier._learn

    def briefly(self, training_set, recipe, *more):
        return learn(self, training_set, replace(recipe, updates=8, trees=min(24, recipe.trees)), *more)

    monkeypatch.setattr(estimator.ExTPACLClassifier, "_learn", briefly)
