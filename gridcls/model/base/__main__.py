"""Rebuilds the base models that ship in this folder, from a seed and nothing else.

python -m gridcls.model.base [phasor] [waveform]
"""

import argparse
import sys

import torch

from gridcls.model.base.corpus import simulate
from gridcls.model.base.pretrain import pretrain
from gridcls.model.base.pretrained import shipped_path
from gridcls.model.recipe import BASE

_WINDOWS = 45_000


def _show(update: int, loss: float) -> None:
    if not (update + 1) % 200:
        print(f"update {update + 1} of {BASE.updates}: loss {loss:.2f}", file=sys.stderr)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=["phasor", "waveform"])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if strange := set(options.kinds) - {"phasor", "waveform"}:
        parser.error(f"there is no base model for {', '.join(sorted(strange))}")
    torch.set_num_threads(1)  # more would add up in another order
    torch.set_flush_denormal(True)
    for kind in options.kinds:
        pretrain(simulate(kind, _WINDOWS, options.seed), BASE, options.seed, _show).save(shipped_path(kind))
        print(f"Wrote {shipped_path(kind)}")
