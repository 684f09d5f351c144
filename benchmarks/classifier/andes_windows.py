"""Turns what `benchmarks.andes_cases` wrote into a set of windows with stored splits.

    python -m benchmarks.classifier.andes_windows FOLDER FILE.npz

The windows are those of the events that the engine finds. A case is never on both sides of a split.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.classifier.no_labels import spans
from gridcls.config.load import validate
from gridcls.readers.files.recordings import read_files
from gridcls.stream.detect.engine import Engine
from gridcls.stream.replay import reports

SIGNAL = {
    "kind": "phasor",
    "sample_rate_hz": 30,
    "channels": ["v1_mag", "v1_ang", "i1_mag", "i1_ang", "freq"],
}
RUNS, LABELS = 6, (5, 20)


def write(folder: Path, file: Path) -> None:
    settings = validate({"signal": SIGNAL, "model": {"base": False}})
    truth = spans(list(folder.glob("*.truth.csv")))
    onsets, found = np.array(list(truth)), {}
    for report in reports(Engine(settings), read_files(list(folder.glob("*.parquet")), settings, Counter())):
        for finding in report.findings:
            apart = np.abs(onsets - finding.event.start_ns / 1e9)
            if apart.min() < settings.window_s:
                found.setdefault(
                    finding.event.id, (finding.window, truth[onsets[apart.argmin()]], apart.argmin())
                )
    X, labels, cases = map(np.array, zip(*found.values(), strict=True))
    names, y = np.unique(labels, return_inverse=True)
    rng, pool = np.random.default_rng(0), np.zeros((RUNS, len(y)), bool)
    labelled = {count: np.zeros_like(pool) for count in LABELS}
    for run in range(RUNS):
        for code in range(len(names)):
            own = rng.permutation(np.unique(cases[y == code]))
            rows = rng.permutation(np.flatnonzero(np.isin(cases, own[: (len(own) + 1) // 2])))
            pool[run, rows] = True
            for count, mask in labelled.items():
                mask[run, rows[:count]] = True
    masks = {f"labelled_{count}": mask for count, mask in labelled.items()}
    signal = {"channels": SIGNAL["channels"], "sample_rate_hz": 30, "nominal_frequency_hz": 60}
    np.savez(file, X=X, y=y, class_names=names, group=cases, pool=pool, test=~pool, **masks, **signal)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("file", type=Path)
    write(**vars(parser.parse_args()))
