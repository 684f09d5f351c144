"""Opens the state folder's database, brings its schema up to date, and runs transactions.

The daemon, its trainer and operators' commands all write to it. It therefore keeps SQLite's rollback
journal: in the versions that most Pythons link, WAL can be corrupted by several writing processes.

Each kind of signal has its own windows and models. A store reads and writes those of one kind, at first that
of `[signal]`, and `of_kind` gives it for another. Events, incidents and sources are the same through each.
"""

import contextlib
import copy
import json
import logging
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from typing import Any, Literal, Self, TypeVar, get_args

from gridcls.config.roles import Kind
from gridcls.config.settings import Settings
from gridcls.errors import UserError
from gridcls.store import restore_gap

log = logging.getLogger(__name__)

FILE_NAME = "gridcls.sqlite"
BUSY_TIMEOUT_S = 30
_FACTS_OF_A_KIND = ("shape", "drift", "last_training")

T = TypeVar("T")


class Store:
    def __init__(self, settings: Settings, read_only: bool = False) -> None:
        """With `read_only`, nothing is created or migrated, and SQLite refuses every write."""
        self.settings, self.read_only = settings, read_only
        self.path = settings.store.path
        self.kind_key = ""  # what its rows have in `signal_kind`
        self._kinds = {self.kind: self}
        file = self.path / FILE_NAME
        try:
            if not read_only:
                self.path.mkdir(mode=0o770, parents=True, exist_ok=True)
            elif not file.exists():
                raise UserError(f"There is no state in {self.path}. Check --config and store.path.")
            address = f"{file.absolute().as_uri()}?mode={'ro' if read_only else 'rwc'}"
            self._db = sqlite3.connect(address, timeout=BUSY_TIMEOUT_S, isolation_level=None, uri=True)
            self._db.row_factory = sqlite3.Row
            self._db.execute("PRAGMA synchronous = FULL")
            self._migrate()
        except (OSError, sqlite3.DatabaseError) as error:
            raise UserError(
                f"Cannot open the state in {self.path}: {error}. "
                "Check its permissions and the free space, or restore it from a backup."
            ) from None
        for kind in settings.kinds[1:]:
            self._kinds[kind] = further = copy.copy(self)
            further.settings, further.kind_key = settings.of_kind(kind), kind
        self._check_signals()
        if lacking := restore_gap.Gap.of(self.fact(restore_gap.FACT), settings):
            log.warning("%s", lacking)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()

    @property
    def kind(self) -> Kind:
        return self.settings.signal.kind

    def of_kind(self, kind: Kind | None) -> "Store":
        """On the same connection, with that kind's settings. No kind means that of `[signal]`."""
        if kind and kind not in self._kinds:
            raise UserError(f"This config reads no {kind} signals, only {' and '.join(self._kinds)}.")
        return self._kinds[kind] if kind else next(iter(self._kinds.values()))

    def each_kind(self) -> list["Store"]:
        """That of `[signal]` first."""
        return list(self._kinds.values())

    def kinds_in_use(self) -> list["Store"]:
        """Those with windows or models. Before there are any, that of `[signal]`."""
        used = [own for own in self.each_kind() if self._holds(own.kind_key, "captures", "pool", "versions")]
        return used or [self.of_kind(None)]

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing, and on disk when it ends. One inside another joins it."""
        if self._db.in_transaction:
            yield
            return
        self._db.execute("BEGIN IMMEDIATE")
        try:
            yield
            self._db.commit()
        except BaseException:
            self._db.rollback()
            raise

    def execute(self, sql: str, parameters: Sequence[Any] | dict[str, Any] = ()) -> sqlite3.Cursor:
        return self._db.execute(sql, parameters)

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self._db.executemany(sql, rows)

    def rows(self, sql: str, parameters: Sequence[Any] | dict[str, Any] = ()) -> list[sqlite3.Row]:
        """Fetched whole: a cursor left half read would block every writer."""
        return self._db.execute(sql, parameters).fetchall()

    def value(self, sql: str, parameters: Sequence[Any] | dict[str, Any] = ()) -> Any:
        """The first column of the first row, or None. Later rows are never looked for."""
        with contextlib.closing(self._db.execute(sql, parameters)) as cursor:
            row = cursor.fetchone()
        return row[0] if row else None

    def set_cache_size(self, kibibytes: int) -> None:
        self.execute(f"PRAGMA cache_size = -{kibibytes:d}")

    def count(
        self, table: Literal["events", "incidents", "outbox", "incident_outbox", "current_labels"]
    ) -> int:
        return int(self.value(f"SELECT count(*) FROM {table}"))

    def fact(self, key: str) -> Any:
        """A small JSON value kept under a name, or None."""
        return json.loads(self.value("SELECT value FROM facts WHERE key = ?", [self._own(key)]) or "null")

    def set_fact(self, key: str, value: Any) -> None:
        self.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", [self._own(key), json.dumps(value)])

    def _own(self, key: str) -> str:
        return f"{key}:{self.kind_key}" if self.kind_key and key in _FACTS_OF_A_KIND else key

    def _holds(self, kind_key: str, *tables: str) -> bool:
        return any(self.value(f"SELECT 1 FROM {table} WHERE signal_kind = ?", [kind_key]) for table in tables)

    def _migrate(self) -> None:
        folder = resources.files("gridcls.store") / "migrations"
        scripts = sorted(
            (file for file in folder.iterdir() if file.name.endswith(".sql")), key=lambda f: f.name
        )
        version = self.value("PRAGMA user_version")
        if version > len(scripts):
            raise UserError(f"The state in {self.path} was written by a newer gridcls. Upgrade this one.")
        if version == len(scripts):
            return
        if self.read_only:
            self.close()
            raise UserError(
                f"The state in {self.path} is from an older gridcls, and is opened only for reading. "
                "Run `gridcls status` as a user who may write to it, which upgrades it."
            )
        if version == 0:
            self._db.execute("PRAGMA auto_vacuum = INCREMENTAL")  # so that retention can give space back
        with self.transaction():
            # Read again under the lock: another process may have been first.
            for script in scripts[self.value("PRAGMA user_version") :]:
                for statement in _statements(script.read_text(encoding="utf-8")):
                    self._db.execute(statement)
            self._db.execute(f"PRAGMA user_version = {len(scripts)}")

    def _check_signals(self) -> None:
        """Stored windows have a meaning only under the signal settings that cut them."""
        changed = [own for own in self.each_kind() if own.fact("shape") != own.settings.shape]
        problems = [
            (f"in signals.{own.kind}, " if own.kind_key else "") + own.settings.differences(stored)
            for own in changed
            if (stored := own.fact("shape"))
            and (self._holds(own.kind_key, "captures", "pool") or (self.read_only and own is self))
        ]
        problems += [
            f"it holds windows of signals.{kind}, which the config lacks"
            for kind in get_args(Kind)
            if kind not in self.settings.kinds[1:] and self._holds(kind, "captures", "pool")
        ]
        if problems:
            self.close()
            raise UserError(
                f"The state in {self.path} is of another signal: {'; '.join(problems)}. "
                "Restore those settings, or set store.path to a new folder."
            )
        if changed and not self.read_only:
            with self.transaction():
                for own in changed:
                    own.set_fact("shape", own.settings.shape)


def from_row(kind: type[T], row: sqlite3.Row, **converted: Any) -> T:
    """A dataclass from the columns that have its fields' names. `name` is the column `class`."""
    plain = (field for field in kind.__annotations__ if field not in converted)
    return kind(**{field: row["class" if field == "name" else field] for field in plain}, **converted)


def _statements(script: str) -> Iterator[str]:
    # `executescript` would commit the transaction that makes a migration all or nothing.
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
