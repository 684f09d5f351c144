"""Scores events against true spans."""

import heapq
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from gridcls.records import Event
from gridcls.signals.samples import NORMAL, SECOND, Span
from gridcls.store import onsets, sources
from gridcls.store.database import Store


def match(spans: Sequence[Span], events: Sequence[Event], tolerance_ns: int) -> dict[int, Event]:
    """By position in `spans`, the event that starts nearest to each, closest pairs first. None is used twice.

    A span that names no source is matched at any.
    """
    at_source: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for start_ns, number in sorted((event.start_ns, number) for number, event in enumerate(events)):
        at_source[events[number].source].append((start_ns, number))
        at_source[""].append((start_ns, number))
    pairs = []
    for index, span in enumerate(spans):
        starts = at_source[span.source]
        first, end = (
            bisect_left(starts, (at,))
            for at in (span.start_ns - tolerance_ns, span.start_ns + tolerance_ns + 1)
        )
        pairs += [(abs(start_ns - span.start_ns), index, number) for start_ns, number in starts[first:end]]
    matched: dict[int, Event] = {}
    used = set()
    for _, index, number in sorted(pairs):
        if index not in matched and number not in used:
            matched[index] = events[number]
            used.add(number)
    return matched


def tolerance_of(store: Store, given_ns: int | None) -> Callable[[Span], int]:
    """By default a window of its source's kind. For a span at any source, the longest in use."""
    if given_ns is not None:
        return lambda _: given_ns
    window_ns = {own.kind: round(own.settings.window_s * SECOND) for own in store.kinds_in_use()}
    kinds = {own.source: own.learned.kind or store.kind for own in sources.totals(store) if own.source}
    by_source = {source: window_ns[kind] for source, kind in kinds.items() if kind in window_ns}
    return lambda span: by_source.get(span.source, max(window_ns.values()))


def match_stored(store: Store, spans: Sequence[Span], tolerance_ns: int | None) -> dict[int, onsets.Onset]:
    """As `match`, but it reads only the stored events that are nearest to a span."""
    reach_ns = tolerance_of(store, tolerance_ns)
    matched: dict[int, onsets.Onset] = {}
    used: set[str] = set()
    pairs: list[tuple[int, int, onsets.Onset]] = []

    def propose(index: int) -> None:
        span, count = spans[index], 1
        while True:
            near = onsets.nearest(store, span.source, span.start_ns, reach_ns(span), count)
            if free := next((onset for onset in near if onset.id not in used), None):
                heapq.heappush(pairs, (abs(free.start_ns - span.start_ns), index, free))
            if free or len(near) < count:
                return
            count *= 4

    for index in range(len(spans)):
        propose(index)
    while pairs:
        _, index, onset = heapq.heappop(pairs)
        if onset.id in used:
            propose(index)
        else:
            matched[index] = onset
            used.add(onset.id)
    return matched


def evaluate(spans: Sequence[Span], events: Sequence[Event], tolerance_ns: int) -> dict[str, Any]:
    """A missed span is wrong, and a false event counts against the precision of the class that it was given.

    A span labelled `normal` says that nothing happened, so an event there is false. Letter case is ignored.
    """
    true = _true(spans)
    matched = {index: event.name for index, event in match(true, events, tolerance_ns).items()}
    return _scores(true, matched, Counter(event.name for event in events))


def evaluate_stored(
    store: Store, spans: Sequence[Span], classes: Counter[str], tolerance_ns: int | None
) -> dict[str, Any]:
    """As `evaluate`. `classes` counts the stored events of the period."""
    true = _true(spans)
    matched = {index: onset.name for index, onset in match_stored(store, true, tolerance_ns).items()}
    return _scores(true, matched, classes)


def _true(spans: Sequence[Span]) -> list[Span]:
    return [span for span in spans if span.label.casefold() != NORMAL]


def _scores(true: list[Span], matched: dict[int, str], classes: Counter[str]) -> dict[str, Any]:
    """`matched` has the class that each found span was given."""
    spelling = {span.label.casefold(): span.label for span in reversed(true)}
    support = Counter(span.label.casefold() for span in true)
    given = Counter[str]()
    for name, count in classes.items():
        given[name.casefold()] += count
    found = Counter(true[index].label.casefold() for index in matched)
    right = Counter(
        name.casefold() for i, name in matched.items() if name.casefold() == true[i].label.casefold()
    )
    per_class = {
        spelling[name]: {
            "support": count,
            "found": found[name],
            "right": right[name],
            "precision": right[name] / given[name] if given[name] else 0.0,
            "recall": right[name] / count,
            "f1": 2 * right[name] / (count + given[name]),
        }
        for name, count in sorted(support.items())
    }
    return {
        "spans": len(true),
        "event_recall": len(matched) / len(true) if true else None,
        "macro_f1": sum(scores["f1"] for scores in per_class.values()) / len(per_class) if true else None,
        "accuracy": right.total() / len(true) if true else None,
        "false_events": classes.total() - len(matched),
        "per_class": per_class,
    }
