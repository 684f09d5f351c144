import numpy as np
import pytest

from gridcls.errors import UserError
from gridcls.signals.sample_grid import Slots
from tests.readers.samples import T0, comtrade, read, settings, stamps

CONFIG = settings(["va", "ia"], "waveform", 960)
RAW = np.arange(100) * 10 - 300
COLUMNS = {"UL1,,,kV,0.5,1,0,-999,999,100,1,P": RAW, "IL1,,,A,0.1,0,0,-999,999,600,5,S": RAW}
EXPECTED = np.column_stack([(RAW * 0.5 + 1) * 1000, RAW * 0.1 * 120])


@pytest.mark.parametrize("form", ["ASCII", "BINARY", "BINARY32", "FLOAT32"])
@pytest.mark.parametrize("single_file", [False, True])
def test_every_form_gives_primary_volts_and_amperes_on_utc(tmp_path, form, single_file):
    path = comtrade(
        tmp_path / "r.cfg",
        COLUMNS,
        [(960, 100)],
        form,
        "2013",
        "01/03/2026,02:30:00.000000",
        tail=["-5h30,x", "0,0"],
    )
    if single_file:
        parts = [
            b"--- file type: CFG ---\r\n",
            path.read_bytes(),
            f"--- file type: DAT {form} ---\r\n".encode(),
        ]
        (path := tmp_path / "r.CFF").write_bytes(b"".join(parts) + (tmp_path / "r.dat").read_bytes())
    times, values = read(path, CONFIG)[0]["ELM/R1"]
    assert np.abs(times - stamps(100, 960)).max() <= 1
    np.testing.assert_allclose(values, EXPECTED, rtol=1e-6)


def test_a_1991_record_has_the_month_first_a_short_year_and_local_time(tmp_path):
    comtrade(
        tmp_path / "r.cfg",
        {"VA,A,,V,2,0,0,-999,999": RAW},
        [(960, 100)],
        year="1991",
        start="03/01/26,09:00:00.000000",
    )
    config = settings(
        ["va", "ia"], "waveform", 960, input={"time_zone": "Europe/Berlin", "source_from": "file"}
    )
    times, values = read(tmp_path / "r.dat", config)[0]["r"]
    assert times[0] == T0 and values[:, 0].tolist() == (2 * RAW).tolist()


@pytest.mark.parametrize("stated", [True, False])
def test_several_rates_or_bare_stamps_become_one_rate(tmp_path, stated):
    seconds = np.r_[np.arange(480) / 4800, 479 / 4800 + np.arange(1, 201) / 960]
    columns = {"VA,A,,V,0.001,0,0,-999,999,1,1,P": np.rint(1000 * np.sin(377 * seconds)).astype(int)}
    rates = [(4800, 480), (960, 680)] if stated else []
    path = comtrade(tmp_path / "r.cfg", columns, rates, ticks=np.rint(seconds * 1e6).astype(int))
    times, values = read(path, CONFIG)[0]["ELM/R1"]
    assert (np.diff(Slots(4800).of(times)) == 1).all() and len(times) == 1480
    assert np.abs(values[:, 0] - np.sin(377 * (times - T0) / 1e9)).max() < 0.01


def test_missing_and_cut_off_samples_are_not_read_as_zero(tmp_path):
    path = comtrade(
        tmp_path / "r.cfg", {"VA,A,,V,1,0,0,-999,999,1,1,P": [5, -32768, 7, 8]}, [(960, 9)], "BINARY"
    )
    found, rejected = read(path, CONFIG)
    np.testing.assert_array_equal(found["ELM/R1"][1][:, 0], [5, np.nan, 7, 8])
    assert rejected == {"bad_row": 5}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("960,100", "960,99999999999"),
        ("2,2A", "2,999999999A"),
        ("ASCII", "EBCDIC"),
        ("01/03", "03/31"),
        ("01/03/2026", ""),
        ("0.5", "x"),
    ],
)
def test_a_broken_record_is_refused(tmp_path, old, new):
    path = comtrade(tmp_path / "r.cfg", COLUMNS, [(960, 100)])
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(UserError, match=r"r\.cfg"):
        read(path, CONFIG)


def test_a_record_without_its_data_says_so(tmp_path):
    comtrade(tmp_path / "r.cfg", COLUMNS, [(960, 100)]).with_suffix(".dat").unlink()
    with pytest.raises(UserError, match=r"no \.dat file"):
        read(tmp_path, CONFIG)


@pytest.mark.parametrize("suffix", [".cfg", ".cff"])
def test_a_byte_of_another_code_page_does_not_cost_the_record(tmp_path, suffix):
    path = comtrade(tmp_path / "r.cfg", COLUMNS, [(960, 100)])
    content = path.read_bytes().replace(b"ELM", "Süd".encode("cp1252"))
    if suffix == ".cff":
        data = (tmp_path / "r.dat").read_bytes()
        content = b"--- file type: CFG ---\r\n" + content + b"--- file type: DAT ASCII ---\r\n" + data
    (path := path.with_suffix(suffix)).write_bytes(content)
    np.testing.assert_allclose(read(path, CONFIG)[0][r"S\xfcd/R1"][1], EXPECTED, rtol=1e-6)
    config = settings(["va", "ia"], "waveform", 960, input={"encoding": "cp1252"})
    assert list(read(path, config)[0]) == ["Süd/R1"]


@pytest.mark.parametrize("name", ["event.CEV", "capture.txt"])
def test_a_relays_own_report_is_told_what_it_is(tmp_path, name, caplog):
    (tmp_path / name).write_text('\x02"FID","0143"\n"FID=RELAY-1","0000"\nVA(V),VB(V)\n3.6,-7783.3\n')
    with pytest.raises(UserError, match=r"compressed event report.*Export it as COMTRADE"):
        read(tmp_path, CONFIG)
    comtrade(tmp_path / "r.cfg", COLUMNS, [(960, 100)])
    assert list(read(tmp_path, CONFIG)[0]) == ["ELM/R1"] and "compressed event report" in caplog.text


def test_a_quantity_that_the_config_leaves_out_is_named(tmp_path, caplog):
    path = comtrade(tmp_path / "r.cfg", COLUMNS, [(960, 100)])
    read(path, CONFIG)
    assert "not read" not in caplog.text
    read(path, settings(["ia"], "waveform", 960))
    assert "It has va, which are not read unless signal.channels" in caplog.text
