"""The frequency that a whole grid shares while nothing happens.

It is Gaussian noise with a measured spectrum, made in overlapping segments that each have a seed of their
own. So it is a function of time alone, and has no spectral lines that could pass for a forced oscillation.
"""

from functools import lru_cache

import numpy as np

from gridcls.signals.simulator.sites import Reals

# The largest grids wander by this share of the spectrum below: at most 6 mHz in 4 s, against 20.
LARGE_GRID = 0.3

# Hertz, and mHz² a hertz: 90 minutes on a 50 Hz grid, less the instrument's noise.
_SPECTRUM = np.array(
    [
        (0.001, 30_000),
        (0.005, 30_000),
        (0.01, 16_000),
        (0.02, 1300),
        (0.03, 270),
        (0.05, 65),
        (0.1, 10),
        (0.14, 9),
        (0.3, 1.9),
        (0.4, 0.4),
        (1, 0.15),
        (1.5, 0.01),
        (5, 0.0001),
    ]
)
_RATE_HZ, _HALF = 10, 4096

_BINS_HZ = np.fft.rfftfreq(2 * _HALF, 1 / _RATE_HZ)
_DENSITY = np.exp(np.interp(np.log(np.maximum(_BINS_HZ, 1e-9)), *np.log(_SPECTRUM.T))) * 1e-6
_GAIN = np.sqrt(_DENSITY * _RATE_HZ / 2)
# The squares of two overlapping halves add up to 1, so the variance is the same throughout.
_TAPER = np.sin(np.pi * (np.arange(2 * _HALF) + 0.5) / (2 * _HALF))


def wander_hz(seed: int, time_s: Reals) -> Reals:
    """Off nominal, at rising times."""
    position = time_s * _RATE_HZ
    first, last = int(position[0] // _HALF), int((position[-1] + 1) // _HALF)
    knots = np.concatenate(
        [
            _segment(seed, index)[_HALF:] + _segment(seed, index + 1)[:_HALF]
            for index in range(first, last + 1)
        ]
    )
    return np.asarray(np.interp(position, np.arange(len(knots)) + first * _HALF, knots))


@lru_cache(maxsize=8)
def _segment(seed: int, index: int) -> Reals:
    # Times begin just before 0, and a seed cannot be negative.
    white = np.random.default_rng([seed, 4, index + 1]).standard_normal(2 * _HALF)
    return np.fft.irfft(np.fft.rfft(white) * _GAIN) * _TAPER
