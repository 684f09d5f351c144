"""Refuses a message whose rows lie far apart: filling in a hole costs far more than reading a row."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from gridcls.readers.messages.parsed import KafkaRecord, Parsed
from gridcls.signals.sample_grid import Slots
from gridcls.signals.samples import Ints

MAX_HOLES = 4096
_HOLE_SAMPLES = 4
SMALL_BYTES = 4 * MAX_HOLES  # no shorter message has room for so many times


def refuse_sparse(records: Sequence[KafkaRecord], parsed: Parsed, slots: Slots) -> None:
    sizes: Counter[int] = Counter()
    for record in records:  # the lines of one message come apart
        sizes[record.offset] += len(record.value or b"")
    large = {record.offset: record for record in records if sizes[record.offset] > SMALL_BYTES}
    if not large:
        return
    holes = dict.fromkeys(large, 0)
    for block in parsed.blocks:
        if block.first_offset in holes:
            holes[block.first_offset] += int(_is_hole(block.time_ns, slots).sum())
    for part in parsed.samples:
        numbers: dict[str, int] = {}
        sources = np.array([numbers.setdefault(name, len(numbers)) for name in part.sources], np.int64)
        order = np.lexsort((sources, part.offsets))
        offsets, same = part.offsets[order], np.diff(sources[order]) == 0
        found = offsets[1:][same & (np.diff(offsets) == 0) & _is_hole(part.time_ns[order], slots)]
        for offset, count in zip(*np.unique(found, return_counts=True), strict=True):
            if offset in holes:
                holes[int(offset)] += int(count)
    if refused := {offset for offset, count in holes.items() if count > MAX_HOLES}:
        for offset in refused:
            detail = f"its timestamps jump {holes[offset]} times, and the limit is {MAX_HOLES}"
            parsed.refuse(large[offset], "wrong_rate", detail)
        parsed.blocks = [block for block in parsed.blocks if block.first_offset not in refused]
        parsed.samples = [p.take(np.flatnonzero(~np.isin(p.offsets, [*refused]))) for p in parsed.samples]


def _is_hole(time_ns: Ints, slots: Slots) -> np.ndarray:
    """For each step. Even steps, however long, are a slow device's."""
    steps = np.abs(np.diff(time_ns))
    shortest = steps[steps > 0].min(initial=slots.time_ns(1))
    uneven = np.abs(np.diff(steps, prepend=steps[:1])) > steps // 4
    return np.asarray((steps // _HOLE_SAMPLES > shortest) & uneven)
