"""A base model, its file in the package, and what it says about windows.

Only `Pretrained.network` imports torch.
Shapes: N windows, F tracks, K classes, D expert width.
"""

import json
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from gridcls.model.assessment import Assessment
from gridcls.model.base.frozen_network import FrozenNetwork
from gridcls.model.base.inputs import base_steps
from gridcls.model.recipe import Recipe
from gridcls.model.softmax import softmax
from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal

if TYPE_CHECKING:
    from gridcls.model.paper_network import PaperNetwork

_ARRAYS = ("centre", "spread", "prototypes", "metric")


@dataclass(frozen=True)
class Pretrained:
    classes: tuple[str, ...]
    centre: Floats  # (F, 1) of each track
    spread: Floats  # (F, 1)
    recipe: Recipe
    sizes: tuple[int, int, int]  # tracks, steps and classes
    state: dict[str, Floats]  # the network's weights
    prototypes: Floats  # (K, D)
    metric: Floats  # (D, D) after which a class reaches about 1 from its prototype

    def steps(self, windows: Floats, signal: Signal) -> Floats:
        """What the network reads of `windows` (N, T, C)."""
        return (base_steps(windows, signal) - self.centre) / self.spread

    def assess(self, steps: Floats) -> Assessment:
        output = self._frozen(steps)
        proba = softmax(self._frozen.head(output.fused), 1).astype(np.float32).astype(np.float64)
        apart = (output.fused @ self.metric)[:, None] - self.prototypes.astype(np.float64) @ self.metric
        novelty = np.sqrt(np.vecdot(apart, apart).min(1)).astype(np.float32)
        return Assessment(
            proba, novelty, novelty > 1, output.fused.astype(np.float32), output.weights.astype(np.float32)
        )

    @cached_property
    def _frozen(self) -> FrozenNetwork:
        # In double precision, so that an answer does not depend on the other windows of its batch.
        return FrozenNetwork(self.recipe, self.state, np.float64)

    @cached_property
    def network(self) -> "PaperNetwork":
        """As it was trained, and as a site's model stores it."""
        import torch

        from gridcls.model.paper_network import PaperNetwork

        with torch.random.fork_rng([]):
            network = PaperNetwork(self.recipe, *self.sizes)
        network.load_state_dict({name: torch.tensor(part) for name, part in self.state.items()})
        return network.eval()

    def save(self, path: Path) -> None:
        arrays = {f"network.{name}": part for name, part in self.state.items()}
        arrays |= {name: np.ascontiguousarray(getattr(self, name)) for name in _ARRAYS}
        manifest = {"classes": self.classes, "recipe": self.recipe, "sizes": self.sizes}
        save_file(arrays, path, {"manifest": msgspec.json.encode(manifest).decode()})

    @staticmethod
    def load(path: Path) -> "Pretrained":
        with safe_open(path, "numpy") as file:
            manifest = json.loads(file.metadata()["manifest"])
        arrays = load_file(path)
        return Pretrained(
            tuple(manifest["classes"]),
            recipe=msgspec.convert(manifest["recipe"], Recipe),
            sizes=tuple(manifest["sizes"]),
            state={name.removeprefix("network."): arrays[name] for name in arrays if name not in _ARRAYS},
            **{name: arrays[name] for name in _ARRAYS},
        )


def shipped_path(kind: str) -> Path:
    return Path(__file__).with_name(f"{kind}.safetensors")


@cache
def shipped(kind: str) -> Pretrained:
    return Pretrained.load(shipped_path(kind))
