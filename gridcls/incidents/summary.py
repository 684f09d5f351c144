"""An incident's class, severity and measures, from its events in any order.

The rules alone say which event is the worst, so the model cannot hide it. The sources that saw the same
condition best then vote on its name.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from gridcls.config.alerts import Severity
from gridcls.records import Event, Incident
from gridcls.signals.rules import CLASSES, LOW_VOLTAGE, OFF_NOMINAL, gravest_first
from gridcls.signals.samples import UNKNOWN
from gridcls.signals.severity import LEVELS, severity

ISLAND = "island"
_VOTERS = 10  # so that a thousand distant sources cannot outvote the one beside the fault
# `sag` does not contradict `fault_lg`: it says less. The model's names count if they have this much weight.
_MODEL_SHARE = 1 / 3
_RINGDOWN = 0.02  # a damping ratio
_DECAYS = 0.01  # a sustained oscillation measures less damping than this
_FAINT = 0.01  # the strength of what has no size

Rank = tuple[int, int, tuple[float, ...], int, str]  # the worst is the least


def _off_nominal(frequency_hz: float) -> float:
    return min(abs(frequency_hz - nominal_hz) for nominal_hz in (16.7, 25, 50, 60, 400))


# How bad a measure is, and the measures that describe it and so come from the same event.
_WORST: dict[str, tuple[Callable[[Event, Any], Any], tuple[str, ...]]] = {
    "residual_pu": (lambda _, pu: (pu < 1, abs(pu - 1)), ("phases", "category")),
    "peak_pu": (lambda _, pu: pu, ()),
    "transient_pu": (lambda _, pu: pu, ()),
    "duration_s": (lambda _, seconds: seconds, ()),
    "frequency_hz": (lambda _, hertz: _off_nominal(hertz), ()),
    "rocof_hz_per_s": (lambda _, rate: abs(rate), ()),
    "change_hz": (lambda _, hertz: abs(hertz), ("settled_hz",)),
    "amplitude": (lambda event, size: (_lasts(event), -_quantity(event), size), ("mode_hz", "oscillating")),
    "damping_ratio": (lambda _, ratio: -ratio, ()),
    "fault_current": (lambda _, current: current, ("fault_phases",)),
    "clearing_s": (lambda _, seconds: seconds, ()),
    "trips": (lambda _, count: count, ()),
    "recloses": (lambda _, count: count, ()),
    "lockout": (lambda _, locked: locked, ()),
}


def summarise(
    incident: str, area: str, island: list[str], events: Iterable[Event], limits: Severity
) -> Incident | None:
    """None without events. Memory grows with the sources, and not with the events."""
    worst: dict[str, tuple[Rank, Event]] = {}
    leaders: dict[str, tuple[Any, str, Event]] = {}
    labels: dict[str, tuple[int, Rank]] = {}
    first: tuple[int, Rank, str] | None = None
    conditions: set[str] = set()
    levels, is_open, end_ns = set(), False, 0
    for event in events:
        rank = _rank(event, limits)
        worst[event.source] = min(
            worst.get(event.source, (rank, event)), (rank, event), key=lambda one: one[0]
        )
        onset = event.start_ns, rank, event.source
        first = min(first or onset, onset)
        conditions.update(event.conditions)
        levels.add(event.severity)
        is_open, end_ns = is_open or event.state == "open", max(end_ns, event.end_ns)
        if event.label:
            fewer, best = labels.get(event.label, (0, rank))
            labels[event.label] = fewer - 1, min(best, rank)
        for name, value in event.measures.items():
            if name in _WORST and value is not None:
                entry = _WORST[name][0](event, value), event.id, event
                leaders[name] = max(leaders.get(name, entry), entry, key=lambda one: one[:2])
    if first is None:
        return None
    ranked = [event for _, event in sorted(worst.values(), key=lambda one: one[0])]
    measures = dict(ranked[0].measures)
    for name, (_, along) in _WORST.items():
        if name in leaders:
            own = leaders[name][2].measures
            measures |= {key: own[key] for key in (name, *along) if key in own}
    deep = bool(conditions & {*LOW_VOLTAGE}) and measures.get("residual_pu", 1) < limits.critical_below_pu
    name, confidence = (ISLAND, 1.0) if island else _vote(ranked)
    return Incident(
        id=incident,
        area=area,
        start_ns=first[0],
        end_ns=end_ns,
        state="open" if is_open else "closed",
        name=name,
        confidence=confidence,
        conditions=[ISLAND] * bool(island) + gravest_first(conditions, deep),
        severity="critical" if island else min(levels, key=LEVELS.index),
        first_source=first[2],
        ranked=ranked,
        label=min(labels, key=labels.__getitem__, default=None),
        measures=measures,
        island=island,
    )


def _rank(event: Event, limits: Severity) -> Rank:
    level = event.severity
    if event.decided_by == "model":
        level = severity(event.conditions, event.lowest_pu, limits, event.measures.get("damping_ratio"))
    order = CLASSES.index(event.rule_class) if event.rule_class in CLASSES else len(CLASSES)
    # The circuits of one bus share its voltage. The faulted one carries the current.
    current, strength = event.measures.get("fault_current") or 0.0, _strength(event)
    size = _quantity(event), -round(strength, 2), -current, -strength
    return LEVELS.index(level), order, size, event.start_ns, event.id


def _strength(event: Event) -> float:
    """How well the source saw its gravest condition, for comparing with others that saw the same."""
    measures = event.measures
    if event.rule_class in LOW_VOLTAGE:
        size = 1 - measures.get("residual_pu", 1)
    elif event.rule_class in ("swell", "overvoltage"):
        size = measures.get("peak_pu", 1) - 1
    elif event.rule_class in OFF_NOMINAL:
        size = _off_nominal(measures.get("frequency_hz", 60))
    elif event.rule_class == "rocof":
        size = abs(measures.get("rocof_hz_per_s", 0))
    elif event.rule_class == "transient":
        size = measures.get("transient_pu")
    elif event.rule_class == "oscillation":
        size = measures.get("amplitude")
    else:
        size = abs(measures.get("change_hz") or _FAINT * len(measures.get("changed", ())))
    return float(size or _FAINT)


def _lasts(event: Event) -> bool:
    """A fault's ringdown may be larger than the forced oscillation that follows it, but is not the news."""
    return bool(event.measures.get("damping_ratio", 0) < _RINGDOWN)


def _quantity(event: Event) -> int:
    """Amplitudes compare only within a quantity. A source reports the first of these that shows the mode."""
    return {"voltage": 1, "power": 2}.get(event.measures.get("oscillating", ""), 0)


def _cause_of_ringdown(ranked: list[Event]) -> tuple[str, float] | None:
    """An oscillation that dies away everywhere was set off by something, and that is the news."""
    if any(
        one.measures.get("damping_ratio", 0) < _DECAYS for one in ranked if "oscillation" in one.conditions
    ):
        return None
    causes = [one for one in ranked if one.decided_by == "model" and one.name not in ("oscillation", UNKNOWN)]
    votes: Counter[str] = Counter()
    for event in causes[:_VOTERS]:
        votes.update({event.name: event.confidence / len(causes[:_VOTERS])})
    return votes.most_common(1)[0] if votes else None


def _vote(ranked: list[Event]) -> tuple[str, float]:
    """The class, and the share of the evidence that is for it."""
    condition, quantity = ranked[0].rule_class, _quantity(ranked[0])
    if condition == "oscillation" and (cause := _cause_of_ringdown(ranked)):
        return cause
    voters = [one for one in ranked if (one.rule_class, _quantity(one)) == (condition, quantity)][:_VOTERS]
    weighed = [(event, _strength(event) ** 2 * (1 + ("fault_current" in event.measures))) for event in voters]
    named = [
        (event, weight) for event, weight in weighed if event.decided_by == "model" and event.name != UNKNOWN
    ]
    named_weight, all_weight = sum(weight for _, weight in named), sum(weight for _, weight in weighed)
    if not named or (condition and named_weight < _MODEL_SHARE * all_weight):
        return (condition, 1.0) if condition else (UNKNOWN, 0.0)
    votes: Counter[str] = Counter()
    for event, weight in named:
        votes.update({event.name: weight * event.confidence / named_weight})
    return votes.most_common(1)[0]
