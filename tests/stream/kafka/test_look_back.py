"""A C37.118 configuration that was sent once, for a worker that has no usable checkpoint."""

from contextlib import closing

from kafka import KafkaAdminClient, KafkaConsumer, OffsetAndMetadata, TopicPartition

from tests import pmus
from tests.grids import Recording
from tests.sites import Site


def test_it_outlasts_an_offset_set_by_hand_then_retention_and_changed_settings(tmp_path, broker):
    configuration, *data = pmus.stream_of(Recording(12)).frames()
    seconds = [b"".join(data[at : at + 30]) for at in range(0, len(data), 30)]
    with Site(tmp_path, broker) as site:
        kafka = site.settings.kafka
        broker.create_topic(kafka.topic)
        site.send(configuration, *seconds[:8])
        place = TopicPartition(kafka.topic, 0)
        with closing(KafkaConsumer(bootstrap_servers=broker.address, group_id=kafka.group)) as by_hand:
            by_hand.assign([place])
            by_hand.commit({place: OffsetAndMetadata(4, "", -1)})
        daemon = site.start()
        site.wait_for(lambda: daemon.metric("gridcls_samples_total") == 5 * 30, "the frames after the offset")
        assert daemon.stop() == 0

        with closing(KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
            admin.delete_records({place: 9})
        site.send(*seconds[8:])
        site.configure(rules={"sag_pu": 0.85})
        daemon = site.start()
        site.wait_for(lambda: daemon.metric("gridcls_samples_total") == 4 * 30, "the later frames")
        assert "the settings have changed" in daemon.log
