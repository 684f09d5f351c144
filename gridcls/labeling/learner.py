"""Learning as the hub sees it: it is shown what was found, and told the time."""

import logging

from gridcls.labeling import pool as admission
from gridcls.labeling.trainer import Job, Trainer
from gridcls.model.version import ModelVersion
from gridcls.signals.samples import SECOND
from gridcls.store import activations, pool, versions
from gridcls.store.database import Store
from gridcls.store.records import Finding, Sample

log = logging.getLogger(__name__)

RESULTS = ("promoted", "held", "refused", "insufficient", "failed")
# The same labels get a second try, since the quiet windows and unlabelled events have moved on by then.
MAX_TRIES = 2
FIRST_BACKOFF_S = 30.0
BUSY_WAIT_S = 5.0
# Quiet windows are plentiful and alike, so the pool is offered only a few, this often in event time.
QUIET_OFFER, QUIET_OFFER_GAP_NS = 8, 60 * SECOND
EVENT_OFFER = 256


class Learner:
    def __init__(self, store: Store) -> None:
        self.fine_tunes = dict.fromkeys(RESULTS, 0)
        self.last_failed = False
        self.drifting = store.fact("drift") is not None
        self._store, self._settings = store, store.settings.learning
        self._trainer: Trainer | None = None
        self._failures: dict[Job, int] = {"fine_tune": 0, "prototypes": 0}
        self._not_before: dict[Job, float] = {"fine_tune": 0.0, "prototypes": 0.0}
        self._first_tick: float | None = None
        self._pool_tried: tuple[str, int] | None = None
        self._quiet_offered_ns = 0

    @property
    def training(self) -> bool:
        return self._trainer is not None

    def observe(self, findings: list[Finding], samples: list[Sample], model: ModelVersion | None) -> None:
        """Takes each closed event and each sample once, after it is stored."""
        if model is None or not self._settings.enabled:
            return
        quiet = [sample for sample in samples if sample.kind == "quiet"]
        if quiet and abs(quiet[-1].end_ns - self._quiet_offered_ns) >= QUIET_OFFER_GAP_NS:
            self._quiet_offered_ns = quiet[-1].end_ns
            quiet = sorted(quiet, key=lambda sample: sample.id)[:QUIET_OFFER]  # ids are hashes: a fair draw
        else:
            quiet = []
        admission.admit(self._store, model, findings[-EVENT_OFFER:], quiet)

    def tick(self, now: float) -> None:
        """Collects a finished trainer, or starts one that is due. `now` is `time.time()`. It never waits."""
        if self._first_tick is None:
            self._first_tick = now
        if self._trainer:
            self._collect(self._trainer, now)
        elif self._settings.enabled:
            if self._fine_tune_is_due(now, self._first_tick):
                self._start("fine_tune", now)
            elif self._prototypes_are_due(now, self._first_tick):
                self._start("prototypes", now)

    def close(self) -> None:
        if self._trainer:
            self._trainer.stop()
            self._trainer = None

    def _fine_tune_is_due(self, now: float, since: float) -> bool:
        store, settings = self._store, self._settings
        newest = store.rows("SELECT seq, given_at FROM labels ORDER BY seq DESC LIMIT 1")
        if not newest or now < self._not_before["fine_tune"]:
            return False
        seq, given_at = newest[0]
        # A label dated ahead, by a clock that has since stepped back, must not hold training up.
        if abs(now - given_at / SECOND) < settings.settle_s:
            return False
        active = versions.active(store)
        if seq <= max(active.labels_seq if active else 0, activations.rejected_labels_seq(store)):
            return False
        last = store.fact("last_training") or {"labels_seq": 0, "done_at": since * SECOND}
        sql = "SELECT count(*) FROM current_labels WHERE seq > ? AND verdict = 'class'"
        if store.value(sql, [last["labels_seq"]]) >= settings.min_new_labels:
            return True
        spent = last["labels_seq"] == seq and (last["tries"] >= MAX_TRIES or last["result"] == "held")
        return not spent and now - last["done_at"] / SECOND >= settings.interval_s

    def _prototypes_are_due(self, now: float, since: float) -> bool:
        store = self._store
        if now < self._not_before["prototypes"]:
            return False
        active, newest = versions.active(store), pool.newest_seq(store)
        if not active or newest <= active.pool_seq or (active.id, newest) == self._pool_tried:
            return False
        # From the newest version of any sort, so that restarts neither hasten updates nor starve them.
        last_at = store.value("SELECT created_at FROM versions ORDER BY seq DESC LIMIT 1") / SECOND
        return now - last_at >= self._settings.prototype_interval_s and not pool.is_frozen(store)

    def _start(self, job: Job, now: float) -> None:
        if job == "prototypes":
            self._pool_tried = versions.active_id(self._store) or "", pool.newest_seq(self._store)
        try:
            self._trainer = Trainer(job, self._store.settings, now)
        except OSError as error:
            self._record(job, "failed", f"The trainer could not be started: {error}", now)

    def _collect(self, trainer: Trainer, now: float) -> None:
        outcome = trainer.outcome()
        if outcome is None and now - trainer.started_at > self._settings.timeout_s:
            trainer.stop()
            outcome = "failed", "The trainer ran longer than learning.timeout_s, and was stopped."
        if outcome:
            self._trainer = None
            self._record(trainer.job, *outcome, now)

    def _record(self, job: Job, result: str, reason: str, now: float) -> None:
        what = "Fine-tune" if job == "fine_tune" else "Prototype update"
        log.log(logging.ERROR if result == "failed" else logging.INFO, "%s %s: %r", what, result, reason)
        if result in ("busy", "failed"):
            self._pool_tried = None
        if result == "busy":
            self._not_before[job] = now + BUSY_WAIT_S
            return
        self._failures[job] = self._failures[job] + 1 if result == "failed" else 0
        wait_s = self._settings.prototype_interval_s if job == "prototypes" else 0.0
        if result == "failed":
            backoff_s = FIRST_BACKOFF_S * 2 ** min(self._failures[job] - 1, 12)
            wait_s = max(wait_s, backoff_s)
        self._not_before[job] = now + wait_s
        if job == "fine_tune":
            self.fine_tunes[result] += 1
            self.last_failed = result == "failed"
