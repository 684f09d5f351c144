"""`gridcls incidents`: lists, filters and exports incidents, and shows one."""

from typing import Annotated

import typer

from gridcls.cli import listing
from gridcls.cli.common import ConfigPath, JsonFlag, out, plain, print_json
from gridcls.cli.options import Author, author, settings_for
from gridcls.config.load import DEFAULT_PATH
from gridcls.labeling import exporting
from gridcls.records import Incident
from gridcls.reports import event_text, incident_report, times
from gridcls.signals.samples import SECOND
from gridcls.store import ids, incident_updates, incidents
from gridcls.store.database import Store

app = typer.Typer(help="List, filter and export incidents, or show or acknowledge one.")

IncidentId = Annotated[str, typer.Argument(metavar="ID", help="An incident's id, or the start of one.")]
_HEADINGS = [
    "id",
    "start ({zone})",
    "class",
    "severity",
    "sources",
    "worst source",
    "label",
    "ack",
    "measures",
]
_SOURCE_HEADINGS = ["", "source", "event", "after", "class", "severity", "measures"]


@app.command()
def show(
    context: typer.Context,
    incident_id: IncidentId,
    as_json: JsonFlag = False,
    config: ConfigPath = DEFAULT_PATH,
) -> None:
    """Plot all of an incident's sources together, and list them from the worst down."""
    with Store(settings_for(context, config)) as store:
        incident = incidents.find(store, incident_id)
        if as_json or (context.parent and context.parent.params["as_json"]):
            ranked = [event.to_json() for event in incident.ranked]
            print_json(incident.to_json() | {"island": incident.island, "events": ranked})
            return
        out.print(incident_report.report(store, incident, min(out.width, 200)), "")
    rows = [
        [
            *(str(place), event.source, event.id, f"{(event.start_ns - incident.start_ns) / SECOND:.2f} s"),
            *(event.name, event.severity, event_text.measures(event.measures)),
        ]
        for place, event in enumerate(incident.ranked, 1)
    ]
    listing.print_table(_SOURCE_HEADINGS, rows)


@app.command()
def ack(
    context: typer.Context,
    incident_id: IncidentId,
    undo: Annotated[bool, typer.Option("--undo", help="Take the acknowledgement back.")] = False,
    who: Author = None,
    config: ConfigPath = DEFAULT_PATH,
) -> None:
    """Acknowledge an incident. Its alert is not repeated, and it alerts anew only if it gets worse."""
    with Store(settings_for(context, config)) as store:
        # Reading a large incident takes a second, for which the hub must not be locked out.
        incident = incidents.find(store, incident_id)
        by = None if undo else incident.acknowledged_by or author(who)
        if by != incident.acknowledged_by:
            with store.transaction():
                incident_updates.acknowledge(store, ids.incident(store, incident.id), by)
    state = (
        f"was {'already ' * bool(incident.acknowledged_by)}acknowledged by {by}"
        if by
        else "is not acknowledged"
    )
    out.print(
        plain(f"{incident.id}, {incident.name} at {incident.ranked[0].source}, {state}."), soft_wrap=True
    )


def _cells(incident: Incident, zone: str) -> list[str]:
    return [
        *(incident.id, times.moment(incident.start_ns, zone), incident.name, incident.severity),
        *(str(len(incident.ranked)), incident.ranked[0].source, incident.label or ""),
        incident.acknowledged_by or "",
        event_text.measures(incident.measures) + " (open)" * (incident.state == "open"),
    ]


listing.add_listing(app, "incident", incidents.select, _HEADINGS, _cells, exporting.INCIDENT_COLUMNS)
