"""Refuses a message whose rows lie far apart: filling in a hole costs far more than reading a row."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from gridcls.config.settings import Settings
from gridcls.readers.messages.parsed import KafkaRecord, Parsed
from gridcls.signals.samples import SECOND, Ints

MAX_HOLES = 4096
_HOLE_SAMPLES = 4
SMALL_BYTES = 4 * MAX_HOLES  # no shorter message has room for so many times


class SparseCheck:
    """A slow device that sends so many rows at once needs its `sample_rate_hz` under `[sources]`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._rates = {kind: settings.of_kind(kind).signal.sample_rate_hz for kind in settings.kinds}

    def refuse(self, records: Sequence[KafkaRecord], parsed: Parsed) -> None:
        rows: Counter[int] = Counter()
        for block in parsed.blocks:
            rows[block.first_offset] += len(block.time_ns)
        for part in parsed.samples:
            rows.update(part.offsets.tolist())
        if max(rows.values(), default=0) <= MAX_HOLES:
            return
        sizes: Counter[int] = Counter()
        for record in records:  # the lines of one message come apart
            sizes[record.offset] += len(record.value or b"")
        large = {one.offset: one for one in records if sizes[one.offset] > SMALL_BYTES}
        holes = self._holes(parsed, {offset for offset in large if rows[offset] > MAX_HOLES})
        if refused := {offset for offset, count in holes.items() if count > MAX_HOLES}:
            for offset in refused:
                detail = f"its timestamps jump {holes[offset]} times, and the limit is {MAX_HOLES}"
                parsed.refuse(large[offset], "wrong_rate", detail)
            parsed.blocks = [block for block in parsed.blocks if block.first_offset not in refused]
            parsed.samples = [p.take(np.flatnonzero(~np.isin(p.offsets, [*refused]))) for p in parsed.samples]

    def _holes(self, parsed: Parsed, wanted: set[int]) -> dict[int, int]:
        settings, rates, holes = self._settings, self._rates, dict.fromkeys(wanted, 0)
        for block in parsed.blocks:
            if block.first_offset in holes:
                rate_hz = rates[settings.kind_of(block.channels or ()) or settings.signal.kind]
                rate_hz = settings.source(block.source).sample_rate_hz or rate_hz
                steps_ns = np.abs(block.time_ns[1:] - block.time_ns[:-1])
                if _is_hole(steps_ns.max(initial=0), rate_hz):
                    holes[block.first_offset] += int(_is_hole(steps_ns, rate_hz).sum())
        for part in parsed.samples:
            numbers: dict[str, int] = {}
            sources = np.array([numbers.setdefault(name, len(numbers)) for name in part.sources], np.int64)
            order = np.lexsort((sources, part.offsets))
            offsets, same = part.offsets[order], np.diff(sources[order]) == 0
            own_hz = [settings.source(name).sample_rate_hz or min(rates.values()) for name in numbers]
            apart = _is_hole(np.abs(np.diff(part.time_ns[order])), np.array(own_hz)[sources[order][1:]])
            found = offsets[1:][same & (np.diff(offsets) == 0) & apart]
            for offset, count in zip(*np.unique(found, return_counts=True), strict=True):
                if offset in holes:
                    holes[int(offset)] += int(count)
        return holes


def _is_hole(steps_ns: Ints, rate_hz: float | np.ndarray) -> np.ndarray:
    return np.asarray(steps_ns * (rate_hz / SECOND) > _HOLE_SAMPLES + 0.5)
