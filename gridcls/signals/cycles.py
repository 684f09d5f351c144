"""What the meter takes from a waveform's samples: each frame's RMS and phasor, and how well it repeats.

Every sum is a dot product of its own in float64, so a hop's figures do not depend on its batch.
Shapes: B hops, L samples, C channels with the voltages first, F frames a hop and the two before it.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcls.signals.samples import Floats

Phasors = NDArray[np.complex64]

_SAMPLES_AT_ONCE = 131_072  # so that they stay in the cache


class Cycles(NamedTuple):
    rms: Floats  # (B, C, F) of the cycle that ends with each frame
    phasors: Phasors  # (B, C, F) its fundamental, of 1/√2 times the RMS
    # (B, C) The largest second difference over cycles, which cancels a steady wave even off its frequency.
    unrepeated: Floats
    # (B,) One count of the converter, where the current inputs are so idle that they often read exactly zero.
    resolution: Floats


class CycleMeter:
    def __init__(self, cycle: float, frame: int, hop: int, voltages: list[int], currents: list[int]) -> None:
        """`cycle`, `frame` and `hop` are in samples, and the lists are of columns."""
        self._cycle, self._frame, self._hop, self._columns = cycle, frame, hop, voltages + currents
        self._voltages, self._currents = slice(len(voltages)), slice(len(voltages), None)
        weights = cycle_weights(cycle)
        self._length, self._frames = len(weights), hop // frame + 2
        self._turns = np.exp(-2j * np.pi * np.arange(self._length) / cycle)
        self._kernel = np.stack([weights * self._turns.real, weights * self._turns.imag])

    def read(self, pieces: Floats) -> Cycles:
        """`pieces` is (B, L, channels), each ending with its hop."""
        recent = pieces[:, -2 * self._length - self._hop :].transpose(0, 2, 1)
        size = max(1, _SAMPLES_AT_ONCE // (recent.shape[1] * recent.shape[2]))
        parts = [self._read(recent[first : first + size]) for first in range(0, len(recent), size)]
        return parts[0] if len(parts) == 1 else Cycles(*map(np.concatenate, zip(*parts, strict=True)))

    def _read(self, recent: Floats) -> Cycles:
        in_order = self._columns == list(range(recent.shape[1]))
        rows = np.ascontiguousarray(recent if in_order else recent[:, self._columns])
        waves = rows[..., -self._length - self._frame - self._hop :].astype(np.float64)
        power, phasors = self._sums(windows(waves, self._length, self._frame))
        if np.isnan(waves[..., 0]).any():
            for kin in (self._voltages, self._currents):
                self._read_first_cycles(waves[:, kin], power[:, kin], phasors[:, kin])
        return Cycles(
            np.sqrt(power).astype(np.float32),
            phasors.astype(np.complex64),
            self._unrepeated(rows),
            _resolution(rows[:, self._currents]),
        )

    def _sums(self, cycles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean square and the fundamental over the last axis."""
        squares = np.vecdot(cycles, cycles)
        if excess := self._length - self._cycle:
            squares -= excess / 2 * (cycles[..., 0] ** 2 + cycles[..., -1] ** 2)
        parts = np.empty((*squares.shape, 2))
        np.vecdot(cycles[..., None, :], self._kernel, out=parts)
        return squares / self._cycle, parts.view(np.complex128)[..., 0]

    def _read_first_cycles(self, waves: np.ndarray, power: np.ndarray, phasors: np.ndarray) -> None:
        """Frames seldom begin with a record. Its first reads its first cycle, maybe the only healthy one."""
        hops = np.flatnonzero(np.isnan(waves[..., 0]).all(axis=1))
        firsts = np.isnan(waves[hops]).all(axis=1).argmin(axis=1)
        for hop, first in zip(hops.tolist(), firsts.tolist(), strict=True):
            if first and (frame := math.ceil(first / self._frame)) < self._frames:
                power[hop, :, frame], phasor = self._sums(waves[hop, :, first : first + self._length])
                phasors[hop, :, frame] = phasor / self._turns[frame * self._frame - first]

    def _unrepeated(self, rows: Floats) -> Floats:
        hop, lag = self._hop, round(self._cycle)
        left = np.float32(2 * math.cos(2 * math.pi * lag / self._cycle)) * rows[..., -hop - lag : -lag]
        left -= rows[..., -hop:] + rows[..., -hop - 2 * lag : -2 * lag]
        largest: Floats = np.fmax.reduce(np.abs(left, out=left), axis=2)
        return largest


def windows(waves: np.ndarray, length: int, step: int, first: int = 0) -> np.ndarray:
    """A view of every `step`th window along the last axis. `sliding_window_view` costs more than the sums."""
    waves, size = np.ascontiguousarray(waves), waves.itemsize
    shape = (*waves.shape[:-1], (waves.shape[-1] - first - length) // step + 1, length)
    return np.ndarray(shape, waves.dtype, waves, first * size, (*waves.strides[:-1], step * size, size))


def cycle_weights(cycle: float) -> NDArray[np.float64]:
    """For a cycle's mean. Where that is no whole number of samples, the two at its ends count in part."""
    weights = np.ones(math.ceil(cycle))
    weights[[0, -1]] -= (len(weights) - cycle) / 2
    return weights / cycle


def _resolution(rows: Floats) -> Floats:
    least = np.zeros(len(rows), np.float32)
    zeros = rows == 0
    # A few zeros are only crossings: all the hops together then have too few to make one idle.
    if (total := np.count_nonzero(zeros)) and 4 * total + np.count_nonzero(rows != rows) > rows[0].size:
        counts = [flags.reshape(len(rows), -1).sum(axis=1, dtype=np.int32) for flags in (zeros, rows == rows)]
        if (idle := 4 * counts[0] > counts[1]).any():
            least[idle] = np.fmin.reduce(np.where(zeros[idle], np.nan, np.abs(rows[idle])), axis=(1, 2))
    return least
