"""Inputs of our own making, and short ways to read them."""

import json
import zipfile
from collections import Counter, namedtuple
from datetime import UTC, datetime, timedelta
from xml.sax.saxutils import escape

import numpy as np
import pyarrow as pa

from gridcls.config.load import validate
from gridcls.readers.files.recordings import open_file, read_files
from gridcls.readers.files.tables import Table
from gridcls.readers.mapping import Mapping
from gridcls.readers.messages.decoder import Decoder
from gridcls.signals.samples import joined

T0 = 1_772_352_000 * 10**9  # 2026-03-01 08:00 UTC
Message = namedtuple("Message", "topic key value offset")


def settings(channels=("va_mag", "freq"), kind="phasor", rate=30, **sections):
    return validate({"signal": {"kind": kind, "sample_rate_hz": rate, "channels": list(channels)}} | sections)


def stamps(count, rate=30, start=T0):
    return start + np.rint(np.arange(count) * (1e9 / rate)).astype(np.int64)


def spelt(time_ns, form="%Y-%m-%dT%H:%M:%S.%fZ"):
    return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=int(time_ns) // 1000)).strftime(form)


def messages(values, key=None, topic="pmus"):
    return [
        Message(topic, key, value if isinstance(value, bytes | None) else json.dumps(value).encode(), offset)
        for offset, value in enumerate(values)
    ]


def arrow(columns, **options):
    rows, sink = pa.table(columns), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(rows)
    return sink.getvalue().to_pybytes()


def by_source(blocks, config=None):
    """For each source, all its times and all its values: in the config's channels, if there is one."""
    parts = {}
    for block in blocks:
        assert block.time_ns.dtype == np.int64 and block.values.dtype == np.float32
        assert len(block.time_ns) == len(block.values) > 0
        if config and block.channels:
            block = joined([block], tuple(config.signal.channels))
        parts.setdefault(block.source, []).append(block)
    return {
        source: (np.concatenate([b.time_ns for b in own]), np.concatenate([b.values for b in own]))
        for source, own in parts.items()
    }


def decode(records, config):
    decoder = Decoder(config)
    decoded = decoder.decode(records, "pmus/0")
    return by_source(decoded.blocks + decoder.pending()), [failure.reason for failure in decoded.failures]


def read(path, config):
    rejected = Counter()
    return by_source(read_files([path], config, rejected), config), dict(rejected)


def write(path, rows, separator=","):
    path.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows), encoding="utf-8")
    return path


def comtrade(path, columns, rates, form="ASCII", year="1999", start="01/03/2026,08:00:00.000000", **more):
    """Writes a record. `columns` maps a channel's line, after its number, to its raw values."""
    raw = np.array(list(columns.values())).T
    ticks = more.get("ticks", np.zeros(len(raw), int))
    lines = ["ELM,R1" + (f",{year}" if year != "1991" else ""), f"{len(columns)},{len(columns)}A,0D"]
    lines += [f"{number},{line}" for number, line in enumerate(columns, 1)]
    lines += ["60", str(len(rates)), *(f"{hz},{last}" for hz, last in rates or [(0, len(raw))])]
    lines += [start, start, form, "1", *more.get("tail", [])]
    path.write_text("\r\n".join(lines) + "\r\n")
    if form == "ASCII":
        write(path.with_suffix(".dat"), [[n + 1, ticks[n], *row] for n, row in enumerate(raw.tolist())])
    else:
        kind = {"BINARY": "<i2", "BINARY32": "<i4", "FLOAT32": "<f4"}[form]
        rows = np.zeros(len(raw), [("n", "<u4"), ("t", "<u4"), ("raw", kind, (len(columns),))])
        rows["n"], rows["t"], rows["raw"] = np.arange(1, len(raw) + 1), ticks, raw
        path.with_suffix(".dat").write_bytes(rows.tobytes())
    return path


def workbook(path, **sheets):
    """Writes an Excel file. A datetime or a timedelta is a count of days with a format, as Excel has it."""
    spreadsheet = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    package = "http://schemas.openxmlformats.org/package/2006/relationships"
    links = f'<Relationships xmlns="{package}">{{}}</Relationships>'

    def cell(value):
        if isinstance(value, str):
            return f't="inlineStr"><is><t>{escape(value)}</t></is>'
        if isinstance(value, datetime):
            return f's="1"><v>{(value - datetime(1899, 12, 30)) / timedelta(days=1)!r}</v>'
        if isinstance(value, timedelta):
            return f's="2"><v>{value / timedelta(days=1)!r}</v>'
        return f"><v>{value}</v>"

    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        names = parts = ""
        for number, (name, rows) in enumerate(sheets.items(), 1):
            names += f'<sheet name="{name}" sheetId="{number}" r:id="r{number}"/>'
            parts += f'<Relationship Id="r{number}" Type="{office}/worksheet" Target="s{number}.xml"/>'
            if not isinstance(rows, str):
                cells = (
                    "".join(f'<c r="{chr(65 + at)}{line}" {cell(value)}</c>' for at, value in enumerate(row))
                    for line, row in enumerate(rows, 1)
                )
                rows = "".join(f'<row r="{line}">{row}</row>' for line, row in enumerate(cells, 1))
            file.writestr(
                f"xl/s{number}.xml", f"<worksheet {spreadsheet}><sheetData>{rows}</sheetData></worksheet>"
            )
        formats = "".join(f'<xf numFmtId="{number}"/>' for number in (0, 22, 21))
        file.writestr("xl/styles.xml", f"<styleSheet {spreadsheet}><cellXfs>{formats}</cellXfs></styleSheet>")
        file.writestr(
            "xl/workbook.xml",
            f'<workbook {spreadsheet} xmlns:r="{office}"><sheets>{names}</sheets></workbook>',
        )
        file.writestr("xl/_rels/workbook.xml.rels", links.format(parts))
        book = f'<Relationship Id="r" Type="{office}/officeDocument" Target="xl/workbook.xml"/>'
        file.writestr("_rels/.rels", links.format(book))
    return path


def table(path, config):
    """What the table itself gives, by source, in the order of signal.channels; and what it rejects."""
    rejected, mapping = Counter(), Mapping(config.input, config.signal.channels)
    blocks = Table(open_file(path, config.input), mapping, rejected).blocks(lambda _: None)
    return by_source(blocks), dict(rejected)
