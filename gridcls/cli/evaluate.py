"""`gridcls evaluate`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Table

from gridcls.cli.common import ConfigPath, JsonFlag, err, out, plain, print_json
from gridcls.cli.options import Dates, Encoding, Zone
from gridcls.config.load import DEFAULT_PATH, load
from gridcls.errors import UserError
from gridcls.labeling.learning.scores import interval
from gridcls.reports import evaluation
from gridcls.signals.samples import SECOND
from gridcls.store import onsets, versions
from gridcls.store.database import Store


def evaluate(
    labels: Annotated[
        Path, typer.Argument(help="The true spans, with the columns source, start, end and label.")
    ],
    tolerance: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=86_400,
            metavar="SECONDS",
            help="How far an event may start from its span.",
            show_default="one window",
        ),
    ] = None,
    zone: Zone = None,
    date_order: Dates = None,
    encoding: Encoding = "utf-8-sig",
    as_json: JsonFlag = False,
    config: ConfigPath = DEFAULT_PATH,
) -> None:
    """Score the stored events against true spans, over the period that the file covers."""
    from gridcls.readers.files.label_files import read_spans
    from gridcls.readers.files.table_columns import listed

    settings = load(config)
    spans = read_spans(labels, zone, date_order, encoding)
    if not spans:
        raise UserError(f"{labels} has no spans. It needs a row for each true event.")
    tolerance_ns = round(tolerance * SECOND) if tolerance is not None and tolerance >= 0 else None
    with Store(settings) as store:
        reach_ns = evaluation.tolerance_of(store, tolerance_ns)
        since_ns = min(span.start_ns - reach_ns(span) for span in spans)
        until_ns = max(max(span.end_ns, span.start_ns + reach_ns(span)) for span in spans)
        found = onsets.census(store, since_ns, until_ns)
        scores = evaluation.evaluate_stored(store, spans, found.classes, tolerance_ns)
        active = " and ".join(versions.active_ids(store).values())
    # Each of these makes the scores say something other than what was probably meant.
    if not found.sources:
        err.print("No event is stored for that period. Has its recording been through `gridcls replay`?")
    elif strangers := sorted({span.source for span in spans} - found.sources - {""}):
        stored = listed(sorted(found.sources))
        err.print(plain(f"That period has no event of {listed(strangers)}, only of {stored}."))
    if active and found.sources and not found.with_model:
        err.print(f"These events were found without a model. Replay them again for {active} to name them.")
    scores["false_events_per_day"] = scores["false_events"] * 86_400 * SECOND / max(1, until_ns - since_ns)
    if as_json:
        print_json(scores)
        return
    print_scores(scores)
    out.print(f"That is {scores['false_events_per_day']:.1f} false events a day.")


def print_scores(scores: dict[str, Any]) -> None:
    table = Table(
        "class", "true", "found", "named right", "recall (95 %)", "precision", box=None, pad_edge=False
    )
    classes = scores["per_class"]
    for name, own in classes.items():
        low, high = interval(own["right"], own["support"])
        counts = (str(own[key]) for key in ("support", "found", "right"))
        table.add_row(
            plain(name), *counts, f"{own['recall']:.2f} ({low:.2f} to {high:.2f})", f"{own['precision']:.2f}"
        )
    if classes:
        found, right = (sum(own[key] for own in classes.values()) for key in ("found", "right"))
        out.print(table)
        out.print(f"Of {scores['spans']} true events, {found} were found and {right} named right.", end=" ")
        out.print(f"Macro-F1 {scores['macro_f1']:.2f}.", end=" ")
    out.print(f"False events: {scores['false_events']}.")
