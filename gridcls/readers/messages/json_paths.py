"""Fields of JSON messages by their paths, and typed decoders that go straight to them."""

import re
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from gridcls.readers.messages.parsed import MARK

Path = tuple[str, ...]


def split_path(name: str) -> Path:
    """A dot steps into an object or a list. One that is part of a key has a backslash before it."""
    return tuple(key.replace("\\.", ".") for key in re.split(r"(?<!\\)\.", name))


def join_path(path: Path) -> str:
    return ".".join(key.replace(".", "\\.") for key in path)


def look_up(node: Any, path: Path, default: Any = None) -> Any:
    for key in path:
        if isinstance(node, dict) and key in node:
            node = node[key]
        elif isinstance(node, list) and key.isdecimal() and int(key) < len(node):
            node = node[int(key)]
        else:
            return default
    return node


Field = tuple[Path, Any, Any]  # with its type and its default
Typed = tuple[Callable[[bytes], Any], Callable[[Any], tuple[Any, ...]]]


def typed(fields: Sequence[Field], closed: bool = False, marked: bool = False) -> Typed | None:
    """A decoder for the fields, and a function from its result to their values.

    A `closed` one refuses any other field, but gridcls's own mark if `marked`.
    """
    found = record_type(fields, closed, marked)
    return found and (msgspec.json.Decoder(found[0]).decode, found[1])


def record_type(
    fields: Sequence[Field], closed: bool = False, marked: bool = False
) -> tuple[Any, Callable[[Any], tuple[Any, ...]]] | None:
    """None where the paths cannot be the fields of structs."""
    paths = [path for path, _, _ in fields]
    inner = {path[:length] for path in paths for length in range(1, len(path))}
    if len(set(paths)) < len(paths) or inner & set(paths):
        return None
    keys = dict.fromkeys(key for path in paths for key in path)
    attribute = {key: f"f{number}" for number, key in enumerate(keys)}

    def struct(members: Sequence[Field], **options: Any) -> Any:
        specs = []
        for key in dict.fromkeys(path[0] for path, _, _ in members):
            below = [(path[1:], kind, default) for path, kind, default in members if path[0] == key]
            rest, kind, default = below[0]
            if rest:
                kind = struct(below)
                default = kind()
            specs.append((attribute[key], kind, msgspec.field(default=default, name=key)))
        return msgspec.defstruct(
            "Message", specs, frozen=True, gc=False, forbid_unknown_fields=closed, **options
        )

    try:
        kind = struct(fields, tag_field=MARK, tag=1) if marked else struct(fields)
    except ValueError:  # a key with quotes or control characters
        return None
    if not inner:
        return kind, msgspec.structs.astuple
    return kind, attrgetter(*(".".join(attribute[key] for key in path) for path in paths))


def too_deep(values: Sequence[bytes], limit: int) -> list[int]:
    """The positions of the messages that nest deeper than `limit`."""
    if not values:
        return []
    # Counting brackets over the whole batch clears nearly every message at no cost to speak of.
    text = np.frombuffer(bytearray().join(values), np.uint8)
    text |= 0x20
    opening = np.packbits(np.equal(text, ord("{"), out=text.view(bool)))
    # By words of 64 bytes, so a message may be charged with a few of its neighbours' brackets.
    words = np.concatenate([np.zeros(8, np.uint8), opening, np.zeros(-len(opening) % 8, np.uint8)])
    before = np.bitwise_count(words.view(np.uint64)).cumsum(dtype=np.int64)
    edges = np.cumsum([0, *map(len, values)])
    counts = before[-(-edges[1:] // 64)] - before[edges[:-1] // 64]
    return [at for at in np.flatnonzero(counts > limit).tolist() if _depth(values[at]) > limit]


def _depth(value: bytes) -> int:
    text = np.frombuffer(value.replace(b"\\\\", b"").replace(b'\\"', b""), np.uint8)
    folded = text | 0x20  # makes [ and ] into { and }
    marks = text[(text == ord('"')) | (folded == ord("{")) | (folded == ord("}"))]
    quotes = marks == ord('"')
    brackets = marks[~quotes & ~np.logical_xor.accumulate(quotes)] | 0x20
    return int(np.cumsum(np.where(brackets == ord("{"), 1, -1)).max(initial=0))
