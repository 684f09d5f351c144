"""Wireshark's dissector is the independent reference, for the reader and for the tests' own encoder."""

import re
import subprocess
from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pytest

from gridcls.readers.c37118.configuration import parse
from gridcls.readers.c37118.data_frames import DataLayout
from gridcls.readers.files.captured_frames import captured_frames
from gridcls.readers.files.pcap_format import PacketCapture
from tests import pmus
from tests.grids import Recording, with_sag

CAPTURES = {"C37.118_1PMU_UDP": 356, "C37.118_4in1PMU_TCP": 1342, "c37_1100_clean_tcp": 422}
_VALUES = re.compile(
    r"Phasor #\d+: \".*\", *(\S+)[VA] ∠ *(\S+)°|actual frequency: (\S+)Hz|Actual frequency value: (\S+)"
    r"|Rate of change of frequency: ([^\sH]+)"
)


def dissected(program, path):
    """For each data frame: its time in seconds, the stations' STAT, and all their other values in order."""
    command = [program("tshark"), "-n", "-r", path, "-O", "synphasor", "-d", "udp.port==4712,synphasor"]
    text = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    times, stats, values = [], [], []
    for frame in re.split(r"IEEE C37.118 Synchrophasor Protocol, ", text):
        if frame.startswith("Data Frame [correct]"):
            second = datetime.strptime(re.search(r"SOC time stamp: (.*?)\.", frame)[1], "%b %d, %Y %H:%M:%S")
            milliseconds = float(re.search(r"Fraction of second: (\S+)", frame)[1])
            times.append(round(second.replace(tzinfo=UTC).timestamp()) * 10**9 + round(milliseconds * 1e6))
            flags = [re.findall(r"([01. ]{19}) = ", one)[:9] for one in frame.split("Station: ")[1:]]
            stats.append(
                [sum(int(bits.replace(" ", "").replace(".", "0"), 2) for bits in one) for one in flags]
            )
            values.append([float(value) for found in _VALUES.findall(frame) for value in found if value])
    return np.array(times), np.array(stats), np.array(values)


def assert_as_tshark(program, path, count):
    """Every phasor, also those that are in no source. Returns tshark's values."""
    found = [one.value for one in captured_frames(path, Counter(), print)]
    configuration = parse([next(one for one in found if one[1] >> 4 in (3, 5))])
    layout = DataLayout(configuration)
    time_ns, table = layout.decode(b"".join(one for one in found if one[1] >> 4 == 0))
    times, stats, values = dissected(program, path)
    order = [
        column
        for first, station in zip(layout.first_columns, configuration.stations, strict=True)
        for column in (*range(first + 3, first + 3 + 2 * len(station.phasors)), first + 1, first + 2)
    ]
    assert len(times) == len(time_ns) == count
    assert np.abs(time_ns - times).max() < 1000
    assert (table[:, layout.first_columns] == stats).all()
    np.testing.assert_allclose(table[:, order], values, rtol=1e-6, atol=0.00055)  # it prints three decimals
    return values


@pytest.mark.parametrize(("name", "count"), CAPTURES.items())
def test_every_value_of_a_real_capture_is_tsharks(data, program, name, count):
    path, rejected = data / "c37118" / f"{name}.pcap", Counter()
    values = assert_as_tshark(program, path, count)
    sources = pmus.joined(PacketCapture(path, Recording(1).settings()).blocks(rejected, print))
    assert not rejected
    assert {len(block.time_ns) for block in sources.values()} == {count}
    # Where tshark has each role of the first station.
    places = {"ia": 0, "ib": 2, "ic": 4, "i1": 8, "va": 10, "vb": 12, "vc": 14, "v1": 18, "freq": 20}
    if name.startswith("C37"):
        places = {"va": 0, "vb": 2, "vc": 4, "freq": 6}
    first = sources["PMU1" if name.startswith("C37") else "Reporting1"]
    for role, place in places.items():
        own = first.channels.index(role if role == "freq" else f"{role}_mag")
        np.testing.assert_allclose(
            first.values[:, own : own + 2], values[:, place : place + 2], 1e-6, 0.00055
        )
    assert list(sources) in (["PMU1"], ["PMU1", "PMU2", "PMU3", "PMU4"], ["Reporting1"])


@pytest.mark.parametrize("number", [2, 3])
def test_tshark_reads_every_format_as_the_encoder_meant_and_as_gridcls_does(program, tmp_path, number):
    recording = with_sag(1, 0.3, 0.6, nominal=50, rate=25)
    recording.frequency = recording.frequency + 0.04
    block, extras = recording.block(), {"analogs": 2, "digitals": 1, "angle_offset": 0.3 * (number == 3)}
    stations = [pmus.Pmu(block, recording.channels, form, form + 1, 50, **extras) for form in range(16)]
    frames = pmus.Stream(stations, 25, time_base=2**24 - 1).frames(number)
    path = pmus.write_capture(tmp_path / "all.pcap", pmus.Wire().tcp(b"".join(frames)))
    values = assert_as_tshark(program, path, 25).reshape(25, 16, 14)
    error = values[..., :13] - block.values[:, None, :13]
    assert np.abs(error[..., 0:12:2] / block.values[:, None, 0:12:2]).max() < 1e-4
    assert np.abs((error[..., 1:12:2] + 180) % 360 - 180).max() < 0.005
    assert np.abs(error[..., 12]).max() < 0.0006
