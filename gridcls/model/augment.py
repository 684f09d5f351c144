"""Weak and strong copies of windows (N, T, C).

With `shared`, one draw serves every window, so that a copy does not depend on the rest of the batch.
"""

import numpy as np

from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal


def keeping(windows: Floats, signal: Signal | None, strong: bool, seed: int, shared: bool = False) -> Floats:
    """Changes that keep the class: a shift in time, more of the window's own noise, an instrument's gain."""
    rng = np.random.default_rng(seed)
    count, length, channels = windows.shape
    draws = 1 if shared else count
    strength = 1.0 if strong else 0.25
    grid = signal if signal and signal.kind != "generic" else None

    noise = rng.standard_normal((draws, length, channels), np.float32)
    copies = windows + np.float32(0.5 * strength) * _noise_level(windows, grid) * noise
    # One gain for all channels of a quantity, since imbalance and the depth of a sag are what tell classes.
    for columns in _quantities(grid, channels):
        copies[:, :, columns] *= np.exp(rng.normal(0, 0.05 * strength, (draws, 1, 1))).astype(np.float32)

    reach = int(length * strength * (0.04 if grid else 0.02))
    source = np.arange(length) - rng.integers(-reach, reach + 1, (draws, 1))
    shifted: Floats = copies[np.arange(count)[:, None], source.clip(0, length - 1)]
    # The features continue a gap in the way that suits the signal.
    shifted[np.broadcast_to((source < 0) | (source >= length), (count, length))] = np.nan
    return shifted


def _noise_level(windows: Floats, grid: Signal | None) -> Floats:
    """(N, 1, C). A low quantile of the steps, so that the disturbance itself does not count as noise."""
    lag = round(grid.samples_per_cycle) if grid and grid.kind == "waveform" else 1
    if windows.shape[1] <= lag:
        return np.zeros_like(windows[:, :1])
    steps = windows[:, lag:] - windows[:, :-lag]
    if steps.shape[1] > 1:
        steps = np.diff(steps, axis=1)  # a steady ramp, as of an angle, is no noise either
    level: Floats = np.sort(np.abs(steps), axis=1)[:, None, steps.shape[1] // 4]
    return np.nan_to_num(level)


def _quantities(grid: Signal | None, channels: int) -> list[list[int]]:
    if grid is None:
        return [list(range(channels))]
    scalable = [name for name in grid.channels if not name.endswith("_ang")]
    return [grid.columns(*(name for name in scalable if name[0] == letter)) for letter in "vi"]


def papers(windows: Floats, spread: Floats, strong: bool, seed: int, shared: bool = False) -> Floats:
    """Weak: scale each channel. Strong: permute up to five segments, and jitter by a tenth of `spread`."""
    rng = np.random.default_rng(seed)
    count, length, channels = windows.shape
    draws = 1 if shared else count
    if not strong:
        return windows * rng.normal(1, 0.1, (draws, 1, channels)).astype(np.float32)
    orders = np.empty((draws, length), np.int64)
    for order in orders:
        segments = np.split(np.arange(length), np.sort(rng.integers(length, size=rng.integers(5))))
        order[:] = np.concatenate([segments[index] for index in rng.permutation(len(segments))])
    jitter = np.float32(0.1) * spread * rng.standard_normal((draws, length, channels), np.float32)
    permuted: Floats = windows[np.arange(count)[:, None], orders]
    return permuted + jitter
