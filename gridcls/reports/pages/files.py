"""A page as one file that needs nothing else: its scripts, its style and its samples are inside it."""

import base64
import hashlib
from typing import Any

import numpy as np

from gridcls.records import Incident
from gridcls.reports.pages import incident_page, period_page
from gridcls.reports.pages.incident_page import Nearest
from gridcls.reports.pages.period import Period, PeriodFilter
from gridcls.reports.pages.render import SCRIPTS, STYLE_SHEET, Address, asset, content_policy, render
from gridcls.signals.severity import LEVELS
from gridcls.store.database import Store
from gridcls.store.incident_index import IncidentIndex

LISTED, _LISTED_EVENTS = 1000, 100_000
# With Plotly's 5 MB and the list, a period's file stays under 10 MB.
MOST_ENCLOSED, _ENCLOSED_CHARACTERS = 50, 3_000_000


def incident_file(store: Store, incident: Incident, nearest: Nearest) -> str:
    page = incident_page.gather(store, incident, nearest)
    return _file("incident.html", store, store.settings.web.incident_url, page)


def period_file(store: Store, wanted: PeriodFilter, nearest: Nearest) -> str:
    """It encloses the pages of its gravest incidents. The others are links to `web.url`, if that is set."""
    settings, index = store.settings, IncidentIndex(wanted.since_ns, wanted.until_ns)
    index.refresh(store)
    period = Period(index, wanted)
    listed = period_page.read_incidents(store, period, period.newest()[:LISTED], _LISTED_EVENTS)
    gravest = np.concatenate([period.newest(level) for level in LEVELS])[:MOST_ENCLOSED]
    enclosed: dict[str, str] = {}
    room = _ENCLOSED_CHARACTERS
    for incident in period_page.read_incidents(store, period, gravest, _LISTED_EVENTS):
        page = incident_page.gather(store, incident, nearest)
        body = render(
            "incident_body.html", settings, settings.web.incident_url, enclosed=True, root=None, **page
        )
        if (room := room - len(body)) < 0:
            break
        enclosed[incident.id] = body

    def address(incident_id: str) -> str | None:
        return f"#{incident_id}" if incident_id in enclosed else settings.web.incident_url(incident_id)

    page = period_page.gather(store, period, wanted, listed, address)
    return _file("period.html", store, address, page | {"bodies": enclosed, "form": None})


def _file(template: str, store: Store, address: Address, page: dict[str, Any]) -> str:
    scripts = [asset(name) for name in SCRIPTS]
    digests = (base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts)
    policy = content_policy(" ".join(f"'sha256-{digest}'" for digest in digests))
    inline = {"scripts": scripts, "style": asset(STYLE_SHEET), "policy": policy}
    return render(template, store.settings, address, inline=inline, root=None, **page)
