"""A state folder fed by the simulator, for measuring and testing how it learns.

Events are cut at their true onsets, so that the detectors play no part in what is measured.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats
from sklearn.metrics import f1_score

from gridcls.config.load import validate
from gridcls.model.version import ModelVersion
from gridcls.records import Capture, Event, Finding, Guess, QuietWindow
from gridcls.signals.samples import SECOND, stable_id
from gridcls.signals.simulator.fleet import Fleet, default_signal
from gridcls.signals.simulator.scene import FADE_S, HOLD_S
from gridcls.signals.windows import anchored
from gridcls.store import captures, events, labels, quiet_windows
from gridcls.store.database import Store

SIGNAL = default_signal()
QUIET_EVERY_S = 30
SETTLING_NS = round((HOLD_S + FADE_S) * SECOND)


def settings_values(folder: Path, **learning: Any) -> dict[str, Any]:
    signal = {"kind": SIGNAL.kind, "sample_rate_hz": SIGNAL.sample_rate_hz, "channels": list(SIGNAL.channels)}
    return {"signal": signal, "store": {"path": str(folder)}, "learning": learning}


def open_store(folder: Path, **learning: Any) -> Store:
    return Store(validate(settings_values(folder, **learning)))


class Site:
    def __init__(self, store: Store, fleet: Fleet) -> None:
        self.store, self.fleet = store, fleet
        self.truth: dict[str, str] = {}  # by event id

    def record(self, duration_s: float) -> tuple[list[Finding], list[QuietWindow]]:
        """The next stretch's events and quiet windows. An event that it does not hold whole is left out."""
        length, rate = self.store.settings.window_samples, SIGNAL.sample_rate_hz
        window_ns = round(length / rate * SECOND)
        findings, quiet = [], []
        for block in list(self.fleet.blocks(duration_s, duration_s)):
            source, times = block.source, block.time_ns
            since_ns = times[0] - SETTLING_NS
            spans = [span for span in self.fleet.truth if span.source == source and span.end_ns > since_ns]
            for span in spans:
                if times[0] + window_ns < span.start_ns < times[-1] - window_ns:
                    item = stable_id("e", source, span.start_ns)
                    window = anchored(block.values, int(np.searchsorted(times, span.start_ns)), length)
                    where = source, span.start_ns, span.end_ns
                    event = Event(item, *where, "closed", "unknown", 0.0, "detector", incident=f"i{item}")
                    findings.append(Finding(event, window, Capture(span.start_ns, window)))
                    self.truth[item] = span.label
            for first in range(0, len(times) - length, round(QUIET_EVERY_S * rate)):
                start_ns = int(times[first])
                if not any(
                    span.start_ns - window_ns < start_ns < span.end_ns + SETTLING_NS for span in spans
                ):
                    item, window = stable_id("s", source, start_ns), block.values[first : first + length]
                    quiet.append(
                        QuietWindow(item, source, start_ns, start_ns + window_ns, window.copy(), "quiet")
                    )
        findings.sort(key=lambda finding: finding.event.start_ns)
        return findings, sorted(quiet, key=lambda sample: sample.start_ns)

    def run(
        self, duration_s: float, model: ModelVersion | None = None
    ) -> tuple[list[Finding], list[QuietWindow]]:
        """Records and stores, as the hub does."""
        findings, quiet = self.record(duration_s)
        if model and findings:
            add_guesses(findings, model)
        with self.store.transaction():
            for finding in findings:
                events.put(self.store, finding.event)
                captures.save(self.store, finding.event.id, finding.window, finding.capture)
            quiet_windows.add(self.store, quiet)
        return findings, quiet

    def balanced(self, per_class: int, classes: Sequence[str]) -> list[Finding]:
        """Runs until that many new events of each class are stored, and returns those."""
        chosen: list[Finding] = []
        counts = Counter(dict.fromkeys(classes, 0))
        while min(counts.values()) < per_class:
            for finding in self.run(600)[0]:
                name = self.truth[finding.event.id]
                if counts.get(name, per_class) < per_class:
                    counts[name] += 1
                    chosen.append(finding)
        return chosen

    def names(self, findings: Sequence[Finding]) -> list[str]:
        return [self.truth[finding.event.id] for finding in findings]

    def label(self, findings: Sequence[Finding], names: Sequence[str] | None = None) -> None:
        """With the truth, unless other names are given."""
        with self.store.transaction():
            for finding, name in zip(findings, names or self.names(findings), strict=True):
                event = finding.event
                where = event.source, event.start_ns, event.end_ns
                labels.add(self.store, labels.Label(event.id, *where, "class", name, "simulator", "truth"))


def add_guesses(findings: Sequence[Finding], model: ModelVersion) -> None:
    assessment = model.classifier.assess(np.stack([finding.window for finding in findings]))
    classes = [str(name) for name in model.classifier.classes_]
    for finding, proba, novelty in zip(findings, assessment.proba, assessment.novelty, strict=True):
        finding.event.model = model.id
        finding.event.guess = Guess(dict(zip(classes, proba.tolist(), strict=True)), float(novelty), {})


def by_minute(
    findings: list[Finding], quiet: list[QuietWindow]
) -> Iterator[tuple[list[Finding], list[QuietWindow]]]:
    """In the small batches in which a daemon would see them."""
    minutes: dict[int, tuple[list[Finding], list[QuietWindow]]] = {}
    for finding in findings:
        minutes.setdefault(finding.event.start_ns // (60 * SECOND), ([], []))[0].append(finding)
    for sample in quiet:
        minutes.setdefault(sample.start_ns // (60 * SECOND), ([], []))[1].append(sample)
    return (minutes[minute] for minute in sorted(minutes))


def macro_f1(truth: Sequence[str], said: Sequence[str | None]) -> float:
    """In percent. Silence is a miss."""
    return 100 * f1_score(truth, [name or "" for name in said], labels=sorted(set(truth)), average="macro")


def with_interval(values: Sequence[float]) -> str:
    """The mean over seeds, with its 95 % interval."""
    mean = float(np.mean(values))
    if len(values) < 2:
        return f"{mean:+.1f}"
    reach = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{mean:+.1f} ({mean - reach:+.1f} to {mean + reach:+.1f})"
