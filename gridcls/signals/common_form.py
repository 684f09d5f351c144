"""Brings a source's windows to the one form in which the model sees every source of its kind.

Phasors keep their seconds, and waveforms their cycles. Shapes: B windows, T samples, K taps.
"""

import math

import numpy as np

from gridcls.config.roles import CONTACTS
from gridcls.signals.best_channels import FORMS
from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal

_LOBES = 3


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
        self._resamples = (step, own_samples) != (1, common_samples)
        if self._resamples:
            places, width = np.minimum(np.arange(common_samples) * step, own_samples - 0.51), max(1.0, step)
            reach = math.ceil(width * (_LOBES if waveform else 1))
            taps = np.floor(places).astype(np.int64) + np.arange(1 - reach, reach + 1)[:, None]  # (K, T)
            apart = np.abs(taps - places) / width
            # A sinc would ring at the edge of a sag, and make a phasor's magnitude overshoot.
            weights = (
                np.sinc(apart) * np.sinc(np.minimum(apart / _LOBES, 1)) if waveform else 1 - apart.clip(0, 1)
            )
            if waveform and step > 1:  # near the window's ends, the samples lie close enough for a line
                overhangs = (taps[0] < 0) | (taps[-1] >= own_samples)
                weights = np.where(overhangs, 1 - (apart * width).clip(0, 1), weights)
            elif waveform:  # beyond the window's ends, the cycle next to them stands in
                cycle = round(own.samples_per_cycle)
                taps = taps + cycle * (taps < 0) - cycle * (taps >= own_samples)
            self._taps, self._nearest = taps.clip(0, own_samples - 1), np.rint(places).astype(np.int64)
            self._weights = (weights / weights.sum(axis=0)).astype(np.float32)[:, :, None]

    def __call__(self, windows: Floats) -> Floats:
        """From (B, own samples, own channels) to (B, common samples, common channels)."""
        if self.is_own:
            return windows
        common = self._common
        values = np.full((*windows.shape[:2], len(common.channels)), np.nan, np.float32)
        for column, feeds in self._feeds.items():
            values[..., column] = windows[..., feeds].mean(axis=-1)
        if common.kind == "phasor":
            values[..., common.columns("freq")] += (
                common.nominal_frequency_hz - self._own.nominal_frequency_hz
            )
        return self._resampled(values) if self._resamples else values

    def _resampled(self, values: Floats) -> Floats:
        """As steps from the nearest sample, so that an angle may wrap and a hole does not grow."""
        angles = np.flatnonzero(self._common.phasor_parts("_ang"))
        nearest = values[:, self._nearest]
        total = np.zeros_like(nearest)
        for taps, weights in zip(self._taps, self._weights, strict=True):
            steps = np.nan_to_num(values[:, taps] - nearest)
            steps[..., angles] = (steps[..., angles] + 180) % 360 - 180
            total += weights * steps
        total[..., self._common.columns("stat", *CONTACTS)] = 0
        return nearest + total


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
