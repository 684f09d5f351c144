"""`gridcls label`: the review screen, and labels without it."""

import gc
import math
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from gridcls.cli.common import ConfigPath, JsonFlag, counted, err, out, plain, print_json
from gridcls.cli.options import Dates, Encoding, EventId, Force, Output, Zone, settings_for
from gridcls.config.load import DEFAULT_PATH
from gridcls.errors import UserError
from gridcls.labeling import exporting, importing, labels, renaming
from gridcls.records import Subject
from gridcls.reports import times
from gridcls.signals.samples import SECOND, iso
from gridcls.signals.windows import is_whole
from gridcls.store import captures, events, incidents
from gridcls.store.database import Store
from gridcls.text import one_line

app = typer.Typer(help="Review events on a screen, or give labels without it.")

Who = Annotated[
    str | None,
    typer.Option(envvar="GRIDCLS_WHO", help="The name recorded with each label.", show_default="your login"),
]
WholeIncident = Annotated[bool, typer.Option("--incident", help="Apply to every event of its incident.")]
MAX_TOLERANCE_S = 86_400


@app.callback(invoke_without_command=True)
def screen(context: typer.Context, who: Who = None, config: ConfigPath = DEFAULT_PATH) -> None:
    """Review events on a screen, or give labels without it."""
    if context.invoked_subcommand:
        return
    if not all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr)):
        raise UserError(
            "The review screen needs a terminal (over SSH, use `ssh -t`). Without one, list events with "
            "`gridcls events`, then use `gridcls label set ID CLASS` or `gridcls label import FILE`."
        )
    from gridcls.labeling.screen.app import ReviewApp  # no other command needs Textual

    with Store(settings_for(context, config)) as store:
        review = ReviewApp(store, who)
        gc.freeze()  # or each full collection would walk every imported module, between two keys
        review.run()
    out.print(f"Answers saved: {review.session.answers}.")
    raise typer.Exit(review.return_code or 0)


@app.command("set")
def set_label(
    context: typer.Context,
    event_id: EventId,
    name: Annotated[str, typer.Argument(metavar="CLASS", help="A class, 'unsure' or 'bad data'.")],
    incident: WholeIncident = False,
    note: Annotated[str, typer.Option(help="A note to keep with the label.")] = "",
    who: Who = None,
    config: ConfigPath = DEFAULT_PATH,
) -> None:
    """Label one event, or all of an incident by its id. A later label corrects an earlier one."""
    with Store(settings_for(context, config)) as store:
        with store.transaction():
            known = labels.classes(store)
            given = [
                labels.give(store, subject, name, "set", _who(context, who), note)
                for subject in _subjects(store, event_id, incident)
            ]
        for label in given:
            new = " (a new class)" if label.name and label.name not in known else ""
            out.print(f"{label.item} at {one_line(label.source)}: {labels.word(label)}{new}", soft_wrap=True)
            if not captures.exists(store, label.item):
                err.print(
                    "Its samples are gone, so the model cannot learn from it. `label import --data` can."
                )
            elif (
                window := captures.window(captures.store_of(store, label.item), label.item)
            ) is None or not is_whole(window):
                err.print("It has too few samples for the model, which will not learn from it.")


@app.command()
def withdraw(
    context: typer.Context,
    event_id: EventId,
    incident: WholeIncident = False,
    who: Who = None,
    config: ConfigPath = DEFAULT_PATH,
) -> None:
    """Take a label back. Its record stays in the history."""
    with Store(settings_for(context, config)) as store, store.transaction():
        labelled = [one for one in _subjects(store, event_id, incident) if labels.holding(store, one.id)]
        for subject in labelled:
            labels.withdraw(store, subject, "set", _who(context, who))
    out.print(f"Labels withdrawn: {len(labelled)}.")


@app.command()
def rename(
    context: typer.Context,
    old: Annotated[str, typer.Argument(help="A class of labels or of a model.")],
    new: Annotated[str, typer.Argument(help="Its new name.")],
    who: Who = None,
    config: ConfigPath = DEFAULT_PATH,
) -> None:
    """Rename a class in labels, stored events and the models' answers."""
    with Store(settings_for(context, config)) as store:
        _print_renamed(*renaming.rename(store, [old], new, False, _who(context, who)))


@app.command()
def merge(
    context: typer.Context,
    names: Annotated[list[str], typer.Argument(metavar="CLASS...", help="The classes to merge.")],
    into: Annotated[str, typer.Argument(help="The class that they become, which may be a new one.")],
    who: Who = None,
    config: ConfigPath = DEFAULT_PATH,
) -> None:
    """Make one class of several. Each label's history keeps the class that it had."""
    with Store(settings_for(context, config)) as store:
        _print_renamed(*renaming.rename(store, names, into, True, _who(context, who)))


@app.command("import")
def import_labels(
    context: typer.Context,
    file: Annotated[
        Path,
        typer.Argument(help="A table of source, start, end and label, or a file from `export --samples`."),
    ],
    data: Annotated[
        list[Path] | None, typer.Option(help="A recording to cut the spans from. May be repeated.")
    ] = None,
    zone: Zone = None,
    date_order: Dates = None,
    encoding: Encoding = "utf-8-sig",
    tolerance: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", help="How far a row may be off the onset.", show_default="half a window"
        ),
    ] = None,
    who: Who = None,
    as_json: JsonFlag = False,
    config: ConfigPath = DEFAULT_PATH,
) -> None:
    """Take labels from a file or an outage log. Repeating it changes nothing."""
    from gridcls.labeling import label_exchange
    from gridcls.readers.files.label_files import read_spans  # the readers are slow to import

    if tolerance is not None and not (math.isfinite(tolerance) and 0 <= tolerance <= MAX_TOLERANCE_S):
        raise UserError(f"--tolerance is {tolerance:g}. Give seconds between 0 and {MAX_TOLERANCE_S}.")
    if not file.exists() or file.is_dir():
        raise UserError(f"{file} is no file. Name a table with the columns source, start, end and label.")
    if absent := [str(path) for path in data or [] if not path.exists()]:
        raise UserError(f"No such recording: {', '.join(absent)}. Check the path given to --data.")
    settings = settings_for(context, config)
    if label_exchange.is_sealed(file):
        with Store(settings) as store:
            outcome, count = label_exchange.import_labels(store, file, _who(context, who))
        _print_outcome(outcome, settings.display.time_zone, as_json)
        if count and len(outcome.unmatched) == count:
            raise UserError("No label fits this site. Compare [signal] and [window] at both sites.")
        return
    spans = read_spans(file, zone, date_order, encoding)
    tolerance_ns = None if tolerance is None else round(tolerance * SECOND)
    cut = None
    if data:
        from gridcls.stream.labelled_spans import cut_spans

        cut = partial(cut_spans, data)
    with Store(settings) as store:
        outcome = importing.import_spans(store, spans, tolerance_ns, _who(context, who), cut)
    _print_outcome(outcome, settings.display.time_zone, as_json)
    if spans and len(outcome.unmatched) == len(spans):
        raise UserError(
            "No row matched anything. Check the source names and --time-zone, widen --tolerance, "
            "or name the recording with --data."
        )


@app.command()
def export(
    context: typer.Context,
    file: Annotated[
        Path | None, typer.Argument(help="Where to write.", show_default="standard output")
    ] = None,
    output: Output = None,
    history: Annotated[
        bool, typer.Option("--history", help="Every record, corrections too, with who, when, how and notes.")
    ] = False,
    samples: Annotated[
        bool, typer.Option("--samples", help="With their samples, as one file that another site can import.")
    ] = False,
    force: Force = False,
    config: ConfigPath = DEFAULT_PATH,
) -> None:
    """Write the labels as CSV, in the columns that `label import` reads, or with their samples."""
    if samples:
        if history or (path := file or output) is None or str(path) == "-":
            raise UserError("--samples needs a file to write, such as site.labels, and has no --history.")
        from gridcls.labeling.label_exchange import export_labels

        with Store(settings_for(context, config)) as store:
            content, count = export_labels(store)
        with exporting.created(path, force) as written:
            written.write(content)
        err.print(plain(f"Wrote {counted(count, 'label')} with samples to {path}."), soft_wrap=True)
        return
    with Store(settings_for(context, config)) as store:
        rows = exporting.label_rows(store, history)
    with exporting.text_output(file or output, force) as text:
        exporting.write_csv(text, exporting.HISTORY_COLUMNS if history else exporting.LABEL_COLUMNS, rows)
    if file or output:
        err.print(plain(f"Wrote {counted(len(rows), 'row')} to {file or output}."), soft_wrap=True)


@app.command()
def accuracy(context: typer.Context, as_json: JsonFlag = False, config: ConfigPath = DEFAULT_PATH) -> None:
    """Show gridcls's accuracy on the random sample of events that were labelled blind."""
    from gridcls.labeling.review.blind_accuracy import blind_score  # river is slow to import

    with Store(settings_for(context, config)) as store:
        score = blind_score(store)
    if as_json:
        print_json(score)
    elif not score["total"]:
        out.print("Not measured: no event that a model has seen was labelled blind yet. Run `gridcls label`.")
    else:
        for name, part in [("all classes", score), *score["per_class"].items()]:
            low, high = part["interval"]
            out.print(
                f"{name}: {part['right']} of {part['total']} right (95% interval {low:.0%} to {high:.0%})"
            )
        out.print(f"macro-F1: {score['macro_f1']:.2f}")


def _print_renamed(name: str, count: int) -> None:
    out.print(
        f"The class is now {name}, in {counted(count, 'label')} and in the models' answers.", soft_wrap=True
    )


def _who(context: typer.Context, own: str | None) -> str | None:
    return own or (context.parent.params.get("who") if context.parent else None)


def _subjects(store: Store, start_of_id: str, whole_incident: bool) -> list[Subject]:
    if start_of_id.startswith("i"):
        return list(events.select(store, events.Filter(incident=incidents.find(store, start_of_id).id)))
    if not events.get(store, start_of_id) and (span := events.item_span(store, start_of_id)):
        return [span]
    event = events.find(store, start_of_id)
    return list(events.select(store, events.Filter(incident=event.incident))) if whole_incident else [event]


def _print_outcome(outcome: importing.ImportResult, zone: str, as_json: bool) -> None:
    if as_json:
        _print_outcome_json(outcome)
        return
    out.print(
        f"Labels added: {outcome.added}. Already there: {outcome.unchanged}. "
        f"Matched nothing: {len(outcome.unmatched)}."
    )
    for span, reason in outcome.unmatched:
        row = f"  {span.source or 'any source'}  {times.moment(span.start_ns, zone)}  {span.label}: {reason}"
        out.print(one_line(row), soft_wrap=True)
    if outcome.corrected:
        out.print(f"Left as an operator has corrected them since: {outcome.corrected}.")
    if outcome.without_event:
        out.print(f"Cut at their own start, since no event is there: {outcome.without_event}.")
    if outcome.without_samples:
        out.print(
            f"Without samples to learn from: {outcome.without_samples}. Name their recording with --data."
        )


def _print_outcome_json(outcome: importing.ImportResult) -> None:
    unmatched = [
        {"source": span.source, "start": iso(span.start_ns), "label": span.label, "reason": reason}
        for span, reason in outcome.unmatched
    ]
    print_json(vars(outcome) | {"unmatched": unmatched})
