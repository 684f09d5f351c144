"""Writes labels, events and incidents as tables."""

import contextlib
import csv
import io
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from gridcls.errors import UserError
from gridcls.signals.samples import iso
from gridcls.store import labels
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


def exists(path: Path) -> UserError:
    return UserError(f"{path} exists. Choose another name, or give --force to replace it.")


@contextlib.contextmanager
def created(path: Path, overwrite: bool) -> Iterator[IO[bytes]]:
    try:
        with path.open("wb" if overwrite else "xb") as file:
            yield file
    except FileExistsError:
        raise exists(path) from None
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
