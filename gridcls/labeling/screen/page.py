"""Lays a session out as lines of text. Names from data and operators are never read as markup."""

import dataclasses
import string
from collections.abc import Callable
from dataclasses import dataclass

from rich.cells import cell_len
from rich.text import Text

from gridcls.labeling.screen.item import ReviewItem
from gridcls.labeling.screen.session import ReviewSession
from gridcls.records import Subject
from gridcls.reports import event_text, terminal_plot, times
from gridcls.reports.quantities import telling_first
from gridcls.signals.samples import SECOND
from gridcls.signals.windows import lead
from gridcls.store.captures import StoredCapture
from gridcls.text import one_line

CLASS_KEYS = "1234567890" + string.ascii_uppercase
ZOOMS = ("all", "event", "onset")
MIN_WIDTH, MIN_HEIGHT = 60, 18
SIDE_FROM_WIDTH, SIDE_WIDTH = 130, 46  # a wide terminal also plots the nearest examples
CRAMPED_PANEL_ROWS, ROOMY_PANEL_ROWS = 3, 8
_SLOW_PARTS = 12

KEY, BAR, WARNING = "bold #61afef", "on #2c3440", "#e5c07b"
_ACTIONS = "s skip,x unsure,b bad data,t note,n new,u undo,z zoom,? help,q quit"
_REASONS = {
    "random": "picked by chance",
    "typical": "typical of many",
    "novel": "least like the labels",
    "uncertain": "model is unsure",
    "rare": "seems a rare class",
}


@dataclass
class Prompt:
    question: str
    text: str
    most: int
    then: Callable[[str], str | None]

    def type(self, text: str) -> None:
        self.text = (self.text + "".join(one if one.isprintable() else " " for one in text))[: self.most]


@dataclass
class View:
    zoom: int = 0
    sheet: int = 0  # which of the channel groups, where they do not all fit
    message: str = ""
    warning: bool = False
    prompt: Prompt | None = None

    def next_zoom(self) -> None:
        self.zoom = (self.zoom + 1) % len(ZOOMS)

    def next_sheet(self) -> None:
        self.sheet += 1


def page(session: ReviewSession, view: View, width: int, height: int) -> list[Text]:
    if width < MIN_WIDTH or height < MIN_HEIGHT:
        return _fitted(
            [Text("The terminal is too small."), Text(f"It needs {MIN_WIDTH}×{MIN_HEIGHT}. q quits.")], width
        )
    shown = session.item
    top = [_header(session)]
    bottom = [_status(session, view), _keys(_ACTIONS.split(","), BAR)]
    if prompt := view.prompt:
        typed = one_line(prompt.text)
        while cell_len(typed) > width - len(prompt.question) - 4:
            typed = typed[1:]
        bottom = [
            Text.assemble((f" {prompt.question}: ", WARNING), typed, "▏"),
            _keys(["enter keep", "esc go back", "ctrl+u clear"], BAR),
        ]
    if shown is None:
        middle = [Text(), Text(" Nothing to review. New events show here as they are stored.")]
        if skipped := len(session.queue.skipped):
            middle.append(Text(f" The {skipped} that you skipped come back next time."))
    else:
        top.append(_title(shown))
        bottom = [*_facts(shown, session.classes), *_legend(session.classes, width, height // 8), *bottom]
        middle = _plots(shown, view, width, height - len(top) - len(bottom))
    filler = [Text() for _ in range(height - len(top) - len(middle) - len(bottom))]
    return _fitted(top + middle + filler + bottom, width)


def _fitted(lines: list[Text], width: int) -> list[Text]:
    for line in lines:
        line.truncate(width, overflow="ellipsis", pad=True)
    return lines


def _header(session: ReviewSession) -> Text:
    now = session.status
    parts = [
        f"{now.waiting} waiting",
        f"{session.answers} done",
        f"model {', '.join(now.models)}" if now.models else "no model yet",
    ]
    if now.checked:
        parts.append(f"right on {now.right} of {now.checked} blind")
    return Text.assemble((" gridcls label", "bold"), "  ", " · ".join(parts), style=BAR)


def _title(shown: ReviewItem) -> Text:
    subject = shown.subject
    source = Text(one_line(subject.source), "bold")
    source.truncate(28, overflow="ellipsis")
    reason = _REASONS[shown.pick.reason] if subject.id == shown.pick.item else "same incident"
    return Text.assemble(
        " ",
        source,
        f"  {times.moment(subject.start_ns, shown.zone)}  ",
        (subject.id, "dim"),
        "  ",
        (reason, WARNING),
    )


def _facts(shown: ReviewItem, classes: list[str]) -> list[Text]:
    event, blind = shown.event, shown.pick.blind
    rule = Text("no event: the model alone had doubts about this window")
    if event:
        measured, name = event_text.measures(event.measures), event.rule_class or "no limit passed"
        rule = Text(measured if name in measured or blind else f"{name}: {measured}")
        rule.append("" if event.state == "closed" else f" ({event.state})")
    alike = Text("hidden" if blind else "no labels yet", "dim")
    if shown.alike:
        alike = Text(", ".join(one_line(f"{one.label.name} at {one.label.source}") for one in shown.alike))
        alike.append("" if shown.alike_by_model else " (by features)", "dim")
    rows = {"rule": rule, "guess": _guess(shown, classes), "nearest": alike, "also at": _others(shown)}
    return [Text.assemble((f"{name:>8} ", "dim"), text) for name, text in rows.items()]


def _guess(shown: ReviewItem, classes: list[str]) -> Text:
    if not (name := shown.suggestion):
        return Text(
            "hidden, so that your answer measures its accuracy" if shown.pick.blind else "none yet", "dim"
        )
    line = Text.assemble(("enter", KEY), " ", (one_line(name), "bold"))
    if shown.latest and shown.latest.guess.best == name:
        rest = event_text.guessed(shown.latest.guess).removeprefix(one_line(name))
        return line.append(rest).append(f" ({shown.latest.model})", "dim")
    new = "" if name.casefold() in map(str.casefold, classes) else ", as a new class"
    other = f"; {shown.latest.model} says {shown.latest.guess.best}" if shown.latest else ""
    return line.append(f"  from the rule{new}{other}", "dim")


def _others(shown: ReviewItem) -> Text:
    if shown.incident_size <= 1:
        return Text("no other source", "dim")
    line = _keys(["tab next", f"i label all {shown.incident_size}"])[1:].append("  ")
    parts = []
    for other in [event for event in shown.incident if event.id != shown.subject.id][:12]:
        part = f"{other.source} {(other.start_ns - shown.subject.start_ns) / SECOND:+z.2f} s"
        if (residual := other.measures.get("residual_pu")) is not None:
            part += f" {residual:.2f} pu"
        elif (change_hz := other.measures.get("change_hz")) is not None:
            part += f" {change_hz:+.3f} Hz"
        parts.append(part + (f" = {other.label}" if other.label else ""))
    return line.append(one_line(", ".join(parts)))


def _legend(classes: list[str], width: int, most_rows: int) -> list[Text]:
    lines = [Text()]
    for key, name in zip(CLASS_KEYS, classes, strict=False):
        entry = _keys([f"{key} {one_line(name)}"]).append(" ")
        if lines[-1].cell_len + entry.cell_len > width - (len(lines) == most_rows) * len(" ? more"):
            if len(lines) == most_rows:
                lines[-1].append(_keys(["? more"]))
                break
            lines.append(Text())
        lines[-1].append(entry)
    return lines


def _status(session: ReviewSession, view: View) -> Text:
    if view.warning:
        return Text(" " + one_line(view.message), WARNING)
    if session.item and (session.whole_incident or session.note):
        scope = f"Your answer goes to all {session.item.incident_size} events. " * session.whole_incident
        return Text(f" {scope}{session.note and 'Note: '}{one_line(session.note)}", WARNING)
    line = Text(view.message and " " + one_line(view.message), "#98c379")
    return line.append(" The signal has drifted: new labels help." * session.status.drifting, WARNING)


def _keys(entries: list[str], style: str = "") -> Text:
    parts = (entry.split(" ", 1) for entry in entries)
    return Text(" ", style).append(
        Text("  ").join(Text.assemble((key, KEY), f" {rest}") for key, rest in parts)
    )


def _plots(shown: ReviewItem, view: View, width: int, height: int) -> list[Text]:
    if not (shown.capture and shown.channel_groups):
        return [Text(), Text(" No samples are stored for this event.", "dim")]
    side = SIDE_WIDTH if width >= SIDE_FROM_WIDTH and shown.alike else 0
    # Voltage and current belong on one page even if it is cramped, and for phasors so does the frequency.
    wanted = 3 if shown.capture.signal.kind == "phasor" else 2
    fit = max((height - 2) // ROOMY_PANEL_ROWS, min(wanted, (height - 2) // CRAMPED_PANEL_ROWS), 1)
    sheets = -(-len(shown.channel_groups) // fit)
    sheet = view.sheet % sheets
    timeline = _zoomed(shown.subject, shown.capture, view.zoom, shown.window_s)
    lines = terminal_plot.draw(
        shown.channel_groups[sheet * fit : (sheet + 1) * fit], timeline, width - side - 1, height
    )

    hints = _keys([f"z {ZOOMS[view.zoom]}"] + [f"c plots {sheet + 1}/{sheets}"] * (sheets > 1))
    lines[0].truncate(width - side - 1 - hints.cell_len, overflow="ellipsis", pad=True)
    lines[0].append(hints)
    if side:
        for line, beside in zip(lines, _examples(shown, side, height), strict=False):
            line.truncate(width - side, pad=True)
            line.append(beside)
    return lines


def _examples(shown: ReviewItem, width: int, height: int) -> list[Text]:
    lines, rows = [], min(height // len(shown.alike), 14) - 1
    for example in shown.alike:
        label = example.label
        about = f"  {one_line(label.source)}  {times.moment(label.start_ns, shown.zone)[:10]}"
        lines.append(Text.assemble(("  near ", "dim"), (one_line(label.name), "bold"), (about, "dim")))
        if example.capture and rows >= 5 and (drawn := telling_first(example.capture, example.event)):
            timeline = _zoomed(label.span, example.capture, 1, shown.window_s)
            lines += terminal_plot.draw(drawn[: 1 + (rows >= 10)], timeline, width - 1, rows)
    return lines


def _zoomed(subject: Subject, capture: StoredCapture, zoom: int, window_s: float) -> terminal_plot.Timeline:
    whole = event_text.whole(subject, capture)
    # A slow logger has no sample in a window, and a slow event hardly moves in one.
    before = max(2, lead(round(window_s * whole.rate_hz)), whole.end / _SLOW_PARTS)
    first, end = [
        (whole.first, whole.end),
        (whole.onset - before, whole.finish + before),
        (whole.onset - before / 2, whole.onset + before),
    ][zoom]
    first = min(max(0, round(first)), max(0, whole.end - 2))
    return dataclasses.replace(whole, first=first, end=min(whole.end, max(first + 2, round(end))))
