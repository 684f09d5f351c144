"""What skipping windows in a calm costs in recall, for events that only the site's model finds.

    python -m benchmarks.skipped_windows

The peer is the same engine and model, scoring every hop. Disturbances that the engine finds with no model are
left out. Default settings leave the model few, so the detector, and then the rules too, are turned off.
"""

import argparse
from dataclasses import asdict
from unittest.mock import patch

from threadpoolctl import threadpool_limits

from gridcls import ExTPACLClassifier
from gridcls.config.load import validate
from gridcls.model.version import ModelVersion
from gridcls.reports.evaluation import match
from gridcls.signals.samples import SECOND
from gridcls.signals.simulator.disturbances import GRID_WIDE
from gridcls.signals.simulator.fleet import Fleet, classes, default_signal, examples
from gridcls.stream.detect import model_trigger
from gridcls.stream.detect.engine import Engine
from gridcls.stream.replay import reports
from tests.grids import Result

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
        with patch.object(model_trigger, "STIRS_FROM", -1):
            every_hop, many = play(settings, classifier, blocks, truth)
        peer, ours = left & every_hop, left & skipping
        counts = f"{len(left):6}{len(peer):11}{len(ours):10}{len(peer - ours):8}"
        print(f"{name:20}{title:17}{counts}{few / many:10.0%}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--disturbances", type=int, default=1000, help="in each simulated fleet")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(f"{'':37}{'left':>6}{'every hop':>11}{'skipping':>10}{'missed':>8}{'windows':>10}")
    with threadpool_limits(1):
        for kind in ("phasor", "waveform"):
            compare(f"simulated {kind}", *simulated(kind, options.disturbances, options.seed))


if __name__ == "__main__":
    main()
