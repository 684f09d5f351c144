"""Whether real events, each exported alone as COMTRADE, replay to the same event.

python -m benchmarks.capture_replay [DATA]
"""

import contextlib
import io
import logging
import sys
import tempfile
from collections import Counter
from itertools import islice
from pathlib import Path

from gridcls.cli.init import init
from gridcls.config.load import load
from gridcls.labeling import capture_files
from gridcls.readers.files.recordings import read_files
from gridcls.store import events
from gridcls.store.database import Store
from gridcls.stream.detect.engine import Engine
from gridcls.stream.replay import replay, reports

RECORDINGS = [
    *("files/comtrade", "streams/upmu/sags.parquet", "streams/generator/learn.parquet"),
    *(f"streams/wide-area/{name}.parquet" for name in ("britain", "new-england", "toledo")),
]
MOST_EVENTS = 60


def outcomes(recording: Path, folder: Path) -> Counter[str]:
    with contextlib.redirect_stdout(io.StringIO()):
        init([recording], config=folder / "gridcls.toml")
    settings, counts, file = load(folder / "gridcls.toml"), Counter[str](), folder / "event.cfg"
    with Store(settings) as store:
        replay(store, read_files([recording], settings, Counter()), "benchmark")
        for event in islice(events.select(store, events.Filter()), MOST_EVENTS):
            (record,) = capture_files.records(store, [[event]])
            capture_files.write(file, True, record)
            found = reports(Engine(settings), read_files([file], settings, Counter()))
            last = {one.event.id: one.event for report in found for one in report.findings}
            alike = [one.id for one in last.values() if one.conditions == event.conditions]
            counts["same id" if event.id in alike else "another onset" if alike else "missed"] += 1
    return counts


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    data = Path(sys.argv[1] if sys.argv[1:] else "../shared/data")
    for name in RECORDINGS:
        with tempfile.TemporaryDirectory() as scratch:
            print(name, dict(outcomes(data / name, Path(scratch))), flush=True)
