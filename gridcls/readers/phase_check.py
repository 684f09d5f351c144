"""Checks what names suggest against the waveforms: which alternate, and which three lie 120 degrees apart."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gridcls.readers.channel_names import Channel, meanings
from gridcls.readers.names import fold
from gridcls.readers.phase_sets import is_derived

Doubles = NDArray[np.float64]
Phasors = NDArray[np.complex128]

_PLACES = 12  # in a record, so that some lie outside its fault
_PURE = 0.8  # the share of a channel's alternating power that its fundamental must have


def fundamentals(seconds: Doubles, waves: Doubles, hz: float) -> tuple[Phasors, Doubles]:
    """Each column's peak phasor at time 0, and the share of its variance that this explains."""
    turn = 2 * np.pi * hz * seconds
    basis = np.column_stack([np.cos(turn), -np.sin(turn), np.ones(len(turn))])
    waves = np.nan_to_num(waves)
    fit = np.linalg.pinv(basis, 1e-6) @ waves
    spread = waves.var(0)
    varies = spread > 1e-12 * fit[2] ** 2 + 1e-100
    share = np.where(varies, 1 - (waves - basis @ fit).var(0) / np.where(varies, spread, 1), 0)
    return fit[0] + 1j * fit[1], share


def places(rows: slice, rate_hz: float) -> list[slice]:
    """Stretches of about three cycles, spread over the rows."""
    length = min(max(round(0.06 * rate_hz), 8), rows.stop - rows.start)
    starts = np.unique(np.linspace(rows.start, rows.stop - length, _PLACES).astype(int)).tolist()
    return [slice(start, start + length, -(-length // 256)) for start in starts]


@dataclass(frozen=True)
class Tones:
    hz: float
    phasors: Phasors  # (places, channels); 0 where a channel is no sine wave

    @classmethod
    def of(cls, stretches: Sequence[tuple[Doubles, Doubles]], stated_hz: float | None) -> "Tones":
        """From the seconds and waves at each of `places`. The stated frequency stands if it fits."""
        best, found = -1.0, cls(0.0, np.zeros((0, 0), complex))
        for hz in dict.fromkeys((stated_hz or 50.0, 50.0, 60.0)):
            phasors, shares = map(np.array, zip(*(fundamentals(*one, hz) for one in stretches), strict=True))
            if (score := float(shares.max(initial=0))) > best + 0.1 and (best < 0 or score > 0.95):
                best, found = score, cls(hz, np.where(shares > _PURE, phasors, 0))
        return found

    def alternates(self, at: int) -> bool:
        return bool(self.phasors[:, at].any())

    def apart(self, three: Sequence[int]) -> bool | None:
        """Whether they lie 120 degrees apart, in either rotation. None if they are never of like size."""
        sizes = np.abs(phasors := self.phasors[:, three])
        if not len(alike := phasors[sizes.max(1) < 1.5 * sizes.min(1)]):
            return None
        angles = np.abs(np.angle(alike / np.roll(alike, 1, axis=1), deg=True))
        return bool((np.abs(angles - 120) < 25).all(1).any())


def with_units(channels: Sequence[Channel], tones: Tones) -> list[Channel]:
    """Simulators leave out units. Three in a row that lie 120 degrees apart are voltages or currents."""
    found, at = list(channels), 0
    while at + 3 <= len(found):
        three = range(at, at + 3)
        bare = all(fold(found[one].unit) in ("", "pu", "none") for one in three) and tones.apart(three)
        unit = "A" if re.search(r"(?i)(^|[\W_])(i|cur)", found[at].name) else "V"
        for one in three if bare else ():
            found[one] = found[one]._replace(unit=unit)
        at += 3 if bare else 1
    return found


def with_phases(
    channels: Sequence[Channel], left_out: Sequence[str], read: set[str], tones: Tones
) -> list[Channel]:
    """Gives phases to channels that have only a unit. `read` are the quantities that names have placed."""
    found, place, out = list(channels), {one: at for at, one in enumerate(channels)}, set(left_out)
    nameless = [
        one
        for one in meanings(channels)
        if one.channel.name in out and one.has_unit and not one.part and not is_derived(one)
        if not one.letter or (one.letter.isdigit() and one.letter != "0")
    ]
    for quantity in "vi":
        own = [place[one.channel] for one in nameless if one.quantity == quantity]
        sets, rest = [], []
        while own:
            if len(own) > 2 and tones.apart(own[:3]):
                sets.append(own[:3])
                del own[:3]
            else:
                rest.append(own.pop(0))
        if not sets and quantity not in read and (live := [at for at in rest if tones.alternates(at)]):
            # Three of which some are dead or faulted throughout; else single phases.
            sets = [rest] if len(rest) == 3 and tones.apart(rest) is None else [[at] for at in live]
        for members in sets:
            for at, phase in zip(members, "ABC", strict=False):
                found[at] = found[at]._replace(phase=phase)
    return found


def doubts(roles: dict[str, int], names: Sequence[str], tones: Tones) -> list[str]:
    """Where a circuit's waveforms are not what its roles say."""
    found = []
    for three in (("va", "vb", "vc"), ("vab", "vbc", "vca"), ("ia", "ib", "ic")):
        if set(three) <= roles.keys() and tones.apart(own := [roles[role] for role in three]) is False:
            found.append(
                f"{', '.join(repr(names[at]) for at in own)} are read as three phases, but are not 120 "
                "degrees apart. Check their polarity, or map the right channels in [input.channels]."
            )
    voltages = [at for role, at in roles.items() if role[0] == "v" and role != "vn"]
    if voltages and not any(map(tones.alternates, voltages)) and any(map(tones.alternates, roles.values())):
        found.append(f"{names[voltages[0]]!r} and its other phases show no waveform. Are they connected?")
    return found
