"""A week of five labels a day, true or shuffled, and what the gate makes of it. All of it is simulated.

python -m benchmarks.gate --seeds 5
"""

import argparse
import copy
import shutil
import tempfile
from pathlib import Path

import numpy as np
import torch

from benchmarks.simulated_site import Site, macro_f1, open_store, with_interval
from gridcls.labeling.learning.candidates import answers
from gridcls.labeling.learning.fine_tune import train
from gridcls.records import Finding
from gridcls.signals.simulator.fleet import Fleet
from gridcls.store import versions

FIRST_LABELS_A_CLASS = 2
DAYS, LABELS_A_DAY = 7, 5


def score(site: Site, test: list[Finding]) -> float:
    """Of the active version. With none, no event is named."""
    active = versions.active_id(site.store)
    if active is None:
        return 0.0
    classifier = versions.load(site.store, active).classifier
    return macro_f1(site.names(test), answers(classifier, [f.window for f in test], site.store.settings))


def week(site: Site, seed: int, shuffle: bool) -> list[str]:
    """The gate's answer on each day. The events labelled are the first to come, not the most useful."""
    days = [site.run(600)[0][:LABELS_A_DAY] for _ in range(DAYS)]
    names = np.array([site.names(day) for day in days])
    if shuffle:
        names = np.random.default_rng(seed).permutation(names.ravel()).reshape(names.shape)
    results = []
    for day, given in zip(days, names.tolist(), strict=True):
        site.label(day, given)
        results.append(train(site.store).result)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(1)
    gains: dict[str, list[float]] = {"true": [], "shuffled": []}
    promoted = dict.fromkeys(gains, 0)
    for seed in range(options.seeds):
        with tempfile.TemporaryDirectory() as folder, open_store(Path(folder, "first")) as store:
            first = Site(store, Fleet(seed=seed))
            test = [finding for _ in range(24) for finding in first.record(600)[0]]
            first.label(first.balanced(FIRST_LABELS_A_CLASS, first.fleet.classes))
            result = train(store).result
            before = score(first, test)
            print(f"seed {seed}: first model {result}, macro-F1 {before:.1f}")
            for name in gains:
                with open_store(shutil.copytree(store.path, Path(folder, name))) as own:
                    site = Site(own, copy.deepcopy(first.fleet))
                    site.truth |= first.truth
                    results = week(site, seed, shuffle=name == "shuffled")
                    gains[name].append(score(site, test) - before)
                promoted[name] += results.count("promoted")
                print(f"  {name:8} {gains[name][-1]:+5.1f} {' '.join(results)}", flush=True)
    for name, values in gains.items():
        print(
            f"{name} labels: {promoted[name]} of {DAYS * options.seeds} fine-tunes promoted; "
            f"macro-F1 changes by {with_interval(values)} points"
        )


if __name__ == "__main__":
    main()
