"""A hop at a glance, which is all that a calm source needs of it. Shapes: P phases, S kinds of step."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from numpy.typing import NDArray


class HopSummary(msgspec.Struct, gc=False):
    """NaN where the hop had no good frame."""

    lowest: list[float]  # (P,)
    highest: list[float]
    mean: list[float]
    steps: list[float]  # (S,) the largest
    current: float  # the mean of the most loaded phase
    frequency: float  # the mean distance from nominal
    worst_frequency: float
    worst_rocof: float
    # For voltage and current, how far a waveform is from repeating the two cycles before, over its crest.
    irregularity: list[float]
    angle_step: float  # degrees by which a voltage phasor's turn differs from that of the frame before
    switched: bool  # a contact has changed


class HopSummaries(NamedTuple):
    """The same of many hops, which are the first axis."""

    lowest: NDArray[Any]
    highest: NDArray[Any]
    mean: NDArray[Any]
    steps: NDArray[Any]
    current: NDArray[Any]
    frequency: NDArray[Any]
    worst_frequency: NDArray[Any]
    worst_rocof: NDArray[Any]
    irregularity: NDArray[Any]
    angle_step: NDArray[Any]
    switched: NDArray[Any]

    def of(self, hops: slice | NDArray[Any]) -> "HopSummaries":
        return HopSummaries(*(column[hops] for column in self))

    def each(self) -> Iterator[HopSummary]:
        return map(HopSummary, *(column.tolist() for column in self))
