"""Groups a device's channels into circuits, and gives each channel its role."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from gridcls.config.roles import CONTACTS, ROLES
from gridcls.readers.channel_names import Channel, Meaning, meanings, words
from gridcls.readers.phase_sets import PhaseSet, phase_sets

__all__ = ["Channel", "Circuits", "guess_circuits"]

MAX_CIRCUITS = 64
_MAX_NAME = 60


@dataclass
class Circuits:
    # Each circuit's roles, in their order, with the name of the channel. The device's first circuit is "".
    circuits: dict[str, dict[str, str]] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)  # the voltages and currents that are in no circuit
    phasors: bool = False  # whether a name says magnitude or angle
    labels: dict[str, str] = field(default_factory=dict)  # what each is called, the first one too

    @property
    def roles(self) -> dict[str, str]:
        return self.circuits.get("", {})


def guess_circuits(channels: Sequence[Channel], kind: str, bay: str | None = None) -> Circuits:
    """A circuit is a set of currents with the voltages of its bus, or a bus that has no currents.

    The first is that of the first voltages, or the one that mentions `bay`. For `phasor`, a voltage or
    current that names no part is a magnitude.
    """
    every = meanings(channels)
    place = {meaning.channel: at for at, meaning in enumerate(every)}
    buses, lines = (sets[:MAX_CIRCUITS] for sets in phase_sets(every, kind))
    pairs: list[list[PhaseSet]] = [[line, *_bus(line, lines, buses, place)] for line in lines]
    pairs += [[bus] for bus in buses if not any(bus in pair for pair in pairs)]
    main = next((bus for bus in buses if bus.phases & {"a", "ab", "p", ""}), None)
    pairs.sort(
        key=lambda pair: ([not (bay and one.mentions(bay)) for one in (pair[0], pair[-1])], main not in pair)
    )

    found = Circuits(phasors=any(one.part and not one.loose for one in every))
    found.phasors |= any(part.part for pair in pairs for one in pair for part in one.members.values())
    plain = [one for one in every if one.quantity not in "vi" and (pairs or one.quantity not in CONTACTS)]
    for at, pair in enumerate(pairs[:MAX_CIRCUITS] or [[]]):
        roles = {role: name for one in pair for role, name in _roles(one, kind).items()}
        roles |= _shared(plain, pair, first=not at)
        label = _label(pair, pairs)
        name = "" if not at else label if label not in found.circuits else f"{label} {at + 1}".strip()
        if roles := {role: roles[role] for role in ROLES[kind] if role in roles}:
            found.circuits[name], found.labels[name] = roles, label
    used = {name for roles in found.circuits.values() for name in roles.values()}
    electric = (
        one
        for one in every
        if one.quantity in "vi" and (one.has_unit or one.part or (used and not one.loose))
    )
    found.left_out = [
        one.channel.name
        for one in electric
        if one.channel.name not in used and (one.part != "ang" or kind == "phasor")
    ]
    return found


def _bus(
    line: PhaseSet, lines: list[PhaseSet], buses: list[PhaseSet], place: dict[Channel, int]
) -> list[PhaseSet]:
    """The voltages that go with these currents: by the header, then by name, then by their order."""
    circuit, label = line.first.channel.circuit, set(line.first.label)

    def likeness(bus: PhaseSet) -> tuple[bool, bool, bool, int, int]:
        shared = label & set(bus.first.label)
        named = len(shared) if any(not word.isdigit() for word in shared) else 0
        same = bool(circuit) and bus.first.channel.circuit == circuit
        phases = min(len(bus.phases - {"n"}), 3)
        # A line's one voltage for synchronising is not its bus.
        whole = phases > 1 or bool(bus.phases & {"p", ""}) or bus.phases >= line.phases - {"n"}
        return whole, same, label == set(bus.first.label), named, phases

    best = max(map(likeness, buses), default=None)
    if len(alike := [bus for bus in buses if likeness(bus) == best]) < 2:
        return alike
    at = {one: place[one.first.channel] for one in (*lines, *buses)}
    if any(at[alike[0]] < at[other] < at[alike[-1]] for other in lines):  # each bus is listed with its lines
        if at[buses[0]] < at[lines[0]]:
            return [bus for bus in alike if at[bus] < at[line]][-1:] or alike[:1]
        return [bus for bus in alike if at[bus] > at[line]][:1] or alike[-1:]
    numbered = [bus for bus in alike if label & set(bus.first.label) - set(alike[0].first.label)]
    return numbered[:1] or [alike[lines.index(line) if len(alike) == len(lines) else 0]]


def _roles(one: PhaseSet, kind: str) -> dict[str, str]:
    roles: dict[str, str] = {}
    for (phase, part), meaning in one.members.items():
        if kind == "waveform":
            role = meaning.quantity + (phase or "a" * ("a" not in one.phases))
        else:
            if not one.phases & {"a", "b", "c", "p", ""}:
                phase = phase[:1]  # phasors between the lines are better than none
            role = f"{meaning.quantity}{'1' if phase in ('', 'p') else phase}_{part}"
        roles.setdefault(role, meaning.channel.name)
    return roles


def _shared(plain: list[Meaning], pair: list[PhaseSet], first: bool) -> dict[str, str]:
    """The frequency, status and contacts whose names are most like the circuit's."""
    labels = [set(one.first.label) for one in pair]
    roles: dict[str, str] = {}
    alike = sorted(plain, key=lambda one: -max((len(own & set(one.label)) for own in labels), default=0))
    for one in sorted(alike, key=lambda one: one.loose):  # the frequency before its deviation
        # Another line's breaker says nothing of this one.
        if first or one.quantity not in CONTACTS or set(one.label) == labels[0]:
            roles.setdefault(one.quantity, one.channel.name)
    return roles


def _label(pair: list[PhaseSet], pairs: list[list[PhaseSet]]) -> str:
    """The header's name for the circuit if that tells it from the others, else what its channels share."""
    if not pair:
        return ""
    first = pair[0].first
    label = first.channel.circuit
    if not label or sum(other[0].first.channel.circuit == label for other in pairs) > 1:
        spelt = {end.lower(): end for word in words(first.channel.name) for end in (word[2:], word)}
        label = re.sub(
            r"(?<=\D) (?=\d)|(?<=\bk) (?=V)", "", " ".join(spelt.get(word, word) for word in first.label)
        )
    return label.replace("/", " ")[:_MAX_NAME].strip()
