"""CSV files as headings and pieces of columns.

Rows are read with `csv`: pyarrow's reader knows no line numbers, and lets an unclosed quote swallow rows.
"""

import contextlib
import csv
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gridcls.config.roles import ROLES
from gridcls.errors import UserError
from gridcls.readers.files.sheets import MAX_COLUMNS, Piece, too_wide
from gridcls.readers.files.text_lines import Lines
from gridcls.readers.names import SOURCES, TIMES, fold, shown, split_unit

_PIECE_CELLS, _PIECE_CHARACTERS = 100_000, 2**21  # in one piece
_HEAD_LINES, _HEAD_CHARACTERS = 200, 2**17
_SEPARATORS = ",;\t|"
_KNOWN = {*TIMES, *SOURCES, "start", "label", *(fold(role) for roles in ROLES.values() for role in roles)}
_DATA = re.compile(r"\s*([+-]?[\d.,]+(e[+-]?\d+)?|\d+[-/.]\w+[-/.]\d+.*|.*\d:\d\d.*)\s*", re.I)


class CsvSheet:
    """The table in a text file, below any title, with whichever separator makes a header."""

    place = "line"

    def __init__(
        self, path: Path, encoding: str, encoding_option: str, expected: Sequence[str], *, units: bool
    ) -> None:
        """With `units`, a row without digits below the header gives the columns' units."""
        self.path, self._encoding, self._option = path, encoding, encoding_option
        with self._open() as lines:
            head = _head(lines)
        if "\0" in "".join(head[:1])[:4]:
            raise self._not_text()
        if any(line.count(separator) > MAX_COLUMNS for line in head for separator in _SEPARATORS):
            raise too_wide(path)
        known = _KNOWN | {fold(split_unit(name)[0]) for name in expected}
        found = [header for separator in _SEPARATORS if (header := _header(head, separator, known, units))]
        if not found:
            what = "has no header row" if "".join(head).strip() else "is empty"
            raise UserError(
                f"{path} {what}. Name the columns in its first row, with commas, semicolons or tabs between."
            )
        _, self.separator, self._skip, self.headings = max(found, key=lambda header: header[0])
        self.types: list[Any] = [pa.string()] * len(self.headings)

    def rows(self) -> Iterator[tuple[int, list[str], Lines]]:
        """Each row that is not empty, with its last line's number."""
        with self._open() as lines:
            text = iter(lines)
            for _ in islice(text, self._skip):
                lines.row_start = lines.characters
            reader = csv.reader(text, delimiter=self.separator, skipinitialspace=True)
            last = 0
            try:
                for row in reader:
                    if reader.line_num - last > 1 and any(
                        cell.count("\n") > 1 and cell.count(self.separator) > 1 for cell in row
                    ):
                        raise csv.Error("a quote is never closed")
                    last, lines.row_start = reader.line_num, lines.characters
                    if row and (row[0].strip() or "".join(row).strip()) and not row[0].startswith("```"):
                        yield self._skip + last, row, lines
            except csv.Error as error:
                raise UserError(
                    f"{self.path}, line {self._skip + last + 1}: {error}. Check the quotes in that line."
                ) from None

    def pieces(self, wanted: Sequence[int], rejected: Counter[str]) -> Iterator[Piece]:
        width, first = len(self.headings), True
        for batch in self._batches(max(64, _PIECE_CELLS // width)):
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
                done = batch[-1][2].done()
                yield Piece(columns, np.array([row[0] for row in fitting]), done)

    def _batches(self, most: int) -> Iterator[list[tuple[int, list[str], Lines]]]:
        batch, start = [], 0
        for row in self.rows():
            batch.append(row)
            if len(batch) >= most or row[2].characters - start >= _PIECE_CHARACTERS:
                yield batch
                batch, start = [], row[2].characters
        if batch:
            yield batch

    def overhangs_harmlessly(self, cells: list[str]) -> bool:
        return len(cells) >= len(self.headings) and not "".join(cells[len(self.headings) :]).strip()

    def misfit(self, line: int, cells: list[str]) -> UserError:
        return UserError(
            f"{self.path}, line {line}: {shown(self.separator.join(cells))} has {len(cells)} cells under "
            f"{len(self.headings)} headings. Put quotes around cells that hold {self.separator!r}, "
            "such as numbers with a decimal comma."
        )

    @contextlib.contextmanager
    def _open(self) -> Iterator[Lines]:
        try:
            with self.path.open("rb") as raw:
                yield Lines(self.path, raw, self._encoding)
        except UnicodeError:
            raise self._not_text() from None
        except (OSError, EOFError, LookupError, zlib.error) as error:
            raise UserError(f"{self.path} cannot be read: {error}.") from None

    def _not_text(self) -> UserError:
        return UserError(
            f"{self.path} is not text in the encoding {self._encoding.removesuffix('-sig')}. Save it in that "
            f"encoding, or give its own, such as utf-16 or cp1252, with {self._option}."
        )


def _head(lines: Lines) -> list[str]:
    """The first lines. Of a wide table, a header with its units and a row of data are enough."""
    head, spare = [], 3
    for line in islice(lines, _HEAD_LINES):
        head.append(line)
        lines.row_start = lines.characters
        if lines.characters > _HEAD_CHARACTERS and not (spare := spare - 1):
            break
    return head


def _is_data(cell: str) -> bool:
    return bool(_DATA.fullmatch(cell[:100]))  # the pattern can take the square of a cell's length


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
        words = [cell for cell in cells if cell and not _is_data(cell)]
        named = sum(fold(split_unit(word)[0]) in known for word in words)
        # A row with numbers in it is data or an export's details, unless it names two of our columns.
        only_words = len(words) == sum(map(bool, cells))
        heads_data = named and any(_is_data(cell) for _, row in rows[at + 1 : at + 2] for cell in row)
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
