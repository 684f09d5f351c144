"""Cuts from a source's samples what goes out with an event: its window, its capture and its trace."""

from typing import Any

from gridcls.records import Capture
from gridcls.signals.windows import anchored
from gridcls.stream.detect.announcement import Announcement
from gridcls.stream.detect.disturbance import Disturbance, Stage
from gridcls.stream.detect.parameters import Parameters
from gridcls.stream.detect.source import Hop


def announcement(disturbance: Disturbance, hop: Hop, params: Parameters) -> Announcement:
    first = disturbance.published is None
    if first and hop.source.slow.events.covers(params.slots.time_ns(disturbance.start)):
        disturbance.overlaps = True
    if disturbance.window is None:
        window = hop.segment.anchored(disturbance.onset, hop.end, params.window)
        disturbance.window = params.common_form(window[None])[0]
    samples = capture(disturbance, hop, params) if disturbance.needs_samples else disturbance.capture
    # It may stand for weeks, in every checkpoint.
    if disturbance.stage is Stage.STANDING and disturbance.state != "open":
        disturbance.capture, disturbance.capture_sent = None, True
    return Announcement(
        disturbance, disturbance.publish(hop.source.health.source, params), samples, first, params
    )


def capture(disturbance: Disturbance, hop: Hop, params: Parameters) -> Capture:
    segment = hop.segment
    first = max(segment.first, disturbance.capture_start(hop.end, params))
    end = max(first + 1, min(segment.end, hop.end, disturbance.onset + params.capture_tail))
    disturbance.trace = _trace(disturbance, first, end, hop)
    return Capture(params.slots.time_ns(first), segment.cut(first, end).copy(), params.capture_signal)


def excerpt(hop: Hop, onset: int) -> Disturbance:
    """For a slow event, whose window lies as near to its onset as the samples that are kept allow."""
    params, segment = hop.params, hop.segment
    first, end = max(segment.first, hop.end - params.history), min(segment.end, hop.end)
    window = anchored(segment.cut(first, end), onset - first, params.window)
    disturbance = Disturbance.at(onset, len(params.meter.step_names))
    disturbance.window = params.common_form(window[None])[0]
    disturbance.overlaps = any(event.published for event in hop.source.events)
    disturbance.trace = _trace(disturbance, first, end, hop)
    return disturbance


def _trace(disturbance: Disturbance, first: int, end: int, hop: Hop) -> dict[str, Any]:
    source, params = hop.source, hop.params
    start_ns, end_ns = params.slots.time_ns(first), params.slots.time_ns(end)
    marks = [mark for mark in source.marks if mark[1] >= start_ns and mark[0] < end_ns]
    trace: dict[str, Any] = {"config": params.config_id}
    if disturbance.overlaps or disturbance.onset < source.repeats_until:
        trace["overlaps"] = True
    if marks:
        origin = marks[-1][2]
        offsets = [offset for mark in marks if mark[2] == origin for offset in mark[3:]]
        trace |= {"origin": origin, "first_offset": min(offsets), "last_offset": max(offsets)}
    return trace
