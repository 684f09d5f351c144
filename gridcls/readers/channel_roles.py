"""The role that a channel's name suggests, in the spellings of PMUs, historians and relays."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gridcls.config.roles import ROLES
from gridcls.readers.names import fold, read_unit, split_unit

_PLAIN = {
    "freq": r"freq(uency)?( ?hz)?|^f( hz)?|fq",
    "rocof": r"rocof|d ?f ?d ?t|dfreq|^df",
    "stat": r"stat|^status( ?(flags?|word))?|^flags?",
}
_PARTS = {"mag": r"(magnitude|mag|phm|rms)(?=\s|$|[abc]$)| m$", "ang": r"(angle|ang|pha)(?=\s|$|[abc]$)"}
_WORDS = {
    r"volt(age|s)?": "v",
    r"current|amps": "i",
    r"pos(itive)?( ?seq(uence)?)?": "p",
    r"ph(ase|asor)?": "",
}
_PHASES = {
    **dict.fromkeys(("a", "an", "r", "1", "l1", "l1n"), "a"),
    **dict.fromkeys(("b", "bn", "s", "2", "l2", "l2n"), "b"),
    **dict.fromkeys(("c", "cn", "t", "3", "l3", "l3n"), "c"),
    **dict.fromkeys(("n", "g", "e", "0", "4"), "n"),
    "ab": "ab",
    "12": "ab",
    "bc": "bc",
    "23": "bc",
    "ca": "ca",
    "31": "ca",
    "p": "p",
    "": "",
}
_PHASE = r"(?P<phase>ab|bc|ca|[abc] ?n?|[rstngep]|l ?[123] ?n?|12|23|31|[0-4])"
_FORMS = [
    re.compile(r"^(?P<quantity>[lc]) (?P<phase>[123])$"),  # a micro-PMU's lines and currents
    re.compile(rf"(?:^| )(?P<quantity>[vui]) ?{_PHASE}(?: \d)?$"),
    re.compile(rf"(?:^| ){_PHASE} (?P<quantity>[vui])$"),
    re.compile(r"(?:^| )(?P<quantity>[vui])(?P<phase>)$"),
]


class Channel(NamedTuple):
    name: str
    unit: str = ""
    phase: str = ""  # as a COMTRADE record states it
    circuit: str = ""


class _Meaning(NamedTuple):
    quantity: str  # v, i, or the role itself
    phase: str = ""
    part: str = ""
    bay: str = ""
    numbered: bool = False


@dataclass
class RoleGuess:
    roles: dict[str, str] = field(default_factory=dict)  # role to name, in the order of the roles
    other_bays: list[str] = field(default_factory=list)  # the first channel of each bay left out
    phasors: bool = False  # whether a name says magnitude or angle


def guess_roles(channels: Sequence[Channel], kind: str, bay: str | None = None) -> RoleGuess:
    """For `phasor`, a voltage or current that names no part is a magnitude."""
    spaced = {_spaced(split_unit(channel.name)[0]) for channel in channels}
    states_phases = any(_stated_phase(channel) for channel in channels)
    meanings = [
        (channel, meaning)
        for channel in channels
        # Where phases are stated, a channel with a strange one is derived or auxiliary.
        if not (states_phases and channel.phase and not _stated_phase(channel))
        and (meaning := _meaning(channel, spaced))
    ]
    guess = RoleGuess(phasors=any(meaning.part for _, meaning in meanings))
    found: dict[str, str] = {}
    for quantity in dict.fromkeys(meaning.quantity for _, meaning in meanings):
        own = [(channel, meaning) for channel, meaning in meanings if meaning.quantity == quantity]
        if kind == "waveform":
            own = [(channel, meaning) for channel, meaning in own if not meaning.part]
        elif any(meaning.part for _, meaning in own):
            own = [(channel, meaning) for channel, meaning in own if meaning.part]
        own = _one_bay(own, bay, guess.other_bays)
        # V1 beside V2 and V3 is a phase. Without V3, it is the positive sequence.
        counted = any(meaning.numbered and meaning.phase == "c" for _, meaning in own)
        for channel, meaning in own:
            found.setdefault(_role(meaning, kind, counted), channel.name)
    guess.roles = {role: found[role] for role in ROLES[kind] if role in found}
    return guess


def _one_bay(
    own: list[tuple[Channel, _Meaning]], bay: str | None, others: list[str]
) -> list[tuple[Channel, _Meaning]]:
    bays: dict[str, Channel] = {}
    for channel, meaning in own:
        if meaning.phase in ("a", "ab", "p"):
            bays.setdefault(meaning.bay, channel)
    if len(bays) < 2 and not bay:
        return [pair for pair in own if pair[1].bay in bays or pair[1].phase in ("b", "c") or not bays]
    asked = [key for key, first in bays.items() if bay and fold(bay) in fold(first.circuit + first.name)]
    chosen = next(iter(asked or bays), None)
    others += [first.name for key, first in bays.items() if key != chosen]
    return [pair for pair in own if chosen in (None, pair[1].bay)]


def _role(meaning: _Meaning, kind: str, counted: bool) -> str:
    quantity, phase = meaning.quantity, meaning.phase
    if quantity not in ("v", "i"):
        return quantity
    if kind == "waveform":
        return quantity + (phase or "a")
    if meaning.numbered and not counted:
        phase = "p" if phase == "a" else "other"
    return f"{quantity}{'1' if phase in ('', 'p') else phase}_{meaning.part or 'mag'}"


def _meaning(channel: Channel, all_names: set[str]) -> _Meaning | None:
    bare, unit = split_unit(channel.name)
    measures = (read_unit(channel.unit or unit) or [""])[0]
    text = _spaced(bare)
    for role, pattern in _PLAIN.items():
        if re.search(rf"(?:^| )(?:{pattern})$", text):
            return _Meaning(role)
    part = ""
    if text.endswith(" a") and f"{text[:-2]} m" in all_names:
        text, part = text[:-2], "ang"
    for name, pattern in _PARTS.items():
        if not part and re.search(pattern, text):
            text, part = re.sub(pattern, " ", text), name
    if measures == "ang":
        part = "ang"
    text = re.sub(r" (kv|pu|deg|rad)\s*$", "", text)
    for word, short in _WORDS.items():
        text = re.sub(rf"\b({word})\b", short, text)
    text = " ".join(text.split())
    if (stated := _stated_phase(channel)) and measures in ("v", "i"):
        prefix = re.sub(rf" ?[vui]? ?{_PHASE}$", "", text)
        return _Meaning(measures, stated, part, f"{channel.circuit} {prefix}")
    for form in _FORMS:
        if found := form.search(text):
            quantity = "i" if found["quantity"] in "ic" else "v"
            if measures in ("v", "i") and measures != quantity:
                return None
            phase = found["phase"].replace(" ", "")
            prefix = (
                text[: found.start()].removesuffix("3").strip() if phase == "0" else text[: found.start()]
            )
            numbered = phase in ("1", "2", "3") and found["quantity"] in "vui"
            return _Meaning(quantity, _PHASES[phase], part, f"{channel.circuit} {prefix}", numbered)
    return None


def _stated_phase(channel: Channel) -> str:
    return _PHASES.get(re.sub(r"^[vui](?=.)", "", fold(channel.phase)), "")


def _spaced(name: str) -> str:
    """
    >>> _spaced("PhaseA_L1MAG")
    'phase a l 1 mag'
    """
    return " ".join(
        re.findall(
            r"[^\W\d_]+|\d+",
            re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name[:200]).lower(),
        )
    )
