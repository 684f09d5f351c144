"""What a sample of the data shows: its rate, records, lateness and range."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gridcls.signals.quality import is_sentinel
from gridcls.signals.sample_rates import Rate, measure
from gridcls.signals.samples import SECOND, Block, Floats, Ints, joined

Key = tuple[str, str]


@dataclass
class Survey:
    """Add all the blocks, with their channels named, before asking anything."""

    channels: tuple[str, ...] = ()  # in which `series` and `values` are
    parts: dict[Key, list[Block]] = field(default_factory=dict)  # by origin and source
    stated: dict[Key, Rate] = field(default_factory=dict)
    rejected: Counter[str] = field(default_factory=Counter)
    whole: bool = True  # whether the data's ends were seen, and not only a stretch of it

    def add(self, block: Block, rate: Rate | None = None) -> None:
        self.parts.setdefault((block.origin, block.source), []).append(block)
        if rate:
            self.stated.setdefault((block.origin, block.source), Rate(rate.hz, tolerance=0))

    def roles(self, key: Key) -> set[str]:
        """Those in which it has values."""
        there = (
            (one.channels or (), np.flatnonzero(~np.isnan(one.values).all(axis=0))) for one in self.parts[key]
        )
        return {roles[at] for roles, columns in there for at in columns}

    def only(self, keys: Sequence[Key], channels: Sequence[str]) -> "Survey":
        return replace(self, channels=tuple(channels), parts={key: self.parts[key] for key in keys})

    @cached_property
    def series(self) -> list[Block]:
        """One block for each source in each file or partition."""
        return [joined(blocks, self.channels or blocks[0].channels) for blocks in self.parts.values()]

    @cached_property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(source for _, source in self.parts))

    @cached_property
    def values(self) -> Floats:
        return np.concatenate([block.values for block in self.series])

    @cached_property
    def rates(self) -> Counter[float]:
        """How many series have each rate."""
        return Counter(self.rate_of.values())

    @cached_property
    def rate_of(self) -> dict[Key, float]:
        """Those that their stamps leave open side with the surest."""
        series = zip(self.parts, self.series, strict=True)
        measured = {
            key: rate for key, one in series if (rate := self.stated.get(key) or measure(one.time_ns))
        }
        rates: dict[float, None] = {}
        found = {}
        for key, rate in sorted(measured.items(), key=lambda pair: (pair[1].tolerance, pair[1].hz)):
            found[key] = next((hz for hz in rates if rate.allows(hz)), rate.roundest)
            rates[found[key]] = None
        return found

    def records(self, gap_s: float) -> tuple[list[float], list[float]]:
        """The seconds that each stretch of data lasts, and each silence between."""
        times: dict[str, list[Ints]] = {}
        for block in self.series:
            times.setdefault(block.source, []).append(block.time_ns)
        lengths, silences = [], []
        for parts in times.values():
            ordered = np.unique(np.concatenate(parts))
            gaps = np.flatnonzero(np.diff(ordered) > gap_s * SECOND)
            own = (ordered[np.r_[gaps, -1]] - ordered[np.r_[0, gaps + 1]]) / SECOND
            own = own if self.whole else own[1:-1]
            lengths += own[own > 0].tolist()  # a lone sample is a wrong stamp, not a record
            silences += (np.diff(ordered)[gaps] / SECOND).tolist()
        return lengths, silences

    def lateness_s(self, gap_s: float) -> float:
        """The longest that a sample came after a later one of its own record."""
        worst = 0
        for block in self.series:
            ordered, arrival = np.unique(block.time_ns, return_index=True)
            record = np.cumsum(np.diff(ordered, prepend=ordered[0]) > gap_s * SECOND)
            times = ordered[np.lexsort((arrival, record))]
            worst = max(worst, int((np.maximum.accumulate(times) - times).max()))
        return worst / SECOND

    def good(self, column: int, sentinels: list[float]) -> Floats:
        values = self.values[:, column]
        return np.compress(~(np.isnan(values) | is_sentinel(values, sentinels)), values)

    def strongest_hz(self, sentinels: list[float]) -> float | None:
        """The frequency of the longest series that swings about its mean as a waveform does, if any."""
        for block in sorted(self.series, key=lambda block: -len(block.time_ns))[:20]:
            if not (rate := measure(block.time_ns)):
                continue
            # Within one record, since the phase jumps from one to the next.
            gaps = np.flatnonzero(np.abs(np.diff(block.time_ns)) > 20 * SECOND / rate.hz)
            edges = np.r_[0, gaps + 1, len(block.time_ns)]
            longest = int(np.argmax(np.diff(edges)))
            for wave in block.values[edges[longest] : edges[longest + 1]][:65_536].T:
                good = ~(np.isnan(wave) | is_sentinel(wave, sentinels))
                if not good.any() or wave[good].std() <= 0.02 * abs(wave[good].mean()):
                    continue
                spectrum = np.abs(np.fft.rfft(np.where(good, wave - wave[good].mean(), 0), 2**18))
                hz = float(np.argmax(spectrum) * rate.hz / 2**18)
                if 40 < hz < 70:
                    return hz
        return None
