"""Notices that part of an area keeps another frequency than the rest.

Connected sources swing against each other for a few seconds, and then share one frequency. So the frequency
at which one source settled must be one that every other source has passed through.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from gridcls.records import Event
from gridcls.signals.samples import SECOND

_SETTLED_NS = 5 * SECOND


@dataclass(slots=True)
class _Excursion:
    start_ns: int
    end_ns: int
    low_hz: float
    high_hz: float
    is_over: bool


def has_settled(event: Event) -> bool:
    """The motors on a dead line keep a frequency of their own as they run down."""
    lasted = event.end_ns - event.start_ns >= _SETTLED_NS
    return lasted and event.measures.get("settled_hz") is not None and "interruption" not in event.conditions


def find(events: Iterable[Event], apart_hz: float, watching: Callable[[Event], set[str]]) -> list[str]:
    """The smaller part's sources, or none.

    `watching` gives the sources that measured the same grid throughout an event, and have reported on that.
    """
    excursions: dict[str, list[_Excursion]] = defaultdict(list)
    extremes: list[Event] = []
    for event in events:
        if seen := _frequencies(event):
            own = _Excursion(event.start_ns, event.end_ns, min(seen), max(seen), event.state == "closed")
            excursions[event.source].append(own)
        if has_settled(event):
            extremes = sorted([*extremes, event], key=lambda one: (one.measures["settled_hz"], one.id))
            del extremes[1:-1]
    for event in extremes:
        if island := _apart_from(event, excursions, apart_hz, watching(event)):
            return island
    return []


def _apart_from(
    event: Event, excursions: dict[str, list[_Excursion]], apart_hz: float, watching: set[str]
) -> list[str]:
    settled_hz, before_hz = event.measures["settled_hz"], _frequencies(event)[-1]
    along, measured, inferred = set(), set(), set()
    for source, own in excursions.items():
        low_hz = min(before_hz, *(one.low_hz for one in own))
        high_hz = max(before_hz, *(one.high_hz for one in own))
        if low_hz - apart_hz <= settled_hz <= high_hz + apart_hz:
            along.add(source)
        elif any(one.start_ns < event.end_ns <= one.end_ns for one in own):
            measured.add(source)
        elif source in watching and all(one.is_over for one in own):
            inferred.add(source)
    # A source without an event says the least: it may have missed a small change.
    if abs(settled_hz - before_hz) > 2 * apart_hz:
        inferred |= watching - excursions.keys()
    if not measured and len(inferred) < len(along):
        return []
    others = measured | inferred
    return sorted(along if len(along) <= len(others) else others)


def _frequencies(event: Event) -> list[float]:
    """Those that it passed through. The last is that from before it, where that is known."""
    measures = event.measures
    seen = [measures[name] for name in ("settled_hz", "frequency_hz") if measures.get(name) is not None]
    return [*seen, seen[-1] - measures["change_hz"]] if seen and measures.get("change_hz") else seen
