import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gridcls.errors import UserError
from gridcls.readers.files import parquet_format
from gridcls.signals.sample_grid import Slots
from tests.readers.samples import T0, read, settings, stamps

RNG = np.random.default_rng
# A source's own setting fixes its rate, so whatever the file has is resampled to that.
WAVE = settings(["va"], "waveform", 960, sources={"ELM": {"sample_rate_hz": 960}})
PMU = settings(["va_mag", "va_ang", "stat"], sources={"ELM": {"sample_rate_hz": 30}})


@pytest.fixture
def through(tmp_path):
    def through(config, times, *columns):
        table = {"time": times} | dict(zip(config.signal.channels, columns, strict=True))
        pq.write_table(pa.table(table), tmp_path / "ELM.parquet")
        return read(tmp_path / "ELM.parquet", config)[0]["ELM"]

    return through


def sine(times, hz=60):
    return np.sin(2 * np.pi * hz * ((times - T0) / 1e9) + 0.3)


def assert_unbroken(times, rate):
    grid = Slots(rate)
    slots = grid.of(times)
    assert (np.diff(slots) == 1).all() and times.tolist() == [grid.time_ns(k) for k in slots.tolist()]


@pytest.mark.parametrize("rate", [480, 1000, 1200, 6400, 30707.244])
def test_a_waveform_at_another_rate_lands_on_the_grid(through, rate):
    given = stamps(round(rate), rate, T0 + 123_456)
    times, values = through(WAVE, given, sine(given))
    assert_unbroken(times, 960)
    assert len(times) >= 957 and np.abs(values[:, 0] - sine(times)).max() < 0.02
    assert np.abs(values[:, 0] - sine(times))[10:-10].max() < 0.01


@pytest.mark.parametrize("rate", [480, 1000, 30707.244])
def test_a_source_keeps_its_own_rate(through, rate):
    given = stamps(round(rate), rate, T0 + 123_456)
    times, values = through(settings(["va"], "waveform", 960), given, sine(given))
    assert np.array_equal(times, given) and np.array_equal(values[:, 0], sine(given).astype("f4"))


def test_a_file_with_two_rates_is_read_at_the_faster(through):
    given = T0 + np.cumsum(np.repeat([1e9 / 1200, 1e9 / 4800], 500)).astype(np.int64)
    times, values = through(settings(["va"], "waveform", 960), given, sine(given))
    assert (np.diff(Slots(4800).of(times)) == 1).all() and np.abs(values[:, 0] - sine(times)).max() < 0.02


def test_a_recorder_too_fast_for_a_window_is_decimated(through):
    given = stamps(100_000, 10**6)
    times, values = through(settings(["va"], "waveform", 960), given, sine(given))
    assert 30_000 < len(times) < 40_000 and np.abs(values[:, 0] - sine(times)).max() < 0.01


def test_what_lies_above_the_new_nyquist_frequency_does_not_fold_down(through):
    given = stamps(7680, 7680)
    times, values = through(WAVE, given, sine(given) + sine(given, 900))
    assert np.abs(values[:, 0] - sine(times))[8:-8].max() < 0.005


def test_irregular_stamps_are_interpolated_at_their_own_times(through):
    given = T0 + np.cumsum(RNG(0).uniform(0.7, 1.3, 2000) * 1e9 / 960).astype(np.int64)
    times, values = through(WAVE, given, sine(given))
    assert_unbroken(times, 960)
    assert np.abs(values[:, 0] - sine(times)).max() < 0.01


@pytest.mark.parametrize("rates", [(960, 4800), (4800, 960), (1920, 480, 1920)])
def test_a_change_of_rate_leaves_no_hole(through, rates):
    given = T0 + np.cumsum(np.repeat([1e9 / rate for rate in rates], 500)).astype(np.int64)
    times, values = through(WAVE, given, sine(given))
    assert (np.diff(Slots(960).of(times)) == 1).all() and given[-1] - times[-1] < 1e9 / 960
    assert np.abs(values[:, 0] - sine(times)).max() < 0.02


def test_nothing_is_made_up_in_a_gap(through):
    given = np.delete(stamps(2400, 1200), np.s_[1000:1003])
    times, _ = through(WAVE, given, sine(given))
    assert not ((times > given[999] + 10**5) & (times < given[1000] - 10**5)).any() and len(times) > 1910


@pytest.mark.parametrize("rate", [25, 120])
def test_angles_wrap_and_sags_do_not_overshoot(through, rate):
    given = stamps(10 * rate, rate)
    seconds = (given - T0) / 1e9
    magnitude = np.where((seconds > 4) & (seconds < 5), 50, 100)
    times, values = through(
        PMU, given, magnitude, (seconds * 100 + 180) % 360 - 180, np.where(seconds > 4, 0x800, 0)
    )
    assert_unbroken(times, 30)
    assert np.abs((values[:, 1] - (times - T0) / 1e7 + 180) % 360 - 180).max() < 0.01
    assert (values[:, 0].min(), values[:, 0].max(), set(values[:, 2])) == (50, 100, {0, 0x800})


@pytest.mark.parametrize("rate", [25, 120])
@pytest.mark.parametrize(
    "dropout", [(np.nan, np.nan, 0), (-9999, -9999, 0), (0, 0, 0), (7, 7, 0x8000), "frozen"]
)
def test_a_dropout_stays_a_dropout_and_spoils_no_neighbour(through, rate, dropout):
    rows = np.column_stack([RNG(0).normal([100, 20], 0.01, (10 * rate, 2)), np.zeros(10 * rate)]).astype("f4")
    bad = rows[4 * rate] if dropout == "frozen" else np.float32(dropout)
    rows[4 * rate + 1 : 5 * rate + 1] = bad
    _, values = through(PMU, stamps(10 * rate, rate), *rows.T)
    kept = np.isclose(values, bad, rtol=0, atol=0, equal_nan=True).all(axis=1)
    assert 29 <= kept.sum() <= 33 and np.abs(values[~kept] - [100, 20, 0]).max() < 0.1


@pytest.mark.parametrize("rate", [30, 240])
@pytest.mark.parametrize("loss", [0, 0.1, 0.8])
def test_the_right_rate_passes_untouched_however_untidy(through, rate, loss):
    rng = RNG(1)
    rows = np.flatnonzero(rng.random(3000) >= loss)
    rows = np.r_[rows[:50], rows[45:200], rows[203], rows[200:203], rows[204:]]
    given, freq = stamps(3000, rate)[rows] // 10**6 * 10**6, rng.normal(60, 1, 3000).astype("f4")[rows]
    given[300] += 365 * 86_400 * 10**9
    times, values = through(settings(["freq"], rate=rate), given, freq)
    assert times.tolist() == given.tolist() and values[:, 0].tolist() == freq.tolist()


def test_the_size_of_the_pieces_changes_nothing(through, monkeypatch):
    given = np.delete(stamps(5000, 6400), np.s_[2040:2060])
    noise = RNG(0).normal(size=len(given))
    whole = through(WAVE, given, noise)
    monkeypatch.setattr(parquet_format, "_PIECE_CELLS", 1)
    for expected, found in zip(whole, through(WAVE, given, noise), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_frames_are_not_passed_off_as_a_waveform(through):
    with pytest.raises(UserError, match="30 samples a second"):
        through(WAVE, stamps(300), RNG(0).normal(size=300))


@pytest.mark.parametrize("first", [100, 101])
@pytest.mark.parametrize("stat", [0x8000, -0x8000, 0x4000])
def test_invalid_frames_never_leak_into_good_ones(through, stat, first):
    magnitude, flags = RNG(0).normal(100, 0.01, 600), np.zeros(600)
    magnitude[first : first + 2], flags[first : first + 2] = 1, stat
    _, values = through(PMU, stamps(600, 60), magnitude, RNG(1).normal(size=600), flags)
    assert np.flatnonzero(values[:, 0] < 99).tolist() == np.flatnonzero(values[:, 2]).tolist() != []
