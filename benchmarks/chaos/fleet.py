"""Simulated devices of every sort, each sending in a format of its own."""

import io
from dataclasses import replace
from itertools import count

import fastavro
import numpy as np

from gridcls.readers.messages.encoder import encode
from gridcls.signals.samples import SECOND
from gridcls.signals.signal import Signal
from gridcls.signals.simulator.fleet import START_NS, Fleet, classes, default_signal
from tests.pmus import Pmu, Stream

THREE_PHASE = default_signal().channels
POSITIVE_SEQUENCE = ("v1_mag", "v1_ang", "i1_mag", "i1_ang", "freq", "rocof")
WAVEFORM = default_signal("waveform").channels

FAULTS = dict.fromkeys(["fault_lg", "fault_ll", "fault_llg", "fault_lll"], 1)
RECLOSES = {"reclosing": 3, "lockout": 0.5}
SWITCHING = dict.fromkeys(["line_trip", "motor_start", "capacitor_switching"], 1)
LOSSES = {"generation_loss": 3, "load_loss": 3}
SWINGS = {"oscillation": 2, "forced_oscillation": 2, "growing_oscillation": 1}
EVERYTHING = FAULTS | RECLOSES | SWITCHING | LOSSES | SWINGS | {"island": 0.3}


class Devices:
    """Sources that share a grid and a format. `form` makes (key, value) pairs of their next blocks."""

    def __init__(self, name, signal, form, **schedule):
        self.fleet, self._form = Fleet(signal, **{"sources": 1} | schedule), form
        self.fleet.sources = [f"{name}-{number + 1}" for number in range(len(self.fleet.sources))]

    def until(self, end_ns):
        signal, length_s = self.fleet.signal, (end_ns - self.fleet.now_ns) / SECOND
        stated = {"channels": signal.channels, "rate_hz": signal.sample_rate_hz}
        blocks = [replace(block, **stated) for block in self.fleet.blocks(length_s)]
        return self._form(blocks) if blocks else []


class Recorder:
    """A record of 0.8 s around each disturbance, and nothing in between."""

    def __init__(self, name, signal, form, seed):
        self._name, self._signal, self._form = name, signal, form
        self._rng, self._end_ns = np.random.default_rng(seed), START_NS
        self._trigger()

    def _trigger(self):
        rng, start_ns = self._rng, self._end_ns + int(self._rng.uniform(4, 30) * SECOND)
        options = {"seed": int(rng.integers(2**31)), "start_ns": start_ns, "interval_s": None}
        self._record = Devices(self._name, self._signal, self._form, **options)
        self._record.fleet.inject(str(rng.choice(classes(self._signal))), start_ns + SECOND // 4)
        self._end_ns = start_ns + 8 * SECOND // 10

    def until(self, end_ns):
        messages = self._record.until(min(end_ns, self._end_ns))
        if end_ns >= self._end_ns:
            self._trigger()
        return messages


def native(settings, form):
    return lambda blocks: [(one.source, value) for one in blocks for value in encode(one, settings, form)]


def line_protocol(blocks):
    def lines(block):
        for time_ns, row in zip(block.time_ns.tolist(), block.values.tolist(), strict=True):
            fields = ",".join(f"{name}={value}" for name, value in zip(block.channels, row, strict=True))
            yield f"pmu,source={block.source} {fields} {time_ns}\n"

    return [(block.source, "".join(lines(block)).encode()) for block in blocks]


def avro(blocks):
    def container(block):
        arrays = dict(zip(block.channels, block.values.T.tolist(), strict=True))
        types = {"source": "string", "time": {"type": "array", "items": "long"}}
        types |= {name: {"type": "array", "items": "float"} for name in arrays}
        schema = {"type": "record", "name": "pmu", "fields": [{"name": n, "type": types[n]} for n in types]}
        file = io.BytesIO()
        fastavro.writer(file, schema, [{"source": block.source, "time": block.time_ns.tolist()} | arrays])
        return file.getvalue()

    return [(block.source, container(block)) for block in blocks]


def concentrator(nominal_hz):
    """Its configuration is sent once, so every later worker has it only from a checkpoint."""
    sent = count()

    def frames(blocks):
        pmus = [
            Pmu(block, block.channels, idcode=number, nominal_hz=nominal_hz)
            for number, block in enumerate(blocks, 1)
        ]
        stream = Stream(pmus, round(blocks[0].rate_hz))
        return [("pdc", b"".join(stream.data() if next(sent) else stream.frames()))]

    return frames


class MixedFleet:
    """The config tells of no device: their rates, frequencies and channels are all learned."""

    def __init__(self, settings, seed):
        seeds = count(100 * seed + 1)
        sample, block, arrow = (native(settings, form) for form in ("sample", "block", "arrow"))

        def pmus(name, rate, nominal_hz, form, weights, interval_s, channels=THREE_PHASE, **more):
            signal = Signal("phasor", rate, nominal_hz, channels)
            return Devices(
                name, signal, form, seed=next(seeds), weights=weights, interval_s=interval_s, **more
            )

        def waveform(rate, nominal_hz):
            return Signal("waveform", rate, nominal_hz, WAVEFORM)

        # A creep may take an hour. With this seed the first passes its limit within 30 disruptions.
        creeping = Devices("creep", Signal("phasor", 10, 60, THREE_PHASE), block, seed=9, interval_s=None)
        for number in range(100):
            name = "voltage_rise" if number % 2 else "voltage_decline"
            creeping.fleet.inject(name, START_NS + (10 + 2000 * number) * SECOND, severity=1)
        on_a_feeder = {"seed": next(seeds), "weights": FAULTS | RECLOSES | SWITCHING, "interval_s": 25}
        self._devices = [
            pmus("block30", 30, 60, block, EVERYTHING, 30, sources=2, independent=True),
            pmus("arrow50", 50, 50, arrow, EVERYTHING, 30),
            pmus("arrow120", 120, 60, arrow, FAULTS | SWITCHING, 9),
            pmus("sample25", 25, 50, sample, LOSSES | SWINGS, 70),
            pmus("avro60", 60, 60, avro, FAULTS | SWINGS, 40),
            pmus("positive10", 10, 50, line_protocol, FAULTS | LOSSES, 50, POSITIVE_SEQUENCE),
            pmus("station30", 30, 60, concentrator(60), EVERYTHING, 45, sources=3, reach=2),
            creeping,
            Devices("waveform", waveform(1600, 50), arrow, **on_a_feeder),
            Recorder("recorder", waveform(3840, 60), block, next(seeds)),
        ]
        self.now_ns = START_NS

    def messages(self, duration_s):
        """The next (key, value) pairs: a second from each device, then the next."""
        end_ns, messages = self.now_ns + round(duration_s * SECOND), []
        while self.now_ns < end_ns:
            self.now_ns = min(end_ns, self.now_ns + SECOND)
            messages += [pair for devices in self._devices for pair in devices.until(self.now_ns)]
        return [(key.encode(), value) for key, value in messages]
