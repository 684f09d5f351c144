"""Events written down by hand, and a hub to give them to."""

import numpy as np

from gridcls.records import Capture, Delivery, Event, Finding, Health
from gridcls.signals.samples import SECOND
from gridcls.signals.signal import Signal
from gridcls.store import events, incidents
from gridcls.store.database import Store
from gridcls.stream.hub.ingest import Hub
from tests.grids import EPOCH_NS, Recording

WINDOW = np.ones((120, 14), np.float32)


def open_hub(folder, live=True, **sections):
    store = Store(Recording(1).settings(store={"path": folder}, learning={"enabled": False}, **sections))
    store.execute("PRAGMA synchronous = OFF")
    return Hub(store, live)


def at(seconds):
    return EPOCH_NS + round(seconds * SECOND)


def event(source, condition, start_s, length_s=0.1, state="closed", called=None, rate_hz=30, **measures):
    """`called` is the model's class with its confidence."""
    name, confidence = called or (condition or "unknown", float(bool(condition)))
    decided_by = "model" if called else "rule" if condition else "detector"
    span = at(start_s), at(start_s + length_s)
    made = Event(f"e{source}@{start_s}", source, *span, state, name, confidence, decided_by, condition)
    made.measures = measures
    return Finding(
        made, WINDOW, Capture(span[0], WINDOW, Signal("phasor", rate_hz, 60, Recording(1).channels))
    )


def dip(source, start_s, pu=0.85, length_s=0.1, phases="a", **more):
    condition = "interruption" if pu < 0.1 else "sag"
    return event(source, condition, start_s, length_s, residual_pu=pu, phases=list(phases), **more)


def moved(source, start_s, length_s, change_hz, settled_hz, **more):
    condition = "frequency_drop" if change_hz < 0 else "frequency_rise"
    measures = {"change_hz": change_hz, "frequency_hz": 60 + change_hz, "settled_hz": settled_hz}
    return event(source, condition, start_s, length_s, **measures, **more)


def watched(source, until_s, ongoing=(), share=1.0):
    """From a minute before time 0."""
    samples = round(share * 30 * (until_s + 60))
    learned = {"signal_kind": "phasor", "rate_hz": 30, "nominal_hz": 60, "triggered": False}
    return Health(source, at(-60), at(until_s), samples, ongoing=list(ongoing), **learned)


def take(hub, *findings, health=()):
    hub.take([Delivery("run", "in/0", list(findings), health=list(health))])
    return listed(hub)


def listed(hub, **wanted):
    return list(incidents.select(hub.store, events.Filter(**wanted)))
