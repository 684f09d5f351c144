"""One fit from start to end: views, solved experts, the network, then prototypes and calibration.

Rows are the M labelled windows followed by the unlabelled ones.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax

from gridcls.model import calibration, prototypes
from gridcls.model.experts import distances
from gridcls.model.mixture import Mixture, fuse
from gridcls.model.network import Network
from gridcls.model.novelty import appearance_map
from gridcls.model.preprocess import Preprocessor
from gridcls.model.recipe import Recipe
from gridcls.model.solved_experts import SolvedExperts, balanced, folds, gate_prior, held_out_scores
from gridcls.model.training import Copies, Trainer
from gridcls.model.validation import TrainingSet
from gridcls.signals.samples import Floats, Ints
from gridcls.signals.signal import Signal

# A label that could not be held out is taken to keep this much of its lead.
LONE_LABEL_LEAD = 0.4
# The labels of a class hold its prototype with the weight of this many admitted windows.
ANCHOR_WEIGHT = 5.0


class Fit:
    def __init__(
        self,
        training_set: TrainingSet,
        codes: Ints,
        signal: Signal | None,
        recipe: Recipe,
        seed: int,
        parent: Mixture | None,
    ) -> None:
        self.training_set, self.codes = training_set, codes
        self.recipe, self.seed, self.parent = recipe, seed, parent
        self.rng = np.random.default_rng(seed)
        self.weights = balanced(codes, training_set.weights)
        self.classes, self.labelled = int(codes.max()) + 1, len(codes)
        pool = self.rng.permutation(len(training_set.unlabelled))[: recipe.max_unlabelled]
        self.windows = np.concatenate([training_set.windows, training_set.unlabelled[pool]])
        start = parent.preprocessor if parent else Preprocessor.draw(self.windows, signal, recipe, self.rng)
        self.preprocessor, self.views = start.scaled_to(self.windows)

    def run(self, device: torch.device, progress: Callable[[float], None]) -> tuple[Mixture, Floats]:
        """The model, and the embeddings of the labelled windows."""
        progress(0.1)
        known = self.views[: self.labelled]
        solved_experts = SolvedExperts.fit(
            known, self.codes, self.training_set.weights, self.recipe.solved, self.recipe.trees, self.seed
        )
        solved = solved_experts(self.views)
        unseen, held = self._unseen_scores(solved[: self.labelled])
        progress(0.3)
        weak, strong = (self._copies(solved_experts, unseen, strong) for strong in (False, True))
        progress(0.4)
        with _seeded(self.seed, device):
            network = self._network(
                gate_prior(unseen, self.codes, self.training_set.weights, held, self.recipe)
            )
            codes, weights = (torch.from_numpy(part).to(device) for part in (self.codes, self.weights))
            trainer = Trainer(network.to(device), weak.to(device), strong.to(device), codes, weights)
            trainer.run(lambda done: progress(0.4 + 0.5 * done))

        fused, gate, _ = fuse(network, self.views.steps, solved)
        stressed = fuse(network, strong.steps[0].numpy(), strong.solved[0].numpy()).fused
        if self.recipe.expert_width:
            centres, sharpness = trainer.prototypes.cpu().numpy(), 1.0
        else:
            centres, sharpness = self._settle(fused, stressed, self._unseen_fused(unseen, gate, fused), held)
        appearance, looks = self._appearance(*self._admitted(fused, stressed, centres, sharpness))
        anchors = np.concatenate([centres, looks], axis=1)
        indicators = trainer.indicators.cpu().numpy()
        mixture = Mixture(
            self.preprocessor, solved_experts, network, appearance, anchors, anchors, indicators, sharpness
        )
        progress(1.0)
        return mixture, np.concatenate([fused[: self.labelled], known.quantiles @ appearance], axis=1)

    def _unseen_scores(self, fitted: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """How the solved experts would score each label had they not seen it, and where that was measured."""
        fold = folds(self.codes, self.training_set.groups, self.rng)
        known = self.views[: self.labelled]
        scores = held_out_scores(known, self.codes, self.training_set.weights, fold, self.recipe, self.seed)
        scores[fold < 0] = LONE_LABEL_LEAD * fitted[fold < 0] + (1 - LONE_LABEL_LEAD) / self.classes
        return scores, (fold >= 0) & bool(self.recipe.solved)

    def _copies(self, solved_experts: SolvedExperts, unseen: Floats, strong: bool) -> Copies:
        steps, solved = [], []
        for seed in self.rng.integers(2**31, size=self.recipe.copies):
            views = self.preprocessor(self.preprocessor.augmented(self.windows, strong, int(seed)))
            steps.append(views.steps)
            solved.append(np.concatenate([unseen, solved_experts(views[self.labelled :])]))
        return Copies(torch.from_numpy(np.stack(steps)), torch.from_numpy(np.stack(solved)))

    def _network(self, prior: Floats) -> Network:
        _, tracks, steps = self.views.steps.shape
        network = Network(self.recipe, tracks, steps, self.classes)
        network.log_prior.copy_(torch.from_numpy(np.log(prior)))
        if self.parent:
            # Layers with a row for each class start afresh, since the classes may have changed.
            for name in ("encoder", "projection", *(["experts"] if self.recipe.expert_width else [])):
                network.get_submodule(name).load_state_dict(
                    self.parent.network.get_submodule(name).state_dict()
                )
        return network

    def _unseen_fused(self, unseen: Floats, gate: Floats, fused: Floats) -> Floats:
        """The encoder has seen every label, so the solved experts speak for it."""
        if not self.recipe.solved:
            return fused[: self.labelled]
        weights = gate[: self.labelled, self.recipe.learned :, None] + np.float32(1e-6)
        return np.asarray((weights * unseen).sum(1) / weights.sum(1))

    def _settle(
        self, fused: Floats, stressed: Floats, unseen: Floats, held: NDArray[np.bool_]
    ) -> tuple[Floats, float]:
        """The prototypes for the trained network: the labels' means, then Eq. 16 over the whole pool."""
        # Not the held-out scores: for a class with few groups, those can lie in another class's corner.
        centres = start = prototypes.class_means(
            fused[: self.labelled], self.codes, self.weights, self.classes
        )
        for _ in range(self.recipe.pool_rounds):
            guesses, trust = self._admitted(fused, stressed, centres, calibration.USUAL_SHARPNESS)
            means = prototypes.class_means(fused[self.labelled :], guesses, trust, self.classes)
            count = np.bincount(guesses, trust, self.classes)[:, None]
            centres = (start + (means - start) * count / (count + ANCHOR_WEIGHT)).astype(np.float32)
        logits = calibration.closeness(unseen[held], centres)
        return centres, calibration.sharpness(logits, self.codes[held], self.weights[held])

    def _admitted(
        self, fused: Floats, stressed: Floats, centres: Floats, sharpness: float
    ) -> tuple[Ints, Floats]:
        views = (calibration.closeness(part[self.labelled :], centres) for part in (fused, stressed))
        weak, strong = (torch.from_numpy(softmax(sharpness * logits, axis=1)) for logits in views)
        guesses, trust = prototypes.admitted(weak, strong, self.recipe.confidence)
        return guesses.numpy(), trust.numpy()

    def _appearance(self, guesses: Ints, trust: Floats) -> tuple[Floats, Floats]:
        """The map to appearances, and each class's mean in it."""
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
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Leaves the caller's random state alone. One thread is as fast at this size, and always sums alike."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []), torch.enable_grad():
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)
