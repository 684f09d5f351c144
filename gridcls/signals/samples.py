"""Samples and time spans as they pass between the parts. Times are nanoseconds since 1970, UTC."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]

SECOND = 1_000_000_000
NORMAL = "normal"
UNKNOWN = "unknown"


@dataclass(slots=True)
class Block:
    """Rows of one source, in the order that they arrived."""

    source: str
    time_ns: Ints  # (n,)
    values: Floats  # (n, channels); NaN where a value is missing
    origin: str = ""  # the file, or "topic/partition"
    first_offset: int = 0  # rows of the file, or Kafka offsets; both ends included
    last_offset: int = 0
    channels: tuple[str, ...] | None = None  # the roles of its columns, unless they are signal.channels
    # What its format says of the device, where it says anything.
    rate_hz: float | None = None
    nominal_hz: float | None = None  # the samples outrank it
    triggered: bool | None = None


@dataclass(frozen=True, slots=True)
class Span:
    """A named stretch of time at one source."""

    source: str
    start_ns: int
    end_ns: int
    label: str


def iso(time_ns: int) -> str:
    """ISO-8601 UTC, to the microsecond."""
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=(time_ns + 500) // 1000)
    return moment.isoformat(timespec="microseconds")


def stable_id(prefix: str, name: str, number: int) -> str:
    """The same for the same arguments on every host, and short enough to type."""
    return prefix + hashlib.blake2b(f"{number}:{name}".encode(), digest_size=7).hexdigest()
