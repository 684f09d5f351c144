import pytest

from gridcls.config.alerts import Severity
from gridcls.signals.severity import severity


@pytest.mark.parametrize(
    ("classes", "lowest_pu", "limits", "expected"),
    [
        (["sag"], 0.8, {}, "info"),
        (["unknown"], None, {}, "info"),
        (["sag"], 0.6, {}, "warning"),
        (["sag"], 0.3, {}, "critical"),
        (["undervoltage"], 0.88, {}, "warning"),
        (["fault_lg", "sag"], 0.8, {}, "warning"),
        (["motor_start", "interruption"], None, {}, "critical"),
        (["sag", "underfrequency"], 0.85, {}, "critical"),
        (["sag"], 0.0, {"critical_below_pu": 0}, "warning"),
        (["generation_loss", "frequency_drop"], None, {}, "warning"),
        (["frequency_rise"], None, {}, "warning"),
        (["transient"], None, {}, "info"),
        (["ferroresonance"], None, {"critical": ["ferro*"]}, "critical"),
    ],
)
def test_severity_follows_class_and_depth(classes, lowest_pu, limits, expected):
    assert severity(classes, lowest_pu, Severity(**limits)) == expected


@pytest.mark.parametrize(
    ("damping_ratio", "expected"),
    [(-0.01, "critical"), (-0.0005, "warning"), (None, "warning"), (0.1, "info")],
)
def test_an_oscillation_pages_only_if_it_grows(damping_ratio, expected):
    assert severity(["oscillation"], None, Severity(), damping_ratio) == expected
