"""Raw C37.118 frames in messages."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridcls.readers.c37118.frames import Splitter
from gridcls.readers.messages import c37118_format
from gridcls.readers.messages.c37118_format import C37118Reader
from gridcls.readers.messages.decoder import Decoder
from gridcls.readers.messages.encoder import encode
from gridcls.signals.samples import SECOND
from tests import pmus
from tests.grids import Recording, run, with_sag
from tests.pmus import Record, joined, records, stream_of

SETTINGS = Recording(1).settings()
STREAM = stream_of(Recording(2), Recording(2, source="oak", seed=1), format=pmus.INT_POLAR, digitals=1)
(CONFIGURATION,), DATA = STREAM.configuration(), STREAM.data()


def read(messages, settings=SETTINGS):
    reader = C37118Reader(settings)
    blocks, failures = reader.read(messages, "in/0")
    return joined(blocks + reader.pending(None, "in/0")), Counter(failure.reason for failure in failures)


def plain(sources):
    return {name: (block.time_ns.tolist(), block.values.tobytes()) for name, block in sources.items()}


def test_single_frames_are_held_until_their_hop_is_whole():
    reader = C37118Reader(SETTINGS)
    assert reader.read(records([CONFIGURATION, *DATA[:29]]), "in/0") == ([], [])
    assert [(block.source, len(block.time_ns)) for block in reader.pending(["oak"], "")] == [("oak", 29)]
    (elm, _), _ = reader.read([Record(DATA[29] + DATA[30], 30)], "in/0")
    assert (len(elm.time_ns), elm.first_offset, elm.last_offset, elm.origin) == (30, 1, 30, "in/0")
    assert (elm.rate_hz, elm.nominal_hz, elm.channels[-3:]) == (30, 60, ("freq", "rocof", "stat"))


@pytest.mark.parametrize(
    "form", [pmus.INT_RECTANGULAR, pmus.INT_POLAR, pmus.FLOAT_RECTANGULAR, pmus.FLOAT_POLAR]
)
def test_a_recording_gives_the_same_events_as_json_and_as_frames(form):
    recording = with_sag(40, rate=50, nominal=50.0)
    recording.frequency[recording.at(25, 28)] = 48.5
    recording.noise = 0.002  # a good many steps of an integer
    texts = encode(replace(recording.block(), channels=tuple(recording.channels)), SETTINGS, "sample")
    found = []
    for values in (texts, stream_of(recording, format=form).frames(3)):
        decoder = Decoder(SETTINGS)
        decoded = decoder.decode(records(values), "in/0")
        result = run(SETTINGS, *decoded.blocks, *decoder.pending())
        assert (result.accepted, result.problems, decoded.failures) == (2000, {}, [])
        found.append(result.objects)
    assert {"sag", "underfrequency"} <= {event["class"] for event in found[0]}
    for text, binary in zip(*found, strict=True):
        assert binary == {k: pytest.approx(v, abs=0.005) if type(v) is float else v for k, v in text.items()}


def test_the_decoder_keeps_frames_beside_other_formats_and_through_a_restart():
    decoder, restarted = Decoder(SETTINGS), Decoder(SETTINGS)
    text = b'{"source": "ash", "time": 1772352000, "freq": 60}'
    decoded = decoder.decode(
        records([CONFIGURATION, text, DATA[0][:-1] + b"?" + DATA[1][:-1] + b"?", DATA[2]]), ""
    )
    assert [(failure.offset, failure.reason) for failure in decoded.failures] == [(2, "bad_checksum")] * 2
    assert decoder.peek(records(DATA)) is None
    restarted.restore(decoder.state())
    assert [block.source for block in restarted.pending()] == ["ash", "elm", "oak"]
    assert [len(block.time_ns) for block in restarted.decode(records(DATA[3:30]), "").blocks] == [28, 28]


def test_a_negative_rate_is_seconds_between_frames():
    slow = stream_of(Recording(50, rate=0.2, nominal=50))
    slow.rate = -5
    elm = read(records(slow.frames()))[0]["elm"]
    assert (elm.rate_hz, elm.nominal_hz, set(np.diff(elm.time_ns))) == (0.2, 50, {5 * SECOND})


@pytest.mark.parametrize("form", [pmus.INT_RECTANGULAR, pmus.INT_POLAR, pmus.FLOAT_RECTANGULAR])
def test_what_a_concentrator_marks_as_absent_is_missing(form):
    stream = stream_of(Recording(1), format=form)
    stream.pmus[0].block.values[5, [0, 1, 12]] = np.nan
    values = read(records(stream.frames()))[0]["elm"].values
    assert np.argwhere(np.isnan(values)).tolist() == [[5, 0], [5, 1], [5, 12]]


def test_a_float_frequency_may_be_the_deviation():
    stream = stream_of(Recording(1))
    stream.pmus[0].block.values[:3, 12] = -0.25, 0, 59.5
    assert read(records(stream.frames()))[0]["elm"].values[:3, 12].tolist() == [59.75, 0, 59.5]


def test_a_second_line_is_a_source_with_the_voltages_of_its_bus():
    one, other = Recording(1), Recording(1, seed=5)
    block, names = one.block(), ["VA", "VB", "VC", "ASH IA", "ASH IB", "ASH IC", "OAK IA", "OAK IB", "OAK IC"]
    block.values = np.hstack([block.values, other.block().values[:, 6:12]])
    stream = pmus.Stream([pmus.Pmu(block, one.channels + one.channels[6:12], names=names)])
    sources, _ = read(records(stream.frames(3)))
    assert list(sources) == ["elm", "elm/OAK"]
    expected = block.values[:, [*range(6), *range(14, 20), 12]]
    np.testing.assert_allclose(sources["elm/OAK"].values[:, :13], expected, rtol=1e-6)


def test_stations_with_equal_or_empty_names_stay_apart():
    stream = stream_of(*(Recording(1, source=name) for name in ("A", "A", "", "B", "")))
    stream.pmus[4].idcode = 3
    assert list(read(records(stream.frames()))[0]) == ["A#1", "A#2", "PMU#3", "B", "PMU#3#7.5"]


def test_streams_with_one_idcode_stay_apart_by_their_keys():
    streams = [
        stream_of(Recording(1, volts=volts), format=form) for volts, form in ((100, 0), (900, 0), (50, 11))
    ]
    turns = zip(*(records(one.frames(), b"k%d" % at) for at, one in enumerate(streams)), strict=True)
    messages = [message for turn in turns for message in turn]
    sources, failures = read(messages)
    volts = {name: round(block.values[:, 0].mean()) for name, block in sources.items()}
    assert (volts, failures) == ({"elm": 100, "elm@k1": 900, "elm@k2": 50}, {})
    by_key = Recording(1).settings(input={"source_from": "key"})
    assert set(read(messages[::-1] + messages, by_key)[0]) == {"elm@k0", "elm@k1", "elm@k2"}


def test_bad_frames_are_counted_by_reason_and_their_neighbours_are_read():
    flipped = DATA[2][:20] + b"\xff" + DATA[2][21:]
    oversize = DATA[5][:2] + b"\xff\xf0" + DATA[5][4:]
    boastful = pmus.frame(3, 7, CONFIGURATION[14:18] + b"\xff\xff" + CONFIGURATION[20:-2])
    late = pmus.frame(0, 7, DATA[0][14:-2], fracsec=2_000_000)
    messages = [DATA[0], CONFIGURATION, DATA[1] + flipped + flipped + DATA[4] + oversize + DATA[6], boastful]
    messages += [stream_of(Recording(1)).data()[7], DATA[8] + b"junk" + DATA[9][:-1], late, DATA[10]]
    sources, failures = read(records([*messages, pmus.frame(1, 7, b"a header frame")]))
    assert failures == {
        "no_configuration": 1,
        "bad_checksum": 2,
        "too_large": 2,
        "stale_configuration": 1,
        "undecodable": 1,
        "bad_time": 1,
    }
    assert np.rint(sources["oak"].time_ns % SECOND * 30e-9).tolist() == [1, 4, 6, 8, 10]


def test_frames_keep_the_configuration_that_they_came_under():
    rescaled = stream_of(Recording(2), Recording(2, source="oak", seed=1), format=1, digitals=1, headroom=5)
    sources, failures = read(
        records([CONFIGURATION, *DATA[:40], *rescaled.configuration(), *rescaled.data()[40:]])
    )
    np.testing.assert_allclose(sources["elm"].values[:, 0], STREAM.pmus[0].block.values[:, 0], rtol=2e-4)
    assert not failures


def test_fragments_make_a_configuration_only_if_all_are_there():
    parts = STREAM.configuration(3, fragment_bytes=100)
    assert len(parts) > 4
    assert plain(read(records(parts + DATA))[0]) == plain(read(records(STREAM.frames(3)))[0]) != {}
    assert read(records(parts[:2] + parts[3:] + DATA))[1]["no_configuration"] == len(DATA)


def test_frame_2_does_not_rename_what_frame_3_has_described():
    stream = stream_of(Recording(1, source="A station with a long name"), format=0)
    assert list(read(records(stream.configuration(3) + stream.frames(2)))[0]) == [
        "A station with a long name"
    ]


def test_streams_that_come_and_go_take_bounded_room_and_spare_those_that_send(monkeypatch):
    monkeypatch.setattr(c37118_format, "MAX_CONFIGURATION_BYTES", 50_000)
    reader, blocks = C37118Reader(SETTINGS), []
    for at, frame in enumerate([CONFIGURATION, *DATA * 3]):
        blocks += reader.read([Record(frame, at), Record(CONFIGURATION, at, b"%d" % at)][: 2 - at % 2], "")[0]
    assert len(reader.state()) < 50_000
    assert len(joined(blocks)["elm"].time_ns) == 3 * len(DATA)
    few = Recording(1).settings(limits={"sources": 1})
    assert read(records([CONFIGURATION]), few)[1] == {"too_many_sources": 1}


def test_bytes_full_of_false_starts_are_given_up():
    assert read(records([b"\xaa\x01\xff\xff" * 2**19])) == ({}, {"bad_checksum": 1, "undecodable": 1})


@settings(max_examples=25)
@given(st.lists(st.integers(0, 70)), st.lists(st.integers(0, 70)))
def test_batching_and_restarts_change_nothing(message_cuts, poll_cuts):
    rescaled = stream_of(Recording(2), Recording(2, source="oak", seed=1), format=pmus.FLOAT_POLAR)
    frames = [CONFIGURATION, *DATA[:35], *rescaled.configuration(3, 150), *rescaled.data()[35:]]
    messages = records(b"".join(frames[a:b]) for a, b in pairwise(sorted({0, 70, *message_cuts})))
    state, blocks = C37118Reader(SETTINGS).state(), []
    for first, end in pairwise(sorted({0, 70, *poll_cuts})):
        reader = C37118Reader(SETTINGS)
        reader.restore(state)
        blocks += reader.read(messages[first:end], "")[0]
        state = reader.state()
    assert plain(joined(blocks)) == plain(read(records(frames))[0])


@settings(max_examples=150)
@given(st.integers(0, 2**32), st.integers(1, 300))
def test_in_a_damaged_stream_every_whole_frame_is_found_and_no_other(seed, chunk):
    rng, sent = np.random.default_rng(seed), b""
    for frame in DATA[:12]:
        at = rng.integers(1, len(frame))
        flipped = frame[:at] + bytes([frame[at] ^ rng.integers(1, 256)]) + frame[at + 1 :]
        sent += [flipped, frame[:at], frame[at:], rng.bytes(at) + frame, *[frame] * 3][rng.integers(7)]
    splitter, found, faults = Splitter(), [], []
    for at in range(0, len(sent) + chunk, chunk):
        frames, reasons = splitter.feed(sent[at : at + chunk], final=at >= len(sent))
        found, faults = found + frames, faults + reasons
    assert found == [frame for frame in DATA if frame in sent]
    assert bool(faults) == (sent != b"".join(found))


@settings(max_examples=150)
@given(st.sampled_from([2, 3]), st.integers(0, 2**32))
def test_a_damaged_configuration_with_a_right_checksum_never_raises(number, seed):
    rng, (frame,) = np.random.default_rng(seed), STREAM.configuration(number)
    body = bytearray(frame[14:-2])
    for at in rng.integers(0, rng.choice([60, len(body)]), rng.integers(1, 4)):
        body[at] = rng.choice([0, 1, 255, rng.integers(256)])
    body = bytes(body[: rng.choice([len(body), len(body), rng.integers(len(body))])])
    sources, failures = read(records([pmus.frame(frame[1] >> 4, 7, body), *DATA[:3]]))
    assert failures.total() or {len(block.time_ns) for block in sources.values()} == {3}


def test_avro_without_a_schema_id_is_not_taken_for_a_frame(tmp_path):
    (schema := tmp_path / "sample.avsc").write_text('"long"')
    reader = C37118Reader(Recording(1).settings(avro={"schemas": schema}))
    frame, avro = records([DATA[0], b"\xaa\x01"])
    assert reader.own([frame, avro]) == ([frame], [avro])
