"""The engine gives the same answer however it is fed, and the model names events without hiding any."""

from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridcls import wire
from gridcls.config.load import validate
from gridcls.model.assessment import Assessment
from gridcls.model.version import ModelVersion
from gridcls.reports.evaluation import evaluate
from gridcls.signals.samples import SECOND
from gridcls.signals.simulator.fleet import Fleet, default_signal
from gridcls.stream.detect.engine import Engine, compacted
from gridcls.stream.detect.source import Source
from tests.grids import Recording, Result, rows, run, seconds, with_sag


def dirty_fleet(kind, seed):
    """Three sources with disturbances, and with every kind of bad data, close enough to interfere."""
    signal, rng = default_signal(kind), np.random.default_rng(seed)
    length_s = 90 if kind == "phasor" else 3
    fleet = Fleet(signal, 3, seed, interval_s=length_s / 5, independent=True)
    blocks = []
    for block in fleet.blocks(length_s, length_s):
        order = np.arange(len(block.time_ns))
        for fault in rng.integers(0, 8, 6):
            first = int(rng.integers(1, min(len(order), len(block.time_ns))))
            span = slice(first, first + int(rng.choice([1, 3, 20, 200])))
            if fault < 4:
                block.values[span] = (np.nan, 0, -9999, block.values[first - 1])[fault]
            elif fault == 4:
                order = np.delete(order, span)
            elif fault == 5:
                order = np.insert(order, min(len(order), first + 30), order[span])
            elif fault == 6:
                order[span] = rng.permutation(order[span])
            else:
                block.time_ns[span] += int(rng.choice([-3600, 86_400])) * SECOND
        blocks.append(rows(block, order))
    return validate({"signal": asdict(signal), "quality": {"lateness_s": length_s / 60}}), blocks


def in_random_chunks(config, blocks, rng, model=None):
    """Sources take turns at random, and the engine is now and then rebuilt from a checkpoint."""
    engine, result = Engine(config, model and {config.signal.kind: model}), Result()
    sizes = [1, 7, 30, 500] if rng.random() < 0.5 else [64, 1000]
    while blocks:
        fed = []
        for index in rng.integers(0, len(blocks), 3):
            size = int(rng.choice(sizes))
            fed.append(rows(blocks[index], slice(size)))
            blocks[index] = rows(blocks[index], slice(size, None))
        blocks = [block for block in blocks if len(block.time_ns)]
        result.add(engine.feed(fed))
        if rng.random() < 0.1:
            engine.preview(engine.sources, [])
            saved, engine = (
                wire.pack(compacted(engine.sources)),
                Engine(config, model and {config.signal.kind: model}),
            )
            engine.sources = wire.unpack(saved, dict[str, Source])
    result.add(engine.finish())
    return result


def by_source(result):
    findings = sorted(result.findings, key=lambda finding: finding.event.source)
    samples = sorted((sample.id, sample.window.tobytes()) for sample in result.samples)
    kept = [
        (
            f.event.to_json(),
            f.window.tobytes(),
            f.capture and (f.capture.start_ns, f.capture.values.tobytes()),
        )
        for f in findings
    ]
    return kept, samples, result.problems, result.accepted, result.windows


@settings(max_examples=40)
@given(st.sampled_from(["phasor", "waveform"]), st.integers(0, 10_000))
def test_any_chunking_and_any_restart_give_the_same_findings(kind, seed):
    config, blocks = dirty_fleet(kind, seed)
    whole = run(config, *blocks)
    assert whole.events
    assert by_source(in_random_chunks(config, blocks, np.random.default_rng(seed))) == by_source(whole)


@pytest.mark.parametrize("seed", range(3))
def test_chunking_changes_nothing_under_a_model(phasor_model, seed):
    config, blocks = dirty_fleet("phasor", seed)
    whole = run(config, *blocks, model=phasor_model).objects
    chunked = in_random_chunks(config, blocks, np.random.default_rng(seed), phasor_model).objects
    assert chunked == [
        event | {"confidence": pytest.approx(event["confidence"], abs=1e-3)} for event in whole
    ]
    assert "model" in {event["decided_by"] for event in whole}


def test_partitions_fed_together_find_what_each_would_alone(phasor_model):
    config, blocks = dirty_fleet("phasor", 0)
    shares = [blocks[:1], [], blocks[1:]]
    together = Engine(config, {"phasor": phasor_model}).feed_together([({}, share) for share in shares])
    for share, report in zip(shares, together, strict=True):
        alone = Engine(config, {"phasor": phasor_model}).feed(share)
        names = [[(f.event.id, f.event.name) for f in own.findings] for own in (report, alone)]
        assert names[0] == names[1]
        assert bool(names[0]) == bool(share)
        assert (report.windows, report.accepted) == (alone.windows, alone.accepted)
        assert [sample.id for sample in report.samples] == [sample.id for sample in alone.samples]


def test_the_model_names_simulated_events_and_leaves_the_rules_findings_alone(phasor_model):
    fleet = Fleet(sources=4, seed=5, independent=True)
    config, blocks = validate({"signal": asdict(fleet.signal)}), list(fleet.blocks(600, 60))
    named, unnamed = run(config, *blocks, model=phasor_model).events, run(config, *blocks).events
    spans = {(event.id, event.start_ns, event.end_ns, event.rule_class) for event in named}
    assert {(event.id, event.start_ns, event.end_ns, event.rule_class) for event in unnamed} <= spans
    scores = evaluate(fleet.truth, named, 4 * SECOND)
    assert scores["accuracy"] > 0.55
    assert scores["false_events"] <= 2


def test_memory_stays_bounded_through_a_long_event_and_a_long_calm():
    recording = with_sag(1000, 20, 130)
    engine, block, sizes, waiting = Engine(recording.settings()), recording.block(), [], []
    for second in range(1000):
        engine.feed([rows(block, recording.at(second, second + 1))])
        sizes.append(len(wire.pack(compacted(engine.sources))))
        waiting.append(engine.sources["elm"].slow.held.copy())
    assert max(sizes) < 120_000
    # Quiet windows are sampled at irregular times, so now and then several wait at once.
    assert max(map(len, waiting)) <= 3
    rest = [size - len(wire.pack(held)) for size, held in zip(sizes, waiting, strict=True)]
    assert max(rest[-60:]) <= 1.01 * max(rest[300:360]) < 23_000  # its samples and its trend


class Scripted:
    """A classifier whose answer is a function of the window, to drive the engine to each decision."""

    classes_ = np.array(["hum", "normal"])
    expert_names = ("only",)

    def __init__(self, p_hum, novel=False):
        self._p_hum, self._novel = p_hum, novel

    def assess(self, windows):
        hum, ones = np.array([self._p_hum(window) for window in windows], float), np.ones((len(windows), 1))
        novelty = np.full(len(windows), 2.0 * self._novel)
        return Assessment(np.stack([hum, 1 - hum], 1), novelty, novelty > 1, ones, ones)


@pytest.mark.parametrize(
    ("classifier", "name", "decided_by"),
    [
        (Scripted(lambda _: 0.0), "sag", "rule"),
        (Scripted(lambda _: 0.55), "sag", "rule"),
        (Scripted(lambda _: 1.0, novel=True), "sag", "rule"),
        (Scripted(lambda _: 0.8), "hum", "model"),
    ],
    ids=["normal", "unsure", "novel", "sure"],
)
def test_the_model_cannot_hide_a_rules_event(classifier, name, decided_by):
    recording = with_sag()
    config = recording.settings(events={"name_confidence": 0.6})
    (event,) = run(config, recording.block(), model=ModelVersion("v1", classifier)).events
    assert (event.name, event.decided_by, event.rule_class, event.model) == (name, decided_by, "sag", "v1")


def humming(*spans):
    """The model hears a hum, too faint for the detector, where the voltage is one or two percent up."""
    recording = Recording(80)
    for start_s, end_s, level in spans:
        recording.voltage[recording.at(start_s, end_s)] = level
    model = Scripted(lambda window: np.interp(window[30:, 0].mean() / 7967, [1, 1.01, 1.018], [0, 0.7, 1]))
    return run(recording.settings(), recording.block(), model=ModelVersion("v1", model))


def test_the_model_opens_an_event_when_sure_and_holds_it_while_half_sure():
    (event,) = humming((20, 30, 1.02), (30, 40, 1.01), (40, 50, 1.02)).events
    assert (event.name, event.decided_by, event.rule_class, event.state) == ("hum", "model", None, "closed")
    assert (seconds(event.start_ns), seconds(event.end_ns)) == (
        pytest.approx(20, abs=2),
        pytest.approx(50, abs=2),
    )


def test_a_window_that_the_model_only_doubts_is_kept_for_review():
    result = humming((20, 70, 1.01))
    assert result.events == []
    assert {sample.kind for sample in result.samples if 21 < seconds(sample.start_ns) < 60} == {"doubt"}


def test_an_event_keeps_the_version_that_it_opened_under():
    recording = with_sag(60, 10, 30)
    engine = Engine(recording.settings(), {"phasor": ModelVersion("v1", Scripted(lambda _: 0.8))})
    engine.feed([rows(recording.block(), recording.at(0, 20))])
    engine.models = {"phasor": ModelVersion("v2", Scripted(lambda _: 0.0))}
    (closed,) = engine.feed([rows(recording.block(), recording.at(20, 60))]).findings
    assert (closed.event.name, closed.event.model, closed.event.state) == ("hum", "v1", "closed")
