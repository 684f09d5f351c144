"""A fleet of simulated devices: when disturbances happen, who sees them, and the samples that result."""

import heapq
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from gridcls.errors import UserError
from gridcls.signals.samples import NORMAL, SECOND, Block, Floats, Span
from gridcls.signals.signal import Signal
from gridcls.signals.simulator.disturbances import GRID_WIDE, classes
from gridcls.signals.simulator.grid import Grid
from gridcls.signals.simulator.wander import LARGE_GRID

__all__ = ["LARGE_GRID", "START_NS", "Fleet", "classes", "default_signal", "examples"]

START_NS = 1_772_352_000 * SECOND  # 2026-03-01T08:00:00Z
_PHASES = ("va", "vb", "vc", "ia", "ib", "ic")


def default_signal(kind: str = "phasor", nominal_frequency_hz: float = 60.0) -> Signal:
    if kind == "waveform":
        return Signal("waveform", 32 * nominal_frequency_hz, nominal_frequency_hz, _PHASES)
    if kind != "phasor":
        raise _cannot_simulate(kind)
    channels = [f"{name}_{part}" for name in _PHASES for part in ("mag", "ang")]
    return Signal("phasor", 30, nominal_frequency_hz, [*channels, "freq", "rocof"])


def _cannot_simulate(kind: str) -> UserError:
    return UserError(f"A {kind} signal cannot be simulated. Use the kind 'phasor' or 'waveform'.")


@dataclass(order=True, frozen=True)
class _Planned:
    at_ns: int
    sources: tuple[int, ...]  # nearest first
    label: str
    severity: float
    schedule: int = -1  # the one to continue afterwards; -1 for an injected disturbance


class Fleet:
    """Sources that share a grid. The same arguments give the same samples, however they are asked for.

    `interval_s` is the mean time between disturbances, give or take a fifth: in the whole fleet, or at
    each source if `independent`. None leaves the fleet quiet. `reach` sources see each disturbance, with
    falling severity. All see an oscillation or a loss of generation or load, unless they are `independent`.
    `weights` are the classes' relative frequencies; a class left out never happens. They may name any of
    `classes(signal, long=True)`. `drift` is the sites' change in an hour, in the units of `shift`.
    `wander` scales the undisturbed frequency's movement: 1 is up to 20 mHz in 4 s, and `LARGE_GRID` is 6.
    """

    def __init__(
        self,
        signal: Signal | None = None,
        sources: int = 8,
        seed: int = 0,
        start_ns: int = START_NS,
        interval_s: float | None = 45.0,
        reach: int = 1,
        weights: Mapping[str, float] | None = None,
        drift: float = 0.0,
        independent: bool = False,
        wander: float = 1.0,
    ) -> None:
        self.signal = signal or default_signal()
        if self.signal.kind == "generic":
            raise _cannot_simulate("generic")
        if sources < 1 or reach < 1 or (interval_s is not None and interval_s <= 0):
            raise ValueError("sources, reach and interval_s must be above 0")
        prefix = "pmu" if self.signal.kind == "phasor" else "relay"
        self.sources = [f"{prefix}-{number:02}" for number in range(1, sources + 1)]
        self.classes = classes(self.signal)
        self.truth: list[Span] = []
        self.measures: dict[Span, dict[str, float]] = {}  # of the truth, such as an oscillation's `mode_hz`
        self.start_ns = self.now_ns = start_ns

        # Samples are counted from a whole second, which puts them where a real device's clock would.
        self._zero_ns = start_ns // SECOND * SECOND
        self._seed, self._reach, self._independent = seed, min(reach, sources), independent
        self._grid = Grid(self.signal, sources, seed, drift, wander)
        self._possible = classes(self.signal, long=True)
        self._shares = self._class_shares(weights)
        self._planned: list[_Planned] = []
        self._interval_s = interval_s or 0.0
        schedules = 0 if interval_s is None else sources if independent else 1
        self._schedules = [np.random.default_rng([seed, 1, index]) for index in range(schedules)]
        for index, rng in enumerate(self._schedules):
            self._plan(index, start_ns, rng.uniform(0.4, 1.4))

    def blocks(self, duration_s: float, block_s: float = 1.0) -> Iterator[Block]:
        """The next `duration_s`, which may be infinite: a block of each source, then the next of each."""
        if block_s * SECOND < 1:
            raise ValueError("block_s must be above 0")
        end_ns = self.now_ns + round(min(duration_s, 1e9) * SECOND)
        while self.now_ns < end_ns:
            first = self._index(self.now_ns)
            self.now_ns = min(self.now_ns + round(block_s * SECOND), end_ns)
            stop = self._index(self.now_ns)
            while self._planned and self._planned[0].at_ns < self.now_ns:
                self._begin(heapq.heappop(self._planned))
            if stop == first:
                continue
            since_ns = np.rint(np.arange(first, stop) * (SECOND / self.signal.sample_rate_hz))
            time_ns = self._zero_ns + since_ns.astype(np.int64)
            for source, values in zip(self.sources, self._grid.samples(first, stop), strict=True):
                yield Block(source, time_ns.copy(), values, "simulator", first, stop - 1)

    def inject(
        self,
        label: str,
        at_ns: int,
        sources: int | Sequence[str] | None = None,
        severity: float | None = None,
    ) -> None:
        """Plans a disturbance at the named sources, nearest first, or at that many.

        By default it reaches as many as a scheduled one. Severity runs from 0 to 1, and is random by default.
        """
        self._check_classes([label])
        self._check_ahead(at_ns)
        rng = np.random.default_rng([self._seed, 2, at_ns - self._zero_ns, len(self._planned)])
        if sources is None or isinstance(sources, int):
            seen_by = self._around(int(rng.integers(len(self.sources))), sources or self._reach_of(label))
        else:
            seen_by = tuple(self.sources.index(name) for name in dict.fromkeys(sources))
        severity = rng.random() if severity is None else severity
        if not 0 <= severity <= 1:
            raise ValueError(f"severity is {severity}: it runs from 0 to 1")
        heapq.heappush(self._planned, _Planned(at_ns, seen_by, label, severity))

    def shift(
        self, amount: float = 1.0, at_ns: int | None = None, sources: Sequence[str] | None = None
    ) -> None:
        """Moves the operating point at once and for good; by default now, and at every source.

        An amount of 1 is about 28 % more load, lagging 11° further, on a grid half again as weak. It also
        changes how disturbances look. The step itself is not in `truth`.
        """
        at_ns = self.now_ns if at_ns is None else at_ns
        self._check_ahead(at_ns)
        amounts = np.zeros(len(self.sources))
        amounts[[self.sources.index(name) for name in sources or self.sources]] = amount
        self._grid.shift((at_ns - self._zero_ns) / SECOND, amounts)

    def _index(self, time_ns: int) -> int:
        """Of the first sample at or after a time. A time rounded to the nanosecond counts as its sample's."""
        return math.ceil(Fraction(self.signal.sample_rate_hz) * (time_ns - self._zero_ns - 1) / SECOND)

    def _reach_of(self, label: str) -> int:
        return len(self.sources) if label in GRID_WIDE and not self._independent else self._reach

    def _around(self, nearest: int, count: int) -> tuple[int, ...]:
        total = len(self.sources)
        return tuple((nearest + step) % total for step in range(min(count, total)))

    def _plan(self, schedule: int, after_ns: int, intervals: float) -> None:
        rng = self._schedules[schedule]
        at_ns = after_ns + math.ceil(intervals * self._interval_s * SECOND)
        nearest = schedule if self._independent else int(rng.integers(len(self.sources)))
        label = self._possible[rng.choice(len(self._possible), p=self._shares)]
        seen_by = self._around(nearest, self._reach_of(label))
        heapq.heappush(self._planned, _Planned(at_ns, seen_by, label, rng.random(), schedule))

    def _begin(self, planned: _Planned) -> None:
        since_ns = planned.at_ns - self._zero_ns
        seed = [self._seed, 3, since_ns, planned.sources[0]]
        seen = self._grid.disturb(planned.sources, since_ns / SECOND, planned.label, planned.severity, seed)
        for source, own in zip(planned.sources, seen, strict=True):
            start_ns = planned.at_ns + round(own.delay_s * SECOND)
            span = Span(
                self.sources[source], start_ns, start_ns + round(own.length_s * SECOND), planned.label
            )
            self.truth.append(span)
            self.measures[span] = own.measures
        if planned.schedule >= 0:
            self._plan(planned.schedule, planned.at_ns, self._schedules[planned.schedule].uniform(0.8, 1.2))

    def _class_shares(self, weights: Mapping[str, float] | None) -> list[float]:
        weights = dict.fromkeys(self.classes, 1.0) if weights is None else weights
        self._check_classes(list(weights))
        total = sum(weights.values())
        if total <= 0 or min(weights.values()) < 0:
            raise ValueError("weights must not be negative, and one must be above 0")
        return [weights.get(name, 0.0) / total for name in self._possible]

    def _check_classes(self, labels: Sequence[str]) -> None:
        if strange := [label for label in labels if label not in self._possible]:
            raise ValueError(f"a {self.signal.kind} fleet has no {strange}: use {', '.join(self._possible)}")

    def _check_ahead(self, at_ns: int) -> None:
        if at_ns < self.now_ns:
            raise ValueError("that time has already been simulated")


def examples(
    signal: Signal, labels: Sequence[str], window_samples: int, seed: int = 0, shift: float = 0.0
) -> Floats:
    """(N, T, C): a window for each label, "normal" included, each from a site of its own.

    The first disturbed sample is at a quarter of the window. `shift` is as in `Fleet.shift`.
    """
    rng = np.random.default_rng(seed)
    sample_s = 1 / signal.sample_rate_hz
    windows = np.empty((len(labels), window_samples, len(signal.channels)), np.float32)
    for window, label in zip(windows, labels, strict=True):
        fleet = Fleet(signal, sources=1, seed=int(rng.integers(2**62)), interval_s=None)
        fleet.shift(shift)
        onset_s = max(0.0, window_samples // 4 - rng.random()) * sample_s
        if label != NORMAL:
            fleet.inject(label, fleet.start_ns + round(onset_s * SECOND))
        length_s = (window_samples - 0.5) * sample_s
        window[:] = next(fleet.blocks(length_s, length_s)).values
    return windows
