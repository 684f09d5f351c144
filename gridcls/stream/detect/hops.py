"""Reads one hop of a source on both time scales, and says what to publish."""

from functools import partial

import numpy as np

from gridcls.records import QuietWindow
from gridcls.signals.blindness import shows_load_alone
from gridcls.signals.readings import HopSummary, Readings
from gridcls.signals.rules import NO_FREQUENCY_PU
from gridcls.signals.samples import stable_id
from gridcls.stream.detect import excerpts
from gridcls.stream.detect.announcement import Announcement
from gridcls.stream.detect.model_trigger import WindowScore
from gridcls.stream.detect.parameters import Parameters
from gridcls.stream.detect.slow.scale import SlowScale
from gridcls.stream.detect.slow.trends import TrendReading
from gridcls.stream.detect.source import Hop

# What is known of a hop without its source's state: its summary, its batch's readings with its place in
# them, whether its window is whole, the model's word on that, and what it adds to the trend.
HopReading = tuple[HopSummary, Readings, int, bool, WindowScore | None, TrendReading | None]


def read_hop(hop: Hop, reading: HopReading, quiet: list[QuietWindow]) -> tuple[list[Announcement], list[str]]:
    """Also returns the reasons for which it proved some data bad. Windows that prove `quiet` are added."""
    summary, readings, index, whole, score, trend = reading
    source, segment, params = hop.source, hop.segment, hop.params
    if not segment.begun:
        source.begin(segment, params)
    tracker, slow = source.tracker, params.trend.enabled
    assert tracker  # made by `begin`
    problems = tracker.hop(hop.end, summary, readings, index, params)
    if hop.last:
        source.ended_at = segment.end
    fast: list[Announcement] = []
    if window := _watch_window(hop, whole, score, fast, params):
        (source.slow.held if slow else quiet).append(window)
    if tracker.lifecycle.events or source.model_trigger.event:
        _report(hop, fast, params)
    health, voltage, blindness = source.health, tracker.voltage, source.blindness
    blindness.unconnected = (
        voltage.dead
        and voltage.never_live
        and (blindness.unconnected or shows_load_alone(readings, index, params.waveform))
    )
    health.windows += whole
    health.de_energised = voltage.dead and not blindness.unconnected
    health.blind_to = blindness.watch(summary, voltage, params.meter.phases, params.hop_s)
    return _watch_trend(hop, trend, fast, quiet) if slow else fast, problems


def _watch_window(
    hop: Hop,
    whole: bool,
    score: WindowScore | None,
    announcements: list[Announcement],
    params: Parameters,
) -> QuietWindow | None:
    """Shows the model trigger the window that ends with this hop."""
    source = hop.source
    tracker, model_trigger, first = source.tracker, source.model_trigger, hop.end - params.window
    assert tracker  # made by `begin`
    events = tracker.lifecycle.events
    if not whole or events or tracker.voltage.dead or first < tracker.quiet_since:
        onset = events[0].onset if events else None
        if ended := model_trigger.disturbed(onset):
            announcements.append(excerpts.announcement(ended, hop, params))
        return None
    if event := model_trigger.watch(hop.end, score, params):
        announcements.append(excerpts.announcement(event, hop, params))
        return None
    first, end = first - params.hop, hop.end - params.hop
    name = source.health.source
    if first < tracker.quiet_since or not (kind := model_trigger.sample(end, score, name, params)):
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
    slow, voltage, params = source.slow, source.tracker.voltage, hop.params
    live = voltage.settled or not (voltage.dead or voltage.range_pu()[1] < NO_FREQUENCY_PU)
    found = slow.hop(reading, live, hop.last, params.trend) if reading else {}
    if not (found or fast or slow.held or slow.events.is_busy):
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
