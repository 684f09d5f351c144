"""Reads the hub's statistics from the store."""

import logging
import shutil
from collections.abc import Mapping
from dataclasses import replace

from gridcls.config.roles import Kind
from gridcls.model.version import ModelVersion
from gridcls.reports.status import SPLIT_WITHIN_NS, is_stale
from gridcls.signals import rules
from gridcls.signals.samples import NORMAL, SECOND, UNKNOWN
from gridcls.store import alerting, mutes, pool, retention, review, sources
from gridcls.stream.hub.ingest import Hub
from gridcls.stream.metrics.snapshot import HubStats

log = logging.getLogger(__name__)

MAX_INCIDENTS = 50
_SURVEY_EVERY_S = 5.0


class HubStatsReader:
    """Counts that take a scan are refreshed every few seconds, and incidents with each change."""

    def __init__(self, hub: Hub) -> None:
        self._hub, self._store = hub, hub.store
        self._stats, self._surveyed_at = HubStats(), 0.0
        self._changes = -1
        self._split: set[str] = set()

    def read(self, models: Mapping[Kind, ModelVersion], lag_messages: int, now: float) -> HubStats:
        hub = self._hub
        if due := abs(now - self._surveyed_at) >= _SURVEY_EVERY_S:
            self._stats, self._surveyed_at = self._survey(round(now * SECOND)), now
        if due or hub.changes != self._changes:
            self.read_incidents(now)
        learned = [
            str(name) for model in models.values() for name in model.classifier.classes_ if name != NORMAL
        ]
        self._stats = replace(
            self._stats,
            classes=list(dict.fromkeys([*rules.CLASSES, UNKNOWN, *learned])),
            lag_messages=lag_messages,
            drifting=hub.learner.drifting,
            training=hub.learner.training,
            fine_tunes=dict(hub.learner.fine_tunes),
            last_fine_tune_failed=hub.learner.last_failed,
        )
        return self._stats

    def read_incidents(self, now: float) -> HubStats:
        """All else stays as it was last read."""
        hub, (counts, active) = self._hub, alerting.active(self._store, round(now * SECOND), MAX_INCIDENTS)
        self._changes, self._stats = (
            hub.changes,
            replace(
                self._stats,
                events=dict(hub.events_opened),
                incidents=dict(hub.incidents_opened),
                active_counts=counts,
                active_incidents=active,
            ),
        )
        return self._stats

    def _survey(self, now_ns: int) -> HubStats:
        store, settings = self._store, self._store.settings
        watched = [own for own in sources.live(store, now_ns) if not own.retired]
        watched.sort(key=lambda own: -own.whole_at)
        silent = {own.source: own.silent_s for own in watched if is_stale(store, own)}
        heard = [own for own in watched if own.source not in silent]
        muted = mutes.ends(store, [own.source for own in watched], now_ns)
        split = sources.split(store, now_ns - SPLIT_WITHIN_NS)
        for name in sorted(split.keys() - self._split)[:20]:
            log.error(
                "The samples of %r are split over the partitions %s, so its windows have holes. "
                "Make the producer key its messages by source.",
                name,
                ", ".join(split[name]),
            )
        self._split = set(split)
        return HubStats(
            missed_incidents=alerting.missed(store, now_ns),
            sources=len(watched),
            silent={
                name: silent[name] for name in sorted(silent, key=silent.__getitem__) if name not in muted
            },
            blind={own.source: own.blind_to for own in heard if own.blind_to and own.source not in muted},
            muted={name: until_at / SECOND for name, until_at in muted.items()},
            silent_but_muted=len(silent.keys() & muted.keys()),
            de_energised=[own.source for own in heard if own.de_energised and "voltage" not in own.blind_to],
            split_sources=len(split),
            unpublished=store.count("outbox"),
            pool=pool.counts(store),
            review_queue=review.waiting_count(store),
            labels=store.count("current_labels"),
            disk_bytes=retention.used_bytes(store),
            disk_cap_bytes=round(settings.store.max_megabytes * 2**20),
            disk_free_bytes=shutil.disk_usage(store.path).free,
        )
