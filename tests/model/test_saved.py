import json
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load, save

from gridcls.model.saved import from_bytes, to_bytes
from tests.launch import _CONTEXT

ROOT = Path(__file__).parents[2]


def contents(blob):
    header = json.loads(blob[8 : 8 + int.from_bytes(blob[:8], "little")])
    arrays = {name: array.copy() for name, array in load(blob).items()}
    return json.loads(header["__metadata__"]["manifest"]), arrays


def assert_holds(new, old):
    """All that the old file has is there under the same name. Fields may have been added."""
    if isinstance(old, dict | tuple):
        for key in old if isinstance(old, dict) else range(len(old)):
            assert_holds(new[key], old[key])
    else:
        np.testing.assert_equal(new, old)


@pytest.fixture(scope="module")
def released():
    with tarfile.open(ROOT / "tests" / "released" / "state.tar.xz") as archive:
        return archive.extractfile("gridcls-state/models/v1.safetensors").read()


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
        lambda manifest, arrays: arrays.pop("model.mixture.metric"),
        lambda manifest, arrays: arrays.update({"model.mixture.anchors": np.zeros((1, 1))}),
        lambda manifest, arrays: arrays["model.mixture.prototypes"].fill(np.nan),
        lambda manifest, arrays: arrays["model.mixture.experts.forest.children"][-1].fill(10**6),
    ],
)
def test_a_damaged_model_is_refused_when_it_is_loaded(model, damage):
    manifest, arrays = contents(to_bytes(model))
    damage(manifest, arrays)
    with pytest.raises(ValueError, match="not a usable gridcls model"):
        from_bytes(save(arrays, {"manifest": json.dumps(manifest)}))


def test_a_released_version_is_checked_too_and_its_next_fine_tune_starts_from_the_base_model(released):
    manifest, arrays = contents(released)
    arrays["model.mixture.panel.forest.children"][-1].fill(10**6)
    with pytest.raises(ValueError, match="forest is damaged"):
        from_bytes(save(arrays, {"manifest": json.dumps(manifest)}))

    old = from_bytes(released)
    windows, labels = old.fitted_.memory.windows, old.classes_[old.fitted_.memory.codes]
    new = old.fine_tune(windows[:1], labels[:1])
    assert (len(old.expert_names), new.expert_names) == (4, ("encoder", "forest"))
    assert new.score(windows, labels) > 0.9


def test_an_assessment_can_be_imported_without_torch():
    code = "import sys, gridcls.model.assessment; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_stored_names_are_those_of_format_1(released):
    assert_holds(contents(to_bytes(from_bytes(released))), contents(released))


def test_renaming_attributes_changes_no_file(released, tmp_path):
    # Of a dataclass, the recipe, the signal, the panel and each torch module.
    names = "sharpness|conv_width|nominal_frequency_hz|forest|router_bias|convolutions|key_value"
    shutil.copytree(ROOT / "gridcls", tmp_path / "gridcls", ignore=shutil.ignore_patterns("__pycache__"))
    for file in tmp_path.rglob("*.py"):
        pattern = rf'\b({names})\b(?=":)' if file.name == "stored_names.py" else rf'\b({names})\b(?!")'
        file.write_text(re.sub(pattern, r"\1_renamed", file.read_text("utf-8")), "utf-8")
    signal = tmp_path / "gridcls" / "signals" / "signal.py"
    signal.write_text(re.sub(rf'"({names})"', r'"\1_renamed"', signal.read_text("utf-8")), "utf-8")
    code = f"""
import pathlib, sys
for name in [name for name in sys.modules if name.startswith("gridcls")]:
    del sys.modules[name]
sys.path.insert(0, {str(tmp_path)!r})
from gridcls.model.saved import from_bytes, to_bytes
model = from_bytes(released)
model.fitted_.mixture.network.router_bias_renamed
pathlib.Path(sys.path[0], "saved").write_bytes(to_bytes(model))
"""
    process = _CONTEXT.Process(target=exec, args=(code, {"released": released}))  # it has torch loaded
    process.start()
    process.join()
    assert_holds(contents((tmp_path / "saved").read_bytes()), contents(released))
