"""`gridcls web`: serves the pages."""

import ipaddress
import logging
import socket
from typing import Annotated

import typer

from gridcls.cli.common import ConfigPath
from gridcls.cli.options import settings_for
from gridcls.config.load import DEFAULT_PATH
from gridcls.errors import UserError

log = logging.getLogger(__name__)


def web(
    context: typer.Context,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="The port; 0 takes any free one.", show_default="web.port"),
    ] = None,
    config: ConfigPath = DEFAULT_PATH,
) -> None:
    """Serve the pages of `gridcls report`, with filters. It only reads, and listens on loopback."""
    import uvicorn

    from gridcls.labeling.review.nearest import nearest_labelled
    from gridcls.reports.pages.server import Pages

    settings = settings_for(context, config)
    host, port = settings.web.host, settings.web.port if port is None else port
    application = Pages(settings, nearest_labelled).application()
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Change --port or web.host."
        ) from None
    bound, port = listener.getsockname()[:2]
    address = ipaddress.ip_address(bound)
    if not address.is_loopback:
        log.warning("The pages have no login, and whoever can reach %s can read them.", host)
    shown = "localhost" if address.is_unspecified else f"[{bound}]" if address.version == 6 else bound
    log.info("Serving the pages at http://%s:%d/", shown, port)
    options = uvicorn.Config(application, log_level="warning", server_header=False, ws="none")
    uvicorn.Server(options).run([listener])
