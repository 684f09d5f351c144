"""What the detectors find with default settings and no labels, and how many false events they raise.

    python -m benchmarks.detection andes FOLDER...      events from benchmarks.andes_cases
    python -m benchmarks.detection simulated            every class of our own simulator, on two grids
    python -m benchmarks.detection quiet                a day of 100 sources in which nothing happens

It exits with 1 if an oscillation of 3 mHz is missed, or if the quiet day pages or has over two incidents.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from gridcls.config.load import load, validate
from gridcls.signals.samples import SECOND, iso
from gridcls.signals.signal import Signal
from gridcls.signals.simulator.fleet import LARGE_GRID, START_NS, Fleet, classes, default_signal
from gridcls.store import events, incidents
from gridcls.store.database import Store
from gridcls.stream.replay import replay

GRIDS = {"small": 1.0, "large": LARGE_GRID}
MODE_TOLERANCE_HZ, LEAST_OSCILLATION_MHZ = 0.03, 3
EARLY_NS = 5 * SECOND  # by which a slow detector may misplace an onset
# The condition that should be met. For the other classes any event will do.
EXPECTED = {
    "frequency_drop": ("generation_loss", "generator_trip"),
    "frequency_rise": ("load_loss",),
    "oscillation": ("oscillation", "forced_oscillation", "growing_oscillation"),
    "undervoltage": ("voltage_decline",),
    "overvoltage": ("voltage_rise",),
    "interruption": ("reclosing", "lockout"),
}


@dataclass
class Case:
    label: str
    start_ns: int
    end_ns: int  # of the time in which it must be found
    until_ns: int  # of the data that belongs to it
    mode_hz: float | None = None

    def score(self, store: Store) -> Counter[str]:
        during = events.Filter(since_ns=self.start_ns - EARLY_NS, until_ns=self.end_ns)
        found = list(events.select(store, during))
        all_of_it = events.Filter(since_ns=self.start_ns - EARLY_NS, until_ns=self.until_ns)
        joined = list(incidents.select(store, all_of_it))
        if self.label == "island":
            right = any(incident.island for incident in joined)
        else:
            right = any(map(self._is_right, found))
        pages = any(incident.severity == "critical" for incident in joined)
        return Counter(cases=1, found=bool(found), right=right, split=len(joined) > 1, pages=pages)

    def _is_right(self, event) -> bool:
        if self.mode_hz and abs((event.measures.get("mode_hz") or 0) - self.mode_hz) > MODE_TOLERANCE_HZ:
            return False
        return all(name in event.conditions for name, labels in EXPECTED.items() if self.label in labels)


def print_scores(scores: dict[tuple[str, ...], Counter[str]], *keys: str) -> None:
    titles = (*keys, "cases", "found", "with its condition and mode", "split in several incidents", "pages")
    print("", *titles, "", sep=" | ")
    for key, own in scores.items():
        print(
            "", *key, *(+own[name] for name in ("cases", "found", "right", "split", "pages")), "", sep=" | "
        )


def andes(args) -> bool:
    passed = True
    for path in sorted(path for folder in args.folders for path in folder.resolve().rglob("andes_*.parquet")):
        scores, early, missed = defaultdict(Counter), 0, []
        with tempfile.TemporaryDirectory() as folder:
            for command in ("init", "replay"):
                run = [sys.executable, "-m", "gridcls", command, path]
                subprocess.run(run, cwd=folder, check=True, stdout=subprocess.DEVNULL)
            with Store(load(Path(folder) / "gridcls.toml")) as store:
                for case, size_mhz in sorted(andes_cases(path), key=lambda pair: (pair[0].label, pair[1])):
                    score = case.score(store)
                    scores[case.label, size_class(size_mhz)].update(score)
                    before = events.Filter(
                        since_ns=case.start_ns - 60 * SECOND, until_ns=case.start_ns - EARLY_NS
                    )
                    early += len(list(events.select(store, before)))
                    if case.mode_hz and size_mhz >= LEAST_OSCILLATION_MHZ and not score["right"]:
                        missed.append(f"{iso(case.start_ns)}, {case.mode_hz} Hz, {size_mhz:.1f} mHz")
        print(f"\n{path.stem}: {early} events before an onset")
        print_scores(scores, "class", "mHz at the strongest PMU")
        print(f"Oscillations of {LEAST_OSCILLATION_MHZ} mHz or more missed:", *missed or ["none"], sep="\n  ")
        passed &= not missed
    return passed


def andes_cases(path: Path):
    """Each with its size: the amplitude of an oscillation, or else the mean change of the worst second."""
    table = pq.read_table(path)
    source, hertz = np.array(table["source"].to_pylist()), table["freq"].to_numpy()
    time_ns = table["time"].to_numpy().astype("datetime64[ns]").astype(np.int64)
    with path.with_suffix(".truth.csv").open() as file:
        rows = {row["start"]: row for row in csv.DictReader(file)}.values()
    for row in rows:
        start_ns = round(datetime.fromisoformat(row["start"]).timestamp()) * SECOND
        mode_hz = float(row["device"].split()[-2]) if row["label"] == "forced_oscillation" else None
        after, sizes = (time_ns >= start_ns) & (time_ns < start_ns + 60 * SECOND), []
        for name in np.unique(source[after]):
            own = after & (source == name)
            since_s, off_hz = (time_ns[own] - start_ns) / SECOND, hertz[own] - 60
            if mode_hz:
                angle = 2 * np.pi * mode_hz * since_s
                basis = np.column_stack([np.sin(angle), np.cos(angle), np.ones_like(angle)])
                sizes.append(np.hypot(*np.linalg.lstsq(basis, off_hz)[0][:2]))
            else:
                second = since_s.astype(int)
                sizes.append(np.abs(np.bincount(second, off_hz) / np.bincount(second)).max())
        last_ns = int(time_ns[after].max())
        yield Case(row["label"], start_ns, last_ns, last_ns, mode_hz), 1000 * max(sizes)


def size_class(mhz: float) -> str:
    names = ("under 3", "3 to 10", "10 to 30", "30 to 100", "100 or more")
    return names[np.searchsorted([3, 10, 30, 100], mhz, "right")]


def open_store(folder: str, signal: Signal) -> Store:
    return Store(validate({"signal": asdict(signal), "store": {"path": folder}}))


def simulated(args) -> bool:
    """Each case is a fleet of its own, with two quiet minutes first. Severities are spread evenly."""
    signal, scores, early = default_signal(), defaultdict(Counter), Counter()
    onset_ns = START_NS + 120 * SECOND
    for number, label in enumerate(classes(signal, long=True)):
        for grid, wander in GRIDS.items() if label in (args.only or [label]) else ():
            for repeat in range(args.cases):
                seed = args.seed + 1000 * number + repeat
                fleet = Fleet(signal, 5, seed, interval_s=None, reach=2, wander=wander)
                fleet.inject(label, onset_ns, severity=(repeat + 0.5) / args.cases)
                blocks = list(fleet.blocks(121, 121))
                end_ns = max(span.end_ns for span in fleet.truth)
                blocks += fleet.blocks((end_ns - fleet.now_ns) / SECOND + 60, 60)
                mode_hz = fleet.measures[fleet.truth[0]].get("mode_hz")
                case = Case(label, onset_ns, end_ns + EARLY_NS, fleet.now_ns, mode_hz)
                with tempfile.TemporaryDirectory() as folder, open_store(folder, signal) as store:
                    replay(store, blocks, "benchmark")
                    scores[label, grid].update(score := case.score(store))
                    before = events.Filter(until_ns=onset_ns - EARLY_NS)
                    early[grid] += len(list(incidents.select(store, before)))
                if score["split"] or not score["right"]:
                    print(
                        label, grid, f"seed {seed}", dict(+score), fleet.measures[fleet.truth[0]], flush=True
                    )
    print_scores(scores, "class", "grid")
    print("False incidents in the two minutes before an onset:", dict(early))
    return True


def quiet(args) -> bool:
    channels = ["va_mag", "vb_mag", "vc_mag", "freq"] if args.few_channels else default_signal().channels
    signal = Signal("phasor", args.rate, 60, channels)
    fleet = Fleet(signal, args.sources, args.seed, interval_s=None, wander=GRIDS[args.grid])
    with tempfile.TemporaryDirectory() as folder, open_store(folder, signal) as store:
        summary = replay(store, fleet.blocks(3600 * args.hours, 120), "benchmark")
        found = list(incidents.select(store, events.Filter()))
    for incident in found:
        print(incident.to_json())
    pages = sum(incident.severity == "critical" for incident in found)
    print(f"{summary.samples:,} samples: {summary.events} events, {len(found)} incidents, {pages} pages")
    return not pages and len(found) <= 2 * args.hours / 24


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(required=True)
    parsers = {run: commands.add_parser(run.__name__) for run in (andes, simulated, quiet)}
    for run, own in parsers.items():
        own.set_defaults(run=run)
    parsers[andes].add_argument("folders", type=Path, nargs="+")
    parsers[simulated].add_argument("--cases", type=int, default=5, help="of each class on each grid")
    parsers[simulated].add_argument("--only", nargs="+", help="these classes")
    parsers[quiet].add_argument("--hours", type=float, default=24)
    parsers[quiet].add_argument("--sources", type=int, default=100)
    parsers[quiet].add_argument("--rate", type=float, default=30, help="frames a second")
    parsers[quiet].add_argument("--few-channels", action="store_true", help="voltages and frequency alone")
    parsers[quiet].add_argument("--grid", choices=GRIDS, default="small")
    for run in (simulated, quiet):
        parsers[run].add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    sys.exit(not args.run(args))


if __name__ == "__main__":
    main()
