"""The configuration part of a COMTRADE record (IEEE C37.111). A refusal quotes the line at fault."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import TypeVar

from gridcls.errors import UserError
from gridcls.readers.channel_names import Channel

T = TypeVar("T")

MAX_ANALOG_CHANNELS, MAX_RATES = 2048, 100
FORMS = ("ASCII", "BINARY", "BINARY32", "FLOAT32")
_YEAR = re.compile(r"199\d|20\d\d|")
_MOMENT = re.compile(r"(\d{1,4})[/.-](\d\d?)[/.-](\d{1,4}),(\d\d?):(\d\d?):(\d\d?)(?:[.,](\d*))?,*", re.A)
_UTC_OFFSET = re.compile(r"([+-]?)(\d\d?)(?:h(\d\d))?", re.I | re.A)


@dataclass(frozen=True)
class Analog:
    """Its value is `gain` times the stored number, plus `offset`."""

    channel: Channel
    gain: float
    offset: float
    lowest: float  # of the stored numbers; NaN where it is not stated
    highest: float
    to_primary: float


@dataclass(frozen=True)
class Header:
    station: str
    device: str
    revision: int
    analog: list[Analog]
    status: list[Channel]
    nominal_hz: float | None
    sections: list[tuple[float, int]]  # each one's rate and its last sample's number
    sections_line: str  # where the last of them is, and what it says
    stamped: bool  # whether the timestamps give the times, in place of the rates
    start: datetime
    start_line: str
    form: str
    tick_s: float  # the unit of the timestamps
    utc_offset_s: int | None


class _Lines:
    def __init__(self, path: Path, text: str, before: int) -> None:
        self._path, self._before = path, before
        self._lines = re.split(r"\r\n?|\n", text.rstrip("\x1a\0 \r\n"))
        self._read = next((at for at, line in enumerate(self._lines) if line.strip()), 0)

    @property
    def left(self) -> int:
        return len(self._lines) - self._read

    @property
    def place(self) -> str:
        return f"{self._path}, line {self._before + self._read}, {self._lines[self._read - 1][:120]!r}"

    def take(self, what: str, parse: Callable[[list[str]], T]) -> T:
        if not self.left:
            raise UserError(f"{self.place}: the COMTRADE header ends here, before {what}. Export it again.")
        self._read += 1
        try:
            return parse([cell.strip(" \t\0") for cell in self._lines[self._read - 1].split(",")])
        except (ValueError, IndexError, OverflowError):
            raise self.refusal(f"COMTRADE has {what} here") from None

    def refusal(self, problem: str) -> UserError:
        return UserError(f"{self.place}: {problem}. Correct that line, or export the record again.")


def read_header(path: Path, text: str, lines_before: int = 0) -> Header:
    lines = _Lines(path, text, lines_before)
    station, device, revision = lines.take("the station, device and revision year", _identity)
    analogs, statuses = lines.take("the counts of channels, such as 8,6A,2D,", _counts)
    if min(analogs, statuses) < 0 or analogs + statuses >= lines.left:
        raise lines.refusal("it counts more channels than it describes")
    if analogs > MAX_ANALOG_CHANNELS:
        raise lines.refusal(f"it has over {MAX_ANALOG_CHANNELS:,} analog channels")
    analog = [
        lines.take("an analog channel (number, name, phase, circuit, unit, multiplier, offset, ...)", _analog)
        for _ in range(analogs)
    ]
    status = [lines.take("a status channel (number, name, ...)", _status) for _ in range(statuses)]
    nominal_hz = lines.take("the line frequency", lambda cells: float("".join(_single(cells)) or 0))
    rates = lines.take("the count of rates", lambda cells: int(_single(cells)[0]))
    if not 0 <= rates <= MAX_RATES:
        raise lines.refusal(f"its count of rates is not between 0 and {MAX_RATES}")
    sections = []
    for _ in range(max(rates, 1)):
        sections.append(lines.take("a rate and its last sample", lambda one: (float(one[0]), int(one[1]))))
        if not (sections[-1][0] == 0 or 1e-6 <= sections[-1][0] <= 1e9) or not 0 <= sections[-1][1] < 2**62:
            raise lines.refusal(
                "a rate is not a number that a recorder could have, or its last sample is not"
            )
    sections_line = lines.place
    order = "mm/dd/yy" if revision < 1997 else "dd/mm/yyyy"
    start, digits = lines.take(f"the start, as {order},hh:mm:ss,", lambda cells: _moment(cells, revision))
    start_line = lines.place
    trigger = lines.take("the time of the trigger", ",".join)
    form = lines.take(f"one of {', '.join(FORMS)}", lambda cells: FORMS[FORMS.index(cells[0].upper())])
    multiplier = (
        lines.take("the time multiplier", lambda cells: _finite(cells[0] or "1")) if lines.left else 1
    )
    code = (
        lines.left and revision >= 2013 and _UTC_OFFSET.fullmatch(lines.take("a time code", lambda c: c[0]))
    )
    tick_s = (multiplier or 1) * (1e-9 if digits > 6 or re.search(r"\.\d{7}", trigger) else 1e-6)
    return Header(
        *(station, device, revision, analog, status),
        nominal_hz=nominal_hz if 1 <= nominal_hz <= 1000 else None,
        sections=sections,
        sections_line=sections_line,
        stamped=not rates or any(rate_hz == 0 for rate_hz, _ in sections),
        start=start,
        start_line=start_line,
        form=form,
        tick_s=tick_s,
        utc_offset_s=int(f"{code[1]}1") * (int(code[2]) * 3600 + int(code[3] or 0) * 60) if code else None,
    )


def _identity(cells: list[str]) -> tuple[str, str, int]:
    """Without a year, or with an empty one, the revision is that of 1991."""
    while len(cells) > 3 and not cells[-1]:
        cells.pop()
    year = cells.pop() if len(cells) > 2 and _YEAR.fullmatch(cells[-1]) else ""
    *station, device = cells if cells[1:] else [*cells, ""]
    return ", ".join(station), device, int(year or 1991)


def _counts(cells: list[str]) -> tuple[int, int]:
    _, analog, status = cells[:3]
    return int(analog.rstrip("Aa")), int(status.rstrip("Dd") or 0)


def _analog(cells: list[str]) -> Analog:
    """Names may have commas in them, so the line is read from its end."""
    first = 5
    if len(cells) > 13 and cells[-1].upper() in ("P", "S"):
        first = len(cells) - 8
    elif len(cells) > 10 and not _is_number(cells[5]) and cells[-1].upper() not in ("P", "S"):
        first = len(cells) - 5
    (*named, unit), numbers = cells[1:first], [*cells[first:], *[""] * 8]
    if (first > 5 and _is_number(unit)) or any(numbers[8:]):
        raise ValueError  # decimal commas
    lowest, highest, primary, secondary = (float(x) if _is_number(x) else math.nan for x in numbers[3:7])
    secondary_side = numbers[7].upper() == "S" and primary > 0 and secondary > 0
    name, phase, circuit = _named(named)
    return Analog(
        Channel(name, unit, phase, circuit),
        *(_finite(numbers[0]), _finite(numbers[1] or "0"), lowest, highest),
        to_primary=primary / secondary if secondary_side else 1.0,
    )


def _status(cells: list[str]) -> Channel:
    name, phase, circuit = _named(cells[1:-1]) if len(cells) > 4 else (cells[1], "", "")
    return Channel(name, "", phase, circuit)


def _named(cells: list[str]) -> tuple[str, str, str]:
    """A name, a phase and a circuit. The phase is the last cell between them that is short enough for one."""
    at = next((at for at in range(len(cells) - 2, 0, -1) if len(cells[at]) <= 2), len(cells) - 2)
    return ", ".join(cells[:at]), cells[at], ", ".join(cells[at + 1 :])


def _moment(cells: list[str], revision: int) -> tuple[datetime, int]:
    """To the microsecond, with the number of decimals that it has."""
    if not (found := _MOMENT.fullmatch(",".join(cells).replace(" ", ""))):
        raise ValueError
    day, month, year, hour, minute, second = map(int, found.groups()[:6])
    if len(found[1]) == 4:
        year, day = day, year
    elif revision < 1997:
        day, month = month, day
    if len(found[1]) < 4 and len(found[3]) <= 2:
        year += 1900 if year >= 70 else 2000
    fraction = found[7] or ""
    within = timedelta(seconds=second, microseconds=int(fraction[:6].ljust(6, "0")))
    if second > 60:
        raise ValueError
    return datetime(year, month, day, hour, minute) + within, len(fraction)


def _single(cells: list[str]) -> list[str]:
    """A channel's line in this place means that the counts are wrong."""
    if any(cells[2:]):
        raise ValueError
    return cells[:1]


def _finite(cell: str) -> float:
    if not math.isfinite(number := float(cell)):
        raise ValueError
    return number


def _is_number(cell: str) -> bool:
    try:
        _finite(cell)
    except ValueError:
        return False
    return True
