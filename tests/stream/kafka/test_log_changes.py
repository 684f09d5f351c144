"""Offsets that expire, and logs that are made anew, truncated or offline, on Apache Kafka."""

import json
import os
import signal
from contextlib import closing, contextmanager

import pytest
from kafka import KafkaAdminClient, KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.record import MemoryRecords

from gridcls.stream.kafka import client, topics
from tests.sites import Site
from tests.stream.worker.test_recovery import committed, faulty_fleet
from tools.process import wait_for


@contextmanager
def admin_of(site):
    with closing(KafkaAdminClient(bootstrap_servers=site.broker.address)) as admin:
        yield admin


def place(site):
    return TopicPartition(site.settings.kafka.topic, 0)


def read_and_stop(site, fleet, seconds):
    site.publish(fleet.blocks(seconds), partitions=1)
    daemon = site.start()
    committed(site, seconds)
    assert daemon.stop() == 0


def has_read(site, daemon, messages):
    site.wait_for(lambda: daemon.metric("gridcls_messages_total") == messages, f"{messages} messages", 60)


def set_commit(site, commit):
    with admin_of(site) as admin:
        admin.alter_group_offsets(site.settings.kafka.group, {place(site): commit})


def make_anew(site, blocks):
    with admin_of(site) as admin:
        admin.delete_topics([place(site).topic])
        wait_for(lambda: place(site).topic not in admin.list_topics(), "the topic to go")
    site.publish(blocks, partitions=1)


def test_without_the_groups_offsets_it_resumes_from_the_checkpoint_and_counts_the_loss(broker, tmp_path):
    fleet = faulty_fleet(60)
    with Site(tmp_path, broker) as site:
        read_and_stop(site, fleet, 10)
        site.publish(fleet.blocks(5))
        with admin_of(site) as admin:
            admin.delete_groups([site.settings.kafka.group])  # what the broker does when offsets expire
        daemon = site.start()
        has_read(site, daemon, 5)
        assert daemon.stop() == 0

        site.publish(fleet.blocks(65))
        with admin_of(site) as admin:
            admin.delete_groups([site.settings.kafka.group])
            admin.delete_records({place(site): 40})
        daemon = site.start()
        site.wait_for(site.closed_events, "the later event")
        site.wait_for(lambda: site.json("status")["problems"] == {"offsets_lost": 25, "gap": 1}, "the count")
        assert "The group has no offset" in daemon.log
        assert "25 messages" in daemon.log


def test_an_offset_set_by_hand_outranks_the_checkpoint(broker, tmp_path):
    with Site(tmp_path, broker) as site:
        read_and_stop(site, faulty_fleet(), 10)
        set_commit(site, OffsetAndMetadata(3, "", -1))
        has_read(site, site.start(), 7)


def test_a_commit_without_a_topic_id_is_accepted(broker, tmp_path):
    fleet = faulty_fleet()
    with Site(tmp_path, broker) as site:
        read_and_stop(site, fleet, 10)
        with admin_of(site) as admin:
            group = site.settings.kafka.group
            pointer = json.loads(admin.list_group_offsets(group)[group][place(site)].metadata)
        del pointer["topic_id"], pointer["leader_epoch"]
        set_commit(site, OffsetAndMetadata(10, json.dumps(pointer), -1))
        site.publish(fleet.blocks(5))
        daemon = site.start()
        has_read(site, daemon, 5)
        assert "afresh" not in daemon.log


def test_a_topic_made_anew_and_grown_past_the_offset_is_read_from_its_start(broker, tmp_path):
    fleet = faulty_fleet(17, 67)
    with Site(tmp_path, broker, kafka={"session_timeout_ms": 30_000}) as site:
        read_and_stop(site, fleet, 10)
        make_anew(site, fleet.blocks(50))
        daemon = site.start()
        has_read(site, daemon, 50)
        committed(site, 50)
        assert len(site.closed_events()) == 1

        os.kill(daemon.process.pid, signal.SIGSTOP)  # so that it never sees the new topic short
        make_anew(site, fleet.blocks(60))
        os.kill(daemon.process.pid, signal.SIGCONT)
        site.wait_for(lambda: len(site.closed_events()) == 2, "the event at the new topic's start", 60)
        assert daemon.log.count("made anew") == 2


@pytest.fixture(scope="module")
def cluster(new_broker):
    """Two nodes. The second may be stopped: the controller and the groups' offsets are on the first."""
    with new_broker() as first:
        with closing(KafkaConsumer(bootstrap_servers=first.address, group_id="first")) as consumer:
            consumer.committed(TopicPartition("none", 0))
        with new_broker(joining=first) as second:
            yield first, second


def place_topics(site, on_second):
    kafka = site.settings.kafka
    with admin_of(site) as admin:
        for name in (kafka.topic, kafka.events_topic, topics.checkpoints(kafka)):
            node = 2 if name == on_second else 1
            options = {"assignments": {0: [node]}, "configs": topics.configs(kafka, name)}
            admin.create_topics({name: options}, wait_for_metadata=True)


def test_topics_are_replicated_where_there_are_brokers_for_it(cluster, tmp_path):
    site = Site(tmp_path, cluster[0])
    name = topics.checkpoints(site.settings.kafka)
    client.ensure_topics(site.settings.kafka, {name: {"num_partitions": 1}})
    with admin_of(site) as admin:
        assert sorted(admin.describe_topics([name])[0]["partitions"][0]["replica_nodes"]) == [1, 2]


def test_an_offline_checkpoint_partition_is_waited_for(cluster, tmp_path):
    (first, second), fleet = cluster, faulty_fleet(15)
    with Site(tmp_path, first) as site:
        place_topics(site, on_second=topics.checkpoints(site.settings.kafka))
        site.publish(fleet.blocks(10))
        daemon = site.start()
        committed(site, 10)
        second.stop()
        site.publish(fleet.blocks(20))
        site.wait_for(site.closed_events, "an event, which needs no checkpoint")
        daemon.kill()

        daemon = site.start()
        site.wait_for(lambda: "-checkpoints/0, which is offline" in daemon.log, "the complaint")
        second.start()
        has_read(site, daemon, 20)
        assert "afresh" not in daemon.log


def truncate(broker, site, offset):
    """Leaves the log of a stopped broker as that of a replica which had only got this far."""
    folder = broker.folder / "data" / f"{place(site).topic}-0"
    (segment,) = folder.glob("*.log")
    kept = [batch for batch in MemoryRecords(segment.read_bytes()) if batch.next_offset <= offset]
    os.truncate(segment, sum(batch.size_in_bytes for batch in kept))
    for derived in [*folder.glob("*index"), *folder.glob("*.snapshot")]:
        derived.unlink()


def test_a_truncated_log_is_resumed_at_the_truncation(cluster, tmp_path):
    first, second = cluster
    # One is running and finds the log short. The other is stopped until the log has outgrown its offset.
    with Site(tmp_path / "running", first) as running, Site(tmp_path / "stopped", first) as stopped:
        fleets = {running: faulty_fleet(35), stopped: faulty_fleet(35)}
        for site, fleet in fleets.items():
            place_topics(site, on_second=place(site).topic)
            site.publish(fleet.blocks(10))
            site.publish(fleet.blocks(20))
            site.start()
        for site in fleets:
            committed(site, 30)
        assert stopped.daemons[0].stop() == 0

        second.stop()
        for site in fleets:
            truncate(second, site, 10)
        second.start()
        running.wait_for(lambda: "truncated at offset 10" in running.daemons[0].log, "the truncation", 60)
        for site, fleet in fleets.items():
            site.publish(fleet.blocks(25))
        has_read(stopped, stopped.start(), 25)
        has_read(running, running.daemons[0], 30 + 25)
        for site in fleets:
            assert len(site.wait_for(site.closed_events, "the event")) == 1
