"""Data frames as arrays: all frames and all stations at once, so that the cost in Python is that of one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcls.readers.c37118.configuration import FLOAT_FREQUENCY, FLOAT_PHASORS, POLAR, Configuration
from gridcls.signals.samples import SECOND, Floats, Ints

_ABSENT = -0x8000  # what a concentrator puts in place of an integer that never came
_DEVIATION_HZ = 5.0

Words = NDArray[np.uint16]  # (frames, words); every field starts at an even byte


class _Fields(NamedTuple):
    """Pairs of numbers in one format: phasors, or a frequency and its rate of change."""

    format: int
    words: Ints  # where each pair lies in a frame, word by word
    columns: Ints  # of the first of each pair in the table
    factors: NDArray[np.float64]
    offsets: NDArray[np.float64]


class DataLayout:
    """Its table has, for each station: STAT, frequency, ROCOF, then each phasor's magnitude and angle."""

    def __init__(self, configuration: Configuration) -> None:
        self._time_base, self._words = configuration.time_base, configuration.data_bytes // 2
        self.first_columns: list[int] = []
        phasors: dict[int, list[tuple[int, int, float, float]]] = {}
        frequencies: dict[int, list[tuple[int, int, float, float]]] = {}
        column = 0
        for station in configuration.stations:
            self.first_columns.append(column)
            word, form = station.start // 2 + 1, station.format & (POLAR | FLOAT_PHASORS)
            for at, phasor in enumerate(station.phasors):
                place = word, column + 3 + 2 * at, phasor.scale, phasor.angle_offset
                phasors.setdefault(form, []).append(place)
                word += 4 if form & FLOAT_PHASORS else 2
            place = word, column + 1, 1.0, station.nominal_hz
            frequencies.setdefault(station.format & FLOAT_FREQUENCY, []).append(place)
            column += 3 + 2 * len(station.phasors)
        self._width, self._stats = column, [station.start // 2 for station in configuration.stations]
        self._phasors = [_fields(form, places) for form, places in phasors.items()]
        self._frequencies = [_fields(form, places) for form, places in frequencies.items()]
        # Streams whose keys are equal can be decoded together.
        self.key = repr((self._time_base, self._words, self._stats, phasors, frequencies))

    @np.errstate(over="ignore", invalid="ignore")
    def decode(self, frames: bytes) -> tuple[Ints, Floats]:
        """Times, and the table in volts, amperes, degrees and hertz."""
        words = np.frombuffer(frames, ">u2").reshape(-1, self._words)
        soc, fracsec = words.take(range(3, 7), axis=1).view(">u4").astype(np.int64).T
        time_ns = soc * SECOND + ((fracsec & 0xFFFFFF) * SECOND + self._time_base // 2) // self._time_base
        table = np.empty((len(words), self._width), np.float32)
        table[:, self.first_columns] = words[:, self._stats]
        for read, all_fields in ((_phasors, self._phasors), (_frequencies, self._frequencies)):
            for fields in all_fields:
                table[:, fields.columns], table[:, fields.columns + 1] = read(words, fields)
        return time_ns, table


def _fields(form: int, places: Sequence[tuple[int, int, float, float]]) -> _Fields:
    starts, columns, factors, offsets = map(np.array, zip(*places, strict=True))
    width = 4 if form & (FLOAT_PHASORS | FLOAT_FREQUENCY) else 2
    return _Fields(form, (starts[:, None] + np.arange(width)).ravel(), columns, factors, offsets)


def _pairs(words: Words, fields: _Fields, dtype: str) -> tuple[NDArray[Any], NDArray[Any]]:
    numbers = words.take(fields.words, axis=1).view(dtype)
    return numbers[:, ::2], numbers[:, 1::2]


def _present(integers: NDArray[Any]) -> NDArray[np.float64]:
    return np.where(integers == _ABSENT, np.nan, integers)


def _phasors(words: Words, fields: _Fields) -> tuple[NDArray[Any], NDArray[Any]]:
    if fields.format & FLOAT_PHASORS:
        first, second = _pairs(words, fields, ">f4")
        if not fields.format & POLAR:
            first, second = np.hypot(first, second), np.arctan2(second, first)
        return first, second * np.float32(180 / np.pi)
    first, second = _pairs(words, fields, ">i2")
    if fields.format & POLAR:
        # The magnitude has no sign, and no value to spare for being absent.
        magnitude, angle = np.where(second == _ABSENT, np.nan, first.view(">u2")), _present(second) / 1e4
    else:
        real, imaginary = _present(first), _present(second)
        magnitude, angle = np.hypot(real, imaginary), np.arctan2(imaginary, real)
    return magnitude * fields.factors, np.degrees(angle - fields.offsets)


def _frequencies(words: Words, fields: _Fields) -> tuple[NDArray[Any], NDArray[Any]]:
    if fields.format:
        hz, rocof = _pairs(words, fields, ">f4")
        # Some devices send the deviation as a float too. Exactly zero is what a dead one sends.
        return np.where((np.abs(hz) < _DEVIATION_HZ) & (hz != 0), hz + fields.offsets, hz), rocof
    millihertz, hundredths = _pairs(words, fields, ">i2")
    return fields.offsets + _present(millihertz) / 1000, _present(hundredths) / 100
