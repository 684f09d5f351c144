"""The manual matches the product."""

import re
from pathlib import Path

import pytest

from tools.reference import pages

ROOT = Path(__file__).parent.parent
DOCS = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def test_the_references_are_those_of_the_code():
    for page, text in pages().items():
        assert page.read_text(encoding="utf-8") == text, "run `python -m tools.reference`"
    config = (ROOT / "docs" / "config.md").read_text(encoding="utf-8")
    assert not re.findall(r"^\| `.*\|\s+\|$", config, re.MULTILINE), "a setting has no description"


@pytest.mark.parametrize("page", DOCS, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"`[^`\n]+`", "", page.read_text(encoding="utf-8"))
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], (
                anchor
            )


def test_the_readme_names_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_the_architecture_names_files_that_exist():
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs" / "architecture.md").read_text("utf-8"))
    files = [
        f"/{path.relative_to(ROOT)}"
        for folder in ("gridcls", "tests")
        for path in (ROOT / folder).rglob("*.py")
    ]
    assert len(named) > 30
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []


def test_the_python_example_runs():
    (example,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs" / "model.md").read_text("utf-8"), re.DOTALL
    )
    names = {}
    exec(example, names)
    assert names["model"].classes_.tolist() == ["fault_lg", "fault_ll", "normal"]
