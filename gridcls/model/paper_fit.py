"""Trains the paper's network: Eq. 21 and its losses, with the prototypes following along.

Shapes: V copies of each window, M labelled and U unlabelled windows, F tracks, L steps.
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


def fit_paper(
    inputs: FitInputs, parent: PaperModel | None, device: torch.device, progress: Callable[[float], None]
) -> tuple[PaperModel, Floats]:
    """The model, and the embeddings of the labelled windows."""
    weak, strong = (
        torch.from_numpy(np.stack([views.steps for views in inputs.copies(strong)])).to(device)
        for strong in (False, True)
    )
    progress(0.1)
    with seeded(inputs.seed, device):
        network = PaperNetwork(inputs.recipe, weak.shape[2], weak.shape[3], inputs.classes)
        if parent:
            # The head starts afresh, since the classes may have changed.
            for name in "encoder", "experts", "projection":
                network.get_submodule(name).load_state_dict(parent.network.get_submodule(name).state_dict())
        codes, weights = (torch.from_numpy(part).to(device) for part in (inputs.codes, inputs.weights))
        trainer = PaperTrainer(network.to(device), weak, strong, codes, weights)
        trainer.run(lambda done: progress(0.1 + 0.8 * done))

    output, stressed = in_batches(network, inputs.views.steps), in_batches(network, strong[0].cpu().numpy())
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
    def __init__(
        self, network: PaperNetwork, weak: Tensor, strong: Tensor, codes: Tensor, weights: Tensor
    ) -> None:
        """`weak` and `strong` are (V, M + U, F, L), the labelled windows first."""
        self.network, self.recipe = network, network.recipe
        self.weak, self.strong, self.codes, self.weights = weak, strong, codes, weights
        classes = network.head.out_features
        self.indicators = torch.eye(classes, device=codes.device)
        self.prototypes = torch.zeros(classes, network.head.in_features, device=codes.device)

    def run(self, progress: Callable[[float], None]) -> None:
        recipe = self.recipe
        optimiser = torch.optim.Adam(self.network.parameters(), recipe.learning_rate, fused=True)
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
        fused = self.network(self.weak[0, rows]).fused
        self.prototypes = torch.stack([fused[self.codes[rows] == code].mean(0) for code in classes])

    def _loss(self, warm: bool) -> Tensor:
        recipe, size = self.recipe, self.recipe.batch_size
        copies, windows = self.weak.shape[:2]
        labelled = torch.multinomial(self.weights, size, replacement=True)
        # With no unlabelled windows, the labelled ones stand in for the contrastive losses.
        first = len(self.codes) if windows > len(self.codes) + 1 else 0
        others = first + torch.randperm(windows - first)[:size]
        copy, codes = int(torch.randint(copies, ())), self.codes[labelled]
        # The paper's strong copy can change the class, so it is not shown with a label.
        steps = torch.cat([self.weak[copy, labelled], self.weak[copy, others], self.strong[copy, others]])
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
