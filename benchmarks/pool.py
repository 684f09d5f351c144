"""What the prototype pool gains over a frozen model, with no new labels. All of it is simulated.

python -m benchmarks.pool --seeds 8
python -m benchmarks.pool --seeds 1 --flood 1000000
"""

import argparse
import copy
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import recall_score

from benchmarks.simulated_site import QUIET_EVERY_S, Site, macro_f1, open_store, with_interval
from gridcls.labeling.learning.candidates import answers
from gridcls.labeling.learning.fine_tune import train
from gridcls.labeling.learning.learner import Learner
from gridcls.labeling.learning.pool import update_prototypes
from gridcls.records import QuietWindow
from gridcls.signals.samples import NORMAL, SECOND, stable_id
from gridcls.signals.simulator.fleet import Fleet
from gridcls.store import pool, quiet_windows, versions

SOURCES = 8
LABELS_A_CLASS = 5
HOURS = 12
# Over all those hours, in the units of `Fleet.shift`.
DRIFTS = {"steady": 0.0, "mild drift": 1.5, "drift": 3.0}
STEP_S = 600
NO_WATCH = {"drift": {"enabled": False}}


def first_model(folder: Path, seed: int) -> Fleet:
    """Trains on a steady fleet, and returns it to be run on."""
    with open_store(folder) as store:
        site = Site(store, Fleet(sources=SOURCES, seed=seed))
        site.label(site.balanced(LABELS_A_CLASS, site.fleet.classes))
        outcome = train(store)
    if outcome.result != "promoted":
        raise SystemExit(f"Seed {seed} gave no first model. {outcome.reason}")
    return site.fleet


def stream(folder: Path, fleet: Fleet, drift: float) -> tuple[float, float, Counter[str]]:
    """Macro-F1 of the frozen model and of the live one, over every event, each scored before it is pooled."""
    with open_store(folder, **NO_WATCH) as store:
        site = Site(store, fleet)
        learner, results = Learner(store), Counter[str]()
        frozen = live = versions.load(store, "v1")
        truth, by_frozen, by_live = [], [], []
        for _ in range(HOURS):
            for _ in range(3600 // STEP_S):
                if drift:
                    fleet.shift(drift * STEP_S / (3600 * HOURS))
                findings, quiet = site.run(STEP_S)
                windows = [finding.window for finding in findings]
                truth += site.names(findings)
                by_frozen += answers(frozen.classifier, windows, store.settings)
                by_live += answers(live.classifier, windows, store.settings)
                learner.observe(findings, quiet, {"phasor": live})
            results[update_prototypes(store).result] += 1
            live = versions.load(store, versions.active_id(store))
    return macro_f1(truth, by_frozen), macro_f1(truth, by_live), results


def flood(folder: Path, trained_on: Fleet, seed: int, count: int) -> None:
    """Each class's recall before and after that many quiet windows, with an update every simulated hour."""
    sources = 100
    with open_store(folder, **NO_WATCH) as store:
        site = Site(store, trained_on)
        test = [finding for _ in range(36) for finding in site.record(STEP_S)[0]]
        learner, results = Learner(store), Counter[str]()
        before = live = versions.load(store, "v1")
        # Windows end to end, to spare simulating the time between them; each is dated 30 s after the last.
        fleet = Fleet(sources=sources, seed=seed, interval_s=None)
        window_s = store.settings.window_samples / fleet.signal.sample_rate_hz
        for turn in range(count // sources):
            at_ns = site.fleet.now_ns + turn * QUIET_EVERY_S * SECOND
            quiet = [
                QuietWindow(
                    stable_id("s", b.source, at_ns), b.source, at_ns, at_ns + 4 * SECOND, b.values, "quiet"
                )
                for b in fleet.blocks(window_s, window_s)
            ]
            learner.observe([], quiet, {"phasor": live})
            if (turn + 1) % (3600 // QUIET_EVERY_S) == 0:
                with store.transaction():
                    quiet_windows.add(store, quiet)
                results[update_prototypes(store).result] += 1
                live = versions.load(store, versions.active_id(store))
        print(f"seed {seed}: {count} quiet windows; updates {dict(results)}; pool {pool.counts(store)}")
        truth, classes = site.names(test), site.fleet.classes
        said = [answers(m.classifier, [f.window for f in test], store.settings) for m in (before, live)]
    recalls = [recall_score(truth, [n or NORMAL for n in s], labels=classes, average=None) for s in said]
    for name, was, now in zip(classes, *recalls, strict=True):
        total = truth.count(name)
        print(f"  {name:20} {round(was * total):3} then {round(now * total):3} of {total}")
    print(f"  classes whose recall fell: {int(np.sum(recalls[1] < recalls[0]))}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument(
        "--flood", type=int, metavar="WINDOWS", help="measure a flood of quiet windows instead"
    )
    options = parser.parse_args()
    torch.set_num_threads(1)
    gains: dict[str, list[float]] = {name: [] for name in DRIFTS}
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        with tempfile.TemporaryDirectory() as folder:
            trained = Path(folder, "trained")
            fleet = first_model(trained, seed)
            if options.flood:
                flood(trained, fleet, seed, options.flood)
                continue
            for name, drift in DRIFTS.items():
                state = shutil.copytree(trained, Path(folder, name))
                frozen, live, results = stream(state, copy.deepcopy(fleet), drift)
                gains[name].append(live - frozen)
                print(
                    f"seed {seed} {name:10} frozen {frozen:.1f} pool {live:.1f} {dict(results)}", flush=True
                )
    for name, values in gains.items() if not options.flood else ():
        print(f"{name}: the pool changes macro-F1 by {with_interval(values)} points")


if __name__ == "__main__":
    main()
