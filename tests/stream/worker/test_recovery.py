"""What happens after each failure, on Apache Kafka."""

import resource
from contextlib import closing

from kafka import KafkaAdminClient, TopicPartition
from msgspec.structs import replace

from benchmarks import chaos
from gridcls.model.saved import to_bytes
from gridcls.model.version import Manifest
from gridcls.signals.samples import SECOND
from gridcls.signals.simulator.fleet import Fleet
from gridcls.stream.kafka import client, hub_topics
from tests.sites import Site, comparable


def faulty_fleet(*fault_times_s):
    fleet = Fleet(sources=1, interval_s=None)
    for at_s in fault_times_s:
        fleet.inject("fault_lll", fleet.start_ns + round(at_s * SECOND), severity=1)
    return fleet


def committed(site, offset):
    def check():
        with closing(KafkaAdminClient(bootstrap_servers=site.broker.address)) as admin:
            group = site.settings.kafka.group
            return offset in [own.offset for own in admin.list_group_offsets(group)[group].values()]

    site.wait_for(check, f"the commit of offset {offset}")


def test_a_clean_stop_in_mid_event_resumes_exactly_and_repeats_nothing(broker, tmp_path):
    fleet = faulty_fleet(19.5)
    with Site(tmp_path, broker, kafka={"checkpoint_interval_s": 3600}) as site:
        site.publish(fleet.blocks(20), partitions=1)
        daemon = site.start()
        site.wait_for(lambda: daemon.metric("gridcls_messages_total") == 20, "the first half")
        refused = site("run", ok=False, env={"GRIDCLS_METRICS__PORT": "0"})
        assert "Another gridcls daemon" in refused.stderr
        assert daemon.stop() == 0

        site.publish(fleet.blocks(20))
        daemon = site.start()
        (event,) = site.wait_for(site.closed_events, "the event")
        assert comparable([event]) == comparable(
            chaos.undisturbed(site.settings, faulty_fleet(19.5).blocks(40))
        )
        site.wait_for(lambda: daemon.metric("gridcls_messages_total") == 20, "only the second half")


def test_changed_rules_start_afresh_and_lose_no_event(broker, tmp_path):
    fleet = faulty_fleet(10, 29.5)
    with Site(tmp_path, broker) as site:
        site.publish(fleet.blocks(30), partitions=1)
        daemon = site.start()
        committed(site, 30)
        daemon.stop()

        site.configure(rules={"sag_pu": 0.85})
        site.publish(fleet.blocks(20))
        daemon = site.start()
        site.wait_for(lambda: len(site.closed_events()) == 2, "both events")
        assert "the settings have changed" in daemon.log
        daemon.stop()
        assert len(site.events()) == 2

        site.configure(signal={"sample_rate_hz": 60})
        assert "sample_rate_hz is 30.0 there and 60.0 in the config" in site("run", ok=False).stderr


def test_messages_lost_to_retention_are_counted(broker, tmp_path):
    fleet = faulty_fleet(60)
    with Site(tmp_path, broker) as site:
        site.publish(fleet.blocks(10), partitions=1)
        daemon = site.start()
        committed(site, 10)
        daemon.stop()

        site.publish(fleet.blocks(70))
        with closing(KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
            admin.delete_records({TopicPartition(site.settings.kafka.topic, 0): 40})
        daemon = site.start()
        site.wait_for(site.closed_events, "the later event")
        site.wait_for(lambda: site.json("status")["problems"] == {"offsets_lost": 30, "gap": 1}, "the count")
        assert "30 messages" in daemon.log


def test_a_dead_broker_shows_and_the_daemon_goes_on_when_it_returns(new_broker, tmp_path):
    fleet = faulty_fleet(19.5)
    with new_broker() as broker, Site(tmp_path, broker) as site:
        site.publish(fleet.blocks(20))
        daemon = site.start()
        site.wait_for(lambda: daemon.metric("gridcls_ready"), "readiness")
        broker.kill()
        site.wait_for(lambda: daemon.metric("gridcls_broker_up") == 0, "the alarm")
        assert daemon.metric("gridcls_ready") == 0
        broker.start()
        site.publish(fleet.blocks(20))
        assert len(site.wait_for(site.closed_events, "the event")) == 1
        site.wait_for(lambda: daemon.metric("gridcls_broker_up"), "the all-clear")


def test_a_full_disk_holds_the_daemon_up_and_loses_nothing(broker, tmp_path):
    times_s = range(10, 1200, 40)
    with Site(tmp_path, broker) as site:
        site.publish(faulty_fleet().blocks(0))
        daemon = site.start()
        site.wait_for(lambda: daemon.metric("gridcls_partitions"), "the start")
        # No file of the process can grow past this, which SQLite meets as it would a full disk.
        size = (site.settings.store.path / "gridcls.sqlite").stat().st_size
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (size + 50_000, resource.RLIM_INFINITY))
        site.publish(faulty_fleet(*times_s).blocks(1200, 10))
        site.wait_for(lambda: daemon.metric("gridcls_store_failing"), "the alarm")
        assert daemon.metric("gridcls_ready") == 0

        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        site.wait_for(lambda: len(site.closed_events()) == len(times_s), "every event")
        site.wait_for(lambda: daemon.metric("gridcls_store_failing") == 0, "the all-clear")


def test_a_damaged_model_is_refused_and_rules_go_on(broker, phasor_model, tmp_path):
    with Site(tmp_path, broker, learning={"enabled": False}) as site:
        chaos.install(site.settings, phasor_model)
        file = site.settings.store.path / "models" / "v1.safetensors"
        whole = file.read_bytes()
        file.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))

        site.publish(faulty_fleet(10).blocks(20))
        daemon = site.start()
        (event,) = site.wait_for(site.closed_events, "the event")
        assert (event["decided_by"], event["model"]) == ("rule", None)
        assert "checksum" in daemon.log
        assert daemon.metric("gridcls_model_refused") == 1

        file.write_bytes(whole)
        site.wait_for(lambda: daemon.metric("gridcls_model_info", version="v1"), "the restored model")


def test_workers_keep_classifying_while_the_hub_is_down(broker, phasor_model, tmp_path):
    with Site(tmp_path, broker, learning={"enabled": False}) as site:
        chaos.install(site.settings, phasor_model)
        site.publish(faulty_fleet().blocks(0))
        hub, worker = site.start("hub"), site.start("worker")
        site.wait_for(lambda: worker.metric("gridcls_model_info", version="v1"), "the model")
        hub.kill()

        site.publish(faulty_fleet(10).blocks(20))
        committed(site, 20)
        worker.stop()
        assert site.events() == []
        site.start("hub")
        (event,) = site.wait_for(site.closed_events, "the event")
        assert event["model"] == "v1"


def test_a_worker_verifies_a_model_before_it_uses_it(broker, phasor_model, tmp_path):
    with Site(tmp_path, broker) as site, closing(client.producer(site.settings.kafka)) as producer:
        site.publish(faulty_fleet().blocks(0))
        hub_topics.ensure(site.settings)
        weights = to_bytes(phasor_model.classifier)

        def send(version, sent=weights, **shape):
            manifest = Manifest.describe(version, weights, site.settings, [], None)
            hub_topics.publish_model(
                producer, site.settings, replace(manifest, shape=manifest.shape | shape), sent
            )

        send("v1")
        worker = site.start("worker")
        site.wait_for(lambda: worker.metric("gridcls_model_info", version="v1"), "the good version")
        send("v2", sent=weights[:-1] + bytes([weights[-1] ^ 1]))
        site.wait_for(lambda: "Model v2 is damaged" in worker.log, "the first refusal")
        send("v3", sample_rate_hz=60.0)
        site.wait_for(lambda: "sample_rate_hz is 60.0 there and 30.0" in worker.log, "the second refusal")
        site.wait_for(lambda: worker.metric("gridcls_model_refused"), "the alarm")
        assert worker.metric("gridcls_model_info", version="v1") == 1
