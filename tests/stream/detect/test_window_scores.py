"""In a calm the model reads each sample once, and still finds what it would find by reading every hop."""

from dataclasses import replace

import numpy as np
import pytest

from gridcls.model.version import ModelVersion
from gridcls.stream.detect import model_trigger
from tests.grids import Recording, rows, run
from tests.stream.detect.test_engine import Scripted, by_source, in_random_chunks

STAT, RATE = 13, 30


def numbered(recording):
    """Each row has its number in a channel that nothing else reads, for a scripted model to tell it by."""
    block = recording.block()
    block.values[:, STAT] = np.arange(len(block.values))
    recording.channels = [*recording.channels[:STAT], "rocof"]
    return block


def hearing(p_hum, seen=None):
    """Its answer goes by the second at which a window ends."""

    def answer(window):
        end_s = round((np.nanmax(window[:, STAT]) + 1) / RATE)
        if seen is not None:
            seen.append(end_s)
        return p_hum.get(end_s, 0.0)

    return ModelVersion("v1", Scripted(answer))


def quiet_rules(recording, **sections):
    return recording.settings(rules={"rocof_hz_per_s": 1e9}, **sections)


@pytest.mark.parametrize("stop_s", [60, 61, 62, 63])
def test_every_sample_of_a_calm_reaches_the_model_and_nearly_all_just_once(stop_s):
    recording, seen = Recording(stop_s), []
    block = numbered(recording)
    run(
        quiet_rules(recording),
        *(rows(block, recording.at(s, s + 1)) for s in range(stop_s)),
        model=hearing({}, seen),
    )
    assert {second for end_s in seen for second in range(end_s - 4, end_s)} >= set(range(1, stop_s))
    assert len([end_s for end_s in seen if 16 <= end_s < 56]) == 10


@pytest.mark.parametrize("start_s", range(30, 34))
def test_an_event_in_three_windows_is_found_if_the_next_is_merely_stranger_than_usual(start_s):
    recording = Recording(60)
    block, model = numbered(recording), hearing(dict.fromkeys(range(start_s, start_s + 3), 1))
    assess = model.classifier.assess

    def with_novelty(windows):
        after = np.nanmax(windows[..., STAT], axis=1) + 1 == (start_s + 3) * RATE
        return replace(assess(windows), novelty=np.where(after, 0.7, 0.1))

    model.classifier.assess = with_novelty
    assert run(quiet_rules(recording), block, model=model).names == ["hum"]


def test_sources_take_turns():
    recordings, seen = [Recording(40, source=f"pmu-{number}") for number in range(40)], []
    blocks = [numbered(recording) for recording in recordings]
    run(quiet_rules(recordings[0]), *blocks, model=hearing({}, seen))
    assert max(seen.count(end_s) for end_s in range(20, 40)) < 20


def test_a_step_too_small_for_the_detector_is_read_at_every_hop():
    recording, seen = Recording(60), []
    recording.voltage[recording.at(30.5, 60)] = 1.015
    block = numbered(recording)
    assert run(quiet_rules(recording), block, model=hearing({}, seen)).events == []
    assert {31, 32, 33} <= set(seen)


@pytest.mark.parametrize("hop_s", [1, 0.5])
@pytest.mark.parametrize("seed", range(8))
def test_the_events_are_those_of_reading_every_hop_however_it_is_fed(monkeypatch, seed, hop_s):
    rng, recording, p_hum = np.random.default_rng(seed), Recording(200), {}
    for start_s in range(15, 190, 19):
        length = int(rng.integers(4, 8))
        p_hum |= dict(enumerate([0.2, *rng.choice([0.6, 1, 1, 1], length - 1)], start_s))
        if rng.random() < 0.5:  # cut short by a sag, which may come before the next turn
            recording.voltage[recording.at(start_s + 3.5, start_s + 3.7), 0] = 0.6
    block = numbered(recording)
    config, model = quiet_rules(recording, window={"hop_s": hop_s}), hearing(p_hum)
    whole = run(config, block, model=model)
    assert by_source(in_random_chunks(config, [block], rng, model)) == by_source(whole)
    monkeypatch.setattr(model_trigger, "STIRS_FROM", -1)
    assert whole.objects == run(config, block, model=model).objects
    assert any(event.decided_by == "model" and not event.conditions for event in whole.events)
