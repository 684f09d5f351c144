"""A fit from scratch, start to end: solved experts, the network, then prototypes and calibration.

Rows are the M labelled windows followed by the unlabelled ones.
"""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax

from gridcls.model import calibration, prototypes
from gridcls.model.fit_inputs import FitInputs, seeded
from gridcls.model.mixture import Mixture, fuse
from gridcls.model.score_network import ScoreNetwork
from gridcls.model.solved_experts import SolvedExperts, folds, gate_prior, held_out_scores
from gridcls.model.training import Copies, Trainer
from gridcls.signals.samples import Floats, Ints

# A label that could not be held out is taken to keep this much of its lead.
LONE_LABEL_LEAD = 0.4


class Fit:
    def __init__(self, inputs: FitInputs, parent: Mixture | None) -> None:
        self.inputs, self.parent = inputs, parent
        self.training_set, self.views = inputs.training_set, inputs.views
        self.codes, self.weights = inputs.codes, inputs.weights
        self.classes, self.labelled = inputs.classes, inputs.labelled
        self.recipe, self.seed = inputs.recipe, inputs.seed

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
        with seeded(self.seed, device):
            network = self._network(
                gate_prior(unseen, self.codes, self.training_set.weights, held, self.recipe)
            )
            codes, weights = (torch.from_numpy(part).to(device) for part in (self.codes, self.weights))
            trainer = Trainer(network.to(device), weak.to(device), strong.to(device), codes, weights)
            trainer.run(lambda done: progress(0.4 + 0.5 * done))

        fused, gate = fuse(network, self.views.steps, solved)
        stressed = fuse(network, strong.steps[0].numpy(), strong.solved[0].numpy()).fused
        centres, sharpness = self._settle(fused, stressed, self._unseen_fused(unseen, gate, fused), held)
        appearance, looks = self.inputs.appearance(*self._admitted(fused, stressed, centres, sharpness))
        anchors = np.concatenate([centres, looks], axis=1)
        indicators = trainer.objective.indicators.cpu().numpy()
        mixture = Mixture(
            self.inputs.preprocessor,
            solved_experts,
            network,
            appearance,
            anchors,
            anchors,
            indicators,
            sharpness,
        )
        progress(1.0)
        return mixture, np.concatenate([fused[: self.labelled], known.quantiles @ appearance], axis=1)

    def _unseen_scores(self, fitted: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """How the solved experts would score each label had they not seen it, and where that was measured."""
        fold = folds(self.codes, self.training_set.groups, self.inputs.rng)
        known = self.views[: self.labelled]
        scores = held_out_scores(known, self.codes, self.training_set.weights, fold, self.recipe, self.seed)
        scores[fold < 0] = LONE_LABEL_LEAD * fitted[fold < 0] + (1 - LONE_LABEL_LEAD) / self.classes
        return scores, (fold >= 0) & bool(self.recipe.solved)

    def _copies(self, solved_experts: SolvedExperts, unseen: Floats, strong: bool) -> Copies:
        steps, solved = [], []
        for views in self.inputs.copies(strong):
            steps.append(views.steps)
            solved.append(np.concatenate([unseen, solved_experts(views[self.labelled :])]))
        return Copies(torch.from_numpy(np.stack(steps)), torch.from_numpy(np.stack(solved)))

    def _network(self, prior: Floats) -> ScoreNetwork:
        _, tracks, steps = self.views.steps.shape
        network = ScoreNetwork(self.recipe, tracks, steps, self.classes)
        network.log_prior.copy_(torch.from_numpy(np.log(prior)))
        if self.parent:
            # Layers with a row for each class start afresh, since the classes may have changed.
            for name in "encoder", "projection":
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
            centres = prototypes.toward_pool(start, fused[self.labelled :], guesses, trust)
        logits = calibration.closeness(unseen[held], centres)
        return centres, calibration.sharpness(logits, self.codes[held], self.weights[held])

    def _admitted(
        self, fused: Floats, stressed: Floats, centres: Floats, sharpness: float
    ) -> tuple[Ints, Floats]:
        views = (calibration.closeness(part[self.labelled :], centres) for part in (fused, stressed))
        weak, strong = (torch.from_numpy(softmax(sharpness * logits, axis=1)) for logits in views)
        guesses, trust = prototypes.admitted(weak, strong, self.recipe.confidence)
        return guesses.numpy(), trust.numpy()
