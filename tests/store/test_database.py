import os
import re
import sqlite3
from contextlib import closing, contextmanager, suppress
from importlib import resources
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from gridcls.errors import UserError
from gridcls.store import database as database_module
from gridcls.store import events
from gridcls.store.database import Store
from gridcls.stream.replay import replay
from tests.grids import Recording, with_sag


def settings(folder, **sections):
    return Recording(1).settings(store={"path": folder}, **sections)


def test_a_store_at_an_earlier_schema_is_migrated_with_its_rows(tmp_path):
    with closing(sqlite3.connect(tmp_path / "gridcls.sqlite")) as database:
        database.executescript(
            (resources.files("gridcls.store") / "migrations" / "001_events.sql").read_text()
        )
        database.executescript("PRAGMA user_version = 1; INSERT INTO facts VALUES ('kept', '7');")
    with Store(settings(tmp_path)) as store:
        assert (store.fact("kept"), store.value("SELECT count(*) FROM labels")) == (7, 0)


def test_a_store_from_a_newer_version_is_refused(tmp_path):
    with Store(settings(tmp_path)) as store:
        store.execute("PRAGMA user_version = 999")
    with pytest.raises(UserError, match="newer gridcls"):
        Store(settings(tmp_path))


def test_a_file_that_is_no_database_is_a_clear_error(tmp_path):
    (tmp_path / "gridcls.sqlite").write_text("notes" * 100)
    with pytest.raises(UserError, match="restore it from a backup"):
        Store(settings(tmp_path))


def test_other_signal_settings_are_refused_once_there_is_data(tmp_path):
    Store(settings(tmp_path, window={"length_s": 2})).close()
    with Store(settings(tmp_path)) as store:
        replay(store, [with_sag().block()], "run")
    with pytest.raises(UserError, match="window_samples is 120 there and 60 in the config"):
        Store(settings(tmp_path, window={"length_s": 2}))


def test_a_failed_transaction_leaves_nothing(tmp_path):
    with Store(settings(tmp_path)) as store:
        with suppress(KeyError), store.transaction():
            with store.transaction():
                store.set_fact("half", 1)
            raise KeyError
        assert store.fact("half") is None


def test_events_are_read_whole_across_pages_and_found_by_the_start_of_their_id(tmp_path, monkeypatch):
    monkeypatch.setattr(events, "_PAGE", 2)
    with Store(settings(tmp_path)) as store:
        replay(store, [with_sag(source=name).block() for name in "abcde"], "run")
        stored = list(events.select(store, events.Filter()))
        assert sorted(event.source for event in stored) == list("abcde")
        assert events.find(store, stored[0].id[:8]) == stored[0]
        for text in ("e", "%", "' OR 1 --"):
            with pytest.raises(UserError, match="gridcls events"):
                events.find(store, text)


def contents(folder):
    return {path: path.read_bytes() for path in folder.iterdir()}


@contextmanager
def without_write_permission(folder):
    """Permissions do not bind root, who therefore stands in for another user meanwhile."""
    for path in folder.iterdir():
        path.chmod(0o444)
    folder.chmod(0o555)
    own = os.geteuid()
    os.seteuid(own or 65534)
    try:
        yield
    finally:
        os.seteuid(own)
        folder.chmod(0o755)


def test_a_read_only_store_follows_a_writer_and_writes_nothing(tmp_path):
    config = settings(folder := tmp_path / "state #1?")
    with Store(config) as writer, Store(config, read_only=True) as reader:
        writer.set_fact("kept", 7)
        before = contents(folder)
        assert reader.fact("kept") == 7
        with pytest.raises(sqlite3.OperationalError, match="readonly"):
            reader.set_fact("kept", 8)
    assert contents(folder) == before


def test_a_read_only_store_needs_no_write_permission():
    # Not under tmp_path, which no other user can enter.
    with TemporaryDirectory() as name:
        config = settings(folder := Path(name))
        with Store(config) as store:
            replay(store, [with_sag().block()], "run")
        with without_write_permission(folder), Store(config, read_only=True) as store:
            assert not os.access(folder, os.W_OK, effective_ids=True)
            assert len(list(events.select(store, events.Filter()))) == 1


def test_a_read_only_store_is_never_created(tmp_path):
    for folder in (tmp_path, tmp_path / "absent"):
        with pytest.raises(UserError, match="There is no state"):
            Store(settings(folder), read_only=True)
    assert contents(tmp_path) == {}


@pytest.mark.parametrize(
    ("version", "length_s", "words"),
    [(1, 1, "older gridcls"), (999, 1, "newer gridcls"), (None, 2, "another signal")],
)
def test_a_read_only_store_that_does_not_fit_is_refused_and_left_alone(tmp_path, version, length_s, words):
    with Store(settings(tmp_path)) as store:
        if version:
            store.execute(f"PRAGMA user_version = {version}")
    before = contents(tmp_path)
    with pytest.raises(UserError, match=words):
        Store(settings(tmp_path, window={"length_s": length_s}), read_only=True)
    assert contents(tmp_path) == before


def test_the_sql_uses_nothing_that_came_after_sqlite_3_26():
    newer = r"(?i)\biif\(|\bNULLS (FIRST|LAST)\b|\bRETURNING\b|\bVACUUM INTO\b|->>"
    newer += r"|\bFILTER \(WHERE|\bDROP COLUMN\b"
    files = [
        *Path(database_module.__file__).parent.rglob("*.py"),
        *Path(database_module.__file__).parent.rglob("*.sql"),
    ]
    assert len(files) > 20
    assert [file.name for file in files if re.search(newer, file.read_text("utf-8"))] == []
