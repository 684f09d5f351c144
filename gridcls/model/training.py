"""The gradient loop of a fit from scratch: Eq. 21 and its losses, with the prototypes following along.

Shapes: V copies of each window, M labelled and U unlabelled windows, S solved experts, K classes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from gridcls.model import prototypes
from gridcls.model.losses import balance_loss, contrastive_loss, prototype_loss
from gridcls.model.score_network import SCORE_GAIN, ScoreNetwork, ScoreOutput

# Keeps the encoder's scores on the scale of the solved experts', which seldom reach 1.
SMOOTHING = 0.2


class Copies(NamedTuple):
    """Augmented windows, the labelled ones first."""

    steps: Tensor  # (V, M + U, F, L)
    solved: Tensor  # (V, M + U, S, K); for a labelled window, scores from a fit that left it out

    def to(self, device: torch.device) -> "Copies":
        return Copies(self.steps.to(device), self.solved.to(device))


class Trainer:
    def __init__(
        self, network: ScoreNetwork, weak: Copies, strong: Copies, codes: Tensor, weights: Tensor
    ) -> None:
        self.network, self.recipe = network, network.recipe
        self.weak, self.strong, self.codes, self.weights = weak, strong, codes, weights
        classes = network.head.out_features
        self.indicators = torch.eye(classes, device=codes.device)
        self.prototypes = torch.zeros(classes, network.head.in_features, device=codes.device)

    def run(self, progress: Callable[[float], None]) -> None:
        recipe = self.recipe
        gate = [self.network.router, self.network.router_bias]
        rest = [part for name, part in self.network.named_parameters() if not name.startswith("router")]
        parts: list[dict[str, Any]] = [{"params": rest}, {"params": gate, "lr": recipe.router_rate}]
        optimiser = torch.optim.Adam(parts, recipe.learning_rate, fused=True)
        self.network.train()
        self._start_prototypes()
        for update in range(recipe.updates):
            loss = self._loss(warm=update >= recipe.warm_up * recipe.updates)
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            optimiser.step()
            progress((update + 1) / recipe.updates)
        self.network.eval()

    @torch.no_grad()
    def _start_prototypes(self) -> None:
        """At the labelled class means: prototypes that start alike give Eq. 15 no gradient."""
        classes = range(len(self.prototypes))
        rows = torch.cat([torch.nonzero(self.codes == code)[:32, 0] for code in classes])
        fused = self.network(self.weak.steps[0, rows], self.weak.solved[0, rows]).fused
        self.prototypes = torch.stack([fused[self.codes[rows] == code].mean(0) for code in classes])

    def _loss(self, warm: bool) -> Tensor:
        recipe, size = self.recipe, self.recipe.batch_size
        copies, windows = self.weak.steps.shape[:2]
        labelled = torch.multinomial(self.weights, size, replacement=True)
        # With no unlabelled windows, the labelled ones stand in for the contrastive losses.
        first = len(self.codes) if windows > len(self.codes) + 1 else 0
        others = first + torch.randperm(windows - first)[:size]
        copy, codes = int(torch.randint(copies, ())), self.codes[labelled]
        # The paper's strong copy can change the class, so it is not shown with a label.
        taught = self.strong if recipe.augmentation == "keeping" and torch.rand(()) < 0.5 else self.weak
        chosen = (taught, labelled), (self.weak, others), (self.strong, others)
        steps = torch.cat([source.steps[copy, rows] for source, rows in chosen])
        solved = torch.cat([source.solved[copy, rows] for source, rows in chosen])
        output: ScoreOutput = self.network(steps, solved, size)
        known, weak, strong = slice(size), slice(size, size + len(others)), slice(size + len(others), None)

        predicted = prototypes.prototype_prediction(
            output.fused, self.prototypes, self.indicators, SCORE_GAIN
        )
        projected = self.network.projection(output.context)
        balance = balance_loss(output.log_routing[size:], self.network.log_prior, recipe.balance_each_sample)
        loss = (
            functional.cross_entropy(output.logits[known], codes)
            + recipe.prototype_loss * prototype_loss(predicted[weak], predicted[strong], recipe.temperature)
            + recipe.contrastive_loss
            * contrastive_loss(projected[weak], projected[strong], recipe.temperature)
            + recipe.balance_loss * balance
        )

        proba = output.logits.detach().softmax(1)
        guesses, trust = prototypes.admitted(proba[weak], proba[strong], recipe.confidence)
        trust = trust * (warm and first > 0)
        members = torch.cat([codes, guesses]), torch.cat([trust.new_ones(size), trust]), recipe.prototype_rate
        self.prototypes = prototypes.moved(self.prototypes, output.fused[: weak.stop], *members)
        self.indicators = prototypes.moved_indicators(self.indicators, proba[: weak.stop], *members)
        # Beside experts that are already right, a learned one would get no gradient from the fused output.
        # So it is also taught alone: by the labels, and on strong copies by the mixture's admitted guesses.
        alone = output.learned.transpose(1, 2)  # (N, K, learned experts)
        codes, guesses = (part[:, None].expand(-1, recipe.learned) for part in (codes, guesses))
        guessed = functional.cross_entropy(
            alone[strong], guesses, reduction="none", label_smoothing=SMOOTHING
        )
        return (
            loss
            + functional.cross_entropy(alone[known], codes, label_smoothing=SMOOTHING)
            + (trust[:, None] * guessed).mean()
        )
