"""One fine-tune, then the gate.

Every label is scored by a model that never saw its incident, and none is lost to the candidate, which is
fitted on all of them. No transaction is open meanwhile.
"""

import time
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING

from gridcls.labeling.learning import dataset, promotion, scores
from gridcls.labeling.learning.candidates import TrainingResult, answers, submit, training_lock, usable
from gridcls.labeling.learning.cross_validation import Fitter, Progress, score
from gridcls.labeling.learning.dataset import Dataset
from gridcls.labeling.learning.promotion import Check
from gridcls.labeling.learning.scores import JudgedIncident
from gridcls.signals.samples import NORMAL
from gridcls.store import labels, versions
from gridcls.store.database import Store
from gridcls.store.labels import Example
from gridcls.store.renames import Renames

if TYPE_CHECKING:
    from gridcls.model.estimator import ExTPACLClassifier

# Earlier labels are fitted with the new ones and without, so each of their folds costs two fits.
EARLIER_FOLDS = 2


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


@dataclass(frozen=True)
class _Lesson:
    """What has changed since the active version was trained."""

    active: "ExTPACLClassifier | None"
    origin: "ExTPACLClassifier | None"  # an imported ancestor, which has learned none of this site's labels
    start: "ExTPACLClassifier | None"
    new: list[Example]
    earlier: list[Example]
    taken_back: bool


def _lesson(store: Store, parent: versions.Version | None, data: Dataset, renamed: Renames) -> _Lesson:
    active = usable(store, parent.id) if parent else None
    if not (parent and active):
        return _Lesson(None, None, None, data.examples, [], False)
    learned = {item: renamed(name) for item, name in labels.classes_at(store, parent.labels_seq).items()}
    taken_back = labels.any_taken_back(store, parent.labels_seq)
    origin = None
    if imported := versions.imported_ancestor(store, parent):
        seen = set(versions.examples_of(store, imported.id))
        if shared := [one for one in data.examples if one.label.item in seen]:
            learned = {one.label.item: one.name for one in shared} | learned
        elif not any(label.item in seen for label in labels.every(store)):
            origin = usable(store, imported.id)
    # A model remembers what it was taught, so only a fresh start is rid of a label that was taken back.
    start = origin if taken_back else active
    new = [one for one in data.examples if learned.get(one.label.item) != one.name]
    earlier = [one for one in data.examples if learned.get(one.label.item) == one.name]
    return _Lesson(active, origin, start, new, earlier, taken_back)


def _train(store: Store, data: Dataset, progress: Progress) -> TrainingResult:
    settings, limits, renamed = store.settings, store.settings.learning.gate, Renames.of(store)
    parent = versions.active(store)
    lesson = _lesson(store, parent, data, renamed)
    active, new = lesson.active, lesson.new
    labelled = scores.incidents_by_class(data.examples)
    lack = promotion.lacking(new, labelled, limits)
    if lack and not (_is_correction(store, lesson) and (len(labelled) > 1 or lesson.origin)):
        advice = promotion.advice(labelled)
        if lesson.taken_back:
            lack = "the labels that are left have fewer than two classes"
            advice += " `gridcls model rollback` retires the version that learned the others."
        return TrainingResult("insufficient", None, f"{promotion.OPENING['insufficient']}: {lack}. {advice}")

    from gridcls.model.saved import to_bytes  # imports torch

    further = 0 if not lesson.earlier else 2 * EARLIER_FOLDS if new else limits.folds
    fitter = Fitter(settings, renamed, data.seed, progress, limits.folds * bool(new) + 1 + further)
    held_out = fitter.held_out(lesson.start, data, new, limits.folds, "Cross-validating")
    rows = data.rows()
    candidate = fitter.fit(lesson.start, rows, "Fitting on all labels")

    before = score(active, new, settings, renamed) if active else []
    checks = [] if lack else [promotion.beats_guessing(held_out, labelled, limits)]
    checks += [promotion.new_labels(held_out, before, limits)] if before else []
    quiet = promotion.quiet_windows(
        answers(candidate, data.quiet, settings), active and answers(active, data.quiet, settings), limits
    )
    recalled: list[JudgedIncident] = []
    if active and promotion.verdict([*checks, quiet])[0] == "passed":
        recalled, check = _earlier_labels(fitter, data, lesson)
        checks.append(check)
        # A correction adds nothing that guessing could not get right, so all labels vouch for the candidate.
        if lack and not lesson.origin:
            checks.insert(0, promotion.beats_guessing(held_out + recalled, labelled, limits))
    checks.append(quiet)
    progress("Saving", 1.0)

    state, detail = promotion.verdict(checks)
    reason = f"{promotion.OPENING[state]}: {detail}."
    if state == "refused":
        reason += " Check the new labels with `gridcls label export`."
    if state != "passed":
        reason += f" {promotion.advice(labelled, held_out or recalled)}"
    report = {
        "checks": [asdict(check) for check in checks],
        "confusion": scores.confusion(held_out or recalled),
        "parent_confusion": scores.confusion(before),
        "parent_trained": parent and parent.trained,
        "parent_classes": parent.manifest.classes if parent else [],
        "new_incidents": dict(scores.incidents_by_class(new)),
        "taken_back": lesson.taken_back,
        "labelled_windows": len(data.examples),
        "presumed_normal_windows": sum(row.target != dataset.UNLABELLED for row in data.rest),
        "unlabelled_windows": sum(row.target == dataset.UNLABELLED for row in data.rest),
    }
    draft = versions.Draft(
        weights=to_bytes(candidate),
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


def _is_correction(store: Store, lesson: _Lesson) -> bool:
    """Whether the active version learned a label that no longer holds, or has false alarms to learn."""
    if lesson.active is None or lesson.taken_back:
        return lesson.taken_back
    normal = [one for one in lesson.new if one.name == NORMAL]
    said = answers(lesson.active, [one.window for one in normal], store.settings)
    alarms = {one.group for one, name in zip(normal, said, strict=True) if name or one.is_event}
    return len(alarms) >= promotion.MIN_EVENT_INCIDENTS


def _earlier_labels(fitter: Fitter, data: Dataset, lesson: _Lesson) -> tuple[list[JudgedIncident], Check]:
    """The active version has learned them, so both sides are fitted afresh: with new labels and without."""
    limits, earlier = fitter.settings.learning.gate, lesson.earlier
    folds = EARLIER_FOLDS if lesson.new else limits.folds
    recalled = fitter.held_out(lesson.origin, data, earlier, folds, "Checking earlier labels")
    if earlier and not lesson.new:
        return recalled, Check("earlier labels", "not measured", "no new label could have harmed them")
    without = replace(data, examples=earlier)
    rival = fitter.held_out(lesson.origin, without, earlier, folds, "Checking them without the new ones")
    return recalled, promotion.earlier_labels(recalled, rival, limits, refitted=True)
