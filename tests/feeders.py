"""A feeder's waveforms through faults and switching, from sequence networks, with the right answers known."""

import numpy as np

from gridcls.config.load import validate
from gridcls.signals.samples import SECOND, Block
from tests.grids import EPOCH_NS, PHASES, PHASOR_CHANNELS, RULES_ALONE, run

A = np.exp(2j * np.pi / 3)
BALANCED = np.array([1, A**2, A])
VOLTS, AMPERES = 7967.0, 200.0
SOURCE = 0.025 * np.exp(1.4j)  # its impedance, in units of the voltage over the load current


def fault_phasors(name, times):
    """What a fault that draws about `times` the load adds to the currents and to the voltages."""
    z1 = np.exp(1.35j) / times
    z0, phases = 2 * z1, name.strip("G")
    if len(phases) == 1:
        flow, special = np.full(3, 1 / (2 * z1 + z0)), phases
    elif len(phases) == 3:
        flow, special = np.array([0, 1 / z1, 0]), "A"
    else:
        (special,) = set("ABC") - set(phases)
        earth = z0 / (z0 + z1) if "G" in name else 1
        flow = np.array([earth - 1, 1, -earth]) / (z1 + z1 * earth)
    at = "ABC".index(special)
    to_phases = np.roll(np.stack([np.ones(3), BALANCED, BALANCED.conj()], 1), at, 0) * BALANCED[at]
    return to_phases @ flow, -to_phases @ (flow * [1.5, 1, 1]) * SOURCE


class Feeder:
    """`volts` and `amperes` are samples, in units of the crests of the voltage and of the load."""

    def __init__(self, length_s=0.6, per_cycle=32, nominal=60.0, off_hz=0.0, load=1.0, seed=0):
        self.rate, self.nominal, self.rng = per_cycle * nominal, nominal, np.random.default_rng(seed)
        self.seconds = np.arange(round(length_s * self.rate)) / self.rate
        self.angle = 2 * np.pi * (nominal + off_hz) * self.seconds + self.rng.uniform(0, 2 * np.pi)
        self.load = self.wave(load * BALANCED * np.exp(-0.4j))
        self.volts, self.amperes = self.wave(BALANCED), self.load.copy()
        self.trip, self.breaker = np.zeros(len(self.seconds)), np.ones(len(self.seconds))
        self.noise = 0.001

    def wave(self, phasors):
        return (np.exp(1j * self.angle)[:, None] * phasors).real

    def between(self, start_s, end_s=np.inf):
        return (self.seconds >= start_s) & (self.seconds < end_s)

    def draw(self, amperes, volts, start_s, end_s=np.inf, offset_s=0.03):
        """With the offset that an inductance gives. Each phase ends at a zero; returns when the last does."""
        first, on, drop = self.between(start_s).argmax(), self.wave(amperes), self.wave(volts)
        on -= on[first] * np.exp(-np.abs(self.seconds - start_s) / offset_s)[:, None]
        zeros = (on[1:] * on[:-1] <= 0) & self.between(end_s)[1:, None]
        stops = np.where(zeros.any(axis=0), zeros.argmax(axis=0) + 1, len(on))
        last = stops[np.abs(amperes) > 1e-6].max()
        for phase, stop in enumerate(stops):
            self.amperes[first:stop, phase] += on[first:stop, phase]
        self.volts[first:last] += drop[first:last]
        return last / self.rate

    def fault(self, name, start_s, end_s=np.inf, times=20, offset_s=0.03):
        return self.draw(*fault_phasors(name, times), start_s, end_s, offset_s)

    def open(self, start_s, end_s=np.inf, poles=(0, 1, 2), line_side=False):
        span = self.between(start_s, end_s)
        self.trip[self.between(start_s - 0.05, start_s + 0.03)] = 1
        self.breaker[self.between(start_s + 0.01, end_s + 0.01)] = 0
        self.amperes[np.ix_(span, poles)] = 0
        self.volts[np.ix_(span, poles)] *= 0.02 if line_side else 1

    def saturate(self, knee):
        """A CT gives nothing while its flux is beyond the knee, which a current of so many loads reaches."""
        flux, step = np.zeros(3), 2 * np.pi * self.nominal / self.rate
        for row in self.amperes:
            more = np.clip(flux + row * step, -knee, knee) - flux
            row[:], flux = more / step, (flux + more) * (1 - step / 200)

    def samples(self):
        values = np.hstack([self.volts, self.amperes])
        values += self.rng.normal(0, self.noise, values.shape)
        return values * np.sqrt(2) * np.repeat([VOLTS, AMPERES], 3)

    def record(self, contacts=False, first_slot=0, channels=PHASES):
        values = np.column_stack([self.samples(), self.trip, self.breaker])
        names = [*channels, *["trip", "breaker"] * contacts]
        columns = [[*PHASES, "trip", "breaker"].index(name) for name in names]
        return self._block("waveform", self.rate, names, values[:, columns], first_slot)

    def pmu(self, rate=60):
        """What a PMU with a filter of two cycles reports."""
        cycle = round(self.rate / self.nominal)
        window = np.convolve(np.ones(cycle), np.ones(cycle)) / cycle**2 * np.sqrt(2)
        turning = self.samples() * np.exp(-2j * np.pi * self.nominal * self.seconds)[:, None]
        phasors = np.stack([np.convolve(own, window, "valid") for own in turning.T], 1)
        phasors = phasors[:: round(self.rate / rate)]
        values = np.zeros((len(phasors), 14))
        values[:, 0:12:2], values[:, 1:12:2] = np.abs(phasors), np.angle(phasors, deg=True)
        values[:, 12] = self.nominal
        return self._block("phasor", rate, PHASOR_CHANNELS, values, 0)

    def _block(self, kind, rate, channels, values, first_slot):
        signal = {"kind": kind, "sample_rate_hz": rate, "nominal_frequency_hz": self.nominal}
        signal |= {"channels": channels, "triggered": kind == "waveform"}
        settings = validate(RULES_ALONE | {"signal": signal})
        time_ns = EPOCH_NS + np.rint((np.arange(len(values)) + first_slot) * SECOND / rate).astype(np.int64)
        return settings, Block("elm", time_ns, values.astype(np.float32))

    def events(self, **options):
        return run(*self.record(**options)).events
