"""`gridcls report`: an incident or a period, as one HTML file."""

from pathlib import Path
from typing import Annotated

import typer

from gridcls.cli import listing
from gridcls.cli.common import ConfigPath, err, plain
from gridcls.cli.options import Force, Zone, settings_for
from gridcls.config.load import DEFAULT_PATH
from gridcls.errors import UserError
from gridcls.labeling import exporting
from gridcls.reports import times
from gridcls.store import incidents
from gridcls.store.database import Store


def report(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="FILE.html", help="The file to write.")],
    incident: Annotated[str | None, typer.Option(metavar="ID", help="This incident, not a period.")] = None,
    since: listing.Since = None,
    until: listing.Until = None,
    zone: Zone = None,
    force: Force = False,
    config: ConfigPath = DEFAULT_PATH,
) -> None:
    """Write one HTML file that opens offline: an incident, or a period. By default, all that is stored."""
    from gridcls.labeling.review.nearest import nearest_labelled
    from gridcls.reports.pages import files
    from gridcls.reports.pages.period import PeriodFilter

    if incident is not None and (since or until):
        raise UserError("Give either --incident, or --since and --until.")
    if file.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"A browser would not open {file}. Give a name that ends in .html.")
    with Store(settings_for(context, config)) as store:
        if incident is not None:
            page = files.incident_file(store, incidents.find(store, incident), nearest_labelled)
        else:
            span = times.period(since, until, zone or store.settings.display.time_zone)
            page = files.period_file(store, PeriodFilter(*span), nearest_labelled)
    with exporting.created(file, force) as output:
        size = output.write(page.encode())
    err.print(plain(f"Wrote {file} ({size / 1e6:.1f} MB)."), soft_wrap=True)
