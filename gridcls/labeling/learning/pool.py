"""What enters the prototype pool, and how the pool becomes a new model version.

Self-training drifts toward the largest class. So `normal` is learned only from windows that no rule or
detector flagged, every other class only from events, and each class has room of its own.
"""

from dataclasses import asdict, replace

import numpy as np

from gridcls.labeling.learning import dataset, promotion
from gridcls.labeling.learning.candidates import TrainingResult, answers, submit, training_lock
from gridcls.labeling.learning.cross_validation import score
from gridcls.model.version import ModelVersion
from gridcls.records import Event, Finding, QuietWindow
from gridcls.signals.samples import NORMAL
from gridcls.store import pool, versions
from gridcls.store.database import Store
from gridcls.store.renames import Renames


def admit(store: Store, model: ModelVersion, findings: list[Finding], samples: list[QuietWindow]) -> int:
    """Adds the windows that the model is sure of, and names alike in a weak and a strong view."""
    offered: list[tuple[Event | QuietWindow, Finding | QuietWindow]] = [
        # An event that a model saw and made no guess of has no window fit to judge.
        (found.event, found)
        for found in findings
        if found.event.guess or not found.event.model
    ]
    offered += [(s, s) for s in samples if s.kind == "quiet" and not dataset.is_held_out(s.id)]
    if not offered or pool.is_frozen(store):
        return 0
    classifier = model.classifier
    assessment = classifier.assess(np.stack([holder.window for _, holder in offered]))
    sure, renamed = [], Renames.of(store)
    for (item, holder), proba, unknown in zip(offered, assessment.proba, assessment.unknown, strict=True):
        name, confidence = renamed(str(classifier.classes_[proba.argmax()])), float(proba.max())
        fits = (name == NORMAL) == isinstance(item, QuietWindow)
        if fits and not unknown and confidence >= store.settings.learning.pool.confidence:
            where = item.source, item.start_ns, item.end_ns
            sure.append(pool.PoolWindow(item.id, name, *where, confidence, model.id, holder.window))
    if not sure:
        return 0
    agreed = classifier.agrees(np.stack([entry.window for entry in sure]))
    admitted = [entry for entry, agrees in zip(sure, agreed, strict=True) if agrees]
    if admitted:
        pool.add(store, admitted)
    return len(admitted)


def update_prototypes(store: Store) -> TrainingResult:
    """Moves the active version's prototypes toward the pool, and checks the result like any candidate."""
    with training_lock(store):
        parent, settings = versions.active(store), store.settings
        if parent is None or pool.is_frozen(store):
            return TrainingResult("insufficient", None, "No model is active, or the pool is frozen.")
        entries = [entry for entry in pool.entries(store) if entry.name in parent.manifest.classes]
        if not entries or entries[-1].seq <= parent.pool_seq:
            return TrainingResult("insufficient", None, "The pool holds nothing new.")

        from gridcls.model.converting import for_site  # imports torch
        from gridcls.model.saved import to_bytes

        active = versions.load(store, parent.id).classifier
        windows = np.stack([entry.window for entry in entries])
        names = np.array([entry.name for entry in entries])
        # A fine-tune may have overruled the version that admitted a window. Labels outrank that version.
        trust = np.array([entry.confidence for entry in entries]) * (active.predict(windows) == names)
        weights = to_bytes(active.with_pool(windows, names, trust, settings.learning.pool.max_shift))
        candidate = for_site(weights, settings)

        # Against the version as it was trained, or small losses would add up hour by hour.
        trained = active if parent.trained == parent.id else versions.load(store, parent.trained).classifier
        anchors, quiet = dataset.labelled(store), dataset.held_out_quiet(store)
        limits, renamed = settings.learning.gate, Renames.of(store)
        recalled = score(candidate, anchors, settings, renamed), score(trained, anchors, settings, renamed)
        checks = [
            replace(promotion.earlier_labels(*recalled, limits), name="anchors"),
            promotion.quiet_windows(
                answers(candidate, quiet, settings), answers(trained, quiet, settings), limits
            ),
        ]
        state, detail = promotion.verdict(checks)
        classes = parent.manifest.classes
        moved = np.linalg.norm(candidate.prototypes_ - active.prototypes_, axis=-1).reshape(len(classes), -1)
        report = {
            "checks": [asdict(check) for check in checks],
            "pool": {name: int(((names == name) & (trust > 0)).sum()) for name in classes},
            "moved": dict(zip(classes, moved.max(1).tolist(), strict=True)),
        }
        draft = versions.Draft(
            weights=weights,
            classes=classes,
            kind="prototypes",
            parent=parent.id,
            status="held" if state == "passed" else state,
            reason=f"{state.capitalize()}: {detail}.",
            labels_seq=parent.labels_seq,
            pool_seq=entries[-1].seq,
            report=report,
        )
        return submit(store, draft)
