"""What a device sees of a short circuit or an open conductor, by symmetrical components.

A change is (N, 3, 1): each phase's phasor over its own voltage before the event, so a balanced one is the
same in all three.
"""

from typing import NamedTuple

import numpy as np

from gridcls.signals.randomised.draws import Array, Draw, single, spin

FAULTS = ("fault_lg", "fault_ll", "fault_llg", "fault_lll")
ROTATION = spin(np.float32(-2 * np.pi / 3) * np.arange(3, dtype=np.float32))[:, None]
FIRST_PHASE = np.array([1, 0, 0], np.float32)[:, None]


class Change(NamedTuple):
    voltage: Array
    current: Array


def load_current(draw: Draw) -> Array:
    """Mostly a lagging load; else an export, a cable's charging, or a reversed current transformer."""
    return draw.either(0.55, draw.turn(-50, 15), draw.turn())


def short_circuit(draw: Draw, name: str, load: Array) -> Change:
    z1 = draw.turn(30, 88)
    z2 = z1 * draw.log(0.7, 1.3) * draw.turn(-10, 10)
    # Solid earthing; or through a resistor, a coil, or only the network's capacitance.
    solid = draw.chance(0.6)
    z0 = np.where(solid, z1 * draw.log(0.3, 5) * draw.turn(-25, 10), draw.log(4, 200) * draw.turn(-90, 90))
    arc = draw.either(0.55, draw.log(0.005, 0.4), draw.log(0.3, 12))
    i0, i1, i2 = _sequence_currents(name, z0, z1, z2, arc, arc * draw.log(0.1, 3))
    if name == "fault_lll":  # its three arcs may differ
        i2 = i1 * draw.chance(0.35) * draw.log(0.03, 0.35) * draw.turn()

    # The share of the fault's voltage change that reaches the device. Without solid earthing, the
    # neutral moves alike all over the network.
    near = draw.either(0.45, draw.uniform(0.75, 1), draw.log(0.06, 0.9))
    reach = near * spin(draw.uniform(-0.35, 0.35) * (1 - near))
    reach0 = np.where(solid, reach * near ** draw.uniform(-0.3, 0.8), draw.uniform(0.85, 1))
    voltage = [-z0 * i0 * reach0, -z1 * i1 * reach, -z2 * i2 * reach * draw.log(0.9, 1.1)]

    # The fault's current passes the device, either way; or the device feeds a load that only sees the dip.
    fed = draw.log(1.2, 60) * near**0.5 * draw.sign(0.75) * draw.turn(-15, 15)
    through = [i0 * fed * draw.log(0.3, 2), i1 * fed, i2 * fed * draw.log(0.8, 1.25) * draw.turn(-10, 10)]
    motors = draw.log(1, 5) * draw.turn(-50, 0)
    admittances = [draw.log(0.02, 1) * draw.turn(), draw.uniform(-0.5, 1.2), motors]
    stiff = draw.either(0.15, 0.0, 1.0)
    passes = draw.chance(0.7)
    current = [
        np.where(passes, own, dip * load * admittance * stiff)
        for own, dip, admittance in zip(through, voltage, admittances, strict=True)
    ]
    current[0] = current[0] * draw.chance(0.8)  # no earthed neutral on this side of the device

    # A transformer between them stops the zero sequence. A delta-star one also turns the other two
    # apart, which makes a fault to earth look like one between lines.
    blocked = draw.chance(0.2)
    flip = np.where(blocked, draw.sign(0.55), 1)
    # A floating neutral, or an instrument's own star point, moves a little in any fault.
    stray = draw.chance(0.25) * draw.log(0.02, 0.3) * draw.turn() * np.abs(voltage[1])
    voltage[0], current[0] = voltage[0] * ~blocked + stray, current[0] * ~blocked
    # No line's three phases are quite alike.
    uneven = 1 + draw.log(0.005, 0.1) * draw.turn(phases=3)
    sides = (_phases(zero, one, two * flip) * uneven for zero, one, two in (voltage, current))
    return _on_any_phase(draw, *sides)


def open_phase(draw: Draw, load: Array) -> Change:
    """Beyond the break the open phase is fed back through the load. Before it, only the current shows."""
    three_wire = _phases(0, -0.5, -0.5) * draw.uniform(0.8, 1) + (1 - FIRST_PHASE) * draw.uniform(0, 0.7)
    lost = draw.either(0.5, -FIRST_PHASE + (1 - FIRST_PHASE) * draw.uniform(0, 0.15), three_wire)
    lost = np.where(FIRST_PHASE, -draw.uniform(0.95, 1), lost)
    beyond = -FIRST_PHASE * draw.uniform(0.15, 1.5) * draw.turn(-15, 15)
    before = -lost * load * draw.log(0.002, 0.04) * draw.turn(40, 85)
    return _on_any_phase(draw, draw.either(0.5, beyond, before), lost * load)


def _sequence_currents(
    name: str, z0: Array, z1: Array, z2: Array, arc: Array, earth: Array
) -> tuple[Array, Array, Array]:
    """Zero, positive and negative, for a fault on the first phase or on the other two."""
    if name == "fault_lg":
        each = 1 / (z0 + z1 + z2 + 3 * arc)
        return each, each, each
    if name == "fault_ll":
        each = 1 / (z1 + z2 + 2 * arc)
        return 0 * each, each, -each
    if name == "fault_llg":
        negative, zero = z2 + arc, z0 + arc + 3 * earth
        positive = 1 / (z1 + arc + negative * zero / (negative + zero))
        return -positive * negative / (negative + zero), positive, -positive * zero / (negative + zero)
    positive = 1 / (z1 + arc)
    return 0 * positive, positive, 0 * positive


def _phases(zero: Array | float, positive: Array | float, negative: Array | float) -> Array:
    return single(zero * ROTATION.conj() + positive + negative * ROTATION)


def _on_any_phase(draw: Draw, voltage: Array, current: Array) -> Change:
    both = draw.any_phase(single(np.concatenate([voltage, current], axis=2)))
    return Change(both[..., :1], both[..., 1:])
