"""From the names and a sample of the data to the kind of signal and its channels."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from gridcls.config.avro import Avro
from gridcls.config.detection import Quality
from gridcls.config.mapping import Input
from gridcls.config.roles import MAX_CHANNELS, ROLES
from gridcls.errors import UserError
from gridcls.probe.survey import Survey
from gridcls.readers.channel_roles import Channel, guess_roles
from gridcls.readers.files.table_columns import listed
from gridcls.readers.mapping import Mapping
from gridcls.readers.names import fold, split_unit

SENTINELS = Quality().sentinels
_SLOWEST_WAVEFORM_HZ = 200


@dataclass(frozen=True)
class Options:
    """What the user has settled. `input` holds settings of that section."""

    input: dict[str, Any] = field(default_factory=dict)
    kind: str | None = None
    bay: str | None = None
    nominal_hz: float | None = None
    rate_hz: float | None = None
    avro: Avro = field(default_factory=Avro)


@dataclass(frozen=True)
class Names:
    """The channels of one file, or of one topic."""

    channels: list[Channel]
    numeric: list[str]  # those that a generic signal would take
    record: bool = False  # COMTRADE
    paths: dict[str, str] | None = None  # in JSON, which is matched exactly: each name's field


@dataclass
class Findings:
    input: dict[str, Any]
    kind: str = "generic"
    channels: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)
    other_bays: list[str] = field(default_factory=list)
    survey: Survey = field(default_factory=Survey)
    stated_nominal_hz: float | None = None
    records: bool = False  # whether the files are a recorder's, and so triggered
    lateness_s: float = 0.0  # where the layout shows more than the survey can
    found: list[str] = field(default_factory=list)
    guessed: list[str] = field(default_factory=list)

    @property
    def mapping(self) -> Mapping:
        return Mapping(Input(**self.input), self.channels, SENTINELS)


def examine(
    findings: Findings, inputs: Sequence[Names], options: Options, read: Callable[[Mapping], Survey]
) -> None:
    """Fills in the kind, the channels and the survey."""
    kinds = Counter(_kind(names) for names in inputs)
    kind = options.kind or next((kind for kind, _ in kinds.most_common() if kind != "generic"), "generic")
    _choose(findings, inputs, kind, options.bay)
    findings.survey = read(findings.mapping)
    if kind == "waveform" and not options.kind and not findings.records and not _is_waveform(findings):
        _choose(findings, inputs, "phasor", options.bay)
        findings.guessed.append(
            "The voltages and currents do not alternate, so they are taken as magnitudes (--kind)."
        )
        findings.survey = read(findings.mapping)
    if findings.other_bays:
        findings.guessed.append(
            f"There are several bays. Left out: those of {listed(findings.other_bays)}. "
            "Choose another with --bay and a part of its name."
        )
    if findings.unused:
        findings.found.append(f"Not used: {listed(findings.unused)}")
    if findings.kind == "generic" and not options.kind:
        findings.guessed.append(
            "No name is a known voltage, current or frequency, so the signal is generic and has no rules. "
            "For rules, set signal.kind and signal.channels, and map the names in [input.channels]."
        )
    if not findings.survey.parts:
        raise UserError("There are no samples to look at. Give data with some rows in it.")


def _kind(names: Names) -> str:
    phasors = guess_roles(names.channels, "phasor")
    if guess_roles(names.channels, "waveform").roles and (names.record or not phasors.phasors):
        return "waveform"
    return "phasor" if phasors.roles.keys() - {"stat"} else "generic"


def _is_waveform(findings: Findings) -> bool:
    survey = findings.survey
    if not survey.rates:
        return True
    if max(survey.rates) < _SLOWEST_WAVEFORM_HZ:
        return False
    swings = any((survey.good(column, SENTINELS) < 0).any() for column in range(len(findings.channels)))
    return swings or bool(survey.strongest_hz(list(range(len(findings.channels))), SENTINELS))


def _choose(findings: Findings, inputs: Sequence[Names], kind: str, bay: str | None) -> None:
    """Sets the channels and their mapping."""
    mapped: dict[str, dict[str, None]] = {}
    other_bays: dict[str, None] = {}
    unused: dict[str, None] = {}
    for names in inputs:
        if kind != "generic" and _kind(names) == "generic":
            continue
        if kind == "generic":
            roles = {split_unit(name)[0]: name for name in names.numeric if name}
        elif _kind(names) == "phasor" and kind == "waveform":
            continue
        else:
            guess = guess_roles(names.channels, kind, bay)
            roles = {} if names.record and kind == "phasor" and not guess.phasors else guess.roles
            other_bays |= dict.fromkeys(guess.other_bays)
        for role, name in roles.items():
            mapped.setdefault(role, {})[names.paths[name] if names.paths else name] = None
        unused |= dict.fromkeys(
            channel.name for channel in names.channels if channel.name not in roles.values()
        )
    every = [channel for names in inputs for channel in names.channels]
    if not mapped:
        raise UserError(
            f"No {'' if kind == 'generic' else kind + ' '}channel with numbers is among "
            f"{listed([channel.name for channel in every]) or 'the columns'}. Check the data, or --kind."
        )
    if len(mapped) > MAX_CHANNELS:
        raise UserError(f"There are {len(mapped)} channels, and the limit is {MAX_CHANNELS}. Export fewer.")
    if bay and not any(fold(bay) in fold(channel.circuit + channel.name) for channel in every):
        raise UserError(f"No channel's name has {bay!r} in it. Choose --bay from {listed(list(other_bays))}.")

    findings.kind, findings.channels = kind, [role for role in ROLES.get(kind, mapped) if role in mapped]
    exact = any(names.paths for names in inputs)
    renamed = {
        role: list(mapped[role])
        for role in findings.channels
        if any(name != role and (exact or fold(split_unit(name)[0]) != fold(role)) for name in mapped[role])
    }
    findings.input["channels"] = {role: names if names[1:] else names[0] for role, names in renamed.items()}
    findings.unused, findings.other_bays = list(unused), list(other_bays)
