"""What `events` and `incidents` share: their filters, their table and their exports."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from rich.cells import cell_len, set_cell_size

from gridcls.cli.common import err, out
from gridcls.errors import UserError
from gridcls.labeling import exporting
from gridcls.store import ids
from gridcls.store.database import Store
from gridcls.text import one_line

TABLE_ROWS = 50

Source = Annotated[str | None, typer.Option(help="Only at this source.")]
Class = Annotated[str | None, typer.Option("--class", help="Only those the system calls this.")]
OfIncident = Annotated[str | None, typer.Option(help="Only of this incident.")]
Since = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Only from this onset on, such as 12h, yesterday or 2026-03-01."),
]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Only up to this onset. A day is its 00:00.")]
Label = Annotated[str | None, typer.Option(metavar="CLASS", help="Only those that an operator calls this.")]
Labelled = Annotated[
    bool | None, typer.Option("--labelled/--unlabelled", help="Only with, or without, an operator's class.")
]
Limit = Annotated[
    int | None,
    typer.Option(min=1, max=2**31, help="Only the newest.", show_default=f"{TABLE_ROWS} in the table"),
]
CsvFlag = Annotated[bool, typer.Option("--csv", help="Print CSV.")]
Form = Literal["table", "json", "csv"]


def form(as_json: bool, as_csv: bool, output: Path | None) -> Form:
    if output and not (as_json or as_csv):
        as_json, as_csv = output.suffix in (".json", ".jsonl", ".ndjson"), output.suffix == ".csv"
    if as_json == as_csv and (as_json or output):
        raise UserError("Give either --json or --csv, or an --output that ends in .jsonl or .csv.")
    return "json" if as_json else "csv" if as_csv else "table"


def incident_id(store: Store, given: str | None) -> str | None:
    """For --incident. An id that is not stored matches nothing, as any other filter would."""
    if given and (ids.incidents(store, given) or ids.events(store, given)):
        return ids.incident(store, given)
    return given


def export(
    objects: Iterable[dict[str, Any]], form: Form, columns: Sequence[str], output: Path | None, force: bool
) -> None:
    with exporting.text_output(output, force) as text:
        if form == "csv":
            exporting.write_csv(text, columns, objects)
        else:
            text.writelines(json.dumps(one) + "\n" for one in objects)


def print_newest(noun: str, headings: list[str], rows: Iterable[list[str]], limit: int | None) -> None:
    """Without a limit, one row more than the table holds shows that there are others."""
    if not (found := list(rows)):
        err.print(f"No stored {noun} matches.")
        return
    print_table(headings, found[-(limit or TABLE_ROWS) :])
    if not limit and len(found) > TABLE_ROWS:
        err.print(f"These are the newest {TABLE_ROWS}. Use --limit, --csv or --json for more.")


def print_table(headings: list[str], found: list[list[str]]) -> None:
    """Never cut to the terminal's width: a shortened name or time would mislead."""
    rows = [headings, *([one_line(cell) for cell in row] for row in found)]
    widths = [max(cell_len(row[column]) for row in rows) for column in range(len(headings))]
    # The measures, which come last, are the one column that a narrow terminal can do without.
    keep = len(widths) - (out.is_terminal and sum(widths) + 2 * len(widths) - 2 > out.width)
    for number, row in enumerate(rows):
        line = "  ".join(map(set_cell_size, row[:keep], widths)).rstrip()
        out.print(line, style=None if number else "bold", soft_wrap=True)
