"""`gridcls produce`."""

import math
import time
from collections import Counter
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from gridcls.cli.common import ConfigPath, counted, err, out, progress_bar
from gridcls.config.load import DEFAULT_PATH, environment, load, validate
from gridcls.config.settings import Settings
from gridcls.errors import UserError
from gridcls.signals.samples import SECOND
from gridcls.signals.signal import Signal

_SIMULATED_S = 600.0


def produce(
    paths: Annotated[list[Path] | None, typer.Argument(help="Recordings, or folders of them.")] = None,
    simulate: Annotated[bool, typer.Option("--simulate", help="Publish a simulated fleet instead.")] = False,
    realtime: Annotated[
        bool, typer.Option("--realtime", help="Send at the data's own pace, skipping gaps.")
    ] = False,
    form: Annotated[
        Literal["arrow", "block", "sample"], typer.Option(help="Arrow, or JSON blocks or samples.")
    ] = "arrow",
    partitions: Annotated[int, typer.Option(min=1, help="Partitions, if the topic is created.")] = 4,
    sources: Annotated[int, typer.Option(min=1, max=100_000, help="How many sources to simulate.")] = 8,
    duration: Annotated[
        float | None,
        typer.Option(
            min=0, metavar="SECONDS", help="Seconds to simulate.", show_default="600; endless with --realtime"
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The simulation's random seed.")] = 0,
    config: ConfigPath = DEFAULT_PATH,
) -> None:
    """Publish recordings or a simulation to the input topic, creating it if need be."""
    from gridcls.readers.files.recordings import read_files
    from gridcls.signals.simulator.fleet import Fleet
    from gridcls.stream.kafka import publish

    if bool(paths) == simulate:
        raise UserError("Give either recordings or --simulate.")
    settings = (
        _simulator_settings() if simulate and config == DEFAULT_PATH and not config.exists() else load(config)
    )
    period_s = 1 / settings.signal.sample_rate_hz
    piece_s = max(period_s, min(1.0, max(0.1, settings.hop_samples * period_s)) if realtime else 1.0)
    unread = Counter[str]()
    with progress_bar() as show:
        if paths:
            blocks = publish.in_time_order(
                read_files(paths, settings, unread, partial(show, "Publishing")), piece_s
            )
        else:
            duration = duration if duration is not None else math.inf if realtime else _SIMULATED_S
            # Flat out, the simulation ends now: samples are never dated ahead.
            start_ns = round(time.time() - (0 if realtime else min(duration, 1e9))) * SECOND
            fleet = Fleet(Signal.of(settings), sources, seed, start_ns, reach=min(3, sources))
            blocks = fleet.blocks(duration, piece_s)
            show("Simulating", 0)
        if realtime:
            blocks = publish.paced(blocks, gap_s=2 * piece_s)
        rows, messages = publish.publish(blocks, settings, form, partitions)
    published = f"{counted(rows, 'sample')} in {counted(messages, 'message')}"
    out.print(f"Published {published} to {settings.kafka.topic}.")
    if unread:
        err.print(
            "Rows left out: " + ", ".join(f"{reason} {count:,}" for reason, count in unread.most_common())
        )


def _simulator_settings() -> Settings:
    """With no config yet, the simulator gives `gridcls init` a topic to look at."""
    from gridcls.signals.simulator.fleet import default_signal

    return validate({"signal": asdict(default_signal())} | environment())
