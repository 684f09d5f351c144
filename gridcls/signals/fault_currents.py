"""What the phase currents say at one moment of a fault, and when that fault began and ended.

`rows` are a source's recent samples, (L, channels), and end with the frame that is being read.
"""

import cmath
import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcls.signals.cycles import cycle_weights
from gridcls.signals.readings import Meter
from gridcls.signals.samples import Floats


class Flow(NamedTuple):
    """Of one cycle, or one frame of phasors."""

    sizes: list[float]  # the RMS of each phase's fundamental
    phasors: list[complex]  # the same with their angles; empty unless all three phases have one
    rms: float  # the largest, with harmonics and offset
    second: float = 0.0  # the second harmonic's share, which marks a transformer's inrush
    distortion: float = 0.0  # the second's and the third's, which a saturated CT has too

    @property
    def level(self) -> float:
        return max(self.sizes)


def phase_columns(meter: Meter) -> list[int]:
    return [column for column in meter.currents if meter.signal.channels[column] != "in"]


def flow(rows: Floats, meter: Meter) -> Flow | None:
    """None where no current is known. A phase that is missing has a size of -1.

    It runs for each frame of a fault, and three values are far too few for arrays.
    """
    first = second = third = 0.0
    if meter.signal.kind == "phasor":
        row = rows[-1].tolist()
        rms = sizes = [row[column] for column in meter.currents]
        angles = [math.radians(row[column]) for column in meter.current_angles]
        phasors = list(map(cmath.rect, sizes, angles)) if math.isfinite(sum(angles)) else []
    else:
        weights, turns = _harmonic_filters(meter.signal.samples_per_cycle)
        waves = rows[-len(weights) :, phase_columns(meter)].astype(float)
        tones, rms = (turns @ waves).tolist(), np.sqrt(weights @ waves**2).tolist()
        phasors, sizes = tones[0], [abs(own) for own in tones[0]]
        first, second, third = (math.hypot(*[abs(own) for own in tone if own == own]) for tone in tones)
    if not (known := [own for own in rms if own == own]):
        return None
    return Flow(
        [size if size == size else -1.0 for size in sizes],
        phasors if len(phasors) == 3 and cmath.isfinite(sum(phasors)) else [],
        max(known),
        second / (first or 1),
        math.hypot(second, third) / (first or 1),
    )


@lru_cache(maxsize=64)
def _harmonic_filters(cycle: float) -> tuple[NDArray[np.float64], NDArray[np.complex128]]:
    """The weights of a cycle's mean, and those that give the RMS phasors of its first three harmonics."""
    weights, orders = cycle_weights(cycle), np.arange(1, 4)[:, None]
    turns = np.exp(-2j * np.pi * orders * np.arange(len(weights)) / cycle) * (2 * orders < cycle)
    return weights, turns * weights * math.sqrt(2)


def since_inception(rows: Floats, meter: Meter, span: int, load: float) -> int:
    """How many of the last `span` rows belong to the fault."""
    currents = rows[:, phase_columns(meter)]
    if meter.signal.kind == "phasor":
        rise = np.fmax.reduce(currents[-span:], axis=1) - load
        return span - int((rise >= np.nanmax(rise) / 2).argmax())
    lag = round(meter.signal.samples_per_cycle)
    change = np.nan_to_num(np.abs(currents[-span:] - currents[-span - lag : -lag])).max(axis=1)
    return span - int((change >= min(change.max() / 2, max(change.max() / 10, load / 2))).argmax())


def since_clearing(rows: Floats, meter: Meter, span: int, plateau: float) -> int:
    """How many of the last `span` rows come after a fault whose current was lately `plateau`."""
    currents = rows[:, phase_columns(meter)]
    if meter.signal.kind == "phasor":
        levels = np.fmax.reduce(currents[-span:], axis=1)
        return int((levels[::-1] >= (plateau + levels[-1]) / 2).argmax())
    # A slope, since a CT goes on giving a slow tail after the current is broken.
    cycle = meter.signal.samples_per_cycle
    lag = max(1, round(cycle / 8))
    slopes = np.nan_to_num(np.abs(currents[-span:] - currents[-span - lag : -lag])).max(axis=1)
    slopes /= 2 * math.sqrt(2) * math.sin(math.pi * lag / cycle)
    limit = min(max(plateau / 4, 1.3 * slopes[-meter.frame :].max()), 0.8 * slopes.max())
    return int((slopes[::-1] >= limit).argmax()) + lag // 2


def polarities(load: list[complex]) -> list[int]:
    """-1 for the one CT that a balanced load shows to be wired the other way round from the rest."""
    size = sum(map(abs, load)) / 3
    return [-1 if 2 * abs(sum(load) - 2 * own) < size < abs(sum(load)) / 1.5 else 1 for own in load]


def faulted_phases(added: list[complex], distorted: bool, pus: list[float]) -> str:
    """From what the fault adds to each current, as relays select phases. The rotation does not matter.

    A fault on one phase adds the same to the two others, however the zero sequence divides. One between
    two phases is half way to that. In doubt, `pus` decide: the voltages of the three phases, if known.
    """
    sizes = [abs(own) for own in added]
    without = [abs(added[at - 1] - added[at - 2]) for at in range(3)]  # between the two other phases
    residual = abs(sum(added)) / max(sizes)
    single = min(without) <= (0.4 if residual > 1 else 0.27) * max(without)
    if residual <= 1 and 0.15 * max(without) < min(without) < 0.4 * max(without) and not math.isnan(sum(pus)):
        lowest, middle, highest = sorted(pus or [1.0] * 3)
        single = middle - lowest > highest - middle if highest - lowest > 0.1 else single
    if single:
        return "ABC"[without.index(min(without))] + "G"
    if min(sizes) > 0.6 * max(sizes) and min(without) > 0.7 * max(without):
        return "ABC"
    # A CT that saturates makes a residual current of its own.
    grounded = residual > (0.5 if distorted else 0.2)
    healthy = sizes.index(min(sizes)) if grounded else without.index(max(without))
    return ("BC", "CA", "AB")[healthy] + "G" * grounded


def turned(parts: list[tuple[float, float]], radians: float) -> list[complex]:
    return [complex(*own) * cmath.exp(1j * radians) for own in parts]
