"""Accuracy, rate of unknowns and speed of the grid defaults on simulated windows, in CPU time.

python -m benchmarks.classifier.simulated
"""

import time

import numpy as np
from sklearn.metrics import f1_score
from threadpoolctl import threadpool_limits

from gridcls.model.estimator import ExTPACLClassifier
from gridcls.model.saved import to_bytes
from gridcls.signals.simulator.fleet import classes, default_signal, examples

DRAWS = 4


def seconds_a_window(model: ExTPACLClassifier, X: np.ndarray, batch: int) -> float:
    """The median of 30 calls."""
    times = []
    for _ in range(30):
        started = time.process_time()
        model.assess(X[:batch])
        times.append(time.process_time() - started)
    return float(np.median(times)) / batch


def measure(kind: str, samples: int, labels: int) -> str:
    signal = default_signal(kind)
    names = [*classes(signal), "normal"]
    y_test = names * 40
    X_test = examples(signal, y_test, samples, seed=DRAWS)
    draws = []
    for seed in range(DRAWS):
        y, hidden = names[:-1] * labels + ["normal"] * 200, names * (300 // len(names))
        X = examples(signal, y + hidden, samples, seed)
        started = time.process_time()
        model = ExTPACLClassifier(signal, random_state=seed).fit(X, y + ["-1"] * len(hidden))
        fit_s = time.process_time() - started
        score = f1_score(y_test, model.predict(X_test), average="macro")
        draws.append([100 * score, model.assess(X_test).unknown.mean(), fit_s])
    score, unknown, _ = np.mean(draws, axis=0)
    alone, batched = (seconds_a_window(model, X_test, batch) for batch in (1, 256))
    return (
        f"| {kind} | {labels} | {score:.1f} | {unknown:.1%} | {np.median(draws, axis=0)[2]:.1f} "
        f"| {1 / batched:,.0f} | {1000 * alone:.1f} | {len(to_bytes(model)) / 1e6:.1f} |"
    )


if __name__ == "__main__":
    print("| kind | labels a class | macro-F1 | unknown | fit, s | windows/s | one window, ms | saved, MB |")
    print("|---" * 8 + "|")
    with threadpool_limits(1):
        for kind, samples in ("phasor", 120), ("waveform", 256):
            for labels in 1, 5:
                print(measure(kind, samples, labels), flush=True)
