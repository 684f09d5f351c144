"""Groups a capture's channels into what an engineer would plot together, in the source's own units."""

from dataclasses import dataclass

import numpy as np

from gridcls.config.roles import CONTACTS
from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal


@dataclass(frozen=True)
class ChannelGroup:
    title: str
    names: list[str]
    values: Floats  # (n, len(names)); NaN where there is nothing to draw
    missing: np.ndarray  # (n,) True where one of its channels has no good sample


def channel_groups(values: Floats, signal: Signal) -> list[ChannelGroup]:
    """The most telling first. A channel that the source never sent is left out, and is no gap."""
    present = {
        name: column
        for name, column in zip(signal.channels, values.T, strict=True)
        if np.isfinite(column).any()
    }

    def group(title: str, starts: str | tuple[str, ...], ends: str = "") -> list[ChannelGroup]:
        names = [name for name in present if name.startswith(starts) and name.endswith(ends)]
        if not names:
            return []
        columns = np.stack([present[name] for name in names], axis=1)
        return [
            ChannelGroup(
                title, [name.removesuffix(ends) for name in names], columns, np.isnan(columns).any(1)
            )
        ]

    if signal.kind == "generic":
        return [
            ChannelGroup("", [name], column[:, None], np.isnan(column)) for name, column in present.items()
        ]
    if signal.kind == "waveform":
        waves = group("voltage", "v") + group("current", "i")
        cycle = round(signal.samples_per_cycle)
        rms = [_rms(wave, cycle) for wave in waves if len(values) >= cycle]
        return rms + waves + group("contacts", CONTACTS)
    angles = group("voltage angle change, °", "v", "_ang") + group("current angle change, °", "i", "_ang")
    return [
        *group("voltage", "v", "_mag"),
        *group("current", "i", "_mag"),
        *group("frequency, Hz", "freq"),
        *map(_turned, angles),
        *group("rate of change of frequency, Hz/s", "rocof"),
    ]


def _rms(wave: ChannelGroup, cycle: int) -> ChannelGroup:
    """Over the cycle that ends at each sample."""

    def sums(values: np.ndarray) -> np.ndarray:
        running = np.cumsum(np.pad(values, ((1, 0), (0, 0))), axis=0, dtype=np.float64)
        return np.asarray(running[cycle:] - running[:-cycle])

    rms = np.full_like(wave.values, np.nan)
    power = np.maximum(sums(np.nan_to_num(wave.values).astype(np.float64) ** 2), 0) / cycle
    rms[cycle - 1 :] = np.where(sums(np.isnan(wave.values)) > 0, np.nan, np.sqrt(power))
    return ChannelGroup(f"{wave.title}, RMS", wave.names, rms, wave.missing)


def _turned(angles: ChannelGroup) -> ChannelGroup:
    """Unwrapped and from the start, or the 120° between phases would dwarf any change."""
    values = angles.values.copy()
    for column in values.T:
        good = np.isfinite(column)
        column[good] = np.unwrap(column[good], period=360) - column[good][0]
    return ChannelGroup(angles.title, angles.names, values, angles.missing)
