"""One store holds each kind's windows, labels, pool and versions apart."""

import time

import numpy as np
import pytest

from gridcls.config.load import load
from gridcls.errors import UserError
from gridcls.labeling.labels import give
from gridcls.labeling.learning import dataset
from gridcls.labeling.learning.learner import Learner
from gridcls.labeling.learning.schedule import Schedule
from gridcls.records import Delivery, Health, QuietWindow
from gridcls.reports.status import is_stale
from gridcls.signals.samples import SECOND, Block
from gridcls.signals.simulator.fleet import START_NS
from gridcls.store import (
    activations,
    backup,
    captures,
    events,
    labels,
    pool,
    quiet_windows,
    review,
    sources,
    versions,
)
from gridcls.store.database import Store
from gridcls.stream.replay import replay
from tests.kinds import RELAY, add_relay_events, relay_finding
from tests.labeling.stocked import add_events, open_store


@pytest.fixture
def store(tmp_path):
    with open_store(tmp_path, learning__settle_s=0) as opened:
        yield opened


def promoted(store):
    version = versions.add(store, versions.Draft(b"weights", ["a"], "first", pool_seq=99))
    activations.promote(store.of_kind(None), version)
    versions.prune(store)
    return version


def window_of(store):
    return np.ones((store.settings.window_samples, len(store.settings.signal.channels)), np.float32)


def test_each_kind_trains_on_its_own_labels_events_and_quiet_windows(store, monkeypatch):
    monkeypatch.setitem(quiet_windows.CAPACITY, "quiet", 3)
    found = {"waveform": add_relay_events(store, [50, 51]), "phasor": add_events(store, ["fault_lg"] * 2)}
    for kind, (first, _) in found.items():
        give(store, first, f"seen as {kind}", "set")
        window = window_of(store.of_kind(kind))
        quiet_windows.add(
            store, [QuietWindow(f"{kind}{n}", "s", n, n, window, "quiet", kind) for n in range(5)]
        )
    for kind, (first, second) in found.items():
        own = store.of_kind(kind)
        data = dataset.gather(own)
        assert [example.label.item for example in data.examples] == [first.id]
        assert [row.item for row in data.rest if row.target == dataset.UNLABELLED] == [second.id]
        assert len(data.rest) + len(data.quiet) == 1 + 3
        assert {row.window.shape for row in data.rows()} == {window_of(own).shape}


def test_a_label_whose_samples_come_back_goes_to_their_kind(store):
    finding, waveforms = relay_finding(store.settings, 0), store.of_kind("waveform")
    give(store, finding.event, "fault", "set")
    captures.save(waveforms, finding.event.id, finding.window, finding.capture)
    assert (len(labels.examples(store)), len(labels.examples(waveforms))) == (0, 1)


def test_one_kinds_versions_come_and_go_without_touching_the_others(store):
    waveforms = store.of_kind("waveform")
    kept = promoted(waveforms)
    for own in store.each_kind():
        pool.add(own, [pool.PoolWindow(own.kind, "a", "s", 0, 1, 0.9, "v0", window_of(own))])
    waveforms.set_fact("drift", {"since_at": 0})
    *_, before, _ = [promoted(store) for _ in range(versions.KEEP_TRAINED + 3)]
    assert activations.rollback(store, "test") == before

    assert versions.active_ids(store) == {"phasor": before, "waveform": kept}
    assert versions.weights(store, kept) == b"weights"
    assert [len(pool.entries(own)) for own in store.each_kind()] == [0, 1]
    assert (store.fact("drift"), Learner(store).drifting) == (None, True)


def test_labels_make_only_their_own_kind_due_and_the_kinds_take_turns_at_the_trainer(store):
    for event in add_relay_events(store, range(5)):
        give(store, event, "fault", "set")
    assert [Schedule(own).due(time.time()) for own in store.each_kind()] == [None, "fine_tune"]

    for event in add_events(store, ["fault_lg"] * 5, first_minute=10):
        give(store, event, "fault", "set")
    learner, turns = Learner(store), []
    for day in range(4):
        learner.tick(time.time() + day * 86_400)
        turns.append(learner._trainer.kind)
        learner.close()
    assert turns == ["phasor", "waveform"] * 2


def test_a_further_kinds_settings_are_fixed_only_once_it_has_windows(tmp_path):
    with open_store(tmp_path) as store:
        add_events(store, ["fault_lg"])
    with open_store(tmp_path, signals__waveform__sample_rate_hz=1920) as store:
        add_relay_events(store, [5])
    with pytest.raises(UserError, match=r"in signals.waveform, sample_rate_hz is 1920.0 there and 3840.0"):
        open_store(tmp_path)


def test_a_kind_with_windows_cannot_leave_the_config(tmp_path):
    with open_store(tmp_path, signals__generic__sample_rate_hz=1, signals__generic__channels=["x"]) as store:
        window = window_of(store.of_kind("generic"))
        quiet_windows.add(store, [QuietWindow("w", "s", 0, 1, window, "quiet", "generic")])
    with pytest.raises(UserError, match=r"windows of signals.generic, which the config lacks"):
        open_store(tmp_path)


def test_a_backup_keeps_each_kinds_labels_captures_and_model(store, tmp_path):
    (event,) = add_relay_events(store, [0])
    give(store, event, "fault", "set")
    active = {own.kind: promoted(own) for own in store.each_kind()}
    backup.write(store.settings, "", tmp_path / "copy")
    backup.restore(tmp_path / "copy", state := tmp_path / "restored")
    storage = store.settings.store.model_copy(update={"path": state})
    with Store(store.settings.model_copy(update={"store": storage})) as restored:
        assert versions.active_ids(restored) == active
        assert captures.load(restored, event.id).signal == RELAY
        assert len(labels.examples(restored.of_kind("waveform"))) == 1


@pytest.mark.parametrize(
    ("silent_s", "stale"),
    [(50, set()), (100, {"pmu", "new", "meter"}), (10**6, {"pmu", "new", "meter", "logger"})],
)
def test_each_source_is_silent_by_its_own_rate_and_triggering(tmp_path, silent_s, stale):
    learned = {
        "pmu": ("phasor", 60, False),
        "logger": ("phasor", 1 / 15, False),
        "meter": ("waveform", 3840, False),
        "recorder": ("waveform", 3840, True),
        "said": ("phasor", 60, False),
        "new": (None, None, None),
    }
    health = [
        Health(name, samples=1, signal_kind=kind, rate_hz=rate_hz, triggered=triggered)
        for name, (kind, rate_hz, triggered) in learned.items()
    ]
    with open_store(tmp_path) as store:
        sources.record(store, Delivery("run", "in/0", health=health))
    config = tmp_path / "gridcls.toml"
    config.write_text(config.read_text() + "\n[sources.said]\ntriggered = true")
    with Store(load(config)) as store:
        live = sources.live(store, time.time_ns() + silent_s * SECOND)
        assert {own.source for own in live if is_stale(store, own)} == stale


def test_a_slow_loggers_event_is_kept_and_reviewed_but_teaches_no_model(store):
    hertz = 60 + np.random.default_rng(0).normal(0, 0.002, (120, 1)).astype(np.float32)
    hertz[60:70] -= 1.2
    replay(
        store, [Block("logger", START_NS + 15 * SECOND * np.arange(120), hertz, channels=("freq",))], "run"
    )
    event = next(events.select(store, events.Filter()))
    assert captures.load(store, event.id).signal.sample_rate_hz == pytest.approx(1 / 15)
    assert event.id in [entry.item for entry in review.waiting(store)]
    assert (review.unscored(store, "v1"), dataset.gather(store).rows()) == ([], [])
    give(store, event, "generation_loss", "set")
    assert dataset.gather(store).rows() == []
