"""Runs gridcls, the paper preset, MiniRocket and QUANT on the stored splits of a folder, and prints tables.

    python -m benchmarks.classifier FOLDER [--ablation]

Each run is appended to the results file as it ends, so the same command resumes. Times are CPU time.
"""

import argparse
import json
import sys
import time
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.metrics import f1_score
from threadpoolctl import threadpool_limits

from benchmarks.classifier import report
from benchmarks.classifier.datasets import Dataset, datasets
from benchmarks.classifier.methods import ABLATION, GRID_ONLY, METHODS, TABLE

KEY = ("dataset", "setting", "run", "method")


def measure(dataset: Dataset, setting: str, run: int, method: str) -> dict:
    task, (X, y) = dataset.task(setting, run), dataset.test(run)
    started = time.process_time()
    predict = METHODS[method](task)
    fit_s = time.process_time() - started
    predict(X[:2])  # aeon compiles on its first call
    started = time.process_time()
    answer = predict(X)
    record = {"fit_s": fit_s, "predict_s_per_window": (time.process_time() - started) / len(X)}
    if answer.ndim == 2:
        confidence, answer = answer.max(1), np.unique(task.labelled().y)[answer.argmax(1)]
        alike = 1 / np.bincount(y)[y]  # the probabilities take every class as equally common
        record["confidence"] = float(np.average(confidence, weights=alike))
        record["balanced_accuracy"] = float(np.average(answer == y, weights=alike))
    return record | {"macro_f1": f1_score(y, answer, average="macro")}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--ablation", action="store_true", help="variants of gridcls in place of the baselines"
    )
    parser.add_argument("--methods", nargs="+", choices=list(METHODS), metavar="METHOD")
    parser.add_argument("--sets", nargs="+", help="file names without .npz; all by default")
    parser.add_argument("--settings", nargs="+", help="what follows labelled_; all by default")
    parser.add_argument("--runs", type=int, help="only the first so many")
    parser.add_argument(
        "--results",
        type=Path,
        default=Path("benchmarks/results/classifier.jsonl"),
        help="delete it to start over",
    )
    options = parser.parse_args(arguments)
    methods = options.methods or list(ABLATION if options.ablation else TABLE | GRID_ONLY)

    options.results.parent.mkdir(parents=True, exist_ok=True)
    options.results.touch()
    stored = map(json.loads, options.results.read_text().splitlines())
    done = {tuple(record[name] for name in KEY): record for record in stored}
    shown: dict[bool, list[dict]] = {False: [], True: []}
    for dataset in datasets(options.folder, options.sets):
        settings = [name for name in dataset.settings if name in (options.settings or [name])]
        fitting = [method for method in methods if dataset.signal or method not in GRID_ONLY]
        for rest in product(settings, range(dataset.runs)[: options.runs], fitting):
            key = dataset.name, *rest
            if key not in done:
                with threadpool_limits(1):
                    done[key] = dict(zip(KEY, key, strict=True)) | measure(dataset, *rest)
                with options.results.open("a") as results:
                    print(json.dumps(done[key]), file=results)
                print(*key, f"{done[key]['macro_f1']:.3f}", file=sys.stderr)
            shown[dataset.signal is not None].append(done[key])
    for records in filter(None, shown.values()):
        print(report.table(records, methods), report.costs(records, methods), "", sep="\n\n")


if __name__ == "__main__":
    main()
