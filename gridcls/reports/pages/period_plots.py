"""A period's figures: the timeline, and the ITIC curve. Neither grows with the number of events."""

from collections.abc import Callable, Sequence

import numpy as np

from gridcls.reports import power_quality, times
from gridcls.reports.pages import plots, wording
from gridcls.reports.pages.plots import SEVERITY_COLOURS, Json
from gridcls.signals.samples import SECOND
from gridcls.signals.severity import LEVELS
from gridcls.store.incident_index import EventColumns

# The address of each of these incidents, where it has one.
Addresses = Callable[[np.ndarray], list[str | None]]

MOST_POINTS = 1000
_MOST_CLASSES, _MOST_BARS = 16, 150
_BARS_S = (1, 10, 60, 600, 3600, 6 * 3600, 86_400, 7 * 86_400, 28 * 86_400, 364 * 86_400)
_SYMBOLS = {"critical": "diamond", "warning": "square", "info": "circle"}  # for a print without colour
_REGIONS = {
    power_quality.WITHIN: ("within the curve", SEVERITY_COLOURS["info"]),
    power_quality.BELOW: ("below", SEVERITY_COLOURS["critical"]),
    power_quality.ABOVE: ("above", SEVERITY_COLOURS["warning"]),
}
_SHORTEST_S, _LONGEST_S, _HIGHEST_PU, _CELLS = 0.001, 1e6, 5.0, (90, 250)


def timeline(incidents: EventColumns, classes: Sequence[str], zone: str, addresses: Addresses) -> Json:
    """A mark for each incident, in a row for its class. Too many for that are counted in bars."""
    used = np.flatnonzero(np.bincount(incidents.name))
    if len(incidents.name) > MOST_POINTS or len(used) > _MOST_CLASSES:
        return _bars(incidents, zone)
    traces = []
    for at, level in reversed(list(enumerate(LEVELS))):
        own = incidents.take(incidents.level == at)
        starts = own.first_ns.tolist()
        traces.append(
            {
                "type": "scatter",
                "mode": "markers",
                "name": level,
                "x": [_wall(start, zone) for start in starts],
                "y": np.searchsorted(used, own.name).tolist(),
                "text": [
                    f"{plots.text(classes[name])}<br>{wording.clock(start, zone)}"
                    for name, start in zip(own.name, starts, strict=True)
                ],
                "customdata": addresses(own.incident),
                "hovertemplate": "%{text}",
                "marker": {"color": SEVERITY_COLOURS[level], "symbol": _SYMBOLS[level], "size": 10},
            }
        )
    names = [plots.text(classes[name], 20) for name in used.tolist()]
    rows = plots.axis(tickvals=list(range(len(used))), ticktext=names, range=[len(used) - 0.5, -0.5])
    layout = {"xaxis": plots.axis(type="date"), "yaxis": rows | {"fixedrange": True}, "showlegend": True}
    return plots.figure(traces, 120 + 28 * len(used), **layout)


def _bars(incidents: EventColumns, zone: str) -> Json:
    first_ns, last_ns = int(incidents.first_ns[0]), int(incidents.first_ns[-1])
    bar_s = next((s for s in _BARS_S if last_ns - first_ns < _MOST_BARS * s * SECOND), _BARS_S[-1])
    offset = times.local(first_ns, zone).utcoffset()
    first_ns -= (first_ns + round(offset.total_seconds() if offset else 0) * SECOND) % (bar_s * SECOND)
    bar = (incidents.first_ns - first_ns) // (bar_s * SECOND)
    middles = [_wall(first_ns + (2 * at + 1) * bar_s * SECOND // 2, zone) for at in range(int(bar[-1]) + 1)]
    traces = [
        {
            "type": "bar",
            "name": level,
            "x": middles,
            "y": np.bincount(bar[incidents.level == at], minlength=len(middles)).tolist(),
            "marker": {"color": SEVERITY_COLOURS[level]},
        }
        for at, level in enumerate(LEVELS)
    ]
    titled = {f"Incidents in each {wording.duration(bar_s)}": traces}
    return plots.panels(titled, plots.axis(type="date"), barmode="stack")


def itic(events: EventColumns, regions: np.ndarray, sources: Sequence[str], addresses: Addresses) -> Json:
    """Of voltage events. Where there are many, one stands for all that would be drawn on top of it."""
    seconds, pu = events.duration_s.clip(_SHORTEST_S, _LONGEST_S), events.pu.clip(0, _HIGHEST_PU)
    shown = np.arange(len(pu))
    if len(shown) > MOST_POINTS:
        across = np.log(seconds / _SHORTEST_S) / np.log(_LONGEST_S / _SHORTEST_S) * (_CELLS[0] - 1)
        cells = np.full((*_CELLS, len(_REGIONS)), -1)
        cells[across.astype(int), (pu / _HIGHEST_PU * (_CELLS[1] - 1)).astype(int), regions] = shown
        shown = cells[cells >= 0]
    longest_s, highest_pu = max(100.0, 2 * float(seconds.max())), max(1.5, 0.1 + float(pu.max()))
    traces = [_limit(corners, longest_s) for corners in (power_quality.ITIC_LOWER, power_quality.ITIC_UPPER)]
    for region, (name, colour) in _REGIONS.items():
        own = events.take(rows := shown[regions[shown] == region])
        traces.append(
            {
                "type": "scatter",
                "mode": "markers",
                "name": name,
                "x": plots.packed(seconds[rows]),
                "y": plots.packed(pu[rows]),
                "text": [
                    f"{plots.text(sources[source], 60)}<br>{depth:.2f} pu for {wording.duration(length_s)}"
                    for source, depth, length_s in zip(own.source, own.pu, own.duration_s, strict=True)
                ],
                "customdata": addresses(own.incident),
                "hovertemplate": "%{text}",
                "marker": {"color": colour, "size": 7, "opacity": 0.8, "symbol": "x" if region else "circle"},
            }
        )
    ticks = [10.0**power for power in range(-3, 7)]
    labels = [f"{tick * 1000:g} ms" if tick < 1 else f"{tick:,.0f} s" for tick in ticks]
    across_s = np.log10([_SHORTEST_S, longest_s]).tolist()
    x_axis = plots.axis("duration", type="log", range=across_s, tickvals=ticks, ticktext=labels)
    figure = plots.panels({"Voltage, pu": traces}, x_axis, 280, showlegend=True)
    figure["layout"]["yaxis"]["range"] = [-0.04, highest_pu]
    return figure


def _limit(corners: Sequence[tuple[float, float]], longest_s: float) -> Json:
    seconds, pu = zip(*corners, (longest_s, corners[-1][1]), strict=True)
    style = {"line": {"color": "#1c2630", "width": 1.5}, "hoverinfo": "skip", "showlegend": False}
    return {"type": "scatter", "mode": "lines", "x": seconds, "y": pu, **style}


def _wall(time_ns: int, zone: str) -> str:
    """Plotly knows no time zones, so it is given the time on the reader's clock."""
    return times.local(time_ns, zone).replace(tzinfo=None).isoformat(" ", "milliseconds")
