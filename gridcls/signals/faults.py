"""Follows the currents and contacts of one source through faults, trips and recloses. Times are slots."""

import math
from typing import Any

from msgspec import field

from gridcls.config.roles import CONTACTS
from gridcls.signals import fault_currents
from gridcls.signals.fault_currents import Flow
from gridcls.signals.overcurrent import PICKUP, Load, Overcurrent, reach
from gridcls.signals.readings import Meter
from gridcls.signals.reclosing import WAIT_S, Breaker, DeadTime, LowVoltage
from gridcls.signals.samples import Floats
from gridcls.wire import Checkpointed

SLOWEST_RATE_HZ = 10.0  # a fault falls between the frames of anything slower
_LOAD_S = 0.5  # how long a reading of the load serves
_OPENING_S = 0.2  # after the fault's current is broken, contacts and the load's current may take this long
_LOST, _FLOWING = 0.15, 0.3  # of the load
_MOST_SHOTS = 5
_ABOVE_NOISE = 10.0


class FaultMeasures(Checkpointed):
    """Of one event. With several faults in it, they are the worst of each."""

    phases: str = ""
    current: float = 0.0
    clearing_s: float = 0.0
    trips: int = 0
    recloses: int = 0
    lockout: bool = False
    under_way: bool = False
    spreading: str = ""  # the phases of the latest

    def as_fields(self) -> dict[str, Any]:
        fields = {
            "fault_phases": _worst(self.phases, self.spreading),
            "fault_current": float(f"{self.current:.5g}"),
            "clearing_s": round(self.clearing_s, 4),
        }
        sequence = {"trips": self.trips, "recloses": self.recloses, "lockout": self.lockout}
        return {name: value for name, value in fields.items() if value} | sequence


class Faults(Checkpointed):
    load: Load | None = None
    load_until: int = 0
    overcurrent: Overcurrent | None = None
    fault: Overcurrent | None = None  # the last one that is over
    unproven: Overcurrent | None = None  # it has just ended abruptly, and a trip would show it to be a fault
    breaker: Breaker = field(default_factory=Breaker)
    dead_time: DeadTime | None = None
    waiting_until: int = 0  # for a reclose
    read_until: int = 0  # calm frames are not read

    def busy(self, end: int) -> bool:
        return bool(self.overcurrent or self.unproven or self.dead_time) or end <= self.waiting_until

    @property
    def faulted(self) -> bool:
        return bool(self.overcurrent and self.overcurrent.is_fault)

    def is_settling(self, end: int) -> bool:
        """Whether its breaker may yet move. After a fault it may until the load is to be read again."""
        if self.busy(end) or self.breaker.trips:
            return True
        return bool(self.fault and self.load and end <= self.load_until and self.load.slot < self.fault.ended)

    def is_idle(self, end: int, current: float) -> bool:
        """Whether a frame with this RMS current, and no change of a contact, needs no reading."""
        if self.is_settling(end):
            return False
        return current != current or bool(
            self.load and end <= self.load_until and current <= PICKUP * self.load.level
        )

    def is_under_way(self, measures: FaultMeasures | None) -> bool:
        """Whether those are of a fault that is still on, so that any sag is part of it."""
        return self.faulted and measures is not None and measures.under_way

    def read(
        self,
        end: int,
        rows: Floats,
        pus: list[float],
        low: list[int],
        off_hz: float,
        noise: float,
        meter: Meter,
    ) -> tuple[bool, LowVoltage]:
        """Takes the frame that `rows` end with. Says whether there is news of a fault or of the breaker.

        `pus` are the voltages, of which those in `low` are picked up. `noise` is that of the current.
        """
        rate, breaker = meter.signal.sample_rate_hz, self.breaker
        breaker.forget(end, rate)
        flow, news = fault_currents.flow(rows, meter), False
        if flow and not self.overcurrent:
            self._watch(end, rows, flow, off_hz, noise, meter)
        elif flow and self.overcurrent and self.overcurrent.outgrown(end, flow, meter):
            self.load_until = 0
            self._watch(end, rows, flow, off_hz, noise, meter)
        if (spell := self.overcurrent) and flow:
            spell.read(end, rows, flow, pus, breaker.tripped and not breaker.is_open, meter)
            news = spell.is_fault
            if spell.ended:
                self._ended(end, spell, meter)
        elif spell:
            spell.falling = False
            self.overcurrent = spell if end - spell.inception < WAIT_S * rate else None

        lost, flowing = self._poles(flow, len(low) == len(pus) > 0 and max(pus) < 0.1)
        if self.unproven and (self.overcurrent or end > self.unproven.cleared + _OPENING_S * rate):
            self.unproven = None
        last = self.unproven or self.fault
        lately = last is not None and breaker.since <= end <= last.cleared + _OPENING_S * rate
        if meter.contacts and end != self.read_until + meter.frame:
            breaker.trip_contact, breaker.closed_contact = _contacts(rows[: -meter.frame], meter)
        faulted, self.read_until = lately or self.faulted, end
        if breaker.read(
            end, _contacts(rows, meter), [] if self.overcurrent else lost, flowing, faulted, rate
        ):
            news, self.load_until = True, end + round(_LOAD_S * rate)
            if self.unproven and breaker.tripped:
                self.unproven.ended, self.fault, self.unproven = end, self.unproven, None
            waits = breaker.tripped and not breaker.lockout
            self.waiting_until = end + math.ceil(WAIT_S * rate) + meter.frame if waits else 0
        return news, self._low_voltage(end, pus, low, flowing, meter)

    def measure(self, measures: FaultMeasures, end: int, rate_hz: float) -> None:
        """Adds the news of the frame that ends at `end`."""
        spell = (
            self.overcurrent
            if self.faulted
            else self.fault
            if self.fault and self.fault.ended == end
            else None
        )
        if spell:
            measures.spreading, measures.current = spell.phases, max(measures.current, spell.largest)
            measures.under_way = not spell.ended
            if spell.ended:
                measures.phases = _worst(measures.phases, spell.phases)
            if spell.cleared:
                measures.clearing_s = max(measures.clearing_s, (spell.cleared - spell.inception) / rate_hz)
        breaker = self.breaker
        measures.trips, measures.recloses, measures.lockout = breaker.trips, breaker.recloses, breaker.lockout

    def _watch(self, end: int, rows: Floats, flow: Flow, off_hz: float, noise: float, meter: Meter) -> None:
        if self.load is None or (end > self.load_until and not (self.breaker.tripped or self.dead_time)):
            self.load = Load.before(end, rows, off_hz, meter)
            self.load_until = end + round(_LOAD_S * meter.signal.sample_rate_hz)
        if not (load := self.load):
            return
        # The noise of an idle input doubles by chance.
        if flow.level > max((PICKUP if load.sinusoidal else _ABOVE_NOISE) * load.level, load.level + noise):
            span = reach(meter) * meter.frame
            self.overcurrent = Overcurrent(
                load, end - fault_currents.since_inception(rows, meter, span, load.level)
            )

    def _ended(self, end: int, spell: Overcurrent, meter: Meter) -> None:
        self.overcurrent = None
        self.load_until = end + round(_LOAD_S * meter.signal.sample_rate_hz) if spell.cleared else 0
        if spell.is_fault:
            self.fault = spell
            if spell.cleared and self.breaker.recloses < _MOST_SHOTS:
                self.dead_time = DeadTime(spell.cleared)
        elif spell.cleared and spell.clean and spell.load.shows_beside(spell.largest):
            self.unproven = spell

    def _poles(self, flow: Flow | None, dead: bool) -> tuple[list[int], list[int]]:
        """The phases that have lost their current, and those that carry one."""
        if not (flow and self.load):
            return [], []
        fault, level = self.fault, self.load.level
        sizes = list(enumerate(zip(flow.sizes, self.load.sizes, strict=True)))
        if fault and fault.load == self.load and not self.load.shows_beside(fault.largest):
            flowing = [at for at, (now, _) in sizes if now > max(0.02 * fault.largest, PICKUP * level)]
            return [at for at, _ in sizes if dead and at not in flowing], flowing
        lost = [at for at, (now, then) in sizes if 0 <= now < _LOST * then and then > _FLOWING * level]
        return lost * self.load.sinusoidal, [at for at, (now, then) in sizes if now > _FLOWING * then > 0]

    def _low_voltage(
        self, end: int, pus: list[float], low: list[int], flowing: list[int], meter: Meter
    ) -> LowVoltage:
        if dead_time := self.dead_time:
            by_phase = meter.phases == ["a", "b", "c"] and len(fault_currents.phase_columns(meter)) == 3
            loaded = bool({*low} & {*flowing} if by_phase else low and flowing)
            rate = meter.signal.sample_rate_hz
            lowest_pu = min((pus[at] for at in low), default=None)
            verdict = dead_time.read(
                end, lowest_pu, loaded, self.breaker.is_open, meter.frame, reach(meter), rate
            )
            self.dead_time = None if dead_time.over else dead_time
            return verdict
        return LowVoltage.WITHHOLD if self.overcurrent and self.overcurrent.falling else LowVoltage.COUNT


def _worst(*phases: str) -> str:
    return max(phases, key=lambda name: (len(name.strip("G")), len(name)))


def _contacts(rows: Floats, meter: Meter) -> tuple[float, float]:
    """`trip` and `breaker`: 1 if closed at all in the last frame, and NaN if there is no such contact."""
    if not meter.contacts:
        return math.nan, math.nan
    trip, breaker = (
        float(rows[-meter.frame :, columns].max().round()) if columns else math.nan
        for columns in map(meter.signal.columns, CONTACTS)
    )
    return trip, breaker
