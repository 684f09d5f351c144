"""Brings windows from one site's common form to another's, with the onset in its place."""

import numpy as np

from gridcls.signals.common_form import CommonForm
from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal
from gridcls.signals.windows import is_whole, lead, padded


class WindowConverter:
    def __init__(self, own: Signal, own_samples: int, other: Signal, other_samples: int) -> None:
        """Raises ValueError where nothing that a model would judge could come of it."""
        if own.kind != other.kind:
            raise ValueError(f"one has {own.kind} signals, and the other {other.kind}")
        step = own.sample_rate_hz / other.sample_rate_hz
        if own.kind == "waveform":  # the same number of cycles
            step *= other.nominal_frequency_hz / own.nominal_frequency_hz
        length = max(1, round(other_samples * step))
        self._first = lead(own_samples) - lead(length)
        self._end = self._first + length
        self._form = CommonForm(own, length, other, other_samples)
        trial = self(np.ones((1, own_samples, len(own.channels)), np.float32))[0]
        if np.isnan(trial).all():
            raise ValueError(
                f"they share no channel ({', '.join(own.channels)} against {', '.join(other.channels)})"
            )
        if not is_whole(trial):
            raise ValueError(
                f"a window of {own_samples / own.sample_rate_hz:.3g} s cannot fill one of "
                f"{length / own.sample_rate_hz:.3g} s"
            )

    def __call__(self, windows: Floats) -> Floats:
        """A longer window is cut short. What a shorter one lacks, like a channel, counts as missing."""
        cut = np.empty((len(windows), self._end - self._first, windows.shape[2]), np.float32)
        for row, window in enumerate(windows):
            cut[row] = padded(window, self._first, self._end)
        return self._form(cut)
