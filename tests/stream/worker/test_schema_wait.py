"""A schema registry that goes down and comes back, under the real daemon."""

from contextlib import closing

from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from gridcls.signals.samples import SECOND
from gridcls.signals.simulator.fleet import Fleet, default_signal
from tests.readers.avro import MICROS, array, bare, framed, record, registry
from tests.sites import Site

CHANNELS = default_signal().channels
SCHEMA = record(station="string", ts=MICROS, **dict.fromkeys(CHANNELS, array("float")))


def recording(name, ids):
    """A message a second, with a fault in the tenth."""
    fleet = Fleet(sources=1, interval_s=None)
    fleet.inject("fault_lll", fleet.start_ns + 10 * SECOND, severity=1)
    for number, block in zip(ids, fleet.blocks(len(ids)), strict=True):
        columns = dict(zip(CHANNELS, block.values.T.tolist(), strict=True))
        yield framed(number, bare(SCHEMA, {"station": name, "ts": block.time_ns.item(0) // 1000} | columns))


def test_an_outage_holds_back_only_what_needs_the_registry_and_loses_nothing(broker, tmp_path):
    with (
        registry({1: SCHEMA, 2: SCHEMA}, "Bearer hunter2") as server,
        Site(tmp_path, broker) as site,
        closing(KafkaProducer(bootstrap_servers=broker.address)) as producer,
    ):
        kafka, env = site.settings.kafka, {"GRIDCLS_AVRO__TOKEN": "hunter2"}
        broker.create_topic(kafka.topic, 2)

        def send(partition, values):
            for sent in [producer.send(kafka.topic, value, partition=partition) for value in values]:
                sent.get(30)

        def committed():
            with closing(KafkaConsumer(bootstrap_servers=broker.address, group_id=kafka.group)) as consumer:
                return consumer.committed(TopicPartition(kafka.topic, 0))

        elm, oak = list(recording("ELM", [1] * 8 + [2] * 12)), list(recording("OAK", [1] * 20))
        send(0, elm[:6])
        asked = "--bootstrap", broker.address, "--topic", kafka.topic, "--schema-registry", server.url
        assert "Avro" in site("init", *asked, "--config", "draft.toml", env=env).stdout
        site.adopt(tmp_path / "draft.toml")
        daemon = site.start(env=env)
        site.wait_for(lambda: daemon.metric("gridcls_messages_total") == 6, "the first messages")

        server.stop()
        send(0, [*elm[6:], framed(3, b"")])
        send(1, oak)
        site.wait_for(lambda: daemon.metric("gridcls_schema_blocked_partitions") == 1, "the stall to show")
        site.wait_for(lambda: site.closed_events() and committed() == 8, "the other partition, and a commit")
        assert [event["source"] for event in site.events()] == ["OAK"]
        assert (daemon.metric("gridcls_lag_messages"), daemon.metric("gridcls_ready")) == (13, 0)

        server.start()
        site.wait_for(lambda: len(site.closed_events()) == 2 and committed() == 21, "the rest")
        assert daemon.metric("gridcls_schema_blocked_partitions") == 0
        assert daemon.metric("gridcls_data_problems_total", reason="unknown_schema") == 1
        assert daemon.metric("gridcls_data_problems_total") == 1
        assert daemon.log.count("waits at offset 8") >= 1 and daemon.log.count("Connected to Kafka") == 1
        assert "hunter2" not in daemon.log + (tmp_path / "draft.toml").read_text()
