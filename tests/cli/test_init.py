from collections import Counter

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from gridcls.cli.init import init
from gridcls.config.load import load
from gridcls.errors import UserError
from gridcls.readers.files.recordings import read_files
from tests.readers.samples import read, spelt, stamps, write

TIMES = stamps(600)
VOLTS = np.round(132_800 + np.random.default_rng(0).normal(0, 20, 600), 1)
DEGREES = (np.arange(600) * 2.0 + 180) % 360 - 180
ROWS = list(zip(TIMES.tolist(), VOLTS.tolist(), DEGREES.tolist(), strict=True))


@pytest.fixture
def drafted(tmp_path, monkeypatch):
    """Writes the rows as ELM.csv, runs the command on it, and gives the config and what was said."""
    monkeypatch.chdir(tmp_path)
    app = typer.Typer()
    app.command()(init)

    def drafted(rows, *options):
        result = CliRunner().invoke(
            app, [str(write(tmp_path / "ELM.csv", rows)), *options], catch_exceptions=False
        )
        assert result.exit_code == 0, result.output
        return load(), result.stdout

    return drafted


def assert_reads(folder, config, source, expected, within_ns=0):
    found, rejected = read(folder / "ELM.csv", config)
    assert not rejected and np.abs(found[source][0] - TIMES).max() <= within_ns
    assert (config.signal.sample_rate_hz, config.signal.channels) == (30, list(expected))
    np.testing.assert_allclose(
        found[source][1], np.column_stack(np.broadcast_arrays(*expected.values())), atol=0.01
    )


def test_an_openhistorian_export_has_several_sources_side_by_side(drafted, tmp_path):
    header = ['"Timestamp"', '"[42] ELM:FREQ"', '"[43] ELM:VPHM"', '"[44] OAK:FREQ"']
    rows = [
        [spelt(t, "%m/%d/%Y %H:%M:%S.%f")[:-3], 59.987, "NaN" if t == TIMES[1] else v, 60.01]
        for t, v, _ in ROWS
    ]
    config, said = drafted([header, *rows])
    assert config.input.date_order == "mdy" and "--date-order" in said and "--time-zone" in said
    volts = np.where(TIMES[1] == TIMES, np.nan, VOLTS)
    assert_reads(tmp_path, config, "ELM", {"v1_mag": volts, "freq": 59.987}, within_ns=10**6)
    assert_reads(tmp_path, config, "OAK", {"v1_mag": volts * np.nan, "freq": 60.01}, within_ns=10**6)


def test_a_phasorpoint_export_has_its_angles_in_radians(drafted, tmp_path):
    rows = [[t // 10**6, 50.01, 0.002, v, np.radians(a)] for t, v, a in ROWS]
    config, said = drafted([["ts", "f", "dfdt", "v_va1_m", "v_va1_a"], *rows])
    assert config.signal.nominal_frequency_hz == 50 and "radians" in said
    expected = {"va_mag": VOLTS, "va_ang": DEGREES, "freq": 50.01, "rocof": 0.002}
    assert_reads(tmp_path, config, "ELM", expected, within_ns=10**6)


@pytest.mark.parametrize("unit", ["deg", "rad"])
def test_a_slowly_turning_angle_shows_its_unit_against_the_frequency(drafted, unit):
    angles = (TIMES[:60] - TIMES[0]) / 1e9 * -0.004 * (360 if unit == "deg" else 2 * np.pi)
    config, _ = drafted([["time", "va_ang", "freq"], *zip(TIMES, angles, [59.996] * 60, strict=False)])
    assert config.input.angle_unit == unit


@pytest.mark.parametrize("rate", [25, 240, 960, 1000])
def test_the_rate_shows_through_stamps_cut_to_the_millisecond(drafted, rate):
    config, _ = drafted([["time", "x"], *zip(stamps(600, rate) // 10**6, VOLTS, strict=True)])
    assert config.signal.sample_rate_hz == rate


def test_a_btrdb_export_has_paths_for_headings_and_nanoseconds(drafted, tmp_path):
    config, _ = drafted([["time", "elm/pmu1/FREQ", "elm/pmu1/L1MAG"], *([t, 60_002, v] for t, v, _ in ROWS)])
    assert_reads(tmp_path, config, "elm/pmu1", {"va_mag": VOLTS, "freq": 60.002})


def test_a_long_table_may_have_its_source_in_a_column(drafted, tmp_path):
    rows = [["OAK", t, name, value] for t, v, a in ROWS for name, value in [("vmag", v), ("vang", a)]]
    config, _ = drafted([["device", "time", "channel", "value"], *rows])
    assert_reads(tmp_path, config, "OAK", {"v1_mag": VOLTS, "v1_ang": DEGREES})


def test_steady_voltages_are_magnitudes_whatever_they_are_called(drafted, tmp_path):
    config, said = drafted([["time", "Va", "freq"], *([t, v, 5000.5] for t, v, _ in ROWS)])
    assert "CHECK THESE" in said and "frequency is in no known unit" in said
    assert_reads(tmp_path, config, "ELM", {"va_mag": VOLTS})


@pytest.mark.parametrize(
    ("offset_hz", "written"),
    [
        (-0.01, lambda off: 60 + off),
        (-0.01, lambda off: off),
        (-0.01, lambda off: 1 + off / 60),
        (-0.01, lambda off: np.rint(60_000 + 1000 * off)),
        (0.02, lambda off: np.rint(1000 * off)),
        (0.05, lambda off: np.rint(1000 * off)),
    ],
)
def test_a_frequency_in_any_usual_unit_is_read_in_hertz(drafted, tmp_path, offset_hz, written):
    off = offset_hz + np.round(0.004 * np.sin(np.arange(600) / 9), 3)
    config, _ = drafted([["time", "va_mag", "freq"], *zip(TIMES, VOLTS, written(off), strict=True)])
    assert config.signal.nominal_frequency_hz == 60
    np.testing.assert_allclose(read(tmp_path / "ELM.csv", config)[0]["ELM"][1][:, 1], 60 + off, atol=1e-4)


def sources_of(folder, config):
    return {
        block.source: set(block.channels or config.signal.channels)
        for block in read_files([folder], config, Counter())
    }


def test_a_second_line_is_a_source_and_another_makers_names_are_not(drafted, tmp_path):
    header = ["source", "time", "VA_MAG", "IA_MAG", "LINE2_IA_MAG", "U_L1_Magnitude", "V2_MAG"]
    rows = [row for t, v, _ in ROWS for row in (["ELM", t, v, 5, 7, "", 3], ["OAK", t, "", "", "", v, ""])]
    config, said = drafted([header, *rows])
    found = sources_of(tmp_path / "ELM.csv", config)
    assert list(found) == ["ELM", "ELM/LINE2", "OAK"] and all("va_mag" in roles for roles in found.values())
    assert "'V2_MAG'" in said.partition("CHECK THESE")[2]


@pytest.mark.parametrize(("third", "doubted"), [(120, False), (-60, True)])
def test_phases_that_are_not_120_degrees_apart_are_pointed_out(drafted, third, doubted):
    header = ["time", *(f"v{phase}_{part}" for phase in "abc" for part in ("mag", "ang"))]
    _, said = drafted([header, *([t, v, a, v, a - 120, v, a + third] for t, v, a in ROWS)])
    assert ("not 120 degrees apart" in said) == doubted


def test_a_folder_may_mix_kinds_rates_and_grids(drafted, tmp_path):
    waves = np.sin(2 * np.pi * 50 * np.arange(400) / 2000).round(4)
    write(tmp_path / "relay.csv", [["time", "Ua"], *zip(stamps(400, 2000), waves, strict=True)])
    write(tmp_path / "OAK.csv", [["time", "vmag", "f"], *([t, 1, 50.01] for t in stamps(600, 50))])
    config, said = drafted([["time", "va_mag", "freq"], *([t, v, 60] for t, v, _ in ROWS)], str(tmp_path))
    assert (config.signal.kind, config.signals["waveform"].nominal_frequency_hz) == ("phasor", 50)
    assert "Grids of 50 and 60 Hz" in said
    rates = {block.source: block.rate_hz for block in read_files([tmp_path], config, Counter())}
    assert rates == {"ELM": 30, "OAK": 50, "relay": 2000}


def test_an_ambiguous_date_names_the_option_that_settles_it(drafted, tmp_path):
    rows = [["time", "va_mag"], *([spelt(t + 3600 * 10**9, "%d/%m/%Y %H:%M:%S.%f"), v] for t, v, _ in ROWS)]
    with pytest.raises(UserError, match=r"line 2: '01/03/2026.*--date-order"):
        drafted(rows)
    config, _ = drafted(rows, "--date-order", "dmy", "--time-zone", "Europe/Berlin")
    assert_reads(tmp_path, config, "ELM", {"va_mag": VOLTS}, within_ns=1000)


def test_lateness_is_measured_and_gaps_alone_do_not_make_a_source_triggered(drafted):
    order = np.r_[0:100, 110:200, 100:110, 200:300, 400:600]
    config, said = drafted([["time", "va_mag"], *(ROWS[at][:2] for at in order)])
    assert config.quality.lateness_s == 5 and not config.signal.triggered and "Gaps: 1" in said


def test_short_records_shorten_the_window(drafted):
    config, _ = drafted(
        [["time", "va_mag"], *([t + at // 60 * 10**11, v] for at, (t, v, _) in enumerate(ROWS))]
    )
    assert config.signal.triggered and 24 <= config.window_samples <= 30


def test_a_sentinel_stays_one_unless_the_signal_could_take_it(drafted):
    volts = np.where(np.arange(600) // 10 == 5, 99_999, np.where(np.arange(600) // 10 == 9, 50_000.5, VOLTS))
    config, _ = drafted([["time", "va_mag"], *zip(TIMES, volts, strict=True)])
    assert {99_999, -9999} <= set(config.quality.sentinels)


def test_names_stay_text_in_the_config_and_on_the_terminal(drafted, tmp_path):
    name = 'a\\"]\x1b[31m\x7f = é.b'
    rows = [
        ["source", "time", '"' + name.replace('"', '""') + '"', '"x\n[store]\n"'],
        *(["[red]\x1b[2J", t, v, "text"] for t, v, _ in ROWS),
    ]
    config, said = drafted(rows)
    assert config.signal.kind == "generic" and "\x1b" not in said
    assert_reads(tmp_path, config, "[red]\x1b[2J", {name: VOLTS})


def test_kafka_options_beside_a_file_are_only_written_down(drafted):
    config, _ = drafted(
        [["time", "va_mag", "va_ang"], *ROWS], "--bootstrap", "localhost:19092", "--topic", "pmus"
    )
    assert (config.kafka.bootstrap_servers, config.kafka.topic) == ("localhost:19092", "pmus")
    assert config.input == type(config.input)()


def test_nothing_is_overwritten(drafted, tmp_path):
    (tmp_path / "gridcls.toml").write_text("mine")
    with pytest.raises(UserError, match="overwrites nothing"):
        drafted([["time", "va_mag", "va_ang"], *ROWS])
    assert (tmp_path / "gridcls.toml").read_text() == "mine"


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([["time", "va_mag"]], [], "no samples"),
        ([["time", "va_mag"], ROWS[0][:2]], [], "--rate"),
        ([["time", "note"], [TIMES[0], "x"]], [], "No channel"),
        ([["source", "start", "end", "label"], ["a", 1, 2, "b"]], [], "holds labels"),
        ([["time", "va_mag"], *([t // 10**9, v] for t, v, _ in ROWS[:90])], [], "share the time"),
        ([["time", "va_mag"], *([46082 + at / 30 / 86_400, 1] for at in range(99))], [], "spreadsheet"),
        ([["time", "va_mag"], *([46082 + at / 86_400, 1] for at in range(99))], [], "spreadsheet"),
        ([["time", "va_mag", "va_ang"], *ROWS], ["--source", "bus"], "Choose --source"),
        ([["time", "va_mag", "va_ang"], *ROWS], ["--time-zone", "Mars"], "IANA"),
        ([["time", "va_mag", "va_ang"], *ROWS], ["--config", "no/such/folder.toml"], "Cannot write"),
    ],
)
def test_what_cannot_be_drafted_says_why_and_leaves_no_config(drafted, tmp_path, rows, options, message):
    with pytest.raises(UserError, match=message):
        drafted(rows, *options)
    assert not (tmp_path / "gridcls.toml").exists()
