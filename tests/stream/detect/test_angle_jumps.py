"""An angle that jumps with nothing else changed is bad data. One that comes of switching is an event."""

import pytest

from tests.grids import Recording, run

VOLTAGE_ANGLES, ALL_ANGLES, FREQUENCY = slice(1, 6, 2), slice(1, 12, 2), 12


def jumped(recording, at_s, degrees, columns=ALL_ANGLES):
    """With the spike that the PMU's own frequency then has."""
    block, first = recording.block(), recording.at(at_s, at_s).start
    block.values[first, columns] += degrees / 2
    block.values[first + 1 :, columns] += degrees
    block.values[first : first + 2, FREQUENCY] += degrees / 2 / 360 * recording.rate
    return run(recording.settings(), block)


@pytest.mark.parametrize("rate", [10, 30, 120])
@pytest.mark.parametrize("at_s", [10.0, 10.4, 10.9])
@pytest.mark.parametrize(("degrees", "columns"), [(8, ALL_ANGLES), (-40, ALL_ANGLES), (20, VOLTAGE_ANGLES)])
def test_a_lone_jump_is_counted_once_and_is_no_event(rate, at_s, degrees, columns):
    recording = Recording(20, rate=rate)
    recording.frequency[:] = 60.03
    result = jumped(recording, at_s, degrees, columns)
    assert (result.events, result.problems) == ([], {"angle_jump": 1})


@pytest.mark.parametrize(("quantity", "after"), [("voltage", 0.99), ("current", 1.1), ("frequency", 59.985)])
def test_a_jump_that_moves_anything_else_is_an_event(quantity, after):
    recording = Recording(20)
    getattr(recording, quantity)[recording.at(10, 20)] = after
    result = jumped(recording, 10, 8)
    assert (len(result.events), result.problems) == (1, {})


@pytest.mark.parametrize("frames", [1, 6, 10, 18, 40])
def test_a_jump_that_comes_back_is_no_event_either(frames):
    recording = Recording(20)
    block = recording.block()
    block.values[322 : 322 + frames, ALL_ANGLES] += 6
    block.values[[322, 322 + frames], FREQUENCY] += [0.5, -0.5]
    result = run(recording.settings(), block)
    assert (result.events, set(result.problems)) == ([], {"angle_jump"})


def test_a_jump_hides_no_step_just_after_it():
    recording = Recording(20)
    recording.current[recording.at(10.5, 20)] = 1.4
    result = jumped(recording, 10, 8)
    assert ([event.measures["changed"] for event in result.events], result.problems) == (
        [["current"]],
        {"angle_jump": 1},
    )
