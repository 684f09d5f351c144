"""`gridcls run`."""

import signal
import threading
from typing import Annotated, Literal

import typer

from gridcls.cli.common import ConfigPath
from gridcls.config.load import DEFAULT_PATH, load


def run(
    role: Annotated[
        Literal["all", "worker", "hub"],
        typer.Option(
            help="Workers classify, and one hub stores and learns. By default this process does both."
        ),
    ] = "all",
    config: ConfigPath = DEFAULT_PATH,
) -> None:
    """Watch the input topic until stopped. A new consumer group starts at the oldest message."""
    settings, stopping = load(config), threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())

    from gridcls.stream.daemon import Daemon

    Daemon(settings, role, stopping).run()
