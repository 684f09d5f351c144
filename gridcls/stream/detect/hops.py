"""Reads one hop of a source on both time scales, and says what to publish."""

import zlib
from functools import partial
from typing import Literal

import msgspec
import numpy as np

from gridcls.records import QuietWindow
from gridcls.signals.blindness import shows_load_alone
from gridcls.signals.hop_summary import HopSummary
from gridcls.signals.readings import Readings
from gridcls.signals.rules import NO_FREQUENCY_PU
from gridcls.signals.samples import stable_id
from gridcls.stream.detect import excerpts
from gridcls.stream.detect.announcement import Announcement
from gridcls.stream.detect.calm import state as calm_state
from gridcls.stream.detect.model_trigger import WindowScore
from gridcls.stream.detect.parameters import Parameters
from gridcls.stream.detect.report import Report
from gridcls.stream.detect.slow.scale import SlowScale
from gridcls.stream.detect.slow.trends import TrendReading
from gridcls.stream.detect.source import Hop
from gridcls.stream.detect.window_scores import WindowScores


class HopReading(msgspec.Struct, gc=False):
    """What is known of a hop without its source's state."""

    readings: Readings  # of its batch
    index: int  # its place in them
    trend: TrendReading | None
    summary: HopSummary | None = None  # not needed on the calm path


def track_hop(hop: Hop, reading: HopReading) -> list[str]:
    """The rules' and the detector's part. Returns the reasons for which it proved some data bad."""
    source, segment, params, summary, hop.tracked = hop.source, hop.segment, hop.params, reading.summary, True
    if source.calm:
        calm_state.unpack(source, params)
    if not segment.begun:
        source.begin(segment, params)
    assert source.tracker and summary
    problems = source.tracker.hop(hop.end, summary, reading.readings, reading.index, params)
    if hop.last:
        source.ended_at = segment.end
    health, voltage, blindness = source.health, source.tracker.voltage, source.blindness
    blindness.unconnected = (
        voltage.dead
        and voltage.never_live
        and (blindness.unconnected or shows_load_alone(reading.readings, reading.index, params.waveform))
    )
    health.de_energised = voltage.dead and not blindness.unconnected
    health.blind_to = blindness.watch(summary, voltage, params.meter.phases, params.hop_s)
    return problems


def finish_hop(
    hop: Hop, trend: TrendReading | None, scores: WindowScores, report: Report
) -> list[Announcement] | None:
    """The rest. Returns what to publish; or None, with nothing done, while a score is missing."""
    source, params, end = hop.source, hop.params, hop.end
    tracker, trigger = source.tracker, source.model_trigger
    assert tracker
    disturbed = not hop.calm and (tracker.lifecycle.events or tracker.voltage.dead)
    clear = hop.whole and not disturbed and end - params.window >= tracker.quiet_since
    fast: list[Announcement] = []
    if clear and trigger.calm and not hop.turn and end >= tracker.stirred_until:
        trigger.skipped += 1
    elif (unseen := _unseen(hop, clear, scores)) is None:
        return None
    elif (kind := _watch_windows(hop, clear, unseen, fast)) and (window := _quiet_window(hop, kind, report)):
        (source.slow.held if params.trend.enabled else report.samples).append(window)
    if trigger.event or (disturbed and tracker.lifecycle.events):
        _report(hop, fast, params)
    source.health.windows += hop.whole
    report.windows += hop.whole
    return _watch_trend(hop, trend, fast, report.samples) if params.trend.enabled else fast


def _unseen(hop: Hop, clear: bool, scores: WindowScores) -> dict[int, WindowScore | None] | None:
    """The scores that the model trigger must now see, by how many hops ago their windows ended."""
    trigger = hop.source.model_trigger
    backs = range(trigger.skipped, -clear, -1)
    if not (backs and scores.watches(hop.params)):
        return {}
    if not (newest := scores.get(hop, backs[-1])):
        return None
    unseen = {
        back: scores.get(hop, back) for back in (backs if trigger.is_stirred_by(newest) else backs[-1:])
    }
    return unseen if all(unseen.values()) else None


def _watch_windows(
    hop: Hop, clear: bool, unseen: dict[int, WindowScore | None], announcements: list[Announcement]
) -> Literal["quiet", "doubt"] | None:
    """Shows the model trigger the windows that it skipped, and the one that ends with this hop.

    Says as what to keep the window before that one, if at all.
    """
    source, params, score = hop.source, hop.params, unseen.pop(0, None)
    tracker, model_trigger = source.tracker, source.model_trigger
    assert tracker
    for back, earlier in unseen.items():
        if event := model_trigger.watch(hop.end - back * params.hop, earlier, params):
            announcements.append(excerpts.announcement(event, hop, params))
    if not clear:
        events = tracker.lifecycle.events
        if ended := model_trigger.disturbed(events[0].onset if events else None):
            announcements.append(excerpts.announcement(ended, hop, params))
        return None
    doubted = model_trigger.doubted
    if event := model_trigger.watch(hop.end, score, params):
        announcements.append(excerpts.announcement(event, hop, params))
        return None
    if hop.end - params.hop - params.window < tracker.quiet_since:
        return None
    return (
        ("doubt" if doubted else "quiet")
        if model_trigger.sample(hop.end, source.health.source, params)
        else None
    )


def _quiet_window(hop: Hop, kind: Literal["quiet", "doubt"], report: Report) -> QuietWindow | None:
    params, name = hop.params, hop.source.health.source
    first, end = hop.end - params.hop - params.window, hop.end - params.hop
    if zlib.crc32(f"{name}@{first}".encode()) >= report.sampled_share * 2**32:
        return None
    window = hop.segment.cut(first, end).copy()
    missing = np.isnan(window)
    if missing.all() or (missing.any(axis=0) & ~missing.all(axis=0)).any():
        return None
    if not params.common_form.is_faithful:
        return None
    window = params.common_form(window[None])[0]
    start_ns = params.slots.time_ns(first)
    end_ns = params.slots.time_ns(end)
    return QuietWindow(
        stable_id("w", name, start_ns), name, start_ns, end_ns, window, kind, params.signal_kind
    )


def _report(hop: Hop, announcements: list[Announcement], params: Parameters) -> None:
    source = hop.source
    assert source.tracker
    # The capture of a long event is copied out, so that its samples need not be kept.
    for disturbance in source.events:
        disturbance.capture_start(hop.end, params)
        if disturbance.needs_samples and hop.end >= disturbance.onset + params.capture_tail:
            disturbance.capture = excerpts.capture(disturbance, hop, params)
    for disturbance in source.tracker.due(hop.end, hop.segment.end if hop.last else None, params):
        announcements.append(excerpts.announcement(disturbance, hop, params))


def _watch_trend(
    hop: Hop, reading: TrendReading | None, fast: list[Announcement], quiet: list[QuietWindow]
) -> list[Announcement]:
    """Reads the hop on the slow time scale. Returns what to publish, given what the fast one has."""
    source = hop.source
    assert source.tracker
    if reading and reading.fresh and hop.params.device.triggered:
        source.slow = SlowScale(held=source.slow.held)  # records stand alone
    slow, params, found = source.slow, hop.params, {}
    if reading and not hop.calm:
        voltage = source.tracker.voltage
        live = voltage.settled or not (voltage.dead or voltage.range_pu()[1] < NO_FREQUENCY_PU)
        found = slow.hop(reading, live, hop.last, params.trend)
    elif reading and reading.looks:
        found = slow.look(reading, True, params.trend)
    if not (found or fast or slow.events.is_busy):
        if slow.held:
            quiet += slow.release(params.slots.time_ns(hop.end), hop.last)
        return fast
    events, name, now_ns = slow.events, source.health.source, params.slots.time_ns(hop.end)
    announcements = [events.join(one, reading, name) for one in fast]
    if reading and found:
        announcements += events.report(found, reading, hop.last, partial(excerpts.excerpt, hop), name, params)
    if events.going:
        source.tracker.quiet_since = max(source.tracker.quiet_since, hop.end)
    quiet += slow.release(now_ns, hop.last)
    events.tidy(now_ns, slow.excursions.current is not None, source.events)
    return announcements
