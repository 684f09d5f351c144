"""Where a table's times count from a trigger or a start, which its title or its name gives."""

import re
from collections.abc import Iterator
from pathlib import Path

from gridcls.readers.files.header_rows import is_data
from gridcls.readers.names import fold

_DATE = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](?:\d\d?|[a-z]{3,9})[-/. ]\d\d(?:\d\d)?(?![\d:])"
    r"|[a-z]{3,9} \d\d?,? \d{4}",
    re.I,
)
_CLOCK = re.compile(
    r"\d\d?:\d\d(:\d\d([.,]\d+)?)?(\s*[ap]m\b)?(\s*(Z\b|UTC|GMT))?(\s*[+-]\d\d?(:?\d\d)?)?", re.I
)
_IN_A_NAME = re.compile(r"(?<!\d)(\d{4})-?(\d\d)-?(\d\d)[T _-]?(\d\d)(\d\d)(\d\d)(?!\d)")
_WORDS = {"trigger": "trig|event|fault", "start": "start|first|begin"}
_BARE = ("date", "time", "datetime", "timestamp")


def stated_time(title: list[list[str]], kind: str) -> str | None:
    """The text of the `trigger` or `start` time. With `kind` empty, that of a plain `Date` and `Time`.

    >>> stated_time([["Trigger_Date", "2026/03/14"], ["Trigger_Time", "T 08:00:00.2"]], "trigger")
    '2026/03/14 08:00:00.2'
    """
    details = list(_details(title))
    bare = [value for name, value in details if name in _BARE]
    own = [value for name, value in details if re.search(_WORDS[kind], name)] if kind else bare
    date = next(filter(None, map(_DATE.search, own + bare)), None)
    clock = next(filter(None, map(_CLOCK.search, own)), None)
    return f"{date[0]} {clock[0]}" if date and clock else None


def has_a_time(title: list[list[str]]) -> bool:
    return any(_CLOCK.search(value) for _, value in _details(title))


def time_in_name(path: Path) -> str | None:
    found = _IN_A_NAME.search(path.name)
    return found and found.expand(r"\1-\2-\3 \4:\5:\6")


def _details(title: list[list[str]]) -> Iterator[tuple[str, str]]:
    """Names and values, which stand side by side or one above the other."""
    above: list[str] = []
    for row in title:
        cells = [cell[:200] for cell in row[:50] if cell]
        if len(cells) == len(above) and cells and (is_data(cells[0]) or sum(map(is_data, cells)) > 1):
            yield from zip(map(fold, above), cells, strict=True)
        else:
            for at, cell in enumerate(cells):
                if (name := re.match(r"[^\d:=]+", cell)) and not is_data(name[0]):
                    yield fold(name[0]), " ".join([cell[name.end() :], *cells[at + 1 : at + 3]])
        above = [] if any(map(is_data, cells)) else cells
