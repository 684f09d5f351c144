"""An incident for a person: all its sources on one time axis, and what it is."""

import numpy as np
from rich.console import Group
from rich.table import Table
from rich.text import Text

from gridcls.records import Incident
from gridcls.reports import event_text, quantities, terminal_plot, times
from gridcls.reports.channel_groups import ChannelGroup
from gridcls.signals.samples import SECOND, Floats
from gridcls.store import captures, mutes
from gridcls.store.database import Store
from gridcls.text import one_line

NAMED = 5  # sources with a line of their own. The others lie between two more
_POINTS = 2000
_PANEL_ROWS = 11
_MOST_NAMES = 20
_TITLES = {"voltage": "voltage, pu", "current": "change of current", "frequency": "frequency, Hz"}


def report(store: Store, incident: Incident, width: int) -> Group:
    heading = f"{incident.id}  {incident.name} in area {incident.area}"
    island = incident.island
    more = f" and {len(island) - _MOST_NAMES} more" * (len(island) > _MOST_NAMES)
    worst, zone = incident.ranked[0].source, store.settings.display.time_zone
    facts = {
        "start": times.moment(incident.start_ns, zone),
        "end": "still open" if incident.state == "open" else times.moment(incident.end_ns, zone),
        "class": f"{incident.name}, confidence {incident.confidence:.2f}",
        "conditions": ", ".join(incident.conditions),
        "severity": incident.severity,
        "measures": event_text.measures(incident.measures),
        "sources": f"{len(incident.ranked)}; first {incident.first_source}, worst {worst}",
        "island": ", ".join(island[:_MOST_NAMES]) + more,
        "label": incident.label or "",
        "acknowledged": f"by {incident.acknowledged_by}" if incident.acknowledged_by else "",
        "alerts": "none, since only muted sources saw it" * mutes.silences(store, incident.id),
    }
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for name, text in facts.items():
        if text:
            table.add_row(name, Text(one_line(text)))
    panels, timeline = overlay(store, incident)
    if not (panels and timeline):
        plot = [Text("Its samples were dropped, to stay under store.max_megabytes.")]
    else:
        plot = terminal_plot.draw(panels, timeline, width, _PANEL_ROWS * len(panels) + 2)
        if not captures.exists(store, incident.ranked[0].id):
            plot = [*plot, Text("The worst source is not on this plot: its samples were dropped.")]
    return Group(Text(one_line(heading), "bold"), *plot, table)


def overlay(store: Store, incident: Incident) -> tuple[list[ChannelGroup], terminal_plot.Timeline | None]:
    """A panel for each quantity. Captures are read one at a time, twice, since there may be thousands."""
    spans = [
        (
            capture.start_ns,
            capture.start_ns + round(len(capture.values) / capture.signal.sample_rate_hz * SECOND),
        )
        for event in incident.ranked
        if (capture := captures.load(store, event.id))
    ]
    if not spans:
        return [], None
    first_ns, last_ns = min(first for first, _ in spans), max(last for _, last in spans)
    step_s = (last_ns - first_ns) / SECOND / _POINTS
    lines: dict[str, dict[str, Floats]] = {}
    others: dict[str, Floats] = {}
    for place, event in enumerate(incident.ranked):
        if not (capture := captures.load(store, event.id)):
            continue
        seconds = np.arange(len(capture.values)) / capture.signal.sample_rate_hz
        at = (seconds + (capture.start_ns - first_ns) / SECOND) / step_s
        for name, values in quantities.of(event, capture, current_as_change=True).items():
            title = name if capture.signal.kind == "generic" else _TITLES.get(name, name)
            line, named = _on_the_axis(values, at), lines.setdefault(title, {})
            if place < NAMED or len(incident.ranked) <= NAMED + 2:
                named[event.source] = line
            else:
                low, high = others.get(title, (line, line))
                others[title] = np.stack([np.fmin(low, line), np.fmax(high, line)])
    for title, (low, high) in others.items():
        lines[title] |= {"(rest min)": low, "(rest max)": high}
    leading = _TITLES.get(quantities.leading(incident.ranked[0]))
    if leading != _TITLES["current"] and len(lines) > 1:  # a terminal has few rows to spare
        lines.pop(_TITLES["current"], None)
    panels = [
        ChannelGroup(title, list(named), np.stack(list(named.values()), axis=1), np.zeros(_POINTS, bool))
        for title, named in sorted(lines.items(), key=lambda pair: pair[0] != leading)
    ]
    onset, finish = ((at_ns - first_ns) / SECOND / step_s for at_ns in (incident.start_ns, incident.end_ns))
    return panels[:3], terminal_plot.Timeline(0, _POINTS, onset, max(onset, finish), 1 / step_s)


def _on_the_axis(values: Floats, at: np.ndarray) -> Floats:
    """Where several samples fall on one point, the furthest from the usual stays, so that no dip is lost."""
    line = np.interp(np.arange(_POINTS), at, values, left=np.nan, right=np.nan).astype(np.float32)
    good = np.flatnonzero(np.isfinite(values))
    if len(good):
        rising = good[np.argsort(np.abs(values[good] - np.median(values[good])))]
        line[at[rising].astype(int).clip(max=_POINTS - 1)] = values[rising]
    return line
