"""Times, as numbers and as text, in nanoseconds since 1970.

A value gives the same result alone as in a column, so that batching never changes a time.
"""

import contextlib
import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gridcls.config.mapping import DateOrder, TimeUnit
from gridcls.signals.samples import SECOND, Ints

BAD = -1  # stands for an unreadable time in a column
END_S = 7_258_118_400  # the year 2200
SPREADSHEET_DAYS = range(20_000 * SECOND, 80_000 * SECOND)  # the years 1954 to 2119, if misread as seconds
UNITS = {"s": SECOND, "ms": 1_000_000, "us": 1000, "ns": 1}

# Smaller numbers are seconds. The holes between the ranges catch digits such as 20260301080000.
EARLIEST_S = 100_000_000
_EPOCH = datetime(1970, 1, 1)
_UTC = pa.timestamp("ns", "UTC")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d*)?(e[+-]?\d+)?", re.I)
_CLOCK = re.compile(
    r"(?:(?<=\d)T|[ ,_]+)(?P<h>\d\d?):(?P<m>\d\d)(?::(?P<s>\d\d)(?:[.,](?P<f>\d+))?)?\s*(?P<half>[ap]m)?"
    r"\s*(?P<zone>Z|UTC|GMT)?\s*(?:(?P<sign>[+-])(?P<zh>\d\d?)(?::?(?P<zm>\d\d))?)?$",
    re.I,
)
_COMPACT = re.compile(r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)")
_SLASHED = re.compile(r"\s*(\d\d?)[/-](\d\d?)[/-](\d{4}|\d\d)(?!\d)")
_DATES = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y", "%d-%b-%Y", "%d-%b-%y"]
_DATES += ["%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%a, %d %b %Y"]


class BadTime(ValueError):
    """The value is no time between 1970 and 2200."""


class AmbiguousTime(BadTime):
    """The value could be either of two times. The message says what settles it."""


class AmbiguousDate(AmbiguousTime):
    """The day and the month could be either way round."""


@dataclass(frozen=True)
class TimeParser:
    """What is needed to read times that do not explain themselves."""

    unit: TimeUnit | None = None
    zone: str | None = None
    order: DateOrder | None = None

    def one(self, value: object) -> int:
        """Raises BadTime."""
        if isinstance(value, str):
            time_ns = self._text(value)
        elif isinstance(value, int | float) and not isinstance(value, bool):
            time_ns = self._number(value)
        else:
            time_ns = BAD
        if not 0 <= time_ns < END_S * SECOND:
            raise BadTime("is not a time between 1970 and 2200")
        return time_ns

    def many(self, values: list[Any]) -> Ints:
        """The times of JSON values, with BAD for those that cannot be read."""
        kinds = set(map(type, values))
        with contextlib.suppress(OverflowError, UnicodeError, pa.ArrowInvalid):
            if kinds == {int}:
                return self._numbers(np.array(values, np.int64))
            if kinds == {float} or (kinds == {int, float} and max(map(abs, values)) < 2**53):
                return self._numbers(np.array(values, np.float64))
            if kinds == {str}:
                return self._iso(pa.array(values, pa.string()))
        return self._each(values, strict=False)

    def column(self, column: pa.Array) -> Ints:
        """The times of a column, with BAD for those that cannot be read. Raises AmbiguousTime."""
        kind = column.type
        if pa.types.is_timestamp(kind):
            return self.ticks(column.view(pa.int64()).fill_null(BAD).to_numpy(), kind)
        if pa.types.is_integer(kind):
            return self._numbers(column.cast(pa.int64(), safe=False).fill_null(BAD).to_numpy())
        if pa.types.is_floating(kind):
            return self._numbers(column.cast(pa.float64()).fill_null(BAD).to_numpy())
        text = pc.utf8_trim_whitespace(column.cast(pa.string()))
        with contextlib.suppress(pa.ArrowInvalid):
            return self._iso(text)
        return self._each(text.to_pylist(), strict=True)

    def ticks(self, values: NDArray[Any], kind: pa.DataType) -> Ints:
        """As `column`, for the bare numbers of a column of timestamps, int64 or doubles."""
        if not pa.types.is_timestamp(kind):
            return self._numbers(values)
        times = TimeParser(kind.unit)._numbers(values)
        return times if kind.tz else self._from_local(times)

    def _each(self, values: list[Any], strict: bool) -> Ints:
        times = np.full(len(values), BAD)
        for row, value in enumerate(values):
            try:
                times[row] = self.one(value)
            except BadTime as error:
                if strict and isinstance(error, AmbiguousTime):
                    raise
        return times

    def _iso(self, text: pa.Array) -> Ints:
        """Arrow reads a column that is all ISO-8601 far faster than we can. It raises on any other."""
        # Arrow takes long to refuse a column, so let the first value choose.
        try:
            text[:1].cast(_UTC)
            kind = _UTC
        except pa.ArrowInvalid:
            kind = pa.timestamp("ns")
            text[:1].cast(kind)
            if self.zone:
                raise pa.ArrowInvalid("local times") from None
        return TimeParser("ns")._numbers(text.cast(kind).view(pa.int64()).fill_null(BAD).to_numpy())

    def _number(self, value: float) -> int:
        for unit, least, end in _ranges(self.unit):
            if least <= value < end:
                if isinstance(value, int):
                    return value * unit
                whole = math.floor(value)
                grain = 1000 if unit == SECOND and value >= EARLIEST_S else 1
                return whole * unit + round((value - whole) * unit / grain) * grain
        return BAD

    def _numbers(self, values: NDArray[Any]) -> Ints:
        low, high = (values.min().item(), values.max().item()) if len(values) else (BAD, BAD)
        ranges = [
            (unit, least, end) for unit, least, end in _ranges(self.unit) if not (high < least or low >= end)
        ]
        for unit, least, end in ranges:
            if values.dtype.kind == "i" and least <= low and high < end:
                return values.astype(np.int64, copy=False) * unit
        times = np.full(len(values), BAD)
        for unit, least, end in ranges:
            rows = (values >= least) & (values < end)
            chosen = values[rows]
            whole = chosen.astype(np.int64)
            times[rows] = whole * unit
            if values.dtype.kind == "f":
                # Float seconds since 1970 hold no more than microseconds.
                grain = np.where((chosen >= EARLIEST_S) & (unit == SECOND), 1000, 1)
                times[rows] += np.rint((chosen - whole) * unit / grain).astype(np.int64) * grain
        times[times >= END_S * SECOND] = BAD
        return times

    def _text(self, text: str) -> int:
        if len(text) > 80:
            return BAD
        text = unicodedata.normalize("NFKC", text).strip()
        if number := _NUMBER.fullmatch(text):
            whole = not (number[1] or number[2])
            return self._number(int(text) if whole else float(text.replace(",", ".")))
        clock = _CLOCK.search(text) or _CLOCK.search(text := _COMPACT.sub(r"\1-\2-\3T\4:\5:\6", text))
        if not clock:
            return self._dated(text)
        hour, minute, second = int(clock["h"]), int(clock["m"]), int(clock["s"] or 0)
        if hour > (12 if clock["half"] else 23) or minute > 59 or second > 59:
            return BAD
        if clock["half"]:
            hour = hour % 12 + (12 if clock["half"].lower() == "pm" else 0)
        seconds = _date(text[: clock.start()], self.order) + hour * 3600 + minute * 60 + second
        if clock["sign"]:
            offset = int(clock["zh"]) * 3600 + int(clock["zm"] or 0) * 60
            seconds += offset if clock["sign"] == "-" else -offset
        elif self.zone and not clock["zone"]:
            seconds -= _offset(self.zone, seconds // 60)
        return seconds * SECOND + int((clock["f"] or "")[:9].ljust(9, "0"))

    def _dated(self, text: str) -> int:
        """A bare date, or one of the shortened ISO-8601 forms that Arrow accepts in a column."""
        with contextlib.suppress(pa.ArrowInvalid, UnicodeError):
            return int(self._iso(pa.array([text], pa.string()))[0])
        seconds = _date(text, self.order)
        return (seconds - (_offset(self.zone, seconds // 60) if self.zone else 0)) * SECOND

    def _from_local(self, times: Ints) -> Ints:
        if not self.zone:
            return times
        minutes, rows = np.unique(times // (60 * SECOND), return_inverse=True)
        offsets = np.array([_offset(self.zone, int(minute)) for minute in minutes], np.int64)
        return np.where(times == BAD, BAD, np.maximum(times - offsets[rows] * SECOND, BAD))


def date_order(texts: Iterable[str]) -> DateOrder | None:
    """The order that the first date with a day above 12 shows."""
    for text in texts:
        if date := _SLASHED.match(text):
            first, second = int(date[1]), int(date[2])
            if min(first, second) <= 12 < max(first, second) <= 31:
                return "dmy" if first > 12 else "mdy"
    return None


def needs_order(text: str) -> bool:
    return bool(_SLASHED.match(text))


@lru_cache
def _ranges(unit: TimeUnit | None) -> list[tuple[int, int, int]]:
    """For each unit that a number may have: its nanoseconds, and the numbers that it covers."""
    return [
        (size, 0 if unit or size == SECOND else EARLIEST_S * SECOND // size, END_S * SECOND // size)
        for name, size in UNITS.items()
        if unit in (None, name)
    ]


@lru_cache(maxsize=1024)
def _date(text: str, order: DateOrder | None) -> int:
    """Seconds from 1970 to the start of the day."""
    spellings = _DATES
    if date := _SLASHED.fullmatch(text):
        shown = date_order([text])
        if shown and order and shown != order:
            raise AmbiguousDate(f"is not in the order {order}, as the other dates or the settings are")
        if not (shown or order) and int(date[1]) != int(date[2]):
            raise AmbiguousDate("could have the day or the month first")
        day_and_month = "%m/%d" if (shown or order) == "mdy" else "%d/%m"
        spellings = [day_and_month + ("/%Y" if len(date[3]) == 4 else "/%y")]
        text = text.replace("-", "/")
    for spelling in spellings:
        with contextlib.suppress(ValueError):
            return (datetime.strptime(text, spelling) - _EPOCH).days * 86_400
    raise BadTime("is not a time such as 2026-03-01T08:00:00.033Z")


@lru_cache(maxsize=4096)
def _offset(zone: str, local_minute: int) -> int:
    """Seconds east of UTC."""
    if not -1440 <= local_minute < END_S // 60:
        raise BadTime("is not a time between 1970 and 2200")
    local = (_EPOCH + timedelta(minutes=local_minute)).replace(tzinfo=ZoneInfo(zone))
    early, late = local.utcoffset(), local.replace(fold=1).utcoffset()
    assert early is not None and late is not None
    if early != late:
        happens = "happens twice" if early > late else "does not exist"
        raise AmbiguousTime(
            f"{happens} in {zone}, where the clocks change at about {local:%Y-%m-%d %H:%M}. "
            "Write it with its UTC offset"
        )
    return int(early.total_seconds())
