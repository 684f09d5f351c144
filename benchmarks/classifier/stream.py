"""The whole engine on a recording in two halves, over several draws of a few labels a class.

    python -m benchmarks.classifier.stream FOLDER

FOLDER holds learn.parquet, test.parquet, learn-labels.csv and test-labels.csv. Each draw runs the commands
that a user would, with the drafted config untouched.
"""

import argparse
import contextlib
import io
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from gridcls.cli.main import app


def gridcls(folder: Path, *arguments: object) -> str:
    printed = io.StringIO()
    with contextlib.chdir(folder), contextlib.redirect_stdout(printed):
        app([str(argument) for argument in arguments], standalone_mode=False)
    return printed.getvalue()


def drawn(labels: Path, each: int, seed: int) -> str:
    header, *rows = labels.read_text().splitlines()
    names = np.array([row.rsplit(",", 1)[1] for row in rows])
    rng = np.random.default_rng(seed)
    picked = [rng.permutation(np.flatnonzero(names == name))[:each] for name in np.unique(names)]
    return "\n".join([header, *(rows[row] for row in np.sort(np.concatenate(picked))), ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--labels", type=int, default=5, help="of each class")
    parser.add_argument("--draws", type=int, default=10)
    options = parser.parse_args()
    data, scores = options.folder.resolve(), []
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        replayed = Path(scratch, "replayed")
        replayed.mkdir()
        gridcls(replayed, "init", data / "learn.parquet")
        gridcls(replayed, "replay", data / "learn.parquet")
        for seed in range(options.draws):
            site = shutil.copytree(replayed, Path(scratch, str(seed)))
            (site / "labels.csv").write_text(drawn(data / "learn-labels.csv", options.labels, seed))
            gridcls(site, "label", "import", "labels.csv", "--data", data / "learn.parquet")
            gridcls(site, "train")
            gridcls(site, "replay", data / "test.parquet")
            result = json.loads(gridcls(site, "evaluate", data / "test-labels.csv", "--json"))
            scores.append(result["macro_f1"])
            shown = {key: round(result[key], 3) for key in ("macro_f1", "event_recall", "false_events")}
            print(f"draw {seed}: {shown}", flush=True)
    print(f"macro_f1: mean {np.mean(scores):.3f}, from {min(scores):.3f} to {max(scores):.3f}")


if __name__ == "__main__":
    main()
