"""`gridcls bridge` between a device on loopback and a real broker."""

import subprocess
import threading
import urllib.request
from contextlib import closing

import numpy as np
from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition, errors

from gridcls.readers.messages.decoder import Decoder
from gridcls.signals.samples import SECOND
from gridcls.signals.simulator.fleet import Fleet
from gridcls.stream.bridge.metrics import BridgeMetrics
from gridcls.stream.bridge.publisher import Publisher
from gridcls.stream.bridge.session import Batch
from gridcls.stream.kafka import topics
from tests import pmus
from tests.grids import Recording
from tests.sites import Site
from tests.stream.bridge.pmu_server import DATA_OFF, SEND_CFG3, Bridge, PmuServer
from tools.process import wait_for


def messages(site):
    place = TopicPartition(site.settings.kafka.topic, 0)
    with closing(KafkaConsumer(bootstrap_servers=site.broker.address)) as consumer:
        consumer.assign([place])
        consumer.seek(place, topics.oldest(consumer, place))
        return list(topics.read_until(consumer, place, topics.end(consumer, place)))


def read(settings, records):
    decoder = Decoder(settings)
    decoded = decoder.decode(records, "")
    assert not decoded.failures
    return decoded.blocks + decoder.pending()


def published(site, bridge, count):
    site.wait_for(lambda: bridge.metric("gridcls_bridge_published_frames_total") == count, f"{count} frames")


def test_over_udp_and_with_no_config_each_message_explains_itself(tmp_path, broker, program, pytestconfig):
    stream = pmus.stream_of(Recording(1))
    with Site(tmp_path / "site", broker) as site, PmuServer(udp=True) as device, PmuServer() as other:
        options = "--id", 7, "--bootstrap", broker.address, "--topic", site.settings.kafka.topic
        bridge = Bridge(site, device.address, "--udp", "--partitions", 1, *options, folder=tmp_path)
        device.serve(stream, numbers=[2])
        device.send(b"junk", *stream.data()[:15])
        site.wait_for(lambda: bridge.metric("gridcls_bridge_frames_total") == 15, "a first message")
        device.send(b"junk", *stream.data()[15:])
        published(site, bridge, 30)
        assert Bridge(site, other.address, *options, folder=tmp_path).port != bridge.port
        assert bridge.metric("gridcls_bridge_dropped_frames_total", reason="undecodable") == 2
        with urllib.request.urlopen(f"http://127.0.0.1:{bridge.port}/metrics") as answer:
            scrape = answer.read().decode()
        assert bridge.stop() == 0
        device.serve(stream, until=DATA_OFF)

        last = messages(site)[-1]
        (block,) = read(site.settings, [last])
        assert (block.source, last.key.decode()) == ("elm", device.address)
        assert block.values[-1, 0] == stream.pmus[0].block.values[-1, 0]
    subprocess.run([program("promtool"), "check", "metrics"], input=scrape, text=True, check=True)
    manual = (pytestconfig.rootpath / "docs" / "c37118.md").read_text()
    assert [line for line in scrape.splitlines() if "# TYPE" in line and line.split()[2] not in manual] == []


def test_a_full_buffer_keeps_the_newest_frames_and_a_failed_send_is_repeated(tmp_path, broker, monkeypatch):
    def fail_once(*_):
        monkeypatch.undo()
        raise errors.KafkaTimeoutError

    monkeypatch.setattr(topics, "confirm", fail_once)
    site, metrics = Site(tmp_path, broker), BridgeMetrics("a")

    def metric(name, **labels):
        return metrics.registry.get_sample_value(f"gridcls_bridge_{name}_total", {"device": "a", **labels})

    publisher = Publisher(site.settings.kafka, "a", 1, 12_000, metrics)
    for number in range(25):
        publisher.put(Batch(b"", bytes([number]) * 1000, 3))
    assert metric("dropped_frames", reason="buffer_full") == 45
    publisher.start(stopping := threading.Event())
    wait_for(lambda: metric("published_frames") == 30, "the buffer to drain")
    publisher.close()
    assert list(dict.fromkeys(message.value[0] for message in messages(site))) == list(range(15, 25))
    assert not stopping.is_set()


def test_mistakes_on_the_command_line_are_named(tmp_path):
    site = Site(tmp_path)
    assert "is not HOST:PORT" in site("bridge", "127.0.0.1", "--id", 1, ok=False).stderr
    (tmp_path / "gridcls.toml").unlink()
    with PmuServer() as device:
        assert "--bootstrap" in site("bridge", device.address, "--id", 1, ok=False).stderr


def test_a_fault_becomes_an_event_across_a_dropped_connection_and_a_new_configuration(tmp_path, broker):
    fleet = Fleet(sources=2, interval_s=None)
    fleet.inject("fault_lll", fleet.start_ns + 20 * SECOND, ["pmu-02"], 0.8)
    blocks, channels = pmus.joined(fleet.blocks(35)).values(), list(fleet.signal.channels)

    def stream(**options):
        return pmus.Stream([pmus.Pmu(one, channels, idcode=at, **options) for at, one in enumerate(blocks)])

    floats, integers = stream(), stream(format=pmus.INT_RECTANGULAR, changes=1)
    for block in blocks:
        block.values = np.c_[block.values, np.full(len(block.values), 0x0400)]
    channels = [*channels, "stat"]
    rescaled = stream(format=pmus.INT_RECTANGULAR, changes=2, headroom=3)  # read as before, a deep sag
    with Site(tmp_path, broker) as site, PmuServer() as device:
        bridge = Bridge(site, device.address, "--id", 7, "--partitions", 1)
        device.serve(floats)
        device.send(*floats.data()[:300], floats.data()[300][:50])
        published(site, bridge, 300)
        device.hang_up()
        device.serve(integers)
        device.send(*integers.data()[300:450], *rescaled.data()[450:460])
        device.serve(rescaled, until=SEND_CFG3)
        device.send(*rescaled.data()[460:])
        published(site, bridge, 1050)
        assert bridge.metric("gridcls_bridge_connections_total") >= 2

        # As retention would: the worker never sees the start of the stream.
        with closing(KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
            admin.delete_records({TopicPartition(site.settings.kafka.topic, 0): 1})
        left = sum(len(block.time_ns) for block in read(site.settings, messages(site)))
        daemon = site.start()
        site.wait_for(lambda: daemon.metric("gridcls_samples_total") == left, "all samples")
        (event,) = site.wait_for(site.closed_events, "the event")
        assert (event["source"], event["rule_class"]) == ("pmu-02", "sag")
        assert event["start"].startswith("2026-03-01T08:00:20.0")
        assert 1500 <= left < 2100
        assert daemon.metric("gridcls_data_problems_total") == 0
