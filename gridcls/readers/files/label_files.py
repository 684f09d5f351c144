"""Label files and outage logs as spans. A row that cannot be read stops the whole import."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from gridcls.config.mapping import DateOrder, Input
from gridcls.errors import UserError
from gridcls.readers.files.csv_format import CsvSheet
from gridcls.readers.files.table_columns import clock_for, listed
from gridcls.readers.names import SOURCES, Spellings, as_typed_loosely, find, shown, source_name, unguarded
from gridcls.readers.timestamps import (
    SPREADSHEET_DAYS,
    AmbiguousDate,
    AmbiguousTime,
    BadTime,
    TimeParser,
    date_order,
)
from gridcls.signals.samples import Span

_STARTS = ("start", "starttime", "begin", "from", "onset", "time", "timestamp", "datetime")
_ENDS = ("end", "endtime", "stop", "to", "until")
_LABELS = ("label", "class", "cause", "type", "eventtype")
# A label file is held whole.
MAX_ROWS, MAX_CHARACTERS = 100_000, 2**24


def read_spans(
    path: Path,
    zone: str | None = None,
    order: DateOrder | None = None,
    encoding: str = "utf-8-sig",
) -> list[Span]:
    """Messages name the options as --time-zone, --date-order and --encoding."""
    _check(zone, order, encoding)
    sheet = CsvSheet(path, encoding, "--encoding", [*_STARTS, *_ENDS, *_LABELS], units=False)
    headings = sheet.headings
    source, start, end, label = (find(headings, *names) for names in (SOURCES, _STARTS, _ENDS, _LABELS))
    if start is None or label is None:
        missing = "start" if start is None else "label"
        raise UserError(
            f"{path} has no {missing} column, only {listed(headings)}. Use source,start,end,label."
        )
    rows = _rows(sheet, [at for at in (source, start, end, label) if at is not None])
    times = [at for at in (start, end) if at is not None]
    clock = TimeParser(zone=zone, order=order or date_order(cells[at] for _, cells in rows for at in times))
    clocks = {at: clock_for(sheet, at, clock, "--time-zone") for at in times}

    spans = []
    for line, cells in rows:
        place = f"{path}, line {line}"
        start_ns = end_ns = _time(cells[start], clocks[start], f"{place}: the start")
        if end is not None and cells[end]:
            end_ns = _time(cells[end], clocks[end], f"{place}: the end")
        if end_ns < start_ns:
            raise UserError(
                f"{place}: the end lies before the start, {shown(cells[start])}. Correct one of them."
            )
        name = "" if source is None or not cells[source] else source_name(cells[source])
        if name is None:
            raise UserError(f"{place}: the source has more than 200 characters.")
        if not cells[label]:
            raise UserError(f"{place}: the label is empty. Fill it in, or remove the row.")
        spans.append(Span(name, start_ns, end_ns, cells[label]))
    Spellings(path).note(span.source for span in spans)
    return _one_spelling(spans)


def parse_time(text: str, zone: str | None = None, order: DateOrder | None = None) -> int:
    """For a command's option."""
    _check(zone, order, "utf-8")
    try:
        return TimeParser(zone=zone, order=order).one(text)
    except BadTime as error:
        raise UserError(f"{shown(text)} {error}. Write it as ISO-8601, as in 2026-03-01T08:00:00Z.") from None


def _rows(sheet: CsvSheet, wanted: list[int]) -> list[tuple[int, dict[int, str]]]:
    """Each row's line, and its wanted cells by their position."""
    rows: list[tuple[int, dict[int, str]]] = []
    for line, cells, lines in sheet.rows():
        if len(rows) >= MAX_ROWS or lines.characters > MAX_CHARACTERS:
            raise UserError(
                f"{sheet.path} has over {MAX_ROWS:,} rows or {MAX_CHARACTERS:,} characters. "
                "Split it into several files."
            )
        if len(cells) > len(sheet.headings) and not sheet.overhangs_harmlessly(cells):
            raise sheet.misfit(line, cells)
        rows.append((line, {at: unguarded(cells[at]) if at < len(cells) else "" for at in wanted}))
    return rows


def _check(zone: str | None, order: DateOrder | None, encoding: str) -> None:
    try:
        Input(time_zone=zone, date_order=order, encoding=encoding)
    except ValidationError as error:
        problem = error.errors()[0]
        raise UserError(
            f"{shown(problem['input'])}: {problem['msg'].removeprefix('Value error, ')}."
        ) from None


def _time(text: str, clock: TimeParser, place: str) -> int:
    try:
        time_ns = clock.one(text)
    except AmbiguousDate as error:
        raise UserError(f"{place}, {shown(text)}, {error}. Give --date-order dmy or mdy.") from None
    except AmbiguousTime as error:
        raise UserError(f"{place}, {shown(text)}, {error}.") from None
    except BadTime as error:
        raise UserError(
            f"{place}, {shown(text)}, {error}. Write it as ISO-8601, or remove the row."
        ) from None
    if time_ns in SPREADSHEET_DAYS and ":" not in text:
        raise UserError(
            f"{place}, {shown(text)}, looks like a spreadsheet's count of days. Format it as a date."
        )
    return time_ns


def _one_spelling(spans: list[Span]) -> list[Span]:
    """`Sag` and `sag` are one class, under the spelling that the file uses most."""
    usual: dict[str, str] = {}
    for label, _ in Counter(span.label for span in spans).most_common():
        usual.setdefault(as_typed_loosely(label), label)
    return [replace(span, label=usual[as_typed_loosely(span.label)]) for span in spans]
