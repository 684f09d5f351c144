"""The simulated windows that a base model is pretrained on, as its network reads them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcls.model.base.inputs import base_steps
from gridcls.signals.randomised import phasor_events, phasors, waveform_events, waveforms
from gridcls.signals.randomised.draws import Draw
from gridcls.signals.randomised.faults import FAULTS
from gridcls.signals.samples import NORMAL, Ints

# Windows of a class for each drawn signal. Those that are hard to tell apart get more.
_EACH = 12
_MORE = dict.fromkeys((*FAULTS, "line_trip", "generation_loss", "load_loss", "oscillation"), 24)


class Corpus(NamedTuple):
    steps: NDArray[np.float16]  # (N, F, L)
    codes: Ints  # (N,)
    classes: list[str]


def simulate(kind: str, count: int, seed: int) -> Corpus:
    rng = np.random.default_rng(seed)
    source, events = (phasors, phasor_events) if kind == "phasor" else (waveforms, waveform_events)
    classes = sorted([*events.EVENTS, "fault"])
    steps, codes = None, list[int]()
    while len(codes) < count:
        signal, samples = source.draw_form(rng)
        for name in events.EVENTS:
            windows, shows, three_phase = source.windows(
                Draw(rng, _MORE.get(name, _EACH)), name, signal, samples
            )
            kept = np.flatnonzero(shows | (name == NORMAL))[: count - len(codes)]
            if not len(kept):
                continue
            part = base_steps(windows[kept], signal)
            steps = np.empty((count, *part.shape[1:]), np.float16) if steps is None else steps
            steps[len(codes) : len(codes) + len(kept)] = part
            typeless = ~three_phase[kept] & (name in FAULTS)
            codes += np.where(typeless, classes.index("fault"), classes.index(name)).tolist()
    assert steps is not None
    return Corpus(steps, np.array(codes), classes)
