"""`gridcls events`: lists, filters and exports events, and traces one."""

from pathlib import Path
from typing import Annotated

import typer

from gridcls.cli import listing
from gridcls.cli.common import ConfigPath, JsonFlag, counted, err, out, print_json
from gridcls.cli.options import EventId, Force, settings_for
from gridcls.config.load import DEFAULT_PATH
from gridcls.errors import UserError
from gridcls.labeling import capture_files, exporting
from gridcls.records import Event
from gridcls.reports import event_text, event_trace, times
from gridcls.store import captures, events, incidents
from gridcls.store.database import Store
from gridcls.text import one_line

app = typer.Typer(help="List, filter and export events, or trace one.")

_HEADINGS = ["id", "incident", "start ({zone})", "source", "class", "by", "label", "measures"]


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
    given_id: Annotated[str, typer.Argument(metavar="ID", help="An event's or an incident's id.")],
    file: Annotated[
        Path, typer.Argument(help="A name that ends in .csv or .parquet, or for COMTRADE in .cfg or .cff.")
    ],
    incident: Annotated[bool, typer.Option("--incident", help="Write the event's whole incident.")] = False,
    force: Force = False,
    config: ConfigPath = DEFAULT_PATH,
) -> None:
    """Write the samples around an event, for `gridcls replay` and other tools.

    Of an incident, FILE has the worst source, and the others follow in numbered files beside it.
    """
    with Store(settings_for(context, config)) as store:
        by_source = _events_by_source(store, given_id, incident)
        gone = sum(not captures.exists(store, event.id) for own in by_source for event in own)
        if not (count := sum(1 for _ in capture_files.records(store, by_source))):
            raise UserError(
                f"The samples of {given_id} were dropped to stay under store.max_megabytes. "
                f"`gridcls events show {by_source[0][0].id}` says where they came from."
            )
        paths = capture_files.names(file, count, force)
        for path, record in zip(paths, capture_files.records(store, by_source), strict=False):
            capture_files.write(path, force, record)
            samples, source = len(record.capture.values), record.events[0].source
            err.print(one_line(f"Wrote {samples} samples of {source} to {path}."), soft_wrap=True)
    if gone:
        err.print(
            f"The samples of {counted(gone, 'event')} had been dropped, to stay under store.max_megabytes."
        )


def _events_by_source(store: Store, given_id: str, whole_incident: bool) -> list[list[Event]]:
    """From the worst source down, each with its worst event first."""
    if not given_id.startswith("i"):
        event = events.find(store, given_id)
        if not (whole_incident and event.incident):
            return [[event]]
        given_id = event.incident
    incident = incidents.find(store, given_id)
    found = {event.source: [event] for event in incident.ranked}
    for event in events.all_of_incident(store, incident.id):
        if event.source in found and event.id != found[event.source][0].id:
            found[event.source].append(event)
    return list(found.values())


def _cells(event: Event, zone: str) -> list[str]:
    by = f"model {event.confidence:.0%}" if event.decided_by == "model" else event.decided_by
    state = "" if event.state == "closed" else f" ({event.state})"
    measures = event_text.measures(event.measures) + state
    return [
        event.id,
        event.incident or "",
        times.moment(event.start_ns, zone),
        event.source,
        event.name,
        by,
        event.label or "",
        measures,
    ]


listing.add_listing(app, "event", events.select, _HEADINGS, _cells, exporting.EVENT_COLUMNS)
