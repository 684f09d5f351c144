"""A few labelled windows of each class, kept so that fine-tuning on new labels alone forgets nothing."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcls.model.validation import Lesson
from gridcls.signals.samples import Floats, Ints

PER_CLASS = 12
BUDGET_BYTES = 2_000_000


@dataclass(frozen=True)
class Memory:
    windows: Floats  # (R, T, C)
    codes: Ints  # (R,)
    weights: Floats  # (R,)

    @staticmethod
    def of(lesson: Lesson, codes: Ints) -> "Memory":
        """The most trusted windows of each class; among equals, the first."""
        classes = int(codes.max()) + 1
        each = int(np.clip(BUDGET_BYTES // (classes * lesson.windows[0].nbytes), 1, PER_CLASS))
        order = np.argsort(-lesson.weights, kind="stable")
        rows = np.concatenate([order[codes[order] == code][:each] for code in range(classes)])
        return Memory(lesson.windows[rows], codes[rows], lesson.weights[rows])

    def added_to(self, lesson: Lesson, classes: NDArray[Any]) -> Lesson:
        """Tops up each class that has few labels in the lesson, whose word on a window replaces the old."""
        if len(lesson.labels) and (lesson.labels.dtype.kind == "U") != (classes.dtype.kind == "U"):
            raise ValueError(f"y must hold the same type of label as the model's classes, {classes.tolist()}")
        given = {hash(window.tobytes()) for part in (lesson.windows, lesson.unlabelled) for window in part}
        labelled = {hash(window.tobytes()) for window in lesson.windows}
        rows = []
        for code, name in enumerate(classes.tolist()):
            own, count = np.flatnonzero(self.codes == code), lesson.labels.tolist().count(name)
            # A window that comes back unlabelled has had its label withdrawn, if its class has others.
            replaced = given if count else labelled
            if count < len(own):
                rows += [row for row in own if hash(self.windows[row].tobytes()) not in replaced]
        return Lesson(
            np.concatenate([lesson.windows, self.windows[rows]]),
            np.array(lesson.labels.tolist() + classes[self.codes[rows]].tolist()),
            np.concatenate([lesson.weights, self.weights[rows]]),
            np.concatenate([lesson.groups, lesson.groups.max(initial=-1) + 1 + np.arange(len(rows))]),
            np.concatenate([lesson.positions, np.full(len(rows), -1)]),
            lesson.unlabelled,
        )
