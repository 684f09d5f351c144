"""What learning does with one kind's events and quiet windows as they come: the pool, and drift."""

import heapq
import logging
import time
from collections import deque

import numpy as np

from gridcls.labeling.learning.drift import ModelWatch, SourceWatch
from gridcls.labeling.learning.pool import admit
from gridcls.model.version import ModelVersion
from gridcls.records import Finding, QuietWindow
from gridcls.signals.samples import SECOND
from gridcls.signals.signal import Signal
from gridcls.store import versions
from gridcls.store.database import Store

log = logging.getLogger(__name__)

# Quiet windows are plentiful and alike, so the model is shown only this many, this often in event time.
DRAW_SIZE, DRAW_GAP_NS = 8, 60 * SECOND
MAX_EVENTS = 256  # offered to the pool in one call


class Observer:
    def __init__(self, store: Store) -> None:
        self._store, self._settings = store, store.settings.learning
        self._waiting: list[QuietWindow] = []
        self._drawn_ns = 0
        self._sources = SourceWatch(Signal.of(store.settings), self._settings.drift)
        self._model = ModelWatch(self._settings.drift)
        self._watched = self._trained = ""  # the version last seen, and the one that made its weights
        self._incidents: deque[str] = deque(maxlen=64)

    def observe(
        self, findings: list[Finding], samples: list[QuietWindow], model: ModelVersion | None
    ) -> None:
        quiet = [sample for sample in samples if sample.kind == "quiet"]
        drawn = self._draw(quiet)
        if self._settings.drift.enabled:
            self._watch(findings, quiet, drawn, model)
        if model and self._settings.enabled:
            admit(self._store, model, findings[-MAX_EVENTS:], drawn)

    def _draw(self, quiet: list[QuietWindow]) -> list[QuietWindow]:
        """Now and then, a few of the quiet windows since the last time. Ids are hashes, so it is fair."""
        self._waiting = heapq.nsmallest(DRAW_SIZE, self._waiting + quiet, key=lambda sample: sample.id)
        if not quiet or abs(quiet[-1].end_ns - self._drawn_ns) < DRAW_GAP_NS:
            return []
        drawn, self._waiting, self._drawn_ns = self._waiting, [], quiet[-1].end_ns
        return drawn

    def _watch(
        self,
        findings: list[Finding],
        quiet: list[QuietWindow],
        drawn: list[QuietWindow],
        model: ModelVersion | None,
    ) -> None:
        # Levels are followed before there is a model too, so that those it was trained on are known.
        found = [self._sources.update(sample) for sample in quiet]
        if model is None:
            return
        watch = self._watch_of(model)
        # One event of an incident: the others would tell ADWIN the same thing again.
        for event in (finding.event for finding in findings):
            if (
                event.guess
                and event.model == model.id
                and (event.incident or event.id) not in self._incidents
            ):
                self._incidents.append(event.incident or event.id)
                found.append(watch.event(event.guess))
        if drawn:
            found.append(watch.quiet(model.classifier.assess(np.stack([sample.window for sample in drawn]))))
        if (what := next(filter(None, found), None)) and self._store.fact("drift") is None:
            self._store.set_fact("drift", {"since_at": time.time_ns(), "what": what})
            log.warning("Drift: %r. Label some new events with `gridcls label`.", what)

    def _watch_of(self, model: ModelVersion) -> ModelWatch:
        """A new one for new weights, whose embeddings cannot be compared with the old ones'."""
        if model.id != self._watched:
            trained = versions.trained_id(self._store, model.id)
            if trained != self._trained:
                self._model = ModelWatch(self._settings.drift)
            self._watched, self._trained = model.id, trained
        return self._model
