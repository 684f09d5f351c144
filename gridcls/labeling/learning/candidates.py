"""What fine-tunes and prototype updates share: the lock, the answers to judge, and keeping the result."""

import contextlib
import fcntl
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from gridcls.config.settings import Settings
from gridcls.errors import UserError
from gridcls.model.abstention import confident_classes
from gridcls.signals.samples import Floats
from gridcls.store import activations, versions
from gridcls.store.database import Store

if TYPE_CHECKING:
    from gridcls.model.estimator import ExTPACLClassifier

log = logging.getLogger(__name__)

Result = Literal["promoted", "held", "refused", "insufficient"]


@dataclass(frozen=True)
class TrainingResult:
    result: Result  # `held`: it passed, and waits for an operator
    version: str | None  # None if nothing was fitted
    reason: str


class BusyError(UserError):
    """Another process is training on the same state folder."""


@contextlib.contextmanager
def training_lock(store: Store) -> Iterator[None]:
    """The system frees it when its holder dies, however that happens."""
    with (store.path / "training.lock").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BusyError(
                "Another training is running on this state folder, perhaps the daemon's. "
                "Wait for it; `gridcls model list` will show its result."
            ) from None
        yield


def usable(store: Store, version_id: str) -> "ExTPACLClassifier | None":
    """A version that cannot be loaded names no events, so it is no rival: training starts over."""
    try:
        return versions.load(store, version_id).classifier
    except UserError as error:
        log.warning("%s Going on without it.", error)
        return None


def answers(
    classifier: "ExTPACLClassifier", windows: Sequence[Floats], settings: Settings
) -> list[str | None]:
    """What serving would say of each window."""
    return (
        confident_classes(classifier.assess(np.stack(windows)), classifier.classes_, settings)
        if windows
        else []
    )


def submit(store: Store, draft: versions.Draft) -> TrainingResult:
    """Keeps a judged candidate. One that passed comes as `held`, and is promoted if nothing forbids it."""
    result: Result = "refused" if draft.status == "refused" else "insufficient"
    obstacle = _obstacle(store, draft) if draft.status == "held" else None
    if obstacle:
        draft = replace(draft, reason=f"{draft.reason} {obstacle}")
    version_id = versions.add(store, draft)
    if draft.status == "held":
        result = "held"
        with store.transaction():
            # Checked again under the write lock, so that a rollback is never undone.
            if not obstacle and versions.active_id(store) == draft.parent:
                activations.promote(store, version_id)
                result = "promoted"
    versions.prune(store)
    return TrainingResult(result, version_id, draft.reason)


def _obstacle(store: Store, draft: versions.Draft) -> str | None:
    if versions.active_id(store) != draft.parent:
        why = "the active version changed while it trained"
    elif draft.kind != "prototypes" and 0 < draft.labels_seq <= activations.rejected_labels_seq(store):
        why = "a version with the same labels was rolled back"
    elif store.settings.learning.promotion == "manual":
        why = "promotion is manual"
    else:
        return None
    return f"It waits for `gridcls model promote`, because {why}."
