"""Trains the paper's network: Eq. 21 and its losses, with the prototypes following along.

Rows are the labelled windows followed by the unlabelled ones. Shapes: N windows, F tracks, L steps.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gridcls.model import prototypes
from gridcls.model.fit_inputs import FitInputs, seeded
from gridcls.model.losses import balance_loss, contrastive_loss, prototype_loss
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
    anchors = np.concatenate([trainer.prototypes.cpu().numpy(), looks], axis=1)
    indicators = trainer.indicators.cpu().numpy()
    progress(1.0)
    embedding = np.concatenate([output.fused.numpy(), inputs.views.quantiles @ appearance], axis=1)
    model = PaperModel(inputs.preprocessor, network, appearance, anchors, anchors, indicators)
    return model, embedding[: inputs.labelled]


class PaperTrainer:
    def __init__(self, network: PaperNetwork, inputs: FitInputs) -> None:
        self.network, self.recipe, self.inputs = network, network.recipe, inputs
        self.device = network.router.device
        self.codes, self.weights = torch.from_numpy(inputs.codes), torch.from_numpy(inputs.weights)
        self.indicators = torch.eye(inputs.classes, device=self.device)
        self.prototypes = self._class_means()

    def run(self, progress: Callable[[float], None]) -> None:
        recipe = self.recipe
        optimiser = torch.optim.Adam(self.network.parameters(), recipe.learning_rate, fused=True)
        for update in range(recipe.updates):
            left = 1 - update / recipe.updates
            self.network.train(left > _SETTLING)
            optimiser.param_groups[0]["lr"] = recipe.learning_rate * min(1, left / _SETTLING)
            loss = self._loss(warm=update >= recipe.warm_up * recipe.updates)
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            optimiser.step()
            progress((update + 1) / recipe.updates)
        self.network.eval()

    @torch.no_grad()
    def _class_means(self) -> Tensor:
        """Where the prototypes start: if they start alike, Eq. 15 has no gradient."""
        classes = range(self.inputs.classes)
        rows = torch.cat([torch.nonzero(self.codes == code)[:32, 0] for code in classes])
        fused = self.network(self._copies(rows, strong=False)).fused
        return torch.stack([fused[self.codes[rows] == code].mean(0) for code in classes])

    def _copies(self, rows: Tensor, strong: bool) -> Tensor:
        """(N, F, L), drawn afresh: a few labels in a few fixed copies are soon learned by heart."""
        inputs = self.inputs
        seed = int(inputs.rng.integers(2**31))
        windows = inputs.preprocessor.augmented(inputs.windows[rows.numpy()], strong, seed)
        return torch.from_numpy(inputs.preprocessor(windows).steps).to(self.device)

    def _loss(self, warm: bool) -> Tensor:
        recipe, size, windows = self.recipe, self.recipe.batch_size, len(self.inputs.windows)
        labelled = torch.multinomial(self.weights, size, replacement=True)
        # With no unlabelled windows, the labelled ones stand in for the contrastive losses.
        first = len(self.codes) if windows > len(self.codes) + 1 else 0
        others = first + torch.randperm(windows - first)[:size]
        codes = self.codes[labelled].to(self.device)
        # The paper's strong copy can change the class, so it is not shown with a label.
        steps = torch.cat(
            [self._copies(torch.cat([labelled, others]), strong=False), self._copies(others, strong=True)]
        )
        output: PaperOutput = self.network(steps)
        known, weak, strong = slice(size), slice(size, size + len(others)), slice(size + len(others), None)

        predicted = prototypes.prototype_prediction(output.fused, self.prototypes, self.indicators)
        projected = self.network.projection(output.fused)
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
        return loss
