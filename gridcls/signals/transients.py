"""Sub-cycle transients: samples unlike the same point on the wave both a cycle before and a cycle after.

Steady harmonics and notches repeat, and a step agrees with one of the two neighbours, so neither counts.
Shapes: C channels, N samples.
"""

import math
from typing import NamedTuple

import numpy as np

from gridcls.signals.quality import stalled
from gridcls.signals.readings import Meter
from gridcls.signals.samples import Floats
from gridcls.signals.wave_shape import Reals, WaveShape
from gridcls.wire import Checkpointed

CURRENT_FACTOR = 6.0  # loads change their current's shape far more than the voltage's
_NOISE_FACTOR = 4.0
_FEWEST_SAMPLES_A_CYCLE = 12
_WAIT_CYCLES, _NOISE_CYCLES = 1.6, 6
_SAG_PU = 0.1
# After so many hops, a source that is always irregular gets a closer look only where it is more so.
YOUNG_HOPS, UNUSUAL = 30, 1.25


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
    rough: bool = False  # since the last look, a hop was irregular enough to hold a transient
    rough_until: int | None = None

    def suspects(self, irregularity: list[float], smallest_pu: float) -> bool:
        voltage, current = irregularity
        if not (voltage > smallest_pu / 2 or current > CURRENT_FACTOR * smallest_pu / 2):
            self.hops = 0
            return False
        self.hops += 1
        self.rough |= voltage > smallest_pu or current > CURRENT_FACTOR * smallest_pu
        voltage, current = (one if one == one else 0.0 for one in irregularity)
        (volts, amperes), share = self.usual, 1 / min(self.hops, YOUNG_HOPS)
        self.usual = (volts + (voltage - volts) * share, amperes + (current - amperes) * share)
        return self.hops <= YOUNG_HOPS or voltage > UNUSUAL * volts or current > UNUSUAL * amperes

    def look(
        self, end: int, samples: Floats, suspect: bool, meter: Meter, smallest_pu: float
    ) -> list[Transient]:
        """`samples` end before slot `end`. What lacks its later cycle is left for the next hop."""
        cycle, columns = meter.signal.samples_per_cycle, meter.voltages + meter.currents
        wait = math.ceil(_WAIT_CYCLES * cycle)
        if self.rough:
            self.rough, self.rough_until = False, end
        if cycle >= _FEWEST_SAMPLES_A_CYCLE and self._is_only_noise(end, samples, columns):
            self.judged_until, self.suspect = end - wait, suspect
            return []
        rows = np.asfortranarray(samples)[:, columns]
        good = np.flatnonzero(~np.isnan(rows).all(axis=1))
        if cycle < _FEWEST_SAMPLES_A_CYCLE or len(good) < 3 * cycle:
            self.suspect = bool(len(good)) and cycle >= _FEWEST_SAMPLES_A_CYCLE
            return []
        first, stop = int(good[0]), int(good[-1]) + 1
        ended, base = stop < len(rows), end - len(rows) + first
        if not ended and stop - first < _NOISE_CYCLES * cycle:
            self.suspect = True
            return []
        rows = rows[first:stop]
        if rows.shape[1] > 1:  # a recorder that sticks for a moment is bad data
            rows[1:][stalled(rows[1:], rows[:-1], meter.signal)] = np.nan
        span = range(max(self.judged_until - base, 0 if first else wait), len(rows) - (0 if ended else wait))
        self.judged_until, self.suspect = base + span.stop, suspect
        found = find(rows.T.astype(np.float64), len(meter.voltages), cycle, span, smallest_pu)
        return [one._replace(start=base + one.start, end=base + one.end) for one in found]

    def _is_only_noise(self, end: int, samples: Floats, columns: list[int]) -> bool:
        """Between its two neighbours, a transient makes an irregularity of twice its size.

        Only at the edge of the data does it make as little as a suspect, which is often a light load's noise.
        """
        if self.rough_until is not None and self.rough_until > end - len(samples):
            return False
        first, last = samples[0].tolist(), samples[-1].tolist()
        return any(first[at] == first[at] and last[at] == last[at] for at in columns)


def find(waves: Reals, voltages: int, cycle: float, span: range, smallest_pu: float) -> list[Transient]:
    """Those that peak in `span`, one for each half cycle. `waves` is (C, N), with the voltages first."""
    shape, found = WaveShape(waves, voltages, cycle), list[Transient]()
    floors = np.where(shape.is_voltage, 1, CURRENT_FACTOR) * smallest_pu
    if not (shape.departure[:, span.start : span.stop] > floors[:, None]).any():
        return found
    over = shape.departure > np.maximum(floors, _NOISE_FACTOR * shape.noise())[:, None]
    for first in span[:: shape.cycle // 2]:
        part = slice(first, min(first + shape.cycle // 2, span.stop))
        if not over[:, part].any():
            continue
        peaks, places = shape.departure[:, part].max(axis=1), shape.departure[:, part].argmax(axis=1) + first
        suspects = np.flatnonzero(over[:, part].any(axis=1)).tolist()
        if real := [channel for channel in suspects if _is_transient(shape, channel, int(places[channel]))]:
            when = (first + np.flatnonzero(over[real, part].any(axis=0))).tolist()
            voltage_pu, size = (peaks * shape.is_voltage)[real].max(), (peaks / floors)[real].max()
            found.append(Transient(when[0], when[-1] + 1, float(voltage_pu), float(size)))
    return found


def _is_transient(shape: WaveShape, channel: int, at: int) -> bool:
    """Whether it is gone within a cycle, and is neither the edge of a lasting change nor a steady notch."""
    own, cycle, is_voltage = shape.departure[channel], shape.cycle, shape.is_voltage
    peak, kin = own[at], is_voltage == is_voltage[channel]
    if (own[max(0, at - cycle) : at + cycle] > peak / 2).sum() > cycle / 2:
        return False
    # What is there as the data begins or ends may have lasted.
    edge = min(max(1, min(at, len(own) - 1 - at) // 2), cycle // 8 + 1)
    outer = own[:edge] if at < cycle else own[-edge:] if at >= len(own) - cycle else own[:0]
    if outer.max(initial=0) > peak / 3:
        return False
    lasting = shape.lasting[:, max(0, at - cycle // 2) : at + cycle // 2 + 1].max(axis=1)
    if not is_voltage[channel] and lasting[is_voltage].max(initial=0) > _SAG_PU:
        return False
    # A notch that is narrower than a sample is caught in some cycles and missed in others.
    lone = (own[max(0, at - 1) : at + 2] > peak / 3).sum() == 1
    if lone and peak < 1.3 * shape.usual_spike(kin):
        return False
    # There, a current's decaying offset is seen from one side only.
    return bool(peak > (4 if outer.size and not is_voltage[channel] else 1.3) * lasting[kin].max())
