"""Model versions: immutable files under models/, their lineage, and which one is active for each kind.

A version's files are on disk before its row is, and a row is marked as pruned before its files go. So
a crash at any point leaves every version that can be activated whole. Importing this does not import torch.
"""

import json
import os
import sqlite3
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import msgspec

from gridcls.config import roles
from gridcls.errors import UserError
from gridcls.model.base.answers import BASE_ID
from gridcls.model.version import Manifest, ModelVersion
from gridcls.store.database import Store, from_row

Kind = Literal["first", "fine_tune", "prototypes"]
# `rejected`: an operator rolled it back. The others are the gate's verdicts.
Status = Literal["promoted", "held", "refused", "insufficient", "rejected"]

# Beside the active version, the newest few of each sort keep their files.
KEEP_TRAINED, KEEP_PROTOTYPES, KEEP_UNUSED = 8, 4, 4
KEEP_ROWS = 500
_COLUMNS = """id, kind, trained, status, replaced, labels_seq, pool_seq, pruned, created_at, reason, manifest,
              report, signal_kind"""


@dataclass(frozen=True)
class Draft:
    """A version before it has an id."""

    weights: bytes
    classes: list[str]
    kind: Kind
    parent: str | None = None
    status: Status = "held"
    reason: str = ""
    labels_seq: int = 0
    pool_seq: int = 0
    report: dict[str, Any] = field(default_factory=dict)
    examples: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Version:
    id: str
    kind: Kind
    trained: str  # the version whose training made its weights: itself, unless only the prototypes moved
    status: Status
    replaced: str | None  # what a rollback returns to
    labels_seq: int  # the newest label that it learned
    pool_seq: int  # the newest pool entry that moved its prototypes
    pruned: bool  # its files are gone
    created_at: int
    reason: str
    manifest: Manifest
    report: dict[str, Any]
    signal_kind: roles.Kind

    @property
    def is_imported(self) -> bool:
        """It is then a `first` one: it descends from no version here."""
        return "imported" in self.report


def active_id(store: Store) -> str | None:
    sql = "SELECT version FROM activations WHERE signal_kind = ? ORDER BY seq DESC LIMIT 1"
    version_id: str | None = store.value(sql, [store.kind_key])
    return version_id


def active_ids(store: Store) -> dict[roles.Kind, str]:
    """For each kind that has an active version."""
    return {own.kind: version_id for own in store.each_kind() if (version_id := active_id(own))}


def active(store: Store) -> Version | None:
    version_id = active_id(store)
    return None if version_id is None else get(store, version_id)


def get(store: Store, version_id: str) -> Version:
    rows = store.rows(f"SELECT {_COLUMNS} FROM versions WHERE id = ?", [version_id])
    if not rows and version_id == BASE_ID:
        raise UserError(
            "The base model ships with gridcls, and is no version of this site. It names what no active "
            "version does, unless `[model] base = false`. `gridcls model list` shows the site's versions."
        )
    if not rows:
        raise UserError(f"There is no model version {version_id!r}. `gridcls model list` shows them.")
    return _version(store, rows[0])


def trained_id(store: Store, version_id: str) -> str:
    """The version whose training made this one's weights; itself, if it is not stored."""
    return str(store.value("SELECT trained FROM versions WHERE id = ?", [version_id]) or version_id)


def imported_ancestor(store: Store, version: Version) -> Version | None:
    """The imported version that this one is, or descends from."""
    return _imported(every(store), version.id)


def every(store: Store) -> list[Version]:
    """Of all kinds, oldest first."""
    return [_version(store, row) for row in store.rows(f"SELECT {_COLUMNS} FROM versions ORDER BY seq")]


def manifest(store: Store, version_id: str) -> Manifest:
    return get(store, version_id).manifest


def weights(store: Store, version_id: str) -> bytes:
    version = get(store, version_id)
    if version.pruned:
        raise UserError(
            f"Model {version.id} is old, and its files are gone. Choose from `gridcls model list`."
        )
    try:
        return (_folder(store) / f"{version.id}.safetensors").read_bytes()
    except OSError as error:
        raise UserError(
            f"Model {version.id} cannot be read ({error}). "
            "Restore it from a backup, or run `gridcls model rollback`."
        ) from None


def load(store: Store, version_id: str) -> ModelVersion:
    version = get(store, version_id)
    settings = store.of_kind(version.signal_kind).settings
    return ModelVersion.verified(version.manifest, weights(store, version_id), settings)


def load_active(store: Store) -> dict[roles.Kind, ModelVersion]:
    return {kind: load(store, version_id) for kind, version_id in active_ids(store).items()}


def examples_of(store: Store, version_id: str) -> list[str]:
    """The item of each row that its weights were fitted on, as `classifier.nearest` numbers them."""
    text = store.value("SELECT examples FROM versions WHERE id = ?", [get(store, version_id).trained])
    return list(json.loads(text or "[]"))


def add(store: Store, draft: Draft) -> str:
    """Keeps a version without activating it. The caller holds the training lock, which reserves the id."""
    number = (store.value("SELECT seq FROM sqlite_sequence WHERE name = 'versions'") or 0) + 1
    version_id = f"v{number}"
    described = Manifest.describe(version_id, draft.weights, store.settings, draft.classes, draft.parent)
    text = msgspec.json.encode(described)
    _write(_folder(store) / f"{version_id}.safetensors", draft.weights)
    _write(_folder(store) / f"{version_id}.json", text)
    inherits = draft.kind == "prototypes" and draft.parent
    store.execute(
        "INSERT INTO versions VALUES (:seq, :id, :kind, :trained, :status, NULL, :labels_seq, :pool_seq, 0, "
        ":created_at, :reason, :manifest, :report, :examples, :signal_kind)",
        vars(draft)
        | {
            "seq": number,
            "id": version_id,
            "trained": get(store, inherits).trained if inherits else version_id,
            "created_at": time.time_ns(),
            "manifest": text.decode(),
            "report": json.dumps(draft.report),
            "examples": json.dumps(draft.examples),
            "signal_kind": store.kind_key,
        },
    )
    return version_id


def prune(store: Store) -> None:
    """Removes what nothing needs, and what a killed trainer left. The caller holds the training lock."""
    with store.transaction():
        whole = [version for version in every(store) if not version.pruned]
        kept = {version.id for version in whole if version.signal_kind != store.kind}
        kept |= _needed([version for version in whole if version.id not in kept], active_id(store))
        # Training starts from it again when a label is taken back.
        known = every(store)
        kept |= {origin.id for one in kept if (origin := _imported(known, one))}
        for version in whole:
            if version.id not in kept:
                store.execute("UPDATE versions SET pruned = 1, examples = '[]' WHERE id = ?", [version.id])
        # A stored event keeps the row of the version that named it, for its trace.
        if (store.value("SELECT count(*) FROM versions WHERE pruned") or 0) > 2 * KEEP_ROWS:
            store.execute(
                """DELETE FROM versions WHERE pruned AND kind = 'prototypes'
                   AND seq <= (SELECT max(seq) FROM versions) - ?
                   AND id NOT IN (SELECT model FROM events WHERE model IS NOT NULL)""",
                [KEEP_ROWS],
            )
            store.execute("DELETE FROM activations WHERE version NOT IN (SELECT id FROM versions)")
    for file in _folder(store).glob("v[0-9]*"):
        if file.suffix == ".part" or (file.suffix in (".safetensors", ".json") and file.stem not in kept):
            file.unlink(missing_ok=True)


def _imported(known: list[Version], version_id: str | None) -> Version | None:
    by_id = {version.id: version for version in known}
    while (version := by_id.get(version_id or "")) and version.kind != "first":
        # Old prototype updates lose their rows, so a fine-tune's report names the training before it.
        parent = version.report.get("parent_trained", version.manifest.parent)
        version_id = version.trained if version.kind == "prototypes" else parent
    return version if version and version.is_imported else None


def _needed(whole: list[Version], active_version: str | None) -> set[str]:
    used = [version for version in whole if version.status == "promoted"]
    unused = [version for version in whole if version.status != "promoted"]
    kept = [
        *[version for version in used if version.kind != "prototypes"][-KEEP_TRAINED:],
        *[version for version in used if version.kind == "prototypes"][-KEEP_PROTOTYPES:],
        # Apart, so that hourly updates cannot push out a fine-tune that waits for an operator.
        *[version for version in unused if version.kind != "prototypes"][-KEEP_UNUSED:],
        *[version for version in unused if version.kind == "prototypes"][-1:],
        *[version for version in whole if version.id == active_version],
    ]
    ids = {version.id for version in kept}
    # The step back from a trained version is to exactly what ran before it.
    ids |= {version.replaced for version in kept if version.replaced and version.kind != "prototypes"}
    ids |= {version.replaced for version in kept if version.replaced and version.id == active_version}
    return ids | {version.trained for version in whole if version.id in ids}


def _folder(store: Store) -> Path:
    return store.path / "models"


def sync(path: Path) -> None:
    """Waits until a file, or a folder's list of names, is on disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _write(path: Path, content: bytes) -> None:
    part = path.with_name(path.name + ".part")
    try:
        path.parent.mkdir(mode=0o770, exist_ok=True)
        part.write_bytes(content)
        sync(part)
        part.replace(path)
        sync(path.parent)
        sync(path.parent.parent)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error}. Check its permissions and the free space.") from None


def _version(store: Store, row: sqlite3.Row) -> Version:
    described, report = msgspec.json.decode(row["manifest"], type=Manifest), json.loads(row["report"])
    kind = row["signal_kind"] or store.of_kind(None).kind
    return from_row(
        Version, row, pruned=bool(row["pruned"]), manifest=described, report=report, signal_kind=kind
    )
