"""The whole of gridcls.toml, and the sizes that follow from it."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from gridcls.config.alerts import Metrics
from gridcls.config.detection import (
    Detector,
    Events,
    Incidents,
    Quality,
    Rules,
    SignalSettings,
    SourceSettings,
    Window,
)
from gridcls.config.kafka import Kafka
from gridcls.config.learning import Learning
from gridcls.config.mapping import Input
from gridcls.config.review import Review
from gridcls.config.section import Section

MIN_WINDOW_SAMPLES = 8
MAX_WINDOW_SAMPLES = 65_536
_DEFAULT_SOURCE = SourceSettings()


class Limits(Section):
    """Input beyond these limits is counted and refused."""

    message_bytes: int = Field(8 * 2**20, ge=1024)
    """The size of one message."""
    nesting: int = Field(32, ge=4, le=200)
    """The nesting depth of one JSON message."""
    sources: int = Field(100_000, ge=1)
    """Sources in one replay, or in one partition."""


class Storage(Section):
    """The state folder."""

    path: Path = Path("gridcls-state")
    """The folder's path, relative to the config file."""
    max_megabytes: float = Field(2048.0, gt=0)
    """Above this, the oldest unlabelled captures and events are dropped."""


class Settings(Section):
    signal: SignalSettings
    window: Window = Window()
    input: Input = Input()
    sources: dict[str, SourceSettings] = Field(default_factory=dict)
    quality: Quality = Quality()
    rules: Rules = Rules()
    detector: Detector = Detector()
    events: Events = Events()
    incidents: Incidents = Incidents()
    review: Review = Review()
    learning: Learning = Learning()
    kafka: Kafka = Kafka()
    metrics: Metrics = Metrics()
    store: Storage = Storage()
    limits: Limits = Limits()

    def source(self, name: str) -> SourceSettings:
        return self.sources.get(name, _DEFAULT_SOURCE)

    def is_triggered(self, name: str) -> bool:
        own = self.source(name).triggered
        return self.signal.triggered if own is None else own

    @property
    def frame_samples(self) -> int:
        """Samples between two readings of the rules: half a cycle of a waveform, else one."""
        signal = self.signal
        return (
            round(signal.sample_rate_hz / signal.nominal_frequency_hz / 2) if signal.kind == "waveform" else 1
        )

    @property
    def window_samples(self) -> int:
        signal = self.signal
        usual_s = {"waveform": 8 / signal.nominal_frequency_hz, "phasor": 4.0}
        length_s = self.window.length_s or usual_s.get(signal.kind, 128 / signal.sample_rate_hz)
        return round(length_s * signal.sample_rate_hz)

    @property
    def window_s(self) -> float:
        return self.window_samples / self.signal.sample_rate_hz

    @property
    def hop_samples(self) -> int:
        """A whole number of frames."""
        hop_s = self.window.hop_s
        samples = hop_s * self.signal.sample_rate_hz if hop_s else self.window_samples / 4
        return max(1, round(samples / self.frame_samples)) * self.frame_samples

    @property
    def shape(self) -> dict[str, Any]:
        """What a stored window or a model depends on."""
        return self.signal.model_dump(exclude={"triggered"}) | {"window_samples": self.window_samples}

    def differences(self, shape: dict[str, Any]) -> str:
        """How another shape differs from this one, in words. Empty if it does not."""
        return "; ".join(
            f"{key} is {shape.get(key)} there and {own} in the config"
            for key, own in self.shape.items()
            if shape.get(key) != own
        )

    @model_validator(mode="after")
    def _window_fits_the_rate(self) -> Self:
        least = max(MIN_WINDOW_SAMPLES, 6 * self.frame_samples)
        if not least <= self.window_samples <= MAX_WINDOW_SAMPLES:
            raise ValueError(
                f"window.length_s gives {self.window_samples} samples: "
                f"choose a length that gives between {least} and {MAX_WINDOW_SAMPLES}"
            )
        if self.hop_samples > self.window_samples:
            raise ValueError("window.hop_s is longer than the window, so samples would go unseen: shorten it")
        return self
