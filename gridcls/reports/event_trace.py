"""Traces an event to its samples, offsets, config, model version and labels."""

import dataclasses
from functools import partial
from typing import Any

import numpy as np
from rich.console import Group
from rich.table import Table
from rich.text import Text

from gridcls.errors import UserError
from gridcls.records import Event
from gridcls.reports import event_text, terminal_plot, times
from gridcls.reports.channel_groups import channel_groups
from gridcls.signals.samples import iso
from gridcls.store import captures, events, labels, versions
from gridcls.store.database import Store
from gridcls.text import one_line

MOST_PANELS = 8
MOST_NEIGHBOURS = 12
PANEL_ROWS = 7


def trace(store: Store, event: Event) -> dict[str, Any]:
    """The event's own object, and everything that it rests on."""
    capture = captures.load(store, event.id)
    return event.to_json() | {
        "trace": event.trace,
        "settings": events.config(store, event.trace.get("config")),
        "guess": event.guess and dataclasses.asdict(event.guess),
        "model_version": _version(store, event.model),
        "capture": capture
        and {
            "start": iso(capture.start_ns),
            "samples": len(capture.values),
            "missing": int(np.isnan(capture.values).all(axis=1).sum()),
            "sample_rate_hz": capture.signal.sample_rate_hz,
            "channels": list(capture.signal.channels),
            "signal_kind": capture.signal.kind,
            "nominal_frequency_hz": capture.signal.nominal_frequency_hz,
        },
        "incident_events": [
            {"id": other.id, "source": other.source, "start": iso(other.start_ns), "class": other.name}
            for other in events.select(store, events.Filter(incident=event.incident))
            if other.id != event.id
        ],
        "labels": [label.to_json() for label in labels.history(store, event.id)],
    }


def report(store: Store, event: Event, width: int) -> Group:
    """The same for a person, under a plot."""
    heading = Text(one_line(f"{event.id}  {event.name} at {event.source}"), "bold")
    drawn: list[Text] = []
    capture = captures.load(store, event.id)
    if capture and (shown := channel_groups(capture.values, capture.signal)[:MOST_PANELS]):
        timeline = event_text.whole(event, capture)
        drawn = terminal_plot.draw(shown, timeline, width, PANEL_ROWS * len(shown) + 2)
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for name, lines in _facts(event, trace(store, event), store.settings.display.time_zone).items():
        if lines := [line for line in lines if line]:
            table.add_row(name, Text("\n".join(map(one_line, lines))))
    return Group(heading, *drawn, table)


def _facts(event: Event, found: dict[str, Any], zone: str) -> dict[str, list[str]]:
    when = partial(times.moment, zone=zone)
    origin, guess, capture = event.trace, event.guess, found["capture"]
    version, others = found["model_version"], found["incident_events"]
    decider = "base model" if "named_by" in origin else event.decided_by
    return {
        "start": [when(event.start_ns)],
        "end": [f"{when(event.end_ns)} ({event.state})" if found["end"] else "still open"],
        "class": [f"{event.name}, decided by the {decider}, confidence {event.confidence:.2f}"],
        "rule": [", ".join(event.conditions) or "none passed its limit"],
        "severity": [event.severity],
        "measures": [event_text.measures(event.measures)],
        "model": [
            f"{event.model or 'none was active'}",
            f"made {when(version['created'], to='seconds')}, weights SHA-256 {version['sha256'][:16]}"
            if version
            else "",
        ],
        "guess": [f"{event_text.guessed(guess)} (novelty {guess.novelty:.2f})"] if guess else [],
        "experts": [event_text.shares(guess.experts, len(guess.experts))] if guess else [],
        "samples": [
            f"{capture['samples']} from {when(capture['start'])}, {capture['missing']} missing",
            event_text.signal(
                capture["signal_kind"], capture["sample_rate_hz"], capture["nominal_frequency_hz"]
            ),
            f"`gridcls events capture {event.id} FILE` writes them",
        ]
        if capture
        else ["dropped, to stay under store.max_megabytes"],
        "origin": [
            f"{origin.get('origin')}, offsets {origin.get('first_offset')} to {origin.get('last_offset')}"
        ]
        if origin
        else [],
        "config": [f"{origin['config']} (--json prints its settings)"] if origin.get("config") else [],
        "incident": [
            str(event.incident),
            *(f"{other['id']}  {other['class']} at {other['source']}" for other in others[:MOST_NEIGHBOURS]),
            f"and {len(others) - MOST_NEIGHBOURS} more" if len(others) > MOST_NEIGHBOURS else "",
        ],
        "labels": [
            f"{label['label'] or label['verdict'].replace('_', ' ')}, by {label['who']} ({label['how']}), "
            f"{when(label['when'], to='seconds')}" + (label["note"] and f": {label['note']}")
            for label in found["labels"]
        ]
        or ["none"],
    }


def _version(store: Store, version_id: str | None) -> dict[str, Any] | None:
    if version_id is None:
        return None
    try:
        version = versions.get(store, version_id)
    except UserError:  # the event came from a worker whose model this store never held
        return None
    return {
        "id": version.id,
        "parent": version.manifest.parent,
        "sha256": version.manifest.sha256,
        "classes": version.manifest.classes,
        "created": iso(version.created_at),
    }
