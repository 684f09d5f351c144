"""`gridcls status`."""

from typing import Annotated, Any

import typer
from rich.table import Table

from gridcls.cli.common import ConfigPath, JsonFlag, counted, out, plain, print_json
from gridcls.config.load import DEFAULT_PATH, load
from gridcls.labeling.learning.scores import interval
from gridcls.reports import event_text, times
from gridcls.reports.status import gather
from gridcls.store.database import Store
from gridcls.text import one_line

_SHOWN_SOURCES = 20


def status(
    every_source: Annotated[
        bool, typer.Option("--all", help="List every source, not only the worst 20.")
    ] = False,
    as_json: JsonFlag = False,
    config: ConfigPath = DEFAULT_PATH,
) -> None:
    """Show sources, data health, lag, the active models, the pool, the queue and the disk."""
    with Store(load(config)) as store:
        facts, zone, base = gather(store), store.settings.display.time_zone, store.settings.model.base
    if as_json:
        print_json(facts)
        return
    summary = Table.grid(padding=(0, 2))
    summary.add_column(no_wrap=True)
    for name, text in _lines(facts, zone, base).items():
        summary.add_row(name, plain(text))
    out.print(summary)
    if facts["sources"]:
        _print_sources(facts["sources"], every_source, zone)


def _lines(facts: dict[str, Any], zone: str, base: bool) -> dict[str, str]:
    accuracy, signals = facts["running_accuracy"], {_signal(own) for own in facts["sources"]}
    # A kind is named only where there are several.
    kinds = {
        f" ({kind})" * (len(facts["kinds"]) > 1): own | {"signal_kind": kind}
        for kind, own in facts["kinds"].items()
    }
    lines = {
        "Daemon": _daemon(facts["daemon"]),
        "Sources": str(len(facts["sources"]))
        + "".join(f" ({one})" for one in signals if one and len(signals) == 1),
        "Bad data": _counts(facts["problems"]) or "none",
        "Events": f"{facts['events']:,} in {counted(facts['incidents'], 'incident')}",
        **{f"Model{of_kind}": _model(own, base) for of_kind, own in kinds.items()},
        "Labels": f"{facts['labels']:,}, and {facts['review_queue']:,} waiting for `gridcls label`",
        "Pool": (_counts(facts["pool"]) or "empty") + (" (frozen)" if facts["pool_frozen"] else ""),
        "Disk": f"{facts['disk_bytes'] / 2**20:,.1f} of {facts['disk_cap_bytes'] / 2**20:,.0f} MiB",
    }
    if muted := [_mute(one, zone) for one in facts["mutes"]]:
        more = f"\n… and {len(muted) - _SHOWN_SOURCES:,} more: --json lists them" * (
            len(muted) > _SHOWN_SOURCES
        )
        lines["Muted"] = "\n".join(muted[:_SHOWN_SOURCES]) + more
    if waiting := facts["unpublished_incidents"]:
        lines["Unpublished"] = f"{counted(waiting, 'incident')}. If that lasts, the daemon's log says why"
    if accuracy["of"]:
        low, high = interval(accuracy["right"], accuracy["of"])
        lines["Accuracy"] = f"{accuracy['right']} of {accuracy['of']} blind reviews ({low:.0%} to {high:.0%})"
    for of_kind, own in kinds.items():
        lines[f"Training{of_kind}"] = describe_training(facts["daemon"], own["signal_kind"], zone)
        if training := own["last_training"]:
            when = times.moment(training["done_at"], zone, "seconds")
            lines[f"Last training{of_kind}"] = f"{training['result']} at {when}. {training['reason']}"
        if drift := own["drift"]:
            lines[f"Drift{of_kind}"] = f"{drift['what']}. Label some recent events."
    return lines


def _mute(mute: dict[str, Any], zone: str) -> str:
    until, reason = times.moment(mute["until"], zone, "seconds"), mute["reason"] and f": {mute['reason']}"
    return one_line(f"{mute['source']} until {until}, by {mute['who']}{reason}")


def describe_training(daemon: dict[str, Any] | None, kind: str, zone: str) -> str:
    if not (plan := (daemon or {}).get("training", {}).get(kind)):
        return "only by `gridcls train`, while " + ("learning.enabled is off" if daemon else "no daemon runs")
    if plan["running_since"]:
        return f"running since {times.moment(plan['running_since'], zone, 'seconds')}"
    when = [f"at {times.moment(plan['next'], zone, 'seconds')}"] if plan["next"] else []
    when += [f"after {counted(plan['labels_needed'], 'more label')}"] * bool(plan["labels_needed"])
    return "next " + ", or ".join(when)


def _model(kind: dict[str, Any], base: bool) -> str:
    if not kind["model"] and base and kind["signal_kind"] != "generic":
        return "the base model; none of this site's own yet"
    if not kind["model"]:
        return "none yet; rules and the detector run alone"
    return f"{kind['model']}: {', '.join(kind['classes'])}"


def _signal(source: dict[str, Any]) -> str:
    if not (source["signal_kind"] and source["sample_rate_hz"]):
        return ""
    text = event_text.signal(source["signal_kind"], source["sample_rate_hz"], source["nominal_frequency_hz"])
    return f"{text}, triggered" if source["triggered"] else text


def _daemon(daemon: dict[str, Any] | None) -> str:
    if not daemon:
        return "not running"
    if not daemon["broker_up"]:
        return "running, but Kafka does not answer"
    refused = "; the active model was refused, see its log" if daemon["model_refused"] else ""
    return f"running, with a lag of {counted(daemon['lag_messages'], 'message')}{refused}"


def _print_sources(sources: list[dict[str, Any]], every_source: bool, zone: str) -> None:
    worst_first = sorted(
        sources, key=lambda own: (own["state"] in ("ok", "retired"), -sum(own["problems"].values()))
    )
    table = Table(box=None, pad_edge=False)
    mixed = len({_signal(own) for own in sources}) > 1  # or the summary has said it
    for name in ("source", "state", *["signal"] * mixed, "last sample", "samples", "bad data"):
        table.add_column(name, overflow="fold")
    for own in worst_first if every_source else worst_first[:_SHOWN_SOURCES]:
        last = times.moment(own["last_sample"], zone, "seconds") if own["last_sample"] else ""
        about = (
            plain(own["source"]),
            own["state"] + ", muted" * bool(own["muted_until"]),
            *[_signal(own)] * mixed,
        )
        table.add_row(*about, last, f"{own['samples']:,}", _counts(own["problems"]))
    out.print()
    out.print(table)
    if len(sources) > table.row_count:
        out.print(f"… and {len(sources) - table.row_count:,} more: --all lists them.")


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in sorted(counts.items(), key=lambda item: -item[1]))
