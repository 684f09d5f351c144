"""The base models' part in the engine. They only name events, so a calm stream never runs them."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from gridcls.config.settings import Settings
from gridcls.model.base.answers import BASE_ID, answer, explains, is_slow, may_replace, without_motor_start
from gridcls.records import Event, Guess
from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal
from gridcls.signals.windows import is_whole
from gridcls.stream.detect.announcement import Announcement
from gridcls.stream.detect.disturbance import Disturbance
from gridcls.stream.detect.parameters import Parameters

_BATCH_VALUES = 2**19
_LONGEST_FAULT_S = 0.5  # a voltage that is gone for longer is an outage, whatever caused it
_SLOW_WINDOW_S = 45.0
_AS_LINES = {"va": "vab", "vb": "vbc", "vc": "vca"}


def ask_base_models(announcements: list[Announcement]) -> None:
    """An event's window is judged when it is first announced, and its trend when it first proves slow."""
    fast, slow = list[tuple[Disturbance, Signal, Floats]](), list[tuple[Disturbance, Signal, Floats]]()
    for disturbance, event, capture, first, params in announcements:
        if not params.grid:
            continue
        if first:
            disturbance.model = disturbance.model or BASE_ID
            unnamed = not (disturbance.model_class or disturbance.called_normal)
            if unnamed and params.common_form.is_faithful and disturbance.window is not None:
                fast.append((disturbance, _window_signal(params), disturbance.window))
        if is_slow(event.conditions) and not disturbance.trend_judged:
            disturbance.trend_judged = True
            if capture and capture.signal:
                trend = capture.values[: round(_SLOW_WINDOW_S * capture.signal.sample_rate_hz)]
                slow.append((disturbance, capture.signal, trend))
    for disturbance, guess in _guesses(fast):
        disturbance.base_guess = guess
    for disturbance, guess in _guesses(slow):
        disturbance.trend_guess = guess


def name_by_base(event: Event, disturbance: Disturbance, params: Parameters, settings: Settings) -> None:
    """Leaves the event as the rules have it where the base model is unsure, or would say less than they."""
    dead_s = event.measures.get("duration_s", 0) * ("interruption" in event.conditions)
    # A relay's record of a fault goes on after its breaker has opened.
    blackout = dead_s > _LONGEST_FAULT_S and not params.device.triggered
    of_window = disturbance.base_guess
    if of_window and "fault_current" in event.measures:
        of_window = replace(of_window, proba=without_motor_start(of_window.proba))
    fast, slow = (
        guess and answer(guess.proba, guess.novelty, settings.events.name_confidence)
        for guess in (of_window, disturbance.trend_guess)
    )
    # The trend shows a loss or an oscillation best, but is too coarse to show a fault.
    if slow and (not explains(slow.name, event.conditions) or (fast and fast.name.startswith("fault"))):
        slow = None
    for said, guess in (slow, disturbance.trend_guess), (fast, disturbance.base_guess):
        if said and may_replace(said.name, event.conditions, blackout):
            event.name, event.confidence, event.decided_by = said.name, said.confidence, "model"
            event.guess = event.guess or guess
            event.trace["named_by"] = BASE_ID
            return


def _guesses(asked: list[tuple[Disturbance, Signal, Floats]]) -> list[tuple[Disturbance, Guess]]:
    alike = defaultdict[tuple[Signal, int], list[tuple[Disturbance, Floats]]](list)
    for disturbance, signal, window in asked:
        if is_whole(window):
            alike[signal, len(window)].append((disturbance, window))
    guesses = []
    for (signal, samples), group in alike.items():
        # A recording without events need not wait for these imports.
        from gridcls.model.base.inputs import can_read
        from gridcls.model.base.pretrained import shipped

        if not can_read(signal, samples):
            continue
        model, size = shipped(signal.kind), max(1, _BATCH_VALUES // group[0][1].size)
        experts = model.recipe.expert_names
        for first in range(0, len(group), size):
            disturbances, windows = zip(*group[first : first + size], strict=True)
            found = model.assess(model.steps(np.array(windows), signal))
            guesses += [
                (one, Guess.of(found, at, model.classes, experts)) for at, one in enumerate(disturbances)
            ]
    return guesses


def _window_signal(params: Parameters) -> Signal:
    """The common form, with its voltages named for what this source put in their place."""
    common, own = Signal.of(params.expected.kinds[params.device.kind]), params.signal
    for names in _AS_LINES, {line: phase for phase, line in _AS_LINES.items()}:
        if not own.columns(*names) and own.columns(*names.values()) and not common.columns(*names.values()):
            return replace(common, channels=[names.get(name, name) for name in common.channels])
    return common
