"""The classifier, with scikit-learn's conventions."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gridcls.model import model_file
from gridcls.model.assessment import Assessment
from gridcls.model.base.inputs import can_read
from gridcls.model.experts import distances
from gridcls.model.fit_inputs import FitInputs
from gridcls.model.fitting import Fit
from gridcls.model.mixture import Mixture
from gridcls.model.paper_fit import fit_paper
from gridcls.model.paper_model import PaperModel
from gridcls.model.preprocess import pieces
from gridcls.model.prototypes import moved_by_pool
from gridcls.model.recipe import Recipe, recipe_for
from gridcls.model.rehearsal import RehearsalSet
from gridcls.model.site.site_fit import fit_site
from gridcls.model.site.site_model import SiteModel
from gridcls.model.validation import TrainingSet, as_training_set, as_weights, as_windows, column
from gridcls.signals.samples import Floats, Ints
from gridcls.signals.signal import Signal

Progress = Callable[[float], None]
Model = SiteModel | Mixture | PaperModel


@dataclass(frozen=True)
class Fitted:
    mixture: Model
    memory: RehearsalSet
    examples: Floats  # (M, D) embeddings of the labelled windows
    positions: Ints  # (M,) where they were in X


class ExTPACLClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Classifies windows (N, T, C) from a few labels and any number of unlabelled windows.

    Windows are in raw units, with NaN for a missing sample. `signal` says what their channels mean; None is
    a generic series. `preset` is "default", "scratch", "paper" or a `Recipe`. For a grid signal the default
    starts from the base model, and "scratch" does not.
    """

    classes_: NDArray[Any]
    fitted_: Fitted

    def __init__(
        self,
        signal: Signal | None = None,
        preset: str | Recipe = "default",
        random_state: int | None = None,
        device: str = "cpu",
    ) -> None:
        self.signal = signal
        self.preset = preset
        self.random_state = random_state
        self.device = device

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """-1 in `y` is unlabelled. Classes count alike, so `sample_weight` acts within each class.

        Windows of one group are held out together. `progress` is called with fractions up to 1.
        """
        if not isinstance(self.signal, Signal | None):
            raise ValueError(f"signal is {self.signal!r}: pass a gridcls.Signal, or None")
        training_set = as_training_set(as_windows(X, self.signal), y, sample_weight, groups)
        return self._learn(training_set, self._recipe(training_set), None, progress)

    def fine_tune(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """A new classifier that starts from this one. It may gain classes, and keeps those that `y` lacks."""
        training_set = as_training_set(self._windows(X), y, sample_weight, groups)
        training_set = self.fitted_.memory.added_to(training_set, self.classes_)
        parent, recipe = self.fitted_.mixture, self._recipe(training_set)
        if recipe.pretrained or isinstance(parent, SiteModel):
            # The base network's weights never change, so the parent has only its windows to hand on.
            return copy.copy(self)._learn(training_set, recipe, None, progress)
        return copy.copy(self)._learn(training_set, parent.preprocessor.recipe, parent, progress)

    def _recipe(self, training_set: TrainingSet) -> Recipe:
        recipe = recipe_for(self.preset, self.signal)
        readable = self.signal and can_read(self.signal, training_set.windows.shape[1])
        return recipe_for("scratch", self.signal) if recipe.pretrained and not readable else recipe

    def _learn(
        self,
        training_set: TrainingSet,
        recipe: Recipe,
        parent: Mixture | PaperModel | None,
        progress: Progress | None,
    ) -> Self:
        classes, codes = np.unique(training_set.labels, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"y has labels of {len(classes)} class(es): label windows of at least 2 classes")
        device = torch_device(self.device)
        seed = int(check_random_state(self.random_state).randint(2**30))
        progress = progress or (lambda _: None)
        mixture: Model
        if recipe.pretrained and self.signal:
            mixture, examples = fit_site(training_set, codes, self.signal, recipe, seed, progress)
        else:
            inherited = parent.preprocessor if parent else None
            inputs = FitInputs(training_set, codes, self.signal, recipe, seed, inherited)
            mixture, examples = _fit(inputs, parent, device, progress)
        given = training_set.positions >= 0
        self.classes_ = classes
        self.fitted_ = Fitted(
            mixture, RehearsalSet.of(training_set, codes), examples[given], training_set.positions[given]
        )
        return self

    def assess(self, X: ArrayLike) -> Assessment:
        windows = self._windows(X)
        mixture = self.fitted_.mixture
        # With no window, one that is remembered gives the shapes.
        parts = [
            vars(mixture.assess(piece)) for piece in pieces(windows) or [self.fitted_.memory.windows[:1]]
        ]
        return Assessment(
            *(np.concatenate([part[name] for part in parts])[: len(windows)] for name in parts[0])
        )

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        return self.assess(X).proba

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Always one of `classes_`; `assess` says which windows are unknown."""
        codes = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[codes])

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy on the labelled windows. Those with -1 are left out."""
        known = as_training_set(self._windows(X), y, sample_weight, None)
        if not len(known.labels):
            raise ValueError("y has no labelled window to score")
        return float(super().score(known.windows, known.labels, known.weights))

    def save(self, path: str | Path) -> None:
        """As one file with a checksum, and no pickle. It holds a few of the labelled windows."""
        from gridcls.model.saved import to_bytes  # which imports this module

        check_is_fitted(self)
        Path(path).write_bytes(model_file.ModelFile(to_bytes(self)).to_bytes())

    @staticmethod
    def load(path: str | Path, device: str = "cpu") -> "ExTPACLClassifier":
        """From `save` or `gridcls model export`. Raises ValueError for any other file, or a damaged one."""
        return model_file.read(Path(path), device)[1]

    def nearest(self, X: ArrayLike, k: int = 3) -> Ints:
        """(N, k) positions, in the X of the last fit, of the closest labelled windows, or of all."""
        if k < 1:
            raise ValueError(f"k is {k}: ask for 1 or more")
        apart = distances(self.assess(X).embedding, self.fitted_.examples)
        return np.asarray(self.fitted_.positions[apart.argsort(1, kind="stable")[:, :k]])

    def agrees(self, X: ArrayLike, seed: int = 0) -> NDArray[np.bool_]:
        """Whether a weak and a strong copy of each window get the same class."""
        windows = self._windows(X)
        preprocessor = self.fitted_.mixture.preprocessor
        weak, strong = (
            self.predict(preprocessor.augmented(windows, strong, seed, shared=True))
            for strong in (False, True)
        )
        return np.asarray(weak == strong)

    def with_pool(self, X: ArrayLike, y: ArrayLike, weights: ArrayLike, max_shift: float = 0.5) -> Self:
        """A new classifier whose prototypes are the anchors, moved toward these pseudo-labelled windows.

        Each moves by at most `max_shift` of the distance to the nearest other anchor.
        """
        windows = self._windows(X)
        labels, classes = column("y", y, len(windows)).tolist(), self.classes_.tolist()
        if strange := set(labels) - set(classes):
            raise ValueError(f"y has {sorted(map(str, strange))}, but the classes are {classes}")
        if not max_shift >= 0:
            raise ValueError(f"max_shift is {max_shift}: pass 0 or more")
        codes = np.array([classes.index(label) for label in labels], np.int64)
        trust = as_weights("weights", weights, len(windows))
        mixture, moved = self.fitted_.mixture, copy.copy(self)
        embedding = self.assess(windows).embedding
        centres = moved_by_pool(mixture.anchors, mixture.width, embedding, codes, trust, max_shift)
        moved.fitted_ = replace(self.fitted_, mixture=replace(mixture, prototypes=centres))
        return moved

    @property
    def expert_names(self) -> tuple[str, ...]:
        fitted = hasattr(self, "fitted_")
        return (
            self.fitted_.mixture.preprocessor.recipe if fitted else recipe_for(self.preset, self.signal)
        ).expert_names

    @property
    def n_features_in_(self) -> int:
        """The samples in a window: scikit-learn counts the second axis."""
        return int(self.fitted_.memory.windows.shape[1])

    @property
    def anchors_(self) -> Floats:
        return self.fitted_.mixture.anchors

    @property
    def prototypes_(self) -> Floats:
        return self.fitted_.mixture.prototypes

    def _windows(self, X: ArrayLike) -> Floats:
        if not hasattr(self, "fitted_"):
            check_is_fitted(self)
        return as_windows(X, self.signal, self.fitted_.memory.windows.shape[1:])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags


def _fit(
    inputs: FitInputs, parent: Mixture | PaperModel | None, device: torch.device, progress: Progress
) -> tuple[Model, Floats]:
    if inputs.recipe.expert_width:
        return fit_paper(inputs, parent if isinstance(parent, PaperModel) else None, device, progress)
    return Fit(inputs, parent if isinstance(parent, Mixture) else None).run(device, progress)


def torch_device(name: str) -> torch.device:
    if str(name).partition(":")[0] not in ("cpu", "cuda"):
        raise ValueError(f"device is {name!r}: use 'cpu' or 'cuda'")
    device = torch.device(name)
    if device.type == "cuda" and not torch.cuda.is_available():
        raise ValueError(f"device is {name!r}, but torch finds no GPU: use 'cpu'")
    return device
