"""Reads the hub's vitals from the store."""

import itertools
import logging
import shutil
from dataclasses import replace

from gridcls.labeling import queue
from gridcls.model.version import ModelVersion
from gridcls.signals import rules
from gridcls.signals.samples import NORMAL, SECOND, UNKNOWN
from gridcls.store import pool, retention, sources
from gridcls.store.database import Store
from gridcls.stream.hub import Hub
from gridcls.stream.status import SPLIT_WITHIN_NS, is_stale
from gridcls.stream.vitals import HubVitals, IncidentView

log = logging.getLogger(__name__)

RECENT_NS = 300 * SECOND
_SURVEY_EVERY_S = 5.0


class HubWatch:
    """Counts that take a scan are refreshed every few seconds, and incidents with each new event."""

    def __init__(self, hub: Hub) -> None:
        self._hub, self._store = hub, hub.store
        self._vitals, self._surveyed_at = HubVitals(), 0.0
        self._split: set[str] = set()

    def vitals(self, model: ModelVersion | None, lag_messages: int, now: float) -> HubVitals:
        hub, now_ns = self._hub, round(now * SECOND)
        due = abs(now - self._surveyed_at) >= _SURVEY_EVERY_S
        if due:
            self._vitals, self._surveyed_at = self._survey(now_ns), now
        news = due or hub.events_opened != self._vitals.events
        learned = [str(name) for name in model.classifier.classes_ if name != NORMAL] if model else []
        self._vitals = replace(
            self._vitals,
            classes=list(dict.fromkeys([*rules.CLASSES, UNKNOWN, *learned])),
            events=dict(hub.events_opened),
            incidents=dict(hub.incidents_opened),
            recent_incidents=recent_incidents(self._store, now_ns) if news else self._vitals.recent_incidents,
            lag_messages=lag_messages,
            drifting=hub.learner.drifting,
            training=hub.learner.training,
            fine_tunes=dict(hub.learner.fine_tunes),
            last_fine_tune_failed=hub.learner.last_failed,
        )
        return self._vitals

    def _survey(self, now_ns: int) -> HubVitals:
        store, settings = self._store, self._store.settings
        silences = sources.silences(store, now_ns)
        stale = {name: s for name, s in silences.items() if is_stale(store, name, s)}
        split = sources.split(store, now_ns - SPLIT_WITHIN_NS)
        for name in sorted(split.keys() - self._split)[:20]:
            log.error(
                "The samples of %r are split over the partitions %s, so its windows have holes. "
                "Make the producer key its messages by source.",
                name,
                ", ".join(split[name]),
            )
        self._split = set(split)
        return HubVitals(
            sources=len(silences),
            stale_sources=len(stale),
            stalest=dict(sorted(stale.items(), key=lambda item: -item[1])[:20]),
            split_sources=len(split),
            unpublished=store.value("SELECT count(*) FROM outbox"),
            pool=pool.counts(store),
            review_queue=queue.waiting(store),
            labels=store.value("SELECT count(*) FROM current_labels"),
            disk_bytes=retention.used_bytes(store),
            disk_cap_bytes=round(settings.store.max_megabytes * 2**20),
            disk_free_bytes=shutil.disk_usage(store.path).free,
        )


def recent_incidents(store: Store, now_ns: int) -> list[IncidentView]:
    rows = store.rows(
        """SELECT incident, area, source, class, rule_class, stored_at,
               iif(rule_class = 'swell', NULL, json_extract(measures, '$.residual_pu')) AS residual_pu
           FROM events JOIN incidents ON incidents.id = incident
           WHERE NOT backlog AND incident IN (
               SELECT incident FROM (SELECT * FROM events ORDER BY seq DESC LIMIT 20000)
               WHERE NOT backlog AND stored_at > ? GROUP BY incident ORDER BY max(seq) DESC LIMIT 200)
           ORDER BY incident, residual_pu NULLS LAST, rule_class IS NULL, seq""",
        [now_ns - RECENT_NS],
    )
    views = []
    for incident, group in itertools.groupby(rows, lambda row: row["incident"]):
        events = list(group)
        views.append(
            IncidentView(
                id=incident,
                area=events[0]["area"],
                names=list(dict.fromkeys(event["class"] for event in events)),
                rule_classes=list(
                    dict.fromkeys(event["rule_class"] for event in events if event["rule_class"])
                ),
                source=events[0]["source"],
                sources=len({event["source"] for event in events}),
                residual_pu=events[0]["residual_pu"],
                stored_at=min(event["stored_at"] for event in events) / SECOND,
            )
        )
    return sorted(views, key=lambda view: -view.stored_at)
