"""Folders of `.npz` files with stored splits.

A file has `X` (N, T, C), `y`, and masks (runs, N): `test`, `pool` and any number of `labelled_*`. A waveform
set adds `channels`, `sample_rate_hz`, `nominal_frequency_hz` and `group`. Where there is `labelled_5`,
one label of each class is drawn from it as the setting `1`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gridcls.signals.signal import Signal


@dataclass(frozen=True)
class Task:
    """All that a method may see of one run. It holds no test label."""

    signal: Signal | None
    X: np.ndarray
    y: np.ndarray  # -1 where unlabelled
    groups: np.ndarray | None
    seed: int

    def labelled(self) -> "Task":
        rows = self.y != -1
        groups = None if self.groups is None else self.groups[rows]
        return Task(self.signal, self.X[rows], self.y[rows], groups, self.seed)


class Dataset:
    def __init__(self, path: Path) -> None:
        self.name = path.stem
        with np.load(path) as stored:
            self._arrays = arrays = dict(stored)
        self.X = arrays["X"].astype(np.float32)
        self.y = np.unique(arrays["y"], return_inverse=True)[1]
        self.classes = arrays.get("class_names", np.unique(arrays["y"])).tolist()
        self.runs = len(arrays["test"])
        if "labelled_5" in arrays:
            arrays["labelled_1"] = _one_of_each(arrays["labelled_5"], self.y)
        self.settings = [key.removeprefix("labelled_") for key in arrays if key.startswith("labelled_")]
        self.signal = None
        if "channels" in arrays:
            channels = arrays["channels"].tolist()
            kind = "phasor" if any(name.endswith("_mag") for name in channels) else "waveform"
            self.signal = Signal(kind, arrays["sample_rate_hz"], arrays["nominal_frequency_hz"], channels)

    def task(self, setting: str, run: int) -> Task:
        pool, groups = self._arrays["pool"][run], self._arrays.get("group")
        y = np.where(self._arrays[f"labelled_{setting}"][run], self.y, -1)
        return Task(self.signal, self.X[pool], y[pool], None if groups is None else groups[pool], run)

    def test(self, run: int) -> tuple[np.ndarray, np.ndarray]:
        rows = self._arrays["test"][run]
        return self.X[rows], self.y[rows]


def _one_of_each(labelled: np.ndarray, y: np.ndarray) -> np.ndarray:
    rng, kept = np.random.default_rng(0), np.zeros_like(labelled)
    for run, code in np.ndindex(len(labelled), y.max() + 1):
        kept[run, rng.choice(np.flatnonzero(labelled[run] & (y == code)))] = True
    return kept


def datasets(folder: Path, names: list[str] | None) -> Iterator[Dataset]:
    paths = [path for path in sorted(folder.glob("*.npz")) if not names or path.stem in names]
    if not paths:
        raise SystemExit(f"{folder} has no .npz file" + (f" named any of {names}" if names else ""))
    return map(Dataset, paths)
