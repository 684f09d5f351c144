"""`gridcls model`: the versions, their reports, and the choice among them."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Table

from gridcls.cli.common import ConfigPath, JsonFlag, KindOption, out, plain, print_json, progress_bar
from gridcls.cli.options import Force
from gridcls.cli.train import print_result
from gridcls.config.load import DEFAULT_PATH, load
from gridcls.config.roles import Kind
from gridcls.errors import UserError
from gridcls.labeling.exporting import created
from gridcls.labeling.labels import operator
from gridcls.labeling.learning.model_report import describe, summary
from gridcls.reports import times
from gridcls.store import activations, versions
from gridcls.store.database import Store

app = typer.Typer(
    help="List, inspect, promote, roll back, export and import model versions.", no_args_is_help=True
)

_NONE_YET = "No model has been trained. Give some labels with `gridcls label`, then run `gridcls train`."
_KINDS = {"first": "first model", "fine_tune": "fine-tune", "prototypes": "prototype update"}


@app.command("list")
def list_versions(
    config: ConfigPath = DEFAULT_PATH,
    everything: Annotated[bool, typer.Option("--all", help="Include those whose files are gone.")] = False,
    kind: KindOption = None,
    as_json: JsonFlag = False,
) -> None:
    """List the versions, oldest first."""
    with Store(load(config)) as store:
        active, mixed = versions.active_ids(store).values(), len(store.kinds_in_use()) > 1
        rows = [
            summary(version, active)
            for version in versions.every(store)
            if (everything or not version.pruned) and kind in (None, version.signal_kind)
        ]
    if as_json:
        for row in rows:
            print_json(row)
    elif rows:
        headings = "version", *["signal"] * mixed, "kind", "status", "created", "parent", "classes"
        table = Table(*headings, box=None, pad_edge=False)
        for row in rows:
            when = times.moment(row["created"], store.settings.display.time_zone, "seconds")
            names = row["id"], *[row["signal_kind"]] * mixed, _kind(row)
            table.add_row(*names, _status(row), when, row["parent"] or "", str(len(row["classes"])))
        out.print(table)
    else:
        out.print(_NONE_YET)


@app.command()
def show(
    version: Annotated[
        str | None, typer.Argument(help="By default each kind's active one, or else its newest.")
    ] = None,
    config: ConfigPath = DEFAULT_PATH,
    kind: KindOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Show a version's checks, recall by class, confusion matrix, and what changed."""
    with Store(load(config)) as store:
        usual = {each.signal_kind: each.id for each in versions.every(store)} | versions.active_ids(store)
        chosen = [version] if version else [one for own, one in usual.items() if kind in (None, own)]
        if not chosen:
            raise UserError(_NONE_YET)
        reports, mixed = [describe(store, one) for one in chosen], len(store.kinds_in_use()) > 1
    for report in reports:
        if as_json:
            print_json(report)
        else:
            out.print("\n" * (report is not reports[0]), end="")
            _print_report(report, mixed, store.settings.display.time_zone)


def _print_report(report: dict[str, Any], name_the_kind: bool, zone: str) -> None:
    when = partial(times.moment, zone=zone, to="seconds")
    origin = f" of {report['parent']}" if report["parent"] and not report["imported"] else ""
    origin += f" for {report['signal_kind']} sources" * name_the_kind
    out.print(f"{report['id']}: {_kind(report)}{origin}, {_status(report)}, {when(report['created'])}")
    out.print(plain(report["reason"]))
    _section("What changed", report["changes"])
    _section(
        "Checks", [f"{check['name']}, {check['state']}: {check['detail']}" for check in report["checks"]]
    )
    _recall(report)
    _confusion(report["confusion"])
    _section("Activated", [f"{when(a['at'])} by {a['who']} ({a['how']})" for a in report["activations"]])


@app.command()
def promote(
    version: Annotated[str, typer.Argument(help="Its id, such as v3.")],
    config: ConfigPath = DEFAULT_PATH,
    force: Annotated[bool, typer.Option("--force", help="Even if it did not pass the gate.")] = False,
) -> None:
    """Make a version the active one of its kind. A running daemon loads it without a restart."""
    with Store(load(config)) as store:
        chosen = versions.get(store, version)
        if chosen.status in ("refused", "insufficient") and not force:
            raise UserError(
                f"Model {chosen.id} did not pass the gate. {chosen.reason} To promote it anyway, add --force."
            )
        activations.promote(store, chosen.id, "promote", operator())
    out.print(f"Model {chosen.id} is now active. `gridcls model rollback` undoes this.")


@app.command()
def rollback(
    version: Annotated[
        str | None, typer.Argument(help="Where to return to; by default one step back.")
    ] = None,
    config: ConfigPath = DEFAULT_PATH,
    kind: KindOption = None,
) -> None:
    """Restore an earlier version's weights and prototypes, and reject those that followed it."""
    with Store(load(config)) as store:
        own = store.of_kind(kind or _kind_meant(store, version, "roll back"))
        left = versions.active_id(own)
        now = activations.rollback(own, operator(), version)
        which = f"{own.kind} " * (len(store.kinds_in_use()) > 1)
    namers = (
        "the base model and the rules" if own.settings.model.base and own.kind != "generic" else "the rules"
    )
    state = f"Model {now} is active again." if now else f"No {which}model is active: {namers} name events."
    out.print(f"Model {left} is rejected. {state}")


@app.command()
def export(
    file: Annotated[Path, typer.Argument(help="Where to write, such as site.model.")],
    version: Annotated[str | None, typer.Argument(help="By default the active one.")] = None,
    config: ConfigPath = DEFAULT_PATH,
    kind: KindOption = None,
    force: Force = False,
) -> None:
    """Write a version as one file, for another site or for Python. It holds a few labelled windows."""
    from gridcls.labeling.learning.model_exchange import export_version

    with Store(load(config)) as store:
        chosen = version or versions.active_id(store.of_kind(kind or _kind_meant(store, None, "export")))
        if not chosen:
            raise UserError("No model is active. Train one, or name a version from `gridcls model list`.")
        content = export_version(store, chosen)
    with created(file, force) as written:
        written.write(content)
    out.print(plain(f"Wrote model {chosen} to {file}."), soft_wrap=True)


@app.command("import")
def import_model(
    file: Annotated[Path, typer.Argument(help="From `model export`, or `ExTPACLClassifier.save`.")],
    config: ConfigPath = DEFAULT_PATH,
    as_json: JsonFlag = False,
) -> None:
    """Take another site's model as a new version, and promote it if it passes the gate here."""
    from gridcls.labeling.learning.model_exchange import import_version

    if not file.is_file():
        raise UserError(f"{file} is no file. Name one that `gridcls model export` wrote.")
    with Store(load(config)) as store, progress_bar() as progress:
        outcome = import_version(store, file, progress)
    if as_json:
        print_json(asdict(outcome))
    else:
        print_result(outcome)


def _kind_meant(store: Store, to: str | None, verb: str) -> Kind | None:
    if to:
        return versions.get(store, to).signal_kind
    if len(active := versions.active_ids(store)) > 1:
        choices = " or ".join(f"--kind {kind} for {version}" for kind, version in active.items())
        raise UserError(f"Each kind of signal has an active model. Say which to {verb}: {choices}.")
    return next(iter(active), None)


def _kind(row: dict[str, Any]) -> str:
    return "imported" if row["imported"] else _KINDS[row["kind"]]


def _status(row: dict[str, Any]) -> str:
    status = "active" if row["active"] else {"promoted": "replaced"}.get(row["status"], row["status"])
    return f"{status} (pruned)" if row["pruned"] else str(status)


def _section(title: str, lines: list[str]) -> None:
    if lines:
        out.print(f"\n{title}", style="bold")
        table = Table.grid("", "", padding=(0, 1))
        for line in lines:
            table.add_row(" -", plain(line))
        out.print(table)


def _recall(report: dict[str, Any]) -> None:
    measured = "" if report["trained"] == report["id"] else f", as measured for {report['trained']}"
    out.print(f"\nRecall on held-out incidents{measured}", style="bold")
    table = Table("class", "right", "recall", "95 % interval", box=None)
    compared = any(row["parent_right"] is not None for row in report["recall"].values())
    if compared:
        table.add_column("right before")
    for name, row in report["recall"].items():
        if not row["incidents"]:
            table.add_row(plain(name), "", "not measured")
            continue
        cells = [
            _count(row["right"], row),
            f"{row['recall']:.0%}",
            "{:.0%} to {:.0%}".format(*row["interval"]),
        ]
        table.add_row(plain(name), *cells, *([_count(row["parent_right"], row)] if compared else []))
    out.print(table)


def _count(right: float, row: dict[str, Any]) -> str:
    return f"{round(right, 1):g} of {row['incidents']}"


def _confusion(confusion: dict[str, dict[str, float]]) -> None:
    """Columns go by number, so that a dozen classes fit 80 columns."""
    names = sorted({*confusion, *(answer for row in confusion.values() for answer in row)})
    out.print("\nConfusion: labels down, answers across (`normal` includes no answer)", style="bold")
    table = Table("", box=None, padding=(0, 0, 0, 1))
    for number in range(1, len(names) + 1):
        table.add_column(str(number), justify="right", min_width=3)
    for number, name in enumerate(names, 1):
        counts = [round(confusion.get(name, {}).get(answer, 0), 1) for answer in names]
        table.add_row(f"{number:2} {plain(name)}", *(f"{count:g}" if count else "." for count in counts))
    out.print(table)
