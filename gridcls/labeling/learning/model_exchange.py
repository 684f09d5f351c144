"""A model version leaves as one file, and enters another site through that site's gate."""

from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gridcls.errors import UserError
from gridcls.labeling.labels import classes, interpret
from gridcls.labeling.learning import dataset, promotion, scores
from gridcls.labeling.learning.candidates import TrainingResult, answers, submit, training_lock, usable
from gridcls.labeling.learning.cross_validation import Fitter, Progress, score
from gridcls.labeling.learning.promotion import Check
from gridcls.labeling.learning.scores import JudgedIncident
from gridcls.model import model_file
from gridcls.model.model_file import ModelFile
from gridcls.store import labels, versions
from gridcls.store.database import Store
from gridcls.store.renames import Renames

if TYPE_CHECKING:
    from gridcls.model.estimator import ExTPACLClassifier


def export_version(store: Store, version_id: str) -> bytes:
    """With its classes as they are called today."""
    version, renamed = versions.get(store, version_id), Renames.of(store)
    weights = _with_classes(versions.load(store, version_id).classifier, renamed)
    labelled = {label.item for label in labels.every(store)}
    examples = [item if item in labelled else "" for item in versions.examples_of(store, version_id)]
    return ModelFile(weights, version.id, version.status in ("promoted", "held"), examples).to_bytes()


def import_version(store: Store, path: Path, progress: Progress) -> TrainingResult:
    """For the kind of signal that the file's model is of."""
    try:
        file, classifier = model_file.read(path)
    except ValueError as error:
        raise UserError(str(error)) from None

    from gridcls.model.converting import for_site  # imports torch

    store = store.of_kind(classifier.signal.kind if classifier.signal else "generic")
    known, renamed = classes(store), Renames.of(store)
    weights = _with_classes(classifier, lambda name: _spelled(renamed(name), known, path))
    try:
        candidate = for_site(weights, store.settings)
    except ValueError as error:
        raise UserError(
            f"The model in {path} cannot read this site's windows: {error}. Import that site's labels "
            "instead (`gridcls label export --samples`), and train on them."
        ) from None
    with training_lock(store):
        parent = versions.active(store)
        judged, before, checks = _judge(store, file, candidate, parent, progress)
        state, detail = promotion.verdict(checks)
        names = [str(name) for name in candidate.classes_]
        reason = f"{promotion.OPENING[state]}: {detail}."
        strange = {case.name for case in judged} - {*map(renamed, names)}
        if state != "passed" and strange:
            reason += (
                f" It has no class {', '.join(sorted(strange))}, only {', '.join(names)}. Where two names "
                "mean the same, run `gridcls label merge ITS_NAME YOUR_NAME`, and import it again."
            )
        report = {
            "imported": {"file": path.name.encode(errors="replace").decode(), "version": file.version},
            "checks": [asdict(check) for check in checks],
            "confusion": scores.confusion(judged),
            "parent_confusion": scores.confusion(before),
        }
        status: versions.Status = "held" if state == "passed" else state
        draft = versions.Draft(
            weights, names, "first", parent.id if parent else None, status, reason, report=report
        )
        return submit(store, replace(draft, examples=file.examples))


def _judge(
    store: Store,
    file: ModelFile,
    candidate: "ExTPACLClassifier",
    parent: versions.Version | None,
    progress: Progress,
) -> tuple[list[JudgedIncident], list[JudgedIncident], list[Check]]:
    """Its answers to this site's labels, the active version's, and the checks."""
    settings, limits, renamed = store.settings, store.settings.learning.gate, Renames.of(store)
    data, seen = dataset.gather(store), set(file.examples)
    learned = {example.group for example in data.examples if example.label.item in seen}
    unseen = [example for example in data.examples if example.group not in learned]
    judged, labelled = score(candidate, unseen, settings, renamed), scores.incidents_by_class(unseen)
    if promotion.lacking(unseen, labelled, limits):
        checks = [promotion.trusted(judged, file.passed)]
    else:
        checks = [promotion.beats_guessing(judged, labelled, limits)]
    active = usable(store, parent.id) if parent else None
    before: list[JudgedIncident] = []
    if active and parent and parent.labels_seq and unseen:
        # It has learned these labels, so models that are fitted like it stand in for it.
        fitter = Fitter(settings, renamed, data.seed, progress, limits.folds)
        before = fitter.held_out(None, data, unseen, limits.folds, "Scoring this site's own labels")
    elif active:
        before = score(active, unseen, settings, renamed)
    if before:
        checks.append(promotion.new_labels(judged, before, limits))
    quiet = answers(candidate, data.quiet, settings), active and answers(active, data.quiet, settings)
    return judged, before, [*checks, promotion.quiet_windows(*quiet, limits)]


def _spelled(name: str, known: list[str], path: Path) -> str:
    """A model's classes reach alerts and the screen, so they keep the rules of an operator's."""
    try:
        spelling = interpret(name, known)[1]
    except UserError as error:
        raise UserError(f"The model in {path} cannot be used here. {error}") from None
    if spelling is None:
        raise UserError(f"The model in {path} has the class {name!r}, which is no class here.")
    return spelling


def _with_classes(classifier: "ExTPACLClassifier", call: Callable[[str], str]) -> bytes:
    """Its weights under other names. Two outputs cannot share one, so merged classes keep theirs."""
    from gridcls.model.saved import to_bytes

    own = [str(name) for name in classifier.classes_]
    names = [call(name) for name in own]
    classifier.classes_ = np.array(
        [new if names.count(new) == 1 else old for old, new in zip(own, names, strict=True)]
    )
    return to_bytes(classifier)
