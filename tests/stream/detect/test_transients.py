"""Sub-cycle transients are found wherever they lie in a record, and what repeats or lasts is none."""

import numpy as np
import pytest

from gridcls.signals import transients
from tests.feeders import BALANCED, Feeder
from tests.grids import run, seconds

rates = pytest.mark.parametrize("per_cycle", [16, 1000 / 60, 81.92, 511.8])


def distorted(per_cycle, cycles=6.3, notches=False):
    feeder = Feeder(cycles / 60, per_cycle, off_hz=0.2)
    angles = feeder.angle[:, None] + np.angle(BALANCED)
    for order, share in ((3, 0.02), (5, 0.04), (7, 0.02)):
        feeder.volts += share * np.cos(order * angles + 1)
        feeder.amperes += 4 * share * np.cos(order * angles)
    feeder.volts *= 1 - 0.2 * notches * ((angles + 0.3) % (np.pi / 3) < np.radians(8))
    return feeder


@rates
@pytest.mark.parametrize("cycle", [0.4, 1.3, 3.6, 5.7])
@pytest.mark.parametrize("shape", ["ring", "impulse", "arc"])
def test_a_transient_is_found_in_any_cycle_of_a_short_record(per_cycle, cycle, shape):
    feeder, start_s = distorted(per_cycle), cycle / 60
    on, since_s = feeder.between(start_s), np.maximum(feeder.seconds - start_s, 0)
    if shape == "ring":
        feeder.volts[:, 0] += on * 0.3 * np.exp(-since_s / 0.002) * np.cos(2 * np.pi * 330 * since_s)
    elif shape == "impulse":
        feeder.volts[on.argmax(), 1] -= 0.3
    else:
        feeder.amperes[:, 2] += (
            feeder.between(start_s, start_s + 1 / 240) * 3 * np.sin(2 * np.pi * 120 * since_s)
        )
    (event,) = feeder.events(first_slot=7)
    assert (event.conditions, event.decided_by, event.severity) == (["transient"], "rule", "info")
    assert seconds(event.start_ns) - 7 / feeder.rate == pytest.approx(start_s, abs=0.003)


def test_its_size_is_a_share_of_the_crest():
    feeder = Feeder(0.2, 128)
    feeder.volts[700, 1] += 0.2
    assert feeder.events()[0].measures == {"transient_pu": pytest.approx(0.2, abs=0.01)}


@pytest.mark.parametrize(
    ("per_cycle", "notches"), [(16, False), (1000 / 60, False), (81.92, True), (256, True)]
)
def test_steady_harmonics_and_notches_are_none(per_cycle, notches):
    assert distorted(per_cycle, 50, notches).events() == []


def test_one_among_notches_is_found_long_after_the_start():
    feeder = distorted(128, 120, notches=True)
    feeder.volts[feeder.between(1.7, 1.701), 0] += 0.5
    assert [(event.name, round(seconds(event.start_ns), 3)) for event in feeder.events()] == [
        ("transient", 1.7)
    ]


@rates
@pytest.mark.parametrize(("start", "cycles"), [(1.2, 3), (1.6, 1), (3.3, 1.5), (2.1, 20)])
def test_the_edges_of_a_sag_are_none(per_cycle, start, cycles):
    feeder = distorted(per_cycle, 9)
    feeder.volts[feeder.between(start / 60, (start + cycles) / 60), 0] *= 0.6
    assert [event.conditions for event in feeder.events()] == [["sag"]]


@pytest.mark.parametrize("cycle", [1.1, 3.5])
def test_the_offset_of_a_load_that_is_switched_on_is_none(cycle):
    feeder = distorted(32, 9)
    feeder.draw(-2j * BALANCED, 0 * BALANCED, cycle / 60, offset_s=0.012)
    assert [event.name for event in feeder.events()] == ["unknown"]


@pytest.mark.parametrize("stuck", ["zeros", "repeats"])
def test_a_recorder_that_sticks_for_a_moment_makes_none(stuck):
    settings, block = Feeder(0.3, 256).record()
    block.values[2000:2005] = 0 if stuck == "zeros" else block.values[1999]
    assert run(settings, block).events == []


def test_a_load_that_makes_the_same_one_all_day_raises_no_flood_and_hides_no_larger():
    feeder = Feeder(6, 32)
    feeder.volts[960::960, 0] += 0.2
    feeder.volts[10_080, 0] += 0.5
    assert [round(event.measures["transient_pu"], 1) for event in feeder.events()] == [0.2, 0.2, 0.2, 0.5]


def test_the_noise_of_a_light_load_gets_no_closer_look_and_hides_none(monkeypatch):
    looks, find = [], transients.find
    monkeypatch.setattr(transients, "find", lambda *args: looks.append(args) or find(*args))
    feeder = Feeder(2, 128)
    feeder.amperes += feeder.rng.normal(0, 0.02, feeder.amperes.shape)
    feeder.volts[11_000, 2] += 0.06
    assert [event.conditions for event in feeder.events()] == [["transient"]]
    assert len(looks) < 20  # of 60 hops, nearly all suspects: those at the record's ends and at the transient
