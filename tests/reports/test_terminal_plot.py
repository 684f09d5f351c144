import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridcls.reports.channel_groups import channel_groups
from gridcls.reports.terminal_plot import GAP, GUTTER, Timeline, draw, envelope
from gridcls.signals.signal import Signal


def drawn(values, width=80, height=12, kind="phasor", channels=("va_mag",), rate_hz=30):
    values = np.asarray(values, np.float32).reshape(len(values), -1)
    signal = Signal(kind=kind, sample_rate_hz=rate_hz, channels=list(channels))
    timeline = Timeline(0, len(values), len(values) / 2, len(values) * 0.6, rate_hz)
    return [line.plain for line in draw(channel_groups(values, signal), timeline, width, height)]


@pytest.mark.parametrize("at", [0, 1, 299, 300, 301, 302, 303, 599])
def test_a_dip_of_one_sample_in_600_reaches_the_bottom_of_80_columns(at):
    volts = np.full(600, 7200.0)
    volts[at] = 3100
    _, top, *_, bottom, _, _ = drawn(volts)
    assert (top[:GUTTER].strip(), bottom[:GUTTER].strip()) == ("7200┤", "3100┤")
    dip = bottom[GUTTER:]
    assert 1 <= len(dip.strip()) <= 2
    assert abs(dip.index(dip.strip()) - at / 600 * len(dip)) <= 1


@given(st.lists(st.floats(-1e6, 1e6, width=32), min_size=1, max_size=400), st.integers(1, 200))
def test_the_columns_lose_no_extreme_and_leave_no_hole(samples, columns):
    low, high = envelope(np.array(samples, np.float32)[:, None], columns)
    assert (low.min(), high.max()) == pytest.approx((min(samples), max(samples)), rel=1e-6)
    assert (low[1:] <= high[:-1]).all() and (low[:-1] <= high[1:]).all()


def test_a_gap_is_marked_and_never_drawn_as_a_dip():
    volts = 7200 + np.sin(np.arange(600))
    assert GAP not in "".join(drawn(volts))
    volts[300] = np.nan
    title, *rows, _, _ = drawn(volts)
    assert "missing" in title and float(rows[-1][: GUTTER - 1]) > 7198
    volts[300:360] = np.nan
    assert all(GAP * 6 in row for row in drawn(volts)[1:-2])


def test_a_channel_that_the_source_lacks_is_no_gap():
    lines = drawn(np.c_[np.ones(50), np.full(50, np.nan)], channels=("va_mag", "vb_mag"))
    assert lines[0].split() == ["voltage", "va"]


def test_a_waveform_is_shown_as_rms_and_as_it_is():
    wave = 170 * np.sin(np.arange(320) * 2 * np.pi / 16) * np.where(np.arange(320) < 160, 1, 0.5)
    lines = drawn(wave, height=14, kind="waveform", channels=["va"], rate_hz=960)
    marks = [float(line[: GUTTER - 1]) for line in lines if "┤" in line]
    assert marks == pytest.approx([120.2, 60.1, 170, -170])


def test_an_angle_that_wraps_shows_no_jump():
    signal = Signal(kind="phasor", sample_rate_hz=30, channels=["va_ang"])
    (group,) = channel_groups(np.array([[170], [178], [np.nan], [-166]], np.float32), signal)
    np.testing.assert_array_equal(group.values[:, 0], [0, 8, np.nan, 24])


@pytest.mark.parametrize("values", [[0.0], [5, 5, 5], [1e-9, 2e-9], [-1e9, 1e9], [np.nan, 1, np.nan]])
@pytest.mark.parametrize("size", [(80, 12), (160, 45), (20, 4)])
def test_any_values_fill_the_space_given_and_no_more(values, size):
    lines = drawn(values, *size, kind="generic", channels=["x"])
    assert len(lines) == size[1] and max(map(len, lines)) == size[0]
    assert any("⠀" < character <= "⣿" for character in "".join(lines))
