"""CSV files as headings and pieces of columns.

Rows are read with `csv`: pyarrow's reader knows no line numbers, and lets an unclosed quote swallow rows.
"""

import contextlib
import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gridcls.config.roles import ROLES
from gridcls.errors import UserError
from gridcls.readers.files.binary_files import other_encoding
from gridcls.readers.files.header_rows import Header, Row, find_header
from gridcls.readers.files.sheets import MAX_COLUMNS, Piece, too_wide
from gridcls.readers.files.text_lines import Lines
from gridcls.readers.names import ELAPSED, SOURCES, TIMES, fold, shown, split_unit

_PIECE_CELLS, _PIECE_CHARACTERS = 100_000, 2**21  # in one piece
_HEAD_LINES, _HEAD_CHARACTERS = 200, 2**17
_SEPARATORS = ",;\t|"
_KNOWN = {
    *TIMES,
    *SOURCES,
    "start",
    "label",
    *ELAPSED,
    *(fold(role) for roles in ROLES.values() for role in roles),
}
# Between spaces, a quoted text is still one cell. So are a date and its time, and a name and its unit.
_SPACED = {
    " ": re.compile(
        r'"[^"]{0,1000}"|\d{1,4}[-/.]\w{1,9}[-/.]\d{1,4}\s\s?\d\d?:\d\d\S*( [AP]M\b)?( UTC\b)?'
        r"|\bDate\s+Time\b( [\[(]\S+[\])])?|\S+( [\[(]\S{1,20}[\])](?!\S))?",
        re.I,
    ),
    # Aligned columns, whose headings and names may have single spaces in them.
    "  ": re.compile(r"\S+( \S+)*"),
}


class NoHeader(UserError):
    """The file holds no table."""


class CsvSheet:
    """The table in a text file, below any title, with whichever separator makes a header."""

    place, native = "line", False

    def __init__(
        self,
        path: Path,
        encoding: str,
        encoding_option: str,
        expected: Sequence[str],
        *,
        units: bool,
        text: Path | None = None,
    ) -> None:
        """With `units`, the header may be several rows. `text` is read in place of `path`."""
        self.path, self._text, self._encoding, self._option = path, text or path, encoding, encoding_option
        with self._open() as lines:
            head = _head(lines)
        if any(line.count(separator) > MAX_COLUMNS for line in head for separator in _SEPARATORS):
            raise too_wide(path)
        known = _KNOWN | {fold(split_unit(name)[0]) for name in expected}
        found = _headers(head, "," if text else _SEPARATORS, known, units)
        if not text and not any(header.fits for header in found.values()):
            spaced = _headers(head, _SPACED, known, units)
            found = {separator: header for separator, header in spaced.items() if header.fits} or found
        if not found:
            what = "has no header row" if "".join(head).strip() else "is empty"
            raise NoHeader(
                f"{path} {what}. Name the columns in its first row, with commas, semicolons, tabs or spaces "
                "between."
            )
        self.separator, self.header = max(found.items(), key=lambda pair: (pair[1].fits, pair[1].score))
        self.headings = self.header.headings
        if len(self.headings) > MAX_COLUMNS:
            raise too_wide(path)
        self.types: list[Any] = [pa.string()] * len(self.headings)

    def rows(self) -> Iterator[tuple[int, list[str], Lines]]:
        """Each row that is not empty, with its last line's number."""
        with self._open() as lines:
            text, skip, last = iter(lines), self.header.last_line, 0
            for _ in islice(text, skip):
                lines.row_start = lines.characters
            try:
                for line, row in _split(text, self.separator):
                    if line - last > 1 and any(
                        cell.count("\n") > 1 and cell.count(self.separator) > 1 for cell in row
                    ):
                        raise csv.Error
                    last, lines.row_start = line, lines.characters
                    if row and (row[0].strip() or "".join(row).strip()) and not row[0].startswith("```"):
                        yield skip + last, row, lines
            except csv.Error:
                raise UserError(
                    f"{self.path}, {self.place} {skip + last + 1}: a quote is never closed, or a cell has "
                    f"over {csv.field_size_limit():,} characters. Check the quotes there."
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
            f"{self.path}, {self.place} {line}: {shown(self.separator.join(cells))} has "
            f"{len(cells)} cells under {len(self.headings)} headings. Put quotes around cells that hold "
            f"{self.separator!r}, such as numbers with a decimal comma."
        )

    @contextlib.contextmanager
    def _open(self) -> Iterator[Lines]:
        try:
            with self._text.open("rb") as raw:
                yield Lines(self.path, raw, self._encoding, self._option)
        except UnicodeError:
            raise other_encoding(str(self.path), self._encoding, self._option) from None
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise UserError(
                f"{self.path} is cut short, damaged, or not gzip. Copy or pack it again."
            ) from None
        except OSError as error:
            raise UserError(f"{self.path} cannot be read: {error.strerror}.") from None


def _head(lines: Lines) -> list[str]:
    """The first lines. Of a wide table, a header of four rows and some data are enough."""
    head, spare = [], 6
    for line in islice(lines, _HEAD_LINES):
        head.append(line)
        lines.row_start = lines.characters
        if lines.characters > _HEAD_CHARACTERS and not (spare := spare - 1):
            break
    return head


def _split(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's last line and its cells. Raises csv.Error."""
    if pattern := _SPACED.get(separator):
        for number, line in enumerate(lines, 1):
            yield number, [cell[0].strip('"') for cell in pattern.finditer(line.lstrip("\ufeff#%"))]
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for row in reader:
        yield reader.line_num, row


def _headers(head: list[str], separators: Iterable[str], known: set[str], units: bool) -> dict[str, Header]:
    """The likeliest header under each separator."""
    found = {}
    for separator in separators:
        rows = []
        with contextlib.suppress(csv.Error):  # the wrong separator can leave a quote open
            for line, row in _split(head, separator):
                if any(cells := [cell.strip().lstrip("\ufeff#").strip() for cell in row[: MAX_COLUMNS + 1]]):
                    rows.append(Row(line, cells))
        # Spaces make many cells of any title, so there a header must be as wide as the data.
        widths = Counter(len(row.cells) for row in rows[-9:][::-1]).most_common(1)
        width = widths[0][0] if widths and separator in _SPACED else 0
        if header := find_header(rows, known, units, width):
            found[separator] = header
    return found
