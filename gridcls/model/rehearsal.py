"""A few labelled windows of each class, kept so that fine-tuning on new labels alone forgets nothing."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcls.model.validation import TrainingSet
from gridcls.signals.samples import Floats, Ints

PER_CLASS = 12
BUDGET_BYTES = 2_000_000


@dataclass(frozen=True)
class RehearsalSet:
    windows: Floats  # (R, T, C)
    codes: Ints  # (R,)
    weights: Floats  # (R,)

    @staticmethod
    def of(training_set: TrainingSet, codes: Ints) -> "RehearsalSet":
        """The most trusted windows of each class; among equals, the first."""
        classes = int(codes.max()) + 1
        each = int(np.clip(BUDGET_BYTES // (classes * training_set.windows[0].nbytes), 1, PER_CLASS))
        order = np.argsort(-training_set.weights, kind="stable")
        rows = np.concatenate([order[codes[order] == code][:each] for code in range(classes)])
        return RehearsalSet(training_set.windows[rows], codes[rows], training_set.weights[rows])

    def added_to(self, training_set: TrainingSet, classes: NDArray[Any]) -> TrainingSet:
        """Tops up each class that has few labels in the training set, whose labels replace the old."""
        if len(training_set.labels) and (training_set.labels.dtype.kind == "U") != (
            classes.dtype.kind == "U"
        ):
            raise ValueError(f"y must hold the same type of label as the model's classes, {classes.tolist()}")
        given = {
            hash(window.tobytes())
            for part in (training_set.windows, training_set.unlabelled)
            for window in part
        }
        labelled = {hash(window.tobytes()) for window in training_set.windows}
        rows = []
        for code, name in enumerate(classes.tolist()):
            own, count = np.flatnonzero(self.codes == code), training_set.labels.tolist().count(name)
            # A window that comes back unlabelled has had its label withdrawn, if its class has others.
            replaced = given if count else labelled
            if count < len(own):
                rows += [row for row in own if hash(self.windows[row].tobytes()) not in replaced]
        return TrainingSet(
            np.concatenate([training_set.windows, self.windows[rows]]),
            np.array(training_set.labels.tolist() + classes[self.codes[rows]].tolist()),
            np.concatenate([training_set.weights, self.weights[rows]]),
            np.concatenate(
                [training_set.groups, training_set.groups.max(initial=-1) + 1 + np.arange(len(rows))]
            ),
            np.concatenate([training_set.positions, np.full(len(rows), -1)]),
            training_set.unlabelled,
        )
