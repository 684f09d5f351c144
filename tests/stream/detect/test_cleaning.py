"""The cleaner's quick path takes the blocks that real devices send, and does just what the slow one would."""

from collections import Counter

import numpy as np
import pytest

from gridcls import wire
from gridcls.stream.detect.alignment import Aligner
from gridcls.stream.detect.cleaning import Cleaner, mask_blocks
from gridcls.stream.detect.parameters import Parameters
from tests.grids import Recording, rows


def quick_share(recording, block, size):
    """Of the blocks in its second half. Both paths must give the same rows, problems and state."""
    params, channels = Parameters(recording.settings(quality={"lateness_s": 0.2})), block.values.shape[1]
    quick, slow = (Cleaner(Aligner(False), list(range(channels))) for _ in range(2))
    blocks = [rows(block, slice(at, at + size)) for at in range(0, len(block.time_ns), size)]
    problems, expected_problems, passed = Counter(), Counter(), []
    for masked in mask_blocks(blocks, params):
        expected = b"".join(run.rows.tobytes() for run in slow.push(masked, params, expected_problems))
        passed.append(quick.passes(masked, params))
        parts = [masked.rows] if passed[-1] else [run.rows for run in quick.push(masked, params, problems)]
        assert b"".join(part.tobytes() for part in parts) == expected
        assert (wire.pack(quick), problems) == (wire.pack(slow), expected_problems)
    return np.mean(passed[len(passed) // 2 :])


@pytest.mark.parametrize("size", [1, 7, 30])
@pytest.mark.parametrize("sent", [[12], [0, 12], [0, 1, 2, 3, 4, 5, 12, 13]])
def test_pmus_that_lack_channels_and_round_their_values_pass(sent, size):
    recording = Recording(12)
    block = recording.block()
    block.values[:, 0], block.values[:, 12] = block.values[:, 0].round(-1), block.values[:, 12].round(3)
    block.values[:, np.setdiff1d(range(14), sent)] = np.nan
    assert quick_share(recording, block, size) == 1


@pytest.mark.parametrize("kind", ["phasor", "waveform"])
def test_runs_of_repeats_of_any_length_are_judged_alike(kind):
    recording = Recording(30 if kind == "phasor" else 0.6, kind)
    block, first = recording.block(), len(recording.seconds) // 2
    for length in (1, 2, 7, 8, 9, 15, 16, 17, 40):
        block.values[first : first + length] = block.values[first - 1]
        first += length + 3 + length % 4
    assert 0.5 < quick_share(recording, block, 11) < 1


def test_a_recorder_whose_clock_is_off_the_grid_passes():
    recording = Recording(1, "waveform")
    block = recording.block()
    block.time_ns += round(0.6e9 / recording.rate)
    assert quick_share(recording, block, 32) == 1


def test_a_channel_that_takes_the_place_of_another_is_noticed():
    recording = Recording(10)
    block = recording.block()
    block.values[:240, 6] = block.values[240:, 8] = np.nan
    assert quick_share(recording, block, 30) == pytest.approx(0.6)
