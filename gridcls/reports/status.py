"""The state of an installation, read from its store."""

import time
from collections import Counter
from typing import Any

from gridcls.signals.samples import SECOND, iso
from gridcls.store import pool, retention, review, sources, versions
from gridcls.store.database import Store

# The daemon leaves word every five seconds, or after each try to reach a dead broker.
_RUNNING_WITHIN_S = 30.0
STALE_AFTER_S = 60.0
SPLIT_WITHIN_NS = 300 * SECOND


def is_stale(store: Store, source: str, silent_s: float) -> bool:
    settings = store.settings
    patience_s = STALE_AFTER_S + settings.hop_samples / settings.signal.sample_rate_hz
    return silent_s > patience_s and not settings.is_triggered(source)


def gather(store: Store) -> dict[str, Any]:
    now_ns = time.time_ns()
    daemon = store.fact("daemon")
    totals = sources.totals(store)
    split = sources.split(store, now_ns - SPLIT_WITHIN_NS)
    live = {own.source: own for own in sources.live(store, now_ns)}
    active = versions.active(store)
    right, judged = review.running_accuracy(store)
    return {
        "daemon": daemon if daemon and now_ns / SECOND - daemon["at"] < _RUNNING_WITHIN_S else None,
        "sources": [
            _source(store, own, live.get(own.source), split.get(own.source)) for own in totals if own.source
        ],
        "problems": dict(sum((own.problems for own in totals), Counter[str]())),
        "events": store.count("events"),
        "incidents": store.count("incidents"),
        "model": active.id if active else None,
        "classes": active.manifest.classes if active else [],
        "last_training": store.fact("last_training"),
        "drift": store.fact("drift"),
        "labels": store.count("current_labels"),
        "review_queue": review.waiting_count(store),
        "running_accuracy": {"right": right, "of": judged},
        "pool": pool.counts(store),
        "pool_frozen": pool.is_frozen(store),
        "disk_bytes": retention.used_bytes(store),
        "disk_cap_bytes": round(store.settings.store.max_megabytes * 2**20),
    }


def _source(
    store: Store, own: sources.Totals, live: sources.Live | None, partitions: list[str] | None
) -> dict[str, Any]:
    if partitions:
        state = f"split over partitions {', '.join(partitions)}: key the messages by source"
    elif live and live.retired:
        state = "retired"
    elif live and is_stale(store, own.source, live.silent_s):
        state = "silent"
    elif not own.samples:
        state = "no good data"
    elif own.blind_to:
        state = f"no {own.blind_to.replace(',', ', ')}"
    elif own.de_energised:
        state = "de-energised"
    else:
        state = "ok" if own.windows else "no whole window yet"
    return {
        "source": own.source,
        "state": state,
        "last_sample": iso(own.last_ns) if own.samples else None,
        "samples": own.samples,
        "windows": own.windows,
        "problems": dict(own.problems),
    }
