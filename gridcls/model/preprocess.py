"""From raw windows to what the experts see. Training and serving both come through here."""

from dataclasses import dataclass, replace

import numpy as np

from gridcls.model import augment
from gridcls.model.recipe import Recipe
from gridcls.model.views import Kernels, Scaler, pooled, quantiles
from gridcls.signals.features import physical_tracks
from gridcls.signals.features.phases import hold
from gridcls.signals.samples import Floats, Ints
from gridcls.signals.signal import Signal

# Windows go through in pieces of about this many values, which stay in the processor's cache.
PIECE_VALUES = 2**18
MAX_RAW_STEPS = 2048


@dataclass(frozen=True)
class Views:
    steps: Floats  # (N, F, L) for the encoder
    kernels: Floats  # (N, P)
    quantiles: Floats  # (N, P)

    def __getitem__(self, rows: Ints | slice) -> "Views":
        return Views(self.steps[rows], self.kernels[rows], self.quantiles[rows])


@dataclass(frozen=True)
class Preprocessor:
    signal: Signal | None
    recipe: Recipe
    centre: Floats  # (F, 1) of each track, over all training windows: a window's own level is kept
    spread: Floats  # (F, 1)
    kernels: Kernels | None = None
    kernel_scaler: Scaler | None = None
    quantile_scaler: Scaler | None = None

    @staticmethod
    def draw(
        windows: Floats, signal: Signal | None, recipe: Recipe, rng: np.random.Generator
    ) -> "Preprocessor":
        """The part that fine-tuning keeps: the scale of the tracks, and the random kernels."""
        sample = windows[rng.permutation(len(windows))[:256]]
        tracks = _tracks(sample, signal, recipe).astype(np.float64)
        seen = np.maximum((~np.isnan(tracks)).sum((0, 2)), 1)[:, None]
        centre = np.nansum(tracks, (0, 2))[:, None] / seen
        spread = np.sqrt(np.nansum((tracks - centre) ** 2, (0, 2))[:, None] / seen)
        floor = 0.05 if _is_physical(signal, recipe) else 1e-6 * np.abs(centre)
        spread = np.where(spread + floor > 0, spread + floor, 1)
        plain = Preprocessor(signal, recipe, centre.astype(np.float32), spread.astype(np.float32))
        if "kernels" not in recipe.experts:
            return plain
        steps = pooled(plain._standard(sample), recipe.steps)
        slopes = not _is_physical(signal, recipe)
        return replace(plain, kernels=Kernels.draw(steps, recipe.kernel_count, slopes, rng))

    def scaled_to(self, windows: Floats) -> tuple["Preprocessor", Views]:
        """Standardises the views on these windows, and returns their views too."""
        raw = replace(self, kernel_scaler=None, quantile_scaler=None)(windows)
        kernel_scaler = Scaler.fit(raw.kernels) if self.kernels else None
        fitted = replace(self, kernel_scaler=kernel_scaler, quantile_scaler=Scaler.fit(raw.quantiles))
        return fitted, fitted._scaled(raw)

    def __call__(self, windows: Floats) -> Views:
        parts = [self._views(piece) for piece in pieces(windows)]
        if len(parts) == 1:
            return parts[0]
        return Views(*(np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])))

    def augmented(self, windows: Floats, strong: bool, seed: int, shared: bool = False) -> Floats:
        if self.recipe.augmentation == "keeping":
            return augment.keeping(windows, self.signal, strong, seed, shared)
        spread = np.zeros(1, np.float32) if _is_physical(self.signal, self.recipe) else self.spread[:, 0]
        return augment.papers(windows, spread, strong, seed, shared)

    def _standard(self, windows: Floats) -> Floats:
        tracks = _tracks(windows, self.signal, self.recipe)
        tracks -= self.centre
        tracks *= 1 / self.spread
        if not _is_physical(self.signal, self.recipe):
            tracks = np.nan_to_num(tracks).clip(-1e4, 1e4)
        return tracks

    def _views(self, windows: Floats) -> Views:
        recipe, tracks = self.recipe, self._standard(windows)
        steps = pooled(tracks, recipe.steps)
        derived = not _is_physical(self.signal, recipe)
        return self._scaled(
            Views(
                steps,
                self.kernels(steps) if self.kernels else np.zeros((len(windows), 0), np.float32),
                quantiles(tracks, recipe.quantile_depth, recipe.quantile_count, derived),
            )
        )

    def _scaled(self, raw: Views) -> Views:
        return Views(
            raw.steps,
            self.kernel_scaler(raw.kernels) if self.kernel_scaler else raw.kernels,
            self.quantile_scaler(raw.quantiles) if self.quantile_scaler else raw.quantiles,
        )


def pieces(windows: Floats) -> list[Floats]:
    size = min(max(PIECE_VALUES // (windows.shape[1] * windows.shape[2]), 1), 128)
    return [windows[first : first + size] for first in range(0, len(windows), size)]


def _is_physical(signal: Signal | None, recipe: Recipe) -> bool:
    return recipe.physical and signal is not None and signal.kind != "generic"


def _tracks(windows: Floats, signal: Signal | None, recipe: Recipe) -> Floats:
    if signal and _is_physical(signal, recipe):
        return physical_tracks(windows, signal)
    return pooled(hold(np.array(windows.transpose(0, 2, 1), order="C")), MAX_RAW_STEPS)
