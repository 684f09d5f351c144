"""Random values for N windows at once, shaped to broadcast over phases and time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Draw:
    def __init__(self, rng: np.random.Generator, count: int) -> None:
        self.rng, self.count = rng, count

    def uniform(self, low: float, high: float, phases: int = 1) -> Array:
        return self.rng.uniform(low, high, (self.count, phases, 1)).astype(np.float32)

    def log(self, low: float, high: float, phases: int = 1) -> Array:
        """Each decade is as likely as any other."""
        return np.exp(self.uniform(np.log(low), np.log(high), phases))

    def normal(self, phases: int = 1, samples: int = 1) -> Array:
        return self.rng.standard_normal((self.count, phases, samples), np.float32)

    def chance(self, probability: float, phases: int = 1) -> Array:
        return self.uniform(0, 1, phases) < probability

    def either(self, probability: float, first: Array | complex, second: Array | complex) -> Array:
        return single(np.where(self.chance(probability), first, second))

    def sign(self, positive: float = 0.5) -> Array:
        return self.either(positive, 1.0, -1.0)

    def turn(self, low_deg: float = -180, high_deg: float = 180, phases: int = 1) -> Array:
        """A complex number of size 1."""
        return spin(np.radians(self.uniform(low_deg, high_deg, phases)))

    def wander(self, samples: int, phases: int = 1) -> Array:
        """A random walk that ends about 1 from its start."""
        return np.asarray(self.normal(phases, samples).cumsum(2) * samples**-0.5)

    def any_phase(self, values: Array) -> Array:
        """What happened to the first of three phases happens to a drawn one."""
        order = (np.arange(3) + self.rng.integers(3, size=(self.count, 1))) % 3
        return np.take_along_axis(values, order[:, :, None], axis=1)


def single(values: Array) -> Array:
    return values.astype(np.complex64 if np.iscomplexobj(values) else np.float32, copy=False)


def spin(angle: Array) -> Array:
    """exp(j·angle), several times faster than numpy's complex exponential."""
    turned = np.empty(angle.shape, np.complex64)
    turned.real, turned.imag = np.cos(angle), np.sin(angle)
    return turned


def decay(since: Array, constant: Array | float) -> Array:
    """1 at time 0, falling after it, and 0 before."""
    return np.asarray(np.exp(-np.minimum(np.maximum(since, 0) / constant, 30)) * (since >= 0))
