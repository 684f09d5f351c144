"""With no label and no version, the base models name what the rules find. They never saw these signals."""

import subprocess
import sys
from dataclasses import asdict
from unittest.mock import Mock

import numpy as np
import pytest

from gridcls.config.load import validate
from gridcls.model.assessment import Assessment
from gridcls.model.version import ModelVersion
from gridcls.reports.evaluation import match
from gridcls.signals.samples import SECOND, Block
from gridcls.signals.severity import LEVELS
from gridcls.signals.simulator.fleet import Fleet, default_signal
from tests.grids import EPOCH_NS, Recording, found, run, with_sag
from tests.stream.detect.test_engine import Scripted

BASE = {"base": True}


def earth_fault(**options):
    """Five cycles on phase a, in front of the device."""
    seconds = 1 if options.get("kind") == "waveform" else 30
    recording = Recording(seconds, **options)
    during = recording.at(seconds / 2, seconds / 2 + 5 / recording.nominal)
    recording.voltage[during, 0], recording.current[during, 0] = 0.6, 6
    return recording


@pytest.mark.parametrize(
    "options",
    [
        {"kind": "waveform", "rate": 480},
        {"kind": "waveform", "rate": 4096, "nominal": 50},
        {"kind": "waveform", "rate": 15360},
        {"rate": 25, "nominal": 50},
        {"rate": 120},
    ],
    ids=str,
)
def test_a_fault_is_named_at_any_rate_and_the_rules_findings_stay(options):
    recording = earth_fault(**options)
    (named,), (plain,) = found(recording, model=BASE).objects, found(recording).objects
    said = {"class": "fault_lg", "decided_by": "model", "model": "base", "confidence": named["confidence"]}
    assert named == plain | said
    assert plain["class"] == "sag"


@pytest.mark.parametrize(
    ("columns", "channels", "expected"),
    [
        ([0, 1, 2], ("va", "vb", "vc"), "fault_lg"),
        ([3, 4, 5], ("ia", "ib", "ic"), "fault_lg"),
        ([0, 3], ("va", "ia"), "fault"),
    ],
)
def test_the_name_says_no_more_than_the_channels_show(columns, channels, expected):
    recording = earth_fault(kind="waveform", rate=1920)
    block = recording.block()
    part = Block(block.source, block.time_ns, block.values[:, columns], channels=channels)
    assert run(recording.settings(model=BASE), part).names == [expected]


@pytest.mark.parametrize(("lasts_s", "expected"), [(0.15, "fault_lll"), (2.5, "motor_start")])
def test_a_balanced_surge_that_is_cleared_after_the_window_is_no_motor_start(lasts_s, expected):
    recording = Recording(3, kind="waveform", rate=1920)
    block, during = recording.block(), recording.at(0.5, 0.5 + lasts_s)
    block.values[during, :3] *= 0.88
    block.values[during, 3:] += 6 * np.roll(block.values[:, 3:], 4, axis=0)[during]  # lagging by 70°
    assert run(recording.settings(model=BASE), block).names == [expected]


def test_voltages_between_lines_are_not_taken_for_those_of_phases():
    recording = earth_fault(kind="waveform", rate=1920)
    block = recording.block()
    block.values[:, :3] -= block.values[:, [1, 2, 0]]
    lines = Block(block.source, block.time_ns, block.values, channels=("vab", "vbc", "vca", "ia", "ib", "ic"))
    assert run(recording.settings(model=BASE), lines).names == ["fault_lg"]


@pytest.mark.parametrize(
    ("hertz", "expected"), [(-0.15, "generation_loss"), (0.15, "load_loss"), (-0.8, "underfrequency")]
)
def test_a_loss_is_named_from_the_frequency_alone_and_only_an_emergency_pages(hertz, expected):
    seconds = np.arange(1800) / 10
    values = (
        60
        + hertz * (1 - np.exp(-np.maximum(seconds - 100, 0) / 4))
        + np.random.default_rng(0).normal(0, 5e-4, 1800)
    )
    settings = validate({"signal": {"kind": "phasor", "sample_rate_hz": 10, "channels": ["freq"]}})
    block = Block("fdr", EPOCH_NS + np.arange(1800) * SECOND // 10, values.astype(np.float32)[:, None])
    event = min(run(settings, block).events, key=lambda event: LEVELS.index(event.severity))
    assert (event.name, event.severity) == (expected, "critical" if hertz < -0.5 else "warning")


def test_a_site_model_that_sees_nothing_in_a_few_seconds_leaves_a_loss_its_name():
    recording = Recording(140)
    recording.frequency -= 0.08 * (1 - np.exp(-np.maximum(recording.seconds - 80, 0) / 4))
    all_normal = ModelVersion("v1", Scripted(lambda _: 0.0))
    assert run(recording.settings(model=BASE), recording.block(), model=all_normal).names == [
        "generation_loss"
    ]


@pytest.mark.parametrize("options", [{}, {"kind": "waveform", "rate": 960}], ids=str)
def test_a_blackout_keeps_its_name_though_a_fault_began_it(options):
    recording = with_sag(20, 10, 10.08, 0.3, **options)
    recording.current[recording.at(10, 10.08), 0] = 8
    recording.voltage[recording.at(10.08, 15)] = recording.current[recording.at(10.08, 15)] = 0
    event = found(recording, model=BASE).events[0]
    assert (event.name, event.decided_by, event.severity) == ("interruption", "rule", "critical")


@pytest.mark.parametrize(
    ("proba", "novelty", "expected"),
    [([0.9, 0.1], 0.5, "earth"), ([0.9, 0.1], 2.0, "fault_lg"), ([0.1, 0.9], 0.5, "sag")],
    ids=["sure", "abstains", "calls it normal"],
)
def test_the_site_comes_first_then_the_base_model_then_the_rule(proba, novelty, expected):
    def assess(windows):
        count = len(windows)
        far = np.full(count, novelty, np.float32)
        return Assessment(np.tile(proba, (count, 1)), far, far > 1, np.zeros((count, 1)), np.ones((count, 1)))

    site = ModelVersion(
        "v1", Mock(assess=assess, signal=None, classes_=["earth", "normal"], expert_names=["one"])
    )
    recording = earth_fault()
    (event,) = run(recording.settings(model=BASE), recording.block(), model=site).events
    assert (event.name, event.model) == (expected, "v1")


@pytest.mark.parametrize(("kind", "seconds"), [("phasor", 600), ("waveform", 20)])
def test_the_faults_of_another_simulator_are_named(kind, seconds):
    fleet = Fleet(default_signal(kind), 4, 5, interval_s=seconds / 12, independent=True)
    events = run(validate({"signal": asdict(fleet.signal)}), *fleet.blocks(seconds, seconds / 4)).events
    faults = [span for span in fleet.truth if span.label in ("fault_lg", "fault_ll", "fault_lll")]
    right = [event.name == faults[at].label for at, event in match(faults, events, SECOND // 4).items()]
    assert len(right) >= 6
    assert np.mean(right) >= 0.7


def test_neither_a_calm_stream_nor_naming_an_event_imports_torch():
    code = """import sys
from tests.grids import Recording, found
assert found(Recording(20), model={"base": True}).windows
fault = Recording(30)
during = fault.at(15, 15 + 5 / fault.nominal)
fault.voltage[during, 0], fault.current[during, 0] = 0.6, 6
assert found(fault, model={"base": True}).events[0].name == "fault_lg"
sys.exit("torch" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
