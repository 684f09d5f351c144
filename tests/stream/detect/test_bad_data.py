"""Bad data is counted, and is never an event or training data."""

import numpy as np
import pytest

from gridcls.signals.samples import SECOND, Block
from tests.grids import Recording, found, rows, run, seconds, with_sag

STAT = 13
YEAR_NS = 365 * 86_400 * SECOND


@pytest.mark.parametrize(
    ("stat", "names", "problems"),
    [
        (0x0800, ["sag"], {}),
        (0x8000, [], {"stat_invalid": 15}),
        (-0x8000, [], {"stat_invalid": 15}),
        (0x4000, [], {"stat_invalid": 15}),
        (0x2000, ["sag"], {"sync_lost": 15}),
    ],
)
def test_stat_bits(stat, names, problems):
    recording = with_sag()
    block = recording.block()
    block.values[recording.at(10, 10.5), STAT] = stat
    result = run(recording.settings(), block)
    assert (result.names, result.problems) == (names, problems)
    for finding in result.findings:
        masked = np.isnan(finding.window[30:45]).all(axis=0)
        assert masked.tolist() == [stat == 0x2000 and name.endswith("_ang") for name in recording.channels]


@pytest.mark.parametrize("kind", ["phasor", "waveform"])
@pytest.mark.parametrize("length_s", [0.4, 5])
@pytest.mark.parametrize(
    ("written", "reason"),
    [
        (np.nan, "missing"),
        (-9999, "sentinel"),
        (3.4e38, "sentinel"),
        (np.inf, "sentinel"),
        (0, "all_zero"),
        (None, "frozen"),
    ],
)
def test_a_dropout_is_a_data_problem(kind, length_s, written, reason):
    recording = with_sag(30, 25, 25.3, kind=kind)
    block, span = recording.block(), recording.at(10, 10 + length_s)
    block.values[span, :STAT] = block.values[span.start - 1, :STAT] if written is None else written
    result = run(recording.settings(), block)
    assert [(event.name, round(seconds(event.start_ns))) for event in result.events] == [("sag", 25)]
    assert result.problems == {reason: span.stop - span.start}
    assert all(np.isfinite(sample.window).all() for sample in result.samples)
    assert not any(seconds(s.start_ns) < 10 + length_s and seconds(s.end_ns) > 10.001 for s in result.samples)


def test_a_sentinel_in_one_channel_leaves_the_others_watched():
    recording = with_sag()
    block = recording.block()
    block.values[recording.at(5, 20), 2] = -9999
    (event,) = run(recording.settings(), block).events
    assert event.measures["phases"] == ["a"]


def test_a_source_without_noise_is_not_frozen():
    recording = with_sag()
    recording.noise = 0
    result = found(recording)
    assert (result.names, result.problems) == (["sag"], {})


@pytest.mark.parametrize("rate", [30, 120, 240])
@pytest.mark.parametrize("nudge_ns", [0, 500_000], ids=["cut", "rounded"])
def test_stamps_to_the_millisecond_give_the_same_windows(rate, nudge_ns):
    recording = with_sag(rate=rate, start_s=10.1)
    block = recording.block()
    block.time_ns = (block.time_ns + nudge_ns) // 10**6 * 10**6
    exact, stamped = found(recording), run(recording.settings(), block)
    assert (stamped.objects, stamped.windows, stamped.problems) == (exact.objects, exact.windows, {})
    np.testing.assert_array_equal(stamped.findings[0].window, exact.findings[0].window)


def test_a_recorder_whose_clock_ticks_between_slots_loses_nothing():
    recording = with_sag(2, 1, 1.2, kind="waveform", rate=2000, nominal=50)
    block = recording.block()
    block.time_ns += 250_000 + np.random.default_rng(0).integers(-1000, 1000, len(block.time_ns))
    result = run(recording.settings(), block)
    assert (result.names, result.problems, result.accepted) == (["sag"], {}, 4000)


def test_a_gap_is_reported_and_no_window_spans_it():
    recording = Recording(150)
    recording.current[recording.at(100, 150)] = 1.5  # the load changed meanwhile
    block = recording.block()
    result = run(recording.settings(), rows(block, recording.at(0, 30)), rows(block, recording.at(120, 150)))
    assert (result.events, result.problems, result.windows) == ([], {"gap": 1}, 2 * 27)


def test_silence_between_triggered_records_is_no_problem_in_either_order():
    recording = with_sag(150, 125, 125.5)
    block = recording.block()
    first, second = rows(block, recording.at(0, 10)), rows(block, recording.at(120, 130))
    settings = recording.settings(sources={"elm": {"triggered": True}})
    for result in (run(settings, first, second), run(settings, second, first)):
        assert (result.names, result.problems, result.accepted) == (["sag"], {}, 600)


def test_an_event_cut_off_by_a_gap_is_truncated_and_not_raised_again():
    recording = with_sag(150, 20, 130, 0.5)
    block = recording.block()
    result = run(recording.settings(), rows(block, recording.at(0, 30)), rows(block, recording.at(120, 150)))
    assert [(event.name, event.state, seconds(event.end_ns)) for event in result.events] == [
        ("sag", "truncated", 30)
    ]


def test_a_few_dropped_frames_are_masked_and_the_sag_stays_whole():
    recording = with_sag(30, 10, 11)
    result = run(recording.settings(), rows(recording.block(), np.delete(np.arange(900), [310, 311, 500])))
    assert (result.names, result.problems) == (["sag"], {"dropped_frame": 3})
    assert seconds(result.events[0].end_ns) == 11


@pytest.mark.parametrize("seed", range(5))
def test_duplicates_and_reordering_within_the_lateness_change_nothing(seed):
    recording, rng = with_sag(), np.random.default_rng(seed)
    sent = np.concatenate([np.arange(900), rng.integers(0, 900, 100)])
    sent = sent[np.argsort(sent + rng.uniform(0, 55, len(sent)))]
    clean, result = found(recording), run(recording.settings(), rows(recording.block(), sent))
    assert (result.objects, result.windows, result.problems) == (
        clean.objects,
        clean.windows,
        {"duplicate": 100},
    )


def test_a_sample_later_than_allowed_is_dropped():
    recording = with_sag()
    sent = [*range(100), *range(101, 600), 100, *range(600, 900)]
    result = run(recording.settings(), rows(recording.block(), sent))
    assert (result.names, result.problems) == (["sag"], {"dropped_frame": 1, "late": 1})


@pytest.mark.parametrize(
    "wrong", [slice(0, 1), slice(100, 101), slice(100, 130)], ids=["first", "one", "a second"]
)
def test_frames_dated_next_year_are_counted_and_later_data_is_classified(wrong):
    recording = with_sag(30, 20, 20.5)
    block = recording.block()
    block.time_ns[wrong] += YEAR_NS
    result = run(recording.settings(), block)
    assert ([seconds(event.start_ns) for event in result.events], result.problems["clock_jump"]) == ([20], 1)


def test_a_clock_that_steps_back_is_counted_and_later_data_is_classified():
    recording = with_sag(60, 40, 40.5)
    block = recording.block()
    block.time_ns[900:] -= 3600 * SECOND
    result = run(recording.settings(), block)
    assert ([seconds(event.start_ns) for event in result.events], result.problems) == (
        [40 - 3600],
        {"clock_jump": 1},
    )


def test_a_source_that_lags_and_one_that_falls_silent_both_raise_their_events():
    prompt, behind, silent = (with_sag(source=name).block() for name in ("ash", "elm", "oak"))
    blocks = []
    for second in range(35):
        now, earlier = (
            slice(30 * second, 30 * second + 30),
            slice(max(0, 30 * second - 150), max(0, 30 * second - 120)),
        )
        blocks += [rows(prompt, now), rows(behind, earlier), rows(rows(silent, slice(308)), now)]
    result = run(Recording(1).settings(), *blocks)
    assert [(e.source, e.state) for e in result.events] == [
        ("ash", "closed"),
        ("elm", "closed"),
        ("oak", "truncated"),
    ]
    assert result.problems == {}


def test_sources_beyond_the_limit_are_refused_until_one_has_long_been_silent():
    recording = with_sag()
    block = recording.block()
    blocks = [Block(name, block.time_ns, block.values) for name in "abc"]
    result = run(
        recording.settings(limits={"sources": 2}), *blocks, Block("d", block.time_ns + YEAR_NS, block.values)
    )
    assert ([event.source for event in result.events], result.problems) == (
        ["a", "b", "d"],
        {"too_many_sources": 900},
    )
