"""Probes a topic. It joins no group, and so commits nothing."""

import contextlib
import time
from collections.abc import Mapping as Partitions
from collections.abc import Sequence
from typing import Any

import numpy as np
from kafka import TopicPartition
from kafka.errors import KafkaError

from gridcls.config.kafka import Kafka
from gridcls.config.roles import Kind
from gridcls.config.settings import Settings
from gridcls.errors import UserError
from gridcls.probe import c37118
from gridcls.probe.channels import examine
from gridcls.probe.findings import Findings, Options
from gridcls.probe.message_layout import Layout, find_layout
from gridcls.probe.survey import Survey
from gridcls.readers.files.rate_matching import stamps_problem
from gridcls.readers.files.table_columns import listed
from gridcls.readers.messages.decoder import Decoder
from gridcls.readers.messages.parsed import KafkaRecord
from gridcls.signals.sample_rates import Rate, measure, shares_stamps
from gridcls.signals.samples import SECOND, Block
from gridcls.stream.kafka.client import consumer
from gridcls.stream.kafka.fetcher import Oversize

MAX_MESSAGES = 60_000
MAX_BYTES = 32 * 2**20
WAIT_S = 10.0
_SLOWEST_WAVEFORM_HZ = 240
_ENOUGH = 300  # messages; with fewer, it listens a little for more


def newest_messages(kafka: Kafka) -> dict[int, list[KafkaRecord]]:
    """A stretch from the end of each partition."""
    try:
        with contextlib.closing(consumer(kafka)) as client:
            if kafka.topic not in (topics := client.topics()):
                raise UserError(
                    f"There is no topic {kafka.topic} at {kafka.bootstrap_servers}, or this user may not "
                    f"read it. The topics are: {listed(sorted(topics)) or 'none'}."
                )
            partitions = [TopicPartition(kafka.topic, n) for n in client.partitions_for_topic(kafka.topic)]
            return _read_ends(client, partitions)
    except KafkaError as error:
        raise UserError(f"Cannot read {kafka.topic}: {error!r}. Check this user's rights.") from None


def _read_ends(client: Any, partitions: list[TopicPartition]) -> dict[int, list[KafkaRecord]]:
    client.assign(partitions)
    first, end = client.beginning_offsets(partitions), client.end_offsets(partitions)
    for partition in partitions:
        client.seek(partition, max(first[partition], end[partition] - MAX_MESSAGES // len(partitions)))
    taken: dict[int, list[KafkaRecord]] = {}
    count = size = 0
    deadline = time.monotonic() + WAIT_S
    while time.monotonic() < deadline and count < MAX_MESSAGES and size < MAX_BYTES:
        polled = client.poll(timeout_ms=1000)
        for partition, records in polled.items():
            taken.setdefault(partition.partition, []).extend(records)
            count += len(records)
            size += sum(_held_bytes(record) for record in records)
        caught_up = all(client.position(partition) >= end[partition] for partition in partitions)
        if caught_up and (count >= _ENOUGH or (count and not polled)):
            break
    if not count:
        raise UserError(
            f"{partitions[0].topic} is empty, and nothing came in {WAIT_S:g} s. Start the producer, "
            "or run `gridcls init` on a file with --bootstrap and --topic."
        )
    if all(isinstance(record.value, Oversize) for records in taken.values() for record in records):
        raise UserError(
            f"All {count} messages read from {partitions[0].topic} are too large once decompressed. "
            "Have the producer send smaller ones."
        )
    return taken


def _held_bytes(record: Any) -> int:
    value = 0 if isinstance(record.value, Oversize) else len(record.value or b"")
    return len(record.key or b"") + value + sum(len(name) + len(own or b"") for name, own in record.headers)


def probe_messages(partitions: Partitions[int, Sequence[KafkaRecord]], options: Options) -> Findings:
    records = [record for partition in partitions.values() for record in partition]
    findings = Findings(dict(options.input))
    findings.found.append(
        f"{len(records):,} messages of {records[0].topic}, from {len(partitions)} partitions"
    )
    others = c37118.without_frames(records, findings, options)
    layout = find_layout(others, findings, options.avro) if others else Layout(c37118.NAMES)
    block_hz = None if layout.block_rate_hz is None else options.rate_hz or layout.block_rate_hz
    if block_hz == 0:
        raise UserError("One message of arrays does not show the sample rate. Give it with --rate.")

    findings.rates_are_unstated = block_hz is not None

    def read(settings: Settings, _: int | None) -> Survey:
        # Arrays with no rate are of the kind that theirs suits.
        update: dict[str, Any]
        kind: Kind = "waveform" if block_hz and block_hz >= _SLOWEST_WAVEFORM_HZ else "phasor"
        rate = {"sample_rate_hz": block_hz} if block_hz else {}
        if kind in settings.signals:
            update = {"signals": settings.signals | {kind: settings.signals[kind].model_copy(update=rate)}}
        elif settings.signal.kind != "waveform" or kind == "waveform":
            update = {"signal": settings.signal.model_copy(update=rate)}
        else:
            update = {}
        settings = settings.model_copy(update=update | {"avro": options.avro})
        survey, first = Survey(whole=False), ""
        for number, partition in partitions.items():
            decoder = Decoder(settings)
            decoder.c37118.quiet = True
            decoded = decoder.decode(partition, str(number))
            for block in decoded.blocks + decoder.pending():
                block.channels = block.channels or tuple(settings.signal.channels)
                survey.add(block, _stated_rate(block, block_hz))
            for failure in decoded.failures:
                survey.rejected[failure.reason] += 1
                first = first or f"at offset {failure.offset} of partition {number}, {failure.detail}"
        if not survey.parts:
            raise UserError(f"No message can be read: {first}.")
        return survey

    examine(findings, [layout.names] + [c37118.NAMES] * (0 < len(others) < len(records)), options, read)
    _refuse_split_sources(findings.survey, records)
    _refuse_coarse_stamps(findings, layout.telegraf)
    return findings


def _stated_rate(block: Block, block_hz: float | None) -> Rate | None:
    """Arrays with no rate are timed at `block_hz` until their starts have shown their own."""
    if block.rate_hz or not block_hz:
        return Rate(block.rate_hz) if block.rate_hz else None
    measured = measure(block.time_ns[len(block.time_ns) // 2 :])
    return Rate(measured.roundest if measured and not measured.allows(block_hz) else block_hz)


def _refuse_split_sources(survey: Survey, records: list[KafkaRecord]) -> None:
    homes: dict[str, list[str]] = {}
    for partition, source in survey.parts:
        homes.setdefault(source, []).append(partition)
    for source, partitions in homes.items():
        if len(partitions) > 1:
            cause = "are keyed by something else" if all(record.key for record in records) else "have no key"
            raise UserError(
                f"The source {source!r} is split over partitions {', '.join(sorted(partitions, key=int))}, "
                f"because its messages {cause}, so no worker would see all its samples. Key each message by "
                "its source (routing_tag in Telegraf), or use a topic with one partition."
            )


def _refuse_coarse_stamps(findings: Findings, telegraf: bool) -> None:
    block = max(findings.signals[0].survey.series, key=lambda block: len(block.time_ns))
    if not (block.time_ns % SECOND).any() and shares_stamps(block.time_ns, block.values):
        count = np.unique(block.time_ns, return_counts=True)[1].max()
        remedy = 'json_timestamp_units = "1ns" in the Kafka output'
        raise UserError(
            f"The times are whole seconds, so {count} samples of {block.source!r} share each. "
            + (
                f"That is Telegraf's default: set {remedy}."
                if telegraf
                else f'Send fractions of a second (in Telegraf, precision = "1ns", and for JSON {remedy}).'
            )
        )
    if problem := stamps_problem(block):
        raise UserError(f"In the topic, {problem}.")
