"""Findings of a relay's waveforms, for a store whose `[signal]` is phasors."""

import numpy as np

from gridcls.records import Capture, Delivery, Event, Finding
from gridcls.signals.samples import SECOND, stable_id
from gridcls.signals.signal import Signal
from gridcls.signals.simulator.fleet import START_NS
from gridcls.stream.hub.ingest import Hub

RELAY = Signal("waveform", 1000, 50, ["va", "ia", "trip"])
BEFORE_S = 0.2


def dipping(signal, samples, onset, depth):
    wave = np.sin(2 * np.pi * np.arange(samples) / signal.samples_per_cycle)
    wave[onset : onset + round(3 * signal.samples_per_cycle)] *= depth
    return np.repeat(wave[:, None], len(signal.channels), axis=1).astype(np.float32)


def relay_finding(settings, minute, source="relay", depth=0.5):
    common, at = settings.of_kind("waveform"), START_NS + round(minute * 60 * SECOND)
    event = Event(stable_id("e", source, at), source, at, at + SECOND // 20, "closed", "sag", 1.0, "rule")
    window = dipping(Signal.of(common), common.window_samples, common.window_samples // 4, depth)
    values = dipping(RELAY, 1000, round(BEFORE_S * RELAY.sample_rate_hz), depth)
    return Finding(
        event, window, Capture(at - round(BEFORE_S * SECOND), values, RELAY), signal_kind="waveform"
    )


def add_relay_events(store, minutes, **fields):
    findings = [relay_finding(store.settings, minute, **fields) for minute in minutes]
    Hub(store, live=False).take([Delivery("run", findings=findings)])
    return [finding.event for finding in findings]
