"""Fixed views of a window's tracks: interval quantiles and random kernels. They need no labels.

Shapes: N windows, F tracks, L steps, P features of a view, M kernels, W kernel width.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch.nn import functional

from gridcls.signals.features.phases import squash
from gridcls.signals.samples import Floats, Ints

KERNEL_WIDTH = 9
MAX_QUANTILE_FEATURES = 4000
CLIP = 5.0
STEEPNESS = 30.0


@dataclass(frozen=True)
class Scaler:
    """Standardises a view by labelled and unlabelled windows alike, to a length of about 1."""

    mean: Floats  # (P,)
    gain: Floats  # (P,)

    @staticmethod
    def fit(features: Floats) -> "Scaler":
        spread = features.std(0)
        # The floor keeps a feature that hardly varied from being blown up into noise.
        return Scaler(features.mean(0), 1 / (spread + np.float32(0.05 * np.median(spread) + 1e-4)))

    def __call__(self, features: Floats) -> Floats:
        scaled = features - self.mean
        scaled *= self.gain
        scaled.clip(-CLIP, CLIP, out=scaled)
        scaled *= features.shape[1] ** -0.5
        return scaled


def quantiles(tracks: Floats, depth: int, most: int, derived: bool) -> Floats:
    """Quantiles over the whole window, its halves, and so on for `depth` levels, overlapping if `derived`."""
    parts = []
    for series in _with_derived(tracks) if derived else [tracks]:
        for firsts, width, ranks in _levels(series.shape[2], depth, most, derived):
            if len(firsts) * width == series.shape[2] and not derived:
                intervals = series.reshape(*series.shape[:2], -1, width).copy()  # (N, F, intervals, width)
            else:
                intervals = np.ascontiguousarray(sliding_window_view(series, width, axis=2)[:, :, firsts])
            intervals.sort()
            picked = intervals.take(ranks, axis=3)
            if derived and len(ranks) > 1:
                # Every other quantile tells the interval's shape and not its level.
                picked[..., 1::2] -= intervals.mean(3, keepdims=True)
            parts.append(picked.reshape(*tracks.shape[:2], -1))
    features: Floats = np.concatenate(parts, axis=2).reshape(len(tracks), -1)
    if features.shape[1] > MAX_QUANTILE_FEATURES:
        return features.take(np.linspace(0, features.shape[1] - 1, MAX_QUANTILE_FEATURES).astype(int), axis=1)
    return features


@lru_cache(maxsize=64)
def _levels(length: int, depth: int, most: int, derived: bool) -> list[tuple[Ints, int, Ints]]:
    """For each level: where its intervals start, their width, and the ranks that are read of each."""
    levels = []
    for level in range(min(depth, length.bit_length())):
        width = length >> level
        count = min(most, 1 + (width - 1) // 3)
        ranks = np.linspace(0, width - 1, count) if count > 1 else np.array([width / 2 - 0.5])
        firsts = np.linspace(0, length - width, 2 ** (level + 1) - 1 if derived else 2**level)
        levels.append((firsts.round().astype(int), width, ranks.round().astype(int)))
    return levels


def _with_derived(tracks: Floats) -> list[Floats]:
    """Without physical features to go by: the series, its slope, its curvature and its spectrum."""
    if tracks.shape[2] < 8:
        return [tracks]
    slope = (tracks[:, :, 5:] - tracks[:, :, :-5]) * np.float32(0.2)
    spectrum = np.abs(np.fft.rfft(tracks, norm="ortho")).astype(np.float32)
    return [tracks, slope, np.diff(tracks, 2), spectrum]


@dataclass(frozen=True)
class Kernels:
    """Random filters at several dilations. Features: how often, and how far, each passes a level."""

    mixing: Floats  # (dilations, M, F or 2F): the tracks, and their slopes, that each kernel reads
    weights: Floats  # (dilations, M, W)
    levels: Floats  # (dilations, M)
    slopes: bool

    @staticmethod
    def draw(tracks: Floats, count: int, slopes: bool, rng: np.random.Generator) -> "Kernels":
        sample = _inputs(tracks[rng.permutation(len(tracks))[:64]], slopes)
        _, length, inputs = sample.shape
        dilations = 1 + int(np.log2(max(1, (length - 1) / (KERNEL_WIDTH - 1))))
        shape = dilations, count // dilations
        one_input = np.eye(inputs, dtype=np.float32)
        mixing = one_input[rng.integers(inputs, size=shape)]
        if tracks.shape[1] > 1:
            signs = rng.choice(np.array([-1, 0, 0, 1], np.float32), (*shape, 1))
            mixing += 0.5 * signs * one_input[rng.integers(inputs, size=shape)]
        weights = rng.standard_normal((*shape, KERNEL_WIDTH), np.float32)
        # Kernels that sum to zero see shape alone. A physical track's level matters too, so half keep it.
        shape_only = weights if slopes else weights[:, ::2]
        shape_only -= shape_only.mean(2, keepdims=True)

        plain = Kernels(mixing, weights, np.zeros(shape, np.float32), slopes)
        responses = np.stack([plain._response(sample, group).numpy() for group in range(dilations)])
        responses = responses.transpose(0, 3, 1, 2).reshape(*shape, -1)
        levels = np.take_along_axis(responses, rng.integers(responses.shape[2], size=(*shape, 1)), 2)
        # Passing a level is a short ramp: a step would turn rounding into a different answer.
        deviation = np.abs(responses - np.median(responses, 2, keepdims=True))
        typical = np.median(deviation, 2, keepdims=True) + 0.01 * deviation.mean(2, keepdims=True)
        gain = STEEPNESS / (typical + 1e-3)
        return Kernels(mixing, weights * gain, (levels * gain)[..., 0], slopes)

    def _response(self, inputs: Floats, group: int) -> torch.Tensor:
        """(N, L, M), less each kernel's level. With the kernels last, torch vectorises across them.

        Not by conv2d, which compiles and keeps a program for every size of batch that it meets.
        """
        taps, levels = torch.from_numpy(self.weights[group].T.copy()), torch.from_numpy(self.levels[group])
        mixed = torch.from_numpy(_product(inputs, self.mixing[group].T))
        middle = KERNEL_WIDTH // 2
        response = torch.addcmul(-levels, mixed, taps[middle])
        for away in range(1, middle + 1):
            shift = away * 2**group
            response[:, :-shift].addcmul_(mixed[:, shift:], taps[middle + away])
            response[:, shift:].addcmul_(mixed[:, :-shift], taps[middle - away])
        return response

    def __call__(self, tracks: Floats) -> Floats:
        inputs, length = _inputs(tracks, self.slopes), tracks.shape[2]
        spans = np.c_[
            _averaging(length, length), _averaging(length, -(-length // 4))
        ].T  # whole, and quarters
        parts = []
        for group in range(len(self.weights)):
            response = self._response(inputs, group)
            parts.append(squash(response.amax(1, keepdim=True).numpy(), STEEPNESS))
            parts.append(spans @ response.clamp_(-1, 1).numpy())
        features: Floats = np.concatenate(parts, axis=1)
        return features.reshape(len(tracks), -1)


def _inputs(tracks: Floats, slopes: bool) -> Floats:
    """(N, L, F or 2F)"""
    if slopes:
        tracks = np.concatenate([tracks, np.diff(tracks, prepend=tracks[:, :, :1])], axis=1)
    return np.ascontiguousarray(tracks.transpose(0, 2, 1))


def _product(stack: Floats, matrix: Floats) -> Floats:
    """`stack @ matrix` as one large product, which is faster than one for each window."""
    return (stack.reshape(-1, stack.shape[2]) @ matrix).reshape(*stack.shape[:2], -1)


def pooled(tracks: Floats, steps: int) -> Floats:
    """At most `steps` steps, each the mean of an equal run of the original ones."""
    length = tracks.shape[2]
    run = -(-length // steps)
    if run == 1:
        return tracks
    if length <= 256:  # several times faster, while the matrix is small
        return _product(tracks, _averaging(length, run))
    return functional.avg_pool1d(torch.from_numpy(tracks), run, ceil_mode=True).numpy()


@lru_cache(maxsize=32)
def _averaging(length: int, run: int) -> Floats:
    """(length, runs): multiplying by it gives the mean of each run."""
    members = np.eye(-(-length // run), dtype=np.float32)[np.arange(length) // run]
    return np.asarray(members / members.sum(0))
