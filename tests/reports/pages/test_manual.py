import re
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

RULES = (Path(__file__).parents[3] / "deploy" / "prometheus" / "rules.yml").read_text()


def test_every_alerts_link_opens_its_runbook_entry_and_nothing_else_is_served(site, server):
    address = site.settings.web.runbook.replace("https://grid.example", server)
    with urlopen(address) as answer:
        entries = set(re.findall(r'<h3 id="(\w+)"', answer.read().decode()))
    assert entries == set(re.findall(r"runbook_url: .*#(\w+)", RULES)) != set()
    with pytest.raises(HTTPError, match="404") as refusal:
        urlopen(f"{server}/docs/..%2FREADME.md")
    refusal.value.close()
