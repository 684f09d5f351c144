"""Prometheus and Alertmanager on loopback, with the shipped files. Only addresses and waits are changed."""

import json
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import yaml

from tools.process import LOOPBACK, Server, free_ports

DEPLOY = Path(__file__).parents[2] / "deploy"


def fetch(port, path, body=None):
    """The text of a 200 answer, or None."""
    try:
        with closing(HTTPConnection(LOOPBACK, port, timeout=30)) as connection:
            method, content = ("GET", None) if body is None else ("POST", json.dumps(body))
            connection.request(method, path, content, {"Content-Type": "application/json"})
            response = connection.getresponse()
            return response.read().decode() if response.status == 200 else None
    except ConnectionError:
        return None


@contextmanager
def webhook():
    """Yields its port, and the list of (path, notification) that it fills."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port, received
        finally:
            server.shutdown()


@contextmanager
def alertmanager(program, folder, webhook_port, shipped_waits=False):
    """Yields its port."""
    config = yaml.safe_load((DEPLOY / "alertmanager.yml").read_text())
    for receiver in config["receivers"]:
        for hook in receiver.get("webhook_configs", []):
            hook["url"] = f"http://{LOOPBACK}:{webhook_port}/{hook['url'].rpartition('/')[2]}"
    if not shipped_waits:
        # A second notification for the same group would now come within a second.
        config["route"] |= {"group_wait": "1s", "group_interval": "1s"}
        config["route"]["routes"][0]["group_wait"] = "6s"
    (folder / "alertmanager.yml").write_text(yaml.safe_dump(config))
    (port,) = free_ports(1)
    command = [
        program("prometheus-alertmanager", "alertmanager"),
        "--config.file=alertmanager.yml",
        "--storage.path=alertmanager",
        "--cluster.listen-address=",
        f"--web.listen-address={LOOPBACK}:{port}",
    ]
    with Server(command, folder / "alertmanager.log") as server:
        server.wait_for(lambda: fetch(port, "/-/ready"), "Alertmanager")
        yield port


@contextmanager
def prometheus(program, folder, target_port, alertmanager_port, shipped_waits=False):
    """Yields its port. Without `shipped_waits`, critical alerts hold for a tenth of their time."""
    rules = yaml.safe_load((DEPLOY / "prometheus" / "rules.yml").read_text())
    for rule in (rule for group in rules["groups"] for rule in group["rules"]):
        if rule["labels"].get("severity") == "critical" and not shipped_waits:
            rule["for"] = f"{6 * int(rule['for'].removesuffix('m'))}s"
    (folder / "rules.yml").write_text(yaml.safe_dump(rules))

    config = yaml.safe_load((DEPLOY / "prometheus" / "prometheus.yml").read_text())
    if not shipped_waits:
        config["global"] = {"scrape_interval": "2s", "evaluation_interval": "1s"}
    config["alerting"]["alertmanagers"] = [
        {"static_configs": [{"targets": [f"{LOOPBACK}:{alertmanager_port}"]}]}
    ]
    (job,) = config["scrape_configs"]
    job["static_configs"] = [{"targets": [f"{LOOPBACK}:{target_port}"]}]
    del job["dns_sd_configs"]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    (port,) = free_ports(1)
    command = [
        program("prometheus"),
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=prometheus",
        f"--rules.alert.resend-delay={'1m' if shipped_waits else '1s'}",
        f"--web.listen-address={LOOPBACK}:{port}",
    ]
    with Server(command, folder / "prometheus.log") as server:
        server.wait_for(lambda: fetch(port, "/-/ready"), "Prometheus")
        yield port
