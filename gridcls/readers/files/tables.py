"""Tables, wide or long, as blocks with the file's own timestamps, mended where they are not the frames'."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice, pairwise
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridcls.config.roles import ROLES
from gridcls.errors import UserError
from gridcls.readers.files import table_columns
from gridcls.readers.files.csv_format import CsvSheet
from gridcls.readers.files.frame_times import FrameTimes
from gridcls.readers.files.header_rows import is_data
from gridcls.readers.files.long_form import Values, frames
from gridcls.readers.files.numbers import Numbers, is_number, is_text
from gridcls.readers.files.sheets import Piece, Sheet
from gridcls.readers.files.table_times import TableTimes
from gridcls.readers.mapping import Mapping
from gridcls.readers.names import Spellings, source_name, unguarded
from gridcls.readers.timestamps import BAD, TimeParser
from gridcls.signals.samples import Block, Floats, Ints

_KNOWN_TAGS = 50_000  # more are looked up again, so that memory stays bounded


class Table:
    """Making one checks the headings, and reads no data."""

    def __init__(self, sheet: Sheet, mapping: Mapping, rejected: Counter[str]) -> None:
        mapping = mapping.native if sheet.native else mapping
        self.sheet, self.mapping, self._rejected = sheet, mapping, rejected
        self.path = sheet.path
        self.keys = table_columns.keys(sheet, mapping)
        self._groups = table_columns.groups(sheet, mapping) if self.keys.tag is None else {}
        self._clock = TableTimes(sheet, self.keys, mapping.clock)
        self.source_is_the_name = self.keys.source is None and None in self._groups
        self._spellings = Spellings(sheet.path)
        self._blanks: Literal["", "file", "above", "bad"] = ""  # what an empty source cell stands for
        self._above = ""
        self._origin = sheet.path.name.encode(errors="replace").decode()

    @property
    def clock(self) -> TimeParser:
        return self._clock.clock

    @property
    def order_is_assumed(self) -> bool:
        return self._clock.order_is_assumed

    @property
    def has_local_times(self) -> bool:
        return self._clock.are_local

    @property
    def channels(self) -> set[int]:
        """Those that its headings have. With one value a row, it may have any."""
        named = {channel for group in self._groups.values() for channel in group}
        return named or set(range(len(self.mapping.channels)))

    def blocks(self, progress: Callable[[float], None]) -> Iterator[Block]:
        roles = [name.rpartition("/")[2] for name in self.mapping.channels]
        phasors = [at for at, role in enumerate(roles) if role in ROLES["phasor"]]
        mender = FrameTimes(self.path, phasors, cache(self._has_one_device), self._rejected)
        return mender.mend(self._wide(progress) if self.keys.tag is None else self._frames(progress))

    def _has_one_device(self) -> bool:
        """False if an unread column has words that change from row to row, as devices' names would."""
        read = {at for group in self._groups.values() for at, _ in group.values()} | set(self.keys.columns)
        others = [at for at, kind in enumerate(self.sheet.types) if at not in read and is_text(kind)]
        for piece in islice(self.sheet.pieces(others[:16], Counter()), bool(others)):
            for column in piece.columns.values():
                cells = list(map(str, column[:100].to_pylist()))
                if not is_data(cells[0]) and sum(a != b for a, b in pairwise(cells)) > len(cells) / 2:
                    return False
        return True

    def _frames(self, progress: Callable[[float], None]) -> Iterator[Block]:
        names: dict[str, int] = {}
        values = self._long(names, progress)
        for codes, times, cells, rows in frames(values, len(self.mapping.channels), self._rejected):
            yield from self._split(list(names), codes, times, cells, rows)

    def _wide(self, progress: Callable[[float], None]) -> Iterator[Block]:
        columns = sorted({at for group in self._groups.values() for at, _ in group.values()})
        self._spellings.note(filter(None, self._groups))
        numbers = Numbers(self.sheet, columns, self.mapping.input.decimal, self._rejected)
        for piece in self.sheet.pieces([*self.keys.columns, *columns], self._rejected):
            cells = numbers.read(piece)
            times = self._times(piece, blank=np.logical_and.reduce([empty for _, empty in cells.values()]))
            for source, group in self._groups.items():
                values = np.full((len(times), len(self.mapping.channels)), np.nan, np.float32)
                with np.errstate(over="ignore"):
                    for channel, (at, factor) in group.items():
                        values[:, channel] = self.mapping.scaled(cells[at][0], factor)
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
        numbers = Numbers(self.sheet, [value], self.mapping.input.decimal, self._rejected)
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
            cells = self.mapping.scaled(cells, factor)
            yield Values(times[keep], source[keep], channel[keep], cells[keep], piece.rows[keep])
            progress(piece.done)
        if known and not found:
            raise table_columns.no_channels(self.sheet.path, [tag for tag, _ in known], self.mapping)

    def _read_tag(self, tag: str, source: str | None, names: dict[str, int]) -> tuple[int, int, float]:
        """The source's number, the channel and the factor. -1 stands for none."""
        source, name = table_columns.split_heading(tag, self.mapping.input) or (source, tag.strip())
        if not (found := self.mapping.match([name])):
            return -1, -1, 1.0
        # Where one station's first line is another's second, only the further circuit is surely free.
        channel = next(iter(found))
        if len(self.mapping.input.names(self.mapping.channels[channel])) > 1:
            channel = next((at for at in found if "/" in self.mapping.channels[at]), channel)
        return -1 if source is None else names.setdefault(source, len(names)), channel, found[channel][1]

    def _sources(self, piece: Piece) -> tuple[list[str], Ints]:
        """The names, and for each row its position among them, or -1."""
        if self.keys.source is None:
            return [table_columns.file_source(self.path, self.mapping.input)], np.zeros_like(piece.rows)
        column = piece.columns[self.keys.source]
        if not (is_text(column.type) or is_number(column.type) or pa.types.is_binary(column.type)):
            raise UserError(f"{self.sheet.path}: the sources are {column.type}. Export them as text.")
        column = self._without_blanks(column if pa.types.is_binary(column.type) else column.cast(pa.string()))
        encoded = column.dictionary_encode()
        numbers: dict[str, int] = {}
        names = list(map(source_name, encoded.dictionary.to_pylist()))
        if isinstance(self.sheet, CsvSheet):
            names = [name and unguarded(name) for name in names]
        codes = [-1 if name is None else numbers.setdefault(name, len(numbers)) for name in names]
        self._spellings.note(numbers)
        return list(numbers), np.array([*codes, -1])[encoded.indices.fill_null(-1).to_numpy()]

    def _without_blanks(self, sources: pa.Array) -> pa.Array:
        """A column may be left empty, or name a source only where it changes. A stray blank is bad data."""
        if self._blanks == "bad" or not is_text(sources.type):
            return sources
        blank = pc.equal(pc.utf8_trim_whitespace(sources), "").fill_null(True)
        if not self._blanks:
            share = pc.mean(blank.cast(pa.int8())).as_py()
            self._blanks = (
                "file" if share == 1 else "above" if share > 0.9 and not blank[0].as_py() else "bad"
            )
            self.source_is_the_name = self._blanks == "file"
        if self._blanks == "file":
            return pc.if_else(blank, table_columns.file_source(self.path, self.mapping.input), sources)
        if self._blanks == "above":
            named = pa.concat_arrays([pa.array([self._above]), pc.if_else(blank, None, sources)])
            sources = pc.fill_null_forward(named)[1:]
            self._above = sources[-1].as_py()
        return sources

    def _times(self, piece: Piece, blank: np.ndarray) -> Ints:
        """Counts the rows that have values but no time."""
        times = self._clock.read(piece, blank)
        self._count("bad_time", (times == BAD) & ~blank)
        return times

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
            yield Block(names[codes[start]], times[start:end], values[start:end], self._origin, *lines)
