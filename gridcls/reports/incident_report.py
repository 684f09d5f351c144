"""An incident for a person: all its sources on one time axis, and what it is."""

import numpy as np
from rich.console import Group
from rich.table import Table
from rich.text import Text

from gridcls.records import Event, Incident
from gridcls.reports import event_text, terminal_plot, times
from gridcls.reports.channel_groups import ChannelGroup, channel_groups
from gridcls.signals.rules import VOLTAGE_CLASSES
from gridcls.signals.samples import SECOND, Floats
from gridcls.store import captures, mutes
from gridcls.store.captures import StoredCapture
from gridcls.store.database import Store
from gridcls.text import one_line

NAMED = 5  # sources with a line of their own. The others lie between two more
_POINTS = 2000
_PANEL_ROWS = 11
_MOST_NAMES = 20
_VOLTAGE, _FREQUENCY = "voltage, of that before", "frequency, Hz"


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
        for title, values in _quantities(event, capture).items():
            line, named = _on_the_axis(values, at), lines.setdefault(title, {})
            if place < NAMED or len(incident.ranked) <= NAMED + 2:
                named[event.source] = line
            else:
                low, high = others.get(title, (line, line))
                others[title] = np.stack([np.fmin(low, line), np.fmax(high, line)])
    for title, (low, high) in others.items():
        lines[title] |= {"(others' least)": low, "(greatest)": high}
    leading = _VOLTAGE if incident.ranked[0].rule_class in VOLTAGE_CLASSES else _FREQUENCY
    panels = [
        ChannelGroup(title, list(named), np.stack(list(named.values()), axis=1), np.zeros(_POINTS, bool))
        for title, named in sorted(lines.items(), key=lambda pair: pair[0] != leading)
    ]
    onset, finish = ((at_ns - first_ns) / SECOND / step_s for at_ns in (incident.start_ns, incident.end_ns))
    return panels[:3], terminal_plot.Timeline(0, _POINTS, onset, max(onset, finish), 1 / step_s)


def _quantities(event: Event, capture: StoredCapture) -> dict[str, Floats]:
    """One line for each: of several phases, the one that moved furthest."""
    groups = channel_groups(capture.values, capture.signal)
    found = {group.title: group.values[:, 0] for group in groups if group.title == _FREQUENCY}
    if voltage := next((group for group in groups if group.title in ("voltage", "voltage, RMS")), None):
        before = max(1, int((event.start_ns - capture.start_ns) / SECOND * capture.signal.sample_rate_hz))
        usual = [_level(column, before) for column in voltage.values.T]
        # A neutral, or a phase that is not wired, has next to nothing to compare with.
        live = [
            column / level
            for column, level in zip(voltage.values.T, usual, strict=True)
            if level > max(usual) / 2
        ]
        if live:
            found[_VOLTAGE] = max(live, key=lambda column: np.nanmax(np.abs(column - 1)))
    return found or {group.title or group.names[0]: group.values[:, 0] for group in groups[:1]}


def _level(column: Floats, before: int) -> float:
    """That before the onset. Of a line that was dead then, the highest that it reached."""
    good, early = column[np.isfinite(column)], column[:before][np.isfinite(column[:before])]
    if not len(good):
        return 0.0
    level = float(np.median(early)) if len(early) else float(good[0])
    return level if level > good.max() / 4 else float(good.max())


def _on_the_axis(values: Floats, at: np.ndarray) -> Floats:
    """Where several samples fall on one point, the furthest from the usual stays, so that no dip is lost."""
    line = np.interp(np.arange(_POINTS), at, values, left=np.nan, right=np.nan).astype(np.float32)
    good = np.flatnonzero(np.isfinite(values))
    if len(good):
        rising = good[np.argsort(np.abs(values[good] - np.median(values[good])))]
        line[at[rising].astype(int).clip(max=_POINTS - 1)] = values[rising]
    return line
