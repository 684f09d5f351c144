"""Learns what one source is from its own rows, and notices when that changes.

Rows are held back for a short stretch, and judged together: a source's first, a record's first, and those
from a row that casts doubt on the verdict. Which row that is follows from the rows alone, so the way that
they are batched changes nothing.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, compress

import msgspec
import numpy as np

from gridcls.config.detection import SourceSettings
from gridcls.config.roles import Kind
from gridcls.signals import nominal_frequency
from gridcls.signals.best_channels import in_use
from gridcls.signals.quality import LARGEST
from gridcls.signals.samples import SECOND, Block, Floats, Ints, in_roles
from gridcls.stream.detect.device import Device, Expected
from gridcls.stream.detect.device_rate import device_rate
from gridcls.wire import Checkpointed

# A stretch ends once it has so many rows over so many nanoseconds, by any of these.
_ENOUGH = ((32, 120_000_000), (6, 10 * SECOND), (32_768, 0))
_RECORD_GAP_NS = SECOND
_LONGEST_RECORD_S = 60
_PACE_ROWS, _PACE_S, _PACES_OFF = 16, 0.06, 3

# Rows in their device's channels. With no device, they cannot be read at the rate that they have.
Sorted = tuple[Device | None, Block]
Stated = tuple[float | None, float | None, bool | None]


class DeviceLearner(Checkpointed):
    device: Device | None = None
    stated: Stated = None, None, None  # the rate, nominal frequency and triggering, as its format gave them
    doubting: bool = True
    held_times: bytes = b""
    held_values: bytes = b""
    held_roles: tuple[str, ...] | None = None  # of those values, unless they are signal.channels
    nominal_is_sure: bool = False
    is_continuous: bool = False  # it has sent for longer than any record lasts
    count: int = 0  # of rows since the last verdict
    last_ns: int = 0
    paced_ns: int = 0  # the time of the last row at which its pace was checked
    paces_off: int = 0  # so many checks in a row were too slow, or if negative too fast

    def push(self, block: Block, expected: Expected, own: SourceSettings) -> Iterable[Sorted]:
        stated, device = (block.rate_hz, block.nominal_hz, block.triggered), self.device
        if self.doubting or not device or (stated != self.stated and stated != (None, None, None)):
            return self._sort(block, stated, expected, own)
        roles = block.channels or expected.usual
        count = self._undoubted(block, roles, device, expected, own)
        if count == len(block.time_ns):
            return (self._accept(block, roles, device),)
        self.doubting = True
        sure = [self._accept(block.rows(slice(count)), roles, device)] if count else []
        return chain(sure, self._sort(block.rows(slice(count, None)), stated, expected, own))

    def _accept(self, block: Block, roles: tuple[str, ...], device: Device) -> Sorted:
        self.last_ns = block.time_ns.item(-1)
        if roles == device.channels:
            return device, block
        return device, Block(block.source, block.time_ns, in_roles(block.values, roles, device.channels))

    def _sort(
        self, block: Block, stated: Stated, expected: Expected, own: SourceSettings
    ) -> Iterator[Sorted]:
        """For a block that begins in doubt."""
        if stated != self.stated and stated != (None, None, None):
            yield from self.flush(block.source, expected, own)
            self.nominal_is_sure &= stated[1] == self.stated[1]
            self.stated, self.doubting = stated, True
        roles = block.channels or expected.usual
        # A flood of doubts must not look through the rest of a long block each time.
        done, total, most = 0, len(block.time_ns), len(block.time_ns)
        while done < total:
            rest = block if most == total and not done else block.rows(slice(done, done + most))
            if self.doubting:
                done += self._hold(rest, roles, expected)
                most = 256
                if not self.doubting:
                    yield self._judge(block.source, expected, own)
                continue
            assert self.device
            count = self._undoubted(rest, roles, self.device, expected, own)
            if count < len(rest.time_ns):
                self.doubting, rest = True, rest.rows(slice(count))
            if count:
                yield self._accept(rest, roles, self.device)
            done, most = done + count, 4 * most

    def flush(self, name: str, expected: Expected, own: SourceSettings) -> Iterator[Sorted]:
        if self.held_times:
            yield self._judge(name, expected, own)

    def _hold(self, block: Block, roles: tuple[str, ...], expected: Expected) -> int:
        """Returns how many rows it took. The doubt ends with the row that completes the stretch."""
        held, count = len(self.held_times) // 8, len(block.time_ns)
        first_ns = int.from_bytes(self.held_times[:8], "little") if held else block.time_ns.item(0)
        for rows, span_ns in _ENOUGH:
            start = max(0, rows - 1 - held)
            if start < count and (far := np.abs(block.time_ns[start:count] - first_ns) >= span_ns).any():
                count, self.doubting = start + int(far.argmax()) + 1, False
        wanted = (self.held_roles or expected.usual) if held else roles
        if not set(roles) <= set(wanted):
            self.held_values, wanted = self._held(expected).tobytes(), expected.roles
        self.held_roles = None if wanted == expected.usual else wanted
        self.held_times += block.time_ns[:count].astype("<i8").tobytes()
        self.held_values += in_roles(block.values[:count], roles, wanted).astype("<f4").tobytes()
        return count

    def _held(self, expected: Expected) -> Floats:
        """In every role."""
        values = np.frombuffer(self.held_values, "<f4").reshape(len(self.held_times) // 8, -1)
        return in_roles(values, self.held_roles or expected.usual, expected.roles)

    def _judge(self, name: str, expected: Expected, own: SourceSettings) -> Sorted:
        times = np.frombuffer(self.held_times, "<i8")
        values = self._held(expected)
        self.held_times, self.held_values, self.held_roles = b"", b"", None
        before, only = self.device, own.channels and tuple(own.channels)
        there = _has_value(values, expected.roles, before, expected)
        present = frozenset(expected.roles[at] for at in np.flatnonzero(there.any(axis=0)))
        best = expected.best(present, only or None)
        if before and (not best or (not before.triggered and expected.suits(before, present, only or None))):
            best = before.kind, before.channels
        kind, channels = best or (expected.settings.signal.kind, expected.usual)
        usual, values = expected.device(kind), in_roles(values, expected.roles, channels)
        if before and before.kind != kind:
            before, self.nominal_is_sure = None, False

        likely = [hz for hz in (self.stated[0], before and before.rate_hz, usual.rate_hz) if hz]
        rate_hz = own.sample_rate_hz or device_rate(times, likely, 0.8 if before else 0.5)
        nominal_hz = self._nominal(
            times, values, msgspec.structs.replace(usual, channels=channels), before, own
        )
        choices = own.triggered, self.stated[2], usual.triggered and not self.is_continuous
        device = Device(kind, rate_hz, nominal_hz, channels, next(one for one in choices if one is not None))
        self.count, self.paces_off = 0, 0
        self.last_ns = self.paced_ns = times.item(-1)
        readable = expected.can_read(device)
        self.device = device if readable else self.device
        # A dead line has no tone to go by, and a row cannot show that it has come alive.
        self.doubting = not readable or (kind == "waveform" and not self.nominal_is_sure)
        return device if readable else None, Block(name, times, values)

    def _nominal(
        self, times: Ints, values: Floats, usual: Device, before: Device | None, own: SourceSettings
    ) -> float:
        """Once it is sure it never changes, so that no collapse from 60 Hz is taken for a 50 Hz grid."""
        if own.nominal_frequency_hz or usual.kind == "generic":
            self.nominal_is_sure = True
            return own.nominal_frequency_hz or usual.nominal_hz
        if before and self.nominal_is_sure:
            return before.nominal_hz
        choices = self._nominal_choices(usual.nominal_hz)
        if usual.kind == "waveform":
            found = nominal_frequency.of_waves(times, values, choices)
        else:
            found = nominal_frequency.of_reports(in_roles(values, usual.channels, ("freq",)), choices)
        # A generator that is run up to 60 Hz passes 50 on its way, so a PMU's other frequency stays in doubt.
        self.nominal_is_sure = found == choices[0] or bool(found and usual.kind == "waveform")
        return found or self.stated[1] or (before.nominal_hz if before else usual.nominal_hz)

    def _nominal_choices(self, usual_hz: float) -> list[float]:
        return list(dict.fromkeys([self.stated[1] or usual_hz, usual_hz, *nominal_frequency.MAINS_HZ]))

    def _undoubted(
        self, block: Block, roles: tuple[str, ...], device: Device, expected: Expected, own: SourceSettings
    ) -> int:
        """How many of the rows come before the first that casts doubt."""
        times, count = block.time_ns, len(block.time_ns)
        unread = _unread(roles, device.kind, device.channels)
        # Channels that a device lacks mostly come as NaN, and the rest need not be looked at then.
        if unread is not None and b"\0" in np.isnan(block.values.take(unread, axis=1)).tobytes():
            count = _suiting(block.values, roles, device, expected, own)
        if not self.nominal_is_sure and "freq" in roles and "freq" in device.channels:
            choices = self._nominal_choices(expected.kinds[device.kind].signal.nominal_frequency_hz)
            frequency = block.values[:, roles.index("freq")]
            for hz in choices:
                if hz == choices[0] or hz != device.nominal_hz:
                    count = _before(nominal_frequency.is_near(frequency, hz), count)
        if not device.triggered:
            return count if own.sample_rate_hz else self._in_pace(times, count, device.rate_hz)
        gap_ns = max(_RECORD_GAP_NS, 8 * SECOND / device.rate_hz)
        count = _before(np.abs(np.diff(times, prepend=self.last_ns)) > gap_ns, count)
        if own.triggered is None and self.stated[2] is None and expected.leaves_triggering_open(device.kind):
            left = round(_LONGEST_RECORD_S * device.rate_hz) - self.count
            self.is_continuous, count = left < count, min(count, left)
        self.count += count
        return count

    def _in_pace(self, times: Ints, count: int, rate_hz: float) -> int:
        """Every few rows, the time since the last check. A gap upsets one check, and another rate all."""
        rows = round(_PACE_S * rate_hz) if _PACE_S * rate_hz > _PACE_ROWS else _PACE_ROWS
        slack = 0.6 + 0.01 * rows
        for at in range((-1 - self.count) % rows, count, rows):
            time_ns = times.item(at)
            late, self.paced_ns = (time_ns - self.paced_ns) * rate_hz / SECOND - rows, time_ns
            if -slack <= late <= slack:
                self.paces_off = 0
                continue
            side = 1 if late > 0 else -1
            self.paces_off = self.paces_off + side if side * self.paces_off > 0 else side
            if abs(self.paces_off) >= _PACES_OFF:
                return at
        self.count += count
        return count


@lru_cache(maxsize=1024)
def _unread(roles: tuple[str, ...], kind: Kind, channels: tuple[str, ...]) -> Ints | None:
    """The columns that such a device does not use, if any. STAT is left out: it never changes a verdict."""
    used = in_use(kind, channels) | ({"stat"} if kind == "phasor" else set())
    unread = [at for at, role in enumerate(roles) if role not in used]
    return np.array(unread) if unread else None


@lru_cache(maxsize=1024)
def _zero_counts(roles: tuple[str, ...], kind: Kind | None, channels: tuple[str, ...]) -> np.ndarray:
    used = in_use(kind, channels) if kind else ()
    return np.array([role in used or not role.endswith("_mag") for role in roles])


def _has_value(
    values: Floats, roles: tuple[str, ...], device: Device | None, expected: Expected
) -> np.ndarray:
    """Exports fill a magnitude that a device lacks with zeros. In one that is read, zero is a dead line."""
    counts = _zero_counts(roles, device and device.kind, device.channels if device else ())
    there = (np.abs(values) <= LARGEST) & ((values != 0) | counts)
    # As `is_sentinel` and a test for NaN, in the few calls that a short block can afford.
    marked = values.ravel() == np.array(expected.settings.quality.sentinels, values.dtype)[:, None]
    if np.count_nonzero(marked):
        there &= ~marked.any(axis=0).reshape(values.shape)
    return np.asarray(there)


def _suiting(
    values: Floats, roles: tuple[str, ...], device: Device, expected: Expected, own: SourceSettings
) -> int:
    """How many rows come before the first that has a better channel than the device is read in."""
    there = _has_value(values, roles, device, expected)
    flags, width, changes = there.tobytes(), len(roles), []
    if flags[width:] != flags[:-width]:
        changes = (np.flatnonzero((there[1:] != there[:-1]).any(axis=1)) + 1).tolist()
    for row in [0, *changes]:
        present = frozenset(compress(roles, flags[row * width : (row + 1) * width]))
        if not expected.suits(device, present, tuple(own.channels) if own.channels else None):
            return row
    return len(values)


def _before(flags: np.ndarray, most: int) -> int:
    return min(most, int(flags.argmax())) if flags.any() else most
