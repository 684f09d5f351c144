"""What the base models name with no label, through `init` and `replay` with the drafted config untouched.

    python -m benchmarks.classifier.no_labels FOLDER...

A folder is either a bench, with HALF.parquet and HALF-labels.csv for `learn` and `test`, or what
`benchmarks.andes_cases` wrote. Intervals are 95 %, from resampling the faults or the incidents.
"""

import argparse
import csv
import json
import tempfile
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

import numpy as np
from sklearn.metrics import accuracy_score, f1_score
from threadpoolctl import threadpool_limits

from benchmarks.classifier.stream import gridcls

# Two lines, and two lines to earth, barely differ at an unearthed machine.
FAMILIES = {"LG": "one line", "LL": "two lines", "LLG": "two lines", "LLL": "three lines"}
FAMILIES |= {f"fault_{label.lower()}": family for label, family in FAMILIES.items()}
ANDES_NAMES = {"generator_trip": "generation_loss", "bus_fault": "fault", "forced_oscillation": "oscillation"}


def replayed(recordings: list[Path], listing: str) -> list[dict]:
    with tempfile.TemporaryDirectory() as scratch:
        gridcls(Path(scratch), "init", recordings[0])
        gridcls(Path(scratch), "replay", *recordings)
        return list(map(json.loads, gridcls(Path(scratch), listing, "--json").splitlines()))


def spans(paths: list[Path]) -> dict[float, str]:
    """The label of each distinct start."""
    rows = (row for path in paths for row in csv.DictReader(path.read_text().splitlines()))
    return {seconds(row["start"]): row["label"] for row in rows}


def seconds(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def with_interval(score: Callable, true: list[str], given: list[str]) -> str:
    draws = np.random.default_rng(0).integers(len(true), size=(300, len(true)))
    low, high = np.quantile(
        [score(np.take(true, rows), np.take(given, rows)) for rows in draws], [0.025, 0.975]
    )
    return f"{score(true, given):.3f} ({low:.2f} to {high:.2f})"


def bench(folder: Path) -> None:
    events = replayed([folder / "learn.parquet", folder / "test.parquet"], "events")
    truth = spans([folder / "learn-labels.csv", folder / "test-labels.csv"])
    starts = np.array([seconds(event["start"]) for event in events])
    nearest = [int(np.abs(starts - start).argmin()) for start in truth]
    names = [
        events[at]["class"] if abs(starts[at] - start) < 1 else "missed"
        for at, start in zip(nearest, truth, strict=True)
    ]
    true, given = ([FAMILIES.get(name, name) for name in part] for part in (truth.values(), names))
    families = sorted(set(true))
    macro_f1 = with_interval(lambda a, b: f1_score(a, b, labels=families, average="macro"), true, given)
    print(f"{folder.name}: {len(true)} faults, macro-F1 over {len(families)} families {macro_f1}")
    confusion(list(truth.values()), names)


def andes(folder: Path) -> None:
    incidents = replayed(list(folder.glob("*.parquet")), "incidents")
    truth = spans(list(folder.glob("*.truth.csv")))
    onsets = np.array(list(truth))
    cases = [onsets[np.abs(onsets - seconds(incident["start"])).argmin()] for incident in incidents]
    true = [ANDES_NAMES.get(truth[onset], truth[onset]) for onset in cases]
    given = [incident["class"] for incident in incidents]
    found = f"{len(incidents)} incidents in {len(set(cases))} of {len(truth)} cases"
    print(f"{folder.name}: {found}, named rightly {with_interval(accuracy_score, true, given)}")
    confusion(true, given)


def confusion(true: list[str], given: list[str]) -> None:
    for label in sorted(set(true)):
        counts = Counter(name for own, name in zip(true, given, strict=True) if own == label)
        print(f"  {label}:", ", ".join(f"{name} {count}" for name, count in counts.most_common()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    with threadpool_limits(1):
        for folder in parser.parse_args().folders:
            (bench if (folder / "learn.parquet").exists() else andes)(folder.resolve())
