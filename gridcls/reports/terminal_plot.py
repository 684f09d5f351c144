"""Draws a capture with braille dots, two across and four down in each character.

Each column of dots runs from the least to the greatest sample that falls in it, so a dip of one sample
shows at any width.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from rich.text import Span, Text

from gridcls.reports.channel_groups import ChannelGroup
from gridcls.signals.samples import Floats
from gridcls.text import one_line

GUTTER = 9  # the scale and its axis
COLOURS = ("#e5c07b", "#56b6c2", "#d68ae0", "#98c379", "#61afef", "#e88b5a", "#c8c8c8")
OVERLAP = "#9aa5b1"
GAP, GAP_STYLE = "░", "#e06c75"
_BITS = np.array([[1, 8], [2, 16], [4, 32], [64, 128]], np.uint8)


@dataclass(frozen=True)
class Timeline:
    """Positions are in samples from the start of the capture."""

    first: int  # the range to draw
    end: int
    onset: float  # the event
    finish: float
    rate_hz: float


def draw(channel_groups: list[ChannelGroup], timeline: Timeline, width: int, height: int) -> list[Text]:
    """`height` lines, none wider than `width`: the channel groups, then the time axis."""
    columns = max(8, width - GUTTER)
    rows, spare = divmod(height - 2, len(channel_groups))
    lines = []
    for index, group in enumerate(channel_groups):
        lines += _panel(group, timeline, columns, max(1, rows - 1 + (index < spare)))
    lines += _axis(timeline, columns)
    for line in lines:
        line.truncate(width)
    return lines


def envelope(values: Floats, columns: int) -> tuple[Floats, Floats]:
    """The least and greatest of (n, series) in each column. Neighbours are joined, except across a gap."""
    at = np.linspace(0, len(values) - 1, columns + 1)
    left = at.astype(int)
    part = (at - left)[:, None]
    right = np.minimum(left + 1, len(values) - 1)
    edges = np.where(part > 0, values[left] * (1 - part) + values[right] * part, values[left])
    low, high = np.fmin(edges[:-1], edges[1:]), np.fmax(edges[:-1], edges[1:])
    occupied, starts = np.unique(_column_of(len(values), columns), return_index=True)
    low[occupied] = np.fmin(low[occupied], np.fmin.reduceat(values, starts))
    high[occupied] = np.fmax(high[occupied], np.fmax.reduceat(values, starts))
    return low, high


def _column_of(samples: int, columns: int) -> NDArray[np.int64]:
    return (np.arange(samples) * columns // max(1, samples - 1)).clip(max=columns - 1)


def _panel(group: ChannelGroup, timeline: Timeline, columns: int, rows: int) -> list[Text]:
    shown = slice(timeline.first, timeline.end)
    values, missing = (group.values[shown], group.missing[shown])
    low, high = envelope(values, 2 * columns)
    bottom, top = _limits(low, high)
    levels = np.arange(4 * rows)[:, None, None]
    scale = (4 * rows - 1) / (top - bottom)
    dots = (levels >= np.rint((top - high) * scale)) & (levels <= np.rint((top - low) * scale))
    # (rows, columns, series): the character that each series alone would draw
    cells = (dots.reshape(rows, 4, columns, 2, -1) * _BITS[:, None, :, None]).sum((1, 3))
    codes = np.bitwise_or.reduce(cells, axis=2)
    weight = dots.reshape(rows, 4, columns, 2, -1).sum((1, 3))
    shared = (weight == weight.max(2, keepdims=True)).sum(2) > 1
    styles = np.where(shared, len(COLOURS), weight.argmax(2) % len(COLOURS))

    gaps = envelope(missing[:, None].astype(np.float32), columns)[1][:, 0] > 0.5
    styles[(codes == 0) & gaps] = len(COLOURS) + 1
    # A blank takes the colour before it: every change of colour costs time to draw.
    inked = np.maximum.accumulate(np.where((codes > 0) | gaps, np.arange(columns), 0), axis=1)
    styles = np.take_along_axis(styles, inked, axis=1)
    characters = np.where(codes > 0, 0x2800 + codes, np.where(gaps, ord(GAP), ord(" "))).astype("<u4")
    palette = (*COLOURS, OVERLAP, GAP_STYLE)

    title = Text(" " * GUTTER).append(group.title and f"{group.title} ", "bold")
    for name, colour in zip(group.names, itertools.cycle(COLOURS)):
        title.append(f" {one_line(name)}", colour)
    if gaps.any():
        title.append(f"  {GAP} missing", GAP_STYLE)
    marks = {0: top, rows - 1: bottom} | (
        {rows // 2: top - (4 * (rows // 2) + 1.5) / scale} if rows > 6 else {}
    )
    lines = [title]
    for row in range(rows):
        mark = f"{_number(marks[row], bottom, top):>{GUTTER - 1}}┤" if row in marks else f"{'│':>{GUTTER}}"
        cuts = [0, *(np.flatnonzero(np.diff(styles[row])) + 1).tolist(), columns]
        spans = [Span(GUTTER + a, GUTTER + b, palette[styles[row, a]]) for a, b in itertools.pairwise(cuts)]
        drawn = characters[row].tobytes().decode("utf-32-le")
        lines.append(Text(mark + drawn, spans=[Span(0, GUTTER, "dim"), *spans]))
    return lines


def _limits(low: Floats, high: Floats) -> tuple[float, float]:
    if not np.isfinite(low).any():
        return 0.0, 1.0
    bottom, top = float(np.nanmin(low)), float(np.nanmax(high))
    pad = max(0.0, 2e-4 * max(abs(bottom), abs(top)) - (top - bottom)) / 2
    return (bottom - pad, top + pad) if top + pad > bottom - pad else (-1.0, 1.0)


def _number(value: float, bottom: float, top: float) -> str:
    """With as many digits as tell the ends of the scale apart."""
    size = max(abs(bottom), abs(top))
    if not 1e-3 <= size < 1e10:
        return f"{value:.1e}"
    unit, suffix = (1e6, "M") if size >= 1e7 else (1e3, "k") if size >= 1e4 else (1.0, "")
    decimals = min(5, max(0, 2 - math.floor(math.log10((top - bottom) / unit))))
    return f"{value / unit:z.{decimals}f}"[: GUTTER - 1 - len(suffix)].rstrip(".") + suffix


def _axis(timeline: Timeline, columns: int) -> list[Text]:
    """The event is the heavy part of the line. Times count from its onset."""
    samples = max(1, timeline.end - timeline.first - 1)

    def column(position: float) -> int:
        return min(math.floor((position - timeline.first) / samples * columns), columns)

    span_s = samples / timeline.rate_hz
    rough = span_s / max(2, columns // 12)
    power = 10.0 ** math.floor(math.log10(rough))
    step_s = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    unit, factor = ("ms", 1000) if span_s < 2 else ("s", 1)
    first = max(0, column(timeline.onset))
    end = max(0, min(columns, column(timeline.finish) + 1))
    line, names = ["━" if first <= at < end else "─" for at in range(columns)], ""
    tick = math.ceil((timeline.first - timeline.onset) / timeline.rate_hz / step_s)
    while (at := column(timeline.onset + tick * step_s * timeline.rate_hz)) < columns:
        line[max(0, at)] = "┳" if first <= at < end else "┬"
        name = f"{tick * step_s * factor:g} {unit}" if tick else "0"
        place = GUTTER + at - len(name) // 2
        if len(names) < place <= GUTTER + columns - len(name):
            names = names.ljust(place) + name
        tick += 1
    drawn = "".join(line)
    axis = Text.assemble(
        (f"{'└':>{GUTTER}}{drawn[:first]}", "dim"),
        (drawn[first:end], "bold"),
        (drawn[max(first, end) :], "dim"),
    )
    return [axis, Text(names, "dim")]
