"""What real PMUs send when they are dead or on a test bench is no grid event."""

from collections import Counter

import pytest

from gridcls.readers.files.pcap_format import PacketCapture
from gridcls.readers.messages.decoder import Decoder
from tests import pmus
from tests.grids import Recording, run

SETTINGS = Recording(1).settings()


@pytest.mark.parametrize("name", ["C37.118_1PMU_UDP", "C37.118_4in1PMU_TCP", "c37_1100_clean_tcp"])
def test_the_real_captures_raise_no_event(data, name):
    result = run(
        SETTINGS, *PacketCapture(data / "c37118" / f"{name}.pcap", SETTINGS).blocks(Counter(), print)
    )
    assert (result.names, result.windows > 0) == ([], True)


@pytest.mark.parametrize("nominal_hz", [50.0, 60.0])
def test_a_pmu_that_dies_with_a_good_stat_is_bad_data_and_no_blackout(nominal_hz):
    stream = pmus.stream_of(Recording(30, nominal=nominal_hz), format=pmus.INT_POLAR)
    stream.pmus[0].block.values[300:600] = 0
    (block,) = Decoder(SETTINGS).decode(pmus.records(stream.frames()), "").blocks
    assert block.values[300, 12] == pytest.approx(65.536)
    result = run(SETTINGS, block)
    assert (result.names, result.problems["all_zero"]) == ([], 300)


@pytest.mark.parametrize(("current", "names"), [(1, []), (3, ["sag"])])
def test_without_a_clock_an_unbalance_at_the_start_is_a_sag_only_if_the_currents_share_it(current, names):
    recording = Recording(10)
    recording.voltage[:, 1:], recording.current[:, 1:] = 0.5, current
    block = recording.block()
    block.values[:, 13] = 0x2000
    assert run(SETTINGS, block).names == names
