"""The site model's scores for sliding windows, worked out in batches for the hops that ask for them.

A calm source asks for one window in each window's length, so that every sample is scored once.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from gridcls.config.roles import Kind
from gridcls.model.version import ModelVersion
from gridcls.signals.samples import NORMAL, Floats
from gridcls.stream.detect.model_trigger import WindowScore
from gridcls.stream.detect.parameters import Parameters
from gridcls.stream.detect.segment import Segment
from gridcls.stream.detect.source import Hop

_Place = tuple[int, int]  # a segment's identity, and the slot at which a window of it ends


@dataclass
class Scores:
    """How the model behaved on sliding windows, for the metrics."""

    confidence: list[float] = field(default_factory=list)
    expert_weight: Counter[str] = field(default_factory=Counter)


class WindowScores:
    """Those of one call of the engine."""

    def __init__(self, models: Mapping[Kind, ModelVersion], totals: Scores) -> None:
        self._models, self._totals = models, totals
        # A model that has never been shown what is normal cannot say that a window is not.
        self._watching = {kind for kind, model in models.items() if NORMAL in model.classifier.classes_}
        self._scores: dict[_Place, WindowScore] = {}
        self._wanted: dict[Parameters, dict[_Place, Segment]] = {}

    def watches(self, params: Parameters) -> bool:
        return params.device.kind in self._watching and params.common_form.is_faithful

    def get(self, hop: Hop, hops_back: int) -> WindowScore | None:
        """Of the window that ended so many hops before this one. None until after the next `score`."""
        place = id(hop.segment), hop.end - hops_back * hop.params.hop
        if (score := self._scores.get(place)) is None:
            self._wanted.setdefault(hop.params, {})[place] = hop.segment
        return score

    def score(self, hops: Iterable[Hop]) -> None:
        """Scores the windows that were asked for, and those of these hops."""
        for hop in hops:
            params = hop.params
            if hop.whole and params.device.kind in self._models and params.common_form.is_faithful:
                self.get(hop, 0)
        wanted, self._wanted = self._wanted, {}
        for params, segments in wanted.items():
            places = list(segments)
            for first in range(0, len(places), params.batch):
                batch = places[first : first + params.batch]
                windows = np.array([segments[at].cut(at[1] - params.window, at[1]) for at in batch])
                self._scores.update(
                    zip(batch, self._assess(params.common_form(windows), params), strict=False)
                )

    def _assess(self, windows: Floats, params: Parameters) -> list[WindowScore]:
        classifier = self._models[params.device.kind].classifier
        assessment = classifier.assess(windows)
        confidence = assessment.proba.max(axis=1)
        self._totals.confidence += confidence.tolist()
        weights = assessment.expert_weights.sum(axis=0).tolist()
        self._totals.expert_weight.update(dict(zip(classifier.expert_names, weights, strict=True)))
        if not self.watches(params):
            return []
        abnormal = 1 - assessment.proba[:, list(classifier.classes_).index(NORMAL)]
        sure = (confidence >= params.settings.events.open_confidence) & (abnormal > 0.5) & ~assessment.unknown
        return list(map(WindowScore, abnormal.tolist(), sure.tolist(), assessment.novelty.tolist()))
