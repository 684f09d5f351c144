"""From names and a sample of the data to the kinds of signal, their channels and their circuits."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gridcls.config.load import validate
from gridcls.config.roles import CONTACTS, MAX_CHANNELS, ROLES, USUAL_CHANNELS, Kind
from gridcls.config.settings import Settings
from gridcls.errors import UserError
from gridcls.probe import phase_angles
from gridcls.probe.findings import SENTINELS, Findings, Found, Names, Options
from gridcls.probe.survey import Survey
from gridcls.readers.channel_names import meanings
from gridcls.readers.channel_roles import Channel, guess_circuits
from gridcls.readers.files.table_columns import listed
from gridcls.readers.names import fold, split_unit

_SLOWEST_WAVEFORM_HZ = 200

# Reads a sample under these settings: of all the inputs, or only of the one with this number.
Read = Callable[[Settings, int | None], Survey]
Mapped = dict[str, dict[str, dict[str, None]]]  # by circuit and role, the names in their order


def examine(findings: Findings, inputs: Sequence[Names], options: Options, read: Read) -> None:
    """Fills in the signals, their mapping and the survey."""
    devices = [
        device for at, names in enumerate(inputs) for device in _devices(names, at, findings, options, read)
    ]
    if options.kind:
        devices = [replace(one, kind=options.kind) for one in devices if _can_be(one, options.kind)]
    elif any(one.kind != "generic" for one in devices):
        # Beside measurements, a table of other numbers is more likely something else.
        devices = [one for one in devices if one.kind != "generic" or one.record]
    every = [channel for names in inputs for channel in names.channels]
    channels = _map(findings, devices, options.bay)
    if not channels:
        raise UserError(
            f"No {options.kind + ' ' if options.kind else ''}channel with numbers is among "
            f"{listed([channel.name for channel in every]) or 'the columns'}. Check the data, or --kind."
        )
    if (most := max(map(len, channels.values()))) > MAX_CHANNELS:
        raise UserError(f"There are {most} channels, and the limit is {MAX_CHANNELS}. Export fewer.")
    if options.bay and not _mentions(every, options.bay):
        names = listed([channel.name for channel in every])
        raise UserError(f"No channel's name has {options.bay!r} in it. Choose --bay from {names}.")

    # Messages in a rarer format, whose names were not looked at, may have any role under its own name.
    known = {fold(split_unit(one.name)[0]) for one in every} | {"stat", "in"}
    native = {
        kind: [role for role in USUAL_CHANNELS.get(kind, ()) if fold(role) not in known] for kind in channels
    }
    wanted = {
        kind: list(dict.fromkeys(own + native[kind])) or USUAL_CHANNELS[kind]
        for kind, own in channels.items()
    }
    settings = _for_reading(findings.input, wanted)
    findings.survey = survey = read(settings, None)
    if not survey.parts:
        raise UserError("There are no samples to look at. Give data with some rows in it.")
    roles = {key: survey.roles(key) for key in survey.parts}
    for kind in [options.kind] if options.kind else settings.kinds:
        keys = [key for key in roles if (settings.kind_of(roles[key]) or settings.signal.kind) == kind]
        named, described = channels.get(kind, []), {role for key in keys for role in roles[key]}
        own = [role for role in ROLES.get(kind, named) if role in {*named, *described} - {*CONTACTS}]
        if keys and own:
            findings.signals.append(Found(kind, own, survey.only(keys, own)))
    findings.signals.sort(key=lambda one: (one.kind == "generic", -len(one.survey.sources)))
    if not findings.signals:
        raise UserError("There is no value in any voltage, current or frequency. Check the data, or --kind.")
    if findings.signals[0].kind == "generic" and not options.kind:
        findings.guessed.append(
            "No name is a known voltage, current or frequency, so the signal is generic and has no rules. "
            "For rules, set signal.kind and signal.channels, and map the names in [input.channels]."
        )
    for found in findings.signals:
        findings.warnings += phase_angles.doubts(found)


def _for_reading(given: dict[str, Any], channels: dict[Kind, list[str]]) -> Settings:
    """Readers keep each source's own timestamps, so any rate will do."""
    (kind, first), *rest = channels.items()
    rate_hz = {"waveform": 3840, "phasor": 30, "generic": 30}
    return validate(
        {
            "signal": {"kind": kind, "channels": first, "sample_rate_hz": rate_hz[kind]},
            "signals": {other: {"channels": own, "sample_rate_hz": rate_hz[other]} for other, own in rest},
            "input": given,
            "quality": {"lateness_s": 120},
        }
    )


def _devices(names: Names, at: int, findings: Findings, options: Options, read: Read) -> Iterator[Names]:
    """One for each set of channels that sources have. Two makers' names must not pass for two circuits."""
    kind = names.kind or _kind(names)
    guess = None if kind == "generic" or names.record else guess_circuits(names.channels, kind)
    used = set(guess.roles.values()) if guess else set()
    rest = [one for one in names.channels if one.name not in used and one.name in names.numeric]
    is_plain = kind == "phasor" and guess and not guess.left_out and _kind(Names(rest, [])) == "generic"
    if not guess or is_plain or not 0 < len(names.numeric) <= MAX_CHANNELS:
        yield replace(names, kind=kind)
        return
    columns = {f"column {number}": name for number, name in enumerate(names.numeric)}
    fields = {column: (names.paths or {}).get(name, name) for column, name in columns.items()}
    survey = read(_for_reading(findings.input | {"channels": fields}, {"generic": list(columns)}), at)
    survey = survey.only(list(survey.parts), list(columns))
    shapes: dict[frozenset[str], list[tuple[str, str]]] = {}
    for key, block in zip(survey.parts, survey.series, strict=True):
        there = np.flatnonzero(~np.isnan(block.values).all(axis=0))
        shapes.setdefault(frozenset(names.numeric[column] for column in there), []).append(key)
    seen = frozenset[str]().union(*shapes)
    for shape, keys in (shapes or {frozenset(): []}).items():
        own = [one for one in names.channels if one.name in shape or one.name not in seen]
        device = replace(names, channels=own, numeric=[one.name for one in own if one.name in names.numeric])
        if (kind := _kind(device)) == "waveform" and not options.kind:
            roles = guess_circuits(own, kind).roles
            named = {name: column for column, name in columns.items()}
            waves = {role: named[name] for role, name in roles.items() if name in named}
            if not _alternates(survey.only(keys, list(waves.values()))):
                _refuse_slow_waves(survey.only(keys, [waves[role] for role in waves if role[0] == "v"]))
                kind = "phasor"
                note = "The voltages and currents do not alternate, so they are taken as magnitudes (--kind)."
                findings.guessed += [note] * (note not in findings.guessed)
        yield replace(device, kind=kind)


def _kind(names: Names) -> Kind:
    phasors = guess_circuits(names.channels, "phasor")
    if guess_circuits(names.channels, "waveform").roles.keys() - {*CONTACTS} and not phasors.phasors:
        return "waveform"
    return "phasor" if phasors.roles.keys() - {"stat"} else "generic"


def _can_be(device: Names, kind: Kind) -> bool:
    """Plain voltages and currents in a table can be read as either."""
    return kind in (device.kind, "generic") or (not device.record and _kind(device) == "waveform")


def _alternates(survey: Survey) -> bool:
    if not survey.parts or not survey.rates:
        return True
    if max(survey.rates) < _SLOWEST_WAVEFORM_HZ:
        return False
    swings = any((survey.good(column, SENTINELS) < 0).any() for column in range(len(survey.channels)))
    return swings or bool(survey.strongest_hz(SENTINELS))


def _refuse_slow_waves(voltages: Survey) -> None:
    good = (voltages.good(column, SENTINELS) for column in range(len(voltages.channels)))
    if any(len(own) and own.mean() < 0.2 * own.std() and 0.3 < np.mean(own < 0) < 0.7 for own in good):
        raise UserError(
            f"The voltages swing about zero as waveforms do, but the times give only {max(voltages.rates):g} "
            "samples a second. Give the times' unit with --time-unit, or the kind of signal with --kind."
        )


def _map(findings: Findings, devices: Sequence[Names], bay: str | None) -> dict[Kind, list[str]]:
    """Sets the mapping, and returns the roles that it has for each kind, the commonest kind first."""
    mapped: Mapped = {"": {}}
    kinds = Counter(one.kind or "generic" for one in devices)
    channels: dict[Kind, dict[str, None]] = {kind: {} for kind, _ in kinds.most_common()}
    unused: dict[str, None] = {}
    left_out: dict[str, None] = {}
    kinds_of: dict[str, set[str]] = {}
    unknown: dict[str, None] = {}  # beside no voltage
    for device in devices:
        if (kind := device.kind or "generic") == "generic":
            circuits = {"": {split_unit(name)[0]: name for name in device.numeric if name}}
        elif device.record and not (bay and _mentions(device.channels, bay)):
            continue
        else:
            guess = guess_circuits(device.channels, kind, bay)
            circuits = {"": guess.roles} if device.record else guess.circuits
            left_out |= dict.fromkeys(() if device.record else guess.left_out)
        for circuit, roles in circuits.items():
            channels[kind] |= dict.fromkeys(roles)
            for role, name in roles.items():
                if not circuit or circuits[""].get(role) != name or not _is_shared(role, roles, circuits[""]):
                    mapped.setdefault(circuit, {}).setdefault(role, {})[
                        (device.paths or {}).get(name, name)
                    ] = None
        used = {name for roles in circuits.values() for name in roles.values()}
        if kind != "generic" and not device.record and all(role[0] != "v" for role in circuits.get("", ())):
            unknown |= dict.fromkeys(name for name in device.numeric if name not in used)
        for name in () if device.record else used:
            kinds_of.setdefault(name, set()).add(kind)
        unused |= dict.fromkeys(
            one.name for one in device.channels if one.name not in used and not device.record
        )

    # A line that is one device's second and another's only one keeps its own name at both.
    further = {name for circuit, own in mapped.items() for role in own for name in own[role] if circuit}
    for role in [role for role in mapped[""] if role[0] == "i"]:
        mapped[""][role] = {name: None for name in mapped[""][role] if name not in further} or {role: None}
    _keep_one_frequency_unit(mapped, findings)
    if twice := [name for name, own in kinds_of.items() if len(own - {"generic"}) > 1]:
        findings.warnings.append(
            f"Some devices send phasors and others waveforms under the same names: {listed(twice)}. A name "
            "has one role, so one kind is misread. Rename them at the producer."
        )
    exact = any(device.paths for device in devices)
    for circuit, own in mapped.items():
        table = {
            role: list(names) if len(names) > 1 else next(iter(names))
            for role, names in own.items()
            if circuit
            or any(name != role and (exact or fold(split_unit(name)[0]) != fold(role)) for name in names)
        }
        if circuit:
            findings.input.setdefault("circuits", {})[circuit] = table
        else:
            findings.input["channels"] = table
    if circuits_found := list(mapped)[1:]:
        findings.guessed.append(
            f"From the names, there are further circuits: {listed(circuits_found)}. Each is a source, "
            "DEVICE/CIRCUIT ([input.circuits]). To give another circuit its device's own name, use --bay."
        )
    if left_out:
        findings.warnings.append(
            f"These voltages and currents are not read: {listed(list(left_out))}. To read them, give them "
            "roles in [input.channels] or [input.circuits.NAME]."
        )
    if doubtful := [name for name in unknown if name not in left_out]:
        findings.warnings.append(
            f"A device has no name that is known as a voltage, so it will show no sag. If its voltages are "
            f"among {listed(doubtful)}, give them roles in [input.channels]."
        )
    if rest := [name for name in unused if name not in left_out]:
        findings.found.append(f"Not used: {listed(rest)}")
    described = {one.kind for one in devices if one.record} - {"generic"}
    return {kind: list(roles) for kind, roles in channels.items() if roles or kind in described}


def _keep_one_frequency_unit(mapped: Mapped, findings: Findings) -> None:
    """All the names of a role share one scale, and a deviation of 45 mHz must not pass for 45 Hz."""
    names = mapped[""].get("freq", {})
    deviations = [one.channel.name for one in meanings([Channel(name) for name in names]) if one.loose]
    if 0 < len(deviations) < len(names):
        mapped[""]["freq"] = {name: None for name in names if name not in deviations}
        findings.warnings.append(
            f"Beside other devices' whole frequency, these deviations are not read: {listed(deviations)}."
        )


def _mentions(channels: Sequence[Channel], bay: str) -> bool:
    return any(fold(bay) in fold(one.circuit + one.name) for one in channels)


def _is_shared(role: str, roles: dict[str, str], first: dict[str, str]) -> bool:
    """A further circuit has its device's frequency and STAT, and its voltages unless it names any."""
    own_bus = any(first.get(other) != name for other, name in roles.items() if other[0] == "v")
    return role in ("freq", "rocof", "stat") or (role[0] == "v" and not own_bus)
