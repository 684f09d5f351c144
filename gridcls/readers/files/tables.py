"""Tables, wide or long, as blocks with the file's own time stamps."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridcls.errors import UserError
from gridcls.readers.files import table_columns
from gridcls.readers.files.csv_format import CsvSheet
from gridcls.readers.files.long_form import Values, frames
from gridcls.readers.files.numbers import Numbers, is_number, is_text
from gridcls.readers.files.sheets import Piece, Sheet
from gridcls.readers.mapping import Mapping
from gridcls.readers.names import Spellings, shown, source_name, unguarded
from gridcls.readers.timestamps import BAD, AmbiguousDate, BadTime, date_order, needs_order
from gridcls.signals.samples import Block, Floats, Ints

_OPEN_HISTORIAN = re.compile(r"\[\d+\] \S+:")  # it writes the month first
_NO_OFFSET = r"(?i)[ T]\d\d?:\d\d(:\d\d([.,]\d+)?)?\s*([ap]m)?\s*$"
_KNOWN_TAGS = 50_000  # more are looked up again, so that memory stays bounded
_ZONE_OPTION = "input.time_zone (--time-zone for init)"


class Table:
    """Making one checks the headings, and reads no data."""

    def __init__(self, sheet: Sheet, mapping: Mapping, rejected: Counter[str]) -> None:
        self.sheet, self._mapping, self._rejected = sheet, mapping, rejected
        self.path = sheet.path
        self.keys = table_columns.keys(sheet, mapping)
        self._groups = table_columns.groups(sheet, mapping) if self.keys.tag is None else {}
        self.clock = table_columns.clock_for(sheet, self.keys.time, mapping.clock, _ZONE_OPTION)
        self.source_is_the_name = self.keys.source is None and None in self._groups
        self.order_is_assumed = self.has_local_times = self._timed = False
        self._spellings = Spellings(sheet.path)

    @property
    def channels(self) -> set[int]:
        """Those that its headings have. With one value a row, it may have any."""
        named = {channel for group in self._groups.values() for channel in group}
        return named or set(range(len(self._mapping.channels)))

    def blocks(self, progress: Callable[[float], None]) -> Iterator[Block]:
        if self.keys.tag is None:
            yield from self._wide(progress)
            return
        names: dict[str, int] = {}
        values = self._long(names, progress)
        for codes, times, cells, rows in frames(values, len(self._mapping.channels), self._rejected):
            yield from self._split(list(names), codes, times, cells, rows)

    def _wide(self, progress: Callable[[float], None]) -> Iterator[Block]:
        columns = sorted({at for group in self._groups.values() for at, _ in group.values()})
        numbers = Numbers(self.sheet, columns, self._mapping.input.decimal, self._rejected)
        for piece in self.sheet.pieces([*self.keys.columns, *columns], self._rejected):
            cells = numbers.read(piece)
            times = self._times(piece, blank=np.logical_and.reduce([empty for _, empty in cells.values()]))
            for source, group in self._groups.items():
                values = np.full((len(times), len(self._mapping.channels)), np.nan, np.float32)
                with np.errstate(over="ignore"):
                    for channel, (at, factor) in group.items():
                        values[:, channel] = self._mapping.scaled(cells[at][0], factor)
                keep = times != BAD
                if source is None:
                    names, codes = self._sources(piece)
                    self._count("bad_source", keep & (codes < 0))
                    keep &= codes >= 0
                else:
                    # Side by side, a source leaves its cells empty at the times of the others.
                    names, codes = [source], np.zeros(len(times), np.int64)
                    keep &= ~np.logical_and.reduce([cells[at][1] for at, _ in group.values()])
                yield from self._split(names, codes[keep], times[keep], values[keep], piece.rows[keep])
            progress(piece.done)

    def _long(self, names: dict[str, int], progress: Callable[[float], None]) -> Iterator[Values]:
        tag, value, found = self.keys.tag, self.keys.value, False
        assert tag is not None and value is not None
        numbers = Numbers(self.sheet, [value], self._mapping.input.decimal, self._rejected)
        known: dict[tuple[str, str | None], tuple[int, int, float]] = {}
        for piece in self.sheet.pieces([*self.keys.columns, tag, value], self._rejected):
            tags = piece.columns[tag].cast(pa.string()).fill_null("").to_pylist()
            sources, codes = self._sources(piece)
            or_none = [*sources, None]
            pairs = [(one, or_none[code]) for one, code in zip(tags, codes.tolist(), strict=True)]
            if len(known) > _KNOWN_TAGS:
                known.clear()
            for pair in dict.fromkeys(pairs):
                if pair not in known:
                    known[pair] = self._read_tag(*pair, names)
            source, channel, factor = np.array([known[pair] for pair in pairs]).T
            ours = channel >= 0
            # The values of other points need not be numbers.
            piece.columns[value] = pc.if_else(ours, piece.columns[value], None)
            cells, _ = numbers.read(piece)[value]
            times = self._times(piece, blank=~ours)
            self._count("bad_source", ours & (times != BAD) & (source < 0))
            keep = ours & (times != BAD) & (source >= 0)
            found |= bool(ours.any())
            cells = self._mapping.scaled(cells, factor)
            yield Values(times[keep], source[keep], channel[keep], cells[keep], piece.rows[keep])
            progress(piece.done)
        if known and not found:
            raise table_columns.no_channels(self.sheet.path, [tag for tag, _ in known], self._mapping)

    def _read_tag(self, tag: str, source: str | None, names: dict[str, int]) -> tuple[int, int, float]:
        """The source's number, the channel and the factor. -1 stands for none."""
        source, name = table_columns.split_heading(tag, self._mapping.input) or (source, tag.strip())
        for channel, (_, factor) in self._mapping.match([name]).items():
            return -1 if source is None else names.setdefault(source, len(names)), channel, factor
        return -1, -1, 1.0

    def _sources(self, piece: Piece) -> tuple[list[str], Ints]:
        """The names, and for each row its position among them, or -1."""
        if self.keys.source is None:
            return [table_columns.file_source(self.sheet.path, self._mapping.input)], np.zeros_like(
                piece.rows
            )
        column = piece.columns[self.keys.source]
        if not (is_text(column.type) or is_number(column.type) or pa.types.is_binary(column.type)):
            raise UserError(f"{self.sheet.path}: the sources are {column.type}. Export them as text.")
        encoded = (column.cast(pa.string()) if is_number(column.type) else column).dictionary_encode()
        numbers: dict[str, int] = {}
        names = list(map(source_name, encoded.dictionary.to_pylist()))
        if isinstance(self.sheet, CsvSheet):
            names = [name and unguarded(name) for name in names]
        codes = [-1 if name is None else numbers.setdefault(name, len(numbers)) for name in names]
        self._spellings.note(numbers)
        return list(numbers), np.array([*codes, -1])[encoded.indices.fill_null(-1).to_numpy()]

    def _times(self, piece: Piece, blank: np.ndarray) -> Ints:
        """Counts the rows that have values but no time."""
        column = piece.columns[self.keys.time]
        if self.keys.date is not None and not pa.types.is_timestamp(column.type):
            text = pc.utf8_trim_whitespace(column.cast(pa.string()))
            dates = pc.utf8_trim_whitespace(piece.columns[self.keys.date].cast(pa.string()))
            of_day = pc.match_substring_regex(text, r"^\d\d?:")
            column = pc.if_else(of_day, pc.binary_join_element_wise(dates, text, " "), text)
        if not self._timed and is_text(column.type):
            self._find_date_order(column)
        try:
            times = self.clock.column(column)
        except BadTime as error:
            raise self._bad_time(piece, column, error) from None
        bad = (times == BAD) & ~blank
        if not self._timed and bad.sum() > (~blank).sum() / 2:
            first = int(np.argmax(bad))
            raise self._bad_time(replace(piece, rows=piece.rows[first:]), column[first:], None)
        if not self._timed and is_text(column.type):
            self.has_local_times = bool(pc.any(pc.match_substring_regex(column[:10], _NO_OFFSET)).as_py())
        self._timed = True
        self._count("bad_time", bad)
        return times

    def _find_date_order(self, column: pa.Array) -> None:
        """What the file's own dates show outranks the settings, which may have come from another file."""
        if not any(map(needs_order, column[:10].drop_null().to_pylist())):
            return
        order = date_order(_days(column)) or self.clock.order
        if not order:
            at = self.keys.time if self.keys.date is None else self.keys.date
            pieces = self.sheet.pieces([at], Counter())
            order = date_order(day for piece in pieces for day in _days(piece.columns[at]))
        if not order and any(_OPEN_HISTORIAN.match(heading) for heading in self.sheet.headings):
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
            remedy = 'Set input.date_order to "dmy" or "mdy" (--date-order for init)'
        elif cause:
            remedy = "Or export the times in UTC"
        place = f"{self.sheet.path}, {self.sheet.place} {piece.rows[row]}"
        return UserError(f"{place}: {shown(value)} {problem}. {remedy}.")

    def _count(self, reason: str, rows: np.ndarray) -> None:
        if count := int(rows.sum()):
            self._rejected[reason] += count

    def _split(
        self, names: list[str], codes: Ints, times: Ints, values: Floats, rows: Ints
    ) -> Iterator[Block]:
        if len(names) > 1:
            order = np.argsort(codes, kind="stable")
            codes, times, values, rows = codes[order], times[order], values[order], rows[order]
        starts = np.flatnonzero(np.diff(codes, prepend=-1)).tolist()
        for start, end in sorted(pairwise([*starts, len(codes)]), key=lambda span: rows[span[0]]):
            lines = int(rows[start]), int(rows[end - 1])
            yield Block(
                names[codes[start]], times[start:end], values[start:end], self.sheet.path.name, *lines
            )


def _days(times: pa.Array) -> list[str]:
    days: list[str] = pc.utf8_slice_codeunits(times, 0, 11).drop_null().unique().to_pylist()
    return days
