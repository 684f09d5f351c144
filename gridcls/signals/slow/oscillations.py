"""Oscillations in one band of one source. Times are points of the trend.

A peak well above the source's usual spectrum is a suspect. So is every step and fault, so a suspect is an
oscillation only once a single mode has explained several cycles of it.
"""

import statistics
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from msgspec import field

from gridcls.signals.samples import Floats
from gridcls.signals.slow.modes import Mode, envelope, fit
from gridcls.signals.slow.spectra import LOOKS_A_WINDOW, QUANTITIES, Band, bases, peaks
from gridcls.signals.slow.trend import FREQUENCY
from gridcls.wire import Checkpointed

_ABOVE_USUAL = 5.0  # in amplitude
_MEMORY_S = 600.0
_CYCLES, _SHORTEST_S = 7, 8.0
# A mode is believed at once where it stands alone. Beside another, it has to last for several spans.
_CLEAR_SHARE, _PRESENT_SHARE, _LASTING_SPANS = 0.8, 0.4, 3
_DOUBT_LOOKS = 3 * LOOKS_A_WINDOW
# Every switching leaves a ringdown. One smaller than this, in each quantity, is no event.
_DECAYING, _RINGDOWNS = 0.01, (0.007, 0.005, 0.25)
_DEAD_BEAT = 0.12  # gone within a few cycles, whatever its size
_SWITCHED = 0.22  # a square wave's third harmonic is a third
_DROPOUT = 0.5  # of the amplitude at which it picked up
# Every forced oscillation grows for its first cycles, so damping is the median of several fits.
_FEWEST_FITS, _DAMPING_FITS, _MODE_FITS = 5, 9, 7
_GROWN = 1.5

Cut = Callable[[int, int], Floats]


class Oscillation(Checkpointed):
    first: int  # the trend is kept from here
    quantity: int
    hz: float
    pickup: float
    seen: int  # the end of the last look that showed it
    looks: int = 0  # since it was first suspected
    spans: int = 1  # how many a fit takes
    confirmed: bool = False
    onset: int = 0
    end: int = 0
    reported: int = len(QUANTITIES)  # the first of the quantities in which it has been seen
    largest: list[tuple[float, float]] = field(
        default_factory=list
    )  # amplitude and hertz of fits, in that one
    dampings: list[float] = field(default_factory=list)
    measured: tuple[float, float] | None = None  # its damping, and its amplitude by then over the pickup
    over: bool = False
    first_amplitude: float = 0.0  # in its present quantity and mode
    has_grown: bool = False

    @property
    def mode_hz(self) -> float:
        return statistics.median_high(hertz for _, hertz in self.largest)

    @property
    def amplitude(self) -> float:
        return self.largest[0][0]

    def damping_ratio(self, final: bool) -> float | None:
        """As it began, or as it last grew. None while growth may yet prove to be just its onset."""
        ratio = self.measured[0] if self.measured else _damping(self.dampings)
        enough = self.measured or len(self.dampings) >= (3 if final else _FEWEST_FITS)
        if ratio >= 0 or (enough and self.has_grown):
            return ratio
        return 0.0 if self.measured or (enough and final) else None

    def span(self, band: Band) -> int:
        return self.spans * _span(self.hz, band)

    def kept_from(self, end: int, band: Band) -> int:
        return max(self.first, end - _LASTING_SPANS * _span(self.hz, band) - band.length)


class Oscillations(Checkpointed):
    usual: Floats | None = None  # (3, K) mean squared amplitudes
    learned: int = 0
    looks: int = 0
    current: Oscillation | None = None

    @property
    def in_doubt(self) -> bool:
        """A suspect is being judged. One that lasts and is no oscillation is the source's new noise."""
        suspect = self.current
        return suspect is not None and not suspect.confirmed and suspect.looks <= _DOUBT_LOOKS

    def look(self, amplitudes: Floats, peaked: bool, cut: Cut, first: int, end: int, band: Band) -> None:
        """Takes the spectrum of the window that ends before `end`. The trend can be `cut` from `first` on."""
        self.looks += 1
        peak = self._strongest(amplitudes, band) if peaked else None
        if peak and not self.current:
            self.current = Oscillation(first, *peak, end)
        if current := self.current:
            current.looks += 1
            if current.confirmed:
                self._follow(current, peak, cut, end, band)
            else:
                self._judge(current, peak, cut, end, band)
        # Windows overlap, so that after the first few it is enough to learn from some.
        due = self.learned < 2 * LOOKS_A_WINDOW or not self.looks % LOOKS_A_WINDOW
        if due and not (self.in_doubt or (self.current and self.current.confirmed)):
            self._learn(amplitudes, band)

    def _learn(self, amplitudes: Floats, band: Band) -> None:
        smoothing, least = _learning(band)
        power = (amplitudes * amplitudes).dot(smoothing)
        self.learned += 1
        if self.usual is None:
            self.usual = power
            return
        share = max(1 / self.learned, band.length / band.rate_hz / _MEMORY_S)
        # One event hardly moves it, but a lasting rise is soon learned, even from nothing.
        self.usual = self.usual + share * np.fmin(power - self.usual, 7 * self.usual + least)

    def _strongest(self, amplitudes: Floats, band: Band) -> tuple[int, float, float] | None:
        """The quantity, frequency and pickup level of the peak to follow, if any is above its own."""
        if self.usual is None:
            return None
        usual = _ABOVE_USUAL * np.sqrt(self.usual)
        tops = peaks(amplitudes)
        if not (tops > np.maximum(band.floors, np.minimum(usual, band.ceilings))[:, 1:-1]).any():
            return None
        # A noisy sensor may pass the ceiling in every bin.
        ceilings = np.maximum(band.ceilings, np.sort(usual)[:, [usual.shape[1] // 3]])
        pickups = np.maximum(band.floors, np.minimum(usual, ceilings))[:, 1:-1]
        ratios = tops / pickups
        tripped = np.flatnonzero(ratios.max(axis=1) > 1).tolist()
        if not tripped:
            return None
        # Frequency compares best between sources. But a quantity that is only noisy must not hide another.
        current = self.current
        turn = current.looks if current and not current.confirmed else 0
        quantity = tripped[turn % len(tripped)]
        at = int(ratios[quantity].argmax())
        return quantity, float(band.hz[at + 1]), float(pickups[quantity, at])

    def _judge(
        self, suspect: Oscillation, peak: tuple[int, float, float] | None, cut: Cut, end: int, band: Band
    ) -> None:
        if peak:
            suspect.first, suspect.seen = suspect.kept_from(end, band), end
            suspect.quantity, suspect.hz, suspect.pickup = peak
        elif end - suspect.seen > band.every:
            self.current = None
            return
        if not (mode := _verdict(suspect, cut, end, band)):
            return
        first = suspect.kept_from(end, band)
        amplitude = envelope(_series(suspect.quantity, cut(first, end)), band.rate_hz, mode.hz)
        level = max(0.4 * suspect.pickup, 0.1 * min(mode.early, mode.late))
        below = np.flatnonzero(amplitude[: -suspect.span(band) // 2] < level)
        suspect.confirmed, suspect.onset = True, first + (int(below[-1]) + 1 if len(below) else 0)
        _note(suspect, mode, end, band)

    def _follow(
        self, own: Oscillation, peak: tuple[int, float, float] | None, cut: Cut, end: int, band: Band
    ) -> None:
        # A fault's ringdown gives way to the forced mode, and a mode may reach frequency after power.
        other = peak and (peak[0] != own.quantity or abs(peak[1] - own.hz) > band.bin_hz)
        mode = _present(own, own.quantity, own.hz, own.pickup, cut, end, band)
        better = peak and other and (peak[0] <= own.quantity or not mode)
        if peak and better and (new := _present(own, *peak, cut, end, band)) and new.share >= _CLEAR_SHARE:
            if abs(new.hz - own.mode_hz) > band.bin_hz:
                own.reported, own.dampings, own.measured = len(QUANTITIES), [], None
            own.quantity, own.pickup, own.first_amplitude, mode = peak[0], peak[2], 0.0, new
        if mode:
            _note(own, mode, end, band)
        elif end - own.seen > own.span(band) + band.length:  # long enough for a fault to pass
            own.over, self.current = True, None


def _span(hz: float, band: Band) -> int:
    return max(round(max(_CYCLES / hz, _SHORTEST_S) * band.rate_hz), 24)


def _series(quantity: int, trend: Floats) -> Floats:
    series: Floats = trend[:, quantity] / bases(trend.T)[quantity]
    return series


def _present(
    own: Oscillation, quantity: int, hz: float, pickup: float, cut: Cut, end: int, band: Band
) -> Mode | None:
    """The mode near this frequency, if it has been there throughout the last cycles."""
    if (first := end - own.spans * _span(hz, band)) < own.kept_from(end, band):
        return None
    mode = fit(_series(quantity, cut(first, end)), band.rate_hz, hz, band.bin_hz)
    switched = quantity != FREQUENCY and mode.harmonics > _SWITCHED
    large = min(mode.early, mode.late) >= _DROPOUT * pickup and (own.confirmed or mode.late >= 0.8 * pickup)
    return mode if large and mode.share >= _PRESENT_SHARE and not switched else None


def _verdict(suspect: Oscillation, cut: Cut, end: int, band: Band) -> Mode | None:
    lasting = [(_LASTING_SPANS, _PRESENT_SHARE)] * (suspect.looks >= _DOUBT_LOOKS)
    for spans, share in [(1, _CLEAR_SHARE), *lasting]:
        suspect.spans = spans
        mode = _present(suspect, suspect.quantity, suspect.hz, suspect.pickup, cut, end, band)
        if mode and mode.share >= share:
            small = mode.early < _RINGDOWNS[suspect.quantity]
            if mode.damping_ratio <= (_DECAYING if small else _DEAD_BEAT):
                return mode
    return None


def _note(own: Oscillation, mode: Mode, end: int, band: Band) -> None:
    own.first = own.kept_from(end, band)
    own.hz = max(mode.hz, band.low_hz - band.bin_hz)
    own.seen, own.end = end, end - own.span(band) // 4
    if own.quantity < own.reported:
        own.reported, own.largest = own.quantity, []
    if mode.share >= _CLEAR_SHARE or len(own.largest) < _FEWEST_FITS:
        if own.quantity == own.reported:
            fits = sorted([*own.largest, (max(mode.early, mode.late), mode.hz)], reverse=True)
            own.largest = fits[:_MODE_FITS]
        # Overlapping fits share their noise and the tail of the onset, so their sign alone proves no growth.
        if own.dampings:  # the very first may begin before the oscillation does
            own.first_amplitude = own.first_amplitude or mode.late
            own.has_grown |= mode.late > _GROWN * own.first_amplitude
        own.dampings = [*own.dampings, mode.damping_ratio][-_DAMPING_FITS:]
        if len(own.dampings) == _DAMPING_FITS:
            ratio = _damping(own.dampings)
            size = mode.late / own.pickup
            if not own.measured or (size > _GROWN * own.measured[1] and ratio < own.measured[0]):
                own.measured = (ratio, size)


def _damping(fits: list[float]) -> float:
    """Their median. But growth pages, so three in four of them must show it."""
    ordered = sorted(fits)
    median = ordered[len(ordered) // 2]
    return median if median >= 0 else min(0.0, ordered[3 * len(ordered) // 4])


@lru_cache(maxsize=1024)
def _learning(band: Band) -> tuple[Floats, Floats]:
    """Weights by which neighbouring bins steady a young estimate; and a rise that is always learned."""
    bins = len(band.hz)
    smoothing = (np.eye(bins) / 2 + (np.eye(bins, k=1) + np.eye(bins, k=-1)) / 4).astype(np.float32)
    smoothing[:, [0, -1]] = np.eye(bins)[:, [0, -1]]
    return smoothing, (band.floors / _ABOVE_USUAL) ** 2
