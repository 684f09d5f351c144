"""The gradient loop of a fit from scratch: Eq. 21, and a loss of its own for each learned expert.

Shapes: V copies of each window, M labelled and U unlabelled windows, S solved experts, K classes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from gridcls.model.objective import Batch, Objective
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
        self.network, self.recipe, self.weak, self.strong = network.train(), network.recipe, weak, strong

        def fused_of(rows: Tensor) -> Tensor:
            output: ScoreOutput = network(weak.steps[0, rows], weak.solved[0, rows])
            return output.fused

        self.objective = Objective(network, codes, weights, weak.steps.shape[1], fused_of, SCORE_GAIN)

    def run(self, progress: Callable[[float], None]) -> None:
        recipe = self.recipe
        gate = [self.network.router, self.network.router_bias]
        rest = [part for name, part in self.network.named_parameters() if not name.startswith("router")]
        parts: list[dict[str, Any]] = [{"params": rest}, {"params": gate, "lr": recipe.router_rate}]
        optimiser = torch.optim.Adam(parts, recipe.learning_rate, fused=True)
        for update in range(recipe.updates):
            loss = self._loss(self.objective.draw(update))
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            optimiser.step()
            progress((update + 1) / recipe.updates)
        self.network.eval()

    def _loss(self, batch: Batch) -> Tensor:
        recipe, copy = self.recipe, int(torch.randint(len(self.weak.steps), ()))
        # The paper's strong copy can change the class, so it is not shown with a label.
        taught = self.strong if recipe.augmentation == "keeping" and torch.rand(()) < 0.5 else self.weak
        chosen = (taught, batch.labelled), (self.weak, batch.others), (self.strong, batch.others)
        steps = torch.cat([source.steps[copy, rows] for source, rows in chosen])
        solved = torch.cat([source.solved[copy, rows] for source, rows in chosen])
        output: ScoreOutput = self.network(steps, solved, len(batch.labelled))
        loss = self.objective.loss(batch, output, output.context)
        guesses, trust = self.objective.move_prototypes(batch, output)

        # Beside experts that are already right, a learned one would get no gradient from the fused output.
        # So it is also taught alone: by the labels, and on strong copies by the mixture's admitted guesses.
        known, _, strong = batch.parts
        alone = output.learned.transpose(1, 2)  # (N, K, learned experts)
        codes, guesses = (part[:, None].expand(-1, recipe.learned) for part in (batch.codes, guesses))
        guessed = functional.cross_entropy(
            alone[strong], guesses, reduction="none", label_smoothing=SMOOTHING
        )
        return (
            loss
            + functional.cross_entropy(alone[known], codes, label_smoothing=SMOOTHING)
            + (trust[:, None] * guessed).mean()
        )
