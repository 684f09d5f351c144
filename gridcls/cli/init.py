"""`gridcls init`: looks at the data and drafts the config."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gridcls.cli.common import ConfigPath, err, out, plain
from gridcls.config.load import DEFAULT_PATH, environment, validate
from gridcls.errors import UserError


def _choice(help: str, **limits: Any) -> Any:
    return typer.Option(help=help, rich_help_panel="To settle what the data leaves open", **limits)


def init(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(help="CSV, Parquet, COMTRADE or pcap files, or folders.", metavar="PATH..."),
    ] = None,
    bootstrap: Annotated[str | None, typer.Option(help="The Kafka brokers.", metavar="HOST:PORT")] = None,
    topic: Annotated[str | None, typer.Option(help="The topic with the measurements.")] = None,
    schema_registry: Annotated[
        str | None, typer.Option(help="The registry of Avro messages.", metavar="URL")
    ] = None,
    schemas: Annotated[
        Path | None, typer.Option(help="A folder of Avro schemas named ID.avsc, or one schema's file.")
    ] = None,
    kind: Annotated[Literal["phasor", "waveform", "generic"] | None, _choice("The kind of signal.")] = None,
    bay: Annotated[
        str | None, _choice("Text in the channel names of the circuit that gets the device's name.")
    ] = None,
    rate: Annotated[
        float | None, _choice("Samples a second, for the model's windows.", min=1e-6, max=1e6)
    ] = None,
    nominal_hz: Annotated[float | None, _choice("The grid's nominal frequency.", min=1, max=1000)] = None,
    source: Annotated[str | None, _choice("The column or field that names the source.")] = None,
    time: Annotated[str | None, _choice("The column or field that holds the time.")] = None,
    time_unit: Annotated[Literal["s", "ms", "us", "ns"] | None, _choice("The unit of numeric times.")] = None,
    time_zone: Annotated[str | None, _choice("The IANA zone of times without an offset.")] = None,
    date_order: Annotated[Literal["dmy", "mdy"] | None, _choice("Day or month first.")] = None,
    angle_unit: Annotated[Literal["deg", "rad"] | None, _choice("The unit of angles.")] = None,
    decimal: Annotated[Literal[".", ","] | None, _choice("The decimal mark.")] = None,
    encoding: Annotated[str | None, _choice("The files' encoding, such as utf-16 or cp1252.")] = None,
    config: ConfigPath = DEFAULT_PATH,
) -> None:
    """Look at files or a topic, say what is there, and draft the config."""
    if not paths and not topic:
        raise UserError("Give the data to look at: PATH..., or --bootstrap HOST:PORT --topic TOPIC.")
    if config.exists():
        raise _exists(config)

    from gridcls.probe.config_text import config_text
    from gridcls.probe.draft import draft
    from gridcls.probe.files import probe_files
    from gridcls.probe.findings import Options
    from gridcls.probe.topic import newest_messages, probe_messages

    given = _set(source=source, time=time, time_unit=time_unit, time_zone=time_zone, date_order=date_order)
    given |= _set(angle_unit=angle_unit, decimal=decimal, encoding=encoding)
    kafka, from_variables = _set(bootstrap_servers=bootstrap, topic=topic), environment().get("kafka", {})
    avro = _set(registry_url=schema_registry, schemas=str(schemas.absolute()) if schemas else None)
    any_signal = {"kind": "generic", "sample_rate_hz": 1, "channels": ["x"]}
    checked = validate(
        {
            "signal": any_signal,
            "input": given,
            "kafka": from_variables | kafka,
            "avro": environment().get("avro", {}) | avro,
        },
        "the options",
    )
    options = Options(given, kind, bay, nominal_hz, rate, avro=checked.avro)
    with err.status("Looking at the data"):
        findings = (
            probe_files(paths, options) if paths else probe_messages(newest_messages(checked.kafka), options)
        )
        text = config_text(
            draft(findings, options) | {"kafka": kafka, "avro": avro}, findings.guessed, findings.warnings
        )
    validate(tomllib.loads(text), "the draft, by giving --kind, --rate or --nominal-hz,")
    try:
        with config.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise _exists(config) from None
    except OSError as error:
        raise UserError(
            f"Cannot write {config}: {error.strerror}. Give another place with --config."
        ) from None

    roles = [f"{role} is {name!r}" for role, name in findings.input["channels"].items()]
    guessed = [f"From the names, {', '.join(roles)} ([input.channels])."] if roles else []
    parts = {"Found": findings.found, "Guessed": guessed + findings.guessed, "CHECK THESE": findings.warnings}
    for title, notes in parts.items():
        if notes:
            out.print(title, style="bold red" if notes is findings.warnings else "bold")
        for note in notes:
            out.print(f"  - {plain(note)}", soft_wrap=True)
    command = "replay PATH..." if paths else "run"
    elsewhere = "" if config == DEFAULT_PATH else f" --config {plain(config)}"
    out.print(f"\nWrote {plain(config)}. Next: gridcls {command}{elsewhere}", soft_wrap=True)


def _set(**values: str | None) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _exists(config: Path) -> UserError:
    return UserError(f"{config} exists, and init overwrites nothing. Move it, or give another --config.")
