"""Tables as meters, spreadsheets and historians write them."""

import gzip
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gridcls.errors import UserError
from gridcls.probe.tag_patterns import tag_pattern
from gridcls.readers.files import csv_format
from gridcls.readers.files.label_files import read_spans
from gridcls.readers.files.recordings import open_file
from gridcls.readers.names import split_tag
from tests.readers.samples import T0, read, settings, spelt, stamps, table, workbook, write

CONFIG, ROUNDS = settings(), 120
TIMES = stamps(40, 10)
VALUES = np.column_stack([1328.5 + np.arange(40), np.full(40, 59.75)])
ROWS = [[spelt(time, "%Y-%m-%d %H:%M:%S.%f"), *row] for time, row in zip(TIMES, VALUES.tolist(), strict=True)]
BODY = "".join(",".join(map(str, row)) + "\n" for row in ROWS)
TEXT = "time,va_mag,freq\n" + BODY


def assert_whole(path, times=TIMES, config=CONFIG):
    found, rejected = table(path, config)
    assert (list(found), rejected) == (["ELM"], {})
    assert found["ELM"][0].tolist() == times.tolist() and found["ELM"][1].tolist() == VALUES.tolist()


def saved(folder, content, name="ELM.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


SAME = {
    "single spaces": TEXT.replace(",", " "),
    "aligned": "".join(f"  {line.replace(',', '     ')}  \n" for line in TEXT.splitlines()),
    "spaces, date apart": TEXT.replace(",", " ").replace("time", "Date Time"),
    "spaces, with units": "time va_mag [V] freq (Hz)\n" + BODY.replace(",", " "),
    "spaces, commented": "# Recorded at ELM, bay two\n# " + TEXT.replace(",", " "),
    "spaces in headings": "Time Stamp   VA Mag   Freq\n" + BODY.replace(",", "   "),
    "spaces, decimal comma": TEXT.replace(",", " ").replace(".", ","),
    "descriptions": "time,va_mag,freq\nTime,Bus 230 kV,Frequency\n,V,Hz\n" + BODY,
    "types, units, notes": "Time,va_mag,freq\nT,VPM,F\nSecond,V,Hz\nTime,Voltage,Frequency\n" + BODY,
    "empty source column": "station," + TEXT.replace("\n2", "\n,2"),
}


@pytest.mark.parametrize("name", SAME)
def test_a_table_reads_the_same_however_it_is_laid_out(tmp_path, name):
    assert_whole(saved(tmp_path, SAME[name]))


def test_a_source_that_is_named_once_holds_for_the_rows_below(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_format, "_PIECE_CHARACTERS", 1000)
    text = "station," + TEXT.replace("\n2", "\n,2").replace("\n,", "\nELM,", 1)
    assert_whole(saved(tmp_path, text, "other.csv"))


@pytest.mark.parametrize(
    ("header", "headings"),
    [
        (
            "Time,A.x1,A.B.VMA,A.L1\nT,F,VPM,IPA\nSecond,Hz,kV,DEG\nTime,Frequency,Phase a,Line one\n",
            ["Time [Second]", "A.x1.FREQ [Hz]", "A.B.VA.MAG [kV]", "A.L1.I1.ANG [DEG]"],
        ),
        (",ELM,,OAK\ntime,V,F,V\n", ["time", "ELM:V", "ELM:F", "OAK:V"]),
        ("time,B1:230kV:Va,B1:230kV:Vb,B1:50\n", ["time", "B1:230kV:Va", "B1:230kV:Vb", "B1:50"]),
        ("Made,by,some,tool\ntime,V,A,F\n", ["time", "V", "A", "F"]),
    ],
)
def test_the_rows_of_a_header_make_one_heading_a_column(tmp_path, header, headings):
    assert open_file(saved(tmp_path, header + "1,2,3,4\n" * 3), CONFIG.input).headings == headings


@pytest.mark.parametrize(
    ("headings", "parts"),
    [
        ("A:Freq A:Va:Magnitude A:Va:Angle", ("A", "Va:Angle")),
        ("U:A:Freq U:B:Freq U:A:Va:Magnitude U:B:Va:Magnitude", ("U:B", "Va:Magnitude")),
        ("A:Bus:Va:Magnitude A:Line:Ia:Magnitude", ("A", "Line:Ia:Magnitude")),
        ("A.frq A.B230.VA.MAG B.frq B.V1.MAG", ("B", "V1.MAG")),
        ("PMU_1_FREQ PMU_1_VA_MAG PMU_2_FREQ PMU_2_VA_MAG", ("PMU_2", "VA_MAG")),
        ("A:FREQ A:VPHM B:FREQ", None),
        ("elm/pmu1/FREQ elm/pmu1/L1MAG", None),
        ("f v_va1_m v_va1_a", None),
        ("A.frq A.VA.MAG", None),
    ],
)
def test_headings_are_cut_where_their_channels_stay_whole(headings, parts):
    pattern = tag_pattern(headings.split())
    assert (pattern and split_tag(headings.split()[-1], pattern)) == parts


def counted(title, heading="Milliseconds", first=-1000, step=100):
    rows = "".join(f"{first + at * step:g},{row[1]},{row[2]}\n" for at, row in enumerate(ROWS))
    return f"{title}\n{heading},va_mag,freq\n{rows}"


FROM_AN_ORIGIN = {
    "two lines": counted("Trigger_Date,2026/03/01\nTrigger_Time,T 08:00:01.000\nSamples,32\n"),
    "one cell": counted("# Trigger time: 2026-03-01T09:00:01+01:00", "Time (s)", -1, 0.1),
    "a plain date": counted("Date,1 Mar 2026\nEvent time,8:00:01 AM", "t [µs]", -1e6, 1e5),
    "side by side": counted("Meter,Trigger date,Trigger time\nM7,01.03.2026,08:00:01", "Time [msec]"),
    "start and trigger": counted("Start,2026-03-01 08:00:00\nTrigger,2026-03-01 08:00:01"),
    "from the start": counted("Trigger,2026-03-01 08:00:01\nStart,2026-03-01 08:00:00", first=0),
    "only a start": counted("Start time,2026-03-01 08:00:00"),
}


@pytest.mark.parametrize("name", FROM_AN_ORIGIN)
def test_times_count_from_the_trigger_or_start_in_the_title(tmp_path, name):
    assert_whole(saved(tmp_path, FROM_AN_ORIGIN[name]))


def test_or_from_the_time_in_the_name_and_else_from_a_stated_day(tmp_path, caplog):
    assert_whole(saved(tmp_path, counted(""), "ELM_20260301_080001.csv"))
    assert_whole(saved(tmp_path, counted("")), TIMES - T0 + 86_399 * 10**9)
    assert "gives no time for its trigger" in caplog.text


def test_the_time_of_an_export_is_no_origin(tmp_path):
    assert_whole(saved(tmp_path, counted("Date,2026-04-01 12:00", first=0)), TIMES - T0)


REFUSALS = {
    r"line 31: .*1357<B0>5.*input\.encoding": TEXT.encode().replace(b"1357.5", b"1357\xb05"),
    "is PQDIF": bytes.fromhex("4014114a9fe4cf119900505144494600") + bytes(500),
    "is a binary file": np.random.default_rng(0).bytes(2000),
    "packed with gzip": gzip.compress(TEXT.encode()),
    "count from '03/01/2026 08:00:01'.*date_order": counted("Trigger,03/01/2026 08:00:01"),
    "line 3: '-1000' counts from a trigger": counted("Zeit,08:00:01"),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_refusal_says_what_and_where(tmp_path, message):
    with pytest.raises(UserError, match=message):
        table(saved(tmp_path, REFUSALS[message]), CONFIG)


def test_parquet_may_have_views_and_half_floats(tmp_path):
    columns = {
        "source": pa.array(["ELM"] * 40, pa.string_view()),
        "time": pa.array([row[0] for row in ROWS], pa.string_view()),
        "va_mag": pa.array(map(str, VALUES[:, 0]), pa.string_view()),
        "freq": VALUES[:, 1].astype(np.float16),
    }
    pq.write_table(pa.table(columns), tmp_path / "m.parquet")
    assert_whole(tmp_path / "m.parquet")


def test_measurements_are_found_among_a_workbooks_sheets(tmp_path):
    rows = [["time", "va_mag", "freq"], *([datetime.fromisoformat(row[0]), *row[1:]] for row in ROWS)]
    assert_whole(workbook(tmp_path / "ELM.xlsx", Notes=[["Made", "by hand"]], Data=[["Title"], [], *rows]))
    with pytest.raises(UserError, match="sheets 'A' and 'B'"):
        table(workbook(tmp_path / "two.xlsx", A=rows, B=rows), CONFIG)


def test_a_log_is_read_from_every_sheet_that_has_one(tmp_path):
    head, day, eight = ["Substation", "Date", "Time", "Cause"], datetime(2026, 3, 1), timedelta(hours=8)
    months = {"A": [head, [7, day, eight, "tree"]], "B": [head, ["OAK", day, eight, "wind\nand rain"]]}
    spans = read_spans(workbook(tmp_path / "log.xlsx", Totals=[["Cause", "Count"], ["tree", 1]], **months))
    assert [(one.source, one.start_ns, one.label) for one in spans] == [
        ("7", T0, "tree"),
        ("OAK", T0, "wind and rain"),
    ]
    with pytest.raises(UserError, match="sheet 'A', row 4: the start, 'soon'"):
        read_spans(workbook(tmp_path / "bad.xlsx", A=[[], ["start", "label"], [day, "a"], ["soon", "b"]]))


def test_a_workbook_that_is_damaged_or_would_fill_the_memory_is_refused(tmp_path):
    corners = "".join(
        f'<row r="{n}"><c r="{at}{n}"><v>1</v></c></row>' for at, n in (("A", 1), ("ZZ", 90_000))
    )
    with pytest.raises(UserError, match="expands too far"):
        read_spans(workbook(tmp_path / "far.xlsx", A=corners))
    with pytest.raises(UserError, match="damaged"):
        read_spans(saved(tmp_path, (tmp_path / "far.xlsx").read_bytes()[:300], "cut.xlsx"))


def test_a_folder_has_text_tables_and_workbooks_among_its_notes_and_logs(tmp_path, caplog):
    saved(tmp_path, SAME["single spaces"], "ELM.txt")
    workbook(tmp_path / "OAK.xlsx", A=[["time", "va_mag", "freq"], *ROWS])
    saved(tmp_path, "Ask the relay group about this one.", "notes.txt")
    saved(tmp_path, "Substation,Date,Time,Cause\nELM,2026-03-01,08:00,tree\n", "log.csv")
    assert list(read(tmp_path, settings(rate=10))[0]) == ["ELM", "OAK"]
    assert "notes.txt" in caplog.text and "log.csv" not in caplog.text


def spoilt(content, rng):
    """Cut short, or with bytes changed, added or lost."""
    at, kind = int(rng.integers(len(content)) * rng.choice([1, 0.1])), rng.integers(4)
    junk = rng.choice([rng.bytes(3), b'"', b"\n", b",", b" ", b"\0", b"-", b"e999", b":"], 2)
    return (
        content[:at]
        + (b"", junk[0] + content[at + 1 :], b"".join(junk) + content[at:], content[at + 9 :])[kind]
    )


def parquet(folder):
    columns = {"source": ["ELM"] * 40, "time": TIMES, "va_mag": VALUES[:, 0], "freq": VALUES[:, 1]}
    pq.write_table(pa.table(columns), folder / "whole.parquet")
    return (folder / "whole.parquet").read_bytes()


def long_form(folder):
    rows = [[f"ELM:{tag}", row[0], row[at]] for row in ROWS for at, tag in ((1, "va_mag"), (2, "freq"))]
    return write(folder / "whole.csv", [["tag", "time", "value"], *rows]).read_bytes()


WHOLE = {
    "plain.csv": lambda _: TEXT.encode(),
    "spaces.csv": lambda _: SAME["spaces, with units"].encode(),
    "jsis.csv": lambda _: SAME["types, units, notes"].encode(),
    "trigger.csv": lambda _: FROM_AN_ORIGIN["two lines"].encode(),
    "long.csv": long_form,
    "packed.csv.gz": lambda _: gzip.compress(TEXT.encode(), mtime=0),
    "ELM.parquet": parquet,
}


@pytest.mark.parametrize("name", WHOLE)
def test_a_spoilt_table_is_read_or_refused_in_our_own_words(tmp_path, name):
    whole, rng, refusals = WHOLE[name](tmp_path), np.random.default_rng(7), 0
    for _ in range(ROUNDS):
        try:
            found, _ = table(saved(tmp_path, spoilt(whole, rng), name), CONFIG)
        except UserError as error:
            assert name in str(error) and "codec" not in str(error)
            refusals += 1
        else:
            assert sum(len(times) for times, _ in found.values()) <= 42
    assert refusals


def test_so_is_a_spoilt_log(tmp_path):
    rng, accepted = np.random.default_rng(7), 0
    whole = b"Substation,Date,Time off,Time on,Cause\n" + b"ELM,14/03/2026,08:00:10,09:15,tree\n" * 3
    for _ in range(3 * ROUNDS):
        try:
            spans = read_spans(saved(tmp_path, spoilt(whole, rng), "log.csv"))
        except UserError as error:
            assert "log.csv" in str(error)
        else:
            accepted += 1
            assert len(spans) <= 4 and all(one.label and 0 <= one.start_ns <= one.end_ns for one in spans)
    assert 0 < accepted < 3 * ROUNDS
