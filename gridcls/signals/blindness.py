"""Which quantities gridcls can no longer see at a source that still sends."""

from msgspec import field

from gridcls.signals.hop_summary import HopSummary
from gridcls.signals.readings import Readings
from gridcls.signals.rules import Voltage
from gridcls.wire import Checkpointed

BLIND_AFTER_S = 10.0
_STEADY, _STEADY_FRAMES = 1.05, 8


def shows_load_alone(readings: Readings, index: int, waveform: bool) -> bool:
    """Whether a hop has a current that is no noise, and in a waveform no voltage that is none."""
    if waveform:
        return bool(readings.flowing[index].all() and not readings.alternating[index].any())
    current = readings.current[index]
    return len(current) >= _STEADY_FRAMES and bool(current.min() < current.max() < _STEADY * current.min())


class Blindness(Checkpointed):
    had_frequency: bool = False
    unseen_s: dict[str, float] = field(default_factory=dict)
    unconnected: bool = False  # it has carried a current, and has yet to show a voltage

    def watch(self, hop: HopSummary, voltage: Voltage, phases: list[str], hop_s: float) -> list[str]:
        """Returns `voltage`, or single phases such as `vb`; and `frequency`."""
        if self.unconnected:
            return ["voltage"]
        has_frequency = hop.frequency == hop.frequency
        self.had_frequency |= has_frequency
        if (total := sum(hop.mean)) == total and has_frequency == self.had_frequency and not self.unseen_s:
            return []
        unseen = [
            f"v{name}"
            for name, mean, phase in zip(phases, hop.mean, voltage.phases, strict=True)
            if mean != mean and phase.level == phase.level
        ]
        if phases and all(mean != mean for mean in hop.mean):
            unseen.append("voltage")
        if self.had_frequency and not has_frequency and not voltage.dead:
            unseen.append("frequency")
        self.unseen_s = {name: self.unseen_s.get(name, 0.0) + hop_s for name in unseen}
        blind = [name for name, seconds in self.unseen_s.items() if seconds >= BLIND_AFTER_S]
        # A triggered record is too short to wait for.
        if "voltage" in blind or (phases and all(phase.level != phase.level for phase in voltage.phases)):
            return ["voltage", *(name for name in blind if name == "frequency")]
        return blind
