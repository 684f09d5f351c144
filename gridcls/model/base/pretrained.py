"""A base model, its file in the package, and what it says about windows.

Shapes: N windows, F tracks, K classes, D expert width.
"""

import copy
import json
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import msgspec
import numpy as np
import torch
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from gridcls.model.assessment import Assessment
from gridcls.model.base.inputs import base_steps
from gridcls.model.paper_network import PaperNetwork, in_batches
from gridcls.model.recipe import Recipe
from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal

_ARRAYS = ("centre", "spread", "prototypes", "metric")


@dataclass(frozen=True)
class Pretrained:
    classes: tuple[str, ...]
    centre: Floats  # (F, 1) of each track
    spread: Floats  # (F, 1)
    network: PaperNetwork
    prototypes: Floats  # (K, D)
    metric: Floats  # (D, D) after which a class reaches about 1 from its prototype

    def steps(self, windows: Floats, signal: Signal) -> Floats:
        """What the network reads of `windows` (N, T, C)."""
        return (base_steps(windows, signal) - self.centre) / self.spread

    def assess(self, steps: Floats) -> Assessment:
        # In double precision, so that an answer does not depend on the other windows of its batch.
        output = in_batches(self._exact, steps.astype(np.float64))
        fused, proba = output.fused.numpy(), output.logits.softmax(1).float().double().numpy()
        reach = np.linalg.norm((fused[:, None] - self.prototypes) @ self.metric, axis=2)
        novelty = reach.min(1).astype(np.float32)
        return Assessment(
            proba, novelty, novelty > 1, fused.astype(np.float32), output.weights.float().numpy()
        )

    @cached_property
    def _exact(self) -> PaperNetwork:
        return copy.deepcopy(self.network).double()

    def save(self, path: Path) -> None:
        arrays = {f"network.{name}": part.numpy() for name, part in self.network.state_dict().items()}
        arrays |= {name: np.ascontiguousarray(getattr(self, name)) for name in _ARRAYS}
        manifest = {"classes": self.classes, "recipe": self.network.recipe, "sizes": self.network.sizes}
        save_file(arrays, path, {"manifest": msgspec.json.encode(manifest).decode()})

    @staticmethod
    def load(path: Path) -> "Pretrained":
        with safe_open(path, "numpy") as file:
            manifest = json.loads(file.metadata()["manifest"])
        arrays = load_file(path)
        with torch.random.fork_rng([]):
            network = PaperNetwork(msgspec.convert(manifest["recipe"], Recipe), *manifest["sizes"])
        network.load_state_dict(
            {name: torch.tensor(arrays[f"network.{name}"]) for name in network.state_dict()}
        )
        return Pretrained(
            tuple(manifest["classes"]), network=network.eval(), **{name: arrays[name] for name in _ARRAYS}
        )


def shipped_path(kind: str) -> Path:
    return Path(__file__).with_name(f"{kind}.safetensors")


@cache
def shipped(kind: str) -> Pretrained:
    return Pretrained.load(shipped_path(kind))
