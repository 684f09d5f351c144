"""Writes the samples of an event, or of all an incident's events, as files that `gridcls replay` reads."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gridcls.errors import UserError
from gridcls.labeling.exporting import created, exists, text_output, write_csv
from gridcls.readers.files import export_mark
from gridcls.records import Event
from gridcls.reports import comtrade_writer, event_text, times
from gridcls.signals.samples import SECOND
from gridcls.store import captures
from gridcls.store.captures import StoredCapture
from gridcls.store.database import Store
from gridcls.text import one_line


@dataclass
class Record:
    """An unbroken stretch of one source's samples, and the events in it."""

    events: list[Event]
    capture: StoredCapture


def records(store: Store, by_source: list[list[Event]]) -> Iterator[Record]:
    """Captures that overlap become one, so that no sample is written twice. One source is read at a time."""
    for own in by_source:
        loaded = [(capture, event) for event in own if (capture := captures.load(store, event.id))]
        found: list[Record] = []
        for capture, event in sorted(loaded, key=lambda pair: pair[0].start_ns):
            alike = [one for one in found if one.capture.signal == capture.signal]
            if alike and _extend(alike[-1].capture, capture):
                alike[-1].events.append(event)
            else:
                found.append(Record([event], capture))
        yield from sorted(found, key=lambda one: all(event is not own[0] for event in one.events))


def names(path: Path, count: int, overwrite: bool) -> list[Path]:
    """The first is `path`, and the others are numbered. Nothing is written unless all are free."""
    is_record = path.suffix.lower() in comtrade_writer.SUFFIXES
    if not is_record and path.suffix.lower() not in (".csv", ".parquet"):
        raise UserError(
            f"The name {path.name} does not tell the format. "
            "End it in .csv or .parquet, or for COMTRADE in .cfg or .cff."
        )
    chosen = [path, *(path.with_stem(f"{path.stem}-{at:0{len(str(count))}}") for at in range(2, count + 1))]
    for file in (file for one in chosen for file in (comtrade_writer.paths(one) if is_record else [one])):
        if file.exists() and not overwrite:
            raise exists(file)
    return chosen


def write(path: Path, overwrite: bool, record: Record) -> None:
    """At the source's own rate, and in the roles' own names and units."""
    source, capture = record.events[0].source, record.capture
    if path.suffix.lower() not in comtrade_writer.SUFFIXES:
        _write_table(path, overwrite, source, capture)
        return
    about = [
        f"{one.id} of incident {one.incident}: {one_line(f'{one.name} at {source}')}, "
        f"{times.moment(one.start_ns, 'UTC')}, {event_text.measures(one.measures)}"
        for one in record.events
    ]
    about.append(
        "Voltages and currents are in V and A if the source named its units, and else as it sent them."
    )
    trigger_ns = max(capture.start_ns, min(one.start_ns for one in record.events))
    contents = comtrade_writer.contents(path, source, capture, trigger_ns, about)
    for name, content in zip(comtrade_writer.paths(path), contents, strict=True):
        with created(name, overwrite) as file:
            file.write(content)


def _extend(capture: StoredCapture, later: StoredCapture) -> bool:
    at = round((later.start_ns - capture.start_ns) / SECOND * capture.signal.sample_rate_hz)
    if touches := at <= len(capture.values):
        capture.values = np.concatenate([capture.values, later.values[len(capture.values) - at :]])
    return touches


def _write_table(path: Path, overwrite: bool, source: str, capture: StoredCapture) -> None:
    signal, count = capture.signal, len(capture.values)
    since_ns = np.rint(np.arange(count) * (SECOND / signal.sample_rate_hz)).astype(np.int64)
    times = (capture.start_ns + since_ns).astype("datetime64[ns]")
    if path.suffix.lower() == ".csv":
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
