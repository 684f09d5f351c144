"""Small files that stand for gigabytes are refused or read, in bounded time and memory."""

import gzip
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gridcls.readers.files.parquet_format import ParquetSheet
from tests.capped import capped
from tests.sites import Site

ROWS = 3000
LONG = "x" * 2**20
PHASOR = {"channels": ["va_mag", "freq"]}
WAVEFORM = {"kind": "waveform", "sample_rate_hz": 1920, "channels": ["va"]}


def parquet(folder, options=None, **columns):
    times = pa.array(1_772_352_000 * 10**9 + np.arange(ROWS) * 10**9 // 30, pa.timestamp("ns", "UTC"))
    noise = np.random.default_rng(0).normal(0, 0.001, ROWS)
    usual = {"source": ["elm"] * ROWS, "time": times, "va_mag": 7967 * (1 + noise), "freq": 60 + noise}
    options = {"compression": "zstd", "write_statistics": False, "store_schema": False} | (options or {})
    pq.write_table(pa.table(usual | columns), folder / "data.parquet", **options)
    return "data.parquet"


def repeated(cell, others=0):
    """Among short cells, which keep the average low. The first row is empty."""
    codes = np.r_[np.arange(1, others + 1), np.zeros(ROWS - others)].astype(np.int32)
    cells = [cell, *map(str, range(others))]
    return pa.DictionaryArray.from_arrays(pa.array(codes, mask=np.arange(ROWS) == 0), cells)


def shared_prefixes(folder):
    cells = pa.chunked_array([pa.array([LONG[:100_000]] * 100)] * (ROWS // 100))
    options = {"use_dictionary": False, "column_encoding": {"source": "DELTA_BYTE_ARRAY"}}
    return parquet(folder, options, source=cells)


def one_huge_cell(folder):
    return parquet(folder, {"use_dictionary": False}, source=[LONG * 120] + ["elm"] * (ROWS - 1))


def one_huge_page(folder):
    zeros = pa.array(np.zeros(8_000_000))
    options = {"use_dictionary": False, "data_page_size": 2**30, "max_rows_per_page": 2**30}
    table = pa.table(dict.fromkeys(["time", "va_mag", "freq"], zeros))
    pq.write_table(table, folder / "data.parquet", 2**30, compression="zstd", **options)
    return "data.parquet"


def packed(folder, head, body, times=600):
    """Gzip members may follow each other, so a megabyte is packed only once."""
    member = gzip.compress(body * (2**20 // len(body)))
    (folder / "data.csv.gz").write_bytes(gzip.compress(head) + member * times)
    return "data.csv.gz"


def text(folder, content):
    (folder / "data.csv").write_bytes(content)
    return "data.csv"


def comtrade(folder, analog=1, status=0, counts=None, rates="1\n1920,1920", size=None, hz="60"):
    lines = [
        "elm,relay,1999",
        counts or f"{analog + status},{analog}A,{status}D",
        *(f"{n + 1},{'X' if n else 'VA'},A,,V,1,0,0,-32767,32767,1,1,P" for n in range(analog)),
        *["1,s,,,0"] * status,
        *[hz, rates, "01/03/2026,08:00:00.000000", "01/03/2026,08:00:00.000000", "BINARY", "1"],
    ]
    (folder / "data.cfg").write_text("\n".join(lines) + "\n")
    row = np.dtype([("n", "<u4"), ("time", "<u4"), ("values", "<i2", (analog + -(-status // 16),))])
    rows = np.zeros(size // row.itemsize if size else 1920, row)
    rows["n"] = np.arange(1, len(rows) + 1)
    rows["values"][:, 0] = 10_000 * np.sin(2 * np.pi * rows["n"] / 32)
    (folder / "data.dat").write_bytes(rows.tobytes())
    return "data.cfg"


HEADER = b"source,time,va_mag,freq\n"
GOOD = HEADER + b"".join(b"elm,%.3f,7967,60\n" % (1_772_352_000 + n / 30) for n in range(300))
LONG_CELL = "has a cell of over 1,000 bytes"
# How each is made, and words of its refusal; None where it is read.
FILES = {
    "long source": (lambda to: parquet(to, source=repeated(LONG)), LONG_CELL),
    "long source among short": (lambda to: parquet(to, source=repeated(LONG, 2000)), LONG_CELL),
    "long time": (lambda to: parquet(to, time=repeated(LONG, 2000)), LONG_CELL),
    "long number": (lambda to: parquet(to, {"store_schema": True}, freq=repeated(LONG, 2000)), LONG_CELL),
    "long note": (lambda to: parquet(to, note=repeated(LONG), trace=[[0.0]] * ROWS), None),
    "list of numbers": (lambda to: parquet(to, freq=[[0.0]] * ROWS), "one value a cell"),
    "wide empty cells": (lambda to: parquet(to, source=pa.nulls(ROWS, pa.binary(2000))), LONG_CELL),
    "shared prefixes": (shared_prefixes, LONG_CELL),
    "huge cell": (one_huge_cell, LONG_CELL),
    "huge page": (one_huge_page, "too large to unpack"),
    "one line": (lambda to: packed(to, b"", b"a,"), "line 1: the row has over"),
    "one late line": (lambda to: packed(to, GOOD, b","), "line 302: the row has over"),
    "one row of many lines": (lambda to: text(to, GOOD + b'"a\n",' * 500_000), "the row has over"),
    "long lines": (lambda to: packed(to, GOOD + b"\n" * 9, b"a," * 400_000 + b"\n"), "250 times its size"),
    "many columns": (lambda to: text(to, b"a," * 400_000 + b"\n"), "20,000 columns"),
    "blank lines": (lambda to: packed(to, GOOD, b"   \n"), "250 times its size"),
    "analog count": (lambda to: comtrade(to, counts="1,1_0_0_0_0_0_0_0_0A,0D"), "more channels than"),
    "status count": (lambda to: comtrade(to, counts="1,1A,1_0_0_0_0_0_0_0_0D"), "more channels than"),
    "rate count": (lambda to: comtrade(to, rates="1_000_000_000\n1920,1920"), "count of rates"),
    "endless rate": (lambda to: comtrade(to, rates="1\ninf,1920"), "a rate is not a number"),
    "tiny frequency": (lambda to: comtrade(to, hz="1e-9"), None),
    "sample count": (lambda to: comtrade(to, rates="1\n1920,1_000_000_000"), "it declares"),
    "many analog channels": (lambda to: comtrade(to, 3000), "over 2,048 analog"),
    "samples times channels": (lambda to: comtrade(to, 2000, rates="1\n1920,4000000", size=2**22), None),
    "status bits": (lambda to: comtrade(to, 1, 40_000, size=9_700_000), None),
}


@pytest.mark.parametrize("name", FILES)
def test_a_recording_is_refused_or_read_within_the_caps(tmp_path, name):
    make, refusal = FILES[name]
    file = make(tmp_path)
    Site(tmp_path, signal=WAVEFORM if file.endswith(".cfg") else PHASOR)
    for command in (["init", file, "--config", "drafted.toml"], ["replay", file]):
        done = capped(tmp_path, *command)
        assert (done.returncode == 0) == (refusal is None), done.stderr
        assert refusal is None or refusal in done.stderr, done.stderr


def test_init_refuses_more_channels_than_it_can_interpret_in_time(tmp_path):
    names = b"".join(b",c%d" % number for number in range(19_000))
    file = text(tmp_path, b"time" + names + b"\n1772352000" + b",1" * 19_000)
    assert "over 4,096 channels" in capped(tmp_path, "init", file).stderr


@pytest.mark.parametrize("command", [["label", "import"], ["evaluate"]])
def test_a_label_file_is_refused_within_the_caps(tmp_path, command):
    Site(tmp_path)
    head, row = b"source,start,end,label", b"elm,2026-03-01T08:00:00Z,,sag\n"
    done = capped(tmp_path, *command, packed(tmp_path, head, b","))
    assert "line 1: the row has over" in done.stderr
    (tmp_path / "wide.csv").write_bytes(head + b",note" * 10_000 + b"\n" + row * 100_001)
    assert "over 100,000 rows" in capped(tmp_path, *command, "wide.csv").stderr


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "none", "write_statistics": True, "write_page_checksum": True, "data_page_size": 500},
        {"compression": "gzip", "data_page_version": "2.0", "row_group_size": 700, "store_schema": True},
        {"use_dictionary": False, "column_encoding": {"source": "DELTA_BYTE_ARRAY"}},
        {"dictionary_pagesize_limit": 2000, "write_page_index": True},
    ],
)
def test_parquet_is_read_whole_however_it_was_written(tmp_path, options):
    sources = [f"pmu-{n}" if n % 7 else None for n in range(ROWS)]
    sheet = ParquetSheet(tmp_path / parquet(tmp_path, options, source=sources))
    pieces = list(sheet.pieces([0, 1, 2], Counter()))
    assert [name for piece in pieces for name in piece.columns[0].to_pylist()] == sources
