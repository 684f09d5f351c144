"""Kafka, gridcls, Prometheus and Alertmanager together, from a fault to a page."""

import json
import re
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest

from gridcls import ExTPACLClassifier
from gridcls.config.load import load
from gridcls.model.saved import to_bytes
from gridcls.records import Delivery, Health
from gridcls.signals.samples import SECOND
from gridcls.signals.simulator.fleet import Fleet, default_signal, examples
from gridcls.store import activations, sources, versions
from gridcls.store.database import Store
from gridcls.stream.bridge.metrics import BridgeMetrics
from gridcls.stream.kafka.publish import paced, publish
from tests.deploy.monitoring import DEPLOY, alertmanager, fetch, prometheus, webhook
from tools.process import Server, free_ports, wait_for

DASHBOARDS = [path.read_text() for path in sorted((DEPLOY / "grafana" / "dashboards").iterdir())]


def write_settings(folder, broker, metrics_port):
    (folder / "gridcls.toml").write_text(f"""
        signal = {{ kind = "phasor", sample_rate_hz = 30, channels = {list(default_signal().channels)} }}
        metrics.port = {metrics_port}
        kafka.bootstrap_servers = "{broker.address}"
        kafka.topic = "alerting-input"
        kafka.events_topic = "alerting-events"
        kafka.group = "alerting"
    """)
    return load(folder / "gridcls.toml")


def give_a_past(settings):
    """A model and a source that fell silent an hour ago, because some panels show only those."""
    labels = ["normal"] * 30 + ["fault_lll"] * 10
    windows = examples(default_signal(), labels, settings.window_samples)
    model = ExTPACLClassifier(signal=default_signal(), random_state=0).fit(windows, labels)
    with Store(settings) as store:
        version = versions.add(store, versions.Draft(to_bytes(model), sorted(set(labels)), "first"))
        with store.transaction():
            activations.promote(store, version)
            sources.record(
                store, Delivery(run="old", partition="old/0", health=[Health("retired", samples=1)])
            )
            store.execute("UPDATE sources SET seen_at = seen_at - ?", [3600 * SECOND])


@contextmanager
def feeding(fleet, settings):
    done = threading.Event()
    blocks = takewhile(lambda _: not done.is_set(), paced(fleet.blocks(900), gap_s=2))
    thread = threading.Thread(target=publish, args=(blocks, settings, "arrow", 2))
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def api(port, path, **parameters):
    answer = fetch(port, f"/api/v1/{path}?{urlencode(parameters)}")
    assert answer, f"Prometheus refused {path} {parameters}"
    return json.loads(answer)["data"]


def numbers(port, query):
    found = [series["value"][1] for series in api(port, "query", query=query)["result"]]
    return [float(value) for value in found if value != "NaN"]


@pytest.fixture(scope="module")
def night(broker, program, tmp_path_factory):
    """A fault that 40 sources see, and then a daemon that is killed. Returns what was seen on the way."""
    folder, (port,), seen = tmp_path_factory.mktemp("alerting"), free_ports(1), SimpleNamespace()
    settings = write_settings(folder, broker, port)
    with ExitStack() as running:
        webhook_port, received = running.enter_context(webhook())
        alerts_port = running.enter_context(alertmanager(program, folder, webhook_port))
        give_a_past(settings)
        fleet = Fleet(sources=40, start_ns=(int(time.time()) - 10) * SECOND, interval_s=None)
        fleet.inject("fault_lll", fleet.start_ns + 11 * SECOND, sources=40, severity=1)
        publish(fleet.blocks(10), settings, "arrow", 2)
        daemon = running.enter_context(
            Server([sys.executable, "-m", "gridcls", "run"], folder / "gridcls.log")
        )
        daemon.wait_for(lambda: fetch(port, "/readyz"), "the daemon to be ready")
        queries_port = running.enter_context(prometheus(program, folder, port, alerts_port))
        wait_for(lambda: numbers(queries_port, "gridcls_ready") == [1], "the first scrape")

        running.enter_context(feeding(fleet, settings))
        daemon.wait_for(lambda: numbers(queries_port, "gridcls_incident_sources") == [40], "the incident")
        wait_for(lambda: received, "the page")
        seen.scrape = fetch(port, "/metrics")
        seen.names = set(api(queries_port, "label/__name__/values"))
        seen.rules = [rule for group in api(queries_port, "rules")["groups"] for rule in group["rules"]]
        seen.panels = {}
        for panel in (panel for text in DASHBOARDS for panel in json.loads(text)["panels"]):
            for target in panel["targets"]:
                query = re.sub(r"\$__(rate_)?interval", "1m", target["expr"].replace("$job", "gridcls"))
                seen.panels[query] = numbers(queries_port, query)

        seen.before_the_kill = list(received)
        daemon.kill()
        wait_for(lambda: len(received) > len(seen.before_the_kill), "the second page")
        time.sleep(3)  # for any notification that should not come
        seen.after_the_kill = received[len(seen.before_the_kill) :]
    return seen


def test_a_fault_at_forty_sources_is_one_page_that_says_what_and_where(night):
    ((path, notification),) = night.before_the_kill
    (alert,) = notification["alerts"]
    assert (path, alert["labels"]["alertname"]) == ("/pager", "GridIncident")
    summary = (
        r"(fault_lll|sag) at pmu-\d\d in area all(, [^,]+ Hz(/s)?)*, down to 0\.\d\d pu, "
        r"seen by \d+ source\(s\)(, worst at pmu-\d\d)?, since 20[-\d]{8}T[:\d]{8}Z"
    )
    assert re.fullmatch(summary, alert["annotations"]["summary"])


def test_killing_the_daemon_is_one_more_page(night):
    ((path, notification),) = night.after_the_kill
    (alert,) = notification["alerts"]
    assert (path, alert["labels"]["alertname"], alert["status"]) == ("/pager", "MonitorDown", "firing")


def test_promtool_accepts_the_live_scrape(night, program):
    command = [program("promtool"), "check", "metrics"]
    check = subprocess.run(command, input=night.scrape, capture_output=True, text=True)
    assert "gridcls_incident_info{" in night.scrape
    assert check.returncode == 0, check.stderr


def test_every_dashboard_query_returns_numbers(night):
    assert len(night.panels) > 30
    assert [query for query, values in night.panels.items() if not values] == []


def test_every_metric_that_a_rule_or_panel_names_is_exported(night):
    texts = [*DASHBOARDS, (DEPLOY / "prometheus" / "rules.yml").read_text()]
    exported = night.names | set(
        re.findall(r"# TYPE (\w+) gauge", night.scrape)
    )  # some have no series tonight
    bridge = BridgeMetrics("elm").registry.collect()
    exported |= {sample.name for family in bridge for sample in family.samples}
    assert set(re.findall(r"\b(?:gridcls|process)_\w+", " ".join(texts))) - exported == set()
    assert {rule["health"] for rule in night.rules} == {"ok"}


def test_a_cause_silences_its_symptoms_but_never_the_grid(program, tmp_path):
    firing = [
        {"alertname": "BrokerUnreachable", "kind": "monitor", "severity": "critical"},
        {"alertname": "ClassifyingNothing", "kind": "monitor", "severity": "critical"},
        {"alertname": "SourcesSilent", "kind": "data", "severity": "warning"},
        {"alertname": "SourcesSilent", "kind": "data", "severity": "warning", "job": "gridcls-south"},
        {"alertname": "GridIncident", "kind": "grid", "severity": "warning", "incident": "grown"},
        {"alertname": "GridIncident", "kind": "grid", "severity": "critical", "incident": "grown"},
        {"alertname": "GridIncident", "kind": "grid", "severity": "warning", "incident": "another"},
    ]
    firing = [{"job": "gridcls"} | labels for labels in firing]
    with webhook() as (webhook_port, _), alertmanager(program, tmp_path, webhook_port) as port:
        fetch(port, "/api/v2/alerts", [{"labels": labels} for labels in firing])

        def audible():
            alerts = json.loads(fetch(port, "/api/v2/alerts?inhibited=false"))
            return sorted(firing.index(alert["labels"]) for alert in alerts)

        wait_for(lambda: len(audible()) <= 4, "the inhibitions")
        assert audible() == [0, 3, 5, 6]
