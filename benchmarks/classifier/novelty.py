"""Leaves each class of a triggered recording out of training, and asks whether `novelty` finds it.

    python -m benchmarks.classifier.novelty FOLDER

FOLDER holds learn.parquet, test.parquet, learn-labels.csv and test-labels.csv.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
import pyarrow.parquet as parquet
from sklearn.metrics import roc_auc_score

from gridcls.model.estimator import ExTPACLClassifier
from gridcls.signals.signal import Signal
from gridcls.signals.windows import anchored

CYCLES = 8


def labelled_windows(folder: Path, half: str, nominal_hz: float) -> tuple[Signal, np.ndarray, np.ndarray]:
    table = parquet.read_table(folder / f"{half}.parquet")
    time_ns = table["time"].cast("int64").to_numpy()
    channels = [name for name in table.column_names if name not in ("source", "time")]
    signal = Signal("waveform", round(1e9 / np.median(np.diff(time_ns))), nominal_hz, channels)
    values = np.stack([table[name].to_numpy() for name in channels], axis=1)
    with (folder / f"{half}-labels.csv").open() as file:
        spans = list(csv.DictReader(file))
    starts = np.array([span["start"].removesuffix("+00:00") for span in spans], "datetime64[ns]")
    length = round(CYCLES * signal.samples_per_cycle)
    windows = [anchored(values, onset, length) for onset in np.searchsorted(time_ns, starts.astype(np.int64))]
    return signal, np.stack(windows), np.array([span["label"] for span in spans])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--labels", type=int, default=5, help="of each known class")
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--nominal-hz", type=float, default=60)
    parser.add_argument("--in-pool", action="store_true", help="the left-out class is among the unlabelled")
    options = parser.parse_args()
    signal, X, y = labelled_windows(options.folder, "learn", options.nominal_hz)
    _, X_test, y_test = labelled_windows(options.folder, "test", options.nominal_hz)

    print("| left out | AUROC | of it, unknown | of the others, unknown |\n|---|---|---|---|")
    rows = []
    for left_out in np.unique(y):
        draws = []
        for seed in range(options.draws):
            rng, given = np.random.default_rng(seed), np.full(len(y), -1, object)
            for name in np.unique(y[y != left_out]):
                given[rng.permutation(np.flatnonzero(y == name))[: options.labels]] = str(name)
            seen, new = (y != left_out) | options.in_pool, y_test == left_out
            model = ExTPACLClassifier(signal, random_state=seed).fit(X[seen], given[seen])
            found = model.assess(X_test)
            draws.append(
                [roc_auc_score(new, found.novelty), found.unknown[new].mean(), found.unknown[~new].mean()]
            )
        rows.append(np.mean(draws, axis=0))
        print("| {} | {:.2f} | {:.1%} | {:.1%} |".format(left_out, *rows[-1]), flush=True)
    print("| mean | {:.3f} | {:.1%} | {:.1%} |".format(*np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
