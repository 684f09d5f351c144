"""Sub-cycle transients: samples unlike the same point on the wave both a cycle before and a cycle after.

Steady harmonics and notches repeat, and a step agrees with one of the two neighbours, so neither counts.
In the first and last cycle of a record, the two nearest cycles stand in. Shapes: C channels, N samples.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcls.signals.quality import stalled
from gridcls.signals.readings import Meter
from gridcls.signals.samples import Floats
from gridcls.wire import Checkpointed

Reals = NDArray[np.float64]

_CURRENT_FACTOR = 6.0  # loads change their current's shape far more than the voltage's
_NOISE_FACTOR = 4.0
_FEWEST_SAMPLES_A_CYCLE = 12
_WAIT_CYCLES, _NOISE_CYCLES = 1.6, 6
_SAG_PU = 0.1
# After so many hops, a source that is always irregular gets a closer look only where it is more so.
_YOUNG_HOPS, _UNUSUAL = 30, 1.25


class Transient(NamedTuple):
    start: int
    end: int
    voltage_pu: float  # of the crest; 0 if it showed in a current alone
    size: float  # in multiples of the smallest that counts


class Transients(Checkpointed):
    """Chooses the hops of one source that deserve a closer look, and takes it."""

    judged_until: int = 0
    suspect: bool = False
    hops: int = 0
    usual: tuple[float, float] = (0.0, 0.0)  # irregularity

    def suspects(self, irregularity: list[float], smallest_pu: float) -> bool:
        voltage, current = irregularity
        if not (voltage > smallest_pu / 2 or current > _CURRENT_FACTOR * smallest_pu / 2):
            self.hops = 0
            return False
        self.hops += 1
        voltage, current = (one if one == one else 0.0 for one in irregularity)
        (volts, amperes), share = self.usual, 1 / min(self.hops, _YOUNG_HOPS)
        self.usual = (volts + (voltage - volts) * share, amperes + (current - amperes) * share)
        return self.hops <= _YOUNG_HOPS or voltage > _UNUSUAL * volts or current > _UNUSUAL * amperes

    def look(
        self, end: int, samples: Floats, suspect: bool, meter: Meter, smallest_pu: float
    ) -> list[Transient]:
        """`samples` end before slot `end`. What lacks its later cycle is left for the next hop."""
        cycle, rows = meter.signal.samples_per_cycle, samples[:, meter.voltages + meter.currents]
        good = np.flatnonzero(~np.isnan(rows).all(axis=1))
        if cycle < _FEWEST_SAMPLES_A_CYCLE or len(good) < 3 * cycle:
            self.suspect = bool(len(good)) and cycle >= _FEWEST_SAMPLES_A_CYCLE
            return []
        first, stop = int(good[0]), int(good[-1]) + 1
        ended, base = stop < len(rows), end - len(rows) + first
        if not ended and stop - first < _NOISE_CYCLES * cycle:
            self.suspect = True
            return []
        rows, wait = rows[first:stop], math.ceil(_WAIT_CYCLES * cycle)
        if rows.shape[1] > 1:  # a recorder that sticks for a moment is bad data
            rows[1:][stalled(rows[1:], rows[:-1], meter.signal)] = np.nan
        span = range(max(self.judged_until - base, 0 if first else wait), len(rows) - (0 if ended else wait))
        self.judged_until, self.suspect = base + span.stop, suspect
        found = find(rows.T.astype(np.float64), len(meter.voltages), cycle, span, smallest_pu)
        return [one._replace(start=base + one.start, end=base + one.end) for one in found]


def find(waves: Reals, voltages: int, cycle: float, span: range, smallest_pu: float) -> list[Transient]:
    """Those that peak in `span`, one for each half cycle. `waves` is (C, N), with the voltages first."""
    is_voltage = np.arange(len(waves)) < voltages
    crests, period = _crests_and_period(waves, is_voltage, cycle)
    departure, lasting = (np.nan_to_num(part / crests[:, None]) for part in _departures(waves, period))
    whole = round(period)
    by_cycle = departure[:, : waves.shape[1] // whole * whole].reshape(len(waves), -1, whole).max(axis=2)
    noise = np.quantile(by_cycle, 0.5, axis=1, method="lower")
    floors = np.where(is_voltage, 1, _CURRENT_FACTOR) * smallest_pu
    over = departure > np.maximum(floors, _NOISE_FACTOR * noise)[:, None]
    found = []
    for first in span[:: whole // 2]:
        part = slice(first, min(first + whole // 2, span.stop))
        real = [
            channel
            for channel in np.flatnonzero(over[:, part].any(axis=1)).tolist()
            if _passes(departure, lasting, is_voltage, channel, part, whole)
        ]
        if real:
            when, peaks = np.flatnonzero(over[real, part].any(axis=0)), departure[real, part].max(axis=1)
            voltage_pu, size = (peaks * is_voltage[real]).max(), (peaks / floors[real]).max()
            found.append(
                Transient(first + int(when[0]), first + int(when[-1]) + 1, float(voltage_pu), float(size))
            )
    return found


def _passes(
    departure: Reals, lasting: Reals, is_voltage: NDArray[np.bool_], channel: int, part: slice, cycle: int
) -> bool:
    """Whether it is gone within a cycle, and is more than the edge of a change that lasts."""
    own = departure[channel]
    at = part.start + int(own[part].argmax())
    peak, near = own[at], slice(max(0, at - cycle // 2), at + cycle // 2 + 1)
    if (own[max(0, at - cycle) : at + cycle] > peak / 2).sum() > cycle / 2:
        return False
    # What is there as the data begins or ends may have lasted.
    edge = math.ceil(cycle / 12) + 1
    if (at < cycle and own[:edge].max() > peak / 5) or (
        at >= len(own) - cycle and own[-edge:].max() > peak / 5
    ):
        return False
    if not is_voltage[channel] and lasting[is_voltage, near].max(initial=0) > _SAG_PU:
        return False
    return bool(peak > 1.3 * lasting[is_voltage == is_voltage[channel], near].max())


def _crests_and_period(waves: Reals, is_voltage: NDArray[np.bool_], cycle: float) -> tuple[Reals, float]:
    """Each channel gets the largest crest of its kind, or infinity if those are only noise."""
    lag, clean = round(cycle), np.nan_to_num(waves)
    tones = _sliding_mean(clean * np.exp(-2j * np.pi * np.arange(waves.shape[1]) / cycle), lag)
    some = slice(None, None, lag // 4)
    crests = np.median(2 * np.abs(tones[:, some]), axis=1)
    power = np.median(_sliding_mean(clean**2, lag)[:, some] - _sliding_mean(clean, lag)[:, some] ** 2, axis=1)
    crests[crests**2 <= power] = 0
    volts, amperes = crests[is_voltage].max(initial=0), crests[~is_voltage].max(initial=0)
    clock = tones[is_voltage == bool(volts)]
    turn = np.median(np.angle((clock[:, lag:] * clock[:, :-lag].conj()).sum(axis=0))) / (2 * np.pi * lag)
    period = np.clip(1 / (1 / cycle + turn), 0.9 * cycle, 1.1 * cycle)
    return np.where(is_voltage, volts or math.inf, amperes or math.inf), float(period)


def _departures(waves: Reals, period: float) -> tuple[Reals, Reals]:
    """How far each sample lies outside what its two neighbouring cycles span, and how far apart those are."""
    count = waves.shape[1]
    at = np.arange(count)
    # Without the fundamental's slope, the samples on either side of a point on the wave bracket it closely.
    carrier = np.exp(2j * np.pi * at / period)
    rest = waves - (2 * (np.nan_to_num(waves) * carrier.conj()).mean(axis=1)[:, None] * carrier).real
    jitter = round(period / 200)
    taps = [rest[:, np.clip(at + shift, 0, count - 1)] for shift in range(-jitter, jitter + 2)]
    low, high = (np.pad(f(taps, axis=0), ((0, 0), (0, 1)), constant_values=np.nan) for f in (np.min, np.max))
    before = np.where(at >= period, at - period, at + 2 * period)
    after = np.where(at + period < count - 1, at + period, at - 2 * period)
    one, other = (np.where((to >= 0) & (to < count - 1), to, count).astype(int) for to in (before, after))
    lows, highs = np.stack([low[:, one], low[:, other]]), np.stack([high[:, one], high[:, other]])
    departure = np.maximum(lows.min(axis=0) - rest, rest - highs.max(axis=0))
    return departure.clip(0), (lows.max(axis=0) - highs.min(axis=0)).clip(0)


def _sliding_mean(values: np.ndarray, length: int) -> np.ndarray:
    sums = np.cumsum(values, axis=1)
    return np.asarray((sums[:, length:] - sums[:, :-length]) / length)
