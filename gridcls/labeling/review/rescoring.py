"""Lets a kind's active model look at all of it that waits, since an event's own guess is of an older model.

The screen runs this as a process of its own: importing torch in a thread would freeze the keys for seconds.
"""

import math
import time

import numpy as np

from gridcls.errors import UserError
from gridcls.labeling.child_process import ChildProcess
from gridcls.model.version import ModelVersion
from gridcls.records import Guess
from gridcls.store import captures, review, versions
from gridcls.store.database import Store
from gridcls.store.renames import Renames
from gridcls.store.review import LatestGuess

BATCH = 128
NEAREST = 3
REST_S = 60.0  # before the same model is loaded again for events that have come since


def rescore(store: Store, version: ModelVersion, examples: list[str]) -> None:
    """`examples` names the item of each row that the version was fitted on."""
    classifier = version.classifier
    names = [str(name) for name in classifier.classes_]
    renamed = Renames.of(store)
    items = review.unscored(store, version.id)
    for first in range(0, len(items), BATCH):
        loaded = {item: captures.window(store, item) for item in items[first : first + BATCH]}
        windows = {item: window for item, window in loaded.items() if window is not None}
        if not windows:
            continue
        batch = np.stack(list(windows.values()))
        # More than are shown, since some will be presumed-normal windows that nobody has labelled.
        seen, nearest = classifier.assess(batch), classifier.nearest(batch, k=4 * NEAREST)
        with store.transaction():
            for row, item in enumerate(windows):
                guess = renamed.guess(Guess.of(seen, row, names, classifier.expert_names))
                alike = [examples[at] for at in nearest[row] if at < len(examples)]
                review.rescore(store, item, LatestGuess(version.id, guess, alike))


class Rescorer:
    """Does `rescore` in a child whenever there is need."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.child: ChildProcess | None = None
        self._model = ""  # the child's
        self._again_at: dict[str, float] = {}

    def tick(self) -> bool:
        """Whether new guesses have just come. Raises UserError, once for a model, if that cannot be run."""
        store = self._store
        if self.child is None:
            for kind, model in versions.active_ids(store).items():
                due = time.monotonic() >= self._again_at.get(model, 0.0)
                if due and review.unscored(store.of_kind(kind), model):
                    self._model, self.child = (
                        model,
                        ChildProcess("rescore", store.settings, time.time(), kind),
                    )
                    break
            return False
        if (outcome := self.child.outcome()) is None:
            return False
        (result, reason), crashed, self.child = outcome, self.child.process.returncode, None
        self._again_at[self._model] = time.monotonic() + REST_S if result == "done" else math.inf
        if result != "done":
            raise UserError(
                f"Model {self._model} could not be run, so the guesses may be old." if crashed else reason
            )
        return True

    def stop(self) -> None:
        if self.child:
            self.child.stop()
