"""When a base model's answer names an event. Importing this does not import torch."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from gridcls.signals.rules import OFF_NOMINAL, SLOW_CLASSES
from gridcls.signals.samples import NORMAL, UNKNOWN

BASE_ID = "base"  # as an event's `model`
# It has met no real grid, so it must be surer than a site's own model.
_LEAST_CONFIDENCE = 0.6
_FAULT_TYPES = ("fault_lg", "fault_ll", "fault_llg", "fault_lll", "fault_incipient")
_LEAST_TYPE_SHARE = 0.4
# By its voltages alone an open phase can pass for a fault to earth, and is far rarer than in training.
_RARITY = {"open_phase": 0.2}
# For these a rule's measurement says more than the model's opinion.
_LEFT_TO_RULES = (NORMAL, UNKNOWN, "interruption", "sag", "swell")
_SLOW_CAUSES = {
    "frequency_drop": "generation_loss",
    "frequency_rise": "load_loss",
    "oscillation": "oscillation",
}


class Answer(NamedTuple):
    name: str
    confidence: float


def answer(proba: Mapping[str, float], novelty: float, least_confidence: float) -> Answer | None:
    """None where it is unsure. A fault counts with all its types, and is `fault` if none stands out."""
    odds = {name: share * _RARITY.get(name, 1) for name, share in proba.items()}
    total = 1 - sum(proba.values()) + sum(odds.values())
    proba = {name: share / total for name, share in odds.items()}
    name = max(proba, key=proba.__getitem__)
    sure = confidence = proba[name]
    if (any_fault := sum(proba.get(one, 0) for one in ("fault", *_FAULT_TYPES))) >= confidence:
        name = max(_FAULT_TYPES, key=lambda one: proba.get(one, 0))
        sure, confidence = any_fault, proba[name]
        if confidence < max(_LEAST_TYPE_SHARE * any_fault, least_confidence, proba["fault"]):
            name, confidence = "fault", min(any_fault, 1.0)
    if sure < max(least_confidence, _LEAST_CONFIDENCE) or novelty > 1 or name in _LEFT_TO_RULES:
        return None
    return Answer(name, confidence)


def without_motor_start(proba: Mapping[str, float]) -> dict[str, float]:
    """For an event whose currents show a fault. Until that is cleared, the two look alike."""
    heir = max(("fault_lll", "fault"), key=proba.__getitem__)
    return {**proba, heir: proba[heir] + proba["motor_start"], "motor_start": 0.0}


def is_slow(conditions: Collection[str]) -> bool:
    return any(condition in _SLOW_CAUSES for condition in conditions)


def explains(name: str, conditions: Collection[str]) -> bool:
    """Whether it is the cause of one of the slow conditions."""
    return any(name == _SLOW_CAUSES.get(condition) for condition in conditions)


def may_replace(name: str, conditions: Collection[str], blackout: bool) -> bool:
    """Whether the name tells an operator more than the rules' class, and does not contradict it."""
    if blackout or any(condition in (*OFF_NOMINAL, *SLOW_CLASSES) for condition in conditions):
        return False
    if name.startswith("fault"):
        return True
    if "interruption" in conditions:
        return False
    if is_slow(conditions):
        return name == "line_trip" or explains(name, conditions)
    return name != "load_change" or set(conditions) <= {"transient"}
