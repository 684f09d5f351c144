"""Which of a station's phasors make up each of its sources."""

import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from gridcls.config.mapping import Input
from gridcls.config.roles import PHASORS
from gridcls.readers.c37118.configuration import Phasor
from gridcls.readers.channel_names import Channel, meanings
from gridcls.readers.channel_roles import guess_circuits

Roles = dict[str, int]  # for each of `va`, `i1` and so on, the number of its phasor
Mapped = tuple[tuple[str, str, str], ...]  # circuit, role and name, as the config gives them

_STATED = {"zero": "0", "positive": "+", "negative": "-", "a": "A", "b": "B", "c": "C"}
_SPELLINGS = [
    (re.compile(r"(?i)(?<=ph)(?=[abc]\b)|(?<=\b[vui])(?=pos|neg|zer)"), " "),  # elsewhere, PHA is an angle
    (re.compile(r"(?i)(?<=[vui]) ?\+"), " pos "),
    (re.compile(r"(?i)(?<=\b[vui]) ?-$"), " neg"),
]


class StationCircuits(NamedTuple):
    circuits: dict[str, Roles]  # the first has no name
    left_out: list[str]
    guessed: list[str]  # the roles of those whose names say nothing of their phase


def mapped_names(given: Input) -> Mapped:
    return tuple(
        (circuit, role.removesuffix("_mag"), name)
        for circuit, roles in {"": given.channels, **given.circuits}.items()
        for role, names in roles.items()
        if role.endswith("_mag")
        for name in ([names] if isinstance(names, str) else names)
    )


@lru_cache(maxsize=256)
def station_circuits(phasors: tuple[Phasor, ...], mapped: Mapped) -> StationCircuits:
    """By the phases that configuration 3 states, and by name. Where the config disagrees, it alone counts."""
    channels = _channels(phasors)
    guessed = [at for unit in "VA" for at in _place_unnamed(channels, unit)]
    number = {channel.name: at for at, channel in enumerate(channels)}
    circuits = {
        name: {role[:2]: number[channel] for role, channel in roles.items() if role[:2] in PHASORS}
        for name, roles in guess_circuits(channels, "phasor").circuits.items()
    }
    names = [phasor.name for phasor in phasors]
    chosen = [(circuit, role, names.index(name)) for circuit, role, name in mapped if name in names]
    guessed = [at for at in guessed if all(at != other for *_, other in chosen)]
    if any(circuits.get(circuit, {}).get(role) != at for circuit, role, at in chosen):
        circuits = {"": {}}
        for circuit, role, at in chosen:
            circuits.setdefault(circuit, {}).setdefault(role, at)
        bus = {role: at for role, at in circuits[""].items() if role[0] == "v"}
        for roles in circuits.values():
            roles |= {} if any(role[0] == "v" for role in roles) else bus
    used = {at: role for roles in circuits.values() for role, at in roles.items()}
    left_out = [name for at, name in enumerate(names) if at not in used]
    guesses = [f"{names[at]} is {used[at]}" for at in guessed if at in used]
    return StationCircuits(circuits or {"": {}}, left_out, guesses)


def _channels(phasors: tuple[Phasor, ...]) -> list[Channel]:
    # A device that fills in no components has zeros there, which would mean the zero sequence.
    states = any(phasor.component not in ("", "zero") for phasor in phasors)
    channels, seen = [], Counter[str]()
    for phasor in phasors:
        name = phasor.name
        for pattern, spelling in _SPELLINGS:
            name = pattern.sub(spelling, name)
        name = name.strip()
        seen[name] += 1
        phase = _STATED.get(phasor.component, "") if states else ""
        # Spaces keep equal names apart, and change no meaning.
        channels.append(Channel(name + " " * seen[name], "A" if phasor.is_current else "V", phase))
    return channels


def _place_unnamed(channels: list[Channel], unit: str) -> list[int]:
    """Where no voltage, or no current, names a phase: gives them one, and returns their numbers.

    Channels that are only numbered start with phases A, B and C. Any other is a positive sequence.
    """
    letters = {meaning.channel: meaning.letter for meaning in meanings(channels)}
    own = [at for at, channel in enumerate(channels) if channel.unit == unit]
    unnamed = [at for at in own if letters.get(channels[at]) is None]
    if any(letters.get(channels[at]) not in (None, "n", "0") for at in own):
        return []
    stems = {re.sub(r"[\d\s]+$", "", channels[at].name) for at in unnamed[:3]}
    has_phases = unit == "V" or any(
        one.unit == "V" and (one.phase == "B" or letters.get(one) in ("b", "l2", "3")) for one in channels
    )
    phases = "ABC" if len(unnamed) >= 3 and len(stems) == 1 and has_phases else "+" * len(unnamed)
    for at, phase in zip(unnamed, phases, strict=False):
        channels[at] = channels[at]._replace(phase=phase)
    return unnamed[: len(phases)]
