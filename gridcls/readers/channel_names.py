"""What one channel's name, unit and phase field say, in the spellings of PMUs, historians and relays."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from gridcls.readers.names import fold, read_unit, split_unit
from gridcls.readers.phasor_parts import paired_part

_PLAIN = {
    "freq": r"freq(uency)?( ?m? ?hz)?|^f( m? ?hz)?|fq|frq",
    "rocof": r"rocof|d ?f ?d ?t|dfreq|^df",
    "stat": r"stat|^status( ?(flags?|word))?|^flags?",
    "trip": r"trip",
    "breaker": r"52 a|(cb|breaker|bkr) closed|^breaker",
}
_DEVIATION = re.compile(
    r"(?:^| )((freq(uency)?|frq|f) ?(dev(iation)?|offset|delta)|(delta|δ) ?f(req(uency)?)?|^df(?= m ?hz))"
    r"( m? ?hz)?$"
)
_PARTS = {"mag": r"(magnitude|mag|phm|rms)(?=\s|$|[abc]$)| m$", "ang": r"(angle|ang|pha)(?=\s|$|[abc]$)"}
_WORDS = {
    r"volt(age|s)?": "v",
    r"current|amp(ere)?s?": "i",
    r"([vui])(pos|neg|zero)": r"\2 \3",
    r"pos(itive)?( ?seq(uence)?)?": "p",
    r"(neg(ative)?|zero)( ?seq(uence)?)?": "0",
    r"ph(ase|asor)?": "",
    r"([vi])abc": r"\2",
    r"([vu]) +(?:(a) (b)|(b) (c)|(c) (a))": r"\2 \3\4\5\6\7\8",
    r"([vu]?)l ([123]) l ([123])": r"\2l \3\4",
}
_PAIR = r"ab|bc|ca|rs|st|tr|ry|yb|br|(?:l ?)?(?:12|23|31)"
_PHASE = rf"(?P<phase>{_PAIR}|[abc](?: ?n|g)?|[rsty]n|[rstngepyuvw]|l ?[123](?: ?[nge])?|[0-4])"
_LETTER = r"(?P<phase>[abcrstyn]|l [123])"
# A name that ends in one of these means it.
_ENDINGS = [
    re.compile(r"^(?P<quantity>[lc]) (?P<phase>[123])$"),  # a micro-PMU's lines and currents
    re.compile(rf"(?:^| )(?:3 (?=[vui] 0))?(?P<quantity>[vui]) ?{_PHASE}(?P<rest> \d)?$"),
    re.compile(rf"(?:^| )(?![uv]){_PHASE} (?P<quantity>[vui])$"),
]
# These also occur by chance, as in `is valid`, and so need other evidence.
_ANYWHERE = [
    re.compile(rf"(?:^| )(?:3 (?=[vui] 0))?(?P<quantity>[vui]) ?(?![0-4]){_PHASE}(?= |$)"),
    re.compile(rf"(?:^| ){_LETTER}(?P<rest> .+)? (?P<quantity>[vui])(?= |$)"),
    re.compile(rf"(?:^| )(?P<quantity>[vui])(?P<rest> .+) {_LETTER}$"),
    re.compile(r"(?:^| )(?:3 (?=[vui] 0))?(?P<quantity>[vui]) (?P<phase>\d+)(?= |$)"),
]
_JOINED = re.compile(r"(?:^| )(?P<quantity>[vui])(?P<phase>[abc])(?P<rest>[a-z]+)(?= |$)")  # IAW, Vabus
_PLACED = re.compile(  # Vs_a, Igrid_b
    r"(?:^| )(?P<quantity>[vui])(?P<rest>[srg]|src|pcc|grid|load|bus|line|inv|gen) ?(?P<phase>[abc])$"
)
_SAYS_PHASE = re.compile(r"\b([abc]) (?:ph\b|phase\b|相)|\b(?:ph|phase|fase) ([abc])\b")
_NO_PHASE = re.compile(r"(?:^| )(?P<quantity>[vui])(?P<phase>)(?= |$)")
_ONLY_PHASE = re.compile(
    r"(?:^| )(?P<quantity>)(?P<phase>l [123](?: [nge])?|l (?:12|23|31)|[abc] ?n|[abcrstyn])$"
)
_RELAY_PHASOR = re.compile(r"(?<![A-Za-z])([VI][ABC1])([A-Z]?)PM(?![a-z])")  # V1LPM, IAWPM
_SEQUENCE_SIGN = re.compile(r"(?<![A-Za-z])([VUI])(?:(\+)|-(?=[ _]))")
_WORD_BREAK = re.compile(
    r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=[一-鿿])(?=[A-Za-z])|(?<=[A-Za-z])(?=[一-鿿])"
)
_PLACES = "bus|feeder|bay|circuit|ckt|unit|gen|pmu"
_FIELD = re.compile(r"(?:ph(?:ase)?|[vui](?=.))?" + _PHASE)


class Channel(NamedTuple):
    name: str
    unit: str = ""
    phase: str = ""  # as a header states it: A, L2, N, + or -; for a phasor's parts also Am, Aa, Pm, Pa
    circuit: str = ""


class Meaning(NamedTuple):
    channel: Channel
    quantity: str  # v, i, or the role itself
    letter: str | None = ""  # its phase as written; None where it cannot be placed
    part: str = ""  # mag, ang or rectangular
    label: tuple[str, ...] = ()  # the other words of its name
    stated: bool = False  # whether the phase is from the header's field
    loose: bool = False  # whether the name could say this by chance

    @property
    def has_unit(self) -> bool:
        return measured(self.channel) == self.quantity


def meanings(channels: Sequence[Channel]) -> list[Meaning]:
    """Of those channels that mean anything, in their order."""
    texts = [" ".join(words(split_unit(channel.name)[0])).lower() for channel in channels]
    known = {*texts, *(word for text in texts for word in text.split())}
    states_phases = any(_stated(channel)[0] for channel in channels)
    found: list[Meaning] = []
    for channel, text in zip(channels, texts, strict=True):
        meaning = _plain(channel, text) or _electric(channel, text, known)
        before = found[-1] if found else None
        if (
            not meaning
            and "ang" in (measured(channel), _stated(channel)[1])
            and before
            and before.part == "mag"
        ):
            meaning = before._replace(channel=channel, part="ang")  # an angle follows its magnitude
        elif not meaning and text in ("angle", "phase angle"):
            levels = [at for at, one in enumerate(found) if one.quantity == "v"]
            if len(levels) == 1:  # a sensor with one voltage has no need to say whose angle it is
                found[levels[0]] = found[levels[0]]._replace(part="mag")
                meaning = found[levels[0]]._replace(channel=channel, part="ang")
        # Where phases are stated, a channel with a strange one is derived or auxiliary.
        if (
            meaning
            and meaning.quantity in "vi"
            and states_phases
            and channel.phase
            and not _stated(channel)[0]
        ):
            meaning = meaning._replace(letter=None)
        if meaning:
            found.append(meaning)
    return _angles_with_magnitudes(found)


def _angles_with_magnitudes(found: list[Meaning]) -> list[Meaning]:
    """An angle that no magnitude is named like belongs to the one before it."""
    magnitudes = {(one.quantity, one.letter, one.label) for one in found if one.part != "ang"}
    for at, (before, one) in enumerate(pairwise(found), 1):
        follows = (before.quantity, before.letter, before.part, one.part) == (*one[1:3], "mag", "ang")
        if follows and (one.quantity, one.letter, one.label) not in magnitudes:
            found[at] = one._replace(label=before.label)
    return found


def measured(channel: Channel) -> str:
    """`v`, `i`, `hz` or `ang`, where its unit says so."""
    return (read_unit(channel.unit or split_unit(channel.name)[1]) or ("",))[0]


def words(name: str) -> list[str]:
    """
    >>> words("PhaseA_L1MAG"), words("IAWPM")
    (['Phase', 'A', 'L', '1', 'MAG'], ['IA', 'W'])
    """
    name = _RELAY_PHASOR.sub(r"\1 \2 ", name[:200])
    name = _SEQUENCE_SIGN.sub(lambda sign: f"{sign[1]} {'pos' if sign[2] else 'neg'} ", name)
    return re.findall(r"[^\W\d_]+|\d+", _WORD_BREAK.sub(" ", name))


def _plain(channel: Channel, text: str) -> Meaning | None:
    if measured(channel) in ("v", "i"):
        return None
    in_millihertz = (channel.unit or split_unit(channel.name)[1]) == "mHz"
    if found := _DEVIATION.search(text + " mhz" * in_millihertz):
        return Meaning(channel, "freq", label=tuple(text[: found.start()].split()), loose=True)
    for role, pattern in _PLAIN.items():
        if found := re.search(rf"(?:^| )(?:{pattern})$", text):
            return Meaning(channel, role, label=tuple(text[: found.start()].split()))
    stated = {"f": "freq", "df": "rocof"}.get(fold(channel.phase))
    return Meaning(channel, stated, label=tuple(text.split())) if stated else None


def _electric(channel: Channel, text: str, known: set[str]) -> Meaning | None:
    unit, (stated, part), spelt = measured(channel), _stated(channel), text
    stem, paired = paired_part(text, known)
    said = next((name for name, pattern in _PARTS.items() if re.search(pattern, text)), "")
    if said and paired != "rectangular":
        text, part = re.sub(_PARTS[said], " ", text), part or said
    elif paired:
        text, part = stem, part or paired
    part = "ang" if unit == "ang" else part
    text = re.sub(r" (kv|pu|deg|rad)\s*$", "", text)
    for word, short in _WORDS.items():
        text = re.sub(rf"\b({word})\b", short, text)
    # The 1 of `Bus 1 Voltage` is no phase. That of `Line 1 Voltage` is one, if there is a line 3.
    places = _PLACES + "|line" * (re.sub(r"\bline \d+", "line 3", spelt) not in known)
    text = re.sub(rf"\b({places}) (\d+)\b", r"\1#\2", " ".join(text.split()))
    electric = unit if unit in ("v", "i") else ""
    says_phase = _SAYS_PHASE.search(spelt) if electric and not stated else None
    forms = *_ENDINGS, _PLACED, *_ANYWHERE, _JOINED, *[_ONLY_PHASE] * bool(electric)
    for form in (*forms, *[_NO_PHASE] * (not says_phase)):
        if not (found := form.search(text)):
            continue
        quantity = {"": electric, "i": "i", "c": "i"}.get(found["quantity"], "v")
        if electric and quantity != electric:
            continue
        # IBW stands beside IAW and ICW. IBIAS has no such company.
        if form is _JOINED and sum(f"{found['quantity']}{one}{found['rest']}" in known for one in "abc") < 2:
            continue
        if form is _PLACED and not all(
            spelt.replace(found[0], found[0][:-1] + one) in known for one in "abc"
        ):
            continue
        letter = _to_earth(found["phase"].replace(" ", ""))
        letter = f"l{letter}" if form is _ENDINGS[0] else letter
        rest = f"{text[: found.start()]} {found.groupdict().get('rest') or ''} {text[found.end() :]}"
        label = tuple(word for word in rest.replace("#", " ").split() if word != found["quantity"])
        loose = form not in _ENDINGS and not (form is _NO_PHASE and found.end() == len(text))
        if stated and not (stated == "p" and letter):  # exports write P for any phasor
            return Meaning(channel, quantity, stated, part, label, stated=True)
        return Meaning(channel, quantity, letter, part, label, loose=loose)
    if not electric:
        return None
    if says_phase:
        label = tuple(_SAYS_PHASE.sub(" ", spelt).split())
        return Meaning(channel, electric, says_phase[1] or says_phase[2], part, label)
    label = tuple(re.sub(rf"[vui]? ?{stated}$" if stated else "$", "", text).replace("#", " ").split())
    return Meaning(channel, electric, stated or None, part, label, stated=bool(stated))


def _to_earth(phase: str) -> str:
    """AN, AG and L1E are A and L1."""
    return phase[:1] + phase[1:].rstrip("nge")


def _stated(channel: Channel) -> tuple[str, str]:
    """The phase and the part in its phase field."""
    field, part = channel.phase.strip().lower().replace("+", "p"), ""
    field = fold(re.sub(r"^[-z](?=[ma]?$)", "0", field))
    if len(field) > 1 and field[-1] == ("a" if measured(channel) == "ang" or field == "pa" else "m"):
        field, part = field[:-1], "mag" if field[-1] == "m" else "ang"
    found = _FIELD.fullmatch(field)
    return (_to_earth(found["phase"]), part) if found else ("", "")
