"""A partition that is taken up from its checkpoint."""

import math

from gridcls.config.load import validate
from gridcls.readers.messages.encoder import encode
from gridcls.signals.samples import Block
from gridcls.stream.detect.engine import Engine
from gridcls.stream.worker.partition import Partition
from tests.grids import RULES_ALONE, Recording, Result, with_sag
from tests.stream.worker.test_bursts import Record

ONE_CHANNEL = RULES_ALONE | {"signal": {"kind": "waveform", "sample_rate_hz": 1920, "channels": ["va"]}}


def test_sources_of_one_channel_that_start_afresh_are_kept_apart():
    recordings = Recording(10, "waveform", source="oak"), with_sag(10, 8, 8.2, kind="waveform")
    blocks = [Block(one.source, one.time_ns, one.values[:, :1]) for one in map(Recording.block, recordings)]

    def read(partition, config, span_s):
        engine, result = Engine(config), Result()
        for second in span_s:
            pieces = [block.rows(recordings[0].at(second, second + 1)) for block in blocks]
            values = [value for piece in pieces for value in encode(piece, config, "arrow")]
            partition.add([Record("in", None, value, 0, 0) for value in values], False, 0.0)
            result.add(Partition.read([partition], math.inf, engine, 0.0)[0].report)
        return result

    before = validate(ONE_CHANNEL)
    after = validate(ONE_CHANNEL | {"sources": {block.source: {"base_voltage": 7967} for block in blocks}})
    first, second = Partition(before, "in/0", 0), Partition(after, "in/0", 0)
    read(first, before, range(4))
    second.restore(first.checkpoint(), 0.0)
    result = read(second, after, range(4, 10))
    assert [(event.source, event.name) for event in result.events] == [("elm", "sag")]
    assert not result.problems
