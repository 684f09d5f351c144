"""The manual as HTML, so that an alert can link to its runbook entry on a network with no way out."""

import re
from pathlib import Path

from markdown_it import MarkdownIt

_PACKAGE = Path(__file__).parents[2]
# A wheel carries the pages inside the package, and a checkout beside it.
_FOLDER = _PACKAGE / "docs" if (_PACKAGE / "docs").is_dir() else _PACKAGE.parent / "docs"


def page(name: str) -> dict[str, str] | None:
    """Its title and its body, with the anchors that the pages' links to each other use."""
    if not (path := next((path for path in _FOLDER.glob("*.md") if path.name == name), None)):
        return None
    parser = MarkdownIt("js-default")  # with tables, and with HTML kept as text
    parser.add_render_rule("image", lambda *_: "")
    tokens = parser.parse(path.read_text(encoding="utf-8"))
    headings = [
        (token, tokens[at + 1].content) for at, token in enumerate(tokens) if token.type == "heading_open"
    ]
    for token, text in headings:
        token.attrSet("id", re.sub(r"[^\w -]", "", text).lower().replace(" ", "-"))
    return {"title": headings[0][1], "html": parser.renderer.render(tokens, parser.options, {})}
