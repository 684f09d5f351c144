"""Real models, trained on the simulator, for tests that need one to serve."""

from dataclasses import asdict

from gridcls import ExTPACLClassifier
from gridcls.config.load import validate
from gridcls.model.version import ModelVersion
from gridcls.signals.signal import Signal
from gridcls.signals.simulator.fleet import classes, default_signal, examples


def simulated_model(seed=0):
    return ModelVersion(f"v{seed + 1}", _fitted(default_signal(), 120, seed))


def simulated_waveform_model():
    """For the waveforms of a site whose `[signal]` is the simulator's phasors, as its second version."""
    common = validate({"signal": asdict(default_signal())}).of_kind("waveform")
    return ModelVersion("v2", _fitted(Signal.of(common), common.window_samples, 0))


def _fitted(signal, window_samples, seed):
    labels = [*classes(signal)] * 6 + ["normal"] * 40
    classifier = ExTPACLClassifier(signal=signal, random_state=seed)
    return classifier.fit(examples(signal, labels, window_samples, seed), labels)
