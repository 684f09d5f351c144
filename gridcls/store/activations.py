"""Changes which model version is active for a kind, and records who did."""

import hashlib
import time
from dataclasses import dataclass
from typing import Literal

from gridcls.errors import UserError
from gridcls.store import versions
from gridcls.store.database import Store
from gridcls.store.versions import Version

How = Literal["gate", "promote", "rollback"]


@dataclass(frozen=True)
class Activation:
    version: str | None
    how: How
    who: str
    done_at: int


def history(store: Store, version_id: str) -> list[Activation]:
    sql = "SELECT version, how, who, done_at FROM activations WHERE version = ? ORDER BY seq"
    return [Activation(*row) for row in store.rows(sql, [version_id])]


def promote(store: Store, version_id: str, how: How = "gate", who: str = "gridcls") -> None:
    with store.transaction():
        version = versions.get(store, version_id)
        store = store.of_kind(version.signal_kind)
        if version_id == (before := versions.active_id(store)):
            raise UserError(f"Model {version_id} is already active.")
        _check_whole(store, version)
        store.execute(
            "UPDATE versions SET status = 'promoted', replaced = ? WHERE id = ?", [before, version_id]
        )
        _activate(store, version_id, how, who)
        # Drift asks for labels. A model trained since then is the answer to it.
        drift = store.fact("drift")
        if drift and version.kind != "prototypes" and version.created_at >= drift["since_at"]:
            store.set_fact("drift", None)


def rollback(store: Store, who: str, to: str | None = None) -> str | None:
    """Returns to an earlier version, by default the one before, and rejects those that it passes.

    Returns the version now active: None if the first model was rolled back.
    """
    with store.transaction():
        line = _line(store)
        if not line:
            raise UserError("No model is active, so there is none to roll back.")
        earlier = [version.id for version in line[1:] if not version.pruned]
        if to is not None and to not in earlier:
            raise UserError(
                f"{to!r} is not a kept version that was active before {line[0].id}. "
                + (f"Choose from {', '.join(earlier)}, or use" if earlier else "Use")
                + " `gridcls model promote`."
            )
        target = to or next(iter(earlier), None)
        for version in line:
            if version.id == target:
                _check_whole(store, version)
                break
            _reject(store, version)
        _activate(store, target, "rollback", who)
    return target


def rejected_labels_seq(store: Store) -> int:
    """The newest label in any training that was rolled back. The same labels would give the same model."""
    sql = """SELECT max(labels_seq) FROM versions
             WHERE status = 'rejected' AND kind != 'prototypes' AND signal_kind = ?"""
    return int(store.value(sql, [store.kind_key]) or 0)


def last_update_at(store: Store) -> int:
    """When a version was last activated, or a prototype update last made. One must have been activated."""
    sql = """SELECT max(done_at, coalesce((
                 SELECT created_at FROM versions WHERE kind = 'prototypes' AND signal_kind = ?1
                 ORDER BY seq DESC LIMIT 1), 0))
             FROM activations WHERE signal_kind = ?1 ORDER BY seq DESC LIMIT 1"""
    return int(store.value(sql, [store.kind_key]))


def _line(store: Store) -> list[Version]:
    """The active version and those that it replaced, newest first."""
    known = {version.id: version for version in versions.every(store)}
    line: list[Version] = []
    # Popped, because promoting an old version again makes a loop.
    version = known.pop(versions.active_id(store) or "", None)
    while version:
        line.append(version)
        # Where old prototype updates have lost their rows, the line goes on at their training.
        following = version.replaced if version.replaced in known else version.trained
        version = known.pop(following or "", None)
    return [version for version in line if version is line[0] or version.status != "rejected"]


def _reject(store: Store, version: Version) -> None:
    store.execute("UPDATE versions SET status = 'rejected' WHERE id = ?", [version.id])
    # The windows that moved its prototypes, or that it admitted, would bring it back within the hour.
    sql = "DELETE FROM pool WHERE signal_kind = ? AND (seq <= ? OR model = ?)"
    store.execute(sql, [store.kind_key, version.pool_seq, version.id])


def _check_whole(store: Store, version: Version) -> None:
    if differences := store.settings.differences(version.manifest.shape):
        raise UserError(f"Model {version.id} was trained on another signal: {differences}.")
    if hashlib.sha256(versions.weights(store, version.id)).hexdigest() != version.manifest.sha256:
        raise UserError(
            f"Model {version.id} is damaged (its checksum differs). "
            "Restore it from a backup, or name another version."
        )


def _activate(store: Store, version_id: str | None, how: How, who: str) -> None:
    store.execute(
        "INSERT INTO activations (version, how, who, done_at, signal_kind) VALUES (?, ?, ?, ?, ?)",
        [version_id, how, who, time.time_ns(), store.kind_key],
    )
