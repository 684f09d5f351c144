"""Reports too large for one message reach the hub whole, or with as much of their capture as fits."""

from contextlib import ExitStack

import numpy as np
from kafka import TopicPartition

from gridcls import wire
from gridcls.config.detection import FurtherSignal
from gridcls.model.version import Manifest
from gridcls.records import Capture, Delivery, Event, Finding, Health
from gridcls.stream.kafka import client, hub_topics, topics
from tests.kinds import RELAY, relay_finding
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


def test_a_workers_windows_of_a_further_kind_are_taken_only_under_the_hubs_settings(broker, tmp_path):
    settings = Site(tmp_path, broker).settings
    other = settings.model_copy(update={"signals": {"waveform": FurtherSignal(sample_rate_hz=1920)}})
    hub_topics.ensure(settings)
    with ExitStack() as closing:
        for own in (settings, other):
            writer = hub_topics.ReportWriter(own, closing)
            writer.deliver([Delivery("run", "in/0", [finding("pmu", 10), relay_finding(own, 0)])])
            writer.confirm()
        reader, received = hub_topics.ReportReader(settings, None, closing), []
        wait_for(lambda: received.extend(reader.poll()) or not reader.lag(), "the reports")
    assert [[one.capture.signal for one in each.findings] for each in received] == [[None, RELAY], [None]]


def test_each_kinds_model_outlasts_compaction_and_the_released_form_is_read(broker, tmp_path):
    settings, large = Site(tmp_path, broker).settings, bytes(topics.PIECE_BYTES + 1)
    topic = topics.models(settings.kafka)
    hub_topics.ensure(settings)
    waveform = Manifest.describe("v1", large, settings.of_kind("waveform"), [], None)
    phasor = Manifest.describe("v2", b"new", settings, [], None)
    with ExitStack() as closing:
        producer = client.closed_by(closing, client.producer(settings.kafka))
        hub_topics.publish_model(producer, settings, waveform, large, "waveform")
        hub_topics.publish_model(producer, settings, phasor, large, "phasor")
        released = {"manifest": phasor, "number": 0, "count": 1, "weights": b"new"}
        producer.send(topic, wire.pack(released), b"0", partition=0).get(30)
        newest = hub_topics.ModelReader(settings, closing).newest
        consumer, place = client.closed_by(closing, client.consumer(settings.kafka)), TopicPartition(topic, 0)
        consumer.assign([place])
        consumer.seek(place, 0)
        keys = [record.key for record in topics.read_until(consumer, place, 5)]
    assert newest == {"waveform": (waveform, large), "phasor": (phasor, b"new")}
    assert not set(keys[:2]) & set(keys[2:])
