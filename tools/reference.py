"""Writes the config and command references from the code: `python -m tools.reference`."""

import json
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer.main
from pydantic import BaseModel

from gridcls.cli.main import app
from gridcls.config.settings import Settings

DOCS = Path(__file__).parent.parent / "docs"

_CONFIG = """# Config reference

Commands read `./gridcls.toml`, or the file given by `--config` or `GRIDCLS_CONFIG`. `gridcls init` drafts it.
Only `[signal]` is required. An unknown key is refused, and every problem is listed at once.

A variable overrides the file: `GRIDCLS_KAFKA__BOOTSTRAP_SERVERS=host:9092` sets `kafka.bootstrap_servers`.
Lists are written as JSON there. [Operations](operations.md#failures) says what each change does.

This page is written by `python -m tools.reference`.
"""

_COMMANDS = """# Command reference

- Every command takes `--config` and `--help`. With `--json`, standard output holds only JSON.
- Progress and logs go to standard error. A mistake gives a message with the remedy, and a non-zero exit.
- Times are shown in `display.time_zone`, with their offset. JSON, exported files and logs are in UTC.
- `--since` and `--until` take ISO-8601, an age (`90m`, `12h`, `3d`, `2w`), `now`, `today`, `yesterday` or a
  weekday, and a time of day alone or after a day (`'yesterday 18:00'`). A day is its 00:00 in that zone.
- An event's id starts with `e` and an incident's with `i`. Any unique start of one will do.

This page is written by `python -m tools.reference`.
"""


def pages() -> dict[Path, str]:
    config = [
        part for name, field in Settings.model_fields.items() for part in _tables(name, field.annotation)
    ]
    commands = _commands("gridcls", typer.main.get_command(app))
    return {
        DOCS / "config.md": "\n".join([_CONFIG, *config]),
        DOCS / "commands.md": "\n".join([_COMMANDS, *commands]),
    }


def _section(annotation: Any) -> tuple[str, type[BaseModel]] | None:
    """The model that a field holds, and what its table's name ends in."""
    if typing.get_origin(annotation) is dict:
        key, value = typing.get_args(annotation)
        inner = _section(value)
        return inner and ('."NAME"' if key is str else ".KIND", inner[1])
    return ("", annotation) if isinstance(annotation, type) and issubclass(annotation, BaseModel) else None


def _tables(name: str, annotation: Any) -> Iterator[str]:
    found = _section(annotation)
    assert found
    ending, model = found
    rows, schema = [], model.model_json_schema()["properties"]
    for key, field in model.model_fields.items():
        if not _section(field.annotation):
            default = "required" if field.is_required() else field.get_default(call_default_factory=True)
            shown = (
                ""
                if default is None
                else default
                if field.is_required()
                else f"`{json.dumps(default, default=str)}`"
            )
            rows.append(f"| `{key}` | {shown} | {_allowed(schema[key])} | {_line(field.description)} |")
    heading = [f"## [{name}{ending}]", "", _line(model.__doc__), ""]
    yield "\n".join([*heading, "| key | default | allowed | meaning |", "|---|---|---|---|", *rows, ""])
    for key, field in model.model_fields.items():
        if _section(field.annotation):
            yield from _tables(f"{name}{ending}.{key}", field.annotation)


def _allowed(schema: dict[str, Any]) -> str:
    schema = schema.get("anyOf", [schema])[0]
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    signs = {"exclusiveMinimum": ">", "minimum": "≥", "exclusiveMaximum": "<", "maximum": "≤"}
    bounds = ", ".join(f"{sign} {schema[key]:g}" for key, sign in signs.items() if key in schema)
    return bounds or {"string": "text", "array": "list", "object": "table"}.get(
        schema["type"], schema["type"]
    )


def _commands(path: str, command: Any) -> Iterator[str]:
    children = getattr(command, "commands", {})
    if not children or (command.invoke_without_command and path != "gridcls"):
        rows, arguments, hints = [], "", typing.get_type_hints(command.callback)
        for parameter in command.params:
            if parameter.param_type_name == "argument":
                name = parameter.metavar or parameter.name.upper()
                arguments += f" {name}" if parameter.required else f" [{name}]"
            else:
                name = ", ".join([*parameter.opts, *parameter.secondary_opts])
            default = parameter.show_default if isinstance(parameter.show_default, str) else parameter.default
            choices = ", ".join(f"`{choice}`" for choice in _choices(hints[parameter.name]))
            meaning = _line(parameter.help) + (f" One of {choices}." if choices else "")
            if parameter.name != "config":
                rows.append(
                    f"| `{name}` | {'' if default is None or default is False else default} | {meaning} |"
                )
        table = ["| | default | meaning |", "|---|---|---|", *rows, ""] if rows else []
        yield "\n".join([f"## {path}{arguments}", "", _line(command.help), "", *table])
    for name, child in children.items():
        yield from _commands(f"{path} {name}", child)


def _choices(hint: Any) -> list[str]:
    if typing.get_origin(hint) is typing.Literal:
        return list(typing.get_args(hint))
    return [choice for part in typing.get_args(hint) for choice in _choices(part)]


def _line(text: str | None) -> str:
    return " ".join((text or "").split()).replace("|", "\\|")


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8")
