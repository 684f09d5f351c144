"""A source's operating point, read from one quiet window.

The model's features are relative to the window's own start, so it is blind to these.
"""

import numpy as np

from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal

GENERIC_CHANNELS = 8


def operating_point(window: Floats, signal: Signal) -> dict[str, complex]:
    """Those that it has of `voltage` and `current`, in its units, and `power angle`, as a unit phasor."""
    if signal.kind == "phasor":
        voltage = _mean(window[:, signal.columns("va_mag", "vb_mag", "vc_mag", "v1_mag")])
        current = _mean(window[:, signal.columns("ia_mag", "ib_mag", "ic_mag", "i1_mag")])
        pairs = [signal.columns(f"v{phase}_ang", f"i{phase}_ang") for phase in "abc1"]
        powers = [np.exp(1j * np.radians(window[:, p[0]] - window[:, p[1]])) for p in pairs if len(p) == 2]
    else:
        voltage = _mean(window[:, signal.columns("va", "vb", "vc", "vab", "vbc", "vca")] ** 2) ** 0.5
        current = _mean(window[:, signal.columns("ia", "ib", "ic")] ** 2) ** 0.5
        carrier = np.exp(-2j * np.pi * np.arange(len(window)) / signal.samples_per_cycle)
        phasors = carrier @ np.nan_to_num(window)
        pairs = [signal.columns(f"v{phase}", f"i{phase}") for phase in "abc"]
        powers = [phasors[p[0]] * phasors[p[1]].conjugate() for p in pairs if len(p) == 2]
    power = _mean(np.array(powers))
    found = {"voltage": voltage, "current": current, "power angle": power / abs(power) if power else 0}
    return {name: value for name, value in found.items() if value}


def spreads(window: Floats, signal: Signal) -> dict[str, tuple[float, float]]:
    """The mean and the standard deviation of the first channels of a generic signal, where they vary."""
    found = {}
    for name, column in zip(signal.channels[:GENERIC_CHANNELS], window.T, strict=False):
        values = column[np.isfinite(column)].astype(np.float64)
        if values.size and values.std() > 0:
            found[name] = float(values.mean()), float(values.std())
    return found


def _mean(values: np.ndarray) -> complex:
    """Of what is not missing; 0 if all is."""
    present = values[np.isfinite(values)]
    return complex(present.mean()) if present.size else 0
