"""Where the source, the time and the channels lie in a topic's messages."""

import contextlib
import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from gridcls.config.avro import Avro
from gridcls.config.mapping import Input
from gridcls.config.settings import Limits
from gridcls.errors import UserError
from gridcls.probe.findings import Findings, Names
from gridcls.probe.message_objects import plain_messages, schema_needed, unreadable
from gridcls.probe.series_tags import channel_tag, source_tag
from gridcls.readers.channel_roles import Channel, guess_circuits
from gridcls.readers.files.numbers import is_number
from gridcls.readers.files.table_columns import listed
from gridcls.readers.messages.arrow_framing import outline
from gridcls.readers.messages.avro_catalog import schema_id
from gridcls.readers.messages.json_paths import Path, join_path, look_up, split_path
from gridcls.readers.messages.json_rows import RATE_FIELD
from gridcls.readers.messages.line_protocol_format import with_plain_names
from gridcls.readers.messages.parsed import MARK, KafkaRecord
from gridcls.readers.messages.transcoder import LINE_PROTOCOL
from gridcls.readers.names import SOURCES, TAGS, TIMES, VALUES, find, shown, split_tag
from gridcls.readers.timestamps import BadTime, TimeParser
from gridcls.signals.sample_rates import measure
from gridcls.signals.samples import SECOND

_BATCHES = ("payload", "metrics", "samples", "frames", "records", "data")
_MESSAGES_FOR_FIELDS = 2000

Item = tuple[KafkaRecord, dict[str, Any], Any]  # a message, one of its samples, and the whole


@dataclass
class Layout:
    names: Names
    block_rate_hz: float | None = None  # for arrays, whose samples have no stamps of their own
    telegraf: bool = False
    form: str = "JSON"
    by_key: bool = False  # no field names the source


def find_layout(records: Sequence[KafkaRecord], findings: Findings, avro: Avro) -> Layout:
    """Adds to `findings.input` what differs from the native layout."""
    limits = Limits()
    records = [record for record in records if record.value and len(record.value) <= limits.message_bytes]
    (form, messages), schemas = plain_messages(records, avro), []
    for record in records:
        with contextlib.suppress(ValueError, struct.error, OSError, pa.ArrowException):
            if record.value.startswith(b"\xff"):
                schemas.append(outline(record.value).schema)
    if len(schemas) > len(messages):
        with contextlib.suppress(ValueError, OSError, pa.ArrowException):
            schema = pa.ipc.open_stream(Counter(schemas).most_common(1)[0][0]).schema
            return _arrow_layout(schema, records, findings)
    if not (items := _items(messages, findings)):
        raise unreadable(records, avro)
    layout = _json_layout(items, records, findings, form)
    layout.form, keys = form, [record.key for record in records]
    by_key = layout.by_key and not (avro.schemas or avro.registry_url)
    if by_key and sum(map(bool, map(schema_id, keys))) > len(keys) / 2:
        raise schema_needed("keys, which name the sources,", keys, avro)
    return layout


def _arrow_layout(schema: pa.Schema, records: Sequence[KafkaRecord], findings: Findings) -> Layout:
    findings.found.append("Arrow IPC streams")
    fields = {name: name for name in schema.names}
    taken = [_time(fields, findings), _source(fields, records, findings)]
    names = [column.name for column in schema if is_number(column.type) and column.name not in taken]
    return Layout(Names([Channel(name) for name in names], names))


def _items(messages: list[tuple[KafkaRecord, Any]], findings: Findings) -> list[Item]:
    def samples(node: Any) -> list[dict[str, Any]]:
        return [one for one in (node if isinstance(node, list) else [node]) if isinstance(one, dict)]

    holders = Counter(
        key
        for _, message in messages[:_MESSAGES_FOR_FIELDS]
        if isinstance(message, dict)
        for key, inner in message.items()
        if samples(inner) and (key == "payload" or (isinstance(inner, list) and key in _BATCHES))
    )
    batch = holders.most_common(1)[0][0] if holders else None
    if batch:
        findings.input["batch"] = batch
    return [
        (record, item, message)
        for record, message in messages
        for item in samples(look_up(message, (batch,), message) if batch else message)
    ]


def _json_layout(items: list[Item], records: Sequence[KafkaRecord], findings: Findings, form: str) -> Layout:
    spread = items[:: len(items) // _MESSAGES_FOR_FIELDS | 1]
    leaves = [leaf for _, item, _ in spread for leaf in _leaves(item, ())]
    if batch := findings.input.get("batch"):
        whole = [message for _, _, message in spread if isinstance(message, dict) and batch in message]
        leaves += [((k,), v) for one in whole for k, v in one.items() if isinstance(v, str | int | float)]
    fields = {join_path(path): path[-1] for path, _ in leaves}
    if "ts.origin" in fields:  # VILLASnode
        findings.input.setdefault("time", "ts.origin")
    time = _time(fields, findings)
    ours = {time, MARK, RATE_FIELD, "sequence", "seq"}
    numbers = {join_path(path): value for path, value in leaves if _is_numeric(value) and path[0] != "ts"}
    numbers = {path: value for path, value in numbers.items() if path not in ours}
    tag, value = _named({p: k for p, k in fields.items() if p not in numbers}, *TAGS), _named(fields, *VALUES)
    # From the start, and not spread, so that points of one time lie together.
    points = [item for _, item, _ in items[: 5 * _MESSAGES_FOR_FIELDS]] if form == LINE_PROTOCOL else []
    if points and (given := findings.input.get("source")):  # in any of its spellings
        fields |= {given: given} if given in with_plain_names(points[0], given) else {}
    if points and value:
        tag = channel_tag(points) or tag
    if (
        tag
        and value
        and not guess_circuits([Channel(fields[path]) for path in numbers], "phasor").roles.keys() - {"stat"}
    ):
        findings.found.append(f"{form}, one value a message, named by {shown(tag)}")
        return _tag_layout(items, records, fields, findings, tag, value, points)

    source = _source(fields, records, findings, source_tag(points, None) if points else None)
    numbers.pop(source or "", None)
    arrays = [path for path, value in numbers.items() if isinstance(value, list)]
    if arrays and time == "ts.origin":  # its one array is a sample's values
        numbers = {f"{path}.{at}": 0 for path in arrays for at in range(len(numbers[path]))}
        fields, arrays = {path: path.replace(".", "") for path in numbers}, []
    keys = Counter(fields[path] for path in numbers)
    paths = {fields[path] if keys[fields[path]] == 1 else path: path for path in numbers}
    for name, path in list(paths.items()):
        if "." in path and name != path and not guess_circuits([Channel(name)], "phasor").roles:
            paths[path if guess_circuits([Channel(path)], "phasor").roles else name] = paths.pop(name)
    shape = "arrays of samples" if arrays else "one sample an object"
    findings.found.append(f"{form}, {shape}" + (f", under {shown(batch)}" if batch else ""))
    layout = Layout(Names([Channel(name) for name in paths], list(paths), paths=paths), by_key=source is None)
    layout.telegraf = time == "timestamp" and any(path.startswith("fields.") for path in numbers)
    unstated = [
        item
        for item in (items if arrays else ())
        if _field(item, RATE_FIELD) is None and not isinstance(_field(item, time), list)
        if any(isinstance(_field(item, array), list) for array in arrays)
    ]
    if unstated:
        layout.block_rate_hz = _block_rate(unstated, source, time, arrays, findings)
    return layout


def _tag_layout(
    items: list[Item],
    records: Sequence[KafkaRecord],
    fields: dict[str, str],
    findings: Findings,
    tag: str,
    value: str,
    points: list[dict[str, Any]],
) -> Layout:
    findings.input |= {"tag": tag} | ({} if value == "value" else {"value": value})
    tags = [str(_field(item, tag)) for item in items]
    splits = {one: split_tag(one, Input().tag_pattern) for one in tags}
    likeliest = source_tag(points, tag) if points else None
    by_key = not any(splits.values()) and not _source(fields, records, findings, likeliest)
    time, latest = findings.input.get("time", "time"), dict[str, int]()
    for item, one in zip(items, tags, strict=True):
        if (time_ns := _stamp(item, time, findings)) is not None:
            source = (splits[one] or [""])[0]
            behind_s = (latest.get(source, time_ns) - time_ns) / SECOND
            if behind_s < 60:  # more is a wrong clock
                findings.lateness_s = max(findings.lateness_s, behind_s)
            if not 0 < behind_s < 60:
                latest[source] = time_ns
    names = list(dict.fromkeys(split[1] if split else one for one, split in splits.items()))
    return Layout(Names([Channel(name) for name in names], names), by_key=by_key)


def _block_rate(
    items: list[Item], source: str | None, time: str, arrays: list[str], findings: Findings
) -> float:
    """Of arrays that state no rate: from how far the time moves on from one message to the next."""
    starts: dict[tuple[str, int], list[int]] = {}
    for item in items:
        values = next(filter(None, (_field(item, array) for array in arrays)), None)
        time_ns = _stamp(item, time, findings)
        if isinstance(values, list) and values and time_ns is not None:
            name = str(_field(item, source) if source else item[0].key)
            starts.setdefault((name, len(values)), []).append(time_ns)
    for (_, length), times in sorted(starts.items(), key=lambda pair: -len(pair[1])):
        steps = np.diff(np.unique(times))
        # Repeating the steps gives even two messages enough stamps to measure.
        if len(steps) and (rate := measure(np.cumsum(np.tile(steps, 5 if len(steps) < 5 else 1)))):
            findings.guessed.append(
                "The rate assumes that each message goes on where the last ended (--rate)."
            )
            return type(rate)(rate.hz * length, rate.tolerance).roundest
    return 0.0


def _time(fields: dict[str, str], findings: Findings) -> str:
    time = _given("time", fields, findings) or _named(fields, *TIMES)
    time = time or next((path for path, key in fields.items() if "time" in key.lower()), None)
    if time is None:
        raise UserError(f"The messages have no time among {listed(list(fields))}. Name it with --time.")
    if time != "time":
        findings.input["time"] = time
    return time


def _source(
    fields: dict[str, str], records: Sequence[KafkaRecord], findings: Findings, likeliest: str | None = None
) -> str | None:
    source = _given("source", fields, findings) or likeliest or _named(fields, *SOURCES, "id")
    if source is None and sum(bool(record.key) for record in records) > len(records) / 2:
        findings.guessed.append("No field names the source, so the message's key does (--source).")
    elif source is None:
        findings.input["source_from"] = "topic"
        findings.guessed.append("No field or key names the source, so the topic is taken as one (--source).")
    elif source != "source":
        findings.input["source"] = source
        findings.guessed.append(f"The field {shown(source)} names the source (--source).")
    return source


def _given(option: str, fields: dict[str, str], findings: Findings) -> str | None:
    name: str | None = findings.input.get(option)
    if name is not None and name not in fields:
        raise UserError(
            f"The messages have no field {shown(name)}. Choose --{option} from {listed(list(fields))}."
        )
    return name


def _named(fields: dict[str, str], *wanted: str) -> str | None:
    at = find(list(fields.values()), *wanted)
    return None if at is None else list(fields)[at]


def _field(item: Item, name: str) -> Any:
    path = split_path(name)
    return look_up(item[1], path, look_up(item[2], path))


def _stamp(item: Item, time: str, findings: Findings) -> int | None:
    with contextlib.suppress(BadTime):
        return TimeParser(order=findings.input.get("date_order")).one(_field(item, time))
    return None


def _leaves(node: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if isinstance(node, dict):
        for key, inner in node.items():
            if key.isprintable():
                yield from _leaves(inner, (*path, key))
    elif isinstance(node, list) and node and isinstance(node[0], dict):
        for at, inner in enumerate(node[:64]):
            yield from _leaves(inner, (*path, str(at)))
    else:
        yield path, node


def _is_numeric(value: Any) -> bool:
    if isinstance(value, list):
        return any(type(one) in (int, float) for one in value)
    if isinstance(value, str) and "." in value:
        with contextlib.suppress(ValueError):
            value = float(value)
    return type(value) in (int, float)
