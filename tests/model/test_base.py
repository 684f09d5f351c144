"""The base models' files, their input, their rebuilding, and when their answer counts."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from gridcls.model.base.answers import answer, may_replace
from gridcls.model.base.corpus import simulate
from gridcls.model.base.inputs import base_steps
from gridcls.model.base.pretrain import pretrain
from gridcls.model.base.pretrained import shipped, shipped_path
from gridcls.model.recipe import BASE
from gridcls.signals.signal import Signal
from gridcls.signals.simulator.fleet import default_signal, examples


@pytest.mark.parametrize("kind", ["phasor", "waveform"])
def test_a_shipped_model_is_small_and_fits_todays_simulation_and_tracks(kind):
    model, corpus = shipped(kind), simulate(kind, 1200, seed=99)
    found = model.assess((corpus.steps.astype(np.float32) - model.centre) / model.spread)
    assert shipped_path(kind).stat().st_size <= 3e6
    assert (list(model.classes), model.network.recipe) == (corpus.classes, BASE)
    assert (found.proba.argmax(1) == corpus.codes).mean() >= 0.8
    assert found.unknown.mean() <= 0.04
    assert found.expert_weights.std(0).min() > 0.1  # the gate routes


def test_the_same_seed_rebuilds_the_same_file(tmp_path):
    recipe = replace(BASE, updates=12, batch_size=8)
    with torch.random.fork_rng([]):
        for name in "ab":
            pretrain(simulate("phasor", 200, 3), recipe, 3, lambda *_: None).save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@pytest.mark.parametrize(("kind", "samples"), [("phasor", 120), ("waveform", 256)])
def test_noise_is_not_named_as_any_event(kind, samples):
    signal, model = default_signal(kind), shipped(kind)
    X = examples(signal, ["normal"] * 10, samples)
    found = model.assess(
        model.steps(X * np.random.default_rng(0).uniform(0.5, 1.5, X.shape).astype("f"), signal)
    )
    said = [answer(dict(zip(model.classes, row, strict=True)), 0, 0.35) for row in found.proba]
    assert said == [None] * 10


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("signal", "samples"),
    [
        (Signal("waveform", 1000, 60, ["vab", "vbc", "in", "trip"]), 133),
        (Signal("waveform", 12800, 50, ["ia"]), 12800),
        (Signal("phasor", 240, 60, ["v1_mag", "stat"]), 960),
        (Signal("phasor", 0.5, 50, ["freq"]), 8),
    ],
)
def test_any_form_gives_the_one_shape_even_when_dead_or_missing(signal, samples):
    windows = np.random.default_rng(0).normal(size=(4, samples, len(signal.channels))).astype(np.float32)
    windows[1], windows[2], windows[3, 2:5] = 0, np.nan, np.nan
    steps = base_steps(windows, signal)
    assert steps.shape == (4, *shipped(signal.kind).network.sizes[:2])
    assert np.isfinite(steps).all()


@pytest.mark.parametrize(
    ("proba", "novelty", "expected"),
    [
        ({"fault_ll": 0.45, "fault_llg": 0.4}, 0.5, "fault_ll"),
        ({"fault_lg": 0.3, "fault_ll": 0.3, "fault_lll": 0.3}, 0.5, "fault"),
        ({"line_trip": 0.9}, 0.5, "line_trip"),
        ({"line_trip": 0.9}, 1.5, None),
        ({"line_trip": 0.5, "load_loss": 0.4}, 0.5, None),
        ({"interruption": 0.99}, 0.5, None),
    ],
)
def test_it_says_only_what_it_is_sure_of(proba, novelty, expected):
    said = answer({"fault": 0.0} | proba, novelty, 0.35)
    assert (said and said.name) == expected


@pytest.mark.parametrize(
    ("name", "conditions", "expected"),
    [
        ("generation_loss", ["frequency_drop", "rocof"], True),
        ("generation_loss", ["underfrequency", "frequency_drop"], False),
        ("load_loss", ["frequency_drop"], False),
        ("line_trip", ["interruption"], False),
        ("fault_lll", ["interruption"], True),
        ("load_change", ["sag"], False),
    ],
)
def test_a_name_never_contradicts_the_rules_or_says_less(name, conditions, expected):
    assert may_replace(name, conditions, blackout=False) == expected
