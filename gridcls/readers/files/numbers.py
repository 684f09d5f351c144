"""Columns of text as numbers, with a decimal point or a decimal comma."""

import contextlib
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gridcls.errors import UserError
from gridcls.readers.files.sheets import Piece, Sheet
from gridcls.readers.names import shown

_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_MISSING = r"(?i)^(null|none|na|n/a|#n/a|-+|\?)$"
_GROUPED = {".": r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$", ",": r"^[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$"}
_FRACTION = {".": r"^[+-]?[\d,]*\.\d+([eE][+-]?\d+)?$", ",": r"^[+-]?[\d.]*,\d+([eE][+-]?\d+)?$"}
_OTHER = {".": ",", ",": "."}


class Numbers:
    """Reads the value columns of one file, and remembers the decimal mark that each has shown."""

    def __init__(self, sheet: Sheet, columns: list[int], decimal: str | None, rejected: Counter[str]) -> None:
        self._sheet, self._columns, self._decimal, self._rejected = sheet, columns, decimal, rejected
        self._marks: dict[int, str] = {}
        self._readable: set[int] = set()

    def read(self, piece: Piece) -> dict[int, tuple[NDArray[Any], NDArray[np.bool_]]]:
        """For each column: its values, with NaN for what is missing, and which cells are empty."""
        texts = {at: _tidy(piece.columns[at]) for at in self._columns if is_text(piece.columns[at].type)}
        for at, text in texts.items():
            if at not in self._marks and (mark := _shown_mark(text)):
                self._marks[at] = mark
        numbers = {}
        for at in self._columns:
            column = texts.get(at, piece.columns[at])
            empty = column.is_null().to_numpy(zero_copy_only=False)
            if at in texts:
                column = self._parse(column, at, piece)
            elif not is_number(column.type):
                raise UserError(
                    f"{self._sheet.path}: the column {shown(self._sheet.headings[at])} holds {column.type}, "
                    "not numbers. Export one number a cell, or name another column in input.channels."
                )
            if column.type != pa.float32():
                column = column.cast(pa.float64(), safe=False)
            numbers[at] = column.to_numpy(zero_copy_only=False), empty
        return numbers

    def _parse(self, text: pa.Array, at: int, piece: Piece) -> pa.Array:
        mark = self._mark(text, at, piece)
        if mark == ".":
            with contextlib.suppress(pa.ArrowInvalid):
                numbers = text.cast(pa.float64())
                self._readable.add(at)
                return numbers
        plain = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\u2212", "-")
        grouped = pc.match_substring_regex(plain, _GROUPED[mark])
        plain = pc.if_else(grouped, pc.replace_substring(plain, _OTHER[mark], ""), plain)
        plain = pc.replace_substring_regex(pc.replace_substring(plain, ",", "."), r"(\d)[ '](\d{3})", r"\1\2")
        if pc.any(pc.starts_with(plain, "0x", ignore_case=True)).as_py():
            plain = pa.array([_from_hex(cell) for cell in plain.to_pylist()], pa.string())
        good = pc.match_substring_regex(plain, _NUMBER)
        bad = np.flatnonzero(
            pc.invert(pc.or_(good, pc.match_substring_regex(plain, _MISSING))).fill_null(False)
        )
        if at not in self._readable and len(bad) > (len(text) - text.null_count) / 2:
            raise self._error(text, at, piece, bad[0], "is not a number. Leave only numbers in that column")
        self._readable.add(at)
        if len(bad):
            self._rejected["bad_value"] += len(bad)
        return pc.if_else(good, plain, None).cast(pa.float64())

    def _mark(self, text: pa.Array, at: int, piece: Piece) -> str:
        shown_elsewhere = Counter(self._marks.values()).most_common(1)
        if mark := self._marks.get(at) or self._decimal or (shown_elsewhere and shown_elsewhere[0][0]):
            return mark
        commas = np.flatnonzero(pc.match_substring_regex(text, _FRACTION[","]).fill_null(False))
        if not len(commas):
            return "."
        if self._sheet.separator == ";":  # spreadsheets use it only where the comma is taken
            return ","
        problem = 'could have a decimal comma or a thousands separator. Set input.decimal to "," or "."'
        raise self._error(text, at, piece, commas[0], problem + " (--decimal for init)")

    def _error(self, text: pa.Array, at: int, piece: Piece, row: int, problem: str) -> UserError:
        sheet = self._sheet
        return UserError(
            f"{sheet.path}, {sheet.place} {piece.rows[row]}: {shown(text[row].as_py())} under "
            f"{shown(sheet.headings[at])} {problem}."
        )


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def is_number(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null)
    return any(test(kind) for test in tests)


def _tidy(column: pa.Array) -> pa.Array:
    text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    return pc.if_else(pc.equal(text, ""), None, text)


def _shown_mark(text: pa.Array) -> str | None:
    """The mark of most of the cells that can be read only one way, as 12,5 can and 1,234 cannot."""
    votes = {}
    for mark, other in _OTHER.items():
        fits = pc.match_substring_regex(text, _FRACTION[mark])
        votes[mark] = pc.sum(pc.and_not(fits, pc.match_substring_regex(text, _GROUPED[other]))).as_py() or 0
    if not any(votes.values()):
        return None
    mark = max(votes, key=votes.__getitem__)
    # One stray 12,5 must not turn a column of 59.987 into thousands.
    without = pc.and_not(pc.match_substring(text, _OTHER[mark]), pc.match_substring(text, mark))
    return mark if votes[mark] > 0.1 * pc.sum(without).as_py() else _OTHER[mark]


def _from_hex(cell: str | None) -> str | None:
    with contextlib.suppress(ValueError):
        if cell and cell[:2].lower() == "0x":
            return str(int(cell, 16))
    return cell
