"""What `events` and `incidents` share: their filters, their table and their exports."""

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import typer
from rich.cells import cell_len, set_cell_size

from gridcls.cli.common import ConfigPath, JsonFlag, err, out
from gridcls.cli.options import Force, Output, Zone, settings_for
from gridcls.config.load import DEFAULT_PATH
from gridcls.errors import UserError
from gridcls.labeling import exporting
from gridcls.records import Event, Incident
from gridcls.reports import times
from gridcls.store import events, ids
from gridcls.store.database import Store
from gridcls.text import one_line

TABLE_ROWS = 50

Source = Annotated[str | None, typer.Option(help="Only those at this source.")]
Class = Annotated[str | None, typer.Option("--class", help="Only those that gridcls gave this class.")]
OfIncident = Annotated[str | None, typer.Option(help="Only those of this incident.")]
Since = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="The earliest onset, such as 12h, yesterday or 2026-03-01."),
]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="The latest onset. A date means its 00:00.")]
Label = Annotated[str | None, typer.Option(metavar="CLASS", help="Only those labelled with this class.")]
Labelled = Annotated[
    bool | None, typer.Option("--labelled/--unlabelled", help="Only those with, or without, a label.")
]
Limit = Annotated[
    int | None,
    typer.Option(
        min=1, max=2**31, help="Only this many, the newest.", show_default=f"{TABLE_ROWS} in the table"
    ),
]
CsvFlag = Annotated[bool, typer.Option("--csv", help="Print CSV.")]
Form = Literal["table", "json", "csv"]
Listed = TypeVar("Listed", Event, Incident)


def add_listing(
    app: typer.Typer,
    noun: str,
    select: Callable[[Store, events.Filter, int | None], Iterable[Listed]],
    headings: list[str],
    cells: Callable[[Listed, str], list[str]],
    columns: Sequence[str],
) -> None:
    """What the command does without a subcommand. `cells` gives a row of the table, in a time zone."""

    @app.callback(invoke_without_command=True)
    def list_them(
        context: typer.Context,
        source: Source = None,
        name: Class = None,
        incident: OfIncident = None,
        since: Since = None,
        until: Until = None,
        zone: Zone = None,
        label: Label = None,
        labelled: Labelled = None,
        limit: Limit = None,
        as_json: JsonFlag = False,
        as_csv: CsvFlag = False,
        output: Output = None,
        force: Force = False,
        config: ConfigPath = DEFAULT_PATH,
    ) -> None:
        if context.invoked_subcommand:
            return
        form = _form(as_json, as_csv, output)
        with Store(settings_for(context, config)) as store:
            shown_in = store.settings.display.time_zone
            period = times.period(since, until, zone or shown_in)
            wanted = events.Filter(source, name, _incident_id(store, incident), *period, labelled, label)
            if form == "table":
                found = select(store, wanted, limit or TABLE_ROWS + 1)
                titles = [one.format(zone=shown_in) for one in headings]
                _print_newest(noun, titles, (cells(one, shown_in) for one in found), limit)
            else:
                objects = (one.to_json() for one in select(store, wanted, limit))
                _export(objects, form, columns, output, force)


def _form(as_json: bool, as_csv: bool, output: Path | None) -> Form:
    if output and not (as_json or as_csv):
        as_json, as_csv = output.suffix in (".json", ".jsonl", ".ndjson"), output.suffix == ".csv"
    if as_json == as_csv and (as_json or output):
        raise UserError("Give either --json or --csv, or an --output that ends in .jsonl or .csv.")
    return "json" if as_json else "csv" if as_csv else "table"


def _incident_id(store: Store, given: str | None) -> str | None:
    """For --incident. An id that is not stored matches nothing, as any other filter would."""
    if given and (ids.incidents(store, given) or ids.events(store, given)):
        return ids.incident(store, given)
    return given


def _export(
    objects: Iterable[dict[str, Any]], form: Form, columns: Sequence[str], output: Path | None, force: bool
) -> None:
    with exporting.text_output(output, force) as text:
        if form == "csv":
            exporting.write_csv(text, columns, objects)
        else:
            text.writelines(json.dumps(one) + "\n" for one in objects)


def _print_newest(noun: str, headings: list[str], rows: Iterable[list[str]], limit: int | None) -> None:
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
