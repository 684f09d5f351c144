"""Trains the paper's network: Eq. 21 and its losses, with the prototypes following along.

Rows are the labelled windows followed by the unlabelled ones. Shapes: N windows, F tracks, L steps.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from gridcls.model import prototypes
from gridcls.model.fit_inputs import FitInputs, seeded
from gridcls.model.objective import Batch, Objective
from gridcls.model.paper_model import PaperModel
from gridcls.model.paper_network import PaperNetwork, PaperOutput, in_batches
from gridcls.signals.samples import Floats

# A fit is too short to grow faint position codes, and the Transformer then sees a bag of shapes.
_POSITION_SPREAD = 1.0
# The last share of the updates trains the network as it will serve: no dropout, and fixed batch statistics.
# Both shift the fused output, and with it the boundary between classes that differ little.
_SETTLING = 0.4


def fit_paper(
    inputs: FitInputs, parent: PaperModel | None, device: torch.device, progress: Callable[[float], None]
) -> tuple[PaperModel, Floats]:
    """The model, and the embeddings of the labelled windows."""
    _, tracks, steps = inputs.views.steps.shape
    progress(0.1)
    with seeded(inputs.seed, device):
        network = PaperNetwork(inputs.recipe, tracks, steps, inputs.classes)
        torch.nn.init.normal_(network.encoder.positions, std=_POSITION_SPREAD)
        if parent:
            # The head starts afresh, since the classes may have changed.
            for name in "encoder", "experts", "projection":
                network.get_submodule(name).load_state_dict(parent.network.get_submodule(name).state_dict())
        trainer = PaperTrainer(network.to(device), inputs)
        trainer.run(lambda done: progress(0.1 + 0.8 * done))

    output, stressed = (
        in_batches(network, views.steps) for views in (inputs.views, next(inputs.copies(True)))
    )
    pool = (part.logits[inputs.labelled :].softmax(1) for part in (output, stressed))
    guesses, trust = prototypes.admitted(next(pool), next(pool), inputs.recipe.confidence)
    appearance, looks = inputs.appearance(guesses.numpy(), trust.numpy())
    anchors = np.concatenate([trainer.objective.prototypes.cpu().numpy(), looks], axis=1)
    indicators = trainer.objective.indicators.cpu().numpy()
    progress(1.0)
    embedding = np.concatenate([output.fused.numpy(), inputs.views.quantiles @ appearance], axis=1)
    model = PaperModel(inputs.preprocessor, network, appearance, anchors, anchors, indicators)
    return model, embedding[: inputs.labelled]


class PaperTrainer:
    def __init__(self, network: PaperNetwork, inputs: FitInputs) -> None:
        self.network, self.recipe, self.inputs = network, network.recipe, inputs
        self.device = network.router.device
        codes, weights = torch.from_numpy(inputs.codes), torch.from_numpy(inputs.weights)
        self.objective = Objective(
            network,
            codes,
            weights,
            len(inputs.windows),
            lambda rows: network(self._copies(rows, strong=False)).fused,
        )

    def run(self, progress: Callable[[float], None]) -> None:
        recipe = self.recipe
        optimiser = torch.optim.Adam(self.network.parameters(), recipe.learning_rate, fused=True)
        for update in range(recipe.updates):
            left = 1 - update / recipe.updates
            self.network.train(left > _SETTLING)
            optimiser.param_groups[0]["lr"] = recipe.learning_rate * min(1, left / _SETTLING)
            loss = self._loss(self.objective.draw(update))
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            optimiser.step()
            progress((update + 1) / recipe.updates)
        self.network.eval()

    def _copies(self, rows: Tensor, strong: bool) -> Tensor:
        """(N, F, L), drawn afresh: a few labels in a few fixed copies are soon learned by heart."""
        inputs = self.inputs
        seed = int(inputs.rng.integers(2**31))
        windows = inputs.preprocessor.augmented(inputs.windows[rows.numpy()], strong, seed)
        return torch.from_numpy(inputs.preprocessor(windows).steps).to(self.device)

    def _loss(self, batch: Batch) -> Tensor:
        # The paper's strong copy can change the class, so it is not shown with a label.
        weak = self._copies(torch.cat([batch.labelled, batch.others]), strong=False)
        output: PaperOutput = self.network(torch.cat([weak, self._copies(batch.others, strong=True)]))
        loss = self.objective.loss(batch, output, output.fused)
        self.objective.move_prototypes(batch, output)
        return loss
