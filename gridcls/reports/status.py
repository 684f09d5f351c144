"""The state of an installation, read from its store."""

import time
from collections import Counter
from typing import Any

from gridcls.signals.samples import SECOND, iso
from gridcls.store import mutes, pool, retention, review, sources, versions
from gridcls.store.database import Store

# The daemon leaves word every five seconds, or after each try to reach a dead broker.
_RUNNING_WITHIN_S = 30.0
STALE_AFTER_S = 60.0
STALE_AFTER_SAMPLES = 3  # beyond that, for a source that is slower than its kind's hop
SPLIT_WITHIN_NS = 300 * SECOND
_NOT_YET = {"model": None, "classes": (), "last_training": None, "drift": None}


def is_stale(store: Store, live: sources.Live) -> bool:
    """By what the source has shown itself to be, unless the config says so by its name."""
    if live.silent_s <= STALE_AFTER_S:
        return False
    learned, given = live.learned, store.settings.source(live.source)
    usual = next((own for own in store.each_kind() if own.kind == learned.kind), store).settings
    triggered = next(
        one for one in (given.triggered, learned.triggered, usual.signal.triggered) if one is not None
    )
    hop_s = usual.hop_samples / usual.signal.sample_rate_hz
    rate_hz = given.sample_rate_hz or learned.rate_hz
    between_s = max(hop_s, STALE_AFTER_SAMPLES / rate_hz if rate_hz else 0.0)
    return not triggered and live.silent_s > STALE_AFTER_S + between_s


def gather(store: Store) -> dict[str, Any]:
    now_ns = time.time_ns()
    daemon = store.fact("daemon")
    totals = sources.totals(store)
    split = sources.split(store, now_ns - SPLIT_WITHIN_NS)
    live = {own.source: own for own in sources.live(store, now_ns)}
    kinds = {own.kind: _learning(own) for own in store.kinds_in_use()}
    right, judged = review.running_accuracy(store)
    muted = mutes.ends(store, [own.source for own in totals], now_ns)
    return {
        "daemon": daemon if daemon and now_ns / SECOND - daemon["at"] < _RUNNING_WITHIN_S else None,
        "sources": [
            _source(store, own, live.get(own.source), split.get(own.source))
            | {"muted_until": iso(muted[own.source]) if own.source in muted else None}
            for own in totals
            if own.source
        ],
        "mutes": [mute.to_json() for mute in mutes.active(store, now_ns)],
        "problems": dict(sum((own.problems for own in totals), Counter[str]())),
        "events": store.count("events"),
        "incidents": store.count("incidents"),
        "unpublished_incidents": store.count("incident_outbox"),
        # With several kinds, each of these is that of the first which has one.
        **{
            key: next((own[key] for own in kinds.values() if own[key]), none)
            for key, none in _NOT_YET.items()
        },
        "kinds": kinds,
        "labels": store.count("current_labels"),
        "review_queue": review.waiting_count(store),
        "running_accuracy": {"right": right, "of": judged},
        "pool": pool.counts(store),
        "pool_frozen": pool.is_frozen(store),
        "disk_bytes": retention.used_bytes(store),
        "disk_cap_bytes": round(store.settings.store.max_megabytes * 2**20),
    }


def _learning(store: Store) -> dict[str, Any]:
    active = versions.active(store)
    return {
        "model": active.id if active else None,
        "classes": active.manifest.classes if active else [],
        "last_training": store.fact("last_training"),
        "drift": store.fact("drift"),
    }


def _source(
    store: Store, own: sources.Totals, live: sources.Live | None, partitions: list[str] | None
) -> dict[str, Any]:
    if partitions:
        state = f"split over partitions {', '.join(partitions)}: key the messages by source"
    elif live and live.retired:
        state = "retired"
    elif live and is_stale(store, live):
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
        "signal_kind": own.learned.kind,
        "sample_rate_hz": own.learned.rate_hz,
        "nominal_frequency_hz": own.learned.nominal_hz,
        "triggered": own.learned.triggered,
    }
