"""The change detector: steps well beyond a source's own recent variation."""

import math
import operator

from msgspec import field

from gridcls.config.detection import Detector
from gridcls.signals.hop_summary import HopSummary
from gridcls.signals.readings import Frame
from gridcls.wire import Checkpointed

NOISE_TIME_S = 60.0
# A change like HABIT_COUNT others within HABIT_TIME_S is the source's habit, such as a cycling motor.
HABIT_COUNT = 3
HABIT_TIME_S = 180.0
_ALIKE = 1.3
_REMEMBERED = 32
YOUNG_HOPS = 16


class Changes(Checkpointed):
    """Each list has one entry for each kind of step that the meter gives."""

    noise: list[float]  # the usual largest step of a hop
    hops: list[int]
    limits: list[float]  # infinite until the noise is known
    voltage: float = 0.0
    current: float = 0.0
    recent: list[tuple[float, list[float]]] = field(default_factory=list)  # times and sizes of past changes

    @classmethod
    def unknown(cls, kinds: int) -> "Changes":
        return cls([0.0] * kinds, [0] * kinds, [math.inf] * kinds)

    def tripped(self, steps: list[float]) -> bool:
        return any(map(operator.gt, steps, self.limits))

    def begin(self, frame: Frame, flowing: bool, settings: Detector) -> None:
        """Until the noise is known, a waveform is judged against its first cycle by the minimum steps."""
        if not settings.enabled:
            return
        if self.limits[0] == math.inf and any(frame.alternating):
            self.limits[0] = settings.voltage_step * max(level for level in frame.voltage if level == level)
        if self.limits[1] == math.inf and frame.current > 0:
            self.limits[1] = frame.current * (settings.current_step if flowing else settings.noise_factor)

    def learn(
        self, hop: HopSummary, settings: Detector, warm_up_hops: list[int], hop_s: float, grid: bool
    ) -> bool:
        """Says whether a step stood out of the noise, be it too small to be an event."""
        slowest = min(1.0, hop_s / NOISE_TIME_S)
        floors = self._floors(hop, settings, slowest) if grid else [0.0] * len(self.noise)
        factor, enabled, stirred = settings.noise_factor, settings.enabled, False
        # This runs for every hop, where a call of max() costs more than all the arithmetic.
        for kind, step in enumerate(hop.steps):
            if step != step:
                continue
            hops = self.hops[kind] = self.hops[kind] + 1
            noise, limit = self.noise[kind], self.limits[kind]
            if step > factor * noise:
                stirred = True
            if grid and hops <= YOUNG_HOPS and noise > max(step * factor, floors[kind] / factor):
                noise = step  # the data began in a disturbance
            elif step > limit and hops > warm_up_hops[kind]:
                # One event hardly moves the noise, but a lasting rise is soon learnt.
                noise += ((limit or step / factor) - noise) * slowest
            else:
                noise += (step - noise) * (1 / hops if 1 / hops > slowest else slowest)
            self.noise[kind] = noise
            if hops >= warm_up_hops[kind] and enabled:
                self.limits[kind] = factor * noise if factor * noise > floors[kind] else floors[kind]
        return stirred

    def _floors(self, hop: HopSummary, settings: Detector, slowest: float) -> list[float]:
        voltage = 0.0
        for mean in hop.mean:
            if mean > voltage:
                voltage = mean
        if voltage:
            self.voltage += (voltage - self.voltage) * max(1 / (self.hops[0] + 1), slowest)
        if hop.current == hop.current:
            self.current += (hop.current - self.current) * max(1 / (self.hops[1] + 1), slowest)
        return [
            settings.voltage_step * self.voltage,
            settings.current_step * self.current,
            settings.frequency_step_hz,
        ]

    def habitual(self, time_s: float, steps: list[float], transient: float) -> bool:
        """Notes a change by its largest steps, and says whether the source keeps making ones like it."""
        peaks, limits = [*steps, transient], [*self.limits, 0.0]
        self.recent = [past for past in self.recent[-_REMEMBERED:] if abs(time_s - past[0]) <= HABIT_TIME_S]
        # Steps under their limits are noise, and so all alike.
        alike = sum(
            all(
                max(a, b) <= _ALIKE * max(min(a, b), limit)
                for a, b, limit in zip(peaks, past, limits, strict=True)
            )
            for _, past in self.recent
        )
        self.recent.append((time_s, peaks))
        return alike >= HABIT_COUNT
