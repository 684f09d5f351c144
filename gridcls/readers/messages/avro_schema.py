"""One Avro schema, rewritten so that fastavro reads plain values with it, in bounded time and memory.

fastavro believes whatever a message claims: ten bytes can ask for 2**62 nulls, and a recursive type can
overflow the stack. So named types are written out, down to the nesting limit, and every array item that
can cost more than its bytes is counted while it is read. Both go through fastavro's hook for logical types.
"""

import io
import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import fastavro
import numpy as np
from fastavro.schema import SchemaParseException

from gridcls.readers.messages.json_paths import too_deep
from gridcls.readers.messages.parsed import Refused
from gridcls.readers.names import shown

MAX_SCHEMA_BYTES = 2**20
MAX_TYPES = 10_000  # once named types are written out
_MAX_JSON_DEPTH = 200
_NAME_BYTES_PER_OBJECT = 256
_PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")
_NAMED = ("record", "error", "enum", "fixed")
_TIME_UNITS = {"timestamp-millis": "ms", "timestamp-micros": "us", "timestamp-nanos": "ns"}
# What fastavro raises for bytes that do not fit their schema.
MISFIT = (EOFError, IndexError, ValueError, OverflowError, MemoryError)


def _then(value: Any, node: Any, _: Any) -> Any:
    return node["then"](value)


for _kind in (*_PRIMITIVES, *_NAMED, "array", "map"):
    fastavro.read.LOGICAL_READERS[f"{_kind}-gridcls"] = _then


class Allowance:
    """How many more objects one message may become."""

    def __init__(self, objects: int) -> None:
        self._most = self._left = objects

    def spend(self, objects: int) -> None:
        self._left -= objects
        if self._left < 0:
            raise Refused("too_large", f"it would become over {self._most} objects")


class Schema:
    def __init__(self, text: str | bytes, others: Sequence[str | bytes], nesting: int) -> None:
        """`others` define named types that it may use. Raises ValueError, with words for the user."""
        self._nesting, self._types, self._name_bytes = nesting, 0, 0
        self._allowance = Allowance(0)
        try:
            *_, own = documents = [_document(one) for one in (*others, text)]
            named = {name: node for document in documents for name, node in _definitions(document, "")}
            field = {"name": "value", "type": self._plain(own, "", named, (), False)}
            self._parsed = fastavro.parse_schema({"type": "record", "name": "message", "fields": [field]})
        except (LookupError, TypeError, AttributeError, UnicodeError, RecursionError, SchemaParseException):
            raise ValueError("it is not an Avro schema") from None

    @property
    def weight(self) -> int:
        """Its memory, in units of about 300 bytes."""
        return self._types + self._name_bytes // _NAME_BYTES_PER_OBJECT

    def read(self, stream: io.BytesIO, allowance: Allowance) -> Any:
        """The next datum. Raises Refused, or one of MISFIT."""
        self._allowance = allowance
        message: Any = fastavro.schemaless_reader(stream, self._parsed, None)
        return message["value"]

    def _plain(self, node: Any, space: str, named: dict[str, Any], above: tuple[str, ...], many: bool) -> Any:
        """`above` names the types around it, and `many` says that one of them is an array or a map."""
        self._types += 1
        if self.weight > MAX_TYPES:
            raise ValueError(f"it has over {MAX_TYPES} types, or very long names")
        if isinstance(node, list):
            if any(isinstance(branch, list) for branch in node):
                raise TypeError
            # A branch takes a byte of the message, so a null there needs no counting.
            return [one if one == "null" else self._plain(one, space, named, above, many) for one in node]
        node = {"type": node} if isinstance(node, str) else node
        kind, name = node["type"], ""
        if not isinstance(kind, str):
            return self._plain(kind, space, named, above, many)
        if kind in _NAMED:
            name = _full_name(node["name"], node.get("namespace", space))
        elif kind not in (*_PRIMITIVES, "array", "map"):
            if (name := _full_name(kind, space)) not in named and (name := kind) not in named:
                raise ValueError(f"it uses the type {shown(kind)}, which is defined nowhere")
            node = named[name]
        kind, space = node["type"], name.rpartition(".")[0] if name else space
        plain: dict[str, Any] = {"type": kind, "name": f"t{self._types}"} if name else {"type": kind}
        inner = partial(self._plain, space=space, named=named, above=(*above, name))
        names: list[str] = []
        if kind in ("record", "error", "array", "map") and (
            len(above) >= self._nesting or (name and name in above)
        ):
            return _followed_by({"type": "null"}, _refuse_depth)
        if kind in ("record", "error"):
            fields = [{"name": one["name"], "type": inner(one["type"], many=many)} for one in node["fields"]]
            plain["fields"], names = fields, [field["name"] for field in fields]
        elif kind in ("array", "map"):
            key = "items" if kind == "array" else "values"
            plain[key] = inner(node[key], many=True)
        elif kind == "enum":
            plain["symbols"] = names = list(node["symbols"])
        elif kind == "fixed":
            plain["size"] = node["size"]
            if type(node["size"]) is not int or node["size"] < 0:
                raise TypeError
        name_bytes = len(" ".join(names).encode()) + 8 * len(names)
        self._name_bytes += name_bytes
        convert = _conversion(node)
        if many and (convert or kind == "null" or kind not in _PRIMITIVES):
            written = max(map(len, names), default=0) if kind == "enum" else name_bytes
            convert = partial(self._count, 1 + written // _NAME_BYTES_PER_OBJECT, convert)
        if convert:
            return _followed_by(plain, convert)
        return kind if kind in _PRIMITIVES else plain

    def _count(self, objects: int, convert: Callable[[Any], Any] | None, value: Any) -> Any:
        self._allowance.spend(objects)
        return convert(value) if convert else value


def _document(text: str | bytes) -> Any:
    raw = text.encode(errors="replace") if isinstance(text, str) else text
    if len(raw) > MAX_SCHEMA_BYTES or too_deep([raw], _MAX_JSON_DEPTH):
        raise ValueError(f"it is over {MAX_SCHEMA_BYTES} bytes long, or {_MAX_JSON_DEPTH} levels deep")
    try:
        document = json.loads(raw)
    except ValueError:
        raise ValueError("it is not JSON") from None
    if isinstance(document, dict) and "type" not in document and isinstance(document.get("schema"), str):
        return _document(document["schema"])  # a registry's answer, saved as it came
    return document


def _full_name(name: str, space: str | None) -> str:
    return name if "." in name or not space else f"{space}.{name}"


def _definitions(node: Any, space: str) -> Iterator[tuple[str, Any]]:
    if isinstance(node, dict):
        if node["type"] in _NAMED:
            name = _full_name(node["name"], node.get("namespace", space))
            if len(name) > 1000:
                raise ValueError("it has a name of over 1000 characters")
            yield name, node
            space = name.rpartition(".")[0]
        fields = [field["type"] for field in node.get("fields", ())]
        node = [node["type"], node.get("items"), node.get("values"), *fields]
    for inner in node if isinstance(node, list) else ():
        yield from _definitions(inner, space)


def _followed_by(plain: dict[str, Any], then: Callable[[Any], Any]) -> dict[str, Any]:
    return plain | {"logicalType": "gridcls", "then": then}


def _refuse_depth(_: None) -> None:
    raise Refused("too_deep", "over limits.nesting, or a record within one of its own type")


def _conversion(node: dict[str, Any]) -> Callable[[Any], Any] | None:
    """Other logical types stay as they are stored."""
    logical, scale = str(node.get("logicalType")), node.get("scale", 0)
    if node["type"] == "long" and (unit := _TIME_UNITS.get(logical.removeprefix("local-"))):
        # As text, so that input.time_unit does not apply, and input.time_zone only to a local time.
        return partial(_time, unit, "" if logical.startswith("local-") else "Z")
    if logical == "decimal" and node["type"] in ("bytes", "fixed"):
        if type(scale) is not int or abs(scale) > 300:
            raise ValueError("it has a decimal whose scale is no whole number up to 300")
        return partial(_decimal, scale)
    return None


def _time(unit: Any, zone: str, ticks: int) -> str:
    return f"{np.datetime64(ticks, unit)}{zone}"


def _decimal(scale: int, digits: bytes) -> float | int | None:
    if not 0 < len(digits) <= 64:
        return None
    unscaled = int.from_bytes(digits, signed=True)
    # A whole number may be a source, or a time in nanoseconds, which a float would round.
    return unscaled if scale == 0 and len(digits) <= 8 else float(f"{unscaled}e{-scale}")
