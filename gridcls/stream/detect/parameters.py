"""The sizes and helpers that follow from the settings and a device, worked out once for all its like."""

import copy
import hashlib
import math
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import TypeVar

import msgspec

from gridcls.config.detection import Window
from gridcls.config.settings import Settings
from gridcls.signals.common_form import CommonForm
from gridcls.signals.readings import Meter
from gridcls.signals.rules import LONG_HOLD_S
from gridcls.signals.sample_grid import Slots
from gridcls.signals.signal import Signal
from gridcls.signals.windows import lead
from gridcls.stream.detect.device import Device, Expected
from gridcls.stream.detect.slow.trends import TrendMeter

MAX_LATENESS_SAMPLES = 50_000
_BATCH_HOPS, _BATCH_VALUES = 512, 2**21
_SLOW_RATE_HZ = 2.0  # below it, even the shortest window is too long for an emergency to wait for
# The sections that decide what is found in the samples of every source.
DETECTION = {"signal", "signals", "window", "input", "quality", "rules", "detector", "events"}

T = TypeVar("T")
U = TypeVar("U")


class Parameters:
    """Lengths are in samples unless their names say otherwise."""

    def __init__(self, settings: Settings) -> None:
        """Those of a device that is just as `[signal]` has it. `of` gives those of any other."""
        self.settings, self.expected = settings, Expected(settings)
        self.config = settings.model_dump_json(include={*DETECTION, "sources"})
        self.config_id = _digest(self.config)
        self.checkpoint_id = _digest(settings.model_dump_json(include=DETECTION))
        self.of = lru_cache(maxsize=256)(self._of)
        self._fit(self.expected.device(settings.signal.kind))
        # What a source is until it is judged. One channel keeps its checkpoint short.
        self.unknown_device = msgspec.structs.replace(self.device, channels=self.device.channels[:1])

    def _of(self, device: Device) -> "Parameters":
        other = copy.copy(self)
        other._fit(device)
        return other

    def _fit(self, device: Device) -> None:
        settings, common = self.settings, self.expected.kinds[device.kind]
        self.device, self.signal, rate = device, device.signal, device.rate_hz
        self.slots = Slots(rate)
        own = _at_own_rate(common, device, self.expected.window_s(device))
        self.window, self.hop, self.frame = own.window_samples, own.hop_samples, own.frame_samples
        self.common_form = CommonForm(self.signal, self.window, Signal.of(common), common.window_samples)
        # As records have them: None stands for what `[signal]` says.
        self.signal_kind = None if common is settings else device.kind
        self.capture_signal = None if common is settings and self.common_form.is_own else self.signal
        self.hop_s = self.hop / rate
        self.hops_a_window = max(1, self.window // self.hop)
        values = max(self.window * len(device.channels), common.window_samples * len(common.signal.channels))
        self.batch = max(1, min(_BATCH_HOPS, _BATCH_VALUES // values))  # hops or windows in one array
        self.meter = Meter(self.signal, self.frame, self.hop, self.window)
        self.trend = TrendMeter(self.signal, self.frame, self.hop)
        self.lead = lead(self.window)
        self.tail = self.window - self.lead
        self.is_slow = rate < _SLOW_RATE_HZ
        self.capture_tail = 6 * self.window

        quality = settings.quality
        self.lateness = min(math.ceil(quality.lateness_s * rate), MAX_LATENESS_SAMPLES)
        self.max_gap = round(quality.max_gap_s * rate) if quality.max_gap_s else self.lead
        self.max_event = max(self.window, round(settings.events.max_length_s * rate))
        self.hold_frames = max(1, round(settings.rules.frequency_hold_s * rate / self.frame))
        self.long_hold_frames = max(1, round(LONG_HOLD_S * rate / self.frame))
        # A capture starts at least a window before its onset, which the model or a rule may date back.
        self.dated_back = max(self.tail, self.hold_frames * self.frame)

        self.waveform, self.grid = self.signal.kind == "waveform", self.signal.kind != "generic"
        # A cycle of many samples shows by its shape alone that it is no noise.
        self.seed_frames = (1 if self.signal.samples_per_cycle >= 16 else 3) if self.waveform else 10
        # Voltage and current have floors to lean on; other steps need a good look at the noise first.
        long_look = math.ceil(max(2 * rate if self.grid else 0, 64) / self.hop) + 1
        self.warm_up_hops = [2, 2, long_look] if self.grid else [long_look] * len(self.signal.channels)
        # Enough for a replay of the capture to learn the noise. A waveform's would take seconds of samples.
        self.capture_lead = self.window if self.waveform else max(self.window, (long_look + 1) * self.hop)
        self.history = max(self.meter.length, self.window + self.dated_back, self.capture_lead)


def by_device(
    items: list[tuple[Parameters, T]], work: Callable[[list[T], Parameters], Iterable[U]]
) -> Iterator[U]:
    """Does the work for all the items of one sort of device at once, and gives the results in their order."""
    groups: dict[Parameters, list[T]] = {}
    for params, item in items:
        groups.setdefault(params, []).append(item)
    results = {params: iter(work(group, params)) for params, group in groups.items()}
    if len(results) == 1:
        return results.popitem()[1]
    return (next(results[params]) for params, _ in items)


def _at_own_rate(common: Settings, device: Device, window_s: float) -> Settings:
    """The model's window and hop, or for a slow device the fewest samples that the rules can work with."""
    rates = {"sample_rate_hz": device.rate_hz, "nominal_frequency_hz": device.nominal_hz}
    own = common.model_copy(update={"signal": common.signal.model_copy(update=rates)})
    length_s = max(window_s, own.least_window_samples / device.rate_hz)
    hop_s = length_s * common.hop_samples / common.window_samples if common.window.hop_s else None
    return own.model_copy(update={"window": Window(length_s=length_s, hop_s=hop_s)})


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
