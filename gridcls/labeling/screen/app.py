"""Joins keys to a sitting, and the sitting to the terminal."""

import contextlib
import sqlite3
import subprocess
from collections.abc import Callable
from functools import cache, partial
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.strip import Strip
from textual.widget import Widget

from gridcls.config.review import MAX_CLASS_LENGTH
from gridcls.errors import UserError
from gridcls.labeling import advising, labels
from gridcls.labeling.screen import page
from gridcls.labeling.screen.sitting import Sitting
from gridcls.store import review
from gridcls.store.database import Store

POLL_S = 2.0


@cache
def _combined(base: Style, *styles: str | Style) -> Style:
    return sum((Style.parse(style) if isinstance(style, str) else style for style in styles), base)


def _strip(line: Text, base: Style, width: int) -> Strip:
    """For spans that do not overlap, as the page's never do. Rich's general way takes a third of a move."""
    text, plain_style = line.plain, _combined(base, line.style)
    segments, done = [], 0
    for start, end, style in sorted(line.spans, key=lambda span: span.start):
        if start > done:
            segments.append(Segment(text[done:start], plain_style))
        segments.append(Segment(text[max(start, done) : end], _combined(base, line.style, style)))
        done = max(done, end)
    return Strip([*segments, Segment(text[done:], plain_style)], width)


class Page(Widget, can_focus=True):
    """One widget for the whole page, so that a move to the next item needs no new layout."""

    DEFAULT_CSS = "Page { height: 100%; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter,a", "accept"),
        Binding("s", "skip"),
        Binding("x", f"answer({labels.UNSURE!r})"),
        Binding("b", f"answer({labels.BAD_DATA!r})"),
        Binding("n", "new_class"),
        Binding("t", "note"),
        Binding("i", "whole_incident"),
        Binding("tab", "source(1)"),
        Binding("shift+tab", "source(-1)"),
        Binding("u", "undo"),
        Binding("z", "zoom"),
        Binding("c", "sheet"),
        Binding("question_mark", "help"),
        Binding("q,ctrl+c", "app.quit"),
    ]

    def __init__(self, sitting: Sitting) -> None:
        super().__init__()
        self.sitting, self.view = sitting, page.View()
        self.strips: list[Strip] = []

    def render_line(self, y: int) -> Strip:
        return self.strips[y] if y < len(self.strips) else Strip.blank(self.size.width, self.rich_style)

    def redraw(self) -> None:
        if not self.size:  # not laid out yet
            return
        width, height = self.size
        base = self.rich_style
        self.strips = [
            _strip(line, base, width) for line in page.page(self.sitting, self.view, width, height)
        ]
        self.refresh()

    def attempt(self, action: Callable[[], str | None]) -> None:
        """A refusal or a busy store is a line on the page. The item stays, for another try."""
        try:
            self.view.message, self.view.warning = action() or "", False
        except UserError as error:
            self.view.message, self.view.warning = str(error), True
        except sqlite3.OperationalError as error:
            self.view.message, self.view.warning = (
                f"The store refused: {error}. Check the disk, and try again.",
                True,
            )
        self.redraw()

    def on_resize(self) -> None:
        self.redraw()

    def on_key(self, event: events.Key) -> None:
        keys = dict(zip(page.CLASS_KEYS, self.sitting.classes, strict=False))
        if event.character in keys:
            self.action_answer(keys[event.character])

    def action_answer(self, word: str | None) -> None:
        if word:
            self._decide(partial(self.sitting.answer, word))

    def action_accept(self) -> None:
        self._decide(self.sitting.accept)

    def action_skip(self) -> None:
        self._decide(self.sitting.skip)

    def action_undo(self) -> None:
        self._decide(self.sitting.undo)

    def action_new_class(self) -> None:
        self._ask("New class", "", MAX_CLASS_LENGTH, self.action_answer)

    def action_note(self) -> None:
        def keep(text: str | None) -> None:
            self.sitting.note = self.sitting.note if text is None else text.strip()
            self.attempt(str)

        self._ask("Note", self.sitting.note, labels.MAX_NOTE_LENGTH, keep)

    def action_whole_incident(self) -> None:
        shown = self.sitting.case
        self.sitting.whole_incident = bool(
            shown and shown.incident_size > 1 and not self.sitting.whole_incident
        )
        self.attempt(str)

    def action_source(self, step: int) -> None:
        self.attempt(partial(self.sitting.reload, step))

    def action_zoom(self) -> None:
        self.view.zoom = (self.view.zoom + 1) % len(page.ZOOMS)
        self.redraw()

    def action_sheet(self) -> None:
        self.view.sheet += 1
        self.redraw()

    def action_help(self) -> None:
        from gridcls.labeling.screen.dialogs import Help  # its widgets would delay the first page

        self.app.push_screen(Help(self.sitting.classes))

    def _ask(self, question: str, text: str, most: int, then: Callable[[str | None], None]) -> None:
        from gridcls.labeling.screen.dialogs import Prompt

        if self.sitting.case:
            self.app.push_screen(Prompt(question, text, most), then)

    def _decide(self, action: Callable[[], str]) -> None:
        if self.size.width >= page.MIN_WIDTH and self.size.height >= page.MIN_HEIGHT:  # nothing unseen
            self.attempt(action)


class ReviewApp(App[None]):
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, store: Store, who: str | None = None) -> None:
        super().__init__()
        self.sitting = Sitting(store, who)
        self.page = Page(self.sitting)
        self.adviser: subprocess.Popen[str] | None = None
        self._failed_on: str | None = None  # a model that could not be loaded is not tried again

    def compose(self) -> ComposeResult:
        yield self.page

    def on_mount(self) -> None:
        self.page.attempt(self.sitting.advance)
        self.set_interval(POLL_S, self.poll)

    def on_unmount(self) -> None:
        if self.adviser:
            self.adviser.kill()
            self.adviser.communicate()
        with contextlib.suppress(sqlite3.OperationalError):  # the claim then lapses by itself
            self.sitting.close()

    def poll(self) -> None:
        """Follows the daemon: new events, a new model, drift."""
        with contextlib.suppress(sqlite3.OperationalError):  # the next poll tries again
            before = self.sitting.standing, self.sitting.case, len(self.sitting.classes)
            if self.sitting.take_stock().waiting and not self.sitting.case:
                self.sitting.advance()
            self._follow_the_model()
            if before[1] is not self.sitting.case or before[::2] != (
                self.sitting.standing,
                len(self.sitting.classes),
            ):
                self.page.redraw()

    def _follow_the_model(self) -> None:
        store, model, shown = self.sitting.store, self.sitting.standing.model, self.sitting.case
        if self.adviser is None:
            if model and model != self._failed_on and review.unadvised(store, model):
                self.adviser = advising.start(store.settings)
        elif self.adviser.poll() is not None:
            reason, failed, self.adviser = self.adviser.communicate()[0], self.adviser.returncode, None
            if failed:
                self._failed_on = model
                self.page.view.message = (
                    reason.strip() or f"Model {model} could not be run, so guesses may be old."
                )
                self.page.view.warning = True
                self.page.redraw()
            elif (
                shown
                and (fresh := review.advice(store, shown.subject.id))
                and fresh.guess.best == shown.suggestion
            ):
                self.sitting.reload()  # never where it would change what enter accepts
