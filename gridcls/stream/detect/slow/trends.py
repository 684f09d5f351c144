"""Adds a batch of hops to their sources' trends, and does in arrays all that needs no other state."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from gridcls.signals.readings import Readings
from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal
from gridcls.signals.slow.excursions import SLOWEST_TICK_S, Ticks
from gridcls.signals.slow.spectra import HISTORY_S, bands
from gridcls.signals.slow.trend import FREQUENCY, Decimator, medians
from gridcls.stream.detect.segment import Segment
from gridcls.wire import Checkpointed

_BRIDGED_S = 5.0  # a trend goes on across a gap this short
_SPARE_S = 16.0
_POINTS_AT_ONCE = 16_384  # of windows, so that they stay in the cache


class Trend(Checkpointed):
    """Its slots are points: hop k has those from k times the points in a hop."""

    segment: Segment | None = None


class TrendReading(msgspec.Struct, gc=False):
    """What one hop adds. Its segment may already hold later points, which must not be looked at."""

    segment: Segment
    end: int
    fresh: bool  # its segment begins with it
    levels: list[float]  # of frequency, at the ticks that end in it
    looks: list[tuple[int, Floats, bool]]  # the band, its spectrum, and whether that has a peak


class TrendMeter:
    def __init__(self, signal: Signal, frame_samples: int, hop_samples: int) -> None:
        self.decimator, self._hop = Decimator(signal, frame_samples, hop_samples), hop_samples
        self.rate_hz = self.decimator.rate_hz
        self.ticks, self.bands = Ticks.at(self.rate_hz), bands(self.rate_hz)
        self.history = max([round(HISTORY_S * self.rate_hz), *(band.length for band in self.bands)])
        self.enabled = signal.kind != "generic" and self.ticks.tick_s <= SLOWEST_TICK_S

    def slot(self, point: int) -> int:
        return point * self._hop // self.decimator.points

    def read(
        self, hops: Sequence[tuple[Trend, int]], pieces: Floats, readings: Readings
    ) -> list[TrendReading | None]:
        """Each hop is its source's trend and the slot at which it ends. None for one that adds nothing."""
        if not self.enabled:
            return [None] * len(hops)
        points, tick, spare = self.decimator.points, self.ticks.points, round(_SPARE_S * self.rate_hz)
        results: list[TrendReading | None] = []
        added = self.decimator.read(pieces, readings)
        # Mostly a hop is one tick, whose level then needs no other points.
        own_levels: list[Any] = (
            medians(added[..., FREQUENCY]).tolist() if points == tick else [None] * len(hops)
        )
        unlevelled = []
        for (trend, end_slot), rows, level in zip(hops, added, own_levels, strict=True):
            end, segment = end_slot // self._hop * points, trend.segment
            fresh = segment is None or not -points <= end - points - segment.end <= _BRIDGED_S * self.rate_hz
            if segment is None or fresh:
                segment = trend.segment = Segment(end - points, end - points, end - points, rows[:0], 0)
            elif end == segment.end:  # a gap began and ended in this hop
                results.append(None)
                continue
            reading = TrendReading(segment, end, fresh, [level] * (end // tick - segment.end // tick), [])
            if missing := end - points - segment.end:
                segment.append(np.full((missing, rows.shape[1]), np.nan, np.float32), spare)
            segment.append(rows, spare)
            results.append(reading)
            if reading.levels and (missing or level is None):
                unlevelled.append(reading)
        self._fill_levels(unlevelled)
        self._fill_looks([reading for reading in results if reading])
        return results

    def _fill_levels(self, readings: list[TrendReading]) -> None:
        size = self.ticks.points
        wanted = [(reading, at) for reading in readings for at in range(-len(reading.levels), 0)]
        if not wanted:
            return
        firsts = ((reading.segment, (reading.end // size + at) * size) for reading, at in wanted)
        series = np.array([segment.cut(first, first + size) for segment, first in firsts])[..., FREQUENCY]
        for (reading, at), level in zip(wanted, medians(series).tolist(), strict=True):
            reading.levels[at] = level

    def _fill_looks(self, readings: list[TrendReading]) -> None:
        points = self.decimator.points
        for number, band in enumerate(self.bands):
            every, length = band.every, band.length
            due = [
                one for one in readings if one.end % every < points and one.end - length >= one.segment.first
            ]
            size = max(1, _POINTS_AT_ONCE // length)
            for some in (due[first : first + size] for first in range(0, len(due), size)):
                spectra = band.spectra(np.array([one.segment.cut(one.end - length, one.end) for one in some]))
                for reading, amplitudes, peaked in zip(some, *spectra, strict=True):
                    reading.looks.append((number, amplitudes, peaked))
