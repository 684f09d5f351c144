"""Scores a model's answers against labels.

An incident counts once for each class that it was given, however many sources saw it: its windows are
one piece of evidence, and share that one count.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gridcls.signals.samples import NORMAL
from gridcls.store.labels import Example

DRAWS = 5000


@dataclass(frozen=True)
class JudgedIncident:
    """One labelled incident, and the share of its windows that got each answer."""

    name: str
    answers: dict[str, float]  # `normal` stands for silence: the model gave no class

    @property
    def right(self) -> float:
        return self.answers.get(self.name, 0.0)


def cases(examples: Sequence[Example], answers: Sequence[str | None]) -> list[JudgedIncident]:
    given: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for example, answer in zip(examples, answers, strict=True):
        given[example.group, example.name][answer or NORMAL] += 1
    return [
        JudgedIncident(name, {answer: count / counts.total() for answer, count in counts.items()})
        for (_, name), counts in sorted(given.items())
    ]


def incidents_by_class(examples: Sequence[Example]) -> Counter[str]:
    return Counter(name for name, _ in sorted({(example.name, example.group) for example in examples}))


def right(scored: Sequence[JudgedIncident]) -> float:
    return sum(case.right for case in scored)


def mean_recall(scored: Sequence[JudgedIncident]) -> float:
    by_class = defaultdict(list)
    for case in scored:
        by_class[case.name].append(case.right)
    return float(np.mean([np.mean(rights) for rights in by_class.values()]))


def recall_error(first: Sequence[JudgedIncident], second: Sequence[JudgedIncident]) -> float:
    """The standard error of the difference in mean recall, between two models' answers to the same."""
    by_class = defaultdict(list)
    for one, other in zip(first, second, strict=True):
        by_class[one.name].append(one.right - other.right)
    return math.sqrt(sum(float(np.var(gaps)) / len(gaps) for gaps in by_class.values())) / len(by_class)


def confusion(scored: Sequence[JudgedIncident]) -> dict[str, dict[str, float]]:
    """Incidents by label, then by answer."""
    table: dict[str, dict[str, float]] = {}
    for case in scored:
        row = table.setdefault(case.name, {})
        for answer, share in case.answers.items():
            row[answer] = row.get(answer, 0.0) + share
    return table


def chance(scored: Sequence[JudgedIncident], labelled: Counter[str]) -> float:
    """How often these answers would be as right, were the site's labels dealt out at random.

    A model that always gives the commonest class, or always keeps silent, therefore proves nothing.
    """
    names = sorted(labelled)
    shares = np.array([[case.answers.get(name, 0.0) for name in names] for case in scored])
    deck = np.repeat(np.arange(len(names), dtype=np.int16), [labelled[name] for name in names])
    dealt = np.random.default_rng(0).permuted(np.tile(deck, (DRAWS, 1)), axis=1)[:, : len(scored)]
    by_luck = shares[np.arange(len(scored)), dealt].sum(1)
    return float(((by_luck >= right(scored) - 1e-9).sum() + 1) / (DRAWS + 1))


def interval(hits: float, total: float) -> tuple[float, float]:
    """Wilson's 95 % interval for a share.

    >>> [round(end, 2) for end in interval(10, 10)]
    [0.72, 1.0]
    """
    z = 1.96
    centre = hits + z * z / 2
    reach = z * math.sqrt(max(0.0, hits * (total - hits)) / total + z * z / 4)
    return max(0.0, (centre - reach) / (total + z * z)), min(1.0, (centre + reach) / (total + z * z))
