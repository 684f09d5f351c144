import json
import math
import struct
import tracemalloc
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import settings as limits
from hypothesis import strategies as st

from gridcls.errors import UserError
from gridcls.readers.messages.decoder import Decoder
from gridcls.readers.messages.encoder import encode
from gridcls.readers.messages.json_paths import too_deep
from gridcls.signals.sample_grid import Slots
from gridcls.signals.samples import Block
from tests.readers.samples import T0, arrow, by_source, decode, messages, settings, spelt, stamps

NATIVE = settings()
TAGGED = settings(input={"tag": "tag", "channels": {"va_mag": "VPHM"}})
TELEGRAF = settings(
    input={
        "batch": "metrics",
        "source": "tags.station",
        "time": "timestamp",
        "channels": {"va_mag": "fields.vmag", "freq": "fields.f"},
    }
)
TIMES = stamps(40).tolist()
VALUES = np.column_stack([132_800 + np.arange(40), np.full(40, 59.98)]).astype(np.float32)
ROWS = list(zip(TIMES, VALUES.tolist(), strict=True))


def sample(at, source="ELM", **changes):
    return {"source": source, "time": TIMES[at], "va_mag": 132_800 + at, "freq": 59.98} | changes


def table(start=0, end=40, source="ELM", **changes):
    times = pa.array(TIMES[start:end], pa.timestamp("ns", "UTC"))
    columns = {"va_mag": VALUES[start:end, 0], "freq": VALUES[start:end, 1]}
    return {"source": [source] * (end - start), "time": times} | columns | changes


def metric(time, values):
    fields = {"vmag": values[0], "f": values[1]}
    return {"name": "pmu", "tags": {"station": "ELM"}, "fields": fields, "timestamp": time}


def assert_all_of_elm(records, config, source="ELM", within_ns=1000):
    found, failures = decode(records, config)
    assert (list(found), failures) == ([source], [])
    assert np.abs(found[source][0] - TIMES).max() <= within_ns
    np.testing.assert_array_equal(found[source][1], VALUES)


NATIVE_FORMS = {
    "samples": [sample(at) for at in range(40)],
    "iso": [sample(at, time=spelt(TIMES[at])) for at in range(40)],
    "list": [[sample(at) for at in range(40)]],
    "arrays": [sample(0, va_mag=VALUES[:, 0].tolist())],
    "arrays with times": [sample(0, time=TIMES, va_mag=VALUES[:, 0].tolist())],
    "arrow": [arrow(table(0, 15)), arrow(table(15, 40))],
    "arrow lz4": [arrow(table(), compression="lz4")],
    "arrow dictionary": [
        arrow(table(*rows) | {"source": pa.array(["ELM"] * 20).dictionary_encode()}, compression="zstd")
        for rows in ((0, 20), (20, 40))
    ],
    "mixed": [sample(0), arrow(table(1, 9)), sample(9), sample(10, va_mag=VALUES[10:, 0].tolist())],
}


@pytest.mark.parametrize("form", NATIVE_FORMS)
def test_native_forms_give_the_same_rows(form):
    assert_all_of_elm(messages(NATIVE_FORMS[form]), NATIVE)


def test_the_key_names_a_source_that_the_message_does_not():
    values = [sample(0, None), arrow({k: v for k, v in table(1, 40).items() if k != "source"})]
    assert_all_of_elm(messages(values, key=b"ELM"), NATIVE)


def test_one_arrow_message_may_hold_several_sources():
    found, _ = decode(
        messages([arrow(table() | {"source": ["A", "B"] * 20, "time": np.repeat(TIMES[:20], 2)})]), NATIVE
    )
    assert found["A"][0].tolist() == TIMES[:20] and found["B"][1].tolist() == VALUES[1::2].tolist()


def test_a_pmu_bridge_sends_flat_json_with_float_seconds():
    values = [{"pmu_id": 7, "time": time / 1e9, "va_mag": v, "freq": f} for time, (v, f) in ROWS]
    assert_all_of_elm(messages(values), settings(input={"source": "pmu_id"}), source="7")


def test_telegraf_sends_nested_metrics_alone_or_in_batches():
    metrics = [metric(*row) for row in ROWS]
    assert_all_of_elm(messages([*metrics[:5], {"metrics": metrics[5:]}]), TELEGRAF)
    unbatched = TELEGRAF.model_copy(update={"input": TELEGRAF.input.model_copy(update={"batch": None})})
    assert_all_of_elm(messages(metrics), unbatched)


@pytest.mark.parametrize("burst", [1, 20])
def test_a_historians_values_are_put_together_into_frames(burst):
    values = [
        {"tag": f"ELM:{name}", "time": time // 10**6, "value": row[column % 2]}
        for start in range(0, 40, burst)
        for column, name in enumerate(["VPHM", "FREQ", "MW"])
        for time, row in ROWS[start : start + burst]
    ]
    assert_all_of_elm(messages(values), TAGGED, within_ns=10**6)


def test_a_source_that_lacks_a_tag_is_not_held_back_for_ever():
    values = [{"tag": "ELM:FREQ", "time": time, "value": 60} for time in stamps(120).tolist()]
    (block,) = Decoder(TAGGED).decode(messages(values), "t/0").blocks
    assert len(block.time_ns) == 120 and np.isnan(block.values[:, 0]).all()


@pytest.mark.parametrize("source_from", ["key", "topic"])
def test_an_envelope_takes_its_source_from_the_key_or_the_topic(source_from):
    values = [{"schema": {"fields": [{"type": "double"}]}, "payload": sample(at, None)} for at in range(40)]
    records = messages(values, key=b"ELM") if source_from == "key" else messages(values, b"no", "ELM")
    assert_all_of_elm(records, settings(input={"batch": "payload", "source_from": source_from}))


def test_villas_sends_seconds_and_nanoseconds_and_a_list_of_values():
    values = [{"ts": {"origin": divmod(time, 10**9)}, "data": row} for time, row in ROWS]
    mapping = {"time": "ts.origin", "channels": {"va_mag": "data.0", "freq": "data.1"}}
    assert_all_of_elm(messages(values, key=b"ELM"), settings(input=mapping), within_ns=0)


def test_scales_and_radians_apply_to_all_but_sentinels():
    config = settings(["va_mag", "va_ang"], input={"scale": {"va_mag": 1000}, "angle_unit": "rad"})
    values = [sample(0, va_mag=1.5, va_ang=math.pi), sample(1, va_mag=[-9999], va_ang=[-9999])]
    found, _ = decode(messages([*values, arrow(table(2, 3, va_mag=[2], va_ang=[-math.pi / 2]))]), config)
    assert found["ELM"][1].tolist() == [[1500, 180], [-9999, -9999], [2000, -90]]


def test_nan_null_and_absence_are_missing_values():
    absent = {"source": "ELM", "time": TIMES[2], "freq": "59.5"}
    values = [sample(0, va_mag=math.nan), sample(1, va_mag=None), absent, sample(3, va_mag=[None, math.nan])]
    found, failures = decode(
        messages([*values, arrow(table(5, 7, va_mag=pa.array([None, None], pa.int16())))]), NATIVE
    )
    assert not failures and np.isnan(found["ELM"][1]).tolist() == [[True, False]] * 7


def bomb():
    """A small message that declares a buffer of a terabyte."""
    stream = arrow(table(), compression="zstd")
    return stream.replace(struct.pack("<q", 320) + b"\x28\xb5", struct.pack("<q", 2**40) + b"\x28\xb5")


BAD_MESSAGES = [
    ("undecodable", None),
    ("undecodable", b"\x00\x01 avro"),
    ("undecodable", b'{"source": "\xff"}'),
    ("undecodable", b"[1, 2]"),
    ("undecodable", arrow(table())[:-30]),
    ("undecodable", arrow(table()) * 2),
    ("too_large", b" " * (8 * 2**20 + 1)),
    ("too_large", bomb()),
    ("too_large", arrow({"time": np.zeros(2**21, "i8"), "freq": np.zeros(2**21)}, compression="zstd")),
    ("too_deep", b"[" * 100_000),
    ("too_deep", sample(0, extra=json.loads("[" * 32 + "]" * 32))),
    ("bad_time", sample(0, time=None)),
    ("bad_time", sample(0, time="2201-01-01T00:00:00Z")),
    ("bad_time", sample(0, time=10**40, freq=[1, 2])),
    ("bad_time", arrow(table(time=[None, *TIMES[1:]]))),
    ("bad_source", sample(0, None)),
    ("bad_source", sample(0, "x" * 201)),
    ("bad_source", sample(0, "\ud800")),
    ("bad_source", sample(0, ["ELM"])),
    ("bad_source", arrow(table(source=""))),
    ("bad_value", sample(0, freq="sixty")),
    ("bad_value", sample(0, freq=[1, 2], va_mag=[1])),
    ("bad_value", arrow(table(freq=["x"] * 40))),
    ("no_channels", {"source": "ELM", "time": T0, "cpu": 3}),
    ("wrong_rate", sample(0, freq=[60, 60], sample_rate_hz=0)),
    ("wrong_rate", {"source": "ELM", "time": T0, "va": [1, -1]}),
    ("bad_value", sample(0, va_mag=True)),
]


@pytest.mark.parametrize(("reason", "value"), BAD_MESSAGES, ids=[reason for reason, _ in BAD_MESSAGES])
def test_a_bad_message_is_named_and_passed_over(reason, value):
    decoder = Decoder(NATIVE)
    decoded = decoder.decode(messages([arrow(table(0, 20)), value, sample(20), arrow(table(21, 40))]), "t/0")
    ((offset, found, detail),) = [(f.offset, f.reason, f.detail) for f in decoded.failures]
    assert (offset, found) == (1, reason) and len(detail) < 200 and detail.isprintable()
    (block,) = decoded.blocks
    assert block.time_ns.tolist() == TIMES
    assert (block.origin, block.first_offset, block.last_offset) == ("t/0", 0, 3)


@pytest.mark.parametrize("more", [{"trip": "no"}, {"va": {"a": 1}}, {"in": [1, 2, 3]}, {"v1_mag": "n/a"}])
@pytest.mark.parametrize("count", [1, 2])
def test_a_field_that_only_has_a_roles_name_costs_no_message(more, count):
    found, failures = decode(messages([sample(0, va_mag=[1] * count if count > 1 else 1, **more)]), NATIVE)
    assert not failures and found["ELM"][1].tolist() == [[1, pytest.approx(59.98)]] * count


def blocks_of(values, config):
    decoder = Decoder(config)
    return decoder.decode(messages(values), "t/0").blocks + decoder.pending()


@pytest.mark.parametrize("form", ["sample", "block", "arrow"])
def test_a_device_keeps_its_own_channels_and_rate(form):
    block = Block("R", stamps(40, 4000), VALUES, channels=("ia", "trip"), rate_hz=4000)
    (found,) = blocks_of(encode(block, NATIVE, form), NATIVE)
    assert found.channels == block.channels and np.array_equal(found.values, VALUES)
    assert np.array_equal(found.time_ns, block.time_ns)


@pytest.mark.parametrize("as_arrays", [False, True])
def test_a_further_circuit_is_a_source_with_its_buss_voltage(as_arrays):
    mapping = {"circuits": {"north": {"ia_mag": "I2"}}, "scale": {"ia_mag": 10}}
    wrap = (lambda value: [value]) if as_arrays else (lambda value: value)
    values = [sample(0, ia_mag=wrap(1), I2=wrap(2)), sample(0, "OAK", ia_mag=wrap(3))]
    blocks = blocks_of(values, settings(["va_mag", "ia_mag"], input=mapping))
    assert {
        b.source: dict(zip(b.channels or ["va_mag", "ia_mag"], b.values[0], strict=True)) for b in blocks
    } == {
        "ELM": {"va_mag": 132_800, "ia_mag": 10},
        "ELM/north": {"va_mag": 132_800, "ia_mag": 20},
        "OAK": {"va_mag": 132_800, "ia_mag": 30},
    }


@pytest.mark.parametrize(("rate", "timed_from"), [(30, 0), (60, 1), (25, 3), (10, 3)])
def test_arrays_with_no_rate_are_timed_by_how_their_starts_move_on(rate, timed_from):
    values = [sample(0, time=T0 + second * 10**9, freq=[60] * rate) for second in (0, 1, 2, 3, 4, 6, 7)]
    times = decode(messages(values), NATIVE)[0]["ELM"][0][timed_from * rate :]
    assert np.array_equal(
        times, stamps(8 * rate, rate)[np.r_[timed_from * rate : 5 * rate, 6 * rate : 8 * rate]]
    )


@pytest.mark.parametrize("burst", [1, 200])
def test_a_faster_devices_values_make_frames_at_its_own_rate(burst):
    times = stamps(600, 120).tolist()
    values = [
        {"tag": f"ELM:{name}", "time": time, "value": 1}
        for start in range(0, 600, burst)
        for name in ("VPHM", "FREQ")
        for time in times[start : start + burst]
    ]
    found_times, found = decode(messages(values), TAGGED)[0]["ELM"]
    assert found_times.tolist() == times and (found == 1).all()


def test_a_misspelt_role_in_the_mapping_is_refused():
    with pytest.raises(UserError, match="'va_mga'"):
        Decoder(settings(input={"scale": {"va_mga": 1000}}))


def test_brackets_within_text_are_no_nesting():
    assert decode(messages([sample(0, note='\\"' + "[{" * 100)]), NATIVE)[1] == []


def test_rows_are_held_until_their_hop_is_whole():
    decoder, records = Decoder(NATIVE), messages([sample(at) for at in range(32)])
    assert decoder.decode(records[:29], "t/0").blocks == []
    assert decoder.pending()[0].time_ns.tolist() == TIMES[:29]
    assert decoder.decode(records[29:], "t/0").blocks[0].time_ns.tolist() == TIMES[:30]
    assert decoder.pending(["OAK"]) == []
    assert decoder.pending(["ELM"])[0].time_ns.tolist() == TIMES[30:32]
    decoder.forget("ELM")
    assert decoder.pending() == []


def test_a_row_of_another_hop_lets_the_held_rows_go():
    (block,) = Decoder(NATIVE).decode(messages([sample(3), sample(33)]), "t/0").blocks
    assert block.time_ns.tolist() == [TIMES[3], TIMES[33]]


@pytest.mark.parametrize("config", [NATIVE, TAGGED])
def test_stuck_clocks_and_endless_sources_hold_little(config):
    decoder = Decoder(config.model_copy(update={"limits": config.limits.model_copy(update={"sources": 10})}))
    values = [sample(0, f"S{max(n, 500)}", tag="VPHM", value=1) for n in range(1000)]
    released = decoder.decode(messages(values), "t/0").blocks
    assert len(by_source(released + decoder.pending())) == 500
    assert sum(len(block.time_ns) for block in decoder.pending()) <= 20


@pytest.mark.parametrize("form", ["sample", "block", "arrow"])
@pytest.mark.parametrize("start", [0, T0])
def test_what_is_encoded_decodes_exactly_whatever_the_mapping(form, start):
    mapping = {"channels": {"va_mag": "freq", "freq": "f"}, "scale": {"va_mag": 1e3}, "angle_unit": "rad"}
    config = settings(["va_mag", "va_ang", "freq"], rate=240, input=mapping | {"time_unit": "s", "tag": "t"})
    rng = np.random.default_rng(0)
    times = stamps(900, 240, start)[np.r_[0:300, 298, 310:900]] // 10**6 * 10**6
    times[600:] += 2_083_000  # midway between slots
    values = rng.integers(0, 2**32, (len(times), 3), np.uint32).view(np.float32)
    values[5] = [np.inf, -np.inf, 0]
    found, failures = decode(messages(encode(Block("É 1", times, values), config, form)), config)
    assert not failures
    np.testing.assert_array_equal(found["É 1"][1], values)
    np.testing.assert_array_equal(Slots(240).of(found["É 1"][0]), Slots(240).of(times))


@pytest.mark.parametrize("form", ["block", "arrow"])
def test_a_long_block_is_split_to_fit_a_broker(form):
    values = np.random.default_rng(0).normal(0, 1e-20, (60_000, 2)).astype(np.float32)
    encoded = list(encode(Block("ELM", stamps(60_000), values), NATIVE, form))
    assert len(encoded) > 1 and max(map(len, encoded)) < 900_000
    np.testing.assert_array_equal(decode(messages(encoded), NATIVE)[0]["ELM"][1], values)


def as_bytes(found):
    return {
        source: (times.tobytes(), np.nan_to_num(values).tobytes())
        for source, (times, values) in found.items()
    }


ROW, NAME = st.integers(0, 35), st.sampled_from(["A", "B"])
TRAFFIC = st.one_of(
    st.builds(
        lambda at, name, tag: sample(at, name, tag=tag, value=at),
        ROW,
        NAME,
        st.sampled_from(["VPHM", "freq"]),
    ),
    st.builds(lambda at, name: sample(at, name, time=spelt(TIMES[at]), freq=math.nan), ROW, NAME),
    st.builds(lambda at, name: sample(at, name, freq=[1, 2]), ROW, NAME),
    st.builds(lambda at, name: arrow(table(at, at + 3, name)), ROW, NAME),
    st.builds(lambda at, name: b'{"gridcls":1,' + json.dumps(sample(at, name)).encode()[1:], ROW, NAME),
    st.sampled_from([b"{", sample(0, time="never"), arrow(table(source=""))]),
)


@given(st.lists(TRAFFIC, max_size=30), st.sets(st.integers(1, 29)), st.sampled_from([NATIVE, TAGGED]))
def test_batching_and_restarts_change_nothing(values, cuts, config):
    records, whole, decoder = messages(values), Decoder(config), Decoder(config)
    expected, blocks, failures = whole.decode(records, "t/0"), [], []
    edges = [0, *sorted(cuts), 30]
    for start, end in pairwise(edges):
        decoded = decoder.decode(records[start:end], "t/0")
        blocks, failures, state = blocks + decoded.blocks, failures + decoded.failures, decoder.state()
        decoder = Decoder(config)
        decoder.restore(state)
    assert as_bytes(by_source(blocks)) == as_bytes(by_source(expected.blocks))
    assert as_bytes(by_source(decoder.pending())) == as_bytes(by_source(whole.pending()))
    assert failures == expected.failures


NAMES = "source time va_mag freq tag value metrics tags station fields vmag timestamp sample_rate_hz"
KEYS = st.sampled_from(NAMES.split())
LEAF = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=5)
    | st.sampled_from([T0, "X:FREQ"])
)
JSON = st.recursive(
    LEAF, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4)
)
NEARLY = st.dictionaries(KEYS, JSON, max_size=2).map(
    lambda changes: (
        sample(0, "X")
        | metric(T0, [1, 2])
        | {"tags": {"station": "X"}, "tag": "X:FREQ", "value": 1}
        | changes
    )
)


@st.composite
def damaged_arrow(draw):
    stream = bytearray(arrow(table(0, 9, "X"), compression=draw(st.sampled_from([None, "lz4"]))))
    for _ in range(draw(st.integers(1, 4))):
        stream[draw(st.integers(0, len(stream) - 1))] = draw(st.integers(0, 255))
    return bytes(stream)


@limits(max_examples=400)
@given(
    st.lists(st.binary() | JSON | NEARLY | damaged_arrow(), min_size=1, max_size=3),
    st.sampled_from(["native", "tagged", "telegraf"]),
)
def test_arbitrary_input_never_raises_nor_disturbs_another_source(noise, layout):
    config, good = {
        "native": (NATIVE, [sample(0), arrow(table(1, 12)), sample(12, freq=[1, 2]), sample(14)]),
        "tagged": (
            TAGGED,
            [{"tag": f"ELM:{n}", "time": t, "value": 1} for t in TIMES[:2] for n in ("VPHM", "FREQ")],
        ),
        "telegraf": (TELEGRAF, [metric(*row) for row in ROWS[:4]]),
    }[layout]
    mixed = [value for at, one in enumerate(good) for value in (one, *noise[at : at + 1])]
    found, _ = decode(messages(mixed, key=b"other"), config)
    assert as_bytes(found)["ELM"] == as_bytes(decode(messages(good), config)[0])["ELM"]
    assert all(0 <= times.min() <= times.max() < 7.3e18 for times, _ in found.values())


ARRAY = st.lists(st.floats(-9, 9, width=32) | st.none(), min_size=1, max_size=3)
BLOCK = st.builds(
    lambda at, name, time, magnitudes, rest: (
        {"source": name, "time": time or TIMES[at], "va_mag": magnitudes} | rest(magnitudes)
    ),
    ROW,
    st.sampled_from(["A", "B", ""]),
    st.sampled_from([None, None, "never", spelt(T0), TIMES[:2]]),
    ARRAY,
    st.sampled_from([lambda own: {"freq": own[::-1]}, lambda _: {"freq": 60}, lambda _: {}]),
)


@given(st.lists(BLOCK | st.builds(sample, ROW, NAME), max_size=12))
def test_a_block_reads_the_same_alone_and_among_others(values):
    records = messages(values)
    together, decoder = Decoder(NATIVE).decode(records, "t/0"), Decoder(NATIVE)
    alone = [decoder.decode([record], "t/0") for record in records]
    assert together.failures == [failure for one in alone for failure in one.failures]
    blocks = [block for one in alone for block in one.blocks]
    assert as_bytes(by_source(together.blocks)) == as_bytes(by_source(blocks))


@given(st.lists(st.tuples(st.integers(1, 9), st.integers(0, 150)), max_size=8))
def test_nesting_is_found_wherever_a_message_lies_in_its_poll(shapes):
    values = [b" " * blanks + b"[" * depth + b"]" * depth for depth, blanks in shapes]
    assert too_deep(values, 4) == [at for at, (depth, _) in enumerate(shapes) if depth > 4]


def test_bad_blocks_do_not_pile_up_in_memory():
    def peak(count):
        records = messages([sample(0, time="never", freq=[0] * 100_000)] * count)
        tracemalloc.start()
        try:
            assert len(Decoder(NATIVE).decode(records, "t/0").failures) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(8) < 1.5 * peak(1)
