"""Data frames that are held as bytes, and their decoding: all streams of one layout together."""

import msgspec

from gridcls.readers.c37118.configuration import Configuration
from gridcls.readers.c37118.sources import SourceLayout
from gridcls.signals.samples import Block
from gridcls.wire import Checkpointed


class HeldFrames(Checkpointed):
    frames: bytearray
    first_offset: int
    last_offset: int
    hop: int = 0


class Described(msgspec.Struct, eq=False):
    """A stream under one configuration."""

    configuration: Configuration
    layout: SourceLayout
    stations: list[str]
    sources: list[str]
    hop_frames: int


Ready = dict[Described, HeldFrames]


def decoded(ready: Ready, origin: str) -> list[Block]:
    """In the order of `ready`, so that a source's rows keep theirs across a change of configuration."""
    alike: dict[str, list[Described]] = {}
    for described in ready:
        alike.setdefault(described.layout.key, []).append(described)
    blocks: dict[Described, list[Block]] = {}
    for group in alike.values():
        all_times, all_values = group[0].layout.decode(b"".join([ready[one].frames for one in group]))
        end = 0
        for one in group:
            held, rate_hz = ready[one], one.configuration.rate_hz
            rows = slice(end, end := end + len(held.frames) // one.configuration.data_bytes)
            time_ns, place = all_times[rows], (origin, held.first_offset, held.last_offset)
            blocks[one] = [
                Block(name, time_ns, values[rows], *place, form.channels, rate_hz, form.nominal_hz, False)
                for name, form, values in zip(one.sources, one.layout.sources, all_values, strict=True)
            ]
    return [block for described in ready for block in blocks[described]]
