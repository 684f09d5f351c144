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
        (["ferroresonance"], None, {"critical": ["ferro*"]}, "critical"),
    ],
)
def test_severity_follows_class_and_depth(classes, lowest_pu, limits, expected):
    assert severity(classes, lowest_pu, Severity(**limits)) == expected
