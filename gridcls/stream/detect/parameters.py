"""The sizes and helpers that follow from the settings, worked out once."""

import hashlib
import math

from gridcls.config.settings import Settings
from gridcls.signals.readings import Meter
from gridcls.signals.rules import LONG_HOLD_S
from gridcls.signals.sample_grid import Slots
from gridcls.signals.signal import Signal
from gridcls.signals.windows import lead

MAX_LATENESS_SAMPLES = 50_000
# The sections that decide what is found in the samples of every source.
DETECTION = {"signal", "window", "input", "quality", "rules", "detector", "events"}


class Parameters:
    """Lengths are in samples unless their names say otherwise."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.signal = Signal.of(settings)
        rate = self.signal.sample_rate_hz
        self.slots = Slots(rate)
        self.window, self.hop = settings.window_samples, settings.hop_samples
        self.frame = settings.frame_samples
        self.hop_s = self.hop / rate
        self.meter = Meter(self.signal, self.frame, self.hop, self.window)
        self.lead = lead(self.window)
        self.tail = self.window - self.lead
        self.capture_tail = 6 * self.window

        quality = settings.quality
        self.lateness = min(math.ceil(quality.lateness_s * rate), MAX_LATENESS_SAMPLES)
        self.max_gap = round(quality.max_gap_s * rate) if quality.max_gap_s else self.lead
        self.max_event = max(self.window, round(settings.events.max_length_s * rate))
        self.hold_frames = max(1, round(settings.rules.frequency_hold_s * rate / self.frame))
        self.long_hold_frames = max(1, round(LONG_HOLD_S * rate / self.frame))
        # A capture starts a window before its onset, which the model or a rule with a hold may date back.
        self.dated_back = max(self.tail, self.hold_frames * self.frame)
        self.history = max(self.meter.length, self.window + self.dated_back)

        self.waveform, self.grid = self.signal.kind == "waveform", self.signal.kind != "generic"
        # A cycle of many samples shows by its shape alone that it is no noise.
        self.seed_frames = (1 if self.signal.samples_per_cycle >= 16 else 3) if self.waveform else 10
        # Voltage and current have floors to lean on; other steps need a good look at the noise first.
        long_look = math.ceil(max(2 * rate if self.grid else 0, 64) / self.hop) + 1
        self.warm_up_hops = [2, 2, long_look] if self.grid else [long_look] * len(self.signal.channels)

        self.config = settings.model_dump_json(include={*DETECTION, "sources"})
        self.config_id = _digest(self.config)
        self.checkpoint_id = _digest(settings.model_dump_json(include=DETECTION))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
