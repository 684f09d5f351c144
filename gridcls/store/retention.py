"""Keeps the state folder under `store.max_megabytes`.

Whatever has ever been labelled stays, with its capture and its event. So does an event that is still open.
"""

import contextlib
import logging

from gridcls.store import joining
from gridcls.store.database import Store

log = logging.getLogger(__name__)

BATCH_ROWS = 1000
BATCH_BYTES = 8 * 2**20  # one transaction, so operators' commands wait no longer than this takes
MAX_BATCHES = 16  # a few seconds of disk work, for which the daemon stands still
# Going a little below the cap leaves room for what arrives before the next call.
HEADROOM = 0.05
# The newest captures outlast the oldest events. Otherwise rows alone would fill the folder in the end, and
# nothing new could be reviewed.
FRESH_SHARE = 0.1

_NO_ROW = 2**63 - 1
_UNLABELLED = "NOT EXISTS (SELECT 1 FROM labels WHERE labels.item = {})"


def used_bytes(store: Store) -> int:
    total = 0
    for path in store.path.rglob("*"):
        with contextlib.suppress(FileNotFoundError):  # a journal comes and goes
            total += path.stat().st_size if path.is_file() else 0
    return total


def enforce(store: Store) -> None:
    """Drops at most MAX_BATCHES batches; a later call goes on from there."""
    cap = store.settings.store.max_megabytes * 2**20
    if used_bytes(store) <= cap:
        return
    headroom = min(HEADROOM * cap, BATCH_BYTES)
    fresh = _first_fresh_capture(store, FRESH_SHARE * cap)
    for _ in range(MAX_BATCHES):
        # Free pages are on their way back to the file system, and are no reason to drop more.
        excess = used_bytes(store) - _free_bytes(store) - (cap - headroom)
        batch = min(excess, BATCH_BYTES)
        with store.transaction():
            dropped = excess > 0 and (
                _drop_captures(store, batch, before=fresh)
                or _drop_events(store, batch)
                or _drop_captures(store, batch, before=_NO_ROW)
                or _drop_samples(store, batch)
            )
        if not _shrink(store) and not dropped:
            break
    if excess > headroom and not dropped:
        log.warning(
            "%s holds %.1f MB of labels, models and other things that are never dropped. "
            "Raise store.max_megabytes: until then, new events are dropped as they come.",
            store.path,
            used_bytes(store) / 2**20,
        )


def _free_bytes(store: Store) -> int:
    return int(store.value("PRAGMA freelist_count") * store.value("PRAGMA page_size"))


def _shrink(store: Store) -> int:
    """Gives a batch of free pages back to the file system, and returns how many."""
    pages = int(min(_free_bytes(store), 2 * BATCH_BYTES) // store.value("PRAGMA page_size"))
    with store.transaction():
        for _ in range(pages):  # Python's driver stops this pragma after one page
            store.rows("PRAGMA incremental_vacuum(1)")
    return pages


def _first_fresh_capture(store: Store, room: float) -> int:
    sql = "SELECT rowid, length(window) + length(samples) FROM captures ORDER BY rowid DESC LIMIT ?"
    first = _NO_ROW
    for rowid, size in store.rows(sql, [BATCH_ROWS]):
        room -= size
        if room < 0:
            break
        first = rowid
    return first


def _drop_captures(store: Store, excess: float, before: int) -> int:
    rows = store.rows(
        f"""SELECT item, length(window) + length(samples) FROM captures
            WHERE rowid < ? AND {_UNLABELLED.format("captures.item")}
            AND NOT EXISTS (SELECT 1 FROM samples WHERE id = captures.item)
            AND NOT EXISTS (SELECT 1 FROM events WHERE id = captures.item AND state = 'open')
            ORDER BY rowid LIMIT ?""",
        [before, BATCH_ROWS],
    )
    for item, size in rows:
        store.execute("DELETE FROM captures WHERE item = ?", [item])
        if (excess := excess - size) <= 0:
            break
    return len(rows)


def _drop_events(store: Store, excess: float) -> int:
    # The size errs on the high side, with the indexes and half-empty pages, so that too many never go.
    rows = store.rows(
        f"""SELECT id, incident, 800 + 2 * (length(measures) + length(guess) + length(trace)) FROM events
            WHERE state != 'open' AND {_UNLABELLED.format("events.id")}
            AND NOT EXISTS (SELECT 1 FROM captures WHERE item = events.id) ORDER BY seq LIMIT ?""",
        [BATCH_ROWS],
    )
    touched = set()
    for event, incident, size in rows:
        store.execute("DELETE FROM events WHERE id = ?", [event])
        touched.add(incident)
        if (excess := excess - size) <= 0:
            break
    for incident in touched:
        joining.refit(store, incident)
    return len(rows)


def _drop_samples(store: Store, excess: float) -> int:
    """Last, since training and the gate need quiet windows."""
    rows = store.rows(
        f"""SELECT id, length(window) FROM samples JOIN captures ON item = id
            WHERE {_UNLABELLED.format("samples.id")} ORDER BY seq LIMIT ?""",
        [BATCH_ROWS],
    )
    for item, size in rows:
        store.execute("DELETE FROM samples WHERE id = ?", [item])
        store.execute("DELETE FROM captures WHERE item = ?", [item])
        if (excess := excess - size) <= 0:
            break
    return len(rows)
