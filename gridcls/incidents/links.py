"""Which events of one area are the same disturbance of the grid.

An event covers stretches of time on one or more timelines. Two events are linked if they overlap on a
timeline, or if they are shots of one reclosing sequence. An incident is all that is linked, directly or
through others, so the order of arrival does not matter. The model's class plays no part.

| timeline  | a fast event covers                 | a slow event covers                      |
|-----------|-------------------------------------|------------------------------------------|
| onset     | its start and its end               | its start, and its cause just before     |
| slow      |                                     | its length                               |
| frequency | its start, if only frequency moved  | its length, unless it is of the voltage  |
| collapse  | the start of an interruption        | its length, if under- or overfrequency   |
"""

from itertools import chain

from gridcls.records import Event
from gridcls.signals.rules import OFF_NOMINAL, SLOW_CLASSES
from gridcls.signals.samples import SECOND

Stretch = tuple[int, int]
Cover = dict[str, list[Stretch]]  # by timeline, in order and apart

_SWINGS = {*OFF_NOMINAL, "frequency_drop", "frequency_rise", "oscillation"}
_SLOW = {*_SWINGS, *SLOW_CLASSES}

_BURST_NS = 3 * SECOND  # of a fast event, in which another source may first see it
_BETWEEN_READINGS_NS = 60 * SECOND  # any more would join all that happened meanwhile
_CAUSE_NS = 10 * SECOND
_SPREAD_NS = 5 * SECOND  # sources disagree by seconds on when a slow event starts and ends
_CASCADE_NS = 5 * SECOND // 2
# A condition that has stood this long is the state of the grid, and must not absorb all that follows.
_STANDING_NS = 7200 * SECOND
# Where unrelated onsets never pause, this cuts the chain.
_STORM_NS = 300 * SECOND

# From one shot to the next: where a trip shows that the breaker is open, between trips or interruptions,
# and where there are only like dips.
_DEAD_TIME_NS, _RECLAIM_NS, _LIKE_DIPS_NS = 3600 * SECOND, 60 * SECOND, 20 * SECOND
_FAULT_PU = 0.8


def cover(event: Event, tolerance_s: float, rate_hz: float) -> Cover:
    pad, conditions = round(tolerance_s * SECOND / 2), set(event.conditions)
    start, end = event.start_ns, min(event.end_ns, event.start_ns + _STANDING_NS)
    # It began at some time since the reading before.
    early = start - min(round(SECOND / rate_hz), _BETWEEN_READINGS_NS)
    found: list[tuple[str, int, int]] = []
    if conditions & _SLOW:
        found.append(("onset", early - _CAUSE_NS - pad, start + pad))
        found += [(line, early - _SPREAD_NS, end + _SPREAD_NS) for line in _slow_timelines(event)]
    if conditions - _SLOW or not conditions:
        # The neighbours of a recloser see each of its shots as a dip.
        burst = _STORM_NS // 2 if event.measures.get("recloses") else _BURST_NS
        found.append(("onset", early - pad, min(end, start + burst) + pad))
        if event.state == "closed" and not conditions & _SLOW:
            found.append(("onset", event.end_ns - pad, event.end_ns + pad))
    if conditions == {"rocof"} or (not conditions and event.measures.get("changed") == ["frequency"]):
        found.append(("frequency", start, start))
    if "interruption" in conditions:
        found.append(("collapse", early - _CASCADE_NS, start + _CASCADE_NS))
    return union(*({line: [(first, last)]} for line, first, last in found))


def cover_so_far(event: Event, now_ns: int) -> Cover:
    """Of a slow event that its source still reports as under way. It is not published again for that."""
    until = min(now_ns, event.start_ns + _STANDING_NS)
    return {line: [(event.start_ns, max(event.start_ns, until))] for line in _slow_timelines(event)}


def union(*covers: Cover) -> Cover:
    joined: Cover = {}
    for line in sorted({line for one in covers for line in one}):
        stretches = joined[line] = []
        for first, last in sorted(chain.from_iterable(one.get(line, ()) for one in covers)):
            if stretches and first <= stretches[-1][1]:
                stretches[-1] = stretches[-1][0], max(stretches[-1][1], last)
            else:
                stretches.append((first, last))
    return joined


def extent(covered: Cover) -> Stretch:
    return min(line[0][0] for line in covered.values()), max(line[-1][1] for line in covered.values())


def overlap(event: Cover, incident: Cover) -> bool:
    return any(
        first <= own_last and own_first <= last
        for line, own in event.items()
        for first, last in incident.get(line, ())
        if line != "onset" or last - first < _STORM_NS
        for own_first, own_last in own
    )


def may_be_a_shot(event: Event) -> bool:
    """Whether it could be one closing of a breaker onto a fault."""
    deep = "sag" in event.conditions and event.measures.get("residual_pu", 1) < _FAULT_PU
    return deep or "interruption" in event.conditions or _has_fault_current(event)


def is_reclose(earlier: Event, later: Event) -> bool:
    """Whether two events of one source are shots of one reclosing sequence."""
    if not (may_be_a_shot(earlier) and may_be_a_shot(later)):
        return False
    pause_ns, before = later.start_ns - earlier.end_ns, earlier.measures
    left_open = before.get("trips", 0) > before.get("recloses", 0) or before.get("lockout")
    if left_open and _has_fault_current(later):
        return pause_ns <= _DEAD_TIME_NS
    counts_on = 0 < before.get("trips", 0) < later.measures.get("trips", 0)
    if counts_on or all("interruption" in event.conditions for event in (earlier, later)):
        return pause_ns <= _RECLAIM_NS
    return pause_ns <= _LIKE_DIPS_NS and _is_alike(earlier, later)


def _slow_timelines(event: Event) -> list[str]:
    timelines = {"slow": _SLOW, "frequency": _SWINGS, "collapse": {*OFF_NOMINAL}}
    return [line for line, classes in timelines.items() if not classes.isdisjoint(event.conditions)]


def _has_fault_current(event: Event) -> bool:
    return any(event.measures.get(name) for name in ("fault_current", "trips", "recloses"))


def _is_alike(earlier: Event, later: Event) -> bool:
    """The fault is still there, so it involves a phase that it did before."""
    return bool(_phases(earlier) & _phases(later))


def _phases(event: Event) -> set[str]:
    """As letters, since a line voltage such as `ab` involves two."""
    named = [*event.measures.get("phases", ()), event.measures.get("fault_phases") or ""]
    return set("".join(named).lower()) - {"g"}
