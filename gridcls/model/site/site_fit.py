"""Fits a site's model: the experts, the gate from held-out labels, then prototypes and calibration.

Rows are the M labelled windows followed by the unlabelled ones.
"""

import copy
from collections.abc import Callable

import numpy as np
import torch
from scipy.special import softmax

from gridcls.model import calibration, prototypes
from gridcls.model.base.frozen_network import FrozenNetwork
from gridcls.model.base.pretrained import shipped
from gridcls.model.experts import Forest, distances
from gridcls.model.preprocess import pieces
from gridcls.model.recipe import Recipe
from gridcls.model.site.head import Head, Layers, drawn_landmarks
from gridcls.model.site.router import Router
from gridcls.model.site.site_model import BaseReader, SiteExperts, SiteModel, fuse
from gridcls.model.solved_experts import FEWEST_FOR_EVIDENCE, balanced, folds
from gridcls.model.validation import TrainingSet
from gridcls.signals.samples import Floats, Ints
from gridcls.signals.signal import Signal

# The forest starts from nothing, so it gets half its share only with this many labels a class.
_FOREST_LABELS = 2.0
# How far a known window may lie from the nearest label, where a base class reaches 1 from its prototype.
# The least covers other sites. Labels that lie far apart widen it.
_LEAST_REACH, _MOST_REACH = 0.85, 1.2


def fit_site(
    training_set: TrainingSet,
    codes: Ints,
    signal: Signal,
    recipe: Recipe,
    seed: int,
    progress: Callable[[float], None],
) -> tuple[SiteModel, Floats]:
    """The model, and the embeddings of the labelled windows."""
    base, rng = shipped(signal.kind), np.random.default_rng(seed)
    network, frozen = copy.deepcopy(base.network), FrozenNetwork(base.recipe, base.state, np.float32)
    reader = BaseReader(signal, recipe, base.centre, base.spread)
    labelled, classes, each = len(codes), int(codes.max()) + 1, float(np.median(np.bincount(codes)))
    pool = training_set.unlabelled[rng.permutation(len(training_set.unlabelled))[: recipe.max_unlabelled]]

    def read(windows: Floats) -> tuple[Layers, Floats]:
        parts = [(*Layers.of(frozen, steps), rest) for steps, rest in map(reader, pieces(windows))]
        *layers, spreads = map(np.concatenate, zip(*parts, strict=True))
        return Layers(*layers), spreads

    layers, spreads = read(np.concatenate([training_set.windows, pool]))
    scaler = layers.scaler()
    features = scaler(layers.joined())
    progress(0.3)

    def experts_of(rows: Ints, trees: int) -> SiteExperts:
        taught = codes[rows], balanced(codes[rows], training_set.weights[rows]), classes
        return SiteExperts(
            Head.fit(features[rows], *taught, seed) if "encoder" in recipe.experts else None,
            Forest.fit(spreads[rows], *taught, trees, seed) if "forest" in recipe.experts else None,
        )

    fold, weights = folds(codes, training_set.groups, rng), balanced(codes, training_set.weights)
    unseen, held = np.zeros((labelled, len(recipe.experts), classes), np.float32), fold >= 0
    for number in np.unique(fold[held]):
        left = np.flatnonzero(fold == number)
        without = experts_of(np.flatnonzero(fold != number), max(1, recipe.trees // 4))
        unseen[left] = without(features[left], spreads[left])
    progress(0.7)
    grown = {"encoder": 1.0, "forest": each**2 / (each**2 + _FOREST_LABELS**2)}
    shares = np.array([recipe.shares[name] * grown[name] for name in recipe.expert_names])
    evidence = held & (each >= FEWEST_FOR_EVIDENCE)
    router = Router.fit(shares, unseen[evidence], codes[evidence], weights[evidence])
    experts = experts_of(np.arange(labelled), recipe.trees)
    fused = fuse(experts(features, spreads), router)[0]

    centres = prototypes.class_means(fused[:labelled], codes, weights, classes)
    # With fewer labels the guesses are wrong too often, and the prototypes would follow them.
    if len(pool) and recipe.pool_rounds and each >= FEWEST_FOR_EVIDENCE:
        strong_layers, strong_spreads = read(reader.augmented(pool, True, seed))
        stressed = fuse(experts(scaler(strong_layers.joined()), strong_spreads), router)[0]
        centres = _moved(centres, fused[labelled:], stressed, recipe)
    logits = calibration.closeness(fuse(unseen[held], router)[0], centres)
    sharpness = calibration.sharpness(logits, codes[held], weights[held])

    landmarks = drawn_landmarks(weights, seed)
    reach = _reach(layers.fused[landmarks] @ base.metric, fold[landmarks])
    metric = base.metric / np.float32(reach)
    looks = layers.fused[:labelled] @ metric
    anchors = np.concatenate([centres, prototypes.class_means(looks, codes, weights, classes)], axis=1)
    known = looks[landmarks]
    progress(1.0)
    model = SiteModel(reader, network, scaler, experts, router, metric, known, anchors, anchors, sharpness)
    return model, np.concatenate([fused[:labelled], looks], axis=1)


def _reach(looks: Floats, fold: Ints) -> float:
    apart = np.where(fold[:, None] == fold, np.inf, distances(looks, looks)).min(1)
    nearest = apart[(fold >= 0) & np.isfinite(apart)]
    return float(np.clip(np.quantile(nearest, 0.95) if len(nearest) else 0, _LEAST_REACH, _MOST_REACH))


def _moved(anchors: Floats, weak: Floats, strong: Floats, recipe: Recipe) -> Floats:
    """Eq. 16 and 18 over the whole pool, from its class scores as it is and under strong augmentation."""
    centres = anchors
    for _ in range(recipe.pool_rounds):
        logits = (
            calibration.USUAL_SHARPNESS * calibration.closeness(part, centres) for part in (weak, strong)
        )
        proba = [torch.from_numpy(softmax(part, axis=1)) for part in logits]
        guesses, trust = prototypes.admitted(proba[0], proba[1], recipe.confidence)
        centres = prototypes.toward_pool(anchors, weak, guesses.numpy(), trust.numpy())
    return centres
