"""Fills the templates, and holds what a page needs beside them: scripts, a style sheet and a policy."""

import time
from collections.abc import Callable
from functools import cache
from importlib import resources
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from gridcls.config.settings import Settings
from gridcls.reports import event_text
from gridcls.reports.pages import wording
from gridcls.text import plain

SCRIPTS = ("plotly.js", "page.js")
STYLE_SHEET = "page.css"

# An incident's address, or None where this page cannot lead to it.
Address = Callable[[str], str | None]


@cache
def asset(name: str) -> str:
    if name == SCRIPTS[0]:
        return str(get_plotlyjs())
    return (resources.files(__package__) / "static" / name).read_text(encoding="utf-8")


def content_policy(scripts: str) -> str:
    """No script runs but those named, and nothing is fetched. Plotly cannot do without inline styles."""
    return (
        f"default-src 'none'; script-src {scripts}; style-src 'self' 'unsafe-inline'; img-src data: blob:; "
        "base-uri 'none'; form-action 'self'"
    )


def render(template: str, settings: Settings, address: Address, **values: Any) -> str:
    zone = settings.display.time_zone

    def clock(time_ns: int, fine: bool = False) -> str:
        return wording.clock(time_ns, zone, fine)

    values |= {"settings": settings, "address": address, "clock": clock, "now_ns": time.time_ns()}
    return _templates().get_template(template).render(values)


def compile_templates() -> None:
    for name in _templates().list_templates():
        _templates().get_template(name)


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        # A character that turns the direction of writing would garble the text around a name.
        finalize=lambda value: plain(value) if type(value) is str else value,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"wording": wording, "event_text": event_text, "counted": wording.counted}
    templates.filters["thousands"] = "{:,}".format
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return templates
