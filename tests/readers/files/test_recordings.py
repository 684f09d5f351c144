import gzip
import tracemalloc
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gridcls.errors import UserError
from gridcls.readers.files import csv_format, long_form, parquet_format
from gridcls.readers.files.recordings import read_files
from tests.readers.samples import T0, read, settings, spelt, stamps, write

CONFIG = settings()
TIMES = stamps(60) // 1000 * 1000
VALUES = np.column_stack([1328.5 + np.arange(60), np.full(60, 59.987)]).astype(np.float32)
HEADER = ["source", "time", "va_mag", "freq"]
ROWS = [["ELM", spelt(time), 1328.5 + at, 59.987] for at, time in enumerate(TIMES)]
TEXT = "".join(",".join(map(str, row)) + "\n" for row in [HEADER, *ROWS])


def assert_all_of_elm(path, config=CONFIG, rejected=None):
    found, counted = read(path, config)
    assert (list(found), counted) == (["ELM"], rejected or {})
    np.testing.assert_array_equal(found["ELM"][0], TIMES)
    np.testing.assert_array_equal(found["ELM"][1], VALUES)


def dated(form):
    return "source;time;va_mag;freq\n" + "".join(
        f"ELM;{spelt(t, form)};{r[2]};{r[3]}\n" for t, r in zip(TIMES, ROWS, strict=True)
    )


VARIANTS = {
    "plain": TEXT,
    "byte order mark": "\ufeff" + TEXT,
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "tabs": TEXT.replace(",", "\t"),
    "spaces": TEXT.replace(",", " , "),
    "quotes": '"' + TEXT.replace(",", '","').replace("\n", '"\n"')[:-1],
    "decimal comma": TEXT.replace(",", ";").replace(".", ","),
    "thousands": TEXT.replace(",", ";").replace(".", ",").replace(";13", ";1.3"),
    "headings as words": TEXT.replace("source,time,va_mag,freq", "Station,Timestamp (UTC),VA Mag,FREQ [Hz]"),
    "title": "Export of ELM,,,\nDate,2026-03-02,,\nTime zone,UTC,,\n,,,\n" + TEXT,
    "separator line": "sep=;\n" + TEXT.replace(",", ";"),
    "units row": TEXT.replace("freq\n", "freq\n,,V,Hz\n"),
    "empty rows": TEXT.replace("\n", "\n\n  \n,,,\n"),
    "trailing separator": TEXT.replace("\n", ",\n"),
    "index column": "".join(f"{n or ''},{line}\n" for n, line in enumerate(TEXT.splitlines())),
    "dotted dates": dated("%d.%m.%Y %H:%M:%S,%f"),
    "date apart": dated("%Y-%m-%d;%H:%M:%S.%f").replace("time", "Date;Time"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_csv_reads_the_same_however_it_was_saved(tmp_path, variant):
    path = tmp_path / "m.CSV"
    path.write_bytes(VARIANTS[variant].encode())
    assert_all_of_elm(path)


REFUSALS = {
    "line 2: '03/01/2026.*input.date_order": dated("%m/%d/%Y %H:%M:%S.%f"),
    "line 2: '59,987'.*input.decimal": "time\tfreq\n1772352000\t59,987\n",
    "line 2: .*6 cells under 4": TEXT.replace(".5,", ",5,").replace("59.", "59,"),
    "line 2: 'high' under 'freq'": TEXT.replace("59.987", "high"),
    "line 2: '08:00:00.*ISO-8601": dated("%H:%M:%S.%f"),
    "line 3: a quote is never closed": TEXT.replace("1329.5", '"1329.5'),
    "30 rows of 'ELM' share the time": dated("%Y-%m-%d %H:%M:%S"),
    "newest first": "\n".join(TEXT.splitlines()[:1] + TEXT.splitlines()[:0:-1]),
    "none of the channels": TEXT.replace("va_mag,freq", "p,q"),
    "could each be freq": TEXT.replace("va_mag", "freq"),
    "no time column": TEXT.replace("time", "x"),
    "local time.*input.time_zone": TEXT.replace("time", "Time (CET)"),
    "is empty": "",
}


@pytest.mark.parametrize("message", REFUSALS)
def test_an_ambiguous_or_broken_csv_is_refused_with_the_place_and_the_remedy(tmp_path, message):
    (tmp_path / "m.csv").write_text(REFUSALS[message])
    with pytest.raises(UserError, match=message):
        read(tmp_path / "m.csv", CONFIG)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_refused_until_it_is_named(tmp_path, encoding):
    (tmp_path / "m.csv").write_text("Messung für ELM\n" + TEXT, encoding=encoding)
    with pytest.raises(UserError, match=r"input\.encoding"):
        read(tmp_path / "m.csv", CONFIG)
    assert_all_of_elm(tmp_path / "m.csv", settings(input={"encoding": encoding}))


def test_a_late_day_settles_the_order_of_the_earlier_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_format, "_PIECE_CELLS", 1)
    times = stamps(300, start=T0 + 11 * 86_400 * 10**9 + 57_595 * 10**9)  # across midnight, 12 to 13 March
    rows = [[spelt(time, "%d/%m/%Y %H:%M:%S.%f"), 60] for time in times]
    found, _ = read(write(tmp_path / "ELM_2026-03-12.csv", [["time", "freq"], *rows]), CONFIG)
    assert np.abs(found["ELM"][0] - times).max() < 1000


def test_dates_that_show_their_order_outrank_the_settings(tmp_path):
    path = write(tmp_path / "ELM.csv", [["time", "freq"], ["21/03/2026 08:00", 60]])
    assert read(path, settings(input={"date_order": "mdy"}))[0]["ELM"][0] == T0 + 20 * 86_400 * 10**9


def test_one_stray_comma_does_not_change_how_its_column_is_read(tmp_path):
    (tmp_path / "m.csv").write_text(TEXT.replace(",", ";").replace("59.987", "59,5", 1))
    assert read(tmp_path / "m.csv", CONFIG)[0]["ELM"][1][:2, 1].tolist() == pytest.approx([59.5, 59.987])


def test_details_above_a_narrow_table_are_not_its_header(tmp_path):
    path = write(tmp_path / "ELM.csv", [["Time", "UTC"], ["time", "F1"], [T0, 60]])
    assert read(path, settings(input={"channels": {"freq": "F1"}}))[0]["ELM"][1][0, 1] == 60


def test_a_slip_in_a_sources_name_is_pointed_out(tmp_path, caplog):
    found, _ = read(write(tmp_path / "m.csv", [HEADER, *ROWS, ["elm", T0, 1, 1]]), CONFIG)
    assert list(found) == ["ELM", "elm"] and "'ELM' and 'elm'" in caplog.text


def test_bad_rows_and_cells_are_counted_by_reason(tmp_path):
    later = spelt(T0 + 2 * 10**9)
    bad = [["Total", "", 5, 5], ["", later, 1, 1], ["ELM", later, 13]]
    assert_all_of_elm(
        write(tmp_path / "a.csv", [HEADER, *ROWS, *bad]),
        rejected={"bad_time": 1, "bad_source": 1, "bad_row": 1},
    )
    rows = [
        ["ELM", row[1], cell, "0x3C"] for row, cell in zip(ROWS, ["#DIV/0!", "n/a", "", "1e3"], strict=False)
    ]
    found, rejected = read(write(tmp_path / "b.csv", [HEADER, *rows]), CONFIG)
    np.testing.assert_array_equal(found["ELM"][1], [[np.nan, 60]] * 3 + [[1000, 60]])
    assert rejected == {"bad_value": 1}


def test_units_in_headings_outrank_the_settings_and_native_names_are_never_scaled(tmp_path):
    mapping = {"channels": {"va_mag": "U", "va_ang": "A"}, "angle_unit": "rad", "scale": {"va_mag": 2}}
    config = settings(["va_mag", "va_ang"], input=mapping)
    for header, expected in {
        "U,A": [2, 57.29578],
        "U [kV],A [deg]": [2000, 1],
        "va_mag,va_ang": [1, 1],
    }.items():
        found, _ = read(write(tmp_path / "ELM.csv", [["time", header], [T0, 1, 1]]), config)
        assert found["ELM"][1][0].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("order", ["by time", "by tag"])
def test_one_value_a_row_is_put_together_into_frames(tmp_path, monkeypatch, order):
    monkeypatch.setattr(long_form, "_VALUES_AT_ONCE", 7)
    rows = [
        [f"ELM:{tag}", row[1], value]
        for row in ROWS
        for tag, value in [("VPHM", row[2]), ("FREQ", row[3]), ("CB", "open")]
    ]
    path = write(
        tmp_path / "h.csv",
        [["Tag", "Time", "Value"], *(sorted(rows) if order == "by tag" else rows), rows[0]],
    )
    assert_all_of_elm(path, settings(input={"channels": {"va_mag": "VPHM"}}), {"duplicate": 1})


def test_interleaved_sources_keep_their_rows_in_order(tmp_path):
    names = np.tile([f"S{n}" for n in range(500)], 200)
    table = {
        "source": pa.array(names).dictionary_encode(),
        "time": np.repeat(stamps(200), 500),
        "freq": np.arange(100_000),
    }
    pq.write_table(pa.table(table), tmp_path / "m.parquet")
    blocks = list(read_files([tmp_path / "m.parquet"], CONFIG, Counter()))
    assert (blocks[1].source, blocks[1].origin, blocks[1].first_offset) == ("S1", "m.parquet", 2)
    found, _ = read(tmp_path / "m.parquet", CONFIG)
    assert len(found) == 500 and found["S7"][1][:, 1].tolist() == list(range(7, 100_000, 500))
    assert np.isnan(found["S7"][1][:, 0]).all()


def test_a_folder_is_read_by_name_without_its_labels_and_papers(tmp_path, caplog):
    write(tmp_path / "a.csv", [HEADER, *ROWS[:30]])
    (tmp_path / "b.csv.gz").write_bytes(
        gzip.compress(write(tmp_path / ".b", [HEADER, *ROWS[30:]]).read_bytes())
    )
    write(tmp_path / "labels.csv", [["source", "start", "end", "label", "freq"], ["ELM", T0, T0, "sag", 60]])
    write(tmp_path / "other.csv", [["source", "time", "residual"], ["ELM", T0, 0.5]])
    (tmp_path / "LICENSE").write_text("MIT")
    assert_all_of_elm(tmp_path)
    assert "other.csv" in caplog.text and "labels.csv" not in caplog.text
    shares = []
    list(read_files([tmp_path], CONFIG, Counter(), shares.append))
    assert shares == sorted(shares) and shares[-1] == 1


def test_a_wrong_file_stops_the_work_before_it_starts(tmp_path):
    good = write(tmp_path / "a.csv", [HEADER, *ROWS])
    (tmp_path / "b.parquet").write_text("not Parquet")
    for wrong, message in {"b.parquet": "as Parquet", "c.csv": "does not exist"}.items():
        with pytest.raises(UserError, match=message):
            next(read_files([good, tmp_path / wrong], CONFIG, Counter()))


@pytest.mark.parametrize("form", ["wide", "long", "parquet"])
def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch, form):
    monkeypatch.setattr(csv_format, "_PIECE_CELLS", 1500)
    monkeypatch.setattr(parquet_format, "_PIECE_CELLS", 4000)
    monkeypatch.setattr(long_form, "_VALUES_AT_ONCE", 500)
    peaks = []
    # Each size runs twice, since a cache that fills or a table that Python resizes can spoil one run.
    for count in (4000, 4000, 20_000, 20_000):
        path, times = tmp_path / f"m.{'parquet' if form == 'parquet' else 'csv'}", stamps(count, 60)
        if form == "parquet":
            pq.write_table(
                pa.table({"time": times, "freq": np.full(count, 60.0)}),
                path,
                data_page_size=2048,
                use_dictionary=False,
                write_batch_size=256,
            )
        else:
            write(
                path,
                [["time", "tag", "freq" if form == "wide" else "value"], *([t, "freq", 60] for t in times)],
            )
        tracemalloc.start()
        rows = sum(len(block.time_ns) for block in read_files([path], CONFIG, Counter()))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert rows == count
    assert min(peaks[2:]) < 1.3 * min(peaks[:2])


@pytest.mark.parametrize(("nominal_hz", "other_hz"), [(50, 60), (60, 50)])
def test_a_waveform_of_another_grid_is_read_too(tmp_path, nominal_hz, other_hz):
    rows = [
        [source, time, np.sin(2 * np.pi * hz * at / 1200 + 1)]
        for source, hz in (("OURS", nominal_hz - 2), ("THEIRS", other_hz))
        for at, time in enumerate(stamps(120, 1200))
    ]
    signal = {
        "kind": "waveform",
        "sample_rate_hz": 1200,
        "nominal_frequency_hz": nominal_hz,
        "channels": ["va"],
    }
    found, rejected = read(
        write(tmp_path / "m.csv", [["source", "time", "va"], *rows]), settings(signal=signal)
    )
    assert (list(found), rejected) == (["OURS", "THEIRS"], {})


def test_a_channel_that_a_file_lacks_is_named(tmp_path, caplog):
    read(write(tmp_path / "whole.csv", [HEADER, *ROWS]), CONFIG)
    assert not caplog.text
    read(write(tmp_path / "slip.csv", [["source", "time", "va_mg", "freq"], *ROWS]), CONFIG)
    assert "slip.csv has no va_mag" in caplog.text


def test_a_source_that_an_export_guarded_keeps_its_name(tmp_path):
    found, _ = read(write(tmp_path / "m.csv", [HEADER, *(["'=1+1", *row[1:]] for row in ROWS)]), CONFIG)
    assert list(found) == ["=1+1"]
