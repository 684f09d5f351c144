import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gridcls.errors import UserError
from gridcls.readers.files import parquet_format
from tests.readers.samples import T0, settings, stamps, table

MS, SECOND = 10**6, 10**9
CONFIG = settings(["va_mag"])


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(7620, 4, count).astype("f4")


@pytest.fixture
def through(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_format, "_PIECE_CELLS", 1)  # so that every repair crosses pieces

    def through(times, values, config=CONFIG, **more):
        columns = {"time": times, config.signal.channels[0]: values} | more
        pq.write_table(pa.table(columns), tmp_path / "ELM.parquet")
        found, rejected = table(tmp_path / "ELM.parquet", config)
        return found["ELM"][0], found["ELM"][1][:, 0], rejected

    return through


def bunched(times, share):
    return (times // SECOND * SECOND + (times % SECOND * share).astype(int)) // MS * MS


@pytest.mark.parametrize(
    ("rate", "resolution_ms"), [(30, 100), (25, 100), (12, 100), (60, 10), (120, 10), (50, 1000), (1, 60_000)]
)
def test_frames_with_rounded_stamps_get_their_own_times(through, rate, resolution_ms):
    true, values = stamps(3000, rate)[7:], noise(2993)
    times, found, rejected = through(true // (resolution_ms * MS) * resolution_ms * MS, values)
    assert np.abs(times - true).max() <= 1 and found.tolist() == values.tolist() and not rejected


@pytest.mark.parametrize("rate", [1920, 6400, 15_360])
def test_so_do_the_samples_of_a_waveform(through, rate):
    true = stamps(4000, rate)
    wave = np.sin(2 * np.pi * 60 * (true - T0) / SECOND)
    assert np.abs(through(true // MS * MS, wave, settings(["va"], "waveform", rate))[0] - true).max() <= 1


@pytest.mark.parametrize(("rate", "share"), [(50, 0.24), (30, 0.03), (60, 0.5), (25, 0.25), (240, 0.3)])
def test_bunched_frames_are_spread_over_their_second(through, caplog, rate, share):
    true = stamps(3000, rate)[7:]
    assert np.abs(through(bunched(true, share), noise(2993))[0] - true).max() <= 1
    assert "bunched" in caplog.text


def test_lost_frames_and_a_stray_date_move_no_frame_out_of_its_second(through):
    true = np.delete(stamps(4000, 50), [333, *range(700, 1010), 2999])
    given = bunched(true, 0.24)
    given[2000] = true[2000] = true[2000] + 365 * 86_400 * SECOND
    errors = np.abs(through(given, noise(len(true)))[0] - true)
    assert errors.max() < SECOND and np.mean(errors == 0) > 0.95


def test_bunches_at_no_usual_rate_are_refused(through):
    with pytest.raises(UserError, match=r"timestamps of 'ELM' are bunched.*37 frames"):
        through(bunched(stamps(900, 37), 0.2), noise(900))


@pytest.mark.parametrize(("rate", "polls"), [(30, 50), (50, 100), (10, 47), (1, 10), (50, 60)])
@pytest.mark.parametrize("clock", ["logger", "device"])
def test_a_frame_that_was_polled_again_is_read_once(through, rate, polls, clock):
    asked = stamps(3000, polls) + np.random.default_rng(1).integers(1, 2 * MS, 3000)
    frames = (asked - T0) * rate // SECOND
    true, values = stamps(frames[-1] + 1, rate), np.arange(frames[-1] + 1.0)
    times, found, rejected = through(asked if clock == "logger" else true[frames], values[frames])
    assert found.tolist() == values.tolist() and rejected == {"duplicate": 3000 - len(true)}
    assert np.abs(times - true).max() <= SECOND / rate + 1
    assert np.ptp(np.diff(times[5:])) <= 1


def test_a_polled_value_that_stands_still_leaves_no_hole(through):
    frames, values = np.arange(4000) * 30 // 100, noise(1200)
    values[600:900] = 0
    times, found, _ = through(stamps(4000, 100), values[frames])
    assert np.diff(times).max() < 0.07 * SECOND and abs(np.sum(found == 0) - 300) <= 2


def test_a_slow_source_is_not_half_missing_beside_a_fast_one(through):
    true, values = stamps(3000, 60), noise(3000)
    values[1::2] = np.nan
    times, found, rejected = through(true, values)
    assert times.tolist() == true[::2].tolist() and not np.isnan(found).any() and not rejected


RNG = np.random.default_rng(2)
STEADY = stamps(3000) // MS * MS
UNTOUCHED = {
    "random loss": (stamps(5000, 100)[RNG.random(5000) < 0.6][:2900], noise(2900)),
    "the same loss each second": (STEADY[np.arange(3000) % 30 < 20], noise(2000)),
    "triggered records": (stamps(30_000, 120)[np.arange(30_000) % 1200 < 120], noise(3000)),
    "coarse values": (STEADY, np.round(noise(3000) / 3)),
    "constant values": (STEADY, np.ones(3000)),
    "a dropout": (STEADY, np.where(np.arange(3000) % 1000 < 400, np.nan, noise(3000))),
    "random missing values": (STEADY, np.where(RNG.random(3000) < 0.3, np.nan, noise(3000))),
    "three devices": (np.repeat(stamps(1000, 10), 3), noise(3000) + np.tile([0, 90, 200], 1000)),
}


@pytest.mark.parametrize("name", UNTOUCHED)
def test_what_only_resembles_a_fault_is_left_alone(through, name):
    given, values = UNTOUCHED[name]
    times, _, rejected = through(given, values)
    assert times.tolist() == given.tolist() and not rejected


def test_devices_that_an_unknown_column_names_are_not_taken_for_one_fast_device(through):
    given = np.repeat(stamps(1000, 10), 3)
    assert through(given, noise(3000), bay=["A", "B", "C"] * 1000)[0].tolist() == given.tolist()
