import re
import shutil
import sqlite3
import stat
import tarfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from gridcls.config.load import load
from gridcls.labeling import labels
from gridcls.store import backup, captures, events, online_copy, versions
from gridcls.store.database import Store
from tests.grids import PHASOR_CHANNELS, with_sag
from tests.sites import Site, comparable

RELEASED = Path(__file__).parents[1] / "released"


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path / "site", signal=load(RELEASED / "gridcls.toml").signal.model_dump())
    with tarfile.open(RELEASED / "state.tar.xz") as archive:
        archive.extractall(site.folder, filter="data")
    return site


def dump(state):
    with closing(sqlite3.connect(state / "gridcls.sqlite")) as database:
        return sorted(database.iterdump()), database.execute("PRAGMA user_version").fetchone()


def test_a_backup_is_private_whole_and_without_the_password(site, tmp_path):
    state, saved = site.settings.store.path, tmp_path / "saved"
    before = dump(state)
    site("backup", saved)
    assert dump(saved / "gridcls-state") == before == dump(state)  # and neither was migrated
    assert "exists" in site("backup", saved, ok=False).stderr

    login = {"security_protocol": "SASL_SSL", "username": "me", "password": "hunter2"}
    site.configure(kafka=login, sources={'elm "1".é': {"area": "north"}})
    with (site.folder / "gridcls.toml").open("a") as config:
        config.write("# was hunter1\n")
    site("backup", saved := tmp_path / "second")
    for path in [saved, *saved.rglob("*")]:
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)
        assert path.is_dir() or b"hunter" not in path.read_bytes()

    config, env = tmp_path / "gridcls.toml", {"GRIDCLS_KAFKA__PASSWORD": "hunter2"}
    site("restore", saved, "--config", config, env=env)
    assert site("events", "--json", "--config", config, env=env).stdout == site("events", "--json").stdout
    config.write_text(config.read_text().replace("[kafka]\n", '[kafka]\npassword = "hunter2"\n'))
    restored = load(config)
    assert restored.model_copy(update={"store": site.settings.store}) == site.settings
    with Store(restored) as store:
        assert versions.weights(store, "v2") == (state / "models" / "v2.safetensors").read_bytes()


def test_a_backup_has_none_of_the_configs_secrets(site, tmp_path):
    oauth = {"token_url": "https://localhost/token", "client_id": "me", "client_secret": "hunter3"}
    login = {"security_protocol": "SASL_SSL", "sasl_mechanism": "OAUTHBEARER", "oauth": oauth}
    site.configure(kafka=login, avro={"registry_url": "https://localhost", "token": "hunter4"})
    site("backup", tmp_path / "saved")
    text = (tmp_path / "saved" / "gridcls.toml").read_text()
    assert ("hunter" in text, "client_id" in text, "registry_url" in text) == (False, True, True)


def test_writers_get_in_between_reads_and_the_copy_keeps_up(site, tmp_path, monkeypatch):
    with Store(site.settings) as store:
        store.execute("PRAGMA busy_timeout = 0")  # a lock that is still held fails the test
        first = next(events.select(store, events.Filter()))
        window, capture = captures.window(store, first.id), captures.load(store, first.id)
        events.put(store, replace(first, state="open"))
        write, batches = online_copy._write, []

        def write_beside_a_daemon(copy, tables):
            if "labels" in tables:
                batches.append(dump(store.path))
            elif "sqlite_sequence" not in tables:
                batches.append(new := replace(first, id=f"new{len(batches)}"))
                with store.transaction():
                    events.put(store, first)  # it closes after its row was read
                    events.put(store, new)
                    captures.save(store, new.id, window, capture)
                    labels.give(store, new, "tree", "set")
            else:
                (store.path / "models" / "v2.safetensors").unlink()  # as when a trainer prunes it
            write(copy, tables)

        monkeypatch.setattr(online_copy, "_write", write_beside_a_daemon)
        monkeypatch.setattr(online_copy, "BATCH_ROWS", 4)
        contents = backup.write(site.settings, "", tmp_path / "saved")
    assert len(batches) > 20
    assert dump(tmp_path / "saved" / "gridcls-state") == batches[-1]
    assert "gridcls-state/models/v2.safetensors" in contents.sha256


def test_a_backup_that_fails_leaves_nothing(site, tmp_path, monkeypatch):
    def full(_):
        assert not (tmp_path / "saved").exists()  # nor would a kill leave anything under that name
        raise OSError("No space left on device")

    monkeypatch.setattr(backup, "sync", full)
    with pytest.raises(OSError, match="No space"):
        backup.write(site.settings, "", tmp_path / "saved")
    assert [path.name for path in tmp_path.iterdir()] == ["site"]


def test_damage_is_named_and_nothing_is_overwritten(site, tmp_path):
    state, saved = site.settings.store.path, tmp_path / "saved"
    (state / "models" / "v2.safetensors").write_bytes(b"rot")
    assert "lacks the files of model v2" in site("backup", saved, ok=False).stderr
    assert "overwrites nothing" in site("restore", saved, ok=False).stderr
    shutil.rmtree(state)
    assert "no state" in site("backup", tmp_path / "other", ok=False).stderr
    assert "lacks the files of model v2" in site("restore", saved).stdout
    shutil.rmtree(state)
    with (saved / "gridcls-state" / "gridcls.sqlite").open("r+b") as database:
        database.truncate(8192)
    assert "gridcls.sqlite is missing or damaged" in site("restore", saved, ok=False).stderr
    assert not state.exists()


def test_a_copy_put_back_by_hand_warns_until_the_gap_is_dealt_with(site, tmp_path):
    state = site.settings.store.path
    site.configure(kafka={"group": "plant"})
    site("backup", tmp_path / "saved")
    assert not site("status").stderr
    shutil.rmtree(state)
    shutil.copytree(tmp_path / "saved" / "gridcls-state", state)
    warning = site("status").stderr
    assert re.search(r"lacks the events that were stored after 20\S+Z.* 'plant' ", warning)
    assert not site("status", env={"GRIDCLS_KAFKA__GROUP": "plant-2"}).stderr
    site("restore", "--accept-gap")
    assert not site("status").stderr


def test_doing_as_a_restore_says_brings_the_events_back(broker, tmp_path):
    with Site(tmp_path / "site", broker, signal={"channels": PHASOR_CHANNELS}) as site:
        site.publish([with_sag(source="elm").block()], partitions=1)
        daemon = site.start()
        site.wait_for(site.closed_events, "the first event")
        site("backup", tmp_path / "saved")
        site.publish([with_sag(source="oak").block()], partitions=1)
        site.wait_for(lambda: len(site.closed_events()) == 2, "the second event")
        daemon.stop()
        every = comparable(site.events())
        shutil.rmtree(site.settings.store.path)

        latest = site("restore", tmp_path / "saved").stderr
        assert len(site.events()) == 1
        site.configure(kafka={"group": re.search(r'kafka.group = "(.+?)"', latest)[1]})
        site.start()
        site.wait_for(lambda: comparable(site.events()) == every, "the lost event")
