"""Samples and time spans as they pass between the parts. Times are nanoseconds since 1970, UTC."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache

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

    def rows(self, index: slice | np.ndarray) -> "Block":
        return replace(self, time_ns=self.time_ns[index], values=self.values[index])


@dataclass(frozen=True, slots=True)
class Span:
    """A named stretch of time at one source."""

    source: str
    start_ns: int
    end_ns: int
    label: str


def in_roles(values: Floats, roles: tuple[str, ...], wanted: tuple[str, ...]) -> Floats:
    """The columns of `values`, whose roles are `roles`, as `wanted` has them. The rest are NaN."""
    if roles == wanted:
        return values
    to, origin = _shared(wanted, roles)
    arranged = np.full((len(values), len(wanted)), np.nan, np.float32)
    arranged[:, to] = values[:, origin]
    return arranged


def joined(blocks: Sequence[Block], roles: tuple[str, ...] | None = None) -> Block:
    """One source's blocks as one, in `roles`. Without those, all must have the same channels."""
    values = [in_roles(one.values, one.channels or roles, roles) if roles else one.values for one in blocks]
    whole = replace(
        blocks[0], time_ns=np.concatenate([one.time_ns for one in blocks]), values=np.concatenate(values)
    )
    whole.channels, whole.last_offset = roles or whole.channels, blocks[-1].last_offset
    return whole


@lru_cache(maxsize=1024)
def _shared(*lists: tuple[str, ...]) -> list[Ints]:
    shared = [role for role in lists[0] if role in lists[1]]
    return [np.array([roles.index(role) for role in shared], np.int64) for roles in lists]


def iso(time_ns: int) -> str:
    """ISO-8601 UTC, to the microsecond."""
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=(time_ns + 500) // 1000)
    return moment.isoformat(timespec="microseconds")


def stable_id(prefix: str, name: str, number: int) -> str:
    """The same for the same arguments on every host, and short enough to type."""
    return prefix + hashlib.blake2b(f"{number}:{name}".encode(), digest_size=7).hexdigest()
