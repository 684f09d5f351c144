"""Tells a magnitude that is exactly zero because a value was lost from one on a line that is dead.

A PMU's filter takes several frames to reach zero and to leave it, and a fault that takes one phase there
moves the others. So rows are held back from the first zero until it has either gone or lasted.
"""

from collections import Counter

import numpy as np

from gridcls.signals.samples import Floats, Ints
from gridcls.signals.signal import Signal
from gridcls.wire import Checkpointed

_BELIEVE_S, _BELIEVE_ALONE_S = 0.1, 1.0
_STEADY = 0.05


def patterns(flags: np.ndarray, signal: Signal) -> Ints:
    """For each row, a bit for each magnitude that is flagged."""
    bits = np.zeros(len(flags), np.int64)
    if signal.kind == "phasor" and np.count_nonzero(flags):
        for at in np.flatnonzero(flags.any(axis=0)).tolist():
            if signal.channels[at].endswith("_mag"):
                bits += flags[:, at] * (1 << at)
    return bits


class Zeros(Checkpointed):
    believed: int = 0  # the channels that really are at zero
    doubted: int = 0
    doubted_rows: int = 0
    patience: int = 0  # so many rows of them are believed
    held: bytes = b""

    def filter(self, rows: Floats, before: bytes, signal: Signal, problems: Counter[str]) -> Floats:
        """`before` is the row before these, if there was one."""
        zeros = patterns(rows == 0, signal)
        if not self.held and (zeros == self.believed).all():
            return rows
        masked, passed, most = patterns(np.isnan(rows), signal), [], 2 + round(2 * signal.sample_rate_hz)
        for row, zero, unknown in zip(rows, zeros.tolist(), masked.tolist(), strict=True):
            self.believed &= zero | unknown
            new = zero & ~self.believed
            if self.held and (not (new or unknown & self.doubted) or len(self.held) > most * row.nbytes):
                passed.append(self.release(signal, problems).tobytes())
            if new and not self.held:
                self.patience = _patience(row, before, signal)
            before = row.tobytes()
            if not (new or self.held):
                passed.append(before)
                continue
            self.held += before
            self.doubted, self.doubted_rows = self.doubted | new, self.doubted_rows + bool(new)
            if self.doubted_rows > self.patience:
                self.believed, self.doubted = self.believed | new, 0
                passed.append(self.release(signal, problems).tobytes())
        return np.frombuffer(b"".join(passed), np.float32).reshape(-1, len(signal.channels))

    def release(self, signal: Signal, problems: Counter[str]) -> Floats:
        """The rows that are held, with the zeros that are still in doubt masked."""
        rows = np.frombuffer(self.held, np.float32).reshape(-1, len(signal.channels)).copy()
        if self.doubted:
            lost = (rows == 0) & np.array([self.doubted >> at & 1 for at in range(rows.shape[1])], bool)
            rows[lost] = np.nan
            problems["zero_value"] += int(lost.any(axis=1).sum())
        self.held, self.doubted, self.doubted_rows = b"", 0, 0
        return rows


def _patience(row: Floats, before: bytes, signal: Signal) -> int:
    magnitudes = np.array(signal.phasor_parts("_mag")) & (np.nan_to_num(row) != 0)
    voltages = np.array([name.startswith("v") for name in signal.channels])
    earlier = np.frombuffer(before, np.float32) if before else np.full_like(row, np.nan)
    alone = (magnitudes & voltages).any() and (np.abs(row - earlier) <= _STEADY * row)[magnitudes].all()
    return max(1, int((_BELIEVE_ALONE_S if alone else _BELIEVE_S) * signal.sample_rate_hz))
