"""How loud an event is."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Literal

from gridcls.config.alerts import Severity

Level = Literal["critical", "warning", "info"]
LEVELS: tuple[Level, ...] = ("critical", "warning", "info")


def severity(
    classes: Iterable[str], lowest_pu: float | None, limits: Severity, damping_ratio: float | None = None
) -> Level:
    """`classes` are its conditions and its class together, so that no name from the model can lower it."""
    if damping_ratio is not None and damping_ratio < limits.critical_below_damping:
        return "critical"
    rings_down = damping_ratio is not None and damping_ratio > limits.damped_above
    names = [name for name in classes if not (rings_down and name == "oscillation")]
    for level, patterns, below_pu in (
        (LEVELS[0], limits.critical, limits.critical_below_pu),
        (LEVELS[1], limits.warning, limits.warning_below_pu),
    ):
        deep = lowest_pu is not None and lowest_pu < below_pu
        if deep or any(fnmatchcase(name, pattern) for name in names for pattern in patterns):
            return level
    return "info"


def is_graver(level: Level, than: Level) -> bool:
    return LEVELS.index(level) < LEVELS.index(than)
