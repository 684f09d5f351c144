import json
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load, save

from gridcls.model.saved import from_bytes, to_bytes


def test_a_loaded_model_says_exactly_the_same(model, fresh):
    X, y = fresh
    moved = model.with_pool(X, y, np.ones(len(y)))
    loaded = from_bytes(to_bytes(moved))
    assert loaded.get_params() == moved.get_params()
    for name, values in vars(moved.assess(X)).items():
        np.testing.assert_array_equal(getattr(loaded.assess(X), name), values)
    np.testing.assert_array_equal(loaded.nearest(X), moved.nearest(X))
    np.testing.assert_array_equal(loaded.anchors_, model.anchors_)


def test_other_bytes_are_refused(model):
    for blob in b"", b"not a model", to_bytes(model)[:-9], save({"x": np.zeros(2)}):
        with pytest.raises(ValueError, match="not a usable gridcls model"):
            from_bytes(blob)


@pytest.mark.parametrize(
    "damage",
    [
        lambda manifest, arrays: manifest.update(format=99),
        lambda manifest, arrays: manifest["classes"].pop(),
        lambda manifest, arrays: manifest["model"]["mixture"].update(sharpness="high"),
        lambda manifest, arrays: manifest["model"]["mixture"]["network"]["recipe"].update(hidden=8),
        lambda manifest, arrays: arrays.pop("model.mixture.appearance"),
        lambda manifest, arrays: arrays.update({"model.mixture.anchors": np.zeros((1, 1))}),
        lambda manifest, arrays: arrays["model.mixture.prototypes"].fill(np.nan),
        lambda manifest, arrays: arrays["model.mixture.panel.forest.children"][-1].fill(10**6),
    ],
)
def test_a_damaged_model_is_refused_when_it_is_loaded(model, damage):
    blob = to_bytes(model)
    header = json.loads(blob[8 : 8 + int.from_bytes(blob[:8], "little")])
    manifest = json.loads(header["__metadata__"]["manifest"])
    arrays = {name: array.copy() for name, array in load(blob).items()}
    damage(manifest, arrays)
    with pytest.raises(ValueError, match="not a usable gridcls model"):
        from_bytes(save(arrays, {"manifest": json.dumps(manifest)}))


def test_an_assessment_can_be_imported_without_torch():
    code = "import sys, gridcls.model.assessment; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
