"""The solved experts together, and the evidence on them from labels that they were not fitted on.

Shapes: M labelled windows, S solved experts, K classes.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gridcls.model.experts import Forest, Neighbours, Ridge
from gridcls.model.preprocess import Views
from gridcls.model.recipe import Recipe
from gridcls.signals.samples import Floats, Ints

FOLDS = 5
FEWEST_FOR_EVIDENCE = 3  # labels in the median class


@dataclass(frozen=True)
class SolvedExperts:
    names: tuple[str, ...]
    class_count: int
    kernels: Ridge | None
    neighbours: Neighbours | None
    forest: Forest | None

    @staticmethod
    def fit(
        views: Views, codes: Ints, weights: Floats, names: tuple[str, ...], trees: int, seed: int
    ) -> "SolvedExperts":
        count = int(codes.max()) + 1
        taught = codes, balanced(codes, weights), count
        return SolvedExperts(
            names,
            count,
            Ridge.fit(views.kernels, *taught, penalty=0.05) if "kernels" in names else None,
            Neighbours.fit(views.quantiles, *taught, seed) if "neighbours" in names else None,
            Forest.fit(views.quantiles, *taught, trees, seed) if "forest" in names else None,
        )

    def __call__(self, views: Views) -> Floats:
        """Class scores (N, S, K)."""
        scores = np.empty((len(views.steps), len(self.names), self.class_count), np.float32)
        # `names` is saved, so it must not be taken for the names of attributes.
        experts = {"kernels": self.kernels, "neighbours": self.neighbours, "forest": self.forest}
        for index, name in enumerate(self.names):
            if (expert := experts[name]) is None:
                raise ValueError(f"it lacks its {name} expert")
            scores[:, index] = expert(views.kernels if name == "kernels" else views.quantiles)
        return scores


def balanced(codes: Ints, weights: Floats) -> Floats:
    """Gives every class the same total weight, and keeps the proportions within it."""
    totals = np.bincount(codes, weights)
    return (weights / totals[codes] * np.median(np.bincount(codes))).astype(np.float32)


def folds(codes: Ints, groups: Ints, rng: np.random.Generator) -> Ints:
    """A fold for each label, with no group split; -1 where holding it out would leave a class unseen."""
    first = np.unique(groups, return_index=True)[1]
    order = np.lexsort((rng.random(len(first)), codes[first]))
    fold: Ints = (np.argsort(order) % FOLDS)[groups]
    for code in np.unique(codes):
        if len(np.unique(fold[codes == code])) == 1:
            fold[np.isin(groups, groups[codes == code])] = -1
    return fold


def held_out_scores(
    views: Views, codes: Ints, weights: Floats, fold: Ints, recipe: Recipe, seed: int
) -> Floats:
    """(M, S, K) for each label, from experts fitted without its fold. NaN where the fold is -1."""
    scores = np.full((len(codes), len(recipe.solved), codes.max() + 1), np.nan, np.float32)
    trees = max(1, recipe.trees // 4)
    for number in np.unique(fold[fold >= 0]):
        kept, left = np.flatnonzero(fold != number), np.flatnonzero(fold == number)
        solved_experts = SolvedExperts.fit(
            views[kept], codes[kept], weights[kept], recipe.solved, trees, seed + int(number)
        )
        scores[left] = solved_experts(views[left])
    return scores


def gate_prior(
    scores: Floats, codes: Ints, weights: Floats, held: NDArray[np.bool_], recipe: Recipe
) -> Floats:
    """(E,) The recipe's shares, moved toward the solved experts that did best on held-out labels."""
    solved = np.array([recipe.shares[name] for name in recipe.solved])
    if len(solved) and held.any() and np.median(np.bincount(codes)) >= FEWEST_FOR_EVIDENCE:
        share = balanced(codes, weights)[held]
        share /= share.sum()
        centre = 1 / scores.shape[2]
        given, wanted = scores[held] - centre, np.eye(scores.shape[2])[codes[held], None] - centre
        # An expert that is right but timid loses nothing: each is first stretched to fit best.
        stretch = (share @ (given * wanted).sum(2)).clip(0) / (share @ (given**2).sum(2) + 1e-9)
        error = share @ ((stretch[:, None] * given - wanted) ** 2).sum(2) + 0.01
        # Trust in a difference grows as its standard error shrinks; the cap keeps the mixture a mixture.
        trust = min(0.35 / float(np.linalg.norm(share)), 6.0)
        moved = solved * (error / error.min()) ** -trust
        solved = moved * solved.sum() / moved.sum()
    learned = [recipe.shares["encoder"] / recipe.learned for _ in range(recipe.learned)]
    prior = np.r_[learned, solved].clip(1e-3)
    return np.asarray(prior / prior.sum(), np.float32)
