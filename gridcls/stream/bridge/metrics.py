"""The bridge's /metrics."""

import errno
import logging
import threading
import time
from http import HTTPStatus

from prometheus_client import CollectorRegistry, Counter, Gauge, disable_created_metrics, generate_latest

from gridcls.errors import UserError
from gridcls.stream.metrics.exporter import Answer, MetricsServer

log = logging.getLogger(__name__)

PORTS = range(9500, 10_000)  # clear of the daemon's 9464, and of the workers' after it
REASONS = (
    "bad_checksum", "too_large", "undecodable", "other_idcode", "no_configuration", "stale_configuration",
    "buffer_full",
)  # fmt: skip


class BridgeMetrics:
    def __init__(self, device: str) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry, self._device = CollectorRegistry(), device
        self.frame_at = time.time()
        self._received = self._counter("frames", "Data frames received.").labels(device)
        self.published = self._counter("published_frames", "Data frames that Kafka has.").labels(device)
        self.connections = self._counter("connections", "Connections made to the device.").labels(device)
        self._dropped = self._counter("dropped_frames", "Frames passed over or lost.", "reason")
        self.buffer_bytes = self._gauge("bridge_buffer_bytes", "Frames that wait for Kafka.")
        self.broker_up = self._gauge("broker_up", "Whether Kafka answers.")
        silence = self._gauge("bridge_silence_seconds", "Since the last good data frame, or the start.")
        silence.set_function(lambda: time.time() - self.frame_at)
        for reason in REASONS:
            self.drop(reason, 0)

    def received(self, frames: int) -> None:
        self._received.inc(frames)
        self.frame_at = time.time()

    def drop(self, reason: str, frames: int = 1) -> None:
        self._dropped.labels(self._device, reason).inc(frames)

    def serve(self, host: str, port: int | None) -> None:
        """On the first of PORTS that is free, unless one is given."""
        for tried in PORTS if port is None else [port]:
            try:
                server = MetricsServer(host, tried, self._answer)
                break
            except OSError as error:
                if port is not None or error.errno != errno.EADDRINUSE or tried == PORTS[-1]:
                    raise UserError(
                        f"Cannot serve metrics on {host}:{tried} ({error.strerror}). "
                        "Change --metrics-port or metrics.host."
                    ) from None
        threading.Thread(target=server.serve_forever, name="metrics", daemon=True).start()
        log.info("Metrics are at http://%s:%d/metrics", host, server.server_address[1])

    def _answer(self, path: str) -> Answer:
        if path == "/metrics":
            return HTTPStatus.OK, generate_latest(self.registry)
        return HTTPStatus.NOT_FOUND, b"Try /metrics.\n"

    def _counter(self, name: str, about: str, *labels: str) -> Counter:
        return Counter(f"gridcls_bridge_{name}", about, ["device", *labels], registry=self.registry)

    def _gauge(self, name: str, about: str) -> Gauge:
        return Gauge(f"gridcls_{name}", about, ["device"], registry=self.registry).labels(self._device)
