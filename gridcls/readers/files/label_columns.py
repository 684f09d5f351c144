"""Which columns of a label file or an outage log hold its sources, times and labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gridcls.readers.files.header_rows import is_data
from gridcls.readers.names import SOURCES, find, split_unit, unguarded

_SOURCES = (*SOURCES, "substation", "substationname", "substationid", "sub")
_STARTS = ("start", "starttime", "begin", "from", "onset", "time", "timestamp", "datetime")
_ENDS = ("end", "endtime", "stop", "to", "until")
_LABELS = ("label", "class", "cause", "type", "eventtype", "reason", "category", "faulttype")
NAMES = (*_SOURCES, *_STARTS, *_ENDS, *_LABELS, "date")

_START_WORDS = {"start", "started", "begin", "began", "from", "onset", "off", "out", "trip", "tripped"}
_END_WORDS = {"end", "ended", "stop", "to", "until", "on", "restored", "restore", "restoration", "cleared"}
_TIME_WORDS = {"date", "day", "time", "hour", "timestamp", "datetime", "occurred"}
_OTHER_WORDS = {"duration", "total", "elapsed", "reported", "created", "updated", "modified", "logged"}
CLOCK = re.compile(r"\d\d?:\d\d")  # anywhere in a cell; at its start, the cell has no date
_MIDNIGHT = re.compile(r"[ T]0?0:00(:00)?$")  # a spreadsheet may write it after a date


@dataclass(frozen=True)
class Moment:
    """The column of a start or an end, and where its date or time of day stands apart, that column too."""

    column: int
    other_half: int | None = None

    def text(self, cells: list[str]) -> str:
        own, other = cell(cells, self.column), cell(cells, self.other_half)
        one, two = _punctuated(own), _punctuated(other)
        date, time = (two, one) if CLOCK.match(one) else (one, two)
        date = _MIDNIGHT.sub("", date)
        return f"{date} {time}" if date and CLOCK.match(time) and not CLOCK.search(date) else own


@dataclass(frozen=True)
class LabelColumns:
    source: int | None
    start: Moment | None
    end: Moment | None
    label: int | None


def label_columns(headings: list[str], first_rows: Sequence[list[str]]) -> LabelColumns:
    """The usual names come first. Any other counts only if its cells look like times."""
    words = [_words(heading) for heading in headings]
    examples = [
        next(filter(None, (cell(row, at) for row in first_rows)), "")[:100] for at in range(len(headings))
    ]
    for at, own in enumerate(words):
        if own & ({"date", "day"} if len(examples[at]) == 8 else {"time", "hour"}):
            examples[at] = _punctuated(examples[at])
    timed = [
        at
        for at, text in enumerate(examples)
        if (is_data(text) and re.search(r"[-/:]|\..*\.", text)) or re.search(r"(?i)[a-z]{3}.* \d{4}$", text)
        if not words[at] & _OTHER_WORDS
    ]
    starts = [at for at in timed if words[at] & _START_WORDS]
    # `Occurred on` is a start, and `Time on` an end.
    ends = [at for at in timed if words[at] & _END_WORDS and at not in starts and "occurred" not in words[at]]
    plain = [at for at in timed if words[at] & _TIME_WORDS and at not in starts + ends]

    def moment(usual: int | None, own: list[int]) -> Moment | None:
        if (column := next(iter(own), None) if usual is None else usual) is None:
            return None
        if CLOCK.match(examples[column]):
            halves = [at for at in own if not CLOCK.match(examples[at])]
        else:
            halves = [at for at in own if CLOCK.match(examples[at])]
        return Moment(column, next(iter(halves), None))

    label = find(headings, *_LABELS)
    if label is None:
        causes = [at for at, own in enumerate(words) if own & {"cause", "reason"}]
        label = min(causes, key=lambda at: "code" in words[at], default=None)
    start = moment(find(headings, *_STARTS), starts + plain)
    return LabelColumns(find(headings, *_SOURCES), start, moment(find(headings, *_ENDS), ends), label)


def cell(cells: list[str], at: int | None) -> str:
    return unguarded(cells[at]) if at is not None and at < len(cells) else ""


def _punctuated(text: str) -> str:
    """Dispatchers write times as digits alone, and a spreadsheet drops their first zero.

    >>> _punctuated("20260314"), _punctuated("815"), _punctuated("081530")
    ('2026-03-14', '08:15', '08:15:30')
    """
    if date := re.fullmatch(r"((?:19|20)\d\d)([01]\d)([0-3]\d)", text):
        return "-".join(date.groups())
    clock = re.fullmatch(r"(\d\d?)([0-5]\d)([0-5]\d)?", text)
    return ":".join(part.zfill(2) for part in clock.groups() if part) if clock else text


def _words(heading: str) -> set[str]:
    return set(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", split_unit(heading)[0]).lower()))
