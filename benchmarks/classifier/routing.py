"""The gate's weight for the network, by true class, and how often known classes are called novel.

python -m benchmarks.classifier.routing FOLDER [--setting 20]
"""

import argparse
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.classifier.datasets import Dataset, datasets
from gridcls.model.estimator import ExTPACLClassifier


def row(dataset: Dataset, setting: str, runs: int) -> str:
    parts = []
    for run in range(runs):
        task, (X, y) = dataset.task(setting, run), dataset.test(run)
        model = ExTPACLClassifier(task.signal, random_state=run).fit(task.X, task.y, groups=task.groups)
        found = model.assess(X)
        parts.append((found.expert_weights[:, model.expert_names.index("encoder")], y, found.unknown))
    weights, y, unknown = map(np.concatenate, zip(*parts, strict=True))
    by_class = ", ".join(
        f"{name} {weights[y == code].mean():.2f}" for code, name in enumerate(dataset.classes)
    )
    low, high = np.mean([np.quantile(own, [0.05, 0.95]) for own, *_ in parts], axis=0)
    return f"| {dataset.name} | {by_class} | {low:.2f} to {high:.2f} | {unknown.mean():.1%} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--setting", default="20")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    print("| set | mean by class | nine windows in ten | called novel |\n|---|---|---|---|")
    with threadpool_limits(1):
        for dataset in datasets(options.folder, None):
            if dataset.signal:
                print(row(dataset, options.setting, options.runs), flush=True)
