"""Gathers voltages or currents into sets: the phases of one bus, or of one line."""

from collections import defaultdict
from dataclasses import dataclass, field

from gridcls.readers.channel_names import Meaning
from gridcls.readers.names import fold

_PHASES = {
    **dict.fromkeys(("a", "l1"), "a"),
    **dict.fromkeys(("b", "l2"), "b"),
    **dict.fromkeys(("c", "l3"), "c"),
    **dict.fromkeys(("n", "g", "e", "0", "4"), "n"),
    **dict.fromkeys(("ab", "12", "l12", "rs", "ry"), "ab"),
    **dict.fromkeys(("bc", "23", "l23", "st", "yb"), "bc"),
    **dict.fromkeys(("ca", "31", "l31", "tr", "br"), "ca"),
    "p": "p",
    "": "",
}
# Words for what is computed from a voltage or current, or is not the grid's.
_DERIVED = frozenset(
    "thd harm harmonic h min max peak diff bias restraint unbalance quality valid flag status power pf "  # noqa: SIM905
    "flicker pst plt demand crest real imag re im setpoint limit dc battery field idl idiff ibias".split()
)


@dataclass(eq=False)
class PhaseSet:
    members: dict[tuple[str, str], Meaning] = field(default_factory=dict)  # by phase and part

    @property
    def first(self) -> Meaning:
        return next(iter(self.members.values()))

    @property
    def phases(self) -> set[str]:
        return {phase for phase, _ in self.members}

    def mentions(self, text: str) -> bool:
        channels = (member.channel for member in self.members.values())
        return any(fold(text) in fold(channel.circuit + channel.name) for channel in channels)


def phase_sets(every: list[Meaning], kind: str) -> tuple[list[PhaseSet], list[PhaseSet]]:
    """The sets of voltages and those of currents, each in the order of the channels."""
    found = [_joined(_by_label([one for one in every if one.quantity == q], kind)) for q in "vi"]
    any_certain = any(_certain(one) for sets in found for one in sets)
    voltages, currents = (_usable([one for one in sets if _likely(one, any_certain)], kind) for sets in found)
    return voltages, currents


def is_derived(one: Meaning) -> bool:
    return bool(_DERIVED & set(one.label))


def _by_label(own: list[Meaning], kind: str) -> list[PhaseSet]:
    own = [one for one in own if one.part != "rectangular"]
    if kind == "waveform":
        own = [one for one in own if not one.part]
    elif any(one.part == "mag" for one in own):
        own = [one for one in own if one.part]
    letters: dict[object, set[str]] = defaultdict(set)
    for one in own:
        letters[one.stated or (one.channel.circuit, one.label)].add(one.letter or "")
    sets: list[PhaseSet] = []
    filled: dict[object, int] = defaultdict(int)
    labelled: dict[object, PhaseSet] = {}
    for one in own:
        label = one.channel.circuit, one.label
        if one.letter is None or (phase := _phase(one.letter, letters[one.stated or label], kind)) is None:
            continue
        # Bays often repeat their names: the second phase a belongs with the second phase b.
        place = phase, one.part or "mag"
        filled[label, place] += 1
        if (key := (label, filled[label, place])) not in labelled:
            sets.append(labelled.setdefault(key, PhaseSet()))
        labelled[key].members[place] = one
    return sets


def _phase(letter: str, beside: set[str], kind: str) -> str | None:
    """The B of R, Y, B is phase c. V1 beside V2 and V3 is a phase, and without V3 the positive sequence."""
    for alphabet, needed in (("ryb", "ry"), ("uvw", "vw"), ("123", "3")):
        if letter and letter in list(alphabet) and beside >= set(needed):
            return "abc"[alphabet.index(letter)]
    lettered = bool(beside & {"a", "l1"})
    if letter in ("1", "2"):
        return {"1": "p"}.get(letter) if kind == "phasor" else None if lettered else "ab"[int(letter) - 1]
    if letter in ("r", "s", "t"):  # beside A, B and C, VS is for synchronising and IR is residual
        return None if lettered and not beside >= set("rst") else "abc"["rst".index(letter)]
    return None if letter == "4" and "5" in beside else _PHASES.get(letter)


def _joined(sets: list[PhaseSet]) -> list[PhaseSet]:
    """A lone phase joins the set before it that lacks it: `CH1`, `CH2` and `CH3` differ in every name."""
    joined: list[PhaseSet] = []
    for one in sets:
        lone = len(one.phases) == 1 and one.phases <= {"b", "c", "n", "bc", "ca"}
        same = [other for other in joined[-8:] if other.first.channel.circuit == one.first.channel.circuit]
        before = (same or joined or [one])[-1]
        if lone and not one.phases & before.phases and before.phases & {"a", "b", "ab"} and _sound(one):
            before.members |= one.members
        else:
            joined.append(one)
    return joined


def _sound(one: PhaseSet) -> bool:
    first = one.first
    return (first.has_unit or not first.loose) and not is_derived(first)


def _certain(one: PhaseSet) -> bool:
    first = one.first
    if len(one.phases & {"a", "b", "c", "ab", "bc", "ca"}) > 1 + (first.letter in ("s", "t")):
        return True
    if first.has_unit or first.stated or first.part:
        return True
    # `Reg_Uc` alone is a control signal, where `Feeder_Va` is a recording of one phase.
    return not first.loose and (not first.label or first.letter in ("a", "ab", "l1", "1", "p", ""))


def _likely(one: PhaseSet, any_certain: bool) -> bool:
    return _certain(one) or (any_certain and not one.first.loose)


def _usable(sets: list[PhaseSet], kind: str) -> list[PhaseSet]:
    """A neutral alone, a derived value or a waveform of no phase is read only where there is nothing else."""
    weak = {"n", "", "p"} if kind == "waveform" else {"n"}
    sets = [one for one in sets if not (one.first.loose and is_derived(one.first))]
    sets = [one for one in sets if not is_derived(one.first)] or sets
    return (
        [one for one in sets if one.phases - weak] or [one for one in sets if one.phases - {"n"}] or sets[:1]
    )
