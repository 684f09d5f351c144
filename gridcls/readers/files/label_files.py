"""Label files and outage logs as spans. A row that cannot be read stops the whole import."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from gridcls.config.mapping import DateOrder, Input
from gridcls.errors import UserError
from gridcls.readers.files import workbook_format
from gridcls.readers.files.csv_format import CsvSheet
from gridcls.readers.files.label_columns import CLOCK, NAMES, LabelColumns, cell, label_columns
from gridcls.readers.files.table_columns import clock_for, listed
from gridcls.readers.names import Spellings, as_typed_loosely, shown, source_name
from gridcls.readers.timestamps import (
    SPREADSHEET_DAYS,
    AmbiguousDate,
    AmbiguousTime,
    BadTime,
    TimeParser,
    date_order,
)
from gridcls.signals.samples import SECOND, Span

# A label file is held whole.
MAX_ROWS, MAX_CHARACTERS = 100_000, 2**24
_DAY_NS = 86_400 * SECOND


class _Row(NamedTuple):
    line: int
    source: str
    start: str
    end: str
    label: str


def read_spans(
    path: Path,
    zone: str | None = None,
    order: DateOrder | None = None,
    encoding: str = "utf-8-sig",
) -> list[Span]:
    """Messages name the options as --time-zone, --date-order and --encoding."""
    _check(zone, order, encoding)
    sheets: list[CsvSheet] = (
        [*workbook_format.sheets(path, NAMES, units=False)]
        if path.suffix.lower() in workbook_format.SUFFIXES
        else [CsvSheet(path, encoding, "--encoding", NAMES, units=False)]
    )
    found = [(sheet, _columns(sheet)) for sheet in sheets]
    # A workbook may have a sheet for each month, and others with notes or totals.
    logs = [(sheet, columns) for sheet, columns in found if columns.start and columns.label is not None]
    if not logs:
        sheet, columns = max(found, key=lambda pair: pair[0].header.score)
        raise UserError(
            f"{path} has no {'label' if columns.start else 'start'} column, only {listed(sheet.headings)}. "
            "Use source,start,end,label."
        )
    tables, room = [], MAX_ROWS
    for sheet, columns in logs:
        tables.append(_rows(sheet, columns, room))
        room -= len(tables[-1])
    texts = (text for rows in tables for row in rows for text in (row.start, row.end))
    clock = TimeParser(zone=zone, order=order or date_order(texts))
    spans = [span for log, rows in zip(logs, tables, strict=True) for span in _spans(*log, rows, clock)]
    Spellings(path).note(span.source for span in spans)
    return _one_spelling(spans)


def _columns(sheet: CsvSheet) -> LabelColumns:
    return label_columns(sheet.headings, [cells for _, cells, _ in islice(sheet.rows(), 20)])


def _spans(sheet: CsvSheet, columns: LabelColumns, rows: list[_Row], clock: TimeParser) -> Iterator[Span]:
    start_clock, end_clock = (
        clock_for(sheet, moment.column, clock, "--time-zone") if moment else clock
        for moment in (columns.start, columns.end)
    )
    for row in rows:
        place = f"{sheet.path}, {sheet.place} {row.line}"
        start_ns = end_ns = _time(row.start, start_clock, f"{place}: the start")
        if CLOCK.match(row.end) and (time := CLOCK.search(row.start)):
            # A time of day alone is the next such after the start.
            end_ns = _time(row.start[: time.start()] + row.end, end_clock, f"{place}: the end")
            end_ns += _DAY_NS * (end_ns < start_ns - _DAY_NS // 24)
        elif row.end:
            end_ns = _time(row.end, end_clock, f"{place}: the end")
        if end_ns < start_ns:
            raise UserError(
                f"{place}: the end lies before the start, {shown(row.start)}. Correct one of them."
            )
        name = row.source and source_name(row.source)
        if name is None:
            raise UserError(f"{place}: the source has more than 200 characters.")
        if not row.label:
            raise UserError(f"{place}: the label is empty. Fill it in, or remove the row.")
        yield Span(name, start_ns, end_ns, row.label)


def parse_time(text: str, zone: str | None = None, order: DateOrder | None = None) -> int:
    """For a command's option."""
    _check(zone, order, "utf-8")
    try:
        return TimeParser(zone=zone, order=order).one(text)
    except BadTime as error:
        raise UserError(f"{shown(text)} {error}. Write it as ISO-8601, as in 2026-03-01T08:00:00Z.") from None


def _rows(sheet: CsvSheet, columns: LabelColumns, most: int) -> list[_Row]:
    rows: list[_Row] = []
    for line, cells, lines in sheet.rows():
        if len(rows) >= most or lines.characters > MAX_CHARACTERS:
            raise UserError(
                f"{sheet.path} has over {MAX_ROWS:,} rows or {MAX_CHARACTERS:,} characters. "
                "Split it into several files."
            )
        if len(cells) > len(sheet.headings) and not sheet.overhangs_harmlessly(cells):
            raise sheet.misfit(line, cells)
        start, end = (moment.text(cells) if moment else "" for moment in (columns.start, columns.end))
        rows.append(_Row(line, cell(cells, columns.source), start, end, cell(cells, columns.label)))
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
