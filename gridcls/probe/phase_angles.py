"""Checks that what was taken for three phases lies 120 degrees apart."""

import numpy as np

from gridcls.probe.findings import SENTINELS, Found
from gridcls.readers import phase_check
from gridcls.readers.files.table_columns import listed
from gridcls.signals.quality import is_sentinel
from gridcls.signals.sample_rates import measure
from gridcls.signals.samples import SECOND, Block

_MOST_SOURCES, _PLACES = 50, 12


def doubts(found: Found) -> list[str]:
    """A record is left to its reader, which knows its channels' names."""
    odd: dict[str, dict[str, None]] = {}
    for block in found.survey.series[:_MOST_SOURCES] if found.kind != "generic" else ():
        if block.triggered and found.kind == "waveform":
            continue
        for quantity, name in (("v", "voltages"), ("i", "currents")):
            if _apart(block, found, [quantity + phase for phase in "abc"]) is False:
                odd.setdefault(name, {})[block.source] = None
    return [
        f"At {listed(list(sources))}, the {name} that are read as three phases are not 120 degrees apart. "
        "Check their polarity, and their roles in [input.channels]."
        for name, sources in odd.items()
    ]


def _apart(block: Block, found: Found, phases: list[str]) -> bool | None:
    roles = [
        phase + part for part in (("_mag", "_ang") if found.kind == "phasor" else ("",)) for phase in phases
    ]
    if not set(roles) <= set(found.channels) or not (rate := measure(block.time_ns)):
        return None
    own = block.values[:, [found.channels.index(role) for role in roles]]
    values = np.where(np.isnan(own) | is_sentinel(own, SENTINELS), 0, own).astype(np.float64)
    if found.kind == "waveform":
        places = phase_check.places(slice(0, len(values)), rate.hz)
        stretches = [((block.time_ns[at] - block.time_ns[at.start]) / SECOND, values[at]) for at in places]
        return phase_check.Tones.of(stretches, None).apart([0, 1, 2])
    rows = values[np.linspace(0, len(values) - 1, _PLACES).astype(int)]
    # The unit of angles is not yet known. Three phases in degrees never lie within one turn in radians.
    angles = np.radians(rows[:, 3:]) if np.abs(rows[:, 3:]).max() > 6.3 else rows[:, 3:]
    return phase_check.Tones(0.0, rows[:, :3] * np.exp(1j * angles)).apart([0, 1, 2])
