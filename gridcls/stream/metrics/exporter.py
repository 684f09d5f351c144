"""Serves /metrics, /healthz and /readyz from a thread, so that they answer even if the main loop is stuck."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from gridcls.config.settings import Settings
from gridcls.errors import UserError
from gridcls.stream.metrics.collector import SnapshotCollector
from gridcls.stream.metrics.health import why_unhealthy, why_unready
from gridcls.stream.metrics.snapshot import Snapshot

Answer = tuple[HTTPStatus, bytes]
_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Exporter:
    def __init__(self, settings: Settings, worker_metrics: CollectorRegistry | None = None) -> None:
        self.port = settings.metrics.port  # after `start`, the one in use
        self._host = settings.metrics.host
        self._collector = SnapshotCollector(settings)
        self._registry = CollectorRegistry()
        self._registry.register(self._collector)
        if worker_metrics:
            self._registry.register(worker_metrics)
        ProcessCollector(registry=self._registry)
        self._server: MetricsServer | None = None

    def start(self) -> None:
        try:
            self._server = MetricsServer(self._host, self.port, self._answer)
        except OSError as error:
            raise UserError(
                f"Cannot serve metrics on {self._host}:{self.port} ({error.strerror}). "
                "Stop what listens there, or change metrics.host or metrics.port."
            ) from None
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.1,), name="metrics", daemon=True).start()

    def update(self, snapshot: Snapshot) -> None:
        self._collector.update(snapshot)

    def stop(self) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()
        self._server = None

    def _answer(self, path: str) -> Answer:
        if path == "/metrics":
            return HTTPStatus.OK, generate_latest(self._registry)
        if path == "/healthz":
            return _probe_answer(why_unhealthy(self._collector.snapshot, time.time()))
        if path == "/readyz":
            return _probe_answer(
                why_unready(self._collector.snapshot, time.time(), self._collector.patience_s)
            )
        return HTTPStatus.NOT_FOUND, b"Try /metrics, /healthz or /readyz.\n"


def _probe_answer(reasons: list[str]) -> Answer:
    status = HTTPStatus.SERVICE_UNAVAILABLE if reasons else HTTPStatus.OK
    return status, "".join(f"{line}\n" for line in reasons or ["ok"]).encode()


class MetricsServer(ThreadingTCPServer):
    """Not an `HTTPServer`, which looks its own name up in DNS."""

    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, host: str, port: int, answer: Callable[[str], Answer]) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.answer = answer
        super().__init__((host, port), _Handler)


class _Handler(BaseHTTPRequestHandler):
    server: MetricsServer
    timeout = 10  # an idle client must not keep its thread

    def handle(self) -> None:
        with suppress(ConnectionError):  # a scraper that gave up is no fault of ours
            super().handle()

    def do_GET(self) -> None:
        status, body = self.server.answer(self.path.partition("?")[0])
        self.send_response(status)
        self.send_header("Content-Type", _CONTENT_TYPE)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """A line for every scrape would bury the log."""
