"""Keeps text from data and operators as text, in a terminal and in a spreadsheet."""

import codecs
import io
import re
import sys
import unicodedata

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_DRAWN = {"…": "...", "×": "x", "·": "-", "°": "deg", "░": ":", "━": "=", "─": "-", "│": "|", "▏": "|"}


def print_any_text() -> None:
    """Where the terminal lacks a character, a drawing gets a likeness and a name gets an escape."""
    codecs.register_error("stand_in", _stand_in)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="stand_in")


def _stand_in(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeEncodeError):
        raise error
    character = error.object[error.start]
    family = unicodedata.name(character, "?").split()[0]
    drawn = _DRAWN.get(character) or {"BRAILLE": "*", "BOX": "+"}.get(family)
    return " " if character == "\u2800" else drawn or ascii(character)[1:-1], error.start + 1


def plain(text: object) -> str:
    """Text from outside, with the characters that would steer a terminal made visible."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def one_line(text: object) -> str:
    return plain(text).replace("\n", "\\n").replace("\t", "\\t")


def cell(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula. Importing strips the apostrophe."""
    return "'" + text if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
