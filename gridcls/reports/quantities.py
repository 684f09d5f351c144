"""One line for each quantity of a capture, on scales on which unlike sources can be compared."""

import numpy as np

from gridcls.records import Event
from gridcls.reports.channel_groups import ChannelGroup, channel_groups
from gridcls.signals.rules import FREQUENCY_CLASSES
from gridcls.signals.samples import SECOND
from gridcls.store.captures import StoredCapture

_NEUTRALS = ("vn", "in")


def telling_first(capture: StoredCapture, event: Event | None) -> list[ChannelGroup]:
    """The `leading` quantity comes first, or of a generic signal the channels that stepped."""
    groups = channel_groups(capture.values, capture.signal)
    if not event:
        return groups
    if capture.signal.kind == "generic":
        return sorted(groups, key=lambda group: group.names[0] not in event.measures.get("changed", ()))
    first = leading(event)
    return sorted(groups, key=lambda group: first != "voltage" and group.title.partition(",")[0] != first)


def leading(event: Event) -> str:
    """The quantity that shows an event of the grid best."""
    if event.rule_class == "oscillation":
        quantity: str = event.measures.get("oscillating", "frequency")
        return "current" if quantity == "power" else quantity
    if event.rule_class in FREQUENCY_CLASSES:
        return "frequency"
    stepped = () if event.rule_class else event.measures.get("changed", ())
    return next((one for one in ("voltage", "frequency", "current") if one in stepped), "voltage")


def of(event: Event, capture: StoredCapture, current_as_change: bool = False) -> dict[str, np.ndarray]:
    """Voltage in per unit, current and frequency; of three phases, the one that moved furthest.

    A generic signal gives its channels instead, and a capture with none of those three whatever it has.
    """
    groups = telling_first(capture, event)
    if capture.signal.kind == "generic":
        return {group.names[0]: group.values[:, 0] for group in groups}
    rms = ", RMS" * (capture.signal.kind == "waveform")
    phases = {
        group.title: [
            column
            for name, column in zip(group.names, group.values.T, strict=True)
            if name not in _NEUTRALS and np.isfinite(column).any()
        ]
        for group in groups
    }
    onset = int((event.start_ns - capture.start_ns) / SECOND * capture.signal.sample_rate_hz)
    found = {}
    voltages = [(column, _energised(column, onset)) for column in phases.get(f"voltage{rms}", ())]
    # A phase that is not wired has next to nothing to compare with.
    if live := [column / own for column, own in voltages if own > max(level for _, level in voltages) / 2]:
        # The healthy phases of an earth fault may rise by more than the faulted one falls.
        low = event.lowest_pu is not None
        found["voltage"] = max(live, key=lambda pu: np.nanmax(1 - pu if low else np.abs(pu - 1)))
    if currents := [(column, column - _before(column, onset)) for column in phases.get(f"current{rms}", ())]:
        found["current"] = max(currents, key=lambda pair: np.nanmax(np.abs(pair[1])))[current_as_change]
    for column in phases.get("frequency, Hz", ()):
        found["frequency"] = column
    return found or {f"{group.title}: {group.names[0]}": group.values[:, 0] for group in groups[:1]}


def oscillating(event: Event, capture: StoredCapture, quantity: str) -> np.ndarray:
    """In the units of an event's `amplitude`. Empty if the capture lacks that quantity."""
    if quantity != "power":
        return of(event, capture).get(quantity, np.empty(0))
    for phase in "abc1":
        columns = capture.signal.columns(
            *(f"{kind}{phase}_{part}" for kind in "vi" for part in ("mag", "ang"))
        )
        if len(columns) == 4:
            voltage, voltage_angle, current, angle = capture.values[:, columns].T
            if len(flowing := (apparent := voltage * current)[apparent > 0]):
                return np.asarray(apparent * np.cos(np.radians(voltage_angle - angle)) / flowing.mean())
    return np.empty(0)


def _before(column: np.ndarray, onset: int) -> float:
    good = np.flatnonzero(np.isfinite(column))
    return float(np.median(column[good[: max(1, int(np.searchsorted(good, onset)))]]))


def _energised(column: np.ndarray, onset: int) -> float:
    """The level before the onset. Of a line that was dead then, the highest that it reached."""
    level, highest = _before(column, onset), float(np.nanmax(column))
    return level if level > highest / 4 else highest
