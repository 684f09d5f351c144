"""The review queue's rows: what waits, who is looking at what, and the blind answers.

Signatures compare only within a kind, so whatever reads or writes them keeps to the store's.
"""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np

from gridcls.records import Guess
from gridcls.signals.samples import SECOND, Floats
from gridcls.store import captures, labels
from gridcls.store.database import Store

MOST_ANSWERS = 800  # that an item is compared with
_NEW_DOUBTS = """FROM samples JOIN captures ON item = id
                 WHERE kind = 'doubt' AND NOT EXISTS (SELECT 1 FROM review WHERE item = id)"""


class QueueEntry(NamedTuple):
    item: str
    incident: str
    blind: bool
    skips: int
    best: str | None  # this and the next two are None until a model has seen the item
    margin: float | None  # between its two likeliest classes
    novelty: float | None
    signature: bytes


class Answer(NamedTuple):
    item: str
    name: str | None  # None for `unsure` and `bad data`
    signature: bytes


@dataclass(frozen=True)
class LatestGuess:
    """What the newest model to have seen an item makes of it."""

    model: str | None
    guess: Guess
    nearest: list[str] | None = None  # labelled items, nearest first


def add(store: Store, item: str, incident: str, blind: bool, signature: Floats) -> None:
    store.execute(
        """INSERT INTO review (item, incident, blind, answered, sketch, signal_kind)
           VALUES (?1, ?2, ?3, EXISTS (SELECT 1 FROM current_labels WHERE item = ?1), ?4, ?5)
           ON CONFLICT (item) DO UPDATE SET incident = ?2, blind = ?3, sketch = ?4, signal_kind = ?5""",
        [item, incident, blind, signature.astype("<f4").tobytes(), store.kind_key],
    )


def signature_of(store: Store, item: str) -> bytes | None:
    sql = "SELECT sketch FROM review WHERE item = ? AND signal_kind = ?"
    signature: bytes | None = store.value(sql, [item, store.kind_key])
    return signature


def remove(store: Store, items: Iterable[str]) -> None:
    for item in items:
        store.execute("DELETE FROM review WHERE item = ? AND answered = 0", [item])


def remove_settled(store: Store) -> None:
    """Drops the other sources of incidents that have been answered."""
    store.execute("DELETE FROM review WHERE answered = 0 AND seq NOT IN (SELECT seq FROM review_waiting)")


def unanswered_events(store: Store) -> int:
    sql = """SELECT count(*) FROM review
             WHERE answered = 0 AND signal_kind = ? AND item NOT IN (SELECT id FROM samples)"""
    return int(store.value(sql, [store.kind_key]))


def waiting(store: Store) -> list[QueueEntry]:
    """Oldest first."""
    sql = """SELECT item, incident, blind, skips, best, margin, novelty, sketch FROM review_waiting
             WHERE signal_kind = ? ORDER BY seq"""
    return [QueueEntry(*row) for row in store.rows(sql, [store.kind_key])]


def waiting_count(store: Store) -> int:
    """Incidents and doubtful windows that have no answer. An incident counts for each kind that saw it."""
    incidents = "SELECT count(DISTINCT signal_kind || ' ' || incident) FROM review_waiting"
    return int(store.value(f"SELECT ({incidents}) + count(*) {_NEW_DOUBTS}"))


def doubts(store: Store) -> set[str]:
    return {row[0] for row in store.rows("SELECT id FROM samples WHERE kind = 'doubt'")}


def new_doubts(store: Store) -> dict[str, Floats]:
    """The doubtful windows that have yet to enter the queue, by id."""
    rows = store.rows(f"SELECT id, window {_NEW_DOUBTS} AND samples.signal_kind = ?", [store.kind_key])
    return {item: captures.from_blob(store, blob) for item, blob in rows}


def newest_hows(store: Store, most: int) -> list[str]:
    """`screen` or `blind`, for each of the newest answers that were given on a screen and still hold."""
    sql = "SELECT how FROM current_labels WHERE how IN ('screen', 'blind') ORDER BY seq DESC LIMIT ?"
    return [row[0] for row in store.rows(sql, [most])]


def answered(store: Store) -> list[Answer]:
    """The newest of each class, in equal shares, so that a rare class is never forgotten."""
    names = [*labels.classes_in_use(store), None]
    sql = """SELECT item, class, sketch FROM current_labels AS label CROSS JOIN review USING (item)
             WHERE class IS ? AND review.signal_kind = ? ORDER BY label.seq DESC LIMIT ?"""
    share = MOST_ANSWERS // len(names)
    return [Answer(*row) for name in names for row in store.rows(sql, [name, store.kind_key, share])]


def stack(signatures: Sequence[bytes], width: int) -> Floats:
    return np.frombuffer(b"".join(signatures), "<f4").reshape(-1, width)


def rescore(store: Store, item: str, latest: LatestGuess) -> None:
    guess = latest.guess
    first, second, *_ = *sorted(guess.proba.values(), reverse=True), 0.0
    nearest = None if latest.nearest is None else msgspec.json.encode(latest.nearest)
    store.execute(
        """UPDATE review SET model = ?, best = ?, margin = ?, novelty = ?, guess = ?, nearest = ?
           WHERE item = ?""",
        [latest.model, guess.best, first - second, guess.novelty, msgspec.json.encode(guess), nearest, item],
    )


def latest(store: Store, item: str) -> LatestGuess | None:
    for row in store.rows("SELECT * FROM review WHERE item = ? AND guess IS NOT NULL", [item]):
        nearest = row["nearest"] and msgspec.json.decode(row["nearest"])
        return LatestGuess(row["model"], msgspec.json.decode(row["guess"], type=Guess), nearest)
    return None


def unscored(store: Store, model: str) -> list[str]:
    """Waiting items that lack this model's guess or its nearest examples."""
    sql = """SELECT item FROM review_waiting AS entry CROSS JOIN captures USING (item)
             WHERE blind = 0 AND entry.signal_kind = ? AND (model IS NOT ? OR nearest IS NULL)
             AND length(window) > 0"""
    return [row[0] for row in store.rows(sql, [store.kind_key, model])]


def skip(store: Store, incident: str, times: int) -> None:
    store.execute("UPDATE review SET skips = max(0, skips + ?) WHERE incident = ?", [times, incident])


def claimed(store: Store, by_other_than: str) -> set[str]:
    sql = "SELECT incident FROM claims WHERE screen != ? AND expires_at > ?"
    return {row[0] for row in store.rows(sql, [by_other_than, time.time_ns()])}


def claim(store: Store, screen: str, incident: str | None) -> None:
    """Gives up the screen's earlier claim."""
    now = time.time_ns()
    with store.transaction():
        store.execute("DELETE FROM claims WHERE screen = ? OR expires_at <= ?", [screen, now])
        if incident is not None:
            expires_at = now + round(store.settings.review.claim_s * SECOND)
            store.execute("INSERT INTO claims VALUES (?, ?, ?)", [screen, incident, expires_at])


def note_blind_check(store: Store, item: str, name: str) -> None:
    """The first answer stands: a later model may have learnt from the label."""
    store.execute("INSERT OR IGNORE INTO blind_checks (item, class) VALUES (?, ?)", [item, name])


def blind_checks(store: Store) -> list[tuple[str, str]]:
    """The operator's class and the system's, for the newest blind answers, oldest first."""
    rows = store.rows(
        """SELECT label.class, blind.class FROM blind_checks AS blind
           JOIN current_labels AS label USING (item) WHERE verdict = 'class'
           ORDER BY blind.seq DESC LIMIT ?""",
        [store.settings.review.accuracy_window],
    )
    # A rule spells its class in lower case, and an operator may not.
    return [(true, true if true.casefold() == said.casefold() else said) for true, said in reversed(rows)]


def running_accuracy(store: Store) -> tuple[int, int]:
    """How many of the newest blind answers the system had right, and of how many."""
    checks = blind_checks(store)
    return sum(true == said for true, said in checks), len(checks)
