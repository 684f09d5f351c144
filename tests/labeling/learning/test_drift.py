import math
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.drift import first_alarm, generator_settings
from benchmarks.simulated_site import add_guesses, by_minute
from gridcls.config.learning import Drift
from gridcls.labeling.learning import drift
from gridcls.labeling.learning.drift import ModelWatch, SourceWatch
from gridcls.labeling.learning.learner import Learner
from gridcls.labeling.learning.shift_detector import ShiftDetector
from gridcls.model.assessment import Assessment
from gridcls.records import Guess, QuietWindow
from gridcls.signals.signal import Signal
from gridcls.signals.simulator.fleet import Fleet, default_signal
from gridcls.store import versions
from tests.labeling.learning.trained import active, trained_site


def alarms(values):
    detector = ShiftDetector(least=1.0, delta=0.002, recent=10, follows=True)
    noise = np.random.default_rng(0).normal(0, 0.2, len(values))
    return [index for index, value in enumerate(values + noise) if detector.update(value)]


def level(*steps):
    return np.concatenate([np.full(count, float(value)) for value, count in steps])


@pytest.mark.parametrize(
    "values",
    [
        level((0, 3000)),
        level((0, 100), (0.6, 100)),
        level((0, 100), (50, 1), (0, 100)),
        3 * np.sin(np.arange(6000) * math.tau / 2880),
        3.0 * np.random.default_rng(1).integers(2, size=3000),
    ],
    ids=["steady", "a small step", "one wild value", "a daily cycle", "a load that switches all day"],
)
def test_a_gauge_is_silent_on(values):
    assert alarms(values) == []


def test_a_gauge_fires_on_a_new_level_but_not_on_a_known_one():
    fired = alarms(level((0, 100), (2, 100), (0, 100), (2, 100)))
    assert 100 < fired[0] < 120
    assert fired[-1] < 200


def test_a_nan_does_not_switch_a_gauge_off():
    assert alarms(level((0, 50), (math.nan, 1), (0, 50), (-2, 30)))


@pytest.mark.parametrize("kind", ["phasor", "waveform"])
def test_a_step_in_the_operating_point_is_found_and_placed(kind):
    fleet = Fleet(default_signal(kind), sources=2, seed=3, interval_s=None)
    watch, window_s = SourceWatch(fleet.signal, Drift()), 4 if kind == "phasor" else 8 / 60

    def found(count):
        blocks = fleet.blocks(count * window_s, window_s)
        return {
            watch.update(QuietWindow("", b.source, 0, int(b.time_ns[-1]), b.values, "quiet")) for b in blocks
        }

    assert found(60) == {None}
    fleet.shift(1.0, sources=fleet.sources[1:])
    words = found(30) - {None}
    assert words
    assert all(fleet.sources[1] in what for what in words)


def test_generic_channels_are_watched_and_missing_ones_ignored():
    windows = np.random.default_rng(0).normal(1e4, 1, (100, 64, 3)).astype(np.float32)
    windows[:, :, 0], windows[:, :, 1] = np.nan, 7
    windows[60:, :, 2] += 5
    assert 60 <= first_alarm(Signal("generic", 1, channels="xyz"), windows) < 80


def test_a_real_generator_fires_when_its_power_changes_and_not_while_it_is_held(data):
    signal, (one, other, *_) = generator_settings(data)
    assert 200 <= first_alarm(signal, np.concatenate([one[:200], other[:50]])) < 220


def test_the_sources_watched_are_bounded(monkeypatch):
    monkeypatch.setattr(drift, "MAX_SOURCES", 2)
    watch = SourceWatch(Signal("generic", 1, channels="x"), Drift())
    window = np.arange(8, dtype=np.float32)[:, None]

    def steps(source, at_ns):
        sample = QuietWindow("", source, at_ns, at_ns, window, "quiet")
        return any(watch.update(replace(sample, window=window + 99 * (n > 40))) for n in range(70))

    assert [steps(source, 0) for source in "abc"] == [True, True, False]
    assert steps("c", drift.SILENT_NS)


@pytest.mark.parametrize(("change", "fires"), [(0.0, False), (0.05, False), (-0.3, True)])
def test_a_slow_fall_in_confidence_fires(change, fires):
    watch, rng = ModelWatch(Drift()), np.random.default_rng(0)
    confidence = np.clip(0.8 + np.linspace(0, change, 1000) + rng.normal(0, 0.1, 1000), 0, 1)
    assert any(watch.event(Guess({"a": value}, 0.5, {})) for value in confidence) == fires


@pytest.mark.parametrize(("moved", "fires"), [(0, False), (4, True)])
def test_embeddings_that_move_fire_though_the_model_stays_sure(moved, fires):
    embedding = np.random.default_rng(0).normal(0, 1, (400, 16)).astype(np.float32)
    embedding[250:] += moved
    ones = np.ones((400, 1))
    assessment = Assessment(ones, 0 * ones[:, 0], ones[:, 0] < 0, embedding, ones)
    assert bool(ModelWatch(Drift()).quiet(assessment)) == fires


def test_a_steady_day_is_silent_and_a_change_asks_for_labels_but_promotes_nothing(tmp_path):
    site = trained_site(tmp_path, enabled=False)
    site.fleet = Fleet(sources=1, seed=1, interval_s=400, weights={"fault_lg": 1, "motor_start": 1})
    learner, model = Learner(site.store), active(site)
    for _ in range(24):
        findings, quiet = site.record(3600)
        add_guesses(findings, model)
        learner.observe(findings, quiet[::2], {"phasor": model})
    assert not learner.drifting

    site.fleet.shift(1.0)
    for findings, quiet in by_minute(*site.record(900)):
        learner.observe(findings, quiet, {"phasor": model})
    assert learner.drifting
    assert "pmu-01" in site.store.fact("drift")["what"]
    assert Learner(site.store).drifting
    assert len(versions.every(site.store)) == 1
