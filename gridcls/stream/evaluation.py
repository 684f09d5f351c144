"""Scores events against true spans."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from gridcls.signals.samples import NORMAL, Span
from gridcls.store.records import Event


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
        onsets = at_source[span.source]
        first, end = (
            bisect_left(onsets, (at,))
            for at in (span.start_ns - tolerance_ns, span.start_ns + tolerance_ns + 1)
        )
        pairs += [(abs(start_ns - span.start_ns), index, number) for start_ns, number in onsets[first:end]]
    matched: dict[int, Event] = {}
    used = set()
    for _, index, number in sorted(pairs):
        if index not in matched and number not in used:
            matched[index] = events[number]
            used.add(number)
    return matched


def evaluate(spans: Sequence[Span], events: Sequence[Event], tolerance_ns: int) -> dict[str, Any]:
    """A missed span is wrong, and a false event counts against the precision of the class that it was given.

    A span labelled `normal` says that nothing happened, so an event there is false. Letter case is ignored.
    """
    true = [span for span in spans if span.label.casefold() != NORMAL]
    matched = match(true, events, tolerance_ns)
    spelling = {span.label.casefold(): span.label for span in reversed(true)}
    support = Counter(span.label.casefold() for span in true)
    given = Counter(event.name.casefold() for event in events)
    found = Counter(true[index].label.casefold() for index in matched)
    right = Counter(
        name for i, event in matched.items() if (name := event.name.casefold()) == true[i].label.casefold()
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
        "false_events": len(events) - len(matched),
        "per_class": per_class,
    }
