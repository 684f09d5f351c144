"""Short circuits, and the reclosing sequences that follow them."""

from dataclasses import replace

import numpy as np

from gridcls.signals.simulator.scene import Scene, SimulatedDisturbance, Term
from gridcls.signals.simulator.sites import TURN, Complexes

KINDS = ("lg", "ll", "llg", "lll")
_KIND_SHARES = (0.7, 0.15, 0.1, 0.05)


def fault(kind: str, scene: Scene) -> SimulatedDisturbance:
    length_s, shot = _shot(kind, scene)
    felt = scene.severity * scene.nearness
    shaken_off = Term(np.ones_like, current=-scene.bus.load * scene.between(0, 0.12) * felt)
    swing = scene.swing(scene.between(0, 0.008) * felt, 0.8)
    return SimulatedDisturbance(length_s, [*shot, shaken_off, swing])


def reclosing(locks_out: bool, scene: Scene) -> SimulatedDisturbance:
    """The nearest source's breaker trips and recloses, until the fault is gone or it locks out.

    Its voltage transformers are on the line side. The other sources see each shot as a dip. A line that is
    locked out is closed by hand some minutes later.
    """
    fault_s, shot = _shot(KINDS[scene.rng.choice(len(KINDS), p=_KIND_SHARES)], scene)
    dead_s = [scene.between(0.3, 1), scene.between(3, 15), scene.between(10, 18)]
    recloses = int(scene.rng.integers(1, len(dead_s) + 1))
    dead_s = dead_s[:recloses] + [scene.between(120, 300)] * locks_out
    terms, closed_s = [], 0.0
    for pause_s in dead_s:
        terms += [replace(term, start_s=closed_s, end_s=closed_s + term.end_s) for term in shot]
        opened_s, closed_s = closed_s + fault_s, closed_s + fault_s + pause_s
        if scene.rank == 0:
            terms.append(Term(np.ones_like, opened=1, start_s=opened_s, end_s=closed_s, fade_s=0))
    if scene.rank:
        return SimulatedDisturbance(opened_s, terms)
    return SimulatedDisturbance(closed_s, terms, measures={"trips": len(dead_s), "recloses": recloses})


def _shot(kind: str, scene: Scene) -> tuple[float, list[Term]]:
    """A fault from its inception until it is cleared, and how long that takes."""
    bus = scene.bus
    z1 = bus.impedance / abs(bus.impedance)
    z0 = z1 * scene.between(0.8, 2.5)
    flow = _fault_currents(kind, z1, z0, scene)
    # Lines that are not transposed turn a little of any fault's current into zero sequence.
    flow[0] += flow[1] * scene.between(0, 0.12) * np.exp(1j * scene.between(-np.pi, np.pi))
    flow = flow * TURN ** (np.array([2, 0, 1]) * scene.rng.integers(3))
    flow = flow * scene.sized(0.1, 0.8) * np.array([bus.earthing, 1, 1])
    voltage = -flow * np.array([z0, z1, z1])
    # Only part of the fault's current passes this device.
    current = flow * scene.between(0.2, 0.8) / abs(bus.impedance)
    cycles = scene.between(3, 7 if scene.signal.kind == "waveform" else 14, growth=0.25)
    length_s = cycles / scene.signal.nominal_frequency_hz
    flowing = [Term(np.ones_like, voltage, current), *scene.offset(current)]
    return length_s, [replace(term, end_s=length_s, fade_s=0) for term in flowing]


def _fault_currents(kind: str, z1: complex, z0: complex, scene: Scene) -> Complexes:
    """The sequence networks joined as each kind of fault joins them, symmetrical about phase a."""
    resistance = scene.between(0, 0.5, growth=0.5)
    if kind == "lg":
        return np.full(3, 1 / (2 * z1 + z0 + 3 * resistance))
    if kind == "ll":
        return np.asarray(np.array([0, 1, -1]) / (2 * z1 + resistance))
    if kind == "llg":
        # Through dry ground it comes close to a fault between two phases alone.
        earth = z0 + np.exp(scene.between(-2, 3.2))
        positive = 1 / (z1 + z1 * earth / (z1 + earth))
        return np.array([-z1 / (z1 + earth) * positive, positive, -earth / (z1 + earth) * positive])
    # The three arcs are never quite alike.
    return np.asarray(np.array([0, 1, -(scene.between(0, 0.8) ** 2)]) / (z1 + resistance))
