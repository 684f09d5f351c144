"""Brings a source's windows to the one form in which the model sees every source of its kind.

Phasors keep their seconds, and waveforms their cycles. Shapes: B windows.
"""

import numpy as np

from gridcls.signals.best_channels import FORMS
from gridcls.signals.resampling import PhasorResampler, WaveformResampler
from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal


class CommonForm:
    def __init__(self, own: Signal, own_samples: int, common: Signal, common_samples: int) -> None:
        self._own, self._common = own, common
        self.is_own = own == common
        waveform = own.kind == "waveform"
        step = own.sample_rate_hz / common.sample_rate_hz
        step *= common.nominal_frequency_hz / own.nominal_frequency_hz if waveform else 1
        # A slow source's window is longer than the model's, which would misjudge how fast things happen.
        self.is_faithful = own_samples <= step * common_samples + 1
        step = step if self.is_faithful else own_samples / common_samples
        self._feeds = _feeds(own, common)
        self._resampler: PhasorResampler | WaveformResampler | None = None
        if (step, own_samples) != (1, common_samples):
            sizes = own_samples, common_samples, step
            self._resampler = WaveformResampler(own, *sizes) if waveform else PhasorResampler(common, *sizes)

    def __call__(self, windows: Floats) -> Floats:
        """From (B, own samples, own channels) to (B, common samples, common channels)."""
        return windows if self.is_own else np.ascontiguousarray(self.series(windows).transpose(1, 2, 0))

    def series(self, windows: Floats) -> Floats:
        """The same with the channels first: (common channels, B, common samples)."""
        resampler, given = self._resampler, windows.transpose(2, 0, 1)
        if self.is_own:
            return np.ascontiguousarray(given, np.float32)
        if isinstance(resampler, WaveformResampler):
            return self._in_common_channels(resampler(windows))
        series = self._in_common_channels(given)
        return resampler(series) if resampler else series

    def _in_common_channels(self, given: Floats) -> Floats:
        common = self._common
        series = np.full((len(common.channels), *given.shape[1:]), np.nan, np.float32)
        for row, feeds in self._feeds.items():
            series[row] = given[feeds[0]] if len(feeds) == 1 else sum(given[feeds]) / len(feeds)
        if common.kind == "phasor" and (
            shift_hz := common.nominal_frequency_hz - self._own.nominal_frequency_hz
        ):
            series[common.columns("freq")] += shift_hz
        return series


def _feeds(own: Signal, common: Signal) -> dict[int, list[int]]:
    """For each of the common form's columns, those of the source whose mean it is."""
    feeds = {at: own.columns(role) for at, role in enumerate(common.channels) if role in own.channels}
    for forms in FORMS[own.kind]:
        had, wanted = ([form for form in forms if signal.columns(*form)] for signal in (own, common))
        if not had or not wanted or any(own.columns(*form) for form in wanted):
            continue
        for role, stand_in in zip(wanted[0], had[0], strict=False):
            # The mean of three magnitudes is near enough the positive sequence.
            stand_ins = had[0][::2] if role.endswith("1_mag") else [stand_in]
            if role in common.channels and (columns := own.columns(*stand_ins)):
                feeds[common.channels.index(role)] = columns
    return feeds
