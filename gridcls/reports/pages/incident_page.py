"""What an incident's page shows, read from the store."""

import time
from collections.abc import Callable
from typing import Any

from gridcls.records import Incident
from gridcls.reports.pages import incident_plots, wording
from gridcls.store import captures, events, mutes, page_queries
from gridcls.store.database import Store
from gridcls.store.labels import Label
from gridcls.store.mutes import Mute
from gridcls.store.paging import ACTIVE_NS

# The labelled examples that are most like an event. `labeling` knows how to find them.
Nearest = Callable[[Store, str], list[Label]]

MOST_ROWS = 2000
_SEQUENCE_ROWS, _MOST_MUTES = 200, 10


def gather(store: Store, incident: Incident, nearest: Nearest) -> dict[str, Any]:
    worst = incident.ranked[0]
    sequence, event_count = events.of_incident(store, incident.id, _SEQUENCE_ROWS)
    drawn = incident_plots.choose(store, incident, sequence)
    own = next((one.captures for one in drawn if one.source == worst.source), [])
    capture = own[0][1] if own and own[0][0] is worst else None
    # Waveforms of further shots continue each other. Angles of phasors would each start from zero.
    shots = [pair for pair in own if pair[1].signal.kind == own[0][1].signal.kind == "waveform"] or own[:1]
    return {
        "incident": incident,
        "worst": worst,
        "figures": wording.figures(
            wording.measures_of(incident), capture.signal.nominal_frequency_hz if capture else None
        ),
        "ranked": incident.ranked[:MOST_ROWS],
        "silenced": mutes.silences(store, incident.id),
        "mutes": _mutes(store, incident),
        "colours": {one.source: one.colour for one in drawn},
        "overlay": incident_plots.overlay(incident, drawn),
        "spectrum": incident_plots.spectrum(incident, drawn),
        "capture": capture,
        "channels": incident_plots.channels(shots, incident.start_ns),
        # With one event at each source, the ranking has them all.
        "sequence": sequence if event_count > len(incident.ranked) else [],
        "event_count": event_count,
        "examples": [_example(store, label) for label in nearest(store, worst.id)],
        "labels": page_queries.labels_of_incident(store, incident.id),
    }


def _mutes(store: Store, incident: Incident) -> list[Mute]:
    """Those of its sources while it could alert."""
    until_at = time.time_ns() if incident.state == "open" else incident.end_ns + ACTIVE_NS
    sources = {event.source for event in incident.ranked}
    devices = {source[:at] for source in sources for at, char in enumerate(source) if char == "/"}
    during = page_queries.mutes_during(store, incident.start_ns, until_at)
    return [one for one in during if one.source in sources or (one.circuits and one.source in devices)][
        :_MOST_MUTES
    ]


def _example(store: Store, label: Label) -> dict[str, Any]:
    event, capture = events.get(store, label.item), captures.load(store, label.item)
    plot = capture and incident_plots.channels([(event or label.span, capture)], label.start_ns, small=True)
    return {"label": label, "event": event, "plot": plot}
