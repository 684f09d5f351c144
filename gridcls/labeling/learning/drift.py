"""Notices that the data no longer looks as it did. Both watches return words, and change nothing.

They must be given windows that do not overlap, or ADWIN takes one wobble for many.
"""

import cmath
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from gridcls.config.learning import Drift
from gridcls.labeling.learning import operating_point
from gridcls.labeling.learning.shift_detector import ShiftDetector
from gridcls.model.assessment import Assessment
from gridcls.records import Guess, QuietWindow
from gridcls.signals.samples import SECOND, Floats
from gridcls.signals.signal import Signal

MAX_SOURCES = 256
SILENT_NS = 3600 * SECOND  # then a source gives up its place
GENERIC_DEVIATIONS, GENERIC_RATIO = 2.0, 2.0
NOVELTY_CHANGE = 0.25
EMBEDDING_RATIO = 2.0
REFERENCE_WINDOWS = 60


@dataclass
class _SourceLevels:
    last_ns: int = 0
    first: dict[str, complex] = field(default_factory=dict)  # what later readings are scaled by
    detectors: dict[str, ShiftDetector] = field(default_factory=dict)


class SourceWatch:
    """Lasting steps in each source's operating point, to a level that it has not held before."""

    def __init__(self, signal: Signal, settings: Drift) -> None:
        self._signal, self._settings = signal, settings
        self._sources: dict[str, _SourceLevels] = {}  # the one heard longest ago first

    def update(self, sample: QuietWindow) -> str | None:
        source = self._sources.pop(sample.source, None) or self._place(sample.end_ns)
        if source is None:
            return None
        self._sources[sample.source] = source
        source.last_ns = sample.end_ns
        found = None
        for name, value, least in self._readings(sample.window, source.first):
            if name not in source.detectors:
                source.detectors[name] = ShiftDetector(least, self._settings.delta, recent=10, follows=True)
            if beyond := source.detectors[name].update(value):
                found = found or f"the {name} at {sample.source} has {'risen' if beyond > 0 else 'fallen'}"
        return found and f"{found} to a level not seen before"

    def _place(self, now_ns: int) -> _SourceLevels | None:
        if len(self._sources) >= MAX_SOURCES:
            name, stalest = next(iter(self._sources.items()))
            if now_ns - stalest.last_ns < SILENT_NS:
                return None
            del self._sources[name]
        return _SourceLevels()

    def _readings(self, window: Floats, first: dict[str, complex]) -> Iterator[tuple[str, float, float]]:
        """Each quantity's name, its value free of units, and the least change that counts."""
        if self._signal.kind == "generic":
            for name, (mean, deviation) in operating_point.spreads(window, self._signal).items():
                unit = first.setdefault(name, deviation).real
                yield f"mean of {name}", mean / unit, GENERIC_DEVIATIONS
                yield f"spread of {name}", math.log(deviation / unit), math.log(GENERIC_RATIO)
            return
        least = {
            "voltage": math.log1p(self._settings.voltage_change),
            "current": math.log1p(self._settings.current_change),
            "power angle": math.radians(self._settings.angle_change_deg),
        }
        for name, value in operating_point.operating_point(window, self._signal).items():
            change = cmath.log(value / first.setdefault(name, value))
            yield name, change.imag if name == "power angle" else change.real, least[name]


class ModelWatch:
    """How one trained model takes the data, against how it took it at first. Slow change shows here."""

    def __init__(self, settings: Drift) -> None:
        def detector(least: float) -> ShiftDetector:
            return ShiftDetector(least, settings.delta, recent=30, follows=False)

        self._confidence = {
            kind: detector(settings.confidence_change) for kind in ("events", "quiet windows")
        }
        self._novelty = {kind: detector(NOVELTY_CHANGE) for kind in self._confidence}
        self._distance = detector(math.log(EMBEDDING_RATIO))
        self._reference: list[Floats] = []

    def event(self, guess: Guess) -> str | None:
        return self._follow("events", max(guess.proba.values()), guess.novelty)

    def quiet(self, assessment: Assessment) -> str | None:
        found = None
        for proba, novelty, embedding in zip(
            assessment.proba, assessment.novelty, assessment.embedding, strict=True
        ):
            found = self._follow("quiet windows", float(proba.max()), float(novelty)) or found
            if len(self._reference) < REFERENCE_WINDOWS:
                self._reference += [embedding] if np.isfinite(embedding).all() else []
                continue
            distance = float(np.linalg.norm(embedding - np.mean(self._reference, axis=0)))
            if self._distance.update(math.log(distance + 1e-9)) > 0:
                found = "the embeddings of quiet windows have moved from where they lay"
        return found

    def _follow(self, kind: str, confidence: float, novelty: float) -> str | None:
        less_sure = self._confidence[kind].update(confidence) < 0
        # Capped, so that one wild window cannot carry a mean.
        further = self._novelty[kind].update(min(novelty, 2.0)) > 0
        if less_sure:
            return f"the model has become less sure of {kind}"
        return f"the embeddings of {kind} lie further from the prototypes than they did" if further else None
