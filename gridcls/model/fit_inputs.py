"""What every fit starts from. Rows are the M labelled windows followed by the unlabelled ones."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from gridcls.model import prototypes
from gridcls.model.experts import distances
from gridcls.model.novelty import appearance_map
from gridcls.model.preprocess import Preprocessor, Views
from gridcls.model.recipe import Recipe
from gridcls.model.solved_experts import balanced
from gridcls.model.validation import TrainingSet
from gridcls.signals.samples import Floats, Ints
from gridcls.signals.signal import Signal


class FitInputs:
    def __init__(
        self,
        training_set: TrainingSet,
        codes: Ints,
        signal: Signal | None,
        recipe: Recipe,
        seed: int,
        inherited: Preprocessor | None,
    ) -> None:
        self.training_set, self.codes = training_set, codes
        self.recipe, self.seed = recipe, seed
        self.rng = np.random.default_rng(seed)
        self.weights = balanced(codes, training_set.weights)
        self.classes, self.labelled = int(codes.max()) + 1, len(codes)
        pool = self.rng.permutation(len(training_set.unlabelled))[: recipe.max_unlabelled]
        self.windows = np.concatenate([training_set.windows, training_set.unlabelled[pool]])
        start = inherited or Preprocessor.draw(self.windows, signal, recipe, self.rng)
        self.preprocessor, self.views = start.scaled_to(self.windows)

    def copies(self, strong: bool) -> Iterator[Views]:
        """The views of augmented copies of all rows."""
        for seed in self.rng.integers(2**31, size=self.recipe.copies):
            yield self.preprocessor(self.preprocessor.augmented(self.windows, strong, int(seed)))

    def appearance(self, guesses: Ints, trust: Floats) -> tuple[Floats, Floats]:
        """The map to appearances, and each class's mean in it. `guesses` are for the unlabelled rows."""
        features, known = self.views.quantiles, self.views.quantiles[: self.labelled]
        mapping = appearance_map(known, self.codes, self.weights, self.training_set.groups, self.seed)
        means = prototypes.class_means(known, self.codes, self.weights, self.classes)
        # The pool may hold a class that has no label yet. Learning its looks would make it seem known.
        familiar = distances(features[self.labelled :] @ mapping, means @ mapping).min(1) <= 1
        joined = np.flatnonzero(familiar & (trust > 0))
        if len(joined):
            rows, codes = np.r_[: self.labelled, self.labelled + joined], np.r_[self.codes, guesses[joined]]
            weights = balanced(
                codes, np.r_[self.training_set.weights / self.training_set.weights.max(), trust[joined]]
            )
            groups = np.r_[self.training_set.groups, self.labelled + joined]
            mapping = appearance_map(features[rows], codes, weights, groups, self.seed)
            means = prototypes.class_means(features[rows], codes, weights, self.classes)
        return mapping, means @ mapping


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Leaves the caller's random state alone. One thread is as fast at this size, and always sums alike."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []), torch.enable_grad():
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)
