"""`gridcls run`: a worker, a hub or both, kept going through whatever fails.

There is one way to recover. When Kafka or the disk fails, every connection and all state in memory is
dropped, and the daemon starts again from the last checkpoint, just as it would after `kill -9`.
"""

import gc
import importlib
import logging
import sqlite3
import threading
import time
from contextlib import ExitStack
from dataclasses import replace
from typing import Literal

from kafka import errors

from gridcls.config.settings import Settings
from gridcls.errors import UserError
from gridcls.model.base.pretrained import shipped
from gridcls.readers.mapping import Mapping
from gridcls.readers.messages.avro_catalog import catalog
from gridcls.readers.messages.avro_registry import RegistryDown
from gridcls.stream.active_model import ActiveModels
from gridcls.stream.detect.base_kin import base_kin
from gridcls.stream.hub.service import HubService
from gridcls.stream.kafka import client, hub_topics, security
from gridcls.stream.kafka.diagnosis import Unreachable
from gridcls.stream.metrics.exporter import Exporter
from gridcls.stream.metrics.snapshot import Snapshot
from gridcls.stream.metrics.worker_metrics import WorkerMetrics
from gridcls.stream.worker.poll_loop import Worker

log = logging.getLogger(__name__)

Role = Literal["all", "worker", "hub"]

FIRST_CONTACT_S = 25.0
_RETRY_S = 1.0
_TICK_S, _BUSY_TICK_S = 0.5, 1.8
_COLLECT_ALL_S = 60.0
_PASSING = Unreachable, client.Missing, RegistryDown, errors.KafkaError, sqlite3.OperationalError
# Trying again would meet the same answer. The topics' settings cannot always be read at the start.
_REFUSED_WRITES = {
    errors.MessageSizeTooLargeError: "Raise max.message.bytes of gridcls's topics to 1000000 or more.",
    errors.RecordListTooLargeError: "Raise segment.bytes of gridcls's topics.",
    errors.InvalidRecordError: "Check that the reports topic is not compacted.",
    errors.UnsupportedCompressionTypeError: "Change kafka.compression.",
    errors.UnsupportedForMessageFormatError: "Try kafka.compression = 'none'.",
}


class Daemon:
    def __init__(self, settings: Settings, role: Role, stopping: threading.Event) -> None:
        self._settings, self._role, self._stopping = settings, role, stopping
        self._models, self.metrics = ActiveModels(settings), WorkerMetrics(settings)
        Mapping.of(settings)  # a wrong [input] section should show now, and not when a partition comes
        security.options(settings.kafka)  # and so should a missing password
        if role != "hub":
            catalog(settings.avro, settings.limits.nesting)  # or schema
        self._exporter = Exporter(settings, None if role == "hub" else self.metrics.registry)
        self._hub: HubService | None = None
        self._hub_due = self._collected_at = 0.0
        self._contacted = False
        self._snapshot = Snapshot(time.time(), time.time())

    def run(self) -> None:
        """Returns once `stopping` is set."""
        with ExitStack() as closing:
            if self._role != "worker":
                self._hub = HubService(self._settings, self._models, closing)
            self._exporter.start()
            closing.callback(self._exporter.stop)
            log.info("Metrics are at http://%s:%d/metrics", self._settings.metrics.host, self._exporter.port)
            _prepare_process(closing)
            complaint, since = "", time.monotonic()
            self._hub_due = since + FIRST_CONTACT_S
            while not self._stopping.is_set():
                began = time.monotonic()
                try:
                    with ExitStack() as connections:
                        self._serve(connections)
                except _PASSING as error:
                    self._contacted |= not isinstance(error, Unreachable)
                    if not self._contacted and time.monotonic() - since > FIRST_CONTACT_S:
                        raise
                    if isinstance(error, errors.AuthorizationError):
                        raise UserError(
                            f"Kafka does not allow this user all that gridcls needs: {error}"
                        ) from None
                    if remedy := _REFUSED_WRITES.get(type(error)):
                        raise UserError(f"Kafka refused a message ({error}). {remedy}") from None
                    if str(error) != complaint or time.monotonic() - began > 60:
                        complaint = str(error)
                        log.error("%s Trying again.", _describe(error))
                    self._fail(error)

    def _serve(self, connections: ExitStack) -> None:
        settings, hub = self._settings, self._hub
        worker = models = None
        if self._role != "all":
            hub_topics.ensure(settings)
        if hub:
            hub.connect(self._role == "hub", connections)
        else:
            models = hub_topics.ModelReader(settings, connections)
            # Started beside its hub for the first time, a worker should not race ahead without the model.
            while not (models.heard or self._stopping.is_set()) and time.monotonic() < self._hub_due:
                models.poll(200)
        if self._role != "hub":
            worker = Worker(
                settings, hub or hub_topics.ReportWriter(settings, connections), self.metrics, connections
            )
        self._contacted = True
        log.info("Connected to Kafka at %s", settings.kafka.bootstrap_servers)

        ticked_at, busy = 0.0, False
        while not self._stopping.is_set():
            if time.monotonic() - ticked_at >= (_BUSY_TICK_S if busy else _TICK_S):
                ticked_at = time.monotonic()
                if hub:
                    hub.tick(time.time())
                if models:
                    models.poll()
                    self._models.follow(models.newest)
                if worker and settings.model.base:
                    self._prepare_naming()
                self._publish_snapshot(broker_up=True)
                self._collect_garbage(ticked_at)
            elif hub and hub.show_news(time.time()):
                self._publish_snapshot(broker_up=True)
            if worker:
                worker.turn(self._models.versions)
                busy = not worker.has_time
            elif hub:
                busy = hub.read_reports()
        if worker:
            worker.stop()
        if hub:
            hub.confirm()
        log.info("Stopped")

    def _prepare_naming(self) -> None:
        """Both are cached. The first event under each model version would otherwise wait for them."""
        if (kind := self._settings.signal.kind) != "generic":
            shipped(kind)
        for version in self._models.versions.values():
            base_kin(version.classifier, self._settings.events.name_confidence)

    def _collect_garbage(self, now: float) -> None:
        """Between bursts. Left to itself, Python does it when most is allocated: in the middle of one.

        It cannot wait long, since the Kafka client leaves its buffers in reference cycles.
        """
        if whole := now - self._collected_at >= _COLLECT_ALL_S:
            self._collected_at = now
        gc.collect(2 if whole else 1)

    def _fail(self, error: Exception) -> None:
        disk = isinstance(error, sqlite3.OperationalError)
        self.metrics.holding([], 0, 0.0, 0.0)
        if self._hub:
            self._hub.failing |= disk
            self._hub.carry_on(time.time())
        self._publish_snapshot(broker_up=disk or isinstance(error, client.Missing | RegistryDown))
        self._stopping.wait(_RETRY_S)

    def _publish_snapshot(self, broker_up: bool) -> None:
        hub = self._hub
        self._snapshot = Snapshot(
            taken_at=time.time(),
            started_at=self._snapshot.started_at,
            broker_up=broker_up,
            models=[version.id for version in self._models.versions.values()],
            model_refused=self._models.refused,
            store_failing=bool(hub and hub.failing),
            worker=None if self._role == "hub" else replace(self.metrics.stats),
            hub=hub.stats if hub else None,
        )
        self._exporter.update(self._snapshot)
        if hub:
            hub.leave_status(self._snapshot)


def _prepare_process(closing: ExitStack) -> None:
    # Loading torch takes seconds. Better now than in the poll loop, when the first model comes.
    importlib.import_module("gridcls.model.saved")
    # A full collection would walk all of torch, and every poll's short-lived lists would start one.
    gc.freeze()
    closing.callback(gc.unfreeze)
    gc.set_threshold(50_000)
    # Once glibc has freed a block this large it keeps smaller ones, so a poll's arrays need no new pages.
    bytes(30 * 2**20)


def _describe(error: Exception) -> str:
    if isinstance(error, sqlite3.OperationalError):
        return f"The store cannot be written ({error}). Nothing is lost: the messages wait in Kafka."
    return str(error) if isinstance(error, UserError) else f"Kafka failed ({error})."
