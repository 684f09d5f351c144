"""A store filled with simulated events, as the hub would leave it."""

import functools

from gridcls.config.load import load
from gridcls.labeling.review import queue
from gridcls.records import Capture, Event, Finding
from gridcls.signals.samples import SECOND, stable_id
from gridcls.signals.simulator.fleet import START_NS, default_signal, examples
from gridcls.signals.windows import anchored
from gridcls.store import captures, events, joining, labels
from gridcls.store.database import Store

SIGNAL = default_signal()
WINDOW = 120
BEFORE_S = 2  # of a capture's eight


def open_store(folder, **settings):
    """With a gridcls.toml, for commands. Settings are given as `review__capacity=20`."""
    settings = {"review__random_share": 0} | settings
    lines = [f"{name.replace('__', '.')} = {value!r}" for name, value in settings.items()]
    lines += ["[signal]", 'kind = "phasor"', "sample_rate_hz = 30", f"channels = {list(SIGNAL.channels)}"]
    (folder / "gridcls.toml").write_text("\n".join(lines))
    return Store(load(folder / "gridcls.toml"))


@functools.cache
def recorded(truth, seed):
    return examples(SIGNAL, [truth], 2 * WINDOW, seed)[0]


def add_event(store, minute, truth="fault_lg", source="pmu-01", seed=None, values=None, **fields):
    """Events of one `truth` and `seed` are twins; by default there are 20 of each kind."""
    values = recorded(truth, int(minute) % 20 if seed is None else seed) if values is None else values
    at = START_NS + round(minute * 60 * SECOND)
    fields = {"state": "closed", "name": "sag", "decided_by": "rule", "rule_class": "sag"} | fields
    fields.setdefault("measures", {"residual_pu": 0.62, "phases": ["a"], "duration_s": 0.2})
    event = Event(stable_id("e", source, at), source, at, at + SECOND // 5, confidence=1.0, **fields)
    capture = Capture(at - BEFORE_S * SECOND, values)
    finding = Finding(event, anchored(values, BEFORE_S * 30, WINDOW), capture)
    with store.transaction():
        event.incident = joining.join(store, event)
        events.put(store, event)
        captures.save(store, event.id, finding.window, capture)
        if event.state != "open":
            queue.offer(store, [finding])
    return event


def add_events(store, truths, first_minute=0, **fields):
    with store.transaction():
        return [add_event(store, first_minute + at, truth, **fields) for at, truth in enumerate(truths)]


def said(store):
    """What holds for each item: its class, or else its verdict."""
    return {label.item: label.name or label.verdict for label in labels.current(store)}
