import json
import tomllib
import uuid

import numpy as np
import pytest
from kafka import KafkaAdminClient, KafkaProducer

from gridcls.cli.init import init
from gridcls.config.kafka import Kafka
from gridcls.config.load import load, validate
from gridcls.errors import UserError
from gridcls.probe.config_text import config_text
from gridcls.probe.draft import draft
from gridcls.probe.findings import Options
from gridcls.probe.topic import newest_messages, probe_messages
from gridcls.stream.kafka.client import ensure_topics
from tests.readers.samples import arrow, decode, messages, spelt, stamps

TIMES = stamps(300, 50).tolist()
VALUES = np.column_stack([132_800.5 + np.arange(300), np.full(300, 49.98)]).astype(np.float32)
ROWS = [(time, *row) for time, row in zip(TIMES, VALUES.tolist(), strict=True)]


def telegraf(unit_ns):
    return [
        {"name": "pmu", "tags": {"station": "ELM"}, "fields": {"vmag": v, "f": f}, "timestamp": t // unit_ns}
        for t, v, f in ROWS
    ]


BRIDGE = [{"pmu_id": 7, "time": t / 1e9, "va_mag": v, "freq": f} for t, v, f in ROWS]
SCHEMA = {"type": "struct", "fields": [{"field": "ts", "type": "string"}], "version": 1}
LAYOUTS = {  # the messages, their key, and the source
    "native": (
        [{"source": "ELM", "time": spelt(t), "va_mag": v, "freq": f} for t, v, f in ROWS],
        None,
        "ELM",
    ),
    "bridge": (BRIDGE, None, "7"),
    "telegraf": (telegraf(10**6), None, "ELM"),
    "telegraf batches": ([{"metrics": telegraf(1)[at : at + 100]} for at in (0, 100, 200)], None, "ELM"),
    "historian": (
        [
            {"tag": f"ELM:{name}", "time": row[0] // 10**6, "value": row[column], "quality": 0}
            for start in (0, 150)
            for name, column in [("VPHM", 1), ("FREQ", 2), ("MW", 1)]
            for row in ROWS[start : start + 150]
        ],
        None,
        "ELM",
    ),
    "connect": (
        [{"schema": SCHEMA, "payload": {"ts": spelt(t), "VA_MAG": v, "Freq": f}} for t, v, f in ROWS],
        b"ELM",
        "ELM",
    ),
    "connect without a key": (
        [{"schema": SCHEMA, "payload": {"ts": t, "vmag": v, "f": f}} for t, v, f in ROWS],
        None,
        "pmus",
    ),
    "villas": (
        [{"ts": {"origin": divmod(t, 10**9)}, "sequence": 1, "data": [v, f]} for t, v, f in ROWS],
        None,
        "pmus",
    ),
    "nested phasors": ([{"time": t, "va": {"mag": v}, "freq": f} for t, v, f in ROWS], b"ELM", "ELM"),
    "arrays": (
        [
            {"time": TIMES[at], "va_mag": VALUES[at : at + 100, 0].tolist(), "freq": 49.98}
            for at in (0, 100, 200)
        ],
        b"ELM",
        "ELM",
    ),
    "arrow": (
        [arrow({"ts": TIMES, "station": ["ELM"] * 300, "vmag": VALUES[:, 0], "f": VALUES[:, 1]})],
        None,
        "ELM",
    ),
}


def drafted(partitions):
    findings = probe_messages(partitions, Options())
    return validate(tomllib.loads(config_text(draft(findings, Options()), findings.guessed)))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_draft_reads_the_topic_that_it_was_made_from(layout):
    values, key, source = LAYOUTS[layout]
    config = drafted({0: messages([b"\x00junk", *values], key)})
    assert config.signal.sample_rate_hz == 50 and not config.signal.triggered
    assert (config.signal.kind, config.signal.nominal_frequency_hz) == (
        ("generic", 60) if layout == "villas" else ("phasor", 50)
    )
    found, failures = decode(messages(values, key), config)
    assert (list(found), failures, found[source][0].tolist()) == ([source], [], TIMES)
    np.testing.assert_array_equal(found[source][1], VALUES)


def test_whole_seconds_from_telegraf_name_its_setting():
    with pytest.raises(UserError, match=r"50 samples of 'ELM'.*Telegraf's default.*json_timestamp_units"):
        drafted({0: messages(telegraf(10**9))})


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([b"\x08\x96\x01"], "neither JSON"),
        ([{"va_mag": 1}], "--time"),
        ([{"time": "x", "freq": 1}], "'x'"),
    ],
)
def test_a_topic_of_something_else_is_refused(values, message):
    with pytest.raises(UserError, match=message):
        drafted({0: messages(values)})


def publish(broker, values, partitions=1, codec=None):
    kafka = Kafka(bootstrap_servers=broker.address, topic=f"probe-{uuid.uuid4().hex}")
    ensure_topics(kafka, {kafka.topic: {"num_partitions": partitions}})
    producer = KafkaProducer(bootstrap_servers=broker.address, compression_type=codec, linger_ms=50)
    for at, value in enumerate(values):
        producer.send(kafka.topic, json.dumps(value).encode(), partition=at % partitions)
    producer.flush()
    producer.close()
    return kafka


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_init_reads_a_real_topic_in_every_codec(broker, tmp_path, codec):
    kafka = publish(broker, BRIDGE, codec=codec)
    init(bootstrap=broker.address, topic=kafka.topic, config=tmp_path / "gridcls.toml")
    config = load(tmp_path / "gridcls.toml")
    assert config.kafka == kafka
    np.testing.assert_array_equal(decode(newest_messages(kafka)[0], config)[0]["7"][1], VALUES)


def test_a_source_split_over_partitions_is_an_error_that_names_the_cause(broker, tmp_path):
    kafka = publish(broker, BRIDGE, partitions=3)
    with pytest.raises(UserError, match=r"'7' is split over partitions 0, 1, 2.*have no key"):
        init(bootstrap=broker.address, topic=kafka.topic, config=tmp_path / "gridcls.toml")
    assert not list(tmp_path.iterdir())


def test_probing_commits_nothing_and_creates_nothing(broker, tmp_path, monkeypatch):
    kafka = publish(broker, BRIDGE)
    monkeypatch.setenv("GRIDCLS_KAFKA__GROUP", kafka.topic)
    init(bootstrap=broker.address, topic=kafka.topic, config=tmp_path / "a.toml")
    with pytest.raises(UserError, match="no topic"):
        init(bootstrap=broker.address, topic=f"{kafka.topic}-typo", config=tmp_path / "b.toml")
    admin = KafkaAdminClient(bootstrap_servers=broker.address)
    assert f"{kafka.topic}-typo" not in admin.list_topics() and kafka.topic not in str(admin.list_groups())
    admin.close()
