"""Reads the hops of one call in rounds: the first hop of each source, then the second, and so on.

So a round's calm hops are tracked together, and the sources that need a score wait to share a batch.
"""

from collections import Counter, deque
from collections.abc import Container, Iterator
from functools import partial
from itertools import count, groupby, islice, repeat

import numpy as np

from gridcls.stream.detect.announcement import Announcement
from gridcls.stream.detect.calm import state as calm_state
from gridcls.stream.detect.calm.advance import track_calm
from gridcls.stream.detect.hops import HopReading, finish_hop, track_hop
from gridcls.stream.detect.parameters import Parameters, by_device
from gridcls.stream.detect.report import Report
from gridcls.stream.detect.source import Hop
from gridcls.stream.detect.window_scores import WindowScores

# In a smaller round, arrays cost more than they save.
FEWEST_CALM_HOPS = 10
# A source that needs one window scored often needs the next ones, and they cost less than another call.
_SCORED_AHEAD = 8


def read_hops(hops: list[Hop], reports: list[Report], scores: WindowScores) -> dict[int, list[Announcement]]:
    """Each hop's results go to its report. Returns what to publish, by the place of its hop."""
    announced: dict[int, list[Announcement]] = {}

    def read(place: int, reading: HopReading) -> bool:
        hop, report = hops[place], reports[place]
        if not hop.tracked and (problems := track_hop(hop, reading)):
            report.count(Counter(problems), hop.source)
        if (own := finish_hop(hop, reading.trend, scores, report)) is None:
            return False
        if own:
            announced[place] = own
        return True

    waiting: dict[int, deque[tuple[int, HopReading]]] = {}
    order = _in_rounds(hops)
    measure = partial(_measure, waiting=waiting)
    measured = by_device([(hops[place].params, (number, hops[place])) for number, place in order], measure)
    for (_, place), reading in zip(order, measured, strict=True):
        if (source := id(hops[place].source)) in waiting or not read(place, reading):
            waiting.setdefault(source, deque()).append((place, reading))
    queues = list(waiting.values())
    while queues:
        scores.score(hops[place] for queue in queues for place, _ in islice(queue, 1, _SCORED_AHEAD))
        for queue in queues:
            while queue and read(*queue[0]):
                queue.popleft()
        queues = [queue for queue in queues if queue]
    return announced


def _in_rounds(hops: list[Hop]) -> list[tuple[int, int]]:
    """Each hop's round and place, in the order of reading."""
    rounds: dict[int, int] = {}
    order = []
    for place, hop in enumerate(hops):
        number = rounds[id(hop.source)] = rounds.get(id(hop.source), 0) + 1
        order.append((number, place))
    return sorted(order)


def _measure(own: list[tuple[int, Hop]], params: Parameters, waiting: Container[int]) -> Iterator[HopReading]:
    """Of one sort of device. A round is tracked only when it is asked for, so after the one before."""
    length = params.meter.length
    fewest = FEWEST_CALM_HOPS if calm_state.is_possible(params) else len(own) + 1
    for first in range(0, len(own), params.batch):
        rounds, hops = zip(*own[first : first + params.batch], strict=True)
        recent = np.array([hop.segment.cut(hop.end - length, hop.end) for hop in hops])
        readings = params.meter.read(recent)
        trends = params.trend.read([(hop.trend, hop.end) for hop in hops], recent, readings)
        results = list(map(HopReading, repeat(readings), count(), trends))
        summaries, start = readings.summaries(), 0
        # Each large round by itself, and the small ones together.
        for is_large, sizes in groupby(Counter(rounds).values(), lambda size: size >= fewest):
            for size in list(sizes) if is_large else [sum(sizes)]:
                span, start = slice(start, start + size), start + size
                if is_large:
                    track_calm(hops[span], summaries.of(span), trends[span], params, waiting)
                if rest := [at for at in range(span.start, start) if not hops[at].calm]:
                    for at, summary in zip(rest, summaries.of(np.array(rest)).each(), strict=True):
                        results[at].summary = summary
                yield from results[span]
