"""A record's kind and circuits: from its header, checked against its samples, and overruled by the config."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from gridcls.config.roles import CONTACTS, MIN_SAMPLES_PER_CYCLE, ROLES, Kind
from gridcls.readers import phase_check
from gridcls.readers.channel_roles import Channel, Circuits, guess_circuits
from gridcls.readers.files.comtrade_data import Doubles, Rows
from gridcls.readers.files.comtrade_times import Section
from gridcls.readers.mapping import Mapping

GRID_KINDS: tuple[Kind, ...] = ("phasor", "waveform")
_GRID_ROLES = {*ROLES["waveform"], *ROLES["phasor"]}


@dataclass
class Survey:
    """What a record shows of itself."""

    kind: Kind
    channels: list[Channel]  # with the phases that the waveforms show, where nothing else does
    tones: phase_check.Tones | None = None
    doubts: list[str] = field(default_factory=list)


def rectangular(channels: Sequence[Channel]) -> list[int]:
    """The real parts that their imaginary parts follow. Each pair is read as a magnitude and an angle."""
    fields = pairwise(channel.phase.lower() for channel in channels)
    return [at for at, (one, next_) in enumerate(fields) if one[1:] == "r" and next_ == f"{one[0]}i"]


def described(channels: list[Channel]) -> list[Channel]:
    """Each with a name of its own. A phase field that only repeats itself, or counts channels, is dropped."""
    names, phases = [channel.name for channel in channels], {channel.phase for channel in channels}
    idle = (len(channels) > 2 and len(phases) == 1 and len(min(phases)) == 1) or phases >= set("12345")
    channels = list(channels)
    for at in rectangular(channels):
        real, imaginary = channels[at : at + 2]
        channels[at] = real._replace(phase=f"{real.phase[0]}m")
        channels[at + 1] = imaginary._replace(phase=f"{real.phase[0]}a", unit="deg")
    return [
        one._replace(
            name=f"{one.name} #{at + 1}" if one.name in names[:at] else one.name,
            phase="" if idle else one.phase,
        )
        for at, one in enumerate(channels)
    ]


def survey(channels: list[Channel], rows: Rows, seconds: Doubles, sections: list[Section]) -> Survey:
    fastest, header = max(sections, key=lambda one: one.rate_hz), rows.header
    waves, phasors = guess_circuits(channels, "waveform"), guess_circuits(channels, "phasor")
    otherwise = Survey("phasor" if phasors.roles.keys() - {"stat"} else "generic", channels)
    if not channels or 0 < fastest.rate_hz < 0.99 * MIN_SAMPLES_PER_CYCLE * min(header.nominal_hz or 50, 50):
        return otherwise
    picked = [
        np.arange(one.start, one.stop, one.step) for one in phase_check.places(fastest.rows, fastest.rate_hz)
    ]
    stretches = np.stack([rows.values(at)[np.array(picked)] for at in range(len(channels))], axis=-1)
    times = np.nan_to_num(seconds[np.array(picked)])
    tones = phase_check.Tones.of(list(zip(times, stretches, strict=True)), header.nominal_hz)
    read = {role[0] for roles in waves.circuits.values() for role in roles}
    with_units = channels if "v" in read else phase_check.with_units(channels, tones)
    left_out = (waves if with_units == channels else guess_circuits(with_units, "waveform")).left_out
    found = Survey("waveform", phase_check.with_phases(with_units, left_out, read, tones), tones)
    if not (circuits := guess_circuits(found.channels, "waveform").circuits):
        return otherwise
    names = [channel.name for channel in channels]
    places = [{role: names.index(name) for role, name in roles.items()} for roles in circuits.values()]
    if not tones.phasors.any() and any(_is_level(stretches[:, :, at]) for at in places[0].values()):
        return otherwise  # RMS values under the names of waveforms
    if placed := [now.name for now, was in zip(found.channels, channels, strict=True) if now != was]:
        found.doubts.append(
            f"No phase is named for {', '.join(map(repr, placed[:12]))}. They are taken in their order, from "
            "their units and waveforms. To change that, map them in [input.channels]."
        )
    if header.nominal_hz and tones.hz != header.nominal_hz:
        found.doubts.append(
            f"Its header says {header.nominal_hz:g} Hz, and its waveforms are at {tones.hz:g}."
        )
    found.doubts += dict.fromkeys(
        doubt for roles in places for doubt in phase_check.doubts(roles, names, tones)
    )
    return found


def _is_level(stretches: Doubles) -> bool:
    """Positive, and far above its own noise, which a dead input's offset is not."""
    values = np.nan_to_num(stretches)
    return bool(values.min() >= 0 and np.median(values) > 20 * np.abs(np.diff(values)).mean() > 0)


def configured(found: Survey, mapping: Mapping) -> tuple[Kind, Circuits]:
    """The kind and the circuits under a config, which decides wherever it names one of the channels."""
    names = [channel.name for channel in found.channels]
    further = {f"{name}/{role}": (name, role) for name, own in mapping.input.circuits.items() for role in own}
    named: dict[str, dict[str, str]] = {"": {}}
    for column, (places, _) in mapping.match(names).items():
        circuit, role = further.get(mapping.channels[column], ("", mapping.channels[column]))
        named.setdefault(circuit, {})[role] = names[places[0]]
    kind = found.kind
    if kind == "generic" or not set(ROLES[kind]) & set(mapping.channels):
        kind = max(GRID_KINDS, key=lambda one: len(named[""].keys() & set(ROLES[one]) - {"stat", *CONTACTS}))
        generic = {role: name for role, name in named[""].items() if role not in _GRID_ROLES}
        if generic or not named[""]:
            return "generic", Circuits({"": generic} if generic else {})
    named = {name: {r: own[r] for r in own if r in ROLES[kind]} for name, own in named.items()}
    guessed = guess_circuits(found.channels, kind)
    for role, name in list(named[""].items()):
        # A relay's computed `Ia` is called like the role, but nobody asked for it.
        if role not in mapping.input.channels and role in guessed.roles and name in guessed.left_out:
            del named[""][role]
    return kind, _overruled(guessed, named, ROLES[kind])


def _overruled(guessed: Circuits, named: dict[str, dict[str, str]], order: Sequence[str]) -> Circuits:
    """Each configured circuit takes the place of the guessed one that is most like it."""
    found, rest, replaced = Circuits(), dict(guessed.circuits), set()
    for circuit, given in named.items():
        likeness = {
            name: sum(
                1 + 3 * (role[0] == "i") for role, channel in roles.items() if channel in given.values()
            )
            for name, roles in rest.items()
            if name not in replaced
        }
        like = max(likeness, key=likeness.__getitem__, default=None)
        if circuit and not given:
            continue
        if like is None or (circuit and not likeness[like]):
            shared = ("freq", "rocof", "stat") + ("v",) * all(role[0] != "v" for role in given)
            roles = {role: name for role, name in found.roles.items() if role.startswith(shared)}
        else:
            roles = rest[like]
            replaced.add(like)
        if roles := {role: name for role, name in roles.items() if name not in given.values()} | given:
            found.circuits[circuit] = {role: roles[role] for role in order if role in roles}
            found.labels[circuit] = circuit or guessed.labels.get(like or "", "")

    def used() -> set[str]:
        return {name for roles in found.circuits.values() for name in roles.values()}

    for at, (name, roles) in enumerate(rest.items()):
        # One whose place was taken is still read, if all its voltages or all its currents were displaced.
        sets = [{roles[role] for role in roles if role[0] == quantity} for quantity in "vi"]
        if name not in replaced or any(one and not one & used() for one in sets):
            label = name or guessed.labels[name]
            label = label if label not in found.circuits else f"{label} {at + 1}".strip()
            found.circuits[label], found.labels[label] = roles, guessed.labels[name]
    every = [
        *(name for roles in rest.values() for role, name in roles.items() if role[0] in "vi"),
        *guessed.left_out,
    ]
    found.left_out = sorted(set(every) - used(), key=every.index)
    return found
