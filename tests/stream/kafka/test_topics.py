"""How gridcls creates, checks and shares its topics, on Apache Kafka."""

from contextlib import closing

import pytest
from kafka import KafkaAdminClient, KafkaConsumer
from kafka.admin import ConfigResource
from kafka.record import MemoryRecords

from gridcls.errors import UserError
from gridcls.signals.simulator.fleet import Fleet
from gridcls.stream.kafka import client, topics
from tests.sites import Site
from tests.stream.kafka.batches import CODECS


def own_topics(kafka):
    names = [kafka.events_topic, topics.checkpoints(kafka), topics.reports(kafka), topics.models(kafka)]
    return {topics.role(kafka, name): name for name in names}


def ensure(kafka):
    client.ensure_topics(kafka, {name: {} for name in own_topics(kafka).values()})


def created_with(broker, kafka):
    ensure(kafka)
    with closing(KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
        found = admin.describe_configs([ConfigResource("TOPIC", name) for name in own_topics(kafka).values()])
    return {
        role: {
            key: config["value"]
            for key, config in found["topic"][name].items()
            if config["config_source"] == "DYNAMIC_TOPIC_CONFIG"
        }
        for role, name in own_topics(kafka).items()
    }


def test_no_topic_asks_for_segments_under_50_mib(broker, tmp_path):
    configs = created_with(broker, Site(tmp_path, broker).settings.kafka)
    assert min(int(configs[role]["segment.bytes"]) for role in ("checkpoints", "models")) >= 50 * 2**20


def test_the_config_adds_topic_settings_and_leaves_others_out(broker, tmp_path):
    wanted = {
        "checkpoints": {"segment.bytes": "", "segment.ms": "", "min.compaction.lag.ms": ""},
        "models": {"segment.bytes": "", "cleanup.policy": "delete", "retention.ms": -1},
        "events": {"retention.ms": 86_400_000},
    }
    configs = created_with(broker, Site(tmp_path, broker, kafka={"topic_configs": wanted}).settings.kafka)
    assert configs["checkpoints"].keys() == {"cleanup.policy", "max.message.bytes"}
    assert configs["models"].keys() == {"cleanup.policy", "max.message.bytes", "retention.ms"}
    assert configs["events"] == {"retention.ms": "86400000"}


@pytest.mark.parametrize(
    ("kafka", "quoted"),
    [
        (
            {"topic_configs": {"checkpoints": {"segment.bytes": 1}}},
            "Invalid value 1 for configuration segment",
        ),
        ({"replication_factor": 3}, "replication factor of 3 cannot be reached"),
    ],
)
def test_a_refused_topic_is_quoted(broker, tmp_path, kafka, quoted):
    with pytest.raises(UserError, match=f'refused to create the topic .*-checkpoints: ".*{quoted}'):
        ensure(Site(tmp_path, broker, kafka=kafka).settings.kafka)


def test_every_harmful_setting_of_existing_topics_is_named(broker, tmp_path):
    kafka = Site(tmp_path, broker).settings.kafka
    names = own_topics(kafka)
    harmful = {
        "events": ("max.message.bytes", "1000"),
        "checkpoints": ("cleanup.policy", "compact,delete"),
        "reports": ("cleanup.policy", "compact"),
        "models": ("cleanup.policy", "delete"),
    }
    for role, (key, value) in harmful.items():
        broker.create_topic(names[role], configs={key: value})
    with pytest.raises(UserError) as refusal:
        ensure(kafka)
    for role, (key, value) in harmful.items():
        assert f"{names[role]}: {key} is {value};" in str(refusal.value)


def test_the_daemon_does_not_start_on_a_checkpoint_topic_for_small_messages(broker, tmp_path):
    site = Site(tmp_path, broker)
    site.publish([])
    configs = {"cleanup.policy": "compact", "max.message.bytes": "100000"}
    broker.create_topic(topics.checkpoints(site.settings.kafka), configs=configs)
    assert "max.message.bytes is 100000" in site("run", ok=False, env={"GRIDCLS_METRICS__PORT": "0"}).stderr


@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_the_producer_uses_the_configured_codec(broker, tmp_path, codec):
    site = Site(tmp_path, broker, kafka={"compression": codec})
    site.publish(Fleet(sources=1).blocks(2), "block", partitions=1)
    (segment,) = (broker.folder / "data" / f"{site.settings.kafka.topic}-0").glob("*.log")
    assert MemoryRecords(segment.read_bytes()).next_batch().compression_type == CODECS.index(codec)


def test_a_topic_for_each_device_is_spread_evenly_even_beside_an_older_worker(broker, tmp_path):
    with Site(tmp_path, broker) as site:
        site.configure(kafka={"more_topics": [f"{site.settings.kafka.topic}-{n}" for n in range(5)]})
        kafka = site.settings.kafka
        client.ensure_topics(kafka, {name: {"num_partitions": 1} for name in kafka.input_topics})
        # Release 0.1 left the assignors at the client's default. This one joins first, so it leads the group.
        options = {"group_id": kafka.group, "enable_auto_commit": False, "heartbeat_interval_ms": 500}
        with closing(KafkaConsumer(*kafka.input_topics, bootstrap_servers=broker.address, **options)) as old:

            def old_holds(count):
                old.poll(1000)
                return len(old.assignment()) == count

            site.wait_for(lambda: old_holds(6), "the older worker to have all", 60)
            daemon = site.start()
            site.wait_for(lambda: old_holds(3) and daemon.metric("gridcls_partitions") == 3, "three each", 60)
