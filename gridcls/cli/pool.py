"""`gridcls pool`: the windows that move the prototypes between fine-tunes."""

from statistics import fmean
from typing import Annotated, Any

import typer
from rich.table import Table

from gridcls.cli.common import ConfigPath, JsonFlag, KindOption, counted, out, plain, print_json
from gridcls.config.load import DEFAULT_PATH, load
from gridcls.config.roles import Kind
from gridcls.reports import times
from gridcls.signals.samples import iso
from gridcls.store import pool
from gridcls.store.database import Store
from gridcls.store.pool import PoolWindow

app = typer.Typer(help="Inspect, freeze and purge the prototype pool.", no_args_is_help=True)

ClassOption = Annotated[str | None, typer.Option("--class", help="Only windows of this class.")]
SourceOption = Annotated[str | None, typer.Option("--source", help="Only windows from this source.")]


@app.command()
def show(config: ConfigPath = DEFAULT_PATH, kind: KindOption = None, as_json: JsonFlag = False) -> None:
    """Count the pool's windows by class."""
    with Store(load(config)) as store:
        entries, frozen = {own.kind: pool.entries(own) for own in _chosen(store, kind)}, pool.is_frozen(store)
    classes = _by_class([entry for own in entries.values() for entry in own])
    kinds, mixed = {name: _by_class(own) for name, own in entries.items()}, len(entries) > 1
    if as_json:
        print_json({"frozen": frozen, "classes": classes} | ({"kinds": kinds} if mixed else {}))
        return
    table = Table(
        *["signal"] * mixed, "class", "windows", "sources", "mean confidence", box=None, pad_edge=False
    )
    for own_kind, rows in kinds.items():
        for name, row in rows.items():
            table.add_row(*[own_kind] * mixed, plain(name), *map(str, row.values()))
    out.print(table if classes else "The pool is empty. It fills while a model is active.")
    if frozen:
        out.print("It is frozen; `gridcls pool unfreeze` lets it work again.")


@app.command("list")
def list_windows(
    config: ConfigPath = DEFAULT_PATH,
    name: ClassOption = None,
    source: SourceOption = None,
    kind: KindOption = None,
    as_json: JsonFlag = False,
) -> None:
    """List the pool's windows, oldest first. To overrule one, label its event."""
    with Store(load(config)) as store:
        entries = [
            (entry, own.kind)
            for own in _chosen(store, kind)
            for entry in pool.entries(own)
            if (name or entry.name).casefold() == entry.name.casefold() and source in (None, entry.source)
        ]
    table = Table("id", "source", "start", "class", "confidence", "model", box=None, pad_edge=False)
    for entry, own_kind in sorted(entries, key=lambda pair: pair[0].seq):
        start, confidence = iso(entry.start_ns), round(entry.confidence, 3)
        row: dict[str, object] = {
            "id": entry.item,
            "source": entry.source,
            "start": start,
            "class": entry.name,
        }
        row |= {"confidence": confidence, "model": entry.model}
        if as_json:
            print_json(row | {"signal_kind": own_kind})
        else:
            table.add_row(
                *map(
                    plain,
                    (
                        row | {"start": times.moment(start, store.settings.display.time_zone, "seconds")}
                    ).values(),
                )
            )
    if not as_json:
        out.print(table if entries else "No window in the pool matches.")


@app.command()
def freeze(config: ConfigPath = DEFAULT_PATH) -> None:
    """Stop admitting windows and moving prototypes, of every kind. Fine-tunes go on."""
    _set_frozen(config, True)
    out.print("The pool is frozen.")


@app.command()
def unfreeze(config: ConfigPath = DEFAULT_PATH) -> None:
    """Let a frozen pool work again."""
    _set_frozen(config, False)
    out.print("The pool admits windows again.")


@app.command()
def purge(
    config: ConfigPath = DEFAULT_PATH,
    name: ClassOption = None,
    source: SourceOption = None,
    kind: KindOption = None,
) -> None:
    """Remove windows from the pool: all of them, or those that match."""
    with Store(load(config)) as store:
        removed = sum(pool.purge(own, name, source) for own in _chosen(store, kind))
    out.print(
        f"Removed {counted(removed, 'window')}. The active prototypes stay until the next update; "
        "`gridcls model rollback` restores earlier ones now."
    )


def _chosen(store: Store, kind: Kind | None) -> list[Store]:
    return [store.of_kind(kind)] if kind else store.kinds_in_use()


def _by_class(entries: list[PoolWindow]) -> dict[str, dict[str, Any]]:
    by_class: dict[str, list[PoolWindow]] = {}
    for entry in sorted(entries, key=lambda entry: entry.name):
        by_class.setdefault(entry.name, []).append(entry)
    return {
        name: {
            "windows": len(own),
            "sources": len({entry.source for entry in own}),
            "confidence": round(fmean(entry.confidence for entry in own), 3),
        }
        for name, own in by_class.items()
    }


def _set_frozen(config: ConfigPath, frozen: bool) -> None:
    with Store(load(config)) as store:
        pool.set_frozen(store, frozen)
