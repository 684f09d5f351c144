"""Tracking calm hops in arrays leaves every source in exactly the state that tracking each by itself does."""

import math
from dataclasses import asdict, replace

import numpy as np
import pytest

from gridcls import wire
from gridcls.config.load import validate
from gridcls.signals.simulator.fleet import Fleet, classes, default_signal
from gridcls.stream.detect import hops, rounds
from gridcls.stream.detect.calm import state as calm_state
from gridcls.stream.detect.engine import Engine, compacted
from gridcls.stream.detect.source import Source
from tests.grids import RULES_ALONE, Result, rows
from tests.stream.detect.test_engine import by_source

PHASOR, WAVEFORM = default_signal(), default_signal("waveform")
CASES = {
    "phasors": (PHASOR, {}),
    "positive sequence": (replace(PHASOR, sample_rate_hz=10, channels=("v1_mag", "v1_ang", "freq")), {}),
    "voltages alone": (replace(PHASOR, channels=("va_mag", "vb_mag", "vc_mag")), {}),
    "half hops": (PHASOR, {"window": {"hop_s": 0.5}, "detector": {"enabled": False}}),
    "tight limits": (PHASOR, {"rules": {"frequency_hz": 0.03}, "detector": {"noise_factor": 2}}),
    "a set reference": (PHASOR, {"sources": {"pmu-01": {"base_voltage": 7967}}}),
    "waveforms": (WAVEFORM, {}),
    "rough waveforms": (WAVEFORM, {"rules": {"transient_pu": 0.008}}),
}


def states(engine):
    """Of copies, so that the sources themselves stay on the calm path."""
    copies = wire.unpack(wire.pack(compacted(engine.sources)), dict[str, Source])
    for source in copies.values():
        if source.calm:
            calm_state.unpack(source, engine.params.of(source.tracked))
    return {name: repr(wire.unpack(wire.pack(source), list)) for name, source in copies.items()}


@pytest.mark.parametrize("case", CASES)
def test_the_calm_path_changes_nothing(monkeypatch, case):
    signal, sections = CASES[case]
    length_s, rng = 240 if signal.kind == "phasor" else 12, np.random.default_rng(0)
    weights = dict.fromkeys(classes(signal), 1)
    fleet = Fleet(signal, 4, 1, interval_s=length_s / 2.5, weights=weights, independent=True)
    fleet.inject("line_trip", fleet.start_ns + round(length_s * 1e9 / 400), [fleet.sources[1]])
    feeds = [list(fleet.blocks(length_s / 24, length_s / 24)) for _ in range(24)]
    for blocks in feeds[8::3]:  # a channel drops out, or all of them do
        block, at = blocks[-1], int(rng.integers(len(blocks[-1].values) // 2))
        block.values[at:, rng.integers(len(signal.channels))] = np.nan
        blocks[-2] = rows(blocks[-2], slice(at + 1))
    settings = validate(RULES_ALONE | sections | {"signal": asdict(signal)})

    def played(fewest):
        monkeypatch.setattr(rounds, "FEWEST_CALM_HOPS", fewest)
        engine, result, seen, alone = Engine(settings), Result(), [], []
        monkeypatch.setattr(rounds, "track_hop", lambda *hop: alone.append(1) or hops.track_hop(*hop))
        for blocks in feeds:
            result.add(engine.feed(blocks))
            seen.append(states(engine))
        result.add(engine.finish())
        return result, seen, len(alone)

    (together, calm_states, few), (apart, own_states, all_hops) = played(1), played(math.inf)
    assert calm_states == own_states
    assert by_source(together) == by_source(apart)
    assert together.events
    assert few < 0.8 * all_hops
