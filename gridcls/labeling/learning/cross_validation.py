"""Fits a training's models, and scores labels with models that never saw their incidents."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gridcls.config.settings import Settings
from gridcls.labeling.learning import dataset, scores
from gridcls.labeling.learning.candidates import answers
from gridcls.labeling.learning.dataset import Dataset, Row
from gridcls.labeling.learning.scores import JudgedIncident
from gridcls.signals.signal import Signal
from gridcls.store.labels import Example
from gridcls.store.renames import Renames

if TYPE_CHECKING:
    from gridcls.model.estimator import ExTPACLClassifier

Progress = Callable[[str, float], None]


def split(examples: list[Example], folds: int, seed: int) -> list[set[str]]:
    """Deals incidents into folds class by class, so that every fit sees as much of each class as it can."""
    sizes = scores.incidents_by_class(examples)
    rarest: dict[str, tuple[int, str]] = {}
    for example in examples:
        own = sizes[example.name], example.name
        rarest[example.group] = min(own, rarest.get(example.group, own))
    groups = sorted(rarest)
    np.random.default_rng(seed).shuffle(groups)
    groups.sort(key=rarest.__getitem__)
    return [set(groups[first::folds]) for first in range(min(folds, len(groups)))]


def score(
    classifier: "ExTPACLClassifier", examples: list[Example], settings: Settings, renamed: Renames
) -> list[JudgedIncident]:
    said = answers(classifier, [example.window for example in examples], settings)
    return scores.cases(examples, [name and renamed(name) for name in said])


@dataclass
class Fitter:
    settings: Settings
    renamed: Renames
    seed: int
    progress: Progress
    fits: int  # at most
    done: int = 0

    def fit(self, start: "ExTPACLClassifier | None", rows: list[Row], stage: str) -> "ExTPACLClassifier":
        """The result takes the site's windows, and is what would be served."""
        from gridcls.model.converting import for_site  # imports torch
        from gridcls.model.estimator import ExTPACLClassifier
        from gridcls.model.saved import to_bytes

        def report(share: float) -> None:
            self.progress(stage, (self.done + share) / self.fits)

        report(0.0)
        preset = "default" if self.settings.model.base else "scratch"
        if start is None:
            learn = ExTPACLClassifier(Signal.of(self.settings), preset, self.seed).fit
        else:
            start = copy.copy(start)
            start.random_state, start.classes_ = self.seed, np.array(self._classes(start))
            start.preset = preset if start.preset in ("default", "scratch") else start.preset
            learn = start.fine_tune
        fitted = learn(*dataset.arrays(rows), progress=report)
        self.done += 1
        return for_site(to_bytes(fitted), self.settings)

    def held_out(
        self, start: "ExTPACLClassifier | None", data: Dataset, judged: list[Example], folds: int, stage: str
    ) -> list[JudgedIncident]:
        """`start` must not have learned any of `judged`. The same `judged` gives the same order."""
        scored, parts = [], split(judged, folds, self.seed)
        for number, fold in enumerate(parts, 1):
            examples = [example for example in judged if example.group in fold]
            rows = data.rows(without=fold)
            if len({*self._classes(start), *(row.target for row in rows)} - {dataset.UNLABELLED}) < 2:
                # Nothing can be fitted on one class, and silence is what serving would give.
                scored += scores.cases(examples, [None] * len(examples))
                self.done += 1
            else:
                classifier = self.fit(start, rows, f"{stage}, part {number} of {len(parts)}")
                scored += score(classifier, examples, self.settings, self.renamed)
        return scored

    def _classes(self, start: "ExTPACLClassifier | None") -> list[str]:
        return [] if start is None else [self.renamed(str(name)) for name in start.classes_]
