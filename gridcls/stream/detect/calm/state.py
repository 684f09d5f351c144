"""All that a calm hop changes in a source's tracker and slow scale, as one row of numbers.

While a source has that row, those attributes are out of date. `unpack` puts them right.
"""

import math
from array import array
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np

from gridcls.signals.rules import frequency_hops
from gridcls.stream.detect.parameters import Parameters
from gridcls.stream.detect.source import Hop, Source


class CalmState(NamedTuple):
    """Of one source, each is a list. Of B sources, each is an array (its length, B)."""

    # For each phase
    level: Any
    sliding: Any
    long_term: Any
    reference_hops: Any
    age_s: Any
    # For each kind of step
    noise: Any
    step_hops: Any
    limits: Any
    # Single numbers, together
    flags: Any  # whether its references are learned, and whether it has a frequency
    usual: Any  # the detector's voltage and current
    latest: Any  # current and frequency
    # Of frequency on the slow scale
    ticks: Any
    wander: Any  # the short and long variance, the ticks learned, and the time left to recover
    # Of a waveform alone
    frequencies: Any
    irregular: Any  # the hops for which it has been, how much in voltage and current, and whether it is rough


@lru_cache(maxsize=256)
def _spans(params: Parameters) -> list[slice]:
    phases, ticks, waveform = len(params.meter.phases), params.trend.ticks, params.waveform
    lengths = [*[phases] * 5, 3, 3, 3, 2, 2, 2, ticks.short + ticks.long + 1, 4]
    edges = [0, *accumulate([*lengths, 2 * frequency_hops(params.hop_s) * waveform, 4 * waveform])]
    return list(map(slice, edges, edges[1:]))


def is_possible(params: Parameters) -> bool:
    """Whether this sort of device has a calm path: it has a voltage, and at most one tick in a hop."""
    trend = params.trend
    return bool(params.meter.phases) and trend.enabled and trend.decimator.points <= trend.ticks.points


def pack(hop: Hop) -> bytes:
    """Its source's row; or none, if anything is under way or still being learned before this hop."""
    source, params = hop.source, hop.params
    tracker, excursions, blindness = source.tracker, source.slow.excursions, source.blindness
    if not (tracker and hop.segment.begun and tracker.is_at_rest(hop.end, params)):
        return b""
    voltage, changes, transients = tracker.voltage, tracker.changes, tracker.transients
    references, frequency = voltage.references, tracker.frequency
    if (
        excursions.current
        or not excursions.levels
        or blindness.unseen_s
        or source.health.blind_to
        or changes.hops[0] < params.warm_up_hops[0]
        or (params.waveform and frequency.healthy_hops < 2 * frequency_hops(params.hop_s))
    ):
        return b""
    own = references.phases
    if not (references.fixed or all(not one.plateau_s and math.isnan(one.steady) for one in own)):
        return b""
    state = CalmState(
        [phase.level for phase in voltage.phases],
        [one.sliding for one in own],
        [one.long_term for one in own],
        [one.hops for one in own],
        [one.age_s for one in own],
        changes.noise,
        changes.hops,
        changes.limits,
        [not references.fixed, blindness.had_frequency],
        [changes.voltage, changes.current],
        [references.current, tracker.off_hz],
        excursions.levels,
        [excursions.short_variance, excursions.long_variance, excursions.learned, excursions.recovering_s],
        frequency.hops if params.waveform else [],
        [transients.hops, *transients.usual, transients.rough] if params.waveform else [],
    )
    return array("d", list(chain(*state))).tobytes()


def unpack(source: Source, params: Parameters) -> None:
    """Takes it off the calm path. `params` are those of the hops that it has been reading."""
    numbers, source.calm = array("d", source.calm).tolist(), b""
    state, tracker, excursions = (
        CalmState(*map(numbers.__getitem__, _spans(params))),
        source.tracker,
        source.slow.excursions,
    )
    assert tracker
    voltage, changes, transients = tracker.voltage, tracker.changes, tracker.transients
    for at, (phase, own) in enumerate(zip(voltage.phases, voltage.references.phases, strict=True)):
        phase.level, own.sliding, own.long_term = state.level[at], state.sliding[at], state.long_term[at]
        own.hops, own.age_s = int(state.reference_hops[at]), state.age_s[at]
    changes.noise, changes.hops, changes.limits = state.noise, list(map(int, state.step_hops)), state.limits
    changes.voltage, changes.current = state.usual
    voltage.references.current, tracker.off_hz = state.latest
    excursions.short_variance, excursions.long_variance, learned, excursions.recovering_s = state.wander
    excursions.levels, excursions.learned = state.ticks, int(learned)
    if params.waveform:
        hops, volts, amperes, rough = state.irregular
        transients.hops, transients.usual, transients.rough = int(hops), (volts, amperes), bool(rough)
        tracker.frequency.hops = state.frequencies


def stacked(rows: list[bytes], params: Parameters) -> tuple[CalmState, Any]:
    """Many sources' rows as views of one array, which is returned too."""
    matrix = np.frombuffer(b"".join(rows)).reshape(len(rows), -1).T.copy()
    return CalmState(*map(matrix.__getitem__, _spans(params))), matrix
