"""Joins keys to a session, and the session to the terminal."""

import contextlib
import sqlite3
from collections.abc import Callable
from functools import cache, partial

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.strip import Strip
from textual.widget import Widget

from gridcls.config.review import MAX_CLASS_LENGTH
from gridcls.errors import UserError
from gridcls.labeling import labels
from gridcls.labeling.review.rescoring import Rescorer
from gridcls.labeling.screen import page
from gridcls.labeling.screen.session import ReviewSession
from gridcls.store import review
from gridcls.store.database import Store

POLL_S = 2.0


class Page(Widget, can_focus=True):
    """One widget for the whole page, so that a move to the next item needs no new layout.

    It takes every key itself, typed text too. Over SSH keys come in bursts, and bindings or a dialog would
    see them out of order: the "b" of a new class's name would then mean "bad data".
    """

    DEFAULT_CSS = "Page { height: 100%; }"

    def __init__(self, session: ReviewSession) -> None:
        super().__init__()
        self.session, self.view = session, page.View()
        self.strips: list[Strip] = []

    def render_line(self, y: int) -> Strip:
        return self.strips[y] if y < len(self.strips) else Strip.blank(self.size.width, self.rich_style)

    def redraw(self) -> None:
        if not self.size:  # not laid out yet
            return
        (width, height), base = self.size, self.rich_style
        lines = page.page(self.session, self.view, width, height)
        self.strips = [_strip(line, base, width) for line in lines]
        self.refresh()

    def attempt(self, action: Callable[[], str | None]) -> None:
        """A refusal or a busy store is a line on the page. The item stays, for another try."""
        view = self.view
        try:
            view.message, view.warning = action() or "", False
        except UserError as error:
            view.message, view.warning = str(error), True
        except sqlite3.OperationalError as error:
            view.message, view.warning = f"The store refused: {error}. Check the disk, and try again.", True
        self.redraw()

    def on_resize(self) -> None:
        self.redraw()

    def on_paste(self, event: events.Paste) -> None:
        if self.view.prompt:
            self.view.prompt.type(event.text)
            self.redraw()

    def on_key(self, event: events.Key) -> None:
        event.stop()
        key = event.character if event.is_printable and event.character else event.key
        readable = self.size.width >= page.MIN_WIDTH and self.size.height >= page.MIN_HEIGHT
        if key == "ctrl+c" or (key == "q" and not (self.view.prompt and readable)):
            self.app.exit()
        elif not (readable and self.screen.is_active):
            return  # nothing is answered unseen
        elif self.view.prompt:
            self.attempt(partial(self._edit, self.view.prompt, key))
        elif action := self._actions().get(key):
            self.attempt(action)

    def _actions(self) -> dict[str, Callable[[], str | None]]:
        session = self.session
        words = dict(zip(page.CLASS_KEYS, session.classes, strict=False))
        words |= {"x": labels.UNSURE, "b": labels.BAD_DATA}
        return {
            **{key: partial(session.answer, word) for key, word in words.items()},
            "enter": session.accept,
            "a": session.accept,
            "s": session.skip,
            "u": session.undo,
            "n": partial(self._ask, page.Prompt("New class", "", MAX_CLASS_LENGTH, session.answer)),
            "t": partial(
                self._ask, page.Prompt("Note", session.note, labels.MAX_NOTE_LENGTH, session.keep_note)
            ),
            "i": session.switch_scope,
            "tab": partial(session.reload, 1),
            "shift+tab": partial(session.reload, -1),
            "z": self.view.next_zoom,
            "c": self.view.next_sheet,
            "?": self._help,
        }

    def _ask(self, prompt: page.Prompt) -> None:
        self.view.prompt = prompt if self.session.item else None

    def _edit(self, prompt: page.Prompt, key: str) -> str | None:
        if len(key) == 1:
            prompt.type(key)
        elif key in ("backspace", "ctrl+u"):
            prompt.text = prompt.text[:-1] if key == "backspace" else ""
        elif key in ("enter", "escape"):
            self.view.prompt = None
            return prompt.then(prompt.text) if key == "enter" else None
        return None

    def _help(self) -> None:
        from gridcls.labeling.screen.help import Help  # its widgets would delay the first page

        self.app.push_screen(Help(self.session.classes))


class ReviewApp(App[None]):
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, store: Store, who: str | None = None) -> None:
        super().__init__()
        self.session = ReviewSession(store, who)
        self.page = Page(self.session)
        self.rescorer = Rescorer(store)

    def compose(self) -> ComposeResult:
        yield self.page

    def on_mount(self) -> None:
        self.page.attempt(self.session.advance)
        self.set_interval(POLL_S, self.poll)

    def on_unmount(self) -> None:
        self.rescorer.stop()
        with contextlib.suppress(sqlite3.OperationalError):  # the claim then lapses by itself
            self.session.close()

    def poll(self) -> None:
        """Follows the daemon: new events, a new model, drift."""
        session, view = self.session, self.page.view
        shown, before = session.item, (session.status, len(session.classes), view.message)
        try:
            if session.refresh_status().waiting and not shown:
                session.advance()
            if self.rescorer.tick() and shown:
                fresh = review.latest(session.store, shown.subject.id)
                if fresh and fresh.guess.best == shown.suggestion:  # what enter accepts never changes
                    session.reload()
        except UserError as error:
            view.message, view.warning = str(error), True
        except sqlite3.OperationalError:
            return  # the next poll tries again
        if shown is not session.item or before != (session.status, len(session.classes), view.message):
            self.page.redraw()


def _strip(line: Text, base: Style, width: int) -> Strip:
    """For spans that do not overlap, as the page's never do. Rich's general way is much slower."""
    text, plain_style = line.plain, _combined(base, line.style)
    segments, done = [], 0
    for start, end, style in sorted(line.spans, key=lambda span: span.start):
        if start > done:
            segments.append(Segment(text[done:start], plain_style))
        segments.append(Segment(text[max(start, done) : end], _combined(base, line.style, style)))
        done = max(done, end)
    return Strip([*segments, Segment(text[done:], plain_style)], width)


@cache
def _combined(base: Style, *styles: str | Style) -> Style:
    return sum((Style.parse(style) if isinstance(style, str) else style for style in styles), base)
