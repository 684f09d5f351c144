"""Puts values that come one a message together into frames."""

import math
from dataclasses import dataclass, field

import numpy as np

from gridcls.readers.messages.parsed import Samples
from gridcls.signals.samples import Ints

_FASTER = 8  # than the configured rate, at most


@dataclass(slots=True)
class PartialFrame:
    slot: int  # at the configured rate
    time_ns: int
    offset: int
    present: int  # a bit for each channel
    values: list[float]


@dataclass(slots=True)
class Open:
    """One source's unfinished frames, by time, in the order of their first values."""

    frames: dict[int, PartialFrame] = field(default_factory=dict)
    seen: int = 0  # a bit for each channel that the source has ever sent
    settled: bool = False  # whether it has had the time to send all that it has
    newest: dict[int, PartialFrame] = field(default_factory=dict)  # of each slot


class Assembler:
    """A frame leaves when it and all before it are whole, or when `patience` newer ones are waiting.

    Those must also span `patience_ns`, as a faster device's do not. Counting frames as well as seconds keeps
    a wrong clock from flushing or stalling a source.
    """

    def __init__(self, channels: int, patience: int, patience_ns: int, max_sources: int) -> None:
        self._patience_ns = patience_ns
        self._channels, self._patience, self._max_sources = channels, patience, max_sources
        self.open: dict[str, Open] = {}

    def add(self, samples: Samples, slots: Ints) -> Samples:
        assert samples.columns is not None
        everything = 2**self._channels - 1
        done: list[tuple[str, PartialFrame]] = []
        numbers = (slots, samples.time_ns, samples.offsets, samples.values[:, 0])
        for source, column, slot, time_ns, offset, value in zip(
            samples.sources, samples.columns, *(array.tolist() for array in numbers), strict=True
        ):
            if (waiting := self.open.get(source)) is None:
                if len(self.open) >= self._max_sources:
                    done += self._unfinished(list(self.open))
                    self.open.clear()
                waiting = self.open[source] = Open()
            frames = waiting.frames
            # A frame's values may differ a little in time, but a faster device has several frames in a slot.
            frame = frames.get(time_ns) or waiting.newest.get(slot)
            if frame is None or (frame.time_ns != time_ns and frame.present >> column & 1):
                frame = PartialFrame(slot, time_ns, offset, 0, [math.nan] * self._channels)
                frames[time_ns] = waiting.newest[slot] = frame
            frame.values[column] = value
            frame.present |= 1 << column
            waiting.seen |= 1 << column
            while frames:
                first = next(iter(frames))
                span_ns = abs(next(reversed(frames)) - first)
                if len(frames) > (
                    self._patience if span_ns >= self._patience_ns else _FASTER * self._patience
                ):
                    waiting.settled = True
                elif frames[first].present != (waiting.seen if waiting.settled else everything):
                    break
                # It takes the offset of the message that let it go, to keep its place among the others.
                frames[first].offset = offset
                done.append((source, whole := frames.pop(first)))
                if waiting.newest.get(whole.slot) is whole:
                    del waiting.newest[whole.slot]
        return self._samples(done)

    def unfinished(self, sources: list[str]) -> Samples:
        return self._samples(self._unfinished(sources))

    def _unfinished(self, sources: list[str]) -> list[tuple[str, PartialFrame]]:
        return [(name, f) for name in sources if name in self.open for f in self.open[name].frames.values()]

    def _samples(self, frames: list[tuple[str, PartialFrame]]) -> Samples:
        return Samples(
            np.array([frame.offset for _, frame in frames], np.int64),
            [source for source, _ in frames],
            np.array([frame.time_ns for _, frame in frames], np.int64),
            np.array([frame.values for _, frame in frames], np.float32).reshape(-1, self._channels),
        )
