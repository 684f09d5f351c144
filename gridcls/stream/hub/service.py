"""The hub's part of the daemon: it owns the store, publishes events and models, and drives learning."""

import fcntl
import sqlite3
import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

from gridcls.config.roles import Kind
from gridcls.config.settings import Settings
from gridcls.errors import UserError
from gridcls.model.version import Manifest
from gridcls.records import Delivery
from gridcls.signals.samples import SECOND
from gridcls.store import retention, sources, versions
from gridcls.store.database import Store
from gridcls.stream.active_model import ActiveModels
from gridcls.stream.hub.ingest import Hub
from gridcls.stream.kafka import client, hub_topics
from gridcls.stream.kafka.outbox import IncidentOutbox, Outbox
from gridcls.stream.metrics.hub_stats import HubStatsReader
from gridcls.stream.metrics.snapshot import HubStats, Snapshot

STATUS_EVERY_S = 5.0
_TIDY_EVERY_S = 60.0
_NEWS_AFTER_S = 0.15  # the other events of a burst go out first


class HubService:
    def __init__(self, settings: Settings, models: ActiveModels, closing: ExitStack) -> None:
        self._settings, self._models = settings, models
        self._store = closing.enter_context(Store(settings))
        closing.enter_context(_only_daemon(self._store.path))
        self._hub = Hub(self._store, live=True)
        closing.callback(self._hub.learner.close)
        closing.callback(self._leave, None)
        self._stats_reader = HubStatsReader(self._hub)
        self.stats: HubStats | None = None
        self.failing = False
        self._reports: hub_topics.ReportReader | None = None
        self._lag, self._tidied_at, self._status_at = 0, 0.0, 0.0
        self._news_at: float | None = None  # when the oldest change that `stats` lack was stored

    def connect(self, to_workers: bool, connections: ExitStack) -> None:
        kafka = self._settings.kafka
        client.ensure_topics(kafka, {kafka.events_topic: {}})
        self._producer = client.closed_by(connections, client.producer(kafka))
        self._outbox = Outbox(self._store, self._producer, kafka.events_topic)
        self._incident_outbox = IncidentOutbox(self._store, connections)
        if to_workers:
            self._reports = hub_topics.ReportReader(
                self._settings, self._store.fact(self._position), connections
            )
        self._published: dict[Kind, Manifest | None] = {}

    def deliver(self, deliveries: list[Delivery]) -> None:
        changes = self._hub.changes
        self._hub.take(deliveries)
        if self._hub.changes != changes and self._news_at is None:
            self._news_at = time.monotonic()
        self.failing = False
        self._outbox.send()

    def confirm(self) -> None:
        self._outbox.clear()
        # Not with each report, which would make the next wait for the disk. A crash only repeats a few.
        if self._reports and self._reports.offset != self._store.fact(self._position):
            self._store.set_fact(self._position, self._reports.offset)

    def read_reports(self) -> bool:
        """Says whether any came."""
        assert self._reports
        if deliveries := self._reports.poll():
            self.deliver(deliveries)
        return bool(deliveries)

    def show_news(self, now: float) -> bool:
        """Brings the incidents in `stats` up to date, since a tick waits for a lull. Says whether it did."""
        if self._news_at is None or time.monotonic() - self._news_at < _NEWS_AFTER_S:
            return False
        self._hub.update_incidents()
        self.stats, self._news_at = self._stats_reader.read_incidents(now), None
        return True

    def tick(self, now: float) -> None:
        self._hub.update_incidents()
        self.confirm()
        self._incident_outbox.clear()
        self._follow_active_versions()
        if self._reports:
            self._lag = self._reports.lag()
            self._publish_models()
        self._look_after(now)

    def carry_on(self, now: float) -> None:
        """Does what it can without Kafka, or on a full disk, where retention may make room."""
        with suppress(sqlite3.OperationalError):
            self._look_after(now)

    def leave_status(self, snapshot: Snapshot) -> None:
        """For `gridcls status`, which runs in another process."""
        if abs(snapshot.taken_at - self._status_at) < STATUS_EVERY_S:
            return
        self._status_at, worker = snapshot.taken_at, snapshot.worker
        status = {
            "at": snapshot.taken_at,
            "broker_up": snapshot.broker_up,
            "lag_messages": worker.lag_messages if worker else self._lag,
            "model": next(iter(snapshot.models), None),
            "models": snapshot.models,
            "model_refused": snapshot.model_refused,
        }
        with suppress(sqlite3.OperationalError):
            self._leave(status | {"training": self._hub.learner.plans(snapshot.taken_at)})

    def _leave(self, status: dict[str, Any] | None) -> None:
        with suppress(sqlite3.OperationalError):
            self._store.set_fact("daemon", status)

    @property
    def _position(self) -> str:
        return f"reports_offset:{self._settings.kafka.group}"

    def _follow_active_versions(self) -> None:
        store, active = self._store, versions.active_ids(self._store)
        for kind, model in self._models.by_kind.items():
            manifest = versions.manifest(store, active[kind]) if kind in active else None
            model.follow(manifest, partial(versions.weights, store, active.get(kind, "")))

    def _publish_models(self) -> None:
        """That of `[signal]` comes last, since a new worker waits for no other."""
        for kind, model in reversed(self._models.by_kind.items()):
            manifest, weights = model.file
            # Workers keep what they have while the active version is damaged.
            if not model.refused and (kind, manifest) not in self._published.items():
                hub_topics.publish_model(self._producer, self._settings, manifest, weights, kind)
                self._published[kind] = manifest

    def _look_after(self, now: float) -> None:
        self.stats, self._news_at = self._stats_reader.read(self._models.versions, self._lag, now), None
        self._hub.learn(self._models.versions)
        self._hub.learner.tick(now)
        if abs(now - self._tidied_at) >= _TIDY_EVERY_S or self.failing:
            self._tidied_at = now
            retention.enforce(self._store)
            self._hub.close_abandoned()
            sources.forget_old(self._store, round(now * SECOND))


def _only_daemon(folder: Path) -> IO[str]:
    """The system lifts the lock when the process ends, however it ends."""
    lock = (folder / "daemon.lock").open("w")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        raise UserError(
            f"Another gridcls daemon is using {folder}. Stop it, or add capacity with `--role worker`."
        ) from None
    return lock
