"""Cuts labelled spans out of a recording, exactly as serving would have cut them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gridcls.config.settings import Settings
from gridcls.readers.files.recordings import read_files
from gridcls.records import Capture, Cut, Event
from gridcls.reports.evaluation import match
from gridcls.signals.samples import Block, Floats, Span, stable_id
from gridcls.stream.detect.cleaning import mask_blocks
from gridcls.stream.detect.engine import Engine
from gridcls.stream.detect.parameters import Parameters
from gridcls.stream.detect.segment import is_whole
from gridcls.stream.detect.source import Hop, Source
from gridcls.stream.replay import reports


def cut_spans(
    paths: Sequence[Path], spans: Sequence[Span], settings: Settings, tolerance_ns: int
) -> list[Cut | None]:
    """One for each span: on the onset of the event at its start, or else on its start itself."""
    engine = Engine(settings)
    around: dict[int, list[Block]] = defaultdict(list)
    blocks = _noting(read_files(paths, settings, Counter()), spans, engine.params, around)
    starts = np.sort([span.start_ns for span in spans])
    near: dict[str, tuple[Event, Floats, Capture]] = {}
    for report in reports(engine, blocks):
        for finding in report.findings:
            first, end = np.searchsorted(
                starts, finding.event.start_ns + np.array([-tolerance_ns, tolerance_ns + 1])
            )
            if first < end and finding.capture:
                near[finding.event.id] = finding.event, finding.window, finding.capture
    matched = match(spans, [event for event, _, _ in near.values()], tolerance_ns)
    return [
        Cut(event.id, event.source, *near[event.id][1:])
        if (event := matched.get(index))
        else _at_start(span, around[index], engine.params)
        for index, span in enumerate(spans)
    ]


def _noting(
    blocks: Iterable[Block], spans: Sequence[Span], params: Parameters, around: dict[int, list[Block]]
) -> Iterator[Block]:
    """Passes the blocks on, and keeps the rows around each span, in case no event is found there."""
    reach_ns = params.slots.time_ns(2 * params.window)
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
                rows = order[firsts[place] : ends[place]]
                piece = replace(block, time_ns=block.time_ns[rows], values=block.values[rows])
                around[at_source[block.source][place]].append(piece)
        yield block


def _at_start(span: Span, blocks: list[Block], params: Parameters) -> Cut | None:
    if not blocks:
        return None
    source = Source.named(span.source, params)
    hops: list[Hop] = []
    for block in [*mask_blocks(blocks, params), None]:
        source.push(block, hops, params)
    onset = int(params.slots.of(np.array([span.start_ns]))[0])
    segment = next((hop.segment for hop in hops if hop.segment.first <= onset < hop.segment.end), None)
    if segment is None or not is_whole(window := segment.anchored(onset, segment.end, params.window)):
        return None
    capture = Capture(params.slots.time_ns(segment.first), segment.rows)
    return Cut(stable_id("s", span.source, span.start_ns), span.source, window, capture)
