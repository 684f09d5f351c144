"""The whole loop on Apache Kafka, through the real commands."""

import json
import time
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from kafka import KafkaProducer

from gridcls.readers.messages.encoder import encode
from gridcls.signals.samples import SECOND, iso
from gridcls.signals.simulator.fleet import Fleet
from gridcls.store import versions
from gridcls.store.database import Store
from tests.grids import rows
from tests.sites import Site, comparable

CLASSES = ("fault_lg", "fault_ll", "line_trip", "motor_start")
QUICK_LEARNING = {
    "min_new_labels": 16,
    "settle_s": 0,
    "prototype_interval_s": 2,
    "niceness": 0,
    "gate": {"folds": 2},
    "pool": {"confidence": 0.5},
}


def write_labels(path, spans):
    lines = [f"{span.source},{iso(span.start_ns)},{iso(span.end_ns)},{span.label}" for span in spans]
    path.write_text("\n".join(["source,start,end,label", *lines]))


@pytest.mark.parametrize("roles", [["all"], ["hub", "worker"]], ids="+".join)
def test_the_daemon_learns_from_labels_while_it_runs(broker, tmp_path, roles):
    fleet = Fleet(sources=4, seed=3, weights=dict.fromkeys(CLASSES, 1))
    with Site(tmp_path, broker, learning=QUICK_LEARNING) as site:
        site.publish(fleet.blocks(1500, 10))
        worker = [site.start(role) for role in roles][-1]
        site.wait_for(lambda: len(site.closed_events()) >= len(fleet.truth) - 1, "the rules' events")
        early = site.events()
        assert {event["decided_by"] for event in early} == {"rule", "detector"}

        first, *rest = fleet.truth[:-1]
        site("label", "set", early[0]["id"], first.label)
        write_labels(tmp_path / "labels.csv", rest)
        site("label", "import", "labels.csv", "--tolerance", 3)
        site.wait_for(lambda: worker.metric("gridcls_model_info", version="v1"), "the first model")

        known = len(fleet.truth)
        site.publish(fleet.blocks(1500, 10))
        site.wait_for(lambda: len(site.closed_events()) >= len(fleet.truth) - 2, "the model's events")
        write_labels(tmp_path / "truth.csv", fleet.truth[known:-1])
        assert site.json("evaluate", "truth.csv")["accuracy"] > 0.7
        assert [event["class"] for event in site.events()[: len(early) - 1]] == [
            e["class"] for e in early[:-1]
        ]

        site.wait_for(lambda: worker.metric("gridcls_model_info", version="v1") == 0, "a prototype update")
        status = site.json("status")
        assert status["daemon"]["broker_up"]
        assert len(status["pool"]) >= 3
        with Store(site.settings) as store:
            trained, moved = (versions.load(store, version).classifier for version in ("v1", status["model"]))
        assert not np.allclose(trained.prototypes_, moved.prototypes_)
        np.testing.assert_array_equal(trained.anchors_, moved.anchors_)

        assert [daemon.stop() for daemon in reversed(site.daemons)] == [0] * len(roles)
        published = site.published()
        closed = {event["id"]: event | {"label": None} for event in site.closed_events()}
        assert {
            event["id"]: event for event in published if event["state"] != "open"
        }.items() >= closed.items()
        assert {event["id"] for event in published if event["state"] == "open"} >= closed.keys()
        assert site.json("status")["daemon"] is None


def test_a_fine_tune_longer_than_the_poll_interval_causes_no_rebalance(broker, tmp_path):
    fleet = Fleet(sources=4, seed=3, weights=dict.fromkeys(CLASSES, 1))
    learning = QUICK_LEARNING | {"gate": {"folds": 10}}
    with Site(tmp_path, broker, learning=learning, kafka={"max_poll_interval_ms": 3000}) as site:
        site.publish(fleet.blocks(1500, 10))
        daemon = site.start()
        site.wait_for(lambda: len(site.closed_events()) >= len(fleet.truth) - 1, "events")
        write_labels(tmp_path / "labels.csv", fleet.truth[:-1])
        site("label", "import", "labels.csv", "--tolerance", 3)
        site.wait_for(lambda: daemon.metric("gridcls_training"), "the fine-tune")
        with daemon.trainer_paused():
            until = time.monotonic() + 5
            while time.monotonic() < until:
                read = daemon.metric("gridcls_messages_total")
                site.publish(fleet.blocks(1))
                site.wait_for(
                    lambda read=read: daemon.metric("gridcls_messages_total") == read + 4, "the poll"
                )
            assert daemon.metric("gridcls_training")
        assert daemon.log.count("Joined the group") == 1


@pytest.mark.parametrize("form", ["arrow", "block", "sample"])
def test_kafka_and_replay_give_the_same_events(broker, data, tmp_path, form):
    recording = data / "streams" / ("generator/test.parquet" if form == "arrow" else "upmu/sags.parquet")
    with Site(tmp_path / "files") as files, Site(tmp_path / "live", broker) as live:
        for site in (files, live):
            (site.folder / "gridcls.toml").unlink()
        files("init", recording)
        replayed = files.json("replay", recording)
        live.adopt(files.folder / "gridcls.toml")
        daemon = live.start()  # before the topic exists
        live("produce", recording, "--form", form)
        live.wait_for(lambda: len(live.closed_events()) == replayed["events"], "every event")
        expected = [json.loads(line) for line in files("events", "--json").stdout.splitlines()]
        assert comparable(live.events()) == comparable(expected)
        assert len({event["incident"] for event in live.events()}) == len(
            {event["incident"] for event in expected}
        )
        assert daemon.stop() == 0
        assert Counter(event["state"] == "open" for event in live.published()) == {
            True: len(expected),
            False: len(expected),
        }


def test_bad_messages_are_counted_logged_and_passed_over(broker, tmp_path):
    fleet = Fleet(sources=1, interval_s=None)
    fleet.inject("fault_lg", fleet.start_ns + 15 * SECOND, severity=1)
    with Site(tmp_path, broker) as site:
        site.publish(fleet.blocks(10), partitions=1)
        site.send(b"\xff\x1b[2J not json", b"", b'{"source": "pmu-01", "time": "yesterday", "freq": 60}')
        site.publish(fleet.blocks(20))
        daemon = site.start()
        site.wait_for(site.closed_events, "the event")
        site.wait_for(
            lambda: site.json("status")["problems"] == {"undecodable": 2, "bad_time": 1}, "the counts"
        )
        assert daemon.metric("gridcls_data_problems_total", reason="undecodable") == 2
        assert all(f"offset {offset}," in daemon.log for offset in (10, 11, 12))
        assert "\x1b" not in daemon.log
        (event,) = site.events()
        shown = site("events", "show", event["id"]).stdout
        assert f"{site.settings.kafka.topic}/0" in shown


def test_a_source_split_over_partitions_is_named_as_the_cause(broker, tmp_path):
    with Site(tmp_path, broker) as site:
        broker.create_topic(site.settings.kafka.topic, 2)
        (block,) = Fleet(sources=1, interval_s=None).blocks(10, 10)
        for partition in (0, 1):
            site.send(
                *encode(rows(block, slice(partition, None, 2)), site.settings, "arrow"), partition=partition
            )
        daemon = site.start()
        site.wait_for(lambda: "key its messages by source" in daemon.log, "the error")
        assert "split over partitions" in site.json("status")["sources"][0]["state"]
        site.wait_for(lambda: daemon.metric("gridcls_split_sources") == 1, "the metric")


def test_only_recent_events_are_news(broker, tmp_path):
    with Site(tmp_path, broker) as site:
        for name, age_s in (("old", 3600), ("new", 30)):
            fleet = Fleet(sources=1, interval_s=None, start_ns=(int(time.time()) - age_s) * SECOND)
            fleet.sources = [name]
            fleet.inject("fault_lll", fleet.start_ns + 10 * SECOND, severity=1)
            site.publish(fleet.blocks(30))
        daemon = site.start()
        site.wait_for(lambda: len(site.closed_events()) == 2, "both events")
        assert [(event["source"], event["backlog"]) for event in site.events()] == [
            ("old", True),
            ("new", False),
        ]
        site.wait_for(lambda: daemon.metric("gridcls_incident_info"), "the incident")
        assert (
            daemon.metric("gridcls_incident_info")
            == daemon.metric("gridcls_incident_info", source="new")
            == 1
        )


def test_an_open_transaction_is_lag_that_names_its_sources(broker, tmp_path):
    fleet = Fleet(sources=1, interval_s=None, start_ns=(int(time.time()) - 30) * SECOND)
    fleet.inject("fault_lll", fleet.start_ns + 20 * SECOND, severity=1)
    with Site(tmp_path, broker) as site:
        site.publish(fleet.blocks(10), partitions=1)
        daemon, topic = site.start(), site.settings.kafka.topic
        with closing(KafkaProducer(bootstrap_servers=broker.address, transactional_id=topic)) as other:
            other.init_transactions()
            other.begin_transaction()
            other.send(topic, b"{}").get(30)
            site.publish(fleet.blocks(20))
            blocked = "gridcls_transaction_blocked_seconds"
            site.wait_for(lambda: daemon.metric(blocked, source=fleet.sources[0]), "the metric")
            assert (daemon.metric("gridcls_lag_messages"), site.events()) == (21, [])
            assert daemon.metric("gridcls_lag_seconds") >= 10
            other.abort_transaction()
        site.wait_for(lambda: daemon.metric("gridcls_incident_info", severity="critical"), "the page")
        site.wait_for(lambda: not daemon.metric(blocked), "the all-clear")
