"""Learning as the hub sees it: it is shown what was found, and told the time.

Each kind of signal has its own model and schedule. They take turns at the one trainer.
"""

import logging
from collections.abc import Mapping
from typing import Any

from gridcls.config.roles import Kind
from gridcls.labeling.child_process import ChildProcess, Job
from gridcls.labeling.learning.observer import Observer
from gridcls.labeling.learning.schedule import Schedule
from gridcls.model.version import ModelVersion
from gridcls.records import Finding, QuietWindow
from gridcls.signals.samples import SECOND, iso
from gridcls.store.database import Store

log = logging.getLogger(__name__)

RESULTS = ("promoted", "held", "refused", "insufficient", "failed")
_JOBS = {"fine_tune": "Fine-tune", "prototypes": "Prototype update"}


class Learner:
    def __init__(self, store: Store) -> None:
        self._store, self._settings = store, store.settings.learning
        self.fine_tunes = dict.fromkeys(RESULTS, 0)
        self._failed: dict[Kind, bool] = {}
        self._observers = {own.kind: Observer(own) for own in store.each_kind()}
        self._schedules = {own.kind: Schedule(own) for own in store.each_kind()}  # whose turn it is, first
        self._trainer: ChildProcess | None = None

    @property
    def training(self) -> bool:
        return self._trainer is not None

    @property
    def last_failed(self) -> bool:
        """One kind's success does not hide another's failure."""
        return any(self._failed.values())

    @property
    def drifting(self) -> bool:
        return self._settings.drift.enabled and any(own.fact("drift") for own in self._store.each_kind())

    def observe(
        self, findings: list[Finding], samples: list[QuietWindow], models: Mapping[Kind, ModelVersion]
    ) -> None:
        """Takes each closed event and each sample once, after it is stored."""
        usual = self._store.kind
        for kind, observer in self._observers.items():
            observer.observe(
                [finding for finding in findings if (finding.signal_kind or usual) == kind],
                [sample for sample in samples if (sample.signal_kind or usual) == kind],
                models.get(kind),
            )

    def tick(self, now: float) -> None:
        """Collects a finished trainer, or starts one that is due. `now` is `time.time()`. It never waits."""
        if self._trainer:
            self._collect(self._trainer, now)
            return
        for kind, schedule in self._schedules.items():
            if job := schedule.due(now):
                self._start(job, kind, now)
                return

    def plans(self, now: float) -> dict[Kind, dict[str, Any]]:
        """For `gridcls status`: since when each kind's fine-tune has run, or when the next one starts."""
        found, trainer = {}, self._trainer
        for kind, schedule in self._schedules.items() if self._settings.enabled else ():
            running = trainer if trainer and (trainer.job, trainer.kind) == ("fine_tune", kind) else None
            due_at, needed = schedule.next_fine_tune(now)
            found[kind] = {
                "running_since": running and iso(round(running.started_at * SECOND)),
                "next": None if running or due_at is None else iso(round(max(due_at, now) * SECOND)),
                "labels_needed": needed,
            }
        return found

    def close(self) -> None:
        if self._trainer:
            self._trainer.stop()
            self._trainer = None

    def _start(self, job: Job, kind: Kind, now: float) -> None:
        self._schedules[kind] = self._schedules.pop(kind)
        log.info("%s started (%s model)", _JOBS[job], kind)
        try:
            self._trainer = ChildProcess(job, self._store.settings, now, kind)
        except OSError as error:
            self._record(job, kind, "failed", f"The trainer could not be started: {error}", now)

    def _collect(self, trainer: ChildProcess, now: float) -> None:
        outcome = trainer.outcome()
        if outcome is None and now - trainer.started_at > self._settings.timeout_s:
            trainer.stop()
            outcome = "failed", "The trainer ran longer than learning.timeout_s, and was stopped."
        if outcome:
            self._trainer = None
            self._record(trainer.job, trainer.kind, *outcome, now)

    def _record(self, job: Job, kind: Kind, result: str, reason: str, now: float) -> None:
        level = logging.ERROR if result == "failed" else logging.INFO
        log.log(level, "%s %s: %r (%s model)", _JOBS[job], result, reason, kind)
        self._schedules[kind].ended(job, result, now)
        if job == "fine_tune" and result != "busy":
            self.fine_tunes[result] += 1
            self._failed[kind] = result == "failed"
