"""Writes labels, events and captures as tables."""

import contextlib
import csv
import io
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from gridcls.errors import UserError
from gridcls.readers.files import export_mark
from gridcls.signals.samples import SECOND, iso
from gridcls.store import labels
from gridcls.store.captures import StoredCapture
from gridcls.store.database import Store
from gridcls.text import cell, plain

LABEL_COLUMNS = ("source", "start", "end", "label")
HISTORY_COLUMNS = (*LABEL_COLUMNS, "verdict", "id", "who", "when", "how", "note")
EVENT_COLUMNS = (
    *("id", "incident", "source", "start", "end", "state", "class", "confidence", "decided_by", "rule_class"),
    *("model", "label", "backlog", "residual_pu", "peak_pu", "phases", "duration_s", "category"),
    *("frequency_hz", "rocof_hz_per_s", "changed", "conditions", "severity"),
    *("change_hz", "settled_hz", "mode_hz", "damping_ratio", "amplitude", "oscillating"),
    *("fault_phases", "fault_current", "clearing_s", "trips", "recloses", "lockout", "transient_pu"),
)
INCIDENT_COLUMNS = (
    *("id", "area", "start", "end", "state", "class", "confidence", "conditions", "severity", "sources"),
    *("first_source", "worst_source", "label", "acknowledged_by"),
    *(
        name
        for name in EVENT_COLUMNS[EVENT_COLUMNS.index("residual_pu") :]
        if name not in ("conditions", "severity")
    ),
)


@contextlib.contextmanager
def created(path: Path, overwrite: bool) -> Iterator[IO[bytes]]:
    try:
        with path.open("wb" if overwrite else "xb") as file:
            yield file
    except FileExistsError:
        raise UserError(f"{path} exists. Choose another name, or give --force to replace it.") from None
    except OSError as error:
        raise UserError(
            f"Cannot write {path}: {error.strerror}. Check the folder and its permissions."
        ) from None


@contextlib.contextmanager
def text_output(path: Path | None, overwrite: bool) -> Iterator[IO[str]]:
    """The file, or standard output where there is none."""
    if path is None or str(path) == "-":
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
            sys.stdout.reconfigure(encoding="utf-8")  # what is piped is a file, whatever the terminal shows
        yield sys.stdout
        return
    with created(path, overwrite) as file, io.TextIOWrapper(file, encoding="utf-8", newline="") as text:
        yield text


def label_rows(store: Store, history: bool) -> list[dict[str, Any]]:
    """The classes that hold, in order of time; or every record, in the order given."""
    if history:
        found = labels.every(store)
    else:
        found = sorted((label for label in labels.current(store) if label.name), key=lambda one: one.start_ns)
    return [
        {"id": label.item, "source": label.source, "start": iso(label.start_ns), "end": iso(label.end_ns)}
        | label.to_json()
        for label in found
    ]


def write_csv(
    file: IO[str], columns: Iterable[str], rows: Iterable[dict[str, Any]], header: bool = True
) -> int:
    def shown(value: Any) -> Any:
        value = " ".join(map(str, value)) if isinstance(value, list) else value
        if not isinstance(value, str):
            return value
        return cell(plain(value) if file.isatty() else value)

    names, count = list(columns), 0
    writer = csv.writer(file, lineterminator="\n")
    if header:
        writer.writerow(map(shown, names))
    for row in rows:
        writer.writerow(shown(row.get(name)) for name in names)
        count += 1
    return count


def write_capture(path: Path, overwrite: bool, source: str, capture: StoredCapture) -> None:
    """In the native layout and at the source's own rate, so that `gridcls replay` reads it."""
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise UserError(f"The name {path.name} does not tell the format. End it in .csv or .parquet.")
    signal, count = capture.signal, len(capture.values)
    since_ns = np.rint(np.arange(count) * (SECOND / signal.sample_rate_hz)).astype(np.int64)
    times = (capture.start_ns + since_ns).astype("datetime64[ns]")
    if suffix == ".csv":
        rows = (
            {"source": source, "time": f"{time}Z"}
            | {name: value for name, value in zip(signal.channels, values, strict=True) if np.isfinite(value)}
            for time, values in zip(times, capture.values, strict=True)
        )
        with text_output(path, overwrite) as text:
            text.write(export_mark.CSV_OPENING)
            write_csv(text, signal.channels, ())
            write_csv(text, ["source", "time", *signal.channels], rows, header=False)
        return

    import pyarrow as pa  # slow to import, and nothing else here needs it
    import pyarrow.parquet as pq

    columns = {"source": pa.repeat(source, count), "time": pa.array(times, pa.timestamp("ns", "UTC"))}
    for name, values in zip(signal.channels, capture.values.T, strict=True):
        columns[name] = pa.array(np.ascontiguousarray(values), mask=np.isnan(values))
    with created(path, overwrite) as file:
        pq.write_table(pa.table(columns, metadata={export_mark.PARQUET_KEY: b"1"}), file)
