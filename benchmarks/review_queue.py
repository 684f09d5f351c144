"""Plays an operator from known truth: how many labels the review queue saves over labelling at random.

python -m benchmarks.review_queue simulated --seeds 8
python -m benchmarks.review_queue generator --seeds 8 --recordings DATA   # DATA holds windows/generator.npz

For each seed, both ways of choosing get the same events, test set and classifier seed. The queue's side runs
the screen's own code on a real store, random share included, and starts with no model.
"""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy import stats
from sklearn.metrics import f1_score

from gridcls import ExTPACLClassifier, Signal
from gridcls.config.load import validate
from gridcls.labeling.learning.dataset import MAX_UNLABELLED
from gridcls.labeling.review import queue, rescoring
from gridcls.labeling.screen.session import ReviewSession
from gridcls.model.version import ModelVersion
from gridcls.records import Capture, Event, Finding
from gridcls.signals.samples import SECOND
from gridcls.signals.simulator.fleet import START_NS, default_signal, examples
from gridcls.store import captures, events
from gridcls.store.database import Store

BUDGETS = (10, 20, 40, 80, 160)  # a model is trained and scored at each
EVENTS = 1000
TEST_EVENTS = 2000
SHARES = {
    "fault_lg": 0.50,
    "motor_start": 0.20,
    "capacitor_switching": 0.18,
    "fault_ll": 0.03,
    "line_trip": 0.03,
    "fault_llg": 0.02,
    "fault_lll": 0.01,
    "oscillation": 0.01,
    "generation_loss": 0.01,
    "load_loss": 0.01,
}


@dataclass(frozen=True)
class Site:
    signal: Signal
    windows: np.ndarray  # in the order that they happened
    truth: np.ndarray
    test_windows: np.ndarray
    test_truth: np.ndarray


def simulated(seed: int) -> Site:
    signal = default_signal()
    truth = np.random.default_rng(seed).choice(list(SHARES), EVENTS + TEST_EVENTS, p=list(SHARES.values()))
    windows = examples(signal, list(truth), round(4 * signal.sample_rate_hz), seed)
    return Site(signal, windows[:EVENTS], truth[:EVENTS], windows[EVENTS:], truth[EVENTS:])


def generator(seed: int, recordings: Path) -> Site:
    """The file's own splits, in which no fault position is on both sides."""
    stored = np.load(recordings / "windows" / "generator.npz")
    signal = Signal("waveform", stored["sample_rate_hz"], stored["nominal_frequency_hz"], stored["channels"])
    split = seed % len(stored["test"])
    pool = np.random.default_rng(seed).permutation(np.flatnonzero(stored["pool"][split]))[:EVENTS]
    windows, truth, test = stored["X"], stored["class_names"][stored["y"]], stored["test"][split]
    return Site(signal, windows[pool], truth[pool], windows[test], truth[test])


def open_store(folder: Path, signal: Signal) -> Store:
    described = vars(signal) | {"channels": list(signal.channels)}
    return Store(validate({"signal": described, "store": {"path": folder}}))


def trained(site: Site, labelled: list[int], seed: int) -> tuple[ExTPACLClassifier | None, list[int], float]:
    """The classifier, the events that it was fitted on, and its macro-F1."""
    rows = labelled + [row for row in range(EVENTS) if row not in labelled][-MAX_UNLABELLED:]
    if len(set(site.truth[labelled])) < 2:  # no model can be fitted, and that class is the only answer
        only = np.full_like(site.test_truth, site.truth[labelled[0]])
        return None, rows, f1_score(site.test_truth, only, average="macro")
    targets = np.full(len(rows), -1, object)
    targets[: len(labelled)] = site.truth[labelled].tolist()
    classifier = ExTPACLClassifier(site.signal, random_state=seed).fit(site.windows[rows], targets)
    return classifier, rows, f1_score(site.test_truth, classifier.predict(site.test_windows), average="macro")


def at_random(site: Site, seed: int) -> list[float]:
    order = np.random.default_rng([seed, 1]).permutation(EVENTS).tolist()
    return [trained(site, order[:budget], seed)[2] for budget in BUDGETS]


def by_the_queue(site: Site, seed: int) -> list[float]:
    ids = [f"e{seed}-{row}" for row in range(EVENTS)]
    with tempfile.TemporaryDirectory() as folder, open_store(Path(folder), site.signal) as store:
        findings = []
        with store.transaction():
            for row, window in enumerate(site.windows):
                at = START_NS + 600 * row * SECOND
                event = Event(ids[row], "site", at, at, "closed", "unknown", 0, "detector", incident=ids[row])
                findings.append(Finding(event, window, Capture(at, window)))
                events.put(store, event)
                captures.save(store, event.id, window, findings[-1].capture)
            queue.offer(store, findings)

        session, labelled, scores = ReviewSession(store), [], []
        for budget in BUDGETS:
            session.advance()
            while len(labelled) < budget:
                labelled.append(ids.index(session.item.subject.id))
                session.answer(str(site.truth[labelled[-1]]))
            classifier, rows, score = trained(site, labelled, seed)
            if classifier:
                rescoring.rescore(store, ModelVersion(f"v{budget}", classifier), [ids[row] for row in rows])
            scores.append(score)
    return scores


def interval(values: np.ndarray, form: str = ".3f") -> str:
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{values.mean():{form}} ± {half:.3f}"


def labels_needed(curve: np.ndarray, score: float) -> float:
    """Where a curve first reaches a score, between budgets on a log scale."""
    rising = np.maximum.accumulate(curve)
    return float(np.exp(np.interp(score, rising, np.log(BUDGETS), right=np.inf)))


def counted(labels: float) -> str:
    """Nothing is measured outside the budgets."""
    if labels > BUDGETS[-1] + 0.5:
        return f">{BUDGETS[-1]}"
    return f"≤{BUDGETS[0]}" if labels < BUDGETS[0] + 1e-6 else f"{labels:.0f}"


def report(queued: np.ndarray, random: np.ndarray) -> None:
    """Both are (seeds, budgets). Intervals are 95 %: Student's for scores, a paired bootstrap for labels."""
    draws = np.random.default_rng(0).integers(len(queued), size=(2000, len(queued)))
    print("| labels | queue | random | difference, paired | labels the queue needs for random's score |")
    print("|---|---|---|---|---|")
    for at, budget in enumerate(BUDGETS):
        ours, theirs = queued[:, at], random[:, at]
        needed = labels_needed(queued.mean(0), theirs.mean())
        resampled = [labels_needed(queued[draw].mean(0), theirs[draw].mean()) for draw in draws]
        low, high = np.quantile(resampled, [0.025, 0.975], method="nearest")
        cells = [interval(ours), interval(theirs), interval(ours - theirs, "+.3f")]
        print(f"| {budget} | {' | '.join(cells)} | {counted(needed)} ({counted(low)} to {counted(high)}) |")
    print(f"\nMean difference over all budgets: {interval((queued - random).mean(1), '+.3f')}")
    for at, budget in enumerate(BUDGETS[:-1]):
        halved = interval(queued[:, at] - random[:, at + 1], "+.3f")
        print(f"The queue with {budget} labels, less random with {BUDGETS[at + 1]}: {halved}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("site", choices=["simulated", "generator"])
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--recordings", type=Path)
    arguments = parser.parse_args()
    if arguments.seeds < 2 or (arguments.site == "generator" and not arguments.recordings):
        parser.error("give two seeds or more, and --recordings for the generator")
    torch.set_num_threads(1)
    queued, random = [], []
    for seed in range(arguments.seeds):
        site = simulated(seed) if arguments.site == "simulated" else generator(seed, arguments.recordings)
        queued.append(by_the_queue(site, seed))
        random.append(at_random(site, seed))
        print(f"seed {seed}: queue {np.round(queued[-1], 3)}, random {np.round(random[-1], 3)}", flush=True)
    report(np.array(queued), np.array(random))


if __name__ == "__main__":
    main()
