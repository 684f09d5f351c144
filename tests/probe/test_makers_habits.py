"""One sag, as various makers name and write it."""

from collections import Counter

import numpy as np
import pytest

from gridcls.cli.init import init
from gridcls.config.load import load, validate
from gridcls.errors import UserError
from gridcls.readers.files.recordings import read_files
from gridcls.stream.detect.engine import Engine
from gridcls.stream.replay import reports

SECONDS = np.arange(400) / 50
DIP = (SECONDS >= 5) & (SECONDS < 5.5)
NOISE = np.random.default_rng(0).normal(0, 1, len(SECONDS))
STEADY, ANGLE, FREQ = 7620 + NOISE, 20 + 9 * SECONDS, 50 + NOISE / 500
SAGGED = STEADY * np.where(DIP, 0.6, 1)


def table(folder, columns, below=(), times=1_773_475_200 + SECONDS):
    rows = (",".join(f"{cell:.3f}" for cell in row) for row in zip(times, *columns.values(), strict=True))
    (folder / "elm_20260314_080000.csv").write_text("\n".join([",".join(["Time", *columns]), *below, *rows]))


def record(folder, channels, rate_hz, status=()):
    """Each channel is its name, phase and unit, and its values."""
    count = len(channels[0][-1])
    lines = ["ELM,R1,1999", f"{len(channels) + len(status)},{len(channels)}A,{len(status)}D"]
    for at, (name, phase, unit, _) in enumerate(channels, 1):
        lines.append(f"{at},{name},{phase},,{unit},0.0001,0,0,-99999999,99999999,1,1,P")
    lines += [f"{at},{name},,,0" for at, (name, _) in enumerate(status, 1)]
    lines += ["50", "1", f"{rate_hz},{count}", *["14/03/2026,08:00:00.000000"] * 2, "ASCII", "1"]
    (folder / "r.cfg").write_text("\n".join(lines))
    columns = [np.arange(count) + 1, np.arange(count) * 1e6 / rate_hz]
    columns += [one[-1] * 10_000 for one in channels] + [bits for _, bits in status]
    np.savetxt(folder / "r.dat", np.column_stack(columns), "%d", ",")


def replayed(folder):
    """The sources, and each event's source, conditions and depth."""
    init([folder], config=folder / "gridcls.toml")
    engine = Engine(settings := load(folder / "gridcls.toml"))
    found = reports(engine, read_files([folder], settings, Counter()))
    events = {one.event.id: one.event for report in found for one in report.findings}.values()
    return list(engine.sources), [
        (one.source, *one.conditions, round(one.measures["residual_pu"], 1)) for one in events
    ]


def three_waves():
    seconds = np.arange(600) / 1000
    dip = (seconds >= 0.2) & (seconds < 0.3)
    return [
        np.sin(2 * np.pi * (50 * seconds - at / 3)) * np.where(dip & (at == 0), 0.6, 1) for at in range(3)
    ]


@pytest.mark.parametrize(
    ("columns", "below"),
    [
        ({"ELM:Magnitude:Va": SAGGED, "ELM:Angle:Va": ANGLE}, ()),
        ({"ELM|Va|Mag": SAGGED, "ELM|Va|Ang": ANGLE, "ELM|F": FREQ, "OAK|Va|Mag": STEADY, "OAK|F": FREQ}, ()),
        ({"ELM.Bus1.V": SAGGED, "ELM.Bus1.A": ANGLE, "ELM.F": FREQ}, ["Type,VPM,VPA,F", "Second,V,Deg,Hz"]),
    ],
)
def test_headings_are_cut_where_the_station_ends(tmp_path, columns, below):
    table(tmp_path, columns, below)
    sources, events = replayed(tmp_path)
    assert events == [("ELM", "sag", 0.6)]
    assert set(sources) <= {"ELM", "OAK"}


def test_jsis_signals_without_a_station_are_one_source(tmp_path):
    table(tmp_path, {"s1": SAGGED, "s2": ANGLE, "s3": FREQ}, ["T,VPM,VPA,F", "s,V,Deg,Hz"], SECONDS)
    (source,), events = replayed(tmp_path)
    assert events == [(source, "sag", 0.6)]
    assert load(tmp_path / "gridcls.toml").signal.channels == ["v1_mag", "v1_ang", "freq"]


def test_a_config_may_name_a_jsis_signal_as_the_file_does(tmp_path):
    table(tmp_path, {"ELM.Bus1": SAGGED, "ELM.F": FREQ}, ["T,VPM,F", "s,kV,Hz"], SECONDS)
    signal = {"kind": "phasor", "sample_rate_hz": 50, "channels": ["v1_mag"]}
    settings = validate({"signal": signal, "input": {"channels": {"v1_mag": "ELM.Bus1"}}})
    (block,) = read_files([tmp_path], settings, Counter())
    assert block.values[:, 0] == pytest.approx(1000 * SAGGED)


PHASOR = SAGGED * np.exp(1j * np.radians(ANGLE))
POLAR = [("Bus", "Am", "V", SAGGED), ("Bus", "Aa", "deg", ANGLE)]


@pytest.mark.parametrize(
    "channels", [POLAR, [("Bus", "Pr", "V", PHASOR.real), ("Bus", "Pi", "V", PHASOR.imag)]]
)
def test_a_records_two_parts_of_one_name_are_one_phasor(tmp_path, channels):
    record(tmp_path, channels, 50)
    assert replayed(tmp_path) == (["ELM/R1"], [("ELM/R1", "sag", 0.6)])


def test_a_dip_that_a_record_flags_in_words_is_no_event(tmp_path):
    record(tmp_path, POLAR, 50, [("ELM Data Invalid", DIP)])
    assert replayed(tmp_path) == (["ELM/R1"], [])


@pytest.mark.parametrize("unit", ["", "pu"])
def test_a_simulators_three_phases_need_no_unit(tmp_path, unit):
    record(tmp_path, [(f"N{at}", "", unit, wave) for at, wave in enumerate(three_waves(), 1)], 1000)
    assert replayed(tmp_path) == (["ELM/R1"], [("ELM/R1", "sag", 0.6)])


def test_waveforms_whose_milliseconds_pass_for_seconds_are_refused(tmp_path):
    table(tmp_path, dict(zip(["VA", "VB", "VC"], three_waves(), strict=True)), times=np.arange(600))
    with pytest.raises(UserError, match=r"swing about zero.*--time-unit"):
        replayed(tmp_path)


@pytest.mark.parametrize(
    ("columns", "warning"),
    [
        ({"Spannung": SAGGED, "freq": FREQ}, "among 'Spannung'"),
        ({"A:VPHM": STEADY, "A:freq": FREQ, "B:VPHM": STEADY, "B:freq_dev": 45 + NOISE}, "read: 'freq_dev'"),
        ({"A:VPHM": STEADY, "A:freq": FREQ, "B:VPHM": STEADY, "B:freq": NOISE / 500}, "not those of 'B'"),
    ],
)
def test_what_cannot_be_read_rightly_is_said_prominently(tmp_path, capsys, columns, warning):
    table(tmp_path, columns)
    init([tmp_path], config=tmp_path / "gridcls.toml")
    assert warning in capsys.readouterr().out.partition("CHECK THESE")[2]
