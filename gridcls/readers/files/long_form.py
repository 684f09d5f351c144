"""Puts a table with one value a row together into frames.

Historians often export one tag after another, so the parts of a frame can lie at opposite ends of the file.
They are sorted on disk, which keeps memory bounded.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcls.signals.samples import Floats, Ints
from gridcls.store.disk_sort import sorted_cells

_VALUES_AT_ONCE = 50_000
_ROW = np.dtype([("time", "i8"), ("source", "i8"), ("channel", "i8"), ("value", "f8"), ("row", "i8")])


class Values(NamedTuple):
    time_ns: Ints
    source: NDArray[Any]
    channel: NDArray[Any]
    value: NDArray[Any]
    row: Ints


def frames(
    pieces: Iterable[Values], channels: int, rejected: Counter[str]
) -> Iterator[tuple[Ints, Ints, Floats, Ints]]:
    """Sources, times, values and first rows, in the order of time."""
    rows = (row for piece in pieces for row in zip(*(column.tolist() for column in piece), strict=True))
    carried = np.empty(0, _ROW)
    for batch in sorted_cells(rows, _VALUES_AT_ONCE):
        cells = _unique(np.concatenate([carried, np.array(batch, _ROW)]), rejected)
        last = int(np.flatnonzero(_starts(cells))[-1])  # that frame may go on in the next batch
        cells, carried = cells[:last], cells[last:]
        yield _pivot(cells, channels)
    yield _pivot(carried, channels)


def _starts(cells: NDArray[Any]) -> NDArray[np.bool_]:
    starts: NDArray[np.bool_] = np.diff(cells["time"], prepend=-1) != 0
    starts |= np.diff(cells["source"], prepend=-1) != 0
    return starts


def _unique(cells: NDArray[Any], rejected: Counter[str]) -> NDArray[Any]:
    first = _starts(cells) | (np.diff(cells["channel"], prepend=-1) != 0)
    if repeats := int((~first).sum()):
        rejected["duplicate"] += repeats
    return np.compress(first, cells)


def _pivot(cells: NDArray[Any], channels: int) -> tuple[Ints, Ints, Floats, Ints]:
    starts = _starts(cells)
    values = np.full((int(starts.sum()), channels), np.nan, np.float32)
    with np.errstate(over="ignore"):
        values[np.cumsum(starts) - 1, cells["channel"]] = cells["value"]
    first = cells[starts]
    return first["source"], first["time"].copy(), values, first["row"]
