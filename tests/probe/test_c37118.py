"""`init` and `replay` on C37.118, in captures and on a topic."""

import pytest

from gridcls.config.load import load
from gridcls.errors import UserError
from gridcls.probe.draft import draft
from gridcls.probe.findings import Options
from gridcls.probe.topic import probe_messages
from tests import pmus
from tests.grids import Recording, with_sag
from tests.sites import Site


def drafted_site(folder, *paths):
    site = Site(folder)
    (folder / "gridcls.toml").unlink()
    return site, site("init", *paths).stdout


def test_the_real_captures_are_read_whole_and_what_is_left_out_is_said(data, tmp_path):
    site, said = drafted_site(tmp_path, data / "c37118")
    assert "'IN P', 'VN P'" in said.partition("CHECK THESE")[2]
    files = site.json("replay", data / "c37118")["files"]
    assert [(one["samples"], one["sample_rates_hz"]) for one in files] == [
        (356, [50]),
        (4 * 1342, [50]),
        (422, [60]),
    ]


def test_a_capture_in_parts_gives_its_event_beside_a_table_and_a_capture_of_something_else(tmp_path):
    frames = pmus.stream_of(with_sag(12, 8, 8.5), Recording(12, source="oak"), format=pmus.INT_POLAR).frames()
    (folder := tmp_path / "in").mkdir()
    for name, own in (("1.pcap", frames[:100]), ("2.pcapng", frames[100:]), ("dns.pcap", [b"other"])):
        pmus.write_capture(folder / name, pmus.Wire().udp(own))
    rows = "".join(f"ash,{1772352000 + at / 10},{60 + at % 3 / 1000}\n" for at in range(100))
    (folder / "ash.csv").write_text(f"source,time,freq\n{rows}")
    site, said = drafted_site(tmp_path, folder)
    summary = site.json("replay", folder)
    assert (summary["samples"], summary["rejected"]) == (2 * 360 + 100, {})
    assert "dns.pcap has no whole C37.118" in said
    site.settings = load(tmp_path / "gridcls.toml")
    assert [(event["source"], event["class"]) for event in site.events()] == [("elm", "sag")]


def test_on_a_topic_streams_that_share_a_station_name_are_named_by_their_keys():
    frames = pmus.stream_of(Recording(3, rate=50, nominal=50.0)).frames()
    findings = probe_messages(
        {0: pmus.records(frames, b"north"), 1: pmus.records(frames, b"south")}, Options()
    )
    sections = draft(findings, Options())
    assert (findings.survey.sources, sections["input"]["source_from"]) == (["elm@north", "elm@south"], "key")
    signal = sections["signal"]
    assert (signal["sample_rate_hz"], signal["nominal_frequency_hz"], signal.get("triggered")) == (
        50,
        50,
        None,
    )


def test_frames_may_share_a_topic_but_need_their_configuration():
    frames = pmus.stream_of(Recording(3)).frames()
    texts = [
        b'{"pmu": "ash", "time": %d, "f": 60.0%d}' % (1772352000000 + 100 * at, at % 3) for at in range(50)
    ]
    assert set(probe_messages({0: pmus.records(frames + texts)}, Options()).survey.sources) == {"ash", "elm"}
    with pytest.raises(UserError, match="no configuration frame"):
        probe_messages({0: pmus.records(frames[1:])}, Options())
