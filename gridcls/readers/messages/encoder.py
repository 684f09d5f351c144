"""Blocks as native messages, which decode to the same values and the same grid slots."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Literal

import msgspec
import numpy as np
import pyarrow as pa

from gridcls.config.settings import Settings
from gridcls.readers.messages.block_spacing import steps
from gridcls.readers.messages.json_rows import RATE_FIELD
from gridcls.readers.messages.parsed import MARK
from gridcls.signals.sample_grid import Slots
from gridcls.signals.samples import SECOND, Block, Floats, Ints

Form = Literal["sample", "block", "arrow"]

MAX_BYTES = 850_000  # below a broker's default limit
_JSON_BYTES_A_VALUE = 25


def encode(block: Block, settings: Settings, form: Form) -> Iterator[bytes]:
    channels = list(block.channels or settings.signal.channels)
    budget = min(MAX_BYTES, settings.limits.message_bytes) - sum(len(name) + 120 for name in channels) - 1500
    if form == "sample":
        return _samples(block, channels)
    if form == "block":
        most = budget // (_JSON_BYTES_A_VALUE * len(channels))
        return _blocks(block, channels, block.rate_hz or settings.signal.sample_rate_hz, max(1, most))
    return _arrow(block, channels, max(1, budget // (12 + len(block.source.encode()) + 4 * len(channels))))


def _samples(block: Block, channels: list[str]) -> Iterator[bytes]:
    for time_ns, row in zip(block.time_ns.tolist(), _decimals(block.values), strict=True):
        yield msgspec.json.encode(_head(block.source, time_ns) | dict(zip(channels, row, strict=True)))


def _blocks(block: Block, channels: list[str], rate_hz: float, most: int) -> Iterator[bytes]:
    for start, end in _runs(block.time_ns, rate_hz, most):
        arrays = dict(zip(channels, _decimals(block.values[start:end].T), strict=True))
        head = _head(block.source, int(block.time_ns[start]))
        yield msgspec.json.encode(head | {RATE_FIELD: rate_hz} | arrays)


def _runs(time_ns: Ints, rate_hz: float, most: int) -> Iterator[tuple[int, int]]:
    """Stretches in which the first time and the rate put every sample in its own slot."""
    grid = Slots(rate_hz)
    own = grid.of(time_ns)
    breaks = (np.flatnonzero(np.diff(own) != 1) + 1).tolist()
    for start, stop in pairwise([0, *breaks, len(own)]):
        while start < stop:
            count = min(most, stop - start)
            implied = grid.of(time_ns[start] + steps(most, rate_hz)[:count])
            wrong = np.flatnonzero(implied != own[start : start + count])
            end = start + (int(wrong[0]) if len(wrong) else count)
            yield start, end
            start = end


def _arrow(block: Block, channels: list[str], most: int) -> Iterator[bytes]:
    for start in range(0, len(block.time_ns), most):
        times, values = block.time_ns[start : start + most], block.values[start : start + most]
        columns = [pa.repeat(block.source, len(times)), pa.array(times, pa.timestamp("ns", "UTC"))]
        columns += [pa.array(column) for column in np.ascontiguousarray(values.T)]
        batch = pa.record_batch(columns, names=["source", "time", *channels], metadata={MARK: "1"})
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        yield sink.getvalue().to_pybytes()


def _head(source: str, time_ns: int) -> dict[str, Any]:
    # So early a number would be read as seconds.
    early = time_ns < 10**8 * SECOND
    return {MARK: 1, "source": source, "time": f"{np.datetime64(time_ns, 'ns')}Z" if early else time_ns}


def _decimals(values: Floats) -> list[list[float]]:
    """Nine digits name a float32 exactly, and are half as long as its exact value. NaN becomes null."""
    with np.errstate(divide="ignore", invalid="ignore"):
        exact = np.clip(values.astype(np.float64), -1e39, 1e39)  # JSON has no infinity; this overflows to it
        shift = 10.0 ** np.clip(8 - np.floor(np.log10(np.abs(exact))), 0, 60)
        rows: list[list[float]] = (np.rint(exact * shift) / shift).tolist()
    return rows
