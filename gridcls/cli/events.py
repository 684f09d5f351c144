"""`gridcls events`: lists, filters and exports events, and traces one."""

import json
from pathlib import Path
from typing import Annotated

import typer
from rich.cells import cell_len, set_cell_size

from gridcls.cli.common import ConfigPath, JsonFlag, err, out, plain, print_json
from gridcls.cli.options import EventId, Force, Output, Zone, settings_for
from gridcls.config.load import DEFAULT_PATH
from gridcls.errors import UserError
from gridcls.labeling import exporting
from gridcls.records import Event
from gridcls.reports import event_text, event_trace
from gridcls.store import captures, events
from gridcls.store.database import Store
from gridcls.text import one_line

app = typer.Typer(help="List, filter and export events, or trace one.")

TABLE_ROWS = 50


@app.callback(invoke_without_command=True)
def list_events(
    context: typer.Context,
    source: Annotated[str | None, typer.Option(help="Only at this source.")] = None,
    name: Annotated[str | None, typer.Option("--class", help="Only those the system calls this.")] = None,
    incident: Annotated[str | None, typer.Option(help="Only of this incident.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Only from this onset on.")] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only up to this onset. A date is its 00:00.")
    ] = None,
    zone: Zone = None,
    labelled: Annotated[
        bool | None,
        typer.Option("--labelled/--unlabelled", help="Only with, or without, an operator's class."),
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(min=1, max=2**31, help="Only the newest.", show_default=f"{TABLE_ROWS} in the table"),
    ] = None,
    as_json: JsonFlag = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    output: Output = None,
    force: Force = False,
    config: ConfigPath = DEFAULT_PATH,
) -> None:
    """List, filter and export events, oldest first. With --json, one object a line."""
    if context.invoked_subcommand:
        return
    if output and not (as_json or as_csv):
        as_json, as_csv = output.suffix in (".json", ".jsonl", ".ndjson"), output.suffix == ".csv"
    if as_json == as_csv and (as_json or output):
        raise UserError("Give either --json or --csv, or an --output that ends in .jsonl or .csv.")
    wanted = events.Filter(source, name, incident, _time(since, zone), _time(until, zone), labelled)
    with Store(settings_for(context, config)) as store:
        if not (as_json or as_csv):
            shown = list(events.select(store, wanted, limit or TABLE_ROWS + 1))
            _print_table(shown[-(limit or TABLE_ROWS) :])
            if not limit and len(shown) > TABLE_ROWS:
                err.print(f"These are the newest {TABLE_ROWS}. Use --limit, --csv or --json for more.")
            return
        found = events.select(store, wanted, limit)
        with exporting.text_output(output, force) as text:
            if as_csv:
                exporting.write_csv(text, exporting.EVENT_COLUMNS, (event.to_json() for event in found))
            else:
                text.writelines(json.dumps(event.to_json()) + "\n" for event in found)


@app.command()
def show(
    context: typer.Context, event_id: EventId, as_json: JsonFlag = False, config: ConfigPath = DEFAULT_PATH
) -> None:
    """Plot an event, and trace it to its samples, offsets, config, model version and labels."""
    with Store(settings_for(context, config)) as store:
        event = events.find(store, event_id)
        if as_json or (context.parent and context.parent.params["as_json"]):
            print_json(event_trace.trace(store, event))
        else:
            out.print(event_trace.report(store, event, min(out.width, 200)))


@app.command()
def capture(
    context: typer.Context,
    event_id: EventId,
    file: Annotated[Path, typer.Argument(help="A name that ends in .csv or .parquet.")],
    force: Force = False,
    config: ConfigPath = DEFAULT_PATH,
) -> None:
    """Write the samples around an event as a table that `gridcls replay` reads."""
    with Store(settings_for(context, config)) as store:
        event = events.find(store, event_id)
        samples = captures.load(store, event.id)
    if samples is None:
        raise UserError(
            f"The samples of {event.id} were dropped to stay under store.max_megabytes. "
            f"`gridcls events show {event.id}` says where they came from."
        )
    exporting.write_capture(file, force, event.source, samples)
    err.print(plain(f"Wrote {len(samples.values)} samples to {file}."), soft_wrap=True)


def _time(text: str | None, zone: str | None) -> int | None:
    if text is None:
        return None
    from gridcls.readers.files.label_files import parse_time  # the readers are slow to import

    return parse_time(text, zone or "UTC")


def _print_table(found: list[Event]) -> None:
    """Never cut to the terminal's width: a shortened name or time would mislead."""
    if not found:
        err.print("No stored event matches.")
        return
    rows = [["id", "start (UTC)", "source", "class", "by", "label", "measures"]]
    for event in found:
        by = f"model {event.confidence:.0%}" if event.decided_by == "model" else event.decided_by
        state = "" if event.state == "closed" else f" ({event.state})"
        cells = [event.source, event.name, by, event.label or "", event_text.measures(event.measures) + state]
        rows.append([event.id, event_text.moment(event.start_ns), *map(one_line, cells)])
    widths = [max(cell_len(row[column]) for row in rows) for column in range(len(rows[0]))]
    # The measures are the one column that a narrow terminal can do without.
    keep = len(widths) - (out.is_terminal and sum(widths) + 2 * len(widths) - 2 > out.width)
    for number, row in enumerate(rows):
        line = "  ".join(map(set_cell_size, row[:keep], widths)).rstrip()
        out.print(line, style=None if number else "bold", soft_wrap=True)
