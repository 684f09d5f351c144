"""`gridcls bridge`."""

import re
import signal
import threading
from typing import Annotated

import typer

from gridcls.cli.common import ConfigPath
from gridcls.config.load import DEFAULT_PATH, environment, load, validate
from gridcls.errors import UserError


def bridge(
    address: Annotated[str, typer.Argument(metavar="HOST:PORT", help="The PMU or concentrator.")],
    idcode: Annotated[int, typer.Option("--id", min=0, max=65535, help="The IDCODE of its stream.")],
    udp: Annotated[bool, typer.Option("--udp", help="Use UDP instead of TCP.")] = False,
    local_port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, help="With --udp, the fixed port that the device sends to."),
    ] = None,
    bootstrap: Annotated[str | None, typer.Option(help="The Kafka brokers.", metavar="HOST:PORT")] = None,
    topic: Annotated[str | None, typer.Option(help="The topic for the measurements.")] = None,
    partitions: Annotated[int, typer.Option(min=1, help="Partitions, if the topic is created.")] = 4,
    name: Annotated[
        str | None,
        typer.Option(help="The key of its messages, and its name in metrics.", show_default="HOST:PORT"),
    ] = None,
    buffer_mb: Annotated[float, typer.Option(min=0.25, max=1e5, help="The buffer for Kafka outages.")] = 256,
    metrics_port: Annotated[
        int | None,
        typer.Option(
            min=0, max=65535, help="The port for /metrics.", show_default="the first free from 9500"
        ),
    ] = None,
    config: ConfigPath = DEFAULT_PATH,
) -> None:
    """Read IEEE C37.118 from a PMU or concentrator, and publish it to the input topic until stopped."""
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())

    from gridcls.stream.bridge.connection import Device, keep_reading
    from gridcls.stream.bridge.metrics import BridgeMetrics
    from gridcls.stream.bridge.publisher import Publisher
    from gridcls.stream.bridge.session import Session

    found = re.fullmatch(r"(?:\[([^\s\]]+)\]|([^\s:/\[\]]+)):(\d{1,5})", address)
    if not found or not 0 < int(found[3]) < 2**16:
        raise UserError(f"{address!r} is not HOST:PORT. Write it as 192.0.2.7:4712, or [2001:db8::7]:4712.")
    if local_port and not udp:
        raise UserError("--local-port is for UDP. Add --udp, or leave it out.")
    device = Device(found[1] or found[2], int(found[3]), udp, local_port or 0)

    # With no config yet, the bridge gives `gridcls init` a topic to look at.
    if config == DEFAULT_PATH and not config.exists():
        sections = environment()
        if not (bootstrap or "bootstrap_servers" in sections.get("kafka", {})):
            raise UserError(
                f"There is no {config} here. Give --config, or --bootstrap HOST:PORT --topic TOPIC."
            )
    else:
        sections = load(config).model_dump(include={"kafka", "metrics"}, exclude_unset=True)
    given = {key: value for key, value in (("bootstrap_servers", bootstrap), ("topic", topic)) if value}
    any_signal = {"kind": "generic", "sample_rate_hz": 1, "channels": ["x"]}
    kafka, served = sections.get("kafka", {}) | given, sections.get("metrics", {})
    settings = validate({"signal": any_signal, "kafka": kafka, "metrics": served}, "the options")

    name = name or str(device)
    metrics = BridgeMetrics(name)
    metrics.serve(settings.metrics.host, metrics_port)
    publisher = Publisher(settings.kafka, name, partitions, round(buffer_mb * 2**20), metrics)
    publisher.start(stopping)
    try:
        keep_reading(device, Session(idcode, publisher.put, metrics.drop), metrics, stopping)
    finally:
        publisher.close()
