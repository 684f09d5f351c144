"""The names of sources, columns and units, which people and programs spell in many ways."""

import logging
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

log = logging.getLogger(__name__)

MAX_SOURCE_LENGTH = 200

# The usual names of each column, the likeliest first, as `fold` leaves them.
TIMES = ("time", "timestamp", "ts", "datetime", "t", "timeutc", "utc", "epoch", "date", "eventtime")
# Headings that are only a unit, of times that count from a trigger.
ELAPSED = ("seconds", "milliseconds", "microseconds", "sec", "msec", "usec", "ms")
SOURCES = (
    "source",
    "sourceid",
    "pmuid",
    "pmu",
    "station",
    "stationname",
    "deviceid",
    "device",
    "idcode",
    "site",
    "meter",
    "meterid",
    "relay",
    "sensor",
    "sensorid",
)
TAGS = ("tag", "tagname", "pointtag", "point", "signal", "channel", "measurement", "variable", "name")
VALUES = ("value", "val", "reading")

_GUARDED = tuple(f"'{sign}" for sign in "=+-@\t\r")
_UNIT = re.compile(r"(?<=\S)\s*[\[(]([^\[\]()]{0,20})[\])]\s*$")
_PREFIXES = {"": 1.0, "k": 1e3, "K": 1e3, "M": 1e6, "m": 1e-3}
_ELECTRIC = re.compile(r"([kKMm]?)((?i:v|volts?|a|amps?|amperes?|hz))\s*(?i:rms)?")


def fold(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def as_typed_loosely(name: str) -> str:
    """The same for `Sag`, `sag` and `sag.`"""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


class Spellings:
    """Warns of sources that look like slips of the hand. They stay apart, since they may be meant."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._seen: dict[str, list[str]] = {}

    def note(self, names: Iterable[str]) -> None:
        for name in names if len(self._seen) < 10_000 else ():
            alike = self._seen.setdefault(as_typed_loosely(name), [name])
            if len(alike) == 1 and name != alike[0]:
                alike.append(name)
                log.warning("%s: %r and %r differ only in spelling, and are two sources", self._path, *alike)


def source_name(raw: object) -> str | None:
    """The name as it is stored, or None if it cannot be one."""
    try:
        if isinstance(raw, bytes):
            raw = raw.decode()
        elif isinstance(raw, int) and not isinstance(raw, bool):
            raw = str(raw)
        if not isinstance(raw, str):
            return None
        name = unicodedata.normalize("NFC", raw).strip().strip("\0").strip()
        name.encode()  # refuses half a surrogate pair, which JSON can spell
    except ValueError:
        return None
    return name if 0 < len(name) <= MAX_SOURCE_LENGTH else None


def unguarded(cell: str) -> str:
    """Without the apostrophe that an export puts before what a spreadsheet would take for a formula."""
    cell = unicodedata.normalize("NFC", cell).strip().strip("\0")
    return cell[1:].strip() if cell.startswith(_GUARDED) else cell


def split_unit(heading: str) -> tuple[str, str]:
    """
    >>> split_unit("L1-Mag [Vrms]")
    ('L1-Mag', 'Vrms')
    """
    unit = _UNIT.search(heading[-200:])
    return (heading[: -len(unit[0])], unit[1].strip()) if unit else (heading.strip(), "")


def read_unit(unit: str) -> tuple[str, float] | None:
    """What it measures (`v`, `i`, `hz` or `ang`), and its factor to volts, amperes, hertz or degrees."""
    unit = unit.strip()
    if unit == "°" or unit.lower() in ("deg", "degs", "degree", "degrees"):
        return "ang", 1.0
    if unit.lower() in ("rad", "rads", "radian", "radians"):
        return "ang", 180 / math.pi
    if found := _ELECTRIC.fullmatch(unit):
        return {"v": "v", "a": "i", "h": "hz"}[found[2][0].lower()], _PREFIXES[found[1]]
    return None


def split_tag(tag: str, pattern: str) -> tuple[str, str] | None:
    """The source and the channel in a tag such as `ELM:FREQ`."""
    found = re.search(pattern, tag) if len(tag) <= 2 * MAX_SOURCE_LENGTH else None
    return (
        (found["source"], found["channel"].strip())
        if found and found["source"] and found["channel"]
        else None
    )


def find(headings: Sequence[str], *wanted: str) -> int | None:
    """The position of the first of `wanted` that is there, however it is spelt."""
    folded = [fold(split_unit(heading)[0]) for heading in headings]
    for name in wanted:
        if name in headings:
            return headings.index(name)
        if fold(name) and fold(name) in folded:
            return folded.index(fold(name))
    return None


def shown(value: object) -> str:
    """A value from outside, short and safe to print."""
    text = repr(value[:60] if isinstance(value, str | bytes) else value)
    return text if len(text) <= 60 else text[:57] + "..."
