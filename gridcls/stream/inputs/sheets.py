"""CSV and Parquet files as headings and pieces of columns."""

import contextlib
import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gridcls.config.roles import ROLES
from gridcls.errors import UserError
from gridcls.signals.samples import Ints
from gridcls.stream.inputs.names import SOURCES, TIMES, fold, shown, split_unit

PARQUET_SUFFIXES = (".parquet", ".pq")
_CSV_CELLS, _PARQUET_CELLS = 100_000, 500_000  # in one piece
_HEAD_LINES = 200
_MAX_LINE = 2**22
_KNOWN = {*TIMES, *SOURCES, "start", "label", *(fold(role) for roles in ROLES.values() for role in roles)}
_DATA = re.compile(r"\s*([+-]?[\d.,]+(e[+-]?\d+)?|\d+[-/.]\w+[-/.]\d+.*|.*\d:\d\d.*)\s*", re.I)


@dataclass(slots=True)
class Piece:
    columns: dict[int, pa.Array]
    rows: Ints  # the lines of a CSV file, or the rows of a Parquet file, from 1
    done: float


class ParquetSheet:
    separator, place = "", "row"

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as file:
            self.headings: list[str] = file.schema_arrow.names
            self.types: list[Any] = file.schema_arrow.types

    def pieces(self, wanted: Sequence[int], rejected: Counter[str]) -> Iterator[Piece]:
        names, start = [self.headings[at] for at in wanted], 0
        with self._open() as file:
            size = max(256, _PARQUET_CELLS // max(8, len(names)))
            for batch in file.iter_batches(size, columns=list(dict.fromkeys(names)), use_threads=False):
                columns = {at: _plain(batch.column(name)) for at, name in zip(wanted, names, strict=True)}
                rows = np.arange(start + 1, (start := start + batch.num_rows) + 1)
                yield Piece(columns, rows, start / max(1, file.metadata.num_rows))

    @contextlib.contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            with self.path.open("rb") as raw:
                # Buffered, or a whole row group would be read at once.
                yield pq.ParquetFile(raw, buffer_size=2**16, pre_buffer=False)
        except (pa.ArrowException, OSError, KeyError, UnicodeError) as error:
            raise UserError(f"{self.path} cannot be read as Parquet ({error}). Export it again.") from None


class CsvSheet:
    """The table in a text file, below any title, with whichever separator makes a header."""

    place = "line"

    def __init__(
        self, path: Path, encoding: str, encoding_option: str, expected: Sequence[str], *, units: bool
    ) -> None:
        """With `units`, a row without digits below the header gives the columns' units."""
        self.path, self._encoding, self._option = path, encoding, encoding_option
        with self._open() as (lines, _):
            head = list(islice(lines, _HEAD_LINES))
        if "\0" in "".join(head[:1])[:4]:
            raise self._not_text()
        known = _KNOWN | {fold(split_unit(name)[0]) for name in expected}
        found = [header for separator in ",;\t|" if (header := _header(head, separator, known, units))]
        if not found:
            what = "has no header row" if "".join(head).strip() else "is empty"
            raise UserError(
                f"{path} {what}. Name the columns in its first row, with commas, semicolons or tabs between."
            )
        _, self.separator, self._skip, self.headings = max(found, key=lambda header: header[0])
        self.types: list[Any] = [pa.string()] * len(self.headings)

    def rows(self) -> Iterator[tuple[int, list[str], Callable[[], float]]]:
        """Each row that is not empty, with its last line's number."""
        with self._open() as (lines, done):
            reader = csv.reader(
                islice(lines, self._skip, None), delimiter=self.separator, skipinitialspace=True
            )
            last = 0
            try:
                for row in reader:
                    if reader.line_num - last > 1 and any(
                        cell.count("\n") > 1 and cell.count(self.separator) > 1 for cell in row
                    ):
                        raise csv.Error("a quote is never closed")
                    last = reader.line_num
                    if row and (row[0].strip() or "".join(row).strip()) and not row[0].startswith("```"):
                        yield self._skip + last, row, done
            except csv.Error as error:
                raise UserError(
                    f"{self.path}, line {self._skip + last + 1}: {error}. Check the quotes in that line."
                ) from None

    def pieces(self, wanted: Sequence[int], rejected: Counter[str]) -> Iterator[Piece]:
        width, rows, first = len(self.headings), self.rows(), True
        while batch := list(islice(rows, max(64, _CSV_CELLS // width))):
            fitting = [row for row in batch if len(row[1]) == width or self.overhangs_harmlessly(row[1])]
            if first and len(fitting) < len(batch) / 2:
                line, cells, _ = next(row for row in batch if len(row[1]) != width)
                raise self.misfit(line, cells)
            first = False
            if len(fitting) < len(batch):
                rejected["bad_row"] += len(batch) - len(fitting)
            if fitting:
                table = [row[1] for row in fitting]
                columns = {at: pa.array([row[at] for row in table], pa.string()) for at in wanted}
                done = batch[-1][2]()
                yield Piece(columns, np.array([row[0] for row in fitting]), done)

    def overhangs_harmlessly(self, cells: list[str]) -> bool:
        return len(cells) >= len(self.headings) and not "".join(cells[len(self.headings) :]).strip()

    def misfit(self, line: int, cells: list[str]) -> UserError:
        return UserError(
            f"{self.path}, line {line}: {shown(self.separator.join(cells))} has {len(cells)} cells under "
            f"{len(self.headings)} headings. Put quotes around cells that hold {self.separator!r}, "
            "such as numbers with a decimal comma."
        )

    @contextlib.contextmanager
    def _open(self) -> Iterator[tuple[Iterator[str], Callable[[], float]]]:
        try:
            with self.path.open("rb") as raw:
                size = max(1, self.path.stat().st_size)
                packed = self.path.suffix.lower() == ".gz"
                text = io.TextIOWrapper(gzip.GzipFile(fileobj=raw) if packed else raw, self._encoding)
                lines = iter(lambda: text.readline(_MAX_LINE), "")
                yield lines, lambda: 1.0 if raw.closed else raw.tell() / size
        except UnicodeError:
            raise self._not_text() from None
        except (OSError, EOFError, LookupError, gzip.zlib.error) as error:  # type: ignore[attr-defined]
            raise UserError(f"{self.path} cannot be read: {error}.") from None

    def _not_text(self) -> UserError:
        return UserError(
            f"{self.path} is not text in the encoding {self._encoding.removesuffix('-sig')}. Save it in that "
            f"encoding, or give its own, such as utf-16 or cp1252, with {self._option}."
        )


Sheet = CsvSheet | ParquetSheet


def _plain(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _header(
    head: list[str], separator: str, known: set[str], with_units: bool
) -> tuple[Any, str, int, list[str]] | None:
    """The likeliest header row: its score, the separator, the lines up to the data, and the headings."""
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    rows: list[tuple[int, list[str]]] = []
    with contextlib.suppress(csv.Error):  # the wrong separator can leave a quote open
        for row in reader:
            if "".join(row).strip():
                rows.append((reader.line_num, [cell.strip().lstrip("\ufeff#").strip() for cell in row]))
    best, score = None, (0, 0)
    for at, (_, cells) in enumerate(rows):
        words = [cell for cell in cells if cell and not _DATA.fullmatch(cell)]
        named = sum(fold(split_unit(word)[0]) in known for word in words)
        # A row with numbers in it is data or an export's details, unless it names two of our columns.
        only_words = len(words) == sum(map(bool, cells))
        heads_data = named and any(_DATA.fullmatch(cell) for _, row in rows[at + 1 : at + 2] for cell in row)
        own = named + len(words) + 2 * bool(heads_data and len(rows[at + 1][1]) >= len(cells)), named
        if len(cells) > 1 and (only_words or named > 1) and own > score:
            best, score = at, own
    if best is None:
        return None
    (skip, headings), below = rows[best], rows[best + 1 :]
    if (
        with_units
        and len(below) > 1
        and len(below[0][1]) <= len(headings)
        and not any(re.search(r"\d", c) for c in below[0][1])
    ):
        (skip, units), below = below[0], below[1:]
        for at, unit in enumerate(units):
            if unit and headings[at] and not split_unit(headings[at])[1]:
                headings[at] += f" [{unit.strip('[]()')}]" if len(unit) <= 20 else ""
    # A separator at the end of every row makes no column.
    while not headings[-1] and not any(any(cells[len(headings) - 1 : len(headings)]) for _, cells in below):
        headings.pop()
    return score, separator, skip, headings
