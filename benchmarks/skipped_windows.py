"""What skipping windows in a calm costs in recall, for events that only the site's model finds.

    python -m benchmarks.skipped_windows [--recordings DATA]

The peer is the same engine and model, scoring every hop. Disturbances that the engine finds with no model are
left out. Default settings leave the model few, so the detector, and then the rules too, are turned off.
"""

import argparse
import csv
from dataclasses import asdict
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow.parquet as pq
from threadpoolctl import threadpool_limits

from gridcls import ExTPACLClassifier
from gridcls.config.load import validate
from gridcls.model.version import ModelVersion
from gridcls.reports.evaluation import match
from gridcls.signals.samples import SECOND, Block, Span
from gridcls.signals.signal import Signal
from gridcls.signals.simulator.disturbances import GRID_WIDE
from gridcls.signals.simulator.fleet import Fleet, classes, default_signal, examples
from gridcls.signals.windows import anchored
from gridcls.stream.detect import window_scores
from gridcls.stream.detect.engine import Engine
from gridcls.stream.replay import reports
from tests.grids import PHASES, Result

_RECORD_ROWS = 255
NO_DETECTOR = {"detector": {"enabled": False}}
FAR_LIMITS = {"sag_pu": 0.02, "interruption_pu": 0.01, "swell_pu": 1.99, "transient_pu": 9}
SETTINGS = {
    "defaults": {},
    "no detector": NO_DETECTOR,
    "no rules either": NO_DETECTOR | {"rules": FAR_LIMITS | {"frequency_hz": 9, "rocof_hz_per_s": 999}},
}


def simulated(kind, disturbances, seed):
    """A model with ten labels a class, and another fleet to find them in."""
    signal, sources = default_signal(kind), 20
    settings = validate({"signal": asdict(signal)})
    local = [name for name in classes(signal) if name not in GRID_WIDE]
    labels = local * 10 + ["normal"] * 100
    classifier = ExTPACLClassifier(signal=signal, random_state=seed)
    classifier.fit(examples(signal, labels, settings.window_samples, seed), labels)
    interval_s = 8 * settings.window_s
    weights = dict.fromkeys(local, 1)
    fleet = Fleet(signal, sources, seed + 1, interval_s=interval_s, weights=weights, independent=True)
    blocks = list(fleet.blocks(interval_s * disturbances / sources, interval_s))
    return asdict(signal), classifier, blocks, fleet.truth


def generator(folder):
    """Real records, whose first eight cycles are normal. The model learns from five of each class."""

    def records(half, labels):
        table = pq.read_table(folder / f"{half}.parquet")
        times = table["time"].cast("int64").to_numpy().reshape(-1, _RECORD_ROWS)
        values = np.stack([table[name].to_numpy() for name in PHASES], 1).astype(np.float32)
        spans = [
            Span(
                "bench",
                *(np.datetime64(row[key].removesuffix("+00:00"), "ns").item() for key in ("start", "end")),
                row["label"],
            )
            for row in csv.DictReader((folder / labels).read_text().splitlines())
        ]
        return list(zip(times, values.reshape(-1, _RECORD_ROWS, 6), strict=True)), spans

    learn, spans = records("learn", "learn-labels-20.csv")
    windows, labels = [values[:128] for _, values in learn], ["normal"] * len(learn)
    for span in spans:
        times, values = next(record for record in learn if record[0][-1] > span.start_ns)
        windows.append(anchored(values, int(np.searchsorted(times, span.start_ns)), 128))
        labels.append(span.label)
    signal = Signal("waveform", 960, 60, PHASES)
    classifier = ExTPACLClassifier(signal=signal, random_state=0).fit(np.array(windows), labels)
    test, truth = records("test", "test-labels.csv")
    blocks = [Block("bench", times, values) for times, values in test]
    return asdict(signal) | {"triggered": True}, classifier, blocks, truth


def play(settings, classifier, blocks, truth):
    """The places in `truth` that were found, and the number of windows that were scored."""
    models = classifier and {settings.signal.kind: ModelVersion("v1", classifier)}
    result, scored = Result(), 0
    for report in reports(Engine(settings, models), blocks):
        result.add(report)
        scored += len(report.scores.confidence)
    return match(truth, result.events, round(settings.window_s * SECOND)).keys(), scored


def compare(name, signal, classifier, blocks, truth):
    for title, sections in SETTINGS.items():
        settings = validate({"signal": signal, "model": {"base": False}} | sections)
        left = set(range(len(truth))) - play(settings, None, blocks, truth)[0]
        skipping, few = play(settings, classifier, blocks, truth)
        with patch.object(window_scores, "STIRS_FROM", -1):
            every_hop, many = play(settings, classifier, blocks, truth)
        peer, ours = left & every_hop, left & skipping
        counts = f"{len(left):6}{len(peer):11}{len(ours):10}{len(peer - ours):8}"
        print(f"{name:20}{title:17}{counts}{few / many:10.0%}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--recordings", type=Path)
    parser.add_argument("--disturbances", type=int, default=1000, help="in each simulated fleet")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(f"{'':37}{'left':>6}{'every hop':>11}{'skipping':>10}{'missed':>8}{'windows':>10}")
    with threadpool_limits(1):
        for kind in ("phasor", "waveform"):
            compare(f"simulated {kind}", *simulated(kind, options.disturbances, options.seed))
        if options.recordings:
            compare("real generator", *generator(options.recordings / "streams" / "generator"))


if __name__ == "__main__":
    main()
