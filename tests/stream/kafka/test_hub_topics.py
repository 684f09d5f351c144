"""Reports too large for one message reach the hub whole, or with as much of their capture as fits."""

from contextlib import ExitStack

import numpy as np

from gridcls.records import Capture, Delivery, Event, Finding, Health
from gridcls.stream.kafka import hub_topics
from tests.sites import Site
from tools.process import wait_for


def finding(name, capture_rows):
    window, capture = (
        np.ones((120, 14), np.float32),
        np.random.default_rng(0).random((capture_rows, 14), np.float32),
    )
    return Finding(Event(name, "elm", 1, 2, "closed", "sag", 1.0, "rule"), window, Capture(0, capture))


def test_a_large_delivery_is_split_and_keeps_its_order(broker, tmp_path):
    settings = Site(tmp_path, broker).settings
    findings = [finding(f"e{number}", rows) for number, rows in enumerate([8000, 8000, 50_000, 10, 8000])]
    health = [Health(f"source-{number}") for number in range(20_000)]
    hub_topics.ensure(settings)
    with ExitStack() as closing:
        writer, reader, received = (
            hub_topics.ReportWriter(settings, closing),
            hub_topics.ReportReader(settings, None, closing),
            [],
        )
        writer.deliver([Delivery("run", "in/0", findings, health=health)])
        writer.confirm()
        wait_for(lambda: received.extend(reader.poll()) or not reader.lag(), "the reports")
    got = [one for delivery in received for one in delivery.findings]
    assert [one.event for one in got] == [one.event for one in findings]
    assert [len(one.capture.values) for one in got] == [8000, 8000, 15_058, 10, 8000]
    assert [one for delivery in received for one in delivery.health] == health
