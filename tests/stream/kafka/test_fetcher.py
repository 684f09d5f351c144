"""Small batches that decompress to a great deal, on Apache Kafka and in real processes."""

import json
import os
import random
import subprocess
import sys
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import snappy
from hypothesis import given, settings
from hypothesis import strategies as st
from kafka import KafkaProducer, TopicPartition
from kafka.errors import CorruptRecordError
from kafka.record import MemoryRecordsBuilder
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder

from gridcls.config.kafka import Kafka
from gridcls.errors import UserError
from gridcls.probe.topic import newest_messages
from gridcls.readers.messages.encoder import encode
from gridcls.signals.simulator.fleet import Fleet
from gridcls.stream.kafka import client, compression, fetcher, record_batches, topics
from tests.sites import Site
from tests.stream.kafka.batches import CODECS, MIB, batch, send, varint
from tests.stream.worker.test_recovery import committed

OVERSIZE = (b"{}", 9, 0)
ROOMY = {"max.message.bytes": str(32 * MIB)}


def kilobytes(pid, name):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(name))


def cpu_s(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Feed:
    """A daemon, with a count of what it should have made of all that was sent."""

    def __init__(self, site):
        self.site, self.fleet = site, Fleet(sources=1, interval_s=None)
        self.samples = self.refused = 0
        site.broker.create_topic(site.settings.kafka.topic, configs=ROOMY)
        self.daemon = site.start()
        self.send(batch("lz4", [self.good() for _ in range(10)]))
        self.idle_kb = kilobytes(self.daemon.process.pid, "VmRSS")

    def good(self):
        (block,) = self.fleet.blocks(1)
        self.samples += len(block.time_ns)
        (message,) = encode(block, self.site.settings, "block")
        return message

    def send(self, *batches, refused=0):
        send(self.site.broker, self.site.settings.kafka.topic, *batches)
        self.refused += refused
        self.site.wait_for(
            lambda: (
                self.daemon.metric("gridcls_samples_total") == self.samples
                and (self.daemon.metric("gridcls_data_problems_total", reason="too_large") or 0)
                == self.refused
            ),
            "every message to be read or refused",
            30,
        )

    @contextmanager
    def bounded(self, cpu_cap_s=5):
        pid = self.daemon.process.pid
        began_s = cpu_s(pid)
        yield
        used_s, peak_mb = cpu_s(pid) - began_s, (kilobytes(pid, "VmHWM") - self.idle_kb) / 1000
        print(f"{used_s:.1f} CPU s, {peak_mb:.0f} MB above idle")
        assert used_s < cpu_cap_s
        assert peak_mb < 200


@pytest.fixture(scope="module")
def feed(broker, tmp_path_factory):
    with Site(tmp_path_factory.mktemp("feed"), broker, learning={"enabled": False}) as site:
        yield Feed(site)


@pytest.mark.parametrize("codec", CODECS[1:])
def test_oversize_messages_are_counted_and_their_neighbours_read(feed, codec):
    count = 100 if codec == "zstd" else 30  # the broker checks the others slowly
    with feed.bounded():
        mixed = batch(codec, [feed.good(), OVERSIZE, feed.good(), OVERSIZE, OVERSIZE, feed.good()])
        feed.send(*[batch(codec, [OVERSIZE])] * (count - 3), mixed, refused=count)


# Snappy cannot compress more than 21 to 1.
@pytest.mark.parametrize(
    ("codec", "mebibytes"), [("gzip", 1100), ("snappy", 200), ("lz4", 1100), ("zstd", 2000)]
)
def test_one_batch_of_gigabytes_is_refused(feed, codec, mebibytes):
    with feed.bounded():
        huge = batch(codec, [feed.good(), (b"{}", mebibytes, 0), OVERSIZE])
        feed.send(huge, batch(codec, [feed.good()]), refused=2)


@pytest.mark.parametrize("codec", CODECS[1:])
def test_many_messages_just_under_the_limit_are_read_a_few_at_a_time(feed, codec):
    with feed.bounded():
        feed.send(batch(codec, [*[(feed.good(), 7, 0) for _ in range(50)], feed.good()]))


def test_millions_of_headers_are_not_unpacked(feed):
    with feed.bounded():
        feed.send(batch("zstd", [(feed.good(), 0, 3_000_000), feed.good()]))


def test_a_restart_goes_on_behind_what_was_refused(feed):
    feed.send(batch("zstd", [OVERSIZE, OVERSIZE]), refused=2)
    assert feed.daemon.stop() == 0
    feed.daemon, feed.samples, feed.refused = feed.site.start(), 0, 0
    with feed.bounded():
        feed.send(batch("zstd", [feed.good()]))


def test_init_passes_over_oversize_messages(broker, tmp_path):
    kafka = Kafka(bootstrap_servers=broker.address, topic=uuid.uuid4().hex)
    broker.create_topic(kafka.topic)
    send(broker, kafka.topic, batch("zstd", [OVERSIZE] * 100))
    with pytest.raises(UserError, match=r"All 100 messages .* too large"):
        newest_messages(kafka)

    rows = [{"source": "elm", "time": 1.7e9 + n / 50, "va_mag": 1e5 + n, "freq": 50} for n in range(300)]
    send(broker, kafka.topic, batch("zstd", [json.dumps(row).encode() for row in rows]))
    script = (
        "import sys, gridcls.probe.topic as probe\n"
        "from gridcls.probe.findings import Options\n"
        "peak = lambda: int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])\n"
        "idle, kafka = peak(), probe.Kafka(bootstrap_servers=sys.argv[1], topic=sys.argv[2])\n"
        "found = probe.probe_messages(probe.newest_messages(kafka), Options({}))\n"
        "print(found.survey.rejected['too_large'], peak() - idle)"
    )
    command = [sys.executable, "-c", script, broker.address, kafka.topic]
    refused, peak_kb = map(int, subprocess.run(command, capture_output=True, check=True).stdout.split())
    print(f"{peak_kb / 1000:.0f} MB above idle")
    assert refused == 100
    assert peak_kb < 200_000


def test_what_is_refused_does_not_depend_on_where_reading_starts(broker, monkeypatch):
    monkeypatch.setattr(record_batches, "BATCH_BYTES", 2 * MIB)
    kafka = Kafka(bootstrap_servers=broker.address, topic=uuid.uuid4().hex)
    broker.create_topic(kafka.topic)
    large, place = (b"", 1, 0), TopicPartition(kafka.topic, 0)
    send(broker, kafka.topic, batch("zstd", [b"a", large, b"b", large, b"c"]), batch("zstd", [b"d"]))
    with closing(client.consumer(kafka, message_bytes=1024)) as consumer:
        consumer.assign([place])
        for start in (0, 2, 4):
            consumer.seek(place, start)
            records = topics.read_until(consumer, place, 6)
            values = [None if isinstance(r.value, fetcher.Oversize) else r.value for r in records]
            assert values == [b"a", None, b"b", None, None, b"d"][start:]


def fetch(data, message_bytes=MIB, offset=0):
    part = fetcher._PartitionRecords(offset, TopicPartition("in", 0), data, message_bytes)
    part.stop_at = 2**40
    return part


def unpacked(data, message_bytes=MIB):
    return fetch(data, message_bytes).take(1000)


def plain(records):
    return [(one.offset, one.timestamp, one.key, one.value, list(one.headers)) for one in records]


SIZES = st.integers(0, 200_000)
FIELD = (
    st.none() | st.binary(max_size=30) | SIZES.map(bytes) | SIZES.map(lambda n: random.Random(n).randbytes(n))
)
HEADERS = st.lists(st.tuples(st.text(max_size=3), st.none() | st.binary(max_size=3)), max_size=3)


@settings(max_examples=40)
@given(
    st.integers(0, 4),
    st.lists(st.tuples(st.integers(0, 2**42), FIELD, FIELD, HEADERS), min_size=1, max_size=6),
)
def test_ordinary_batches_read_as_the_client_reads_them(codec, messages):
    builder = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 2**30)
    for offset, message in enumerate(messages):
        builder.append(offset, *message)
    data = bytes(builder.build())
    assert plain(unpacked(data)) == plain(DefaultRecordBatch(data))


def built(first, values, magic=2, codec=0):
    builder = MemoryRecordsBuilder(magic, codec, 2**30, offset=0 if magic == 2 else first)
    for number, value in enumerate(values):
        builder.append(1000 + 70 * number, b"key", value)
    builder.close()
    return first.to_bytes(8) + builder.buffer()[8:]


@pytest.mark.parametrize("most", [1, 7, 20_000])
@pytest.mark.parametrize("codec", [0, 3])
def test_a_fetch_is_read_from_its_offset_in_any_steps_up_to_a_batch_that_is_cut_off(monkeypatch, most, codec):
    monkeypatch.setattr(compression, "_CHUNK_BYTES", 1001)
    values = [bytes([n % 251]) * (n % 90 + 9000 * (n % 500 == 0)) for n in range(9000)]
    data = built(0, values[:8500], codec=codec) + built(8500, values[8500:]) + built(9000, [b"cut"])[:-1]
    part, records = fetch(data, offset=4100), []
    while part:
        taken = part.take(most)
        records += taken
        assert len(taken) <= most and part.next_fetch_offset == records[-1].offset + 1
    assert [(record.offset, record.value) for record in records] == list(enumerate(values))[4100:]


@pytest.mark.parametrize("magic", [1, 2])
def test_a_wrong_checksum_is_raised_after_the_records_before_it(magic):
    part = fetch(built(0, [b"a", b"b"], magic) + built(2, [b"good"], magic).replace(b"good", b"evil"))
    assert [(record.offset, record.value) for record in part.take(9)] == [(0, b"a"), (1, b"b")]
    with pytest.raises(CorruptRecordError):
        part.take(9)
    assert part.next_fetch_offset == 2


def test_transaction_markers_and_aborted_messages_are_left_out(broker):
    kafka = Kafka(bootstrap_servers=broker.address, topic=uuid.uuid4().hex)
    broker.create_topic(kafka.topic)
    with closing(KafkaProducer(bootstrap_servers=broker.address, transactional_id=kafka.topic)) as producer:
        producer.init_transactions()
        for value, end in ((b"aborted", producer.abort_transaction), (b"kept", producer.commit_transaction)):
            producer.begin_transaction()
            producer.send(kafka.topic, value).get(30)
            end()
    place = TopicPartition(kafka.topic, 0)
    with closing(client.consumer(kafka)) as consumer:
        consumer.assign([place])
        consumer.seek(place, 0)
        assert [record.value for record in topics.read_until(consumer, place, 4)] == [b"kept"]


@pytest.mark.parametrize("codec", CODECS)
def test_a_damaged_batch_gives_empty_messages_and_does_not_block(codec):
    records = unpacked(batch(codec, [b"a", b"b"], payload=b"\x08 not records"), MIB)
    assert [(record.offset, record.value) for record in records] == [(0, b""), (1, b"")]


def test_a_bare_snappy_block_is_read_unless_it_is_huge():
    def values(size):
        fields = b"\0\0\0" + varint(-1) + varint(size) + bytes(size) + b"\0"
        payload = snappy.compress(varint(len(fields)) + fields)
        return [record.value for record in unpacked(batch("snappy", [b""], payload), 64 * MIB)]

    assert values(3) == [bytes(3)]
    assert [type(value) for value in values(33 * MIB)] == [fetcher.Oversize]


@pytest.mark.parametrize(
    ("form", "count", "reason"),
    [("block", 200_000, "wrong_rate"), ("batch", 60_000, "wrong_rate"), ("batch", 200_000, "too_large")],
)
def test_a_message_of_timestamps_far_apart_is_refused(broker, tmp_path, form, count, reason):
    times = list(range(1_772_352_000, 1_772_352_000 + count))
    block = {"source": "elm", "time": times, "va_mag": [7967] * len(times)}
    sparse = block if form == "block" else [{"time": time, "va_mag": 7967} for time in times]
    with Site(tmp_path, broker, learning={"enabled": False}) as site:
        feed = Feed(site)
        with (
            feed.bounded(),
            closing(KafkaProducer(bootstrap_servers=broker.address, max_request_size=2**24)) as sender,
        ):
            sender.send(site.settings.kafka.topic, json.dumps(sparse).encode(), b"elm").get(30)
            feed.send(batch("lz4", [feed.good()]), refused=reason == "too_large")
        assert feed.daemon.metric("gridcls_data_problems_total", reason=reason) == 1


def test_twenty_thousand_names_that_are_used_once_take_little(broker, tmp_path):
    with Site(tmp_path, broker, learning={"enabled": False}, kafka={"checkpoint_interval_s": 15}) as site:
        feed = Feed(site)
        (block,) = Fleet(sources=1, interval_s=None).blocks(1)
        (message,) = encode(block, site.settings, "block")
        names = [message.replace(block.source.encode(), b"once-%d" % number) for number in range(20_000)]
        with feed.bounded(cpu_cap_s=15):  # these are 90 MB of real work, which a slow machine stretches
            feed.send(*(batch("lz4", names[first : first + 1000]) for first in range(0, 20_000, 1000)))
            site.wait_for(lambda: feed.daemon.metric("gridcls_worker_sources") == 20_001, "the names")
        site.wait_for(lambda: site.value("SELECT count(*) FROM sources WHERE samples") > 500, "their silence")
        committed(site, 20_010)
        print(peak_mb := (kilobytes(feed.daemon.process.pid, "VmHWM") - feed.idle_kb) / 1000)
        assert peak_mb < 200
