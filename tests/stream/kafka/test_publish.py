import time

import numpy as np

from gridcls.stream.kafka.publish import in_time_order, paced
from tests.grids import Recording, rows, seconds


def test_sources_side_by_side_are_interleaved_and_each_keeps_its_order():
    ash, elm = (Recording(3, source=name).block() for name in ("ash", "elm"))
    elm = rows(elm, np.r_[30:90, 0:30])  # its clock steps back
    pieces = [(piece.source, seconds(piece.time_ns[0])) for piece in in_time_order([ash, elm], 1.0)]
    assert pieces == [("ash", 0), ("ash", 1), ("elm", 1), ("ash", 2), ("elm", 2), ("elm", 0)]


def test_pacing_follows_the_data_and_skips_gaps(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(time, "sleep", lambda wait_s: clock.append(clock.pop() + wait_s))
    block = rows(Recording(600).block(), np.r_[0:60, 9000:9030])
    assert [round(clock[0], 1) for _ in paced(in_time_order([block], 1.0), 2.0)] == [1.0, 2.0, 2.9]
