"""A short chaos run, and that its comparison can fail."""

from collections import Counter

from benchmarks.chaos.comparison import Outcome, differences
from benchmarks.chaos.disruptions import DISRUPTIONS, run
from tests.grids import found, with_sag
from tests.models import simulated_waveform_model


def test_kills_rebalances_and_a_broker_restart_change_no_event(
    new_broker, phasor_model, tmp_path, monkeypatch
):
    monkeypatch.setenv("GRIDCLS_MODEL__BASE", "true")
    models = {"phasor": phasor_model, "waveform": simulated_waveform_model()}
    with new_broker() as broker:
        outcome = run(broker, tmp_path, models, disruptions=10, seed=1)
    assert outcome.failures() == [], str(outcome)
    assert len(outcome.compared) > 50
    assert outcome.disruptions.keys() == DISRUPTIONS.keys()


def test_a_lost_a_doubled_and_a_changed_event_fail_it_and_so_does_a_fleet_without_slow_events():
    (sag,) = found(with_sag()).objects
    expected = [sag | {"id": name} for name in ("same", "lost", "deeper", "unsure")]
    stored = [
        sag | {"id": "same", "confidence": sag["confidence"] - 1e-4},
        sag | {"id": "deeper", "residual_pu": 0.1, "lockout": True},
        sag | {"id": "unsure", "confidence": 0.9},
        sag | {"id": "again"},
    ]
    lost, extra, changed = differences(expected, stored, learning=False)
    assert {key: {*fields} for key, fields in changed.items()} == {
        "deeper": {"residual_pu", "lockout"},
        "unsure": {"confidence"},
    }
    outcome = Outcome(Counter(), expected, {"elm": "phasor"}, set(), lost, extra, changed, 0, 0, 1)
    assert {"1 lost", "1 doubled", "2 changed", "no slow events", "no waveform events"} <= {
        *outcome.failures()
    }
