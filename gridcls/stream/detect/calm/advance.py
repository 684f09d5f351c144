"""Moves many calm sources on by a hop, and says for which of them that was all that the hop would do.

Each step repeats, to the last bit, the calm branch of the method that it names. A test holds them equal.
The state is changed in place, and means nothing for a source that proves not to be calm.
"""

from collections.abc import Container, Sequence

import numpy as np
from numpy.typing import NDArray

from gridcls.signals import angle_jumps, change_detector, reference_voltage, transients
from gridcls.signals.hop_summary import HopSummaries
from gridcls.signals.readings import FREQUENCY_LAG_S
from gridcls.signals.rules import NO_FREQUENCY_PU
from gridcls.signals.slow import excursions
from gridcls.stream.detect.calm import state as calm_state
from gridcls.stream.detect.calm.state import CalmState
from gridcls.stream.detect.parameters import Parameters
from gridcls.stream.detect.slow.trends import TrendReading
from gridcls.stream.detect.source import Hop

Flags = NDArray[np.bool_]


def track_calm(
    hops: Sequence[Hop],
    summaries: HopSummaries,
    trends: Sequence[TrendReading | None],
    params: Parameters,
    waiting: Container[int],
) -> None:
    """Marks those that are calm. Each is of another source. `waiting` has the ids of sources to pass over."""
    rows = [
        b"" if hop.last or id(hop.source) in waiting else hop.source.calm or calm_state.pack(hop)
        for hop in hops
    ]
    if not all(rows):
        if not (places := [place for place, row in enumerate(rows) if row]):
            return
        hops, rows, trends = (
            [hops[at] for at in places],
            [rows[at] for at in places],
            [trends[at] for at in places],
        )
        summaries = summaries.of(np.array(places))
    state, matrix = calm_state.stacked(rows, params)
    hop = HopSummaries(*(np.array(column.T, np.float64, order="C") for column in summaries))
    ticks = [(place, trend.levels[0]) for place, trend in enumerate(trends) if trend and trend.levels]
    with np.errstate(all="ignore"):
        calm = _waveform(state, hop, params) if params.waveform else np.ones(len(rows), bool)
        calm &= _within_limits(state, hop, params) & _follow(state, hop, params) & _learn(state, hop, params)
        if ticks:
            ticking, levels = map(np.array, zip(*ticks, strict=True))
            calm[ticking] &= _tick(state, ticking, levels, params)
    packed, size = matrix.T.tobytes(), len(rows[0])
    for place in np.flatnonzero(calm).tolist():
        own = hops[place]
        own.source.calm, own.tracked, own.calm = packed[place * size : (place + 1) * size], True, True


def _waveform(state: CalmState, hop: HopSummaries, params: Parameters) -> Flags:
    """`Tracker._waveform_frequency` and `Transients.suspects`."""
    limits, pus, recent = params.settings.rules, state.level / state.sliding, state.frequencies
    calm = (pus.max(0) >= NO_FREQUENCY_PU) & (pus.min(0) >= limits.frequency_block_pu)
    calm &= hop.frequency == hop.frequency
    recent[:-1], recent[-1], count = recent[1:], hop.frequency, len(recent) // 2
    ordered = np.sort(recent.reshape(2, count, -1), axis=1)
    before, now = (ordered[:, (count - 1) // 2] + ordered[:, count // 2]) / 2
    hop.worst_frequency[:], hop.worst_rocof[:] = abs(now), abs((now - before) / (count * params.hop_s))
    hop.steps[-1] = hop.worst_rocof * FREQUENCY_LAG_S

    smallest = np.array([[limits.transient_pu], [transients.CURRENT_FACTOR * limits.transient_pu]])
    hops, usual, rough = state.irregular[0], state.irregular[1:3], state.irregular[3]
    irregular = (hop.irregularity > smallest / 2).any(0)
    hops[:] = (hops + 1) * irregular
    if irregular.any():
        rough[(hop.irregularity > smallest).any(0)] = 1
        sizes = np.where(hop.irregularity == hop.irregularity, hop.irregularity, 0)
        unusual = (hops <= transients.YOUNG_HOPS) | (sizes > transients.UNUSUAL * usual).any(0)
        np.add(usual, (sizes - usual) * (1 / transients.YOUNG_HOPS), out=usual, where=irregular)
        calm &= ~(irregular & unusual)
    return np.asarray(calm)


def _within_limits(state: CalmState, hop: HopSummaries, params: Parameters) -> Flags:
    """`Tracker._calm`, with what would keep `AngleJumps` or `Blindness` busy."""
    limits = params.settings.rules
    low, high = np.maximum(state.sliding, state.long_term), np.minimum(state.sliding, state.long_term)
    inside = ((hop.lowest >= limits.sag_pu * low) & (hop.highest <= limits.swell_pu * high)).all(0)
    passed = (hop.worst_frequency > limits.frequency_hz) | (hop.worst_rocof > limits.rocof_hz_per_s)
    passed |= (hop.steps > state.limits).any(0) | (hop.angle_step > angle_jumps.SMALLEST_STEP_DEGREES)
    return np.asarray(
        inside & ~passed & (hop.switched == 0) & ((hop.frequency == hop.frequency) == state.flags[1])
    )


def _follow(state: CalmState, hop: HopSummaries, params: Parameters) -> Flags:
    """`Voltage.follow` and `Reference.slide`, and the levels that `Tracker.hop` keeps."""
    hop_s, learned, sliding, long_term = params.hop_s, state.flags[0] > 0, state.sliding, state.long_term
    near = ((hop.lowest > 0.5 * sliding) & (hop.mean < 1.2 * sliding)).all(0)
    state.level[:] = hop.mean
    np.copyto(state.latest[0], hop.current, where=learned)
    np.copyto(state.latest[1], hop.frequency, where=hop.frequency == hop.frequency)
    state.reference_hops[:] += learned
    state.age_s[:] += hop_s * learned
    share = np.maximum(1 / state.reference_hops, min(1.0, hop_s / reference_voltage.SLIDING_S))
    np.add(sliding, (hop.mean - sliding) * share, out=sliding, where=learned)
    share = hop_s / (reference_voltage.LONG_TERM_S + hop_s)
    np.add(long_term, (hop.mean - long_term) * share, out=long_term, where=learned)
    np.copyto(long_term, sliding, where=learned & (state.age_s <= reference_voltage.YOUNG_S))
    return np.asarray(near)


def _learn(state: CalmState, hop: HopSummaries, params: Parameters) -> Flags:
    """`Changes.learn`."""
    settings, slowest = params.settings.detector, min(1.0, params.hop_s / change_detector.NOISE_TIME_S)
    usual, noise, hops, seen = state.usual, state.noise, state.step_hops, hop.steps == hop.steps
    levels = np.array([hop.mean.max(0), hop.current])
    np.add(
        usual, (levels - usual) * np.maximum(1 / (hops[:2] + 1), slowest), out=usual, where=levels == levels
    )
    hops += seen
    factor, floors = settings.noise_factor, np.full_like(noise, settings.frequency_step_hz)
    floors[:2] = usual * [[settings.voltage_step], [settings.current_step]]
    began_disturbed = (hops <= change_detector.YOUNG_HOPS) & (
        noise > np.maximum(hop.steps * factor, floors / factor)
    )
    calm = ~(began_disturbed | (hop.steps > factor * noise)).any(0)
    np.add(noise, (hop.steps - noise) * np.maximum(1 / hops, slowest), out=noise, where=seen)
    if settings.enabled:
        warm = hops >= np.array(params.warm_up_hops)[:, None]
        np.maximum(factor * noise, floors, out=state.limits, where=seen & warm)
    return np.asarray(calm)


def _tick(
    state: CalmState, places: NDArray[np.intp], level: NDArray[np.float64], params: Parameters
) -> Flags:
    """`Excursions.tick`, for the sources at these places."""
    ticks, wander = params.trend.ticks, state.wander[:, places]
    levels = state.ticks[:, places] = np.concatenate([state.ticks[1:, places], level[None]])
    earlier, variances = levels[-1 - ticks.short], wander[:2]
    changes = earlier - levels[[ticks.short, 0]]
    known = (changes == changes).all(0)
    wander[2] += known
    wander[3] -= ticks.tick_s
    share = np.maximum(1 / wander[2], ticks.tick_s / excursions.MEMORY_S)
    rise = np.minimum(changes * changes - variances, excursions.most_rise(variances))
    np.add(variances, share * rise, out=variances, where=known)
    state.wander[:, places] = wander
    change = level - np.where(earlier == earlier, earlier, levels[-2 - ticks.short])
    return np.asarray(~excursions.is_suspect(change, variances[0]))
