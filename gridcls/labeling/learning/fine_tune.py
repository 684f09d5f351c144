"""One fine-tune, then the gate.

The new labels are cross-validated by incident, so that each is scored by a model that never saw it
and none is lost to the candidate, which is fitted on all of them. No transaction is open meanwhile.
"""

import copy
import logging
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import numpy as np

from gridcls.config.settings import Settings
from gridcls.errors import UserError
from gridcls.labeling.learning import dataset, promotion, scores
from gridcls.labeling.learning.candidates import TrainingResult, answers, submit, training_lock
from gridcls.labeling.learning.dataset import Dataset, Row
from gridcls.labeling.learning.scores import JudgedIncident
from gridcls.signals.signal import Signal
from gridcls.store import labels, versions
from gridcls.store.database import Store
from gridcls.store.labels import Example

if TYPE_CHECKING:
    from gridcls.model.estimator import ExTPACLClassifier

log = logging.getLogger(__name__)

Progress = Callable[[str, float], None]
_OPENING = {"passed": "Passed", "refused": "Refused", "insufficient": "Not enough evidence"}


def train(store: Store, progress: Progress | None = None) -> TrainingResult:
    """`progress` is told the stage, and the share of the whole that is done."""
    with training_lock(store):
        data = dataset.gather(store)
        outcome = _train(store, data, progress or (lambda stage, done: None))
        last = store.fact("last_training") or {}
        tries = last["tries"] + 1 if last.get("labels_seq") == data.labels_seq else 1
        attempt = {"labels_seq": data.labels_seq, "tries": tries, "done_at": time.time_ns()}
        store.set_fact("last_training", asdict(outcome) | attempt)
    return outcome


def _train(store: Store, data: Dataset, progress: Progress) -> TrainingResult:
    settings, limits = store.settings, store.settings.learning.gate
    parent = versions.active(store)
    active = _usable(store, parent.id) if parent else None
    learned = parent.labels_seq if parent and active else 0
    new = [example for example in data.examples if example.label.seq > learned]
    earlier = [example for example in data.examples if example.label.seq <= learned]
    labelled = scores.incidents_by_class(data.examples)
    if lack := promotion.lacking(new, labelled, limits):
        return TrainingResult(
            "insufficient", None, f"{_OPENING['insufficient']}: {lack}. {promotion.advice(labelled)}"
        )

    from gridcls.model.saved import from_bytes, to_bytes  # imports torch

    folds = split(new, limits.folds, data.seed)
    # A model remembers what it was taught, so only a fresh start is rid of a label that was taken back.
    start = None if labels.any_taken_back(store, learned) else active
    fitter = _Fitter(settings, start, data.seed, progress, len(folds) + 1)
    held_out = _cross_validate(fitter, data, new, folds)
    rows = data.rows()
    weights = to_bytes(fitter.fit(rows, "Fitting on all labels"))
    candidate = from_bytes(weights)  # what is judged is what will be served

    quiet = answers(candidate, data.quiet, settings)
    checks = [promotion.beats_guessing(held_out, labelled, limits)]
    before: list[JudgedIncident] = []
    if active is None:
        checks.append(promotion.quiet_windows(quiet, None, limits))
    else:
        before = score(active, new, settings)
        checks += [
            promotion.new_labels(held_out, before, limits),
            promotion.earlier_labels(
                score(candidate, earlier, settings), score(active, earlier, settings), limits
            ),
            promotion.quiet_windows(quiet, answers(active, data.quiet, settings), limits),
        ]
    state, detail = promotion.verdict(checks)
    reason = f"{_OPENING[state]}: {detail}."
    if state == "refused":
        reason += " Check the new labels with `gridcls label export`."
    if state != "passed":
        reason += f" {promotion.advice(labelled, held_out)}"
    report = {
        "checks": [asdict(check) for check in checks],
        "confusion": scores.confusion(held_out),
        "parent_confusion": scores.confusion(before),
        "parent_classes": parent.manifest.classes if parent else [],
        "new_incidents": dict(scores.incidents_by_class(new)),
        "labelled_windows": len(data.examples),
        "presumed_normal_windows": sum(row.target != dataset.UNLABELLED for row in data.rest),
        "unlabelled_windows": sum(row.target == dataset.UNLABELLED for row in data.rest),
    }
    draft = versions.Draft(
        weights=weights,
        classes=[str(name) for name in candidate.classes_],
        kind="fine_tune" if active else "first",
        parent=parent.id if parent else None,
        status="held" if state == "passed" else state,
        reason=reason,
        labels_seq=data.labels_seq,
        report=report,
        examples=[row.item for row in rows],
    )
    return submit(store, draft)


def _usable(store: Store, version_id: str) -> "ExTPACLClassifier | None":
    """A version that cannot be loaded names no events, so it is no rival: training starts over."""
    try:
        return versions.load(store, version_id).classifier
    except UserError as error:
        log.warning("%s Training a first model in its place.", error)
        return None


def score(
    classifier: "ExTPACLClassifier", examples: list[Example], settings: Settings
) -> list[JudgedIncident]:
    return scores.cases(examples, answers(classifier, [example.window for example in examples], settings))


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


@dataclass
class _Fitter:
    settings: Settings
    start: "ExTPACLClassifier | None"
    seed: int
    progress: Progress
    fits: int
    done: int = 0

    def fit(self, rows: list[Row], stage: str) -> "ExTPACLClassifier":
        from gridcls.model.estimator import ExTPACLClassifier

        def report(share: float) -> None:
            self.progress(stage, (self.done + share) / self.fits)

        report(0.0)
        if self.start is None:
            learn = ExTPACLClassifier(signal=Signal.of(self.settings), random_state=self.seed).fit
        else:
            start = copy.copy(self.start)
            start.random_state = self.seed
            learn = start.fine_tune
        fitted = learn(*dataset.arrays(rows), progress=report)
        self.done += 1
        return fitted


def _cross_validate(
    fitter: _Fitter, data: Dataset, new: list[Example], folds: list[set[str]]
) -> list[JudgedIncident]:
    held_out = []
    for number, fold in enumerate(folds, 1):
        examples = [example for example in new if example.group in fold]
        rows = data.rows(without=fold)
        if len({row.target for row in rows} - {dataset.UNLABELLED}) < 2:
            # Nothing can be fitted on one class, and silence is what serving would give.
            held_out += scores.cases(examples, [None] * len(examples))
            fitter.done += 1
        else:
            classifier = fitter.fit(rows, f"Cross-validating, part {number} of {len(folds)}")
            held_out += score(classifier, examples, fitter.settings)
    return held_out
