"""How loud an incident is."""

from fnmatch import fnmatchcase

from gridcls.config.alerts import Severity
from gridcls.stream.vitals import IncidentView

LEVELS = ("critical", "warning", "info")


def severity(incident: IncidentView, limits: Severity) -> str:
    # The rules' classes count too, so that no name from the model can quieten an interruption.
    classes = [*incident.names, *incident.rule_classes]
    for level, patterns, below_pu in (
        ("critical", limits.critical, limits.critical_below_pu),
        ("warning", limits.warning, limits.warning_below_pu),
    ):
        deep = incident.residual_pu is not None and incident.residual_pu < below_pu
        if deep or any(fnmatchcase(name, pattern) for name in classes for pattern in patterns):
            return level
    return "info"
