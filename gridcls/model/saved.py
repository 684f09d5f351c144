"""A fitted classifier as one safetensors blob: its arrays, and a JSON manifest in the metadata.

A model is a tree of dataclasses. Loading builds only the types that their fields declare, so nothing in a
blob can name code to run. The names in a blob are those of `stored_names`, not Python's.
"""

import json
from dataclasses import fields, is_dataclass
from typing import Any, get_args, get_origin, get_type_hints

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from gridcls.model.estimator import ExTPACLClassifier, Fitted, Model, torch_device
from gridcls.model.mixture import Mixture
from gridcls.model.paper_model import PaperModel
from gridcls.model.paper_network import PaperNetwork
from gridcls.model.recipe import Recipe
from gridcls.model.score_network import ScoreNetwork
from gridcls.model.site.site_model import SiteModel
from gridcls.model.stored_names import FIELDS, LAYERS

# Raise this with any change to the features or the saved fields: old weights would be silently wrong.
FORMAT = 1

Arrays = dict[str, NDArray[Any]]


def to_bytes(classifier: ExTPACLClassifier) -> bytes:
    arrays: Arrays = {}
    seed = classifier.random_state
    manifest = {
        "format": FORMAT,
        "classes": classifier.classes_.tolist(),
        "preset": classifier.preset if isinstance(classifier.preset, str) else None,
        "random_state": int(seed) if isinstance(seed, int | np.integer) else None,
        "model": _flatten(classifier.fitted_, "model", arrays),
    }
    return save(arrays, {"manifest": json.dumps(manifest)})


def from_bytes(blob: bytes, device: str = "cpu") -> ExTPACLClassifier:
    """Raises ValueError for anything but a whole model in this format."""
    target = torch_device(device)
    try:
        arrays = load(bytes(blob))
        header = json.loads(blob[8 : 8 + int.from_bytes(blob[:8], "little")])
        manifest = json.loads(header["__metadata__"]["manifest"])
        if manifest["format"] != FORMAT:
            raise ValueError(
                f"its format is {manifest['format']}, and this gridcls reads {FORMAT}; train again"
            )
        if not all(
            np.isfinite(array).all() for name, array in arrays.items() if name != "model.memory.windows"
        ):
            raise ValueError("it holds numbers that are not finite")
        fitted: Fitted = _build(Fitted, manifest["model"], "model", arrays)
        preprocessor = fitted.mixture.preprocessor
        preset = manifest["preset"] or preprocessor.recipe
        classifier = ExTPACLClassifier(preprocessor.signal, preset, manifest["random_state"], device)
        classifier.classes_, classifier.fitted_ = np.array(manifest["classes"]), fitted
        _try_out(classifier)
    except (SafetensorError, msgspec.MsgspecError, *_MISFITS) as error:
        raise ValueError(f"not a usable gridcls model: {error}") from error
    fitted.mixture.network.to(target)
    return classifier


_MISFITS = (ValueError, LookupError, TypeError, AttributeError, RuntimeError, ArithmeticError)


def _try_out(classifier: ExTPACLClassifier) -> None:
    """Parts that do not fit together should fail here, and not in the middle of a stream."""
    fitted = classifier.fitted_
    window = fitted.memory.windows[:1]
    if isinstance(fitted.mixture, SiteModel) and fitted.mixture.experts.forest:
        fitted.mixture.experts.forest.check(fitted.mixture.preprocessor(window)[1].shape[1])
    if isinstance(fitted.mixture, Mixture) and fitted.mixture.solved_experts.forest:
        fitted.mixture.solved_experts.forest.check(len(fitted.mixture.appearance))
    proba = classifier.predict_proba(window)
    classifier.nearest(window)
    if proba.shape != (1, *classifier.classes_.shape) or not np.isfinite(proba).all():
        raise ValueError("its classes do not match its weights")
    if fitted.mixture.anchors.shape != fitted.mixture.prototypes.shape:
        raise ValueError("its anchors do not match its prototypes")


def _flatten(value: Any, path: str, arrays: Arrays) -> Any:
    """What JSON can hold of `value`. The rest goes into `arrays`."""
    if isinstance(value, np.ndarray):
        arrays[path] = np.ascontiguousarray(value)
        return "array"
    if isinstance(value, PaperNetwork | ScoreNetwork):
        names = _tensor_names(value, path)
        arrays |= {names[key]: tensor.cpu().numpy() for key, tensor in value.state_dict().items()}
        return {"recipe": _flatten(value.recipe, path, arrays), "sizes": value.sizes}
    if is_dataclass(value):
        return {
            stored: _flatten(getattr(value, attribute), f"{path}.{stored}", arrays)
            for attribute, stored in _field_names(type(value)).items()
        }
    return value


def _build(kind: Any, saved: Any, path: str, arrays: Arrays) -> Any:
    if kind == Model and "router" in saved:
        kind = SiteModel
    elif kind == Model:
        kind = PaperModel if saved["network"]["recipe"]["expert_width"] else Mixture
    if type(None) in get_args(kind):
        return None if saved is None else _build(get_args(kind)[0], saved, path, arrays)
    if get_origin(kind) is np.ndarray:
        return arrays[path]
    if kind in (PaperNetwork, ScoreNetwork):
        with torch.random.fork_rng([]):
            network = kind(_build(Recipe, saved["recipe"], path, arrays), *saved["sizes"])
        network.load_state_dict(
            {key: torch.tensor(arrays[stored]) for key, stored in _tensor_names(network, path).items()}
        )
        return network.eval()
    if isinstance(kind, type) and is_dataclass(kind):
        hints = get_type_hints(kind)
        return kind(
            **{
                attribute: _build(hints[attribute], saved[stored], f"{path}.{stored}", arrays)
                for attribute, stored in _field_names(kind).items()
                if stored in saved  # else its default: the file is older than the field
            }
        )
    return msgspec.convert(saved, kind)


def _field_names(kind: type) -> dict[str, str]:
    """Goes by the class's own fields, so that one without a stored name fails instead of being left out."""
    return {field.name: FIELDS[kind][field.name] for field in fields(kind)}


def _tensor_names(network: torch.nn.Module, path: str) -> dict[str, str]:
    """The stored name for each key of the network's `state_dict`."""
    names = {}
    for key in network.state_dict():
        owner, stored = network, [path]
        for attribute in key.split("."):
            own = LAYERS.get(type(owner))
            stored.append(own[attribute] if own else attribute)
            owner = getattr(owner, attribute)
        names[key] = ".".join(stored)
    return names
