"""Drafted settings as a short, commented gridcls.toml."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any

from gridcls.config.settings import Settings
from gridcls.probe.draft import Sections


def config_text(sections: Sections, guesses: Sequence[str], warnings: Sequence[str] = ()) -> str:
    lines = ["# Drafted by `gridcls init`. Settings that are left out have their defaults."]
    for title, notes in (("Check", warnings), ("Guessed", guesses)):
        lines += ["#", f"# {title}:"] * bool(notes)
        for note in map(_printable, notes):
            lines += textwrap.wrap(
                note, 100, initial_indent="# - ", subsequent_indent="#   ", break_on_hyphens=False
            )
    for section, values in sections.items():
        lines += _table(section, values, Settings.model_fields[section].annotation, [])
    return "\n".join(lines) + "\n"


def _table(path: str, values: dict[str, Any], model: Any, about: list[str]) -> list[str]:
    """With the comments of `model`, if that is a section and no dictionary."""
    plain = {key: value for key, value in values.items() if not isinstance(value, dict)}
    lines = ["", f"[{path}]", *about] if plain else []
    for key, value in plain.items():
        lines += [*_comment(model, key), f"{_key(key)} = {_toml(value)}"]
    for key, table in values.items():
        if isinstance(table, dict):
            lines += _table(f"{path}.{_key(key)}", table, None, _comment(model, key))
    return lines


def toml_text(tables: dict[str, Any], path: str = "") -> str:
    """Settings as they are, with no comments."""
    text = "".join(
        f"{_key(key)} = {_toml(value)}\n" for key, value in tables.items() if not isinstance(value, dict)
    )
    for key, table in tables.items():
        if isinstance(table, dict):
            text += f"\n[{path}{_key(key)}]\n" + toml_text(table, f"{path}{_key(key)}.")
    return text if path else text.lstrip()


def _comment(model: Any, key: str) -> list[str]:
    field = getattr(model, "model_fields", {}).get(key)
    return [f"# {line}" for line in textwrap.wrap((field and field.description) or "", 108)]


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)


def _toml(value: object) -> str:
    if isinstance(value, str):
        return '"' + _printable(value.replace("\\", "\\\\").replace('"', '\\"')) + '"'
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return str(value).lower()


def _printable(text: str) -> str:
    """TOML forbids control characters, in comments too."""
    return "".join(letter if letter.isprintable() else f"\\U{ord(letter):08X}" for letter in text)
