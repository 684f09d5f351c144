"""Novelty at sites other than that of the labels, on the fleet simulator, which the base models never saw.

    python -m benchmarks.classifier.other_sites

The labels come from one source. The test windows each come from another, at a shifted operating point.
"""

import argparse

import numpy as np
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from gridcls.model.estimator import ExTPACLClassifier
from gridcls.signals.samples import NORMAL, SECOND
from gridcls.signals.signal import Signal
from gridcls.signals.simulator.fleet import Fleet, classes, default_signal, examples

SAMPLES = {"phasor": 120, "waveform": 256}


def of_one_site(signal: Signal, labels: list[str], samples: int, seed: int) -> np.ndarray:
    """The same source starts afresh for each window, and meets its event at another moment."""
    rng, window_s, windows = np.random.default_rng(seed), samples / signal.sample_rate_hz, []
    for label in labels:
        fleet, first = Fleet(signal, sources=1, seed=seed, interval_s=None), int(rng.integers(samples))
        onset_s = (first + samples // 4 - rng.random()) / signal.sample_rate_hz
        if label != NORMAL:
            fleet.inject(label, fleet.start_ns + round(onset_s * SECOND))
        windows.append(next(fleet.blocks(2 * window_s, 2 * window_s)).values[first : first + samples])
    return np.stack(windows)


def measure(kind: str, preset: str, draws: int) -> dict[str, np.ndarray]:
    """By left-out class and draw: the AUROC, its share called novel, and that of the known classes."""
    signal = default_signal(kind)
    names = [*classes(signal), NORMAL]
    y, y_test = np.array(names * 5), np.array(names * 15)
    X_test = examples(signal, y_test.tolist(), SAMPLES[kind], seed=1000, shift=1.0)
    rows: dict[str, list] = {name: [] for name in names[:-1]}
    for seed in range(draws):
        X = of_one_site(signal, y.tolist(), SAMPLES[kind], seed)
        for left_out, own in rows.items():
            model = ExTPACLClassifier(signal, preset, seed).fit(X[y != left_out], y[y != left_out])
            found, new = model.assess(X_test), y_test == left_out
            known = ~new & (y_test != NORMAL)
            auroc = roc_auc_score(new[new | known], found.novelty[new | known])
            own.append([auroc, found.unknown[new].mean(), found.unknown[known].mean()])
    return {name: np.array(own) for name, own in rows.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--preset", default="default")
    parser.add_argument("--draws", type=int, default=3)
    options = parser.parse_args()
    print("| kind | left out | AUROC | of it, novel | of known classes, novel |\n|---|---|---|---|---|")
    with threadpool_limits(1):
        for kind in SAMPLES:
            results = measure(kind, options.preset, options.draws)
            for name, own in (*results.items(), ("mean", np.concatenate(list(results.values())))):
                print("| {} | {} | {:.2f} | {:.0%} | {:.1%} |".format(kind, name, *own.mean(0)), flush=True)
