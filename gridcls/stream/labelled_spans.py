"""Cuts labelled spans out of a recording, exactly as serving would have cut them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from gridcls.config.model import Model
from gridcls.config.roles import Kind
from gridcls.config.settings import Settings
from gridcls.readers.files.recordings import read_files
from gridcls.records import Capture, Cut, Event
from gridcls.reports.evaluation import match
from gridcls.signals.samples import SECOND, Block, Floats, Span, stable_id
from gridcls.signals.windows import is_whole
from gridcls.stream.detect.engine import Engine
from gridcls.stream.detect.parameters import Parameters
from gridcls.stream.replay import reports


def cut_spans(
    paths: Sequence[Path], spans: Sequence[Span], settings: Settings, tolerance_ns: int
) -> list[Cut | None]:
    """One for each span: on the onset of the event at its start, or else on its start itself."""
    engine = Engine(settings.model_copy(update={"model": Model(base=False)}))  # names are not needed
    around: dict[int, list[Block]] = defaultdict(list)
    blocks = _noting(read_files(paths, settings, Counter()), spans, engine.params, around)
    starts = np.sort([span.start_ns for span in spans])
    near: dict[str, tuple[Event, Floats, Capture, Kind | None]] = {}
    for report in reports(engine, blocks):
        for finding in report.findings:
            first, end = np.searchsorted(
                starts, finding.event.start_ns + np.array([-tolerance_ns, tolerance_ns + 1])
            )
            if first < end and finding.capture:
                near[finding.event.id] = finding.event, finding.window, finding.capture, finding.signal_kind
    matched = match(spans, [event for event, *_ in near.values()], tolerance_ns)
    return [
        Cut(event.id, event.source, *near[event.id][1:])
        if (event := matched.get(index))
        else _at_start(span, around[index], engine)
        for index, span in enumerate(spans)
    ]


def _noting(
    blocks: Iterable[Block], spans: Sequence[Span], params: Parameters, around: dict[int, list[Block]]
) -> Iterator[Block]:
    """Passes the blocks on, and keeps the rows around each span, in case no event is found there."""
    reach_ns = round(2 * max(kind.window_s for kind in params.expected.kinds.values()) * SECOND)
    at_source: dict[str, list[int]] = defaultdict(list)
    for index, span in enumerate(spans):
        at_source[span.source].append(index)
    starts = {
        source: np.array([spans[index].start_ns for index in indices])
        for source, indices in at_source.items()
    }
    for block in blocks:
        if block.source in starts:
            order = np.argsort(block.time_ns, kind="stable")
            firsts, ends = (
                np.searchsorted(block.time_ns[order], starts[block.source] + side)
                for side in (-reach_ns, reach_ns)
            )
            for place in np.flatnonzero(firsts < ends).tolist():
                piece = block.rows(order[firsts[place] : ends[place]])
                around[at_source[block.source][place]].append(piece)
        yield block


def _at_start(span: Span, blocks: list[Block], engine: Engine) -> Cut | None:
    for hop in engine.hops(blocks):
        segment, params = hop.segment, hop.params
        onset = int(params.slots.of(np.array([span.start_ns]))[0])
        if not (hop.last and segment.first <= onset < segment.end):
            continue
        if not is_whole(window := segment.anchored(onset, segment.end, params.window)):
            return None
        first, end = (
            max(segment.first, onset - 2 * params.window),
            min(segment.end, onset + 2 * params.window),
        )
        capture = Capture(params.slots.time_ns(first), segment.cut(first, end), params.capture_signal)
        item = stable_id("s", span.source, span.start_ns)
        return Cut(item, span.source, params.common_form(window[None])[0], capture, params.signal_kind)
    return None
