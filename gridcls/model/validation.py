"""Checks what callers pass in, and turns it into the arrays that the model works on."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.utils.validation import column_or_1d

from gridcls.signals.samples import Floats, Ints
from gridcls.signals.signal import Signal

MIN_SAMPLES = 2
# Squares of anything larger overflow float32. No instrument reads this, so it counts as missing.
LARGEST = 1e15


@dataclass(frozen=True)
class TrainingSet:
    """Labelled windows, and the unlabelled ones beside them."""

    windows: Floats  # (M, T, C)
    labels: NDArray[Any]  # (M,)
    weights: Floats  # (M,)
    groups: Ints  # (M,)
    positions: Ints  # (M,) in the caller's X; -1 for a window remembered from an earlier fit
    unlabelled: Floats  # (U, T, C)


def as_windows(X: ArrayLike, signal: Signal | None, shape: tuple[int, ...] | None = None) -> Floats:
    """(N, T, C) float32, with NaN for all that is missing. `shape` is the (T, C) that a fit has fixed."""
    # The messages hold the words that scikit-learn's tools look for.
    if issparse(X) or np.iscomplexobj(X := np.asarray(X)):
        raise ValueError("Complex data not supported, nor sparse: pass X as a dense array of real numbers")
    with np.errstate(over="ignore"):
        windows = np.asarray(X, np.float32)
    if windows.ndim == 2:
        windows = windows[:, :, None]
    if windows.ndim != 3:
        raise ValueError(f"X has shape {windows.shape}. Reshape your data to (windows, samples, channels)")
    if signal and windows.shape[2] != len(signal.channels):
        raise ValueError(
            f"X has shape {windows.shape}, but the signal has {len(signal.channels)} channels: "
            "pass (windows, samples, channels)"
        )
    if shape and windows.shape[1] != shape[0]:
        raise ValueError(
            f"X has {windows.shape[1]} features, but ExTPACLClassifier is expecting {shape[0]} features as "
            f"input: it was fitted on (N, {shape[0]}, {shape[1]})"
        )
    if shape and windows.shape[1:] != shape:
        raise ValueError(
            f"X has shape {windows.shape}, but the model was fitted on (N, {shape[0]}, {shape[1]})"
        )
    fewest = round(signal.samples_per_cycle) if signal and signal.kind == "waveform" else MIN_SAMPLES
    if windows.shape[1] < fewest or not windows.shape[2]:
        raise ValueError(
            f"X has {windows.shape[1]} feature(s) (shape={np.shape(X)}) while a minimum of {fewest} is "
            f"required: a window needs {fewest} samples or more, and a channel"
        )
    if np.vdot(windows, windows) < LARGEST**2 / 2:  # which clears whole, sane windows in one pass
        return windows
    absurd = np.abs(windows) > LARGEST
    return np.where(absurd, np.float32(np.nan), windows) if absurd.any() else windows


def column(name: str, values: ArrayLike, count: int) -> NDArray[Any]:
    array = np.asarray(values)
    if array.shape != (count,):
        raise ValueError(f"{name} has shape {array.shape}: pass one value for each of the {count} windows")
    return array


def as_weights(name: str, values: ArrayLike | None, count: int) -> Floats:
    weights = column(name, np.ones(count) if values is None else values, count).astype(np.float32)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"{name} must be finite and not negative")
    return weights


def as_training_set(
    windows: Floats, y: ArrayLike, sample_weight: ArrayLike | None, groups: ArrayLike | None
) -> TrainingSet:
    count = len(windows)
    if y is None:
        raise ValueError("This requires y to be passed, but the target y is None: give -1 for no label")
    y = np.asarray(y)
    given = column("y", column_or_1d(y, warn=True) if y.shape == (count, 1) else y, count).tolist()
    weights = as_weights("sample_weight", sample_weight, count)
    if count and not weights.any():
        raise ValueError("Every sample_weight is zero: give the labelled windows more")
    unlabelled = np.array([label in (-1, "-1") for label in given], bool)
    positions = np.flatnonzero(~unlabelled & (weights > 0))
    labels = [given[position] for position in positions]
    whole = all(isinstance(label, Real) and float(label).is_integer() for label in labels)
    if not (whole or all(isinstance(label, str) for label in labels)):
        raise ValueError(
            "Unknown label type: y must hold only integers or only strings, with -1 for no label"
        )
    ids = np.arange(count) if groups is None else column("groups", groups, count).astype(str)
    group_codes = np.unique(ids[positions], return_inverse=True)[1]
    return TrainingSet(
        windows[positions], np.array(labels), weights[positions], group_codes, positions, windows[unlabelled]
    )
