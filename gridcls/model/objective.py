"""What every fit by gradient shares: a batch's rows, Eq. 21 on them, and the prototypes following along.

Rows are the M labelled windows followed by the unlabelled ones. Shapes: K classes, D fused dimensions.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from gridcls.model import prototypes
from gridcls.model.losses import balance_loss, contrastive_loss, prototype_loss
from gridcls.model.paper_network import PaperNetwork, PaperOutput
from gridcls.model.score_network import ScoreNetwork, ScoreOutput


class Batch(NamedTuple):
    """The network is shown the labelled rows, then a weak copy of the others, then a strong one."""

    labelled: Tensor
    others: Tensor
    codes: Tensor  # of the labelled rows, on the network's device
    admits: bool  # whether guesses for the others may move the prototypes

    @property
    def parts(self) -> tuple[slice, slice, slice]:
        """Of the network's output: labelled, weak and strong."""
        weak, strong = len(self.labelled), len(self.labelled) + len(self.others)
        return slice(weak), slice(weak, strong), slice(strong, None)


class Objective:
    def __init__(
        self,
        network: PaperNetwork | ScoreNetwork,
        codes: Tensor,
        weights: Tensor,
        windows: int,
        fused_of: Callable[[Tensor], Tensor],
        gain: float = 1.0,
    ) -> None:
        """`codes` and `weights` are (M,). `fused_of` gives the fused output of rows. `gain` is Eq. 15's."""
        self.network, self.recipe, self.gain = network, network.recipe, gain
        self.codes, self.weights, self.windows = codes, weights, windows
        classes = range(network.head.out_features)
        self.indicators = torch.eye(len(classes), device=network.router.device)
        # The prototypes (K, D) start at the class means: if they start alike, Eq. 15 has no gradient.
        rows = torch.cat([torch.nonzero(codes == code)[:32, 0] for code in classes])
        with torch.no_grad():
            fused = fused_of(rows)
        self.prototypes = torch.stack([fused[codes[rows] == code].mean(0) for code in classes])

    def draw(self, update: int) -> Batch:
        recipe = self.recipe
        labelled = torch.multinomial(self.weights, recipe.batch_size, replacement=True)
        # With no unlabelled windows, the labelled ones stand in for the contrastive losses.
        first = len(self.codes) if self.windows > len(self.codes) + 1 else 0
        others = first + torch.randperm(self.windows - first)[: recipe.batch_size]
        admits = first > 0 and update >= recipe.warm_up * recipe.updates
        return Batch(labelled, others, self.codes[labelled].to(self.network.router.device), admits)

    def loss(self, batch: Batch, output: PaperOutput | ScoreOutput, contrasted: Tensor) -> Tensor:
        """Eq. 21. `contrasted` is what the contrastive head reads of the output."""
        recipe, (known, weak, strong) = self.recipe, batch.parts
        predicted = prototypes.prototype_prediction(output.fused, self.prototypes, self.indicators, self.gain)
        projected = self.network.projection(contrasted)
        routing = output.log_routing[weak.start :]
        balance = balance_loss(routing, self.network.log_prior, recipe.balance_each_sample)
        return (
            functional.cross_entropy(output.logits[known], batch.codes)
            + recipe.prototype_loss * prototype_loss(predicted[weak], predicted[strong], recipe.temperature)
            + recipe.contrastive_loss
            * contrastive_loss(projected[weak], projected[strong], recipe.temperature)
            + recipe.balance_loss * balance
        )

    def move_prototypes(self, batch: Batch, output: PaperOutput | ScoreOutput) -> tuple[Tensor, Tensor]:
        """Eq. 16 to 18. Returns the guesses for the others, and the weights that those were given."""
        _, weak, strong = batch.parts
        proba = output.logits.detach().softmax(1)
        guesses, trust = prototypes.admitted(proba[weak], proba[strong], self.recipe.confidence)
        trust = trust * batch.admits
        weights = torch.cat([trust.new_ones(len(batch.codes)), trust])
        members = torch.cat([batch.codes, guesses]), weights, self.recipe.prototype_rate
        self.prototypes = prototypes.moved(self.prototypes, output.fused[: weak.stop], *members)
        self.indicators = prototypes.moved_indicators(self.indicators, proba[: weak.stop], *members)
        return guesses, trust
