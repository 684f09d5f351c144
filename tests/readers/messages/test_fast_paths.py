"""The faster ways to read a message give what the general ones give, for bad messages too."""

import json
import math
import struct

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridcls.readers.messages import arrow_format, json_rows
from gridcls.readers.messages.arrow_layout import Layout
from gridcls.readers.messages.decoder import Decoder
from tests.readers.samples import arrow, messages, settings, spelt, stamps

TIMES = stamps(3).tolist()


def outcome(records, config):
    decoder = Decoder(config)
    decoded = decoder.decode(records, "pmus/0")
    rows = [
        (block.source, block.channels, block.rate_hz, block.time_ns.tolist(), str(block.values.tolist()))
        for block in decoded.blocks + decoder.pending()
    ]
    return rows, [(failure.offset, failure.reason) for failure in decoded.failures]


NUMBER = st.sampled_from([1, 59.98, None, math.nan, "7"])
CELL = NUMBER | st.lists(NUMBER, min_size=3, max_size=3)
TIME = st.sampled_from([TIMES[0], TIMES[1] / 1e9, spelt(TIMES[2]), None, math.nan, -5])


def objects(cell, time):
    optional = {
        "source": st.sampled_from(["ELM", "NaNaimo", 'a "NaN', 7, None, math.nan]),
        "time": time,
        "freq": cell,
        "ia_mag": cell,
        "sample_rate_hz": st.sampled_from([30, None, math.nan]),
        "other": st.just({"deep": [[[[1]]]]}),
        "gridcls": st.sampled_from([1, 2]),
    }
    return st.fixed_dictionaries({"va_mag": cell}, optional=optional)


BATCH = st.lists(objects(NUMBER, TIME), max_size=3)
MESSAGE = st.one_of(
    objects(NUMBER, TIME),
    objects(CELL, TIME | st.lists(TIME, min_size=2, max_size=3) | st.just(TIMES)),
    BATCH,
    st.fixed_dictionaries({"rows": BATCH}, optional={"source": st.just("OAK"), "time": TIME}),
)


@pytest.mark.parametrize("sections", [{}, {"input": {"batch": "rows"}}, {"limits": {"nesting": 4}}])
@given(values=st.lists(MESSAGE, min_size=1, max_size=4))
def test_typed_decoders_agree_with_the_walk(sections, values):
    records, config = messages(values, b"key"), settings(**sections)
    fast = outcome(records, config)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_rows, "typed", lambda *_: None)
        patch.setattr(json_rows, "record_type", lambda *_: None)
        assert fast == outcome(records, config)


def test_a_field_that_the_config_does_not_name_cannot_hide_depth():
    sample = {"source": "ELM", "time": TIMES[0], "va_mag": 1}
    deep = sample | {"other": json.loads("[" * 40 + "]" * 40)}
    assert outcome(messages([sample, deep, sample]), settings())[1] == [(1, "too_deep")]


ELM = ["ELM"] * 3


def coded(indices, *names):
    return pa.DictionaryArray.from_arrays(pa.array(indices, pa.int8()), names, safe=False)


def table(source=ELM, time=TIMES, kind=None, **more):
    columns = {"time": pa.array(time, kind or pa.timestamp("ns", "UTC")), "va_mag": np.float32([1, 2, 3])}
    return arrow(({"source": source} if source is not None else {}) | columns | more)


PLAIN = [
    table(),
    table(["OAK"] * 3),
    table(None),
    table(coded([0, 0, 0], "ELM")),
    table(coded([0, 0, 0], "OAK")),
    table(freq=np.int16([50, 51, 52]), ia_mag=[0.1, 1e300, math.nan], note=["a", None, "c"]),
    table(kind=pa.int64()),
    table(time=[time / 1e9 for time in TIMES], kind=pa.float64()),
    table(time=[time // 10**6 for time in TIMES], kind=pa.timestamp("ms")),
]
# Most have the headers of the first plain one.
OTHERS = [
    table(["ELM", "OAK", "ELM"]),
    table(["EL", "MELM", "ELM"]),
    table(["   "] * 3),
    table(coded([0, 0, 1], "ELM")),
    table(coded([0, 0, 1], "ELM", "OAK")),
    table(coded([0, None, 0], "ELM")),
    table().replace(b"ELM", b"\xffLM"),
    table().replace(struct.pack("<4i", 0, 3, 6, 9), struct.pack("<4i", 0, 3, 6, 9999)),
    table(time=[TIMES[0], -1, TIMES[2]]),
    table(time=[TIMES[0], 2**63 - 1, TIMES[2]]),
    table(freq=[50.0, None, 50.0]),
    table(freq=["a", "b", "c"]),
    table(freq=pa.array([bytes(16)] * 3, pa.uuid())),
    table()[:-20],
]


@pytest.mark.parametrize("given", [{}, {"scale": {"va_mag": 1000}, "time_zone": "Europe/Zurich"}])
def test_arrow_read_in_place_agrees_with_pyarrow(given, monkeypatch):
    records, config = messages([*PLAIN, *OTHERS], b"key"), settings(input=given)
    in_place, blocks = [], Layout.blocks

    def watched(self, records):
        in_place.extend(block.first_offset for block in blocks(self, records) if block)
        return blocks(self, records)

    monkeypatch.setattr(Layout, "blocks", watched)
    monkeypatch.setattr(arrow_format, "_LEARNED_AT_ONCE", 99)
    fast = outcome(records, config)
    assert sorted(in_place) == list(range(len(PLAIN)))
    monkeypatch.setattr(arrow_format, "_LEARNED_AT_ONCE", 0)
    assert fast == outcome(records, config)
