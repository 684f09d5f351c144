"""Decides when the daemon learns. What it needs to know after a restart is in the store."""

from gridcls.labeling.child_process import Job
from gridcls.signals.samples import SECOND
from gridcls.store import activations, labels, pool, versions
from gridcls.store.database import Store

# The same labels get a second try, since the quiet windows and unlabelled events have moved on by then.
MAX_TRIES = 2
FIRST_BACKOFF_S = 30.0
MAX_BACKOFF_S = 86_400.0
BUSY_WAIT_S = 5.0


class Schedule:
    """Times are wall-clock seconds since 1970."""

    def __init__(self, store: Store) -> None:
        self._store, self._settings = store, store.settings.learning
        self._backoff_s: dict[Job, float] = {"fine_tune": 0.0, "prototypes": 0.0}
        self._not_before = dict(self._backoff_s)
        self._pool_tried: tuple[str, int] | None = None

    def due(self, now: float) -> Job | None:
        if not self._settings.enabled:
            return None
        if (due_at := self.next_fine_tune(now)[0]) is not None and now >= due_at:
            return "fine_tune"
        if now >= self._not_before["prototypes"] and self._prototypes_are_due(now):
            return "prototypes"
        return None

    def ended(self, job: Job, result: str, now: float) -> None:
        if result in ("busy", "failed"):
            self._pool_tried = None
        if result == "busy":
            self._not_before[job] = now + BUSY_WAIT_S
            return
        longer_s = min(MAX_BACKOFF_S, max(FIRST_BACKOFF_S, 2 * self._backoff_s[job]))
        self._backoff_s[job] = longer_s if result == "failed" else 0.0
        usual_s = self._settings.prototype_interval_s if job == "prototypes" else 0.0
        self._not_before[job] = now + max(usual_s, self._backoff_s[job])

    def next_fine_tune(self, now: float) -> tuple[float | None, int]:
        """When it is due if no more labels come, and how many more would start it at once."""
        store, settings = self._store, self._settings
        if not (seq := labels.newest_seq(store)):
            return None, settings.min_new_labels
        last = store.fact("last_training") or {"labels_seq": 0, "done_at": labels.given_at(store, 0)}
        needed = settings.min_new_labels - labels.count_new(
            store, last["labels_seq"], settings.min_new_labels
        )
        active = versions.active(store)
        if seq <= max(active.labels_seq if active else 0, activations.rejected_labels_seq(store)):
            return None, max(needed, 1)
        # What the active version learned from a wrong label should not wait for further ones.
        if active and all(labels.any_taken_back(store, at) for at in (last["labels_seq"], active.labels_seq)):
            needed = 0
        if needed and last["labels_seq"] == seq and (last["tries"] >= MAX_TRIES or last["result"] == "held"):
            return None, needed
        given_at, waits = labels.given_at(store, seq) / SECOND, [self._not_before["fine_tune"]]
        # A label dated ahead, by a clock that has since stepped back, must not hold training up.
        waits += [given_at + settings.settle_s] * (abs(now - given_at) < settings.settle_s)
        waits += [last["done_at"] / SECOND + settings.interval_s] * bool(needed)
        return max(waits), needed

    def _prototypes_are_due(self, now: float) -> bool:
        store = self._store
        active, newest = versions.active(store), pool.newest_seq(store)
        if not active or newest <= active.pool_seq or (active.id, newest) == self._pool_tried:
            return False
        # From the store, so that restarts neither hasten updates nor starve them.
        changed_at = activations.last_update_at(store)
        if now - changed_at / SECOND < self._settings.prototype_interval_s or pool.is_frozen(store):
            return False
        self._pool_tried = active.id, newest
        return True
