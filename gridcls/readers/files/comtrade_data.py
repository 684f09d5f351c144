"""The data part of a COMTRADE record: its rows, and which of their numbers stand for a missing value."""

import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gridcls.errors import UserError
from gridcls.readers.files.comtrade_header import Header

Doubles = NDArray[np.float64]

_BINARY = {"BINARY": "<i2", "BINARY32": "<i4", "FLOAT32": "<f4"}
_NO_STAMP = 0xFFFFFFFF
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?$"
_PIECE_BYTES = 2**20


@dataclass
class Rows:
    header: Header
    numbers: Doubles  # NaN where a row has none, as with the stamps
    stamps: Doubles
    stored: NDArray[Any]  # (rows, analog channels)
    status: dict[int, NDArray[np.float32]]  # those that were asked for
    rejected: Counter[str] = field(default_factory=Counter)

    def values(self, at: int) -> Doubles:
        """An analog channel in its own unit. NaN where a value is missing."""
        described = self.header.analog[at]
        with np.errstate(all="ignore"):
            stored = self.stored[:, at].astype(np.float64)
            values = stored * described.gain + described.offset
            return np.where(self._missing(stored, at) | ~(np.abs(values) < 1e30), np.nan, values)

    def _missing(self, stored: Doubles, at: int) -> NDArray[np.bool_]:
        form, revision, described = self.header.form, self.header.revision, self.header.analog[at]
        if form == "ASCII":
            # Writers also use another revision's mark, which is one only if the channel cannot reach it.
            own = 999_999 if revision < 1997 else 99_999 if revision < 2013 else None
            return np.isin(stored, [m for m in (99_999, 999_999) if m == own or m >= described.highest])
        if form == "FLOAT32":
            return ~(np.abs(stored) < 3e38)
        lowest = np.iinfo(_BINARY[form]).min
        if revision >= 1997:
            return np.asarray(stored == lowest)
        return np.asarray(
            (stored == lowest) & (not described.lowest <= lowest) | _minus_ones_that_break(stored)
        )


def read_rows(path: Path, header: Header, data: bytes, status: Sequence[int], lines_before: int = 0) -> Rows:
    """Every whole row, also those beyond the count that the header declares."""
    declared = header.sections[-1][1]
    if declared > len(data) or not data:
        raise UserError(
            f"{header.sections_line}: it declares {declared} samples, "
            f"and {path.name} has {len(data)} bytes. Copy the record again."
        )
    if header.form == "ASCII":
        rows = _text_rows(path, header, data, status, lines_before)
    else:
        rows = _binary_rows(path, header, data, status)
    # What follows the last row that counts on is padding, unless no row counts at all.
    counts_on = np.flatnonzero(np.diff(rows.numbers) > 0)
    there = len(rows.numbers)
    kept = int(counts_on[-1]) + 2 if len(counts_on) else min(there, declared or there)
    if kept < there:
        rows.numbers, rows.stamps, rows.stored = rows.numbers[:kept], rows.stamps[:kept], rows.stored[:kept]
        rows.status = {at: bits[:kept] for at, bits in rows.status.items()}
    rows.rejected["bad_row"] = max(declared, there + rows.rejected["bad_row"]) - kept
    return rows


def _binary_rows(path: Path, header: Header, data: bytes, status: Sequence[int]) -> Rows:
    analog, words = (_BINARY[header.form], (len(header.analog),)), ("<u2", (-(-len(header.status) // 16),))
    layout = np.dtype([("number", "<u4"), ("stamp", "<u4"), ("analog", *analog), ("status", *words)])
    rows = np.frombuffer(data, layout, len(data) // layout.itemsize)
    steps = np.diff(rows["number"][: header.sections[-1][1] or None].astype(np.int64))
    if not len(rows) or (len(steps) > 2 and np.mean(np.abs(steps) > 1000) > 0.3):
        raise UserError(
            f"{path} does not have the rows that its header describes: {header.form}, {len(header.analog)} "
            f"analog and {len(header.status)} status channels, {layout.itemsize} bytes each. Export it again."
        )
    stamps = np.where(rows["stamp"] == _NO_STAMP, np.nan, rows["stamp"])
    stamps[1:] += 2.0**32 * np.cumsum(np.diff(stamps) < -(2**31))  # microseconds wrap after 71 minutes
    bits = {at: (rows["status"][:, at // 16] >> at % 16 & 1).astype(np.float32) for at in status}
    return Rows(header, rows["number"].astype(np.float64), stamps, rows["analog"], bits)


def _text_rows(path: Path, header: Header, data: bytes, status: Sequence[int], lines_before: int) -> Rows:
    data = data.removeprefix(b"\xef\xbb\xbf").rstrip(b"\x1a\0")
    text = io.TextIOWrapper(io.BytesIO(data), "latin-1")  # digits are the same in any code page
    analog, rejected = len(header.analog), Counter[str]()
    least, width, first = 2 + analog, 0, ""
    keys, stored = [], []
    while piece := text.readlines(_PIECE_BYTES):
        if not (filled := [line for line in piece if line.strip()]):
            lines_before += len(piece)
            continue
        if not width:
            width = Counter(line.count(",") + 1 for line in filled[:100]).most_common(1)[0][0]
            first = f"{path}, line {lines_before + piece.index(filled[0]) + 1}, {filled[0].strip()[:80]!r}"
            if not least <= width <= least + len(header.status) + 1:
                break
            status = status if width >= least + len(header.status) else []
        whole = [line for line in filled if line.count(",") + 1 == width]
        rejected["bad_row"] += len(filled) - len(whole)
        numbers = _numbers(whole, width, rejected)
        keys.append(numbers[:, :2].copy())
        with np.errstate(over="ignore"):
            stored.append(numbers[:, [*range(2, least), *(least + at for at in status)]].astype(np.float32))
    count = sum(map(len, keys))
    if not count or rejected["bad_row"] > count or rejected["bad_value"] > count * width / 2:
        raise UserError(
            f"{first or path}: by its header, each row has a number, a timestamp, {analog} analog and "
            f"{len(header.status)} status values, with commas between. Export the record again."
        )
    if 1 < count < header.sections[-1][1] and not data.endswith((b"\n", b"\r")):
        count -= 1  # the file was cut, perhaps in the middle of a number
    (numbered, stamps), values = np.concatenate(keys)[:count].T, np.concatenate(stored)[:count]
    bits = {at: values[:, analog + place] for place, at in enumerate(status)}
    return Rows(header, numbered, stamps, values[:, :analog], bits, rejected)


def _numbers(lines: list[str], width: int, rejected: Counter[str]) -> Doubles:
    """An empty cell is a missing value, and any other that is no number is counted."""
    cells = pc.utf8_trim_whitespace(pc.split_pattern(pa.array(lines, pa.string()), ",").flatten())
    good = pc.match_substring_regex(cells, _NUMBER)
    rejected["bad_value"] += (pc.sum(pc.not_equal(cells, "")).as_py() or 0) - (pc.sum(good).as_py() or 0)
    numbers = pc.if_else(good, cells, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(numbers), numbers, np.nan).reshape(-1, width)


def _minus_ones_that_break(stored: Doubles) -> NDArray[np.bool_]:
    """In 1991 the mark was 0xFFFF, which is also the -1 of a zero crossing, or of a dead line's noise."""
    marked = stored == -1
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False))
    starts, ends = edges[::2], edges[1::2]
    peak = np.abs(stored).max(initial=0)
    padded = np.pad(stored, 2, constant_values=peak)  # so padded[i + 2] is stored[i]
    before, after = (np.maximum(np.abs(padded[at]), np.abs(padded[at + 1])) for at in (starts, ends + 2))
    live = np.minimum(before, after) > max(0.02 * peak, 16)
    off_the_curve = np.abs(padded[starts + 1] + padded[ends + 2]) > 0.2 * peak
    marked[marked] = np.repeat(live & ((ends - starts > 1) | off_the_curve), ends - starts)
    return np.asarray(marked)
