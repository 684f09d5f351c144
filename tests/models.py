"""A real model, trained on the simulator, for tests that need one to serve."""

from gridcls import ExTPACLClassifier
from gridcls.model.version import ModelVersion
from gridcls.signals.simulator.fleet import classes, default_signal, examples


def simulated_model(seed=0):
    signal = default_signal()
    labels = [*classes(signal)] * 6 + ["normal"] * 40
    classifier = ExTPACLClassifier(signal=signal, random_state=seed)
    return ModelVersion(f"v{seed + 1}", classifier.fit(examples(signal, labels, 120, seed), labels))
