"""Packet captures, as networks and capture tools leave them."""

import subprocess
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridcls.errors import UserError
from gridcls.readers.files import captured_frames
from gridcls.readers.files.pcap_format import PacketCapture
from tests import pmus
from tests.grids import Recording
from tests.pmus import Wire, stream_of, write_capture

SETTINGS = Recording(1).settings()
STREAM = stream_of(Recording(2), format=pmus.FLOAT_POLAR)
FRAMES, SENT = STREAM.frames(), STREAM.pmus[0].block
BYTES = b"".join(FRAMES)


def read(path):
    rejected = Counter()
    return pmus.joined(PacketCapture(path, SETTINGS).blocks(rejected, print)), rejected


def rows(path):
    """The numbers of the rows that were read, each of which is as it was sent."""
    sources, rejected = read(path)
    (block,) = sources.values()
    numbers = np.rint((block.time_ns - SENT.time_ns[0]) * 30e-9).astype(int)
    np.testing.assert_allclose(block.values[:, :13], SENT.values[numbers, :13], rtol=1e-6)
    return numbers.tolist(), rejected


ALL = list(range(60)), {}


@pytest.mark.parametrize("link", pmus.LINKS)
@pytest.mark.parametrize(("sender", "suffix"), [("192.0.2.7", ".pcap"), ("2001:db8::7", ".pcapng")])
def test_every_link_carries_tcp_and_fragmented_udp(tmp_path, link, sender, suffix):
    path, wire = tmp_path / f"a{suffix}", Wire(sender, port=31_000)
    assert rows(write_capture(path, wire.tcp(BYTES, 101), link)) == ALL
    fragments = wire.udp(FRAMES, 48)
    fragments[:4] = fragments[:4][::-1]
    assert rows(write_capture(path, fragments, link)) == ALL


def test_each_interface_has_its_own_link_type(tmp_path, program):
    other = stream_of(Recording(1, source="oak")).frames()
    parts = [
        write_capture(tmp_path / "a.pcap", Wire().tcp(BYTES)),
        write_capture(tmp_path / "b.pcap", Wire("192.0.2.8").udp(other), "cooked"),
    ]
    subprocess.run([program("mergecap"), "-w", tmp_path / "c.pcapng", *parts], check=True)
    sources, rejected = read(tmp_path / "c.pcapng")
    assert ({name: len(one.time_ns) for name, one in sources.items()}, rejected) == (
        {"elm": 60, "oak": 30},
        {},
    )


@pytest.mark.parametrize("handshake", [True, False])
def test_repeated_overlapping_and_reordered_segments_change_nothing(tmp_path, handshake):
    opening, *segments = Wire().tcp(BYTES, 97)
    segments += Wire().tcp(BYTES, 150)[1::3]
    np.random.default_rng(0).shuffle(segments)
    assert rows(write_capture(tmp_path / "a.pcap", [opening] * handshake + segments)) == ALL


@pytest.mark.parametrize("patience", [500, 2**20])
def test_a_lost_segment_costs_only_its_frames(tmp_path, monkeypatch, patience):
    monkeypatch.setattr(captured_frames, "_WAITING_BYTES", patience)
    segments = Wire().tcp(BYTES, 100)
    del segments[11]
    first, last = ((at - len(FRAMES[0])) // len(FRAMES[1]) for at in (1000, 1099))
    numbers, rejected = rows(write_capture(tmp_path / "a.pcap", segments))
    assert numbers == [row for row in range(60) if not first <= row <= last]
    assert rejected == {"too_large": 1, "undecodable": 1}


def test_frames_before_the_first_configuration_are_read_by_it(tmp_path):
    data = b"".join([*FRAMES[1:40], FRAMES[0], *FRAMES[40:]])[30:]
    assert rows(write_capture(tmp_path / "a.pcap", Wire().tcp(data, handshake=False)))[0] == ALL[0][1:]


def test_but_not_if_they_announced_a_change(tmp_path):
    old = stream_of(Recording(2, volts=100))
    old.pmus[0].block.values[:, 13] = 0x0400
    packets = Wire().udp([*old.data()[:10], FRAMES[0], *FRAMES[11:]])
    assert rows(write_capture(tmp_path / "a.pcap", packets)) == (ALL[0][10:], {"no_configuration": 10})


def test_a_device_is_one_stream_across_connections_and_clients(tmp_path):
    first = Wire(client_port=1025).tcp(b"".join(FRAMES[:31]))
    again = Wire(client_port=1026).tcp(b"".join([FRAMES[0], *FRAMES[31:]]))
    other_client = Wire(client_port=60_000).tcp(BYTES, handshake=False)
    assert rows(write_capture(tmp_path / "a.pcap", first + again + other_client)) == ALL


def test_other_traffic_is_no_bad_data_and_another_device_is_another_source(tmp_path):
    noise = Wire(port=443).tcp(np.random.default_rng(0).bytes(100_000))
    path = write_capture(tmp_path / "a.pcap", Wire().tcp(BYTES) + noise + Wire("192.0.2.8").udp(FRAMES))
    sources, rejected = read(path)
    assert (list(sources), rejected) == (["elm", "elm@192.0.2.8:4712"], {})


def test_a_capture_that_breaks_off_is_read_up_to_there(tmp_path, caplog):
    path = write_capture(tmp_path / "a.pcap", Wire().udp(FRAMES))
    path.write_bytes(path.read_bytes()[:-10])
    assert rows(path)[0] == ALL[0][:-1]
    assert "cut off or damaged after packet 60" in caplog.text


def test_a_capture_with_nothing_to_read_says_why(tmp_path):
    path = tmp_path / "a.pcap"
    with pytest.raises(UserError, match=r"60 C37.118 data frames, but no configuration"):
        read(write_capture(path, Wire().udp(FRAMES[1:])))
    with pytest.raises(UserError, match=r"no whole C37.118 data frame"):
        read(write_capture(path, Wire().udp([b"hello"])))
    path.write_text("time,freq\n")
    with pytest.raises(UserError, match="not a pcap"):
        read(path)


@settings(max_examples=100)
@given(st.integers(0, 2**32), st.sampled_from([".pcap", ".pcapng"]), st.booleans())
def test_a_cut_or_corrupted_capture_gives_no_wrong_value_and_no_crash(tmp_path_factory, seed, suffix, tcp):
    rng, path = np.random.default_rng(seed), tmp_path_factory.getbasetemp() / f"damaged{suffix}"
    wire = Wire(str(rng.choice(["192.0.2.7", "2001:db8::7"])))
    packets = wire.tcp(b"".join(FRAMES[:12]), 90) if tcp else wire.udp(FRAMES[:12], 48)
    data = bytearray(write_capture(path, packets, str(rng.choice(list(pmus.LINKS)))).read_bytes())
    for at in rng.integers(0, len(data), rng.integers(1, 8)):
        data[at] = rng.choice([0, 255, rng.integers(256)])
    path.write_bytes(data[: rng.choice([len(data), rng.integers(len(data))])])
    try:
        sources, _ = read(path)
    except UserError:
        return
    for block in sources.values():
        assert set(block.values[:, 0].tolist()) <= set(SENT.values[:, 0].tolist())
