"""A table's times: from one column or two, in the file's order of day and month, and from its own origin."""

import logging
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridcls.errors import UserError
from gridcls.readers.files import table_columns, trigger_times
from gridcls.readers.files.csv_format import CsvSheet
from gridcls.readers.files.numbers import is_number, is_text
from gridcls.readers.files.sheets import Piece, Sheet
from gridcls.readers.names import shown
from gridcls.readers.timestamps import (
    BAD,
    EARLIEST_S,
    UNITS,
    AmbiguousDate,
    BadTime,
    TimeParser,
    date_order,
    needs_order,
)
from gridcls.signals.samples import SECOND, Ints

log = logging.getLogger(__name__)

_OPEN_HISTORIAN = re.compile(r"\[\d+\] \S+:")  # it writes the month first
_NO_OFFSET = r"(?i)[ T]\d\d?:\d\d(:\d\d([.,]\d+)?)?\s*([ap]m)?\s*$"
_NUMBER = r"(?i)^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$"
_ZONE_OPTION = "input.time_zone (--time-zone for init)"
_ORDER_REMEDY = 'Set input.date_order to "dmy" or "mdy" (--date-order for init)'


class TableTimes:
    def __init__(self, sheet: Sheet, keys: table_columns.Keys, clock: TimeParser) -> None:
        self._sheet, self._keys = sheet, keys
        self.clock = table_columns.clock_for(sheet, keys.time, clock, _ZONE_OPTION)
        self.order_is_assumed = self.are_local = self._begun = False
        self._origin_ns: int | None = None  # of times that count from a trigger or a start

    def read(self, piece: Piece, blank: np.ndarray) -> Ints:
        """BAD where a row has no time. `blank` marks the rows that need none."""
        column = piece.columns[self._keys.time]
        if self._keys.date is not None and not pa.types.is_timestamp(column.type):
            text = pc.utf8_trim_whitespace(column.cast(pa.string()))
            dates = pc.utf8_trim_whitespace(piece.columns[self._keys.date].cast(pa.string()))
            of_day = pc.match_substring_regex(text, r"^\d\d?:")
            column = pc.if_else(of_day, pc.binary_join_element_wise(dates, text, " "), text)
        if not self._begun:
            self._origin_ns = self._origin(piece, column)
            if is_text(column.type):
                self._find_date_order(column)
                self.are_local |= bool(pc.any(pc.match_substring_regex(column[:10], _NO_OFFSET)).as_py())
        try:
            times = self.clock.column(column) if self._origin_ns is None else self._counted(column)
        except BadTime as error:
            raise self._bad_time(piece, column, error) from None
        bad = (times == BAD) & ~blank
        if not self._begun and bad.sum() > (~blank).sum() / 2:
            first = int(np.argmax(bad))
            raise self._bad_time(replace(piece, rows=piece.rows[first:]), column[first:], None)
        self._begun = True
        return times

    def _offsets_ns(self, column: pa.Array) -> np.ndarray:
        """NaN for what is no number, or is large enough to count from 1970."""
        if is_text(column.type):
            text = pc.utf8_trim_whitespace(pc.utf8_normalize(column.cast(pa.string()), "NFKC"))
            text = pc.replace_substring(pc.replace_substring(text, ",", "."), "\u2212", "-")
            column = pc.if_else(pc.match_substring_regex(text, _NUMBER), text, None)
        elif not is_number(column.type):
            return np.full(len(column), np.nan)
        counts, unit = column.cast(pa.float64(), safe=False).to_numpy(False), UNITS[self.clock.unit or "s"]
        return np.where(np.abs(counts) < EARLIEST_S * SECOND / unit, counts, np.nan) * unit

    def _counted(self, column: pa.Array) -> Ints:
        offsets = self._offsets_ns(column)
        times = np.rint(np.nan_to_num(offsets)).astype(np.int64) + (self._origin_ns or 0)
        return np.where(np.isnan(offsets) | (times < 0), BAD, times)

    def _origin(self, piece: Piece, column: pa.Array) -> int | None:
        offsets = self._offsets_ns(column[:9])
        if np.isnan(offsets).mean() > 0.5:
            return None
        sheet, first = self._sheet, round(float(offsets[~np.isnan(offsets)][0]))
        header = sheet.header if isinstance(sheet, CsvSheet) else None
        title, early = header.title if header else [], first < 0 and np.nanmedian(offsets) != first
        trigger, start, bare = (trigger_times.stated_time(title, kind) for kind in ("trigger", "start", ""))
        if start and not (early and trigger):
            return self._stated(start) - min(first, 0)
        # A plain date, or one in the file's name, may only be that of the export.
        hinted = (early or (header and header.typed)) and (bare or trigger_times.time_in_name(sheet.path))
        if text := trigger or hinted:
            return self._stated(text)
        if not early:
            return None
        if trigger_times.has_a_time(title):
            raise UserError(
                f"{sheet.path}, {sheet.place} {piece.rows[0]}: {shown(column[0].as_py())} counts from a "
                "trigger whose time cannot be found. Put a line such as "
                "`Trigger time,2026-03-01 08:00:00.200` above the header."
            )
        log.warning("%s gives no time for its trigger, which is placed at 1970-01-02T00:00Z.", sheet.path)
        return 86_400 * SECOND

    def _stated(self, text: str) -> int:
        self.are_local = bool(re.search(_NO_OFFSET, text))
        self.clock = replace(self.clock, order=date_order([text]) or self.clock.order)
        try:
            return self.clock.one(text)
        except BadTime as error:
            remedy = _ORDER_REMEDY if isinstance(error, AmbiguousDate) else "Correct it"
            raise UserError(
                f"{self._sheet.path}: the times count from {shown(text)}, which {error}. {remedy}."
            ) from None

    def _find_date_order(self, column: pa.Array) -> None:
        """What the file's own dates show outranks the settings, which may have come from another file."""
        if not any(map(needs_order, column[:10].drop_null().to_pylist())):
            return
        order = date_order(_days(column)) or self.clock.order
        if not order:
            at = self._keys.time if self._keys.date is None else self._keys.date
            pieces = self._sheet.pieces([at], Counter())
            order = date_order(day for piece in pieces for day in _days(piece.columns[at]))
        if not order and any(_OPEN_HISTORIAN.match(heading) for heading in self._sheet.headings):
            order, self.order_is_assumed = "mdy", True
        self.clock = replace(self.clock, order=order)

    def _bad_time(self, piece: Piece, column: pa.Array, cause: BadTime | None) -> UserError:
        """Names the first row that fails as `cause` did, or else the first row."""
        row, value = 0, column[:1].cast(pa.string())[0].as_py()
        problem = str(cause or "is not a time between 1970 and 2200")
        for at, text in enumerate(column.to_pylist() if is_text(column.type) else ()):
            try:
                self.clock.one(text)
            except BadTime as error:
                if cause is None or type(error) is type(cause):
                    row, value, problem = at, text, str(error)
                    break
        remedy = "Write times as ISO-8601, or check input.time and input.time_unit"
        if isinstance(cause, AmbiguousDate):
            remedy = _ORDER_REMEDY
        elif cause:
            remedy = "Or export the times in UTC"
        place = f"{self._sheet.path}, {self._sheet.place} {piece.rows[row]}"
        return UserError(f"{place}: {shown(value)} {problem}. {remedy}.")


def _days(times: pa.Array) -> list[str]:
    days: list[str] = pc.utf8_slice_codeunits(times, 0, 11).drop_null().unique().to_pylist()
    return days
