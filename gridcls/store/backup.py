"""Writes a backup folder, and puts one back.

A backup is written under another name and renamed once it is on disk, so a folder with the name that was
asked for is whole. Its last file, backup.json, has the checksum of every other.
"""

import hashlib
import os
import shutil
import sqlite3
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import IO

import msgspec

from gridcls.config.settings import Settings
from gridcls.errors import UserError
from gridcls.model.version import Manifest
from gridcls.store import restore_gap
from gridcls.store.database import FILE_NAME
from gridcls.store.online_copy import snapshot
from gridcls.store.versions import sync

FORMAT = 1
CONTENTS, CONFIG, STATE = "backup.json", "gridcls.toml", "gridcls-state"


class Contents(msgspec.Struct):
    format: int
    began_at: int
    sha256: dict[str, str]  # by path within the folder
    damaged_models: list[str]  # missing or damaged in the state, and so left out


def write(settings: Settings, config_text: str, folder: Path) -> Contents:
    state = settings.store.path
    if not (state / FILE_NAME).is_file():
        raise UserError(f"There is no state in {state} to back up. Check --config and store.path.")
    if os.path.lexists(folder):
        raise UserError(f"{folder} exists, and backup overwrites nothing. Name a new folder.")
    if folder.resolve().is_relative_to(state.resolve()):
        raise UserError(f"{folder} is in the state folder, and would be lost with it. Name another place.")
    if not folder.parent.is_dir():
        raise UserError(f"There is no folder {folder.parent}. Create it, or name another place.")
    partial = Path(tempfile.mkdtemp(prefix=f".{folder.name}.partial-", dir=folder.parent))  # mode 0700
    try:
        contents = _fill(partial, settings, config_text)
        partial.rename(folder)
    except BaseException:
        shutil.rmtree(partial, ignore_errors=True)
        raise
    sync(folder.parent)
    return contents


def check(folder: Path) -> Contents:
    """Raises UserError unless the backup is whole."""
    try:
        contents = msgspec.json.decode((folder / CONTENTS).read_bytes(), type=Contents)
    except (OSError, msgspec.DecodeError) as error:
        raise UserError(
            f"{folder} is no whole backup ({error}). Name one that `gridcls backup` wrote."
        ) from None
    if contents.format != FORMAT:
        raise UserError(f"{folder} was written by a newer gridcls. Upgrade this one.")
    for name in sorted({*contents.sha256, CONFIG, f"{STATE}/{FILE_NAME}"}):
        if not (folder / name).is_file() or _sha256(folder / name) != contents.sha256.get(name):
            raise UserError(f"{folder / name} is missing or damaged. Use another backup.")
    return contents


def restore(folder: Path, state: Path) -> None:
    """The database comes last, so a restore that is cut short leaves none, and can be run again."""
    if any(state.glob(f"{FILE_NAME}*")):
        raise UserError(
            f"{state} holds a database, and restore overwrites nothing. "
            "Stop the daemon, move that folder aside, and run this again."
        )
    models, part = sorted((folder / STATE / "models").glob("*")), state / "restoring.part"
    for model in models:
        if (there := state / "models" / model.name).exists() and _sha256(there) != _sha256(model):
            raise UserError(f"{there} is another model than the backup's. Move {state} aside.")
    for made in (state, state / "models"):
        made.mkdir(mode=0o770, parents=True, exist_ok=True)
    try:
        for file in [*models, folder / STATE / FILE_NAME]:
            target = state / file.relative_to(folder / STATE)
            shutil.copyfile(file, part)
            sync(part)
            part.replace(target)
            sync(target.parent)
    finally:
        part.unlink(missing_ok=True)


def _fill(folder: Path, settings: Settings, config_text: str) -> Contents:
    began_at, state = time.time_ns(), settings.store.path
    models, database = folder / STATE / "models", folder / "database.part"
    models.mkdir(parents=True)
    with ExitStack() as files:
        opened: list[tuple[Manifest, IO[bytes]]] = []
        damaged: list[str] = []

        def open_models(manifests: list[str]) -> None:
            """An open file can be read even after a trainer has pruned it."""
            for manifest in (msgspec.json.decode(text, type=Manifest) for text in manifests):
                try:
                    file = (state / "models" / f"{manifest.id}.safetensors").open("rb")
                    opened.append((manifest, files.enter_context(file)))
                except FileNotFoundError:
                    damaged.append(manifest.id)

        snapshot(state / FILE_NAME, database, open_models)
        for manifest, file in opened:
            if hashlib.sha256(weights := file.read()).hexdigest() != manifest.sha256:
                damaged.append(manifest.id)
                continue
            (models / f"{manifest.id}.safetensors").write_bytes(weights)
            (models / f"{manifest.id}.json").write_bytes(msgspec.json.encode(manifest))
    with closing(sqlite3.connect(database)) as copy:
        restore_gap.mark(copy, settings, began_at)
    database.rename(folder / STATE / FILE_NAME)
    (folder / CONFIG).write_text(config_text, encoding="utf-8")
    sums = {str(path.relative_to(folder)): _sha256(path) for path in folder.rglob("*") if path.is_file()}
    contents = Contents(FORMAT, began_at, sums, damaged)
    (folder / CONTENTS).write_bytes(msgspec.json.format(msgspec.json.encode(contents)))
    for path in [*folder.rglob("*"), folder]:
        path.chmod(0o700 if path.is_dir() else 0o600)
        sync(path)
    return contents


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
