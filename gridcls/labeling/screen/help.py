"""The list of keys, which opens over the page."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from gridcls.labeling.screen.page import CLASS_KEYS, KEY
from gridcls.text import one_line

KEYS = {
    "1 2 …": "give that class, and go on",
    "enter a": "accept the guess",
    "s": "skip: not again in this sitting",
    "x": "unsure: never asked again, and never trained on",
    "b": "bad data: a fault of the measurement, never trained on",
    "n": "name a new class, and give it",
    "t": "write a note, saved with the answer",
    "i": "give the next answer to the whole incident",
    "tab": "the incident's next source; shift+tab goes back",
    "u": "undo the last answer or skip",
    "z": "zoom: everything, the event, its onset",
    "c": "the other plots, where not all fit",
    "?": "this help",
    "q": "quit; every answer is already on disk",
}


class Help(ModalScreen[None]):
    DEFAULT_CSS = """
    Help { align: center middle; }
    Help > * { width: 78; max-width: 100%; height: auto; max-height: 100%; border: round $primary; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [("escape,q,question_mark,enter", "dismiss")]

    def __init__(self, classes: list[str]) -> None:
        super().__init__()
        self._names = classes

    def compose(self) -> ComposeResult:
        text = Text()
        for key, meaning in KEYS.items():
            text.append(f"{key:>8}  ", KEY).append(f"{meaning}\n")
        text.append("\nThe heavy part of the time axis is the event, and ░ marks missing samples.\n")
        for key, name in zip(CLASS_KEYS, self._names, strict=False):
            text.append(f"\n{key:>8}  ", KEY).append(one_line(name))
        box = VerticalScroll(Static(text))
        box.border_title = "Keys (arrows scroll, esc closes)"
        yield box
