"""An incident's figures: its sources overlaid, one source's own channels, and an oscillation's spectrum."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gridcls.records import Event, Incident, Subject
from gridcls.reports import quantities
from gridcls.reports.channel_groups import ChannelGroup
from gridcls.reports.pages import plots
from gridcls.reports.pages.plots import COLOURS, Json
from gridcls.signals.samples import SECOND
from gridcls.store import captures
from gridcls.store.captures import StoredCapture
from gridcls.store.database import Store

GREY_SOURCES = 52
_EVENTS_A_SOURCE = 4  # enough for the shots of a reclosing sequence
_POINTS, _GREY_POINTS, _OWN_POINTS = 2000, 500, 12_000
_MOST_PANELS, _HIGHEST_MODE_HZ, _FEWEST_SAMPLES = 8, 5.0, 16
_PHASES = {phase: (f"phase {phase.upper()}", COLOURS[at]) for at, phase in enumerate("abc")} | {
    **{pair: (pair.upper(), COLOURS[at]) for at, pair in enumerate(("ab", "bc", "ca"))},
    "n": ("neutral", "#7a848e"),
    "1": ("positive sequence", COLOURS[-1]),
}
_HOVER = "%{y:.5~r} at %{x:.4~f} s"


@dataclass(frozen=True)
class Drawn:
    """A source on the overlay."""

    source: str
    colour: str | None  # None for one of the many in grey
    captures: list[tuple[Event, StoredCapture]]  # that of its worst event first

    def style(self, in_legend: bool) -> Json:
        return {
            "name": plots.text(self.source, 40),
            "legendgroup": self.colour or "others",
            "showlegend": in_legend and bool(self.colour),
            "legendrank": COLOURS.index(self.colour) if self.colour else 1000,
            "line": {"color": self.colour or plots.GREY, "width": 1.6 if self.colour else 0.8},
        }


def choose(store: Store, incident: Incident, events: Sequence[Event]) -> list[Drawn]:
    """The worst in colour. Those in grey are spread over the rest, so that they show its whole range."""
    worst, rest = incident.ranked[: len(COLOURS)], incident.ranked[len(COLOURS) :]
    spread = np.linspace(0, len(rest) - 1, min(len(rest), GREY_SOURCES)).round().astype(int)
    chosen = []
    for event, colour in [*zip(worst, COLOURS, strict=False), *((rest[at], None) for at in spread)]:
        further = [one for one in events if colour and one.source == event.source and one.id != event.id]
        loaded = [(one, captures.load(store, one.id)) for one in [event, *further][:_EVENTS_A_SOURCE]]
        if kept := [(one, capture) for one, capture in loaded if capture and len(capture.values)]:
            chosen.append(Drawn(event.source, colour, kept))
    return chosen


def overlay(incident: Incident, drawn: Sequence[Drawn]) -> Json | None:
    titles = {"voltage": "Voltage, pu of pre-event", "current": "Current, A", "frequency": "Frequency, Hz"}
    # Lines with unlike loads would each be flat on a common scale.
    as_change = len(drawn) > 1 and "fault_current" not in incident.measures
    titles["current"] = "Change of current, A" if as_change else titles["current"]
    titled: dict[str, list[Json]] = {}
    for one in drawn:
        in_legend = True
        for event, capture in one.captures:
            first_s, step_s = _times(capture, incident.start_ns)
            for name, values in quantities.of(event, capture, as_change).items():
                most, style = _POINTS if one.colour else _GREY_POINTS, one.style(in_legend)
                trace = plots.line(values, first_s, step_s, most, hovertemplate=_HOVER, **style)
                # A generic channel may be called `voltage`, and is still in its own units.
                title = name if capture.signal.kind == "generic" else titles.get(name, name)
                titled.setdefault(title, []).insert(0, trace)  # the worst on top
                in_legend = False
    if not titled:
        return None
    shown = [pair for one in drawn for pair in one.captures]
    leading = titles.get(quantities.leading(incident.ranked[0]))
    titled = dict(sorted(titled.items(), key=lambda pair: pair[0] != leading)[:_MOST_PANELS])
    return plots.panels(titled, _time_axis(shown, incident.start_ns), shapes=[plots.mark(0)], showlegend=True)


def channels(
    shown: Sequence[tuple[Subject, StoredCapture]], onset_ns: int, small: bool = False
) -> Json | None:
    """Of one source, in its own units. A `small` figure has only the most telling panel."""
    titled: dict[str, list[Json]] = {}
    named: set[str] = set()
    for subject, capture in shown:
        # A slow event's angles are relative to its voltage's, which is therefore always zero.
        groups = quantities.telling_first(capture, subject if isinstance(subject, Event) else None)
        groups = [one for one in groups if "angle" not in one.title or np.nan_to_num(one.values).any()]
        for group in groups[: 1 if small else _MOST_PANELS]:
            title = group.title[:1].upper() + group.title[1:] or group.names[0]
            for at, values in enumerate(group.values.T):
                style = _channel_style(group, at)
                style["showlegend"] = bool(group.title) and style["name"] not in named
                named.add(style["name"])
                most = _GREY_POINTS if small else _OWN_POINTS // len(shown)
                trace = plots.line(values, *_times(capture, onset_ns), most, hovertemplate=_HOVER, **style)
                titled.setdefault(title, []).append(trace)
    if not titled:
        return None
    x_axis = _time_axis(shown, onset_ns)
    return plots.panels(titled, x_axis, 90 if small else 130, shapes=[plots.mark(0)], showlegend=not small)


def _channel_style(group: ChannelGroup, at: int) -> Json:
    """A phase has one colour and one entry in the legend, for its voltage and its current alike."""
    name = group.names[at]
    label, colour = _PHASES.get(name[1:] if group.title else "", (name, COLOURS[-1 - at % len(COLOURS)]))
    dash = "dash" if name == "breaker" else "solid"  # contacts lie on top of each other
    label = plots.text(label, 40)
    return {"name": label, "legendgroup": label, "line": {"color": colour, "width": 1.3, "dash": dash}}


def spectrum(incident: Incident, drawn: Sequence[Drawn]) -> Json | None:
    """Of the quantity that oscillates, over the captured part of each source's oscillation."""
    if not (quantity := incident.measures.get("oscillating")):
        return None
    unit, scale = ("mHz", 1000) if quantity == "frequency" else ("%", 100)
    traces = []
    for one in reversed(drawn):
        for step_hz, amplitudes in list(_spectra(one, quantity))[:1]:
            style = one.style(True) | {"hovertemplate": f"%{{y:.3~r}} {unit} at %{{x:.3f}} Hz"}
            traces.append(plots.line(amplitudes * scale, 0, step_hz, _GREY_POINTS, **style))
    if not traces:
        return None
    marks = [plots.mark(incident.measures["mode_hz"])] if "mode_hz" in incident.measures else []
    titled = {f"Amplitude of {quantity}, {unit}": traces}
    return plots.panels(titled, plots.axis("Hz"), 220, shapes=marks, showlegend=True)


def _spectra(one: Drawn, quantity: str) -> Iterator[tuple[float, np.ndarray]]:
    for event, capture in one.captures:
        if "oscillation" not in event.conditions:
            continue
        rate_hz = capture.signal.sample_rate_hz
        first, end = (
            round((at - capture.start_ns) / SECOND * rate_hz) for at in (event.start_ns, event.end_ns)
        )
        values = quantities.oscillating(event, capture, quantity)[max(0, first) : end]
        if len(good := np.flatnonzero(np.isfinite(values))) < _FEWEST_SAMPLES:
            continue
        at = np.arange(len(values))
        values = np.interp(at, good, values[good])
        # The grid's own wandering would otherwise tower over the mode.
        swing, taper = values - np.polynomial.Polynomial.fit(at, values, 3)(at), np.hanning(len(at))
        padded = 4 * len(at)
        amplitudes = 2 * np.abs(np.fft.rfft(swing * taper, padded)) / taper.sum()
        step_hz = rate_hz / padded
        amplitudes[: int(min(0.1, event.measures.get("mode_hz", 0) / 2) / step_hz)] = np.nan
        yield step_hz, amplitudes[: int(_HIGHEST_MODE_HZ / step_hz) + 1]


def _times(capture: StoredCapture, onset_ns: int) -> tuple[float, float]:
    return (capture.start_ns - onset_ns) / SECOND, 1 / capture.signal.sample_rate_hz


def _time_axis(shown: Sequence[tuple[Subject, StoredCapture]], onset_ns: int) -> Json:
    """It opens on the events: a dip of three cycles is a hairline in a capture of ten seconds."""
    starts, ends = [], []
    for subject, capture in shown:
        first_s, step_s = _times(capture, onset_ns)
        start_s, end_s = ((at - onset_ns) / SECOND for at in (subject.start_ns, subject.end_ns))
        least_s = (
            4 / capture.signal.nominal_frequency_hz if capture.signal.kind == "waveform" else 30 * step_s
        )
        margin_s = max(end_s - start_s, least_s)
        starts.append(max(first_s, start_s - margin_s))
        ends.append(min(first_s + step_s * (len(capture.values) - 1), end_s + 2 * margin_s))
    opening = {"range": [min(starts), max(ends)]} if min(starts) < max(ends) else {}
    return plots.axis("seconds from the onset", **opening)
