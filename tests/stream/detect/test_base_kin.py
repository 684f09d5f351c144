"""A site's own class names keep the severity that the base model gave those events."""

import functools

import pytest

from gridcls import ExTPACLClassifier
from gridcls.config.alerts import Severity
from gridcls.model.version import ModelVersion
from gridcls.signals.signal import Signal
from gridcls.signals.simulator.fleet import examples
from gridcls.store.renames import Renames
from tests.grids import Recording, run


def shallow_fault():
    """Too shallow for its depth to raise a ticket."""
    recording = Recording(30)
    during = recording.at(15, 15.1)
    recording.voltage[during, 0], recording.current[during, 0] = 0.8, 5
    return recording


@functools.cache
def named(name, base=True):
    """The fault, under a model that has learned faults to earth by that name."""
    recording = shallow_fault()
    settings = recording.settings(model={"base": base})
    signal = Signal.of(settings)
    windows = examples(signal, ["fault_lg"] * 6 + ["normal"] * 6, settings.window_samples, 0)
    classifier = ExTPACLClassifier(signal, random_state=0).fit(windows, [name] * 6 + ["normal"] * 6)
    (event,) = run(settings, recording.block(), model=ModelVersion("v1", classifier)).events
    return event


@pytest.mark.parametrize(
    ("name", "base", "severity"),
    [("earth", True, "warning"), ("motor_start", True, "info"), ("earth", False, "info")],
    ids=["the site's own name", "a name of the base model's", "no base model"],
)
def test_a_fault_stays_a_warning_under_a_name_that_no_pattern_matches(name, base, severity):
    event = named(name, base)
    assert (event.name, event.conditions, event.severity) == (name, ["sag"], severity)


@pytest.mark.parametrize(("new", "severity"), [("ground", "warning"), ("normal", "info")])
def test_the_severity_outlasts_a_rename_but_not_a_merge_into_normal(new, severity):
    event = Renames({"earth": new}).event(named("earth", True))
    event.rate(Severity())
    assert event.severity == severity
