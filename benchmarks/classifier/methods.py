"""What is compared. A method fits on a task and returns the function that predicts."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.classifier.datasets import Task
from gridcls.model.estimator import ExTPACLClassifier
from gridcls.model.recipe import EXPERTS, recipe_for
from gridcls.signals.features import physical_tracks

Predictor = Callable[[np.ndarray], np.ndarray]


def ours(task: Task, preset: str = "default", pool: bool = True, **changes: object) -> Predictor:
    task = task if pool else task.labelled()
    recipe = replace(recipe_for(preset, task.signal), **changes)
    return (
        ExTPACLClassifier(task.signal, recipe, task.seed)
        .fit(task.X, task.y, groups=task.groups)
        .predict_proba
    )


def baseline(task: Task, name: str, physical: bool = False) -> Predictor:
    """aeon's classifier with its default settings, on the labelled windows alone."""
    from aeon.classification.convolution_based import MiniRocketClassifier
    from aeon.classification.interval_based import QUANTClassifier

    def prepared(X: np.ndarray) -> np.ndarray:
        if physical and task.signal:
            return physical_tracks(X, task.signal)
        return np.ascontiguousarray(np.nan_to_num(X).transpose(0, 2, 1))

    task = task.labelled()
    model = {"minirocket": MiniRocketClassifier, "quant": QUANTClassifier}[name](random_state=task.seed)
    model.fit(prepared(task.X), task.y)
    return lambda X: model.predict(prepared(X))


TABLE = {
    "gridcls": ours,
    "gridcls, labels only": partial(ours, pool=False),
    "paper preset": partial(ours, preset="paper"),
    "MiniRocket": partial(baseline, name="minirocket"),
    "QUANT": partial(baseline, name="quant"),
}
GRID_ONLY = {
    "from scratch": partial(ours, preset="scratch"),
    "network alone": partial(ours, experts=("encoder",)),
    "forest alone": partial(ours, experts=("forest",)),
    "MiniRocket, our features": partial(baseline, name="minirocket", physical=True),
    "QUANT, our features": partial(baseline, name="quant", physical=True),
}
# Of the model that is fitted from scratch, which is the default for any series but a grid's.
scratch = partial(ours, preset="scratch")
ABLATION = {
    "gridcls": ours,
    "from scratch": scratch,
    "from scratch, labels only": partial(scratch, pool=False),
    "no prototype loss": partial(scratch, prototype_loss=0.0),
    "no contrastive loss": partial(scratch, contrastive_loss=0.0),
    "no balance loss": partial(scratch, balance_loss=0.0),
    "no prototype update from the pool": partial(scratch, pool_rounds=0),
    "printed gate": partial(scratch, gate="printed"),
    "sharpened gate": partial(scratch, gate="sharpened"),
    "1 expert": partial(scratch, experts=("encoder",)),
    "2 experts": partial(scratch, experts=("encoder", "kernels")),
    "8 experts": partial(scratch, experts=("encoder",) * 4 + EXPERTS),
}
paper = partial(ours, preset="paper")
PAPER_ABLATION = {
    "paper-one-expert": partial(paper, experts=("encoder",), prototype_loss=0.0),
    "paper-no-prototype-loss": partial(paper, prototype_loss=0.0),
    "paper-softmax": partial(paper, gate="softmax"),
    "paper-heavier-losses": partial(paper, prototype_loss=0.1, contrastive_loss=0.1),
}
METHODS = TABLE | GRID_ONLY | ABLATION | PAPER_ABLATION
