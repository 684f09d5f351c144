"""Keeps text from data and operators as text, in a terminal and in a spreadsheet."""

import re

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: object) -> str:
    """Text from outside, with the characters that would steer a terminal made visible."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def one_line(text: object) -> str:
    return plain(text).replace("\n", "\\n").replace("\t", "\\t")


def cell(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula. Importing strips the apostrophe."""
    return "'" + text if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
