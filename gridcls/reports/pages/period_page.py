"""What a period's page shows."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from gridcls.records import Incident
from gridcls.reports import status
from gridcls.reports.pages import period_plots
from gridcls.reports.pages.period import Period, PeriodFilter
from gridcls.reports.power_quality import SARFI_PERCENTS
from gridcls.store import availability, incidents, mutes, page_queries, review, sources, versions
from gridcls.store.availability import Availability
from gridcls.store.database import Store
from gridcls.store.incident_index import incident_ids
from gridcls.store.paging import ACTIVE_NS

MOST_ROWS = 1000
_MOST_VERSIONS = 10
_NAMED, _NAMED_EVENTS = 5, 1000  # critical incidents at the top of the page


def read_incidents(store: Store, period: Period, rows: np.ndarray, most_events: int) -> list[Incident]:
    """Each is read from all its events, so the list ends once they have `most_events` between them."""
    sizes = period.incidents.size[rows]
    rows = rows[np.cumsum(sizes) - sizes < most_events]
    numbers = period.incidents.incident[rows].tolist()
    ids = incident_ids(store, numbers)
    return [one for number in numbers if number in ids and (one := incidents.get(store, ids[number]))]


def gather(
    store: Store,
    period: Period,
    wanted: PeriodFilter,
    listed: list[Incident],
    address: Callable[[str], str | None],
) -> dict[str, Any]:
    def addresses(numbers: np.ndarray) -> list[str | None]:
        ids = incident_ids(store, numbers.tolist())
        return [address(ids[number]) if number in ids else None for number in numbers.tolist()]

    zone, starts = store.settings.display.time_zone, period.incidents.first_ns
    by_source, available = period.by_source(), _availability(store, wanted)
    # A source that had no sag counts in SARFI's mean too.
    monitored = {one.source for one in available if one.good_s and one.learned.kind != "generic"}
    monitored |= {one.source for one in by_source if any(one.sarfi)}
    page = {
        "wanted": wanted,
        "listed": listed,
        "silenced": {one.id for one in listed if mutes.silences(store, one.id)},
        "mutes": page_queries.mutes_during(store, *wanted.span),
        "going_on": _going_on(store, wanted),
        "count": len(starts),
        "event_count": len(period.events.source),
        "first_ns": wanted.since_ns or (int(starts[0]) if len(starts) else None),
        "by_severity": period.by_severity(),
        "critical": read_incidents(store, period, period.newest("critical")[:_NAMED], _NAMED_EVENTS),
        "by_class": period.by_class(),
        "by_source": by_source,
        "by_region": period.by_region(),
        "sarfi": dict(zip(SARFI_PERCENTS, period.sarfi.sum(axis=0).tolist(), strict=True)),
        "monitored": len(monitored),
        "availability": available,
        "most_rows": MOST_ROWS,
        "models": [_learning(own, wanted) for own in store.kinds_in_use()],
        "accuracy": review.running_accuracy(store),
        "timeline": None,
        "itic": None,
    }
    if len(starts):
        page["timeline"] = period_plots.timeline(period.incidents, period.classes, zone, addresses)
    if len(period.regions):
        page["itic"] = period_plots.itic(period.variations, period.regions, period.sources, addresses)
    return page


def _going_on(store: Store, wanted: PeriodFilter) -> list[Incident]:
    """A blackout that began before the night must not leave the night's page looking calm."""
    if wanted.since_ns is None or wanted.until_ns is not None:
        return []
    ids = page_queries.lately_active(store, wanted.since_ns, time.time_ns() - ACTIVE_NS, _NAMED)
    return [incident for one in ids if (incident := incidents.get(store, one)) and incident.state == "open"]


def _availability(store: Store, wanted: PeriodFilter) -> list[Availability]:
    """The worst first."""
    live = sources.live(store, time.time_ns())
    silent_s = {own.source: own.silent_s for own in live if status.is_stale(store, own) and not own.retired}
    found = [
        one
        for one in availability.of_sources(store, *wanted.span, silent_s)
        if wanted.source in (None, one.source)
        and wanted.area in (None, store.settings.source(one.source).area)
    ]
    return sorted(found, key=lambda one: 2 if one.share is None else round(one.share, 4))


def _learning(store: Store, wanted: PeriodFilter) -> dict[str, Any]:
    since_at, until_at = wanted.span
    made = [
        version
        for version in versions.every(store)
        if version.signal_kind == store.kind and since_at <= version.created_at <= until_at
    ]
    active = versions.active(store)
    confusion = versions.get(store, active.trained).report.get("confusion", {}) if active else {}
    trained = [version for version in made if version.kind != "prototypes"]
    return {
        "kind": store.kind,
        "active": active,
        "recall": {name: (said.get(name, 0), round(sum(said.values()))) for name, said in confusion.items()},
        "labels": page_queries.label_counts(store, since_at, until_at),
        "trained": trained[-_MOST_VERSIONS:][::-1],
        "prototype_updates": len(made) - len(trained),
        "drift": store.fact("drift"),
    }
