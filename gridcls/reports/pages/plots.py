"""The parts of a Plotly figure, as plain values. `plotly.graph_objects` would take a second to check them."""

import base64
import html
from collections.abc import Sequence
from typing import Any

import numpy as np

from gridcls.text import one_line

Json = dict[str, Any]

# These stay apart for most colour-blind readers.
COLOURS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#222222")
SEVERITY_COLOURS = {"critical": "#c62828", "warning": "#d98a00", "info": "#5b7f9e"}
GREY = "#b9c0c7"
_PANEL_PX, _TITLE_PX = 170, 34
_AXIS = {"gridcolor": "#e8ebee", "zeroline": False, "automargin": True, "exponentformat": "none"}


def text(words: str, most: int = 200) -> str:
    """Plotly reads tags, entities and `%{…}` in every label, so all text from outside passes through here.

    >>> text("<b>50%{x} & 'co'")
    "&lt;b&gt;50&#37;{x} &amp; 'co'"
    """
    words = one_line(words)
    if len(words) > most:  # names often differ only at their ends
        words = f"{words[: most // 2]}…{words[-(most // 2) :]}"
    return html.escape(words, quote=False).replace("%", "&#37;")


def packed(values: np.ndarray) -> Json:
    return {"dtype": "f4", "bdata": base64.b64encode(values.astype("<f4").tobytes()).decode()}


def line(values: np.ndarray, first: float, step: float, most: int, **style: Any) -> Json:
    """Of evenly spaced values. Beyond `most` of them, each stretch keeps its lowest and its highest."""
    trace = {"type": "scatter", "mode": "lines", **style}
    if len(values) <= most:
        return trace | {"x0": first, "dx": step, "y": packed(values)}
    size = -(-2 * len(values) // most)
    stretches = np.pad(values, (0, -len(values) % size), mode="edge").reshape(-1, size)
    missing = np.isnan(stretches)
    low, high = (
        np.where(missing, np.inf, stretches).argmin(1),
        np.where(missing, -np.inf, stretches).argmax(1),
    )
    kept = (np.sort([low, high], axis=0) + size * np.arange(len(stretches))).T.ravel()
    return trace | {"x": packed(first + step * kept), "y": packed(values[kept])}


def axis(title: str = "", **more: Any) -> Json:
    return _AXIS | {"title": {"text": text(title), "standoff": 6}} | more


def figure(traces: Sequence[Json], height: int, **layout: Any) -> Json:
    usual = {
        "height": height,
        "margin": {"l": 8, "r": 8, "t": 42, "b": 8},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#1c2630"},
        "legend": {"orientation": "h", "x": 0, "yref": "container", "y": 0, "yanchor": "bottom"},
        "hovermode": "closest",
        "hoverlabel": {"namelength": -1},
    }
    return {"data": list(traces), "layout": usual | layout}


def panels(titled: dict[str, list[Json]], x_axis: Json, panel_px: int = _PANEL_PX, **layout: Any) -> Json:
    """One above the other, on one x axis."""
    whole = len(titled) * (panel_px + _TITLE_PX) - _TITLE_PX
    traces, titles = [], []
    for at, (title, own) in enumerate(titled.items()):
        number, top = str(at + 1) * (at > 0), 1 - at * (panel_px + _TITLE_PX) / whole
        traces += [trace | {"yaxis": f"y{number}"} for trace in own]
        layout[f"yaxis{number}"] = axis(domain=[max(0, top - panel_px / whole), top])
        place = {"xref": "paper", "yref": "paper", "x": 0, "y": top, "xanchor": "left", "yanchor": "bottom"}
        titles.append({"text": f"<b>{text(title, 60)}</b>", "showarrow": False, "bgcolor": "#fff", **place})
        x_axis = x_axis | {"anchor": f"y{number}"}
    return figure(traces, whole + 120, xaxis=x_axis, annotations=titles, **layout)


def mark(x: float) -> Json:
    """A dotted line down the whole figure."""
    style = {"color": "#66727e", "width": 1, "dash": "dot"}
    return {"type": "line", "x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1, "line": style}
