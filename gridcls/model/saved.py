"""A fitted classifier as one safetensors blob."""

import json
from dataclasses import asdict

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from gridcls.model.estimator import ExTPACLClassifier
from gridcls.signals.signal import Signal

ARRAYS = ("positions_", "mean_", "scale_", "weights_", "examples_", "anchors_", "prototypes_")


def to_bytes(classifier: ExTPACLClassifier) -> bytes:
    signal = classifier.signal and asdict(classifier.signal)
    manifest = {"format": 0, "signal": signal, "classes": classifier.classes_.tolist()}
    arrays = {name: np.ascontiguousarray(getattr(classifier, name)) for name in ARRAYS}
    return save(arrays, {"manifest": json.dumps(manifest)})


def from_bytes(blob: bytes, device: str = "cpu") -> ExTPACLClassifier:
    try:
        arrays = load(blob)
        header = json.loads(blob[8 : 8 + int.from_bytes(blob[:8], "little")])
        manifest = json.loads(header["__metadata__"]["manifest"])
        classifier = ExTPACLClassifier(manifest["signal"] and Signal(**manifest["signal"]), device=device)
        classifier.classes_ = np.array(manifest["classes"])
        for name in ARRAYS:
            setattr(classifier, name, arrays[name])
    except (SafetensorError, KeyError, TypeError) as error:
        raise ValueError(f"not a gridcls model: {error}") from error
    return classifier
