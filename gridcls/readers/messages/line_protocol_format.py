"""Influx line protocol as plain objects, in the shape of Telegraf's JSON."""

from collections.abc import Iterator
from typing import Any

from line_protocol_parser import LineFormatError, parse_line

from gridcls.readers.messages.parsed import Refused
from gridcls.readers.names import shown

MAX_COMMAS = 2048  # the parser's time grows with the square of a line's tags


def is_line_protocol(value: bytes) -> bool:
    """Loosely, since a bad first line must not take the others with it."""
    return b"=" in value and not value[:64].lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"["))


def metrics(value: bytes, max_lines: int) -> Iterator[dict[str, Any] | Refused]:
    """A bad line comes as its refusal. As in InfluxDB, lines of one series and time are one point."""
    if value.count(b"\n") > max_lines:
        raise Refused("too_large", f"over {max_lines} lines in one message")
    points: dict[tuple[Any, ...], dict[str, Any]] = {}
    for number, line in enumerate(value.removeprefix(b"\xef\xbb\xbf").split(b"\n"), 1):
        if line.count(b",") > MAX_COMMAS:
            yield Refused("too_large", f"line {number} has over {MAX_COMMAS} tags and fields")
            continue
        try:
            # Given bytes, the parser crashes the process on a string field that is not UTF-8.
            point = parse_line(line.decode()) if line.strip() else None
        except (LineFormatError, ValueError):
            yield Refused("undecodable", f"line {number} is not line protocol: {shown(line)}")
            continue
        if point:
            series, fields = (point["measurement"], point["time"], *point["tags"].items()), point["fields"]
            if (earlier := points.setdefault(series, point)) is not point:
                if earlier["fields"].keys().isdisjoint(fields):
                    earlier["fields"] |= fields
                else:  # a repeat, or stamps too coarse, either of which has to be counted
                    points[(number,)] = point
    for one in points.values():
        yield {
            "name": one["measurement"],
            "tags": one["tags"],
            "fields": one["fields"],
            "timestamp": one["time"],
        }


def with_plain_names(metric: dict[str, Any], source: str) -> dict[str, Any]:
    """So that `station` and `tags.station` both name a tag, and native names need no mapping.

    Where `source` is `station+line`, that field is made of those tags.
    """
    plain: dict[str, Any] = metric | metric["tags"] | metric["fields"]
    plain["tags"], plain["fields"] = metric["tags"], metric["fields"]
    if metric["timestamp"] is not None:
        plain["time"] = metric["timestamp"]
    if "+" in source and all(type(plain.get(tag)) is str for tag in source.split("+")):
        plain[source] = ":".join([plain[tag] for tag in source.split("+")])
    return plain
