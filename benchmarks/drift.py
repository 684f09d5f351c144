"""Whether drift stays silent through a steady day, and how soon it fires after a change.

python -m benchmarks.drift --seeds 3
python -m benchmarks.drift --recordings DATA   # real windows; DATA holds windows/generator.npz
"""

import argparse
import copy
import math
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import torch

from benchmarks.pool import STEP_S, first_model
from benchmarks.simulated_site import SIGNAL, Site, add_guesses, by_minute, open_store
from gridcls.config.learning import Drift
from gridcls.labeling.learning.drift import SourceWatch
from gridcls.labeling.learning.learner import Learner
from gridcls.records import QuietWindow
from gridcls.signals.samples import SECOND
from gridcls.signals.signal import Signal
from gridcls.signals.simulator.fleet import Fleet
from gridcls.store import versions

DAY_S = 86_400
# By name: hours of steady running, the step after them, hours after that, and the daily swing in load.
SCENES = {
    "steady day": (24, 0.0, 0, 0.0),
    "day with load swinging 30 %": (24, 0.0, 0, 0.3),
    "step of 1": (2, 1.0, 3, 0.0),
    "step of 1 under that swing": (2, 1.0, 3, 0.3),
    "step of 0.5": (2, 0.5, 3, 0.0),
}


def watch(folder: Path, fleet: Fleet, before_h: int, step: float, after_h: int, swing: float) -> str:
    with open_store(folder, enabled=False) as store:
        store.set_fact("drift", None)
        site, learner, model = Site(store, fleet), Learner(store), versions.load(store, "v1")
        currents = SIGNAL.columns("ia_mag", "ib_mag", "ic_mag")
        step_ns = fleet.now_ns + before_h * 3600 * SECOND
        fleet.shift(step, step_ns)
        for _ in range((before_h + after_h) * 3600 // STEP_S):
            findings, quiet = site.record(STEP_S)
            add_guesses(findings, model)
            for sample in quiet:
                sample.window[:, currents] *= 1 + swing * math.sin(
                    math.tau * sample.start_ns / SECOND / DAY_S
                )
            for some_findings, some_quiet in by_minute(findings, quiet):
                learner.observe(some_findings, some_quiet, {"phasor": model})
                if learner.drifting:
                    at_ns = max([s.end_ns for s in some_quiet] + [f.event.end_ns for f in some_findings])
                    minutes = (at_ns - step_ns) / SECOND / 60
                    when = f"after {minutes:.0f} min" if step and minutes > 0 else "FALSELY"
                    return f"fired {when}: {store.fact('drift')['what']}"
    return "silent"


def generator_settings(data: Path) -> tuple[Signal, list[np.ndarray]]:
    """The two cycles before each laboratory fault, grouped by the power at which the generator ran."""
    stored = np.load(data / "windows" / "generator.npz")
    rate_hz, nominal_hz = float(stored["sample_rate_hz"]), float(stored["nominal_frequency_hz"])
    signal = Signal("waveform", rate_hz, nominal_hz, stored["channels"])
    windows = stored["X"][:, : round(2 * signal.samples_per_cycle)].astype(np.float32)
    carrier = np.exp(-2j * np.pi * np.arange(windows.shape[1]) / signal.samples_per_cycle)
    phasors = carrier @ windows * 2**0.5 / windows.shape[1]
    power = (phasors[:, :3] * phasors[:, 3:].conj()).sum(1)
    cells = list(zip(np.round(power.real / 500), np.round(power.imag / 500), strict=True))
    common = [cell for cell, count in Counter(cells).most_common() if count >= 200]
    return signal, [windows[[own == cell for own in cells]] for cell in common]


def first_alarm(signal: Signal, windows: np.ndarray) -> int | None:
    sources = SourceWatch(signal, Drift())
    for index, window in enumerate(windows):
        if sources.update(QuietWindow(str(index), "bench", index * SECOND, index * SECOND, window, "quiet")):
            return index
    return None


def recordings(data: Path) -> None:
    signal, groups = generator_settings(data)
    groups = [np.random.default_rng(0).permutation(group) for group in groups]
    false = sum(first_alarm(signal, group) is not None for group in groups)
    print(
        f"{len(groups)} operating points, {sum(map(len, groups))} windows: {false} fired while one was held"
    )
    pairs = [(one, other) for one in groups for other in groups if one is not other]
    alarms = [first_alarm(signal, np.concatenate([one[:100], other[:100]])) for one, other in pairs]
    delays = [alarm - 99 for alarm in alarms if alarm is not None and alarm >= 100]
    print(f"{len(delays)} of {len(pairs)} changes fired, after {min(delays)} to {max(delays)} windows")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--recordings", type=Path, metavar="DATA")
    options = parser.parse_args()
    torch.set_num_threads(1)
    if options.recordings:
        recordings(options.recordings)
        return
    for seed in range(options.seeds):
        with tempfile.TemporaryDirectory() as folder:
            fleet = first_model(Path(folder), seed)
            for name, scene in SCENES.items():
                print(f"seed {seed} {name}: {watch(Path(folder), copy.deepcopy(fleet), *scene)}", flush=True)


if __name__ == "__main__":
    main()
