"""`gridcls demo`: the whole loop on a simulated fleet."""

import json
import shlex
import shutil
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from gridcls.cli.common import DEMO_FOLDER, out, plain, progress_bar
from gridcls.cli.evaluate import print_scores
from gridcls.config.load import DEFAULT_PATH, load
from gridcls.errors import UserError
from gridcls.labeling import labels
from gridcls.records import Event
from gridcls.reports.evaluation import evaluate, match
from gridcls.signals.samples import Span, iso
from gridcls.store import events
from gridcls.store.database import Store

if TYPE_CHECKING:
    from gridcls.signals.simulator.fleet import Fleet

_HEADING = "# Written by `gridcls demo`, which replaces this file and its state each time it runs."
_SOURCES, _MINUTES, _INTERVAL_S = 8, 15, 45.0
_LABELS_A_CLASS = 5
_SHOWN = 6
_TOLERANCE_NS = 4 * 10**9


def demo(
    folder: Annotated[Path, typer.Option(help="Where to leave the config and the state.")] = DEMO_FOLDER,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives another fleet.")] = 0,
) -> None:
    """Run the whole loop on a simulated fleet. It needs no broker and no config."""
    from gridcls.labeling.learning import fine_tune
    from gridcls.signals.simulator.fleet import Fleet

    fleet = Fleet(sources=_SOURCES, seed=seed, interval_s=_INTERVAL_S, independent=True)
    with Store(load(_prepare(folder, fleet))) as store:
        _step(f"1. {_SOURCES} simulated PMUs, {_MINUTES} minutes, no label: rules find, the base model names")
        spans, events = _stream(store, fleet)
        matched = match(spans, events, _TOLERANCE_NS)
        _show(spans, matched)
        right = sum(event.name == spans[index].label for index, event in matched.items())
        out.print(f"Found {len(matched)} of {len(spans)} disturbances, and named {right} as this site does.")

        _step(f"2. {_LABELS_A_CLASS} labels a class, taken from the simulator's truth")
        given = Counter[str]()
        for index, event in sorted(matched.items()):
            if given[name := spans[index].label] < _LABELS_A_CLASS:
                labels.give(store, event, name, how="demo", who="simulator")
                given[name] += 1
        out.print(f"{given.total()} labels: {', '.join(sorted(given))}.")

        _step("3. Training, with cross-validation and the promotion gate")
        with progress_bar() as show:
            outcome = fine_tune.train(store, show)
        out.print(plain(outcome.reason))
        if outcome.result != "promoted":
            raise UserError("The gate kept the model back, so the demo ends here. Try another --seed.")

        _step(f"4. {_MINUTES} more minutes, now named by model {outcome.version}")
        spans, events = _stream(store, fleet)
        _show(spans, match(spans, events, _TOLERANCE_NS))
        out.print()
        print_scores(evaluate(spans, events, _TOLERANCE_NS))

    _step("All of this is simulated. To look around:")
    out.print(f"  cd {shlex.quote(plain(folder))}")
    for command in ("events", "label", "model show", "status"):
        out.print(f"  gridcls {command}")


def _prepare(folder: Path, fleet: "Fleet") -> Path:
    config, state = folder / DEFAULT_PATH, folder / "gridcls-state"
    ours = config.is_file() and config.read_bytes().startswith(_HEADING.encode())
    if not ours and (config.exists() or state.exists()):
        raise UserError(
            f"{folder} holds a config or state that the demo did not write. Give another --folder."
        )
    shutil.rmtree(state, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    signal = fleet.signal
    areas = "".join(f'{name} = {{ area = "{name}" }}\n' for name in fleet.sources)
    config.write_text(
        f'{_HEADING}\n[signal]\nkind = "{signal.kind}"\nsample_rate_hz = {signal.sample_rate_hz:g}\n'
        f"channels = {json.dumps(signal.channels)}\n\n# Each has disturbances of its own.\n[sources]\n{areas}"
    )
    return config


def _stream(store: Store, fleet: "Fleet") -> tuple[list[Span], list[Event]]:
    from gridcls.stream.replay import replay

    since_ns, known = fleet.now_ns, len(fleet.truth)
    with progress_bar() as show:
        replay(
            store,
            fleet.blocks(60 * _MINUTES, block_s=30),
            run=f"demo@{since_ns}",
            watch=lambda _: show("Streaming", (fleet.now_ns - since_ns) / (60e9 * _MINUTES)),
        )
    return fleet.truth[known:], list(events.select(store, events.Filter(since_ns=since_ns)))


def _show(spans: list[Span], matched: dict[int, Event]) -> None:
    table = Table("time", "source", "class", "decided by", "residual pu", "truth", box=None, pad_edge=False)
    for index, event in sorted(matched.items())[:_SHOWN]:
        by = f"model, {event.confidence:.0%}" if event.decided_by == "model" else event.decided_by
        residual = f"{event.measures['residual_pu']:.2f}" if "residual_pu" in event.measures else ""
        table.add_row(iso(event.start_ns)[11:22], event.source, event.name, by, residual, spans[index].label)
    out.print(table)
    out.print(f"… and {len(matched) - table.row_count} more.")


def _step(title: str) -> None:
    out.print(f"\n{title}", style="bold")
