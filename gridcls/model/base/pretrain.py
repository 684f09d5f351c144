"""Trains the paper's network on a corpus, with Eq. 21: cross-entropy and the three added losses.

Shapes: N windows, F tracks, L steps, K classes, D expert width.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gridcls.model import prototypes
from gridcls.model.base.corpus import Corpus
from gridcls.model.base.inputs import FACTS
from gridcls.model.base.pretrained import Pretrained
from gridcls.model.losses import balance_loss, contrastive_loss, prototype_loss
from gridcls.model.paper_network import PaperNetwork, in_batches
from gridcls.model.recipe import Recipe
from gridcls.signals.samples import Floats

_HELD_OUT = 0.06  # of the corpus, on which the reach of a class is measured
_DROPPED_TRACKS, _JITTER = 0.15, 0.15
_SMOOTHING = 0.03
_WEIGHT_DECAY = 0.05
_WITHIN_REACH = 0.99


def pretrain(corpus: Corpus, recipe: Recipe, seed: int, progress: Callable[[int, float], None]) -> Pretrained:
    """`progress` is told the update and its loss."""
    torch.manual_seed(seed)
    taught = int(len(corpus.codes) * (1 - _HELD_OUT))
    sample = corpus.steps[:: max(1, taught // 4000)].astype(np.float32)
    centre, spread = sample.mean((0, 2))[:, None], sample.std((0, 2))[:, None] + np.float32(0.05)
    steps, codes = torch.from_numpy(corpus.steps), torch.from_numpy(corpus.codes)
    network = PaperNetwork(recipe, steps.shape[1], steps.shape[2], len(corpus.classes))
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, recipe.learning_rate, recipe.updates, pct_start=0.1
    )
    centres, indicators = (
        torch.zeros(len(corpus.classes), network.head.in_features),
        torch.eye(len(corpus.classes)),
    )
    order = torch.cat(
        [torch.randperm(taught) for _ in range(1 + recipe.updates * recipe.batch_size // taught)]
    )
    size = recipe.batch_size
    for update, rows in enumerate(torch.split(order, size)[: recipe.updates]):
        weak, truth = (steps[rows].float() - torch.from_numpy(centre)) / torch.from_numpy(spread), codes[rows]
        output = network(torch.cat([weak, strong_copy(weak)]))
        by_prototype = prototypes.prototype_prediction(output.fused, centres, indicators).chunk(2)
        projected = network.projection(output.fused).split(size)
        loss = (
            functional.cross_entropy(output.logits, truth.repeat(2), label_smoothing=_SMOOTHING)
            + recipe.prototype_loss * prototype_loss(by_prototype[0], by_prototype[1], recipe.temperature)
            + recipe.contrastive_loss * contrastive_loss(projected[0], projected[1], recipe.temperature)
            + recipe.balance_loss * balance_loss(output.log_routing, network.log_prior, each_sample=False)
        )
        members = truth, torch.ones(size), recipe.prototype_rate
        centres = prototypes.moved(centres, output.fused[:size], *members)
        indicators = prototypes.moved_indicators(indicators, output.logits[:size].softmax(1), *members)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
        progress(update, loss.item())

    held = (corpus.steps[taught:].astype(np.float32) - centre) / spread
    fused = in_batches(network.eval(), held).fused.numpy()
    metric = _metric(fused - centres.numpy()[corpus.codes[taught:]])
    reach = np.linalg.norm((fused[:, None] - centres.numpy()) @ metric, axis=2).min(1)
    metric /= np.quantile(reach, _WITHIN_REACH)
    return Pretrained(
        tuple(corpus.classes),
        centre,
        spread,
        recipe,
        network.sizes,
        network.arrays(),
        centres.numpy(),
        metric,
    )


def strong_copy(steps: Tensor) -> Tensor:
    """Without some of its tracks, and with noise, so that no answer hangs on one quantity's exact value."""
    kept = torch.rand(*steps.shape[:2], 1) >= _DROPPED_TRACKS
    kept[:, -FACTS:] = True
    return kept * (steps + _JITTER * torch.randn(*steps.shape[:2], 1))


def _metric(within: Floats) -> Floats:
    """(D, D): damps the directions in which windows of one class differ."""
    sizes, axes = np.linalg.eigh(within.T.astype(np.float64) @ within / len(within))
    return np.asarray(axes / np.sqrt(sizes + sizes.mean()), np.float32)
