"""The chaos run, and the two parts of it that other benchmarks and tests use."""

from dataclasses import replace

from gridcls.model.saved import to_bytes
from gridcls.signals.severity import is_graver
from gridcls.store import activations, versions
from gridcls.store.database import Store
from gridcls.stream.detect.engine import Engine
from gridcls.stream.replay import reports


def install(settings, model, kind=None):
    """Makes it the active version for that kind of signal, by default that of `[signal]`."""
    with Store(settings) as whole:
        store, classes = whole.of_kind(kind), [str(name) for name in model.classifier.classes_]
        activations.promote(
            store, versions.add(store, versions.Draft(to_bytes(model.classifier), classes, "first"))
        )


def undisturbed(settings, blocks, model=None):
    engine = Engine(settings, model and {settings.signal.kind: model})
    return ended(finding.event for report in reports(engine, blocks) for finding in report.findings)


def ended(announced):
    """The last word on each event, in the store's order and form. An oscillation keeps its worst severity."""
    last = {}
    for event in announced:
        before = last.get(event.id)
        if before and "oscillation" in before.conditions and is_graver(before.severity, event.severity):
            event = replace(event, severity=before.severity)
        last[event.id] = event
    events = [event for event in last.values() if event.state != "open"]
    return [event.to_json() for event in sorted(events, key=lambda event: (event.start_ns, event.id))]
