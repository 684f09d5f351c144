import re
import subprocess
import time
from contextlib import closing
from http.client import HTTPConnection

import pytest
from prometheus_client.parser import text_string_to_metric_families

from gridcls.config.load import validate
from gridcls.errors import UserError
from gridcls.store.alerting import Active
from gridcls.stream.detect.report import Report
from gridcls.stream.metrics.collector import MAX_CLASSES
from gridcls.stream.metrics.exporter import Exporter
from gridcls.stream.metrics.snapshot import HubStats, Snapshot, WorkerStats
from gridcls.stream.metrics.worker_metrics import REASONS, WorkerMetrics
from gridcls.stream.worker.partition import Read

SIGNAL = {"kind": "phasor", "sample_rate_hz": 30, "channels": ["va_mag"]}


@pytest.fixture
def metrics():
    return WorkerMetrics(validate({"signal": SIGNAL}))


@pytest.fixture
def exporter(metrics):
    exporter = Exporter(validate({"signal": SIGNAL, "metrics": {"port": 0}}), metrics.registry)
    exporter.start()
    yield exporter
    exporter.stop()


def get(exporter, path):
    with closing(HTTPConnection("127.0.0.1", exporter.port, timeout=30)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def series(exporter, name, label):
    families = text_string_to_metric_families(get(exporter, "/metrics")[1])
    return {s.labels[label]: s.value for family in families for s in family.samples if s.name == name}


def incident(id="i1", source="elm"):
    return Active(id, "north", "info", 0, "sag", source, 3, 0.85)


def worker(window_age_s=1, message_age_s=1, partitions=1, **fields):
    now = time.time()
    return WorkerStats(partitions, window_at=now - window_age_s, message_at=now - message_age_s, **fields)


def snapshot(age_s=0, broker_up=True, **fields):
    return Snapshot(time.time() - age_s, time.time() - 9000, broker_up, **fields)


def test_promtool_accepts_a_scrape_and_the_reference_lists_all_of_it(exporter, program, pytestconfig):
    hub = HubStats(["sag"], active_incidents=[incident(source='a"\\\n{{x}}')], silent={"oak": 70})
    exporter.update(snapshot(worker=worker(), hub=hub, models=["v1"]))
    text = get(exporter, "/metrics")[1]
    check = subprocess.run(
        [program("promtool"), "check", "metrics"], input=text, capture_output=True, text=True
    )
    assert check.returncode == 0, check.stderr
    reference = (pytestconfig.rootpath / "docs" / "metrics.md").read_text()
    listed = re.findall(r"^\| `(gridcls_\w+)` \| (\w+) ", reference, re.MULTILINE)
    assert set(listed) == set(re.findall(r"# TYPE (gridcls_\w+) (\w+)", text))


def test_counters_exist_before_their_first_count_and_outlast_a_model(exporter):
    exporter.update(snapshot(worker=worker(), hub=HubStats(["sag", "fault"])))
    exporter.update(snapshot(worker=worker(), hub=HubStats(["sag"])))
    assert series(exporter, "gridcls_incidents_total", "class") == {"sag": 0, "fault": 0}
    assert series(exporter, "gridcls_data_problems_total", "reason") == dict.fromkeys(REASONS, 0)


def test_label_values_are_bounded_and_nothing_goes_uncounted(exporter, metrics):
    hub = HubStats(events={f"class {n}": 1 for n in range(500)})
    metrics.count_problems({"new": 2, "other": 1})
    exporter.update(snapshot(worker=worker(), hub=hub))
    events = series(exporter, "gridcls_events_total", "class")
    assert (len(events), sum(events.values())) == (MAX_CLASSES + 1, 500)
    assert series(exporter, "gridcls_data_problems_total", "reason")["other"] == 3


def test_names_stay_text_of_bounded_length(exporter):
    names = ['Süd "A" \\ {{ .x }}', "a\x1b[2J\nb\udc80", "x" * 5000]
    exporter.update(
        snapshot(hub=HubStats(active_incidents=[incident(name[:1], source=name) for name in names]))
    )
    shown = series(exporter, "gridcls_incident_info", "source")
    assert list(shown) == [names[0], "a\ufffd[2J\ufffdb\ufffd", "x" * 100]


def test_incidents_expire_even_if_the_loop_is_stuck(exporter):
    exporter.update(snapshot(age_s=400, hub=HubStats(active_incidents=[incident()])))
    assert series(exporter, "gridcls_incident_info", "incident") == {}


def test_histograms_are_cumulative(exporter, metrics):
    metrics.read(Read(Report(), None, [99.99] * 2 + [99.8] * 3 + [0]), now=100)
    buckets = series(exporter, "gridcls_event_latency_seconds_bucket", "le")
    assert (buckets["0.1"], buckets["0.25"], buckets["60.0"], buckets["+Inf"]) == (2, 5, 5, 6)


@pytest.mark.parametrize(
    ("state", "health", "reason"),
    [
        (lambda: snapshot(worker=worker(), hub=HubStats()), 200, "ok"),
        (lambda: snapshot(hub=HubStats(sources=2, silent={"oak": 70})), 200, "ok"),
        (lambda: snapshot(worker=worker(8000, 8000, triggered_only=True)), 200, "ok"),
        (lambda: snapshot(worker=worker(8000, 1, triggered_only=True)), 200, "nothing is being classified"),
        (lambda: snapshot(worker=worker(200)), 200, "nothing is being classified"),
        (lambda: snapshot(worker=worker(blocked=[("in/0", "elm", 90)])), 200, "open transaction"),
        (lambda: snapshot(worker=worker(partitions=0)), 200, "no partition"),
        (
            lambda: snapshot(hub=HubStats(sources=2, silent={"ash": 70, "oak": 70})),
            200,
            "every source is silent",
        ),
        (lambda: snapshot(worker=worker(), broker_up=False), 200, "Kafka does not answer"),
        (lambda: snapshot(worker=worker(), model_refused=True), 200, "refused"),
        (lambda: snapshot(hub=HubStats(), store_failing=True), 200, "store"),
        (lambda: snapshot(), 200, "still starting"),
        (lambda: snapshot(age_s=90, worker=worker()), 503, "main loop"),
    ],
)
def test_probes_tell_the_truth(exporter, state, health, reason):
    exporter.update(state())
    status, body = get(exporter, "/readyz")
    assert (get(exporter, "/healthz")[0], status) == (health, 200 if reason == "ok" else 503)
    assert reason in body


def test_it_is_alive_but_not_ready_before_the_first_vitals(exporter):
    statuses = [get(exporter, path)[0] for path in ("/metrics", "/healthz", "/readyz", "/")]
    assert statuses == [200, 200, 503, 404]


def test_a_taken_port_is_a_user_error(exporter):
    second = Exporter(validate({"signal": SIGNAL, "metrics": {"port": exporter.port}}))
    with pytest.raises(UserError, match=r"metrics\.port"):
        second.start()
