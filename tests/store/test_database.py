import sqlite3
from contextlib import closing, suppress
from importlib import resources

import pytest

from gridcls.errors import UserError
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
