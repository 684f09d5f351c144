"""Real recordings through `init` and the readers, against a decoding that shares no code with them."""

import csv
import math
import re
from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pyarrow.parquet as pq
import pytest

from gridcls.cli.init import init
from gridcls.config.load import load
from gridcls.readers.files.recordings import read_files
from tests.grids import run
from tests.readers.samples import read

PHASES = ["va", "vb", "vc", "vn", "ia", "ib", "ic", "in"]
CURRENTS = dict(zip(PHASES[4:], range(4), strict=True))
BAY = dict(zip(PHASES, range(8), strict=True))
# For each record: the position of each role's channel, and the hours by which it is ahead of UTC.
RECORDS = {
    "drewsilcock/real_1999_bin.cfg": ({"va": 5, "vb": 6, "vc": 7} | CURRENTS, 0),
    "handler/Comtrade1.cfg": (dict(zip(PHASES, [5, 6, 7, 8, 0, 1, 2, 3], strict=True)), 9),
    "keating/keating_1999.CFG": (dict(zip(PHASES, [4, 5, 6, 7, 0, 1, 2, 3], strict=True)), 0),
    "python_comtrade/sample_ascii.cff": (CURRENTS, -5.5),
    "python_comtrade/sample_ascii.cfg": (CURRENTS, -5.5),
    "python_comtrade/sample_iso8859-1.cfg": (CURRENTS, -5.5),
    "python_comtrade/sample_bin.cfg": (dict(zip(PHASES, range(4), strict=False)), 0),
    "python_comtrade/sample_float32.cff": ({"test/out1": 0}, 0),
    "xiong_tree_contact/BAY01_0001_20190110_112015_506.CFG": (BAY, 0),
    "xiong_tree_contact/BAY06_0001_20190110_112037_971.CFG": (BAY, 0),
    "xiong_tree_contact/BAY10_0001_20190110_112156_936.CFG": (BAY, 0),
}


@pytest.fixture
def drafted(tmp_path):
    def drafted(path, **options):
        init([path], config=tmp_path / "gridcls.toml", **options)
        return load(tmp_path / "gridcls.toml")

    return drafted


def decode_by_the_standard(path):
    """Local times in nanoseconds, and all analog channels in primary volts and amperes."""
    text = path.read_bytes()
    if path.suffix == ".cff":
        text, data = text.split(b"\n", 1)[1], re.split(rb"type: DAT.*\n", text)[1]
    else:
        data = path.with_suffix(".DAT" if path.suffix.isupper() else ".dat").read_bytes()
    lines = [[cell.strip() for cell in line.split(",")] for line in text.decode("latin-1").split("\n")]
    analog, digital = int(lines[1][1][:-1]), int(lines[1][2][:-1])
    _, _, (rate, count), (day, clock), _, (form,) = lines[2 + analog + digital :][:6]
    if form.upper() == "ASCII":
        raw = np.array([line.split(b",")[2 : 2 + analog] for line in data.splitlines()[: int(count)]], float)
    else:
        kind = {"BINARY": "<i2", "FLOAT32": "<f4"}[form.upper()]
        layout = [
            ("n", "<u4"),
            ("us", "<u4"),
            ("raw", kind, (analog,)),
            ("bits", "<u2", (math.ceil(digital / 16),)),
        ]
        rows = np.frombuffer(data, layout, int(count))
        raw = rows["raw"].astype(float)
    for values, (*_, unit, a, b, _, _, _, primary, secondary, side) in zip(raw.T, lines[2:], strict=False):
        ratio = float(primary) / float(secondary) if side in "Ss" else 1
        values[:] = (values * float(a) + float(b)) * ratio * (1000 if unit == "kV" else 1)
    start = datetime.strptime(f"{day} {clock[:8]}", "%d/%m/%Y %H:%M:%S").replace(tzinfo=UTC)
    after_ns = np.arange(len(raw)) * 1e9 / float(rate) if float(rate) else rows["us"] * 1e3
    return int(start.timestamp()) * 10**9 + int(clock[9:].ljust(9, "0")) + after_ns.astype(np.int64), raw


def test_no_record_is_left_out(data):
    folder = data / "files" / "comtrade"
    assert {str(path.relative_to(folder)) for path in folder.rglob("*.[cC][fF][gGfF]")} == set(RECORDS)


@pytest.mark.parametrize("name", RECORDS)
def test_a_comtrade_record_has_the_right_samples_units_and_times(data, drafted, name):
    path, (positions, hours) = data / "files" / "comtrade" / name, RECORDS[name]
    config = drafted(path, encoding="latin-1" if "iso8859" in name else None)
    assert config.signal.channels == list(positions) and config.signal.triggered
    found, rejected = read(path, config)
    times, values = next(iter(found.values()))
    local_times, expected = decode_by_the_standard(path)
    np.testing.assert_allclose(values, expected[:, list(positions.values())], rtol=1e-6)
    assert np.abs(times - local_times + int(hours * 3600e9)).max() <= 1000 and not rejected


def test_init_names_the_other_bay_and_takes_it_when_asked(data, drafted, capsys):
    config = drafted(data / "files/comtrade/handler", bay="LV")
    assert (config.input.channels["ia"], config.input.channels["va"]) == ("LV IR", "HV Bus VR")
    assert "AA1D1Q04KF21_0/HV'" in capsys.readouterr().out


def test_a_config_from_one_recorder_reads_those_of_other_makes(data, drafted):
    config = drafted(data / "files/comtrade/xiong_tree_contact", nominal_hz=60, encoding="latin-1")
    found, rejected = read(data / "files/comtrade", config)
    times, values = found["Nippon Steel Oita/AA1D1Q04KF21_0_AA1D1Q04KF21_0"]
    assert (len(found), rejected, len(times)) == (8, {}, 6 * 1200)
    assert values[:, 0].std() == pytest.approx(130_621, rel=1e-3)


def test_a_folder_of_records_gives_the_events_that_each_gives_alone(data, drafted, tmp_path):
    def events(path):
        config = drafted(path)
        (tmp_path / "gridcls.toml").unlink()
        return run(config, *read_files([path], config, Counter())).objects

    folder = data / "files" / "comtrade"
    alone = {event["id"]: event for name in RECORDS for event in events(folder / name)}
    assert len(alone) >= 4 and {event["id"]: event for event in events(folder)} == alone


def test_the_micro_pmu_export_has_the_right_samples_sources_and_times(data, drafted):
    folder = data / "files" / "csv" / "lbnl_upmu"
    config = drafted(folder / "FG_raw_data.csv")
    assert (config.signal.kind, config.signal.sample_rate_hz) == ("phasor", 120)
    found, rejected = read(folder, config)
    assert (list(found), rejected) == (["B90", "FG", "FL"], {})
    units = {"L": "Vrms", "C": "Arms"}
    names = [f"{q}{n}-{part}" for q in "LC" for n in "123" for part in (f"Mag [{units[q]}]", "Ang [Deg]")]
    for source, (times, values) in found.items():
        rows = list(csv.DictReader((folder / f"{source}_raw_data.csv").read_text().splitlines()))
        assert times.tolist() == [int(row[""]) for row in rows]
        np.testing.assert_array_equal(
            values, np.float32([[float(row[name]) for name in names] for row in rows])
        )


@pytest.mark.parametrize(
    ("name", "signal", "window"),
    [
        ("generator/learn.parquet", ("waveform", 960, 60, True), 128),
        ("upmu/sags.parquet", ("phasor", 120, 60, True), 64),
        ("mains/quiet.parquet", ("waveform", 400, 50, False), 64),
    ],
)
def test_native_recordings_are_described_and_pass_untouched(data, drafted, name, signal, window):
    config, table = drafted(data / "streams" / name), pq.read_table(data / "streams" / name)
    found = config.signal
    assert (found.kind, found.sample_rate_hz, found.nominal_frequency_hz, found.triggered) == signal
    assert config.window_samples == window and (-9999 in config.quality.sentinels) != ("mains" in name)
    source = table["source"][0].as_py()
    table = table.filter(pq.filters_to_expression([("source", "=", source)]))
    times, values = read(data / "streams" / name, config)[0][source]
    np.testing.assert_array_equal(times, table["time"].cast("int64"))
    np.testing.assert_array_equal(values, np.column_stack([table[role] for role in found.channels]))
