"""The whole of gridcls.toml, and the sizes that follow from it."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationError, model_validator

from gridcls.config.alerts import Metrics
from gridcls.config.avro import Avro
from gridcls.config.detection import (
    Detector,
    Events,
    FurtherSignal,
    Incidents,
    Quality,
    Rules,
    SignalSettings,
    SourceSettings,
    Window,
)
from gridcls.config.display import Display
from gridcls.config.kafka import Kafka
from gridcls.config.learning import Learning
from gridcls.config.mapping import Input
from gridcls.config.model import Model
from gridcls.config.review import Review
from gridcls.config.roles import CONTACTS, ROLES, USUAL_CHANNELS, Kind
from gridcls.config.section import Section
from gridcls.config.web import Web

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
    signals: dict[Kind, FurtherSignal] = Field(default_factory=dict)
    input: Input = Input()
    sources: dict[str, SourceSettings] = Field(default_factory=dict)
    quality: Quality = Quality()
    rules: Rules = Rules()
    detector: Detector = Detector()
    events: Events = Events()
    incidents: Incidents = Incidents()
    model: Model = Model()
    review: Review = Review()
    learning: Learning = Learning()
    kafka: Kafka = Kafka()
    avro: Avro = Avro()
    metrics: Metrics = Metrics()
    web: Web = Web()
    display: Display = Display()
    store: Storage = Storage()
    limits: Limits = Limits()

    def source(self, name: str) -> SourceSettings:
        if own := self.sources.get(name):
            return own
        device = self.sources.get(name.rpartition("/")[0]) if self.sources else None
        return device.model_copy(update={"base_voltage": None}) if device else _DEFAULT_SOURCE

    @property
    def kinds(self) -> list[Kind]:
        """Those that are read, that of `[signal]` first. Phasors and waveforms each bring the other."""
        kinds = [self.signal.kind, *self.signals]
        grid: list[Kind] = ["phasor", "waveform"]
        return list(dict.fromkeys(kinds + grid * (self.signal.kind != "generic")))

    def of_kind(self, kind: Kind) -> Self:
        """As they would be with that kind under `[signal]`."""
        if kind == self.signal.kind:
            return self
        given = self.signals.get(kind, FurtherSignal())
        nominal_hz = given.nominal_frequency_hz or self.signal.nominal_frequency_hz
        signal = SignalSettings(
            kind=kind,
            sample_rate_hz=given.sample_rate_hz or nominal_hz * (64 if kind == "waveform" else 0.5),
            nominal_frequency_hz=nominal_hz,
            channels=given.channels or USUAL_CHANNELS.get(kind, []),
            triggered=kind == "waveform" if given.triggered is None else given.triggered,
        )
        return self.model_copy(update={"signal": signal, "window": given.window})

    def kind_of(self, roles: Collection[str]) -> Kind | None:
        """That of a source with values in these channels. STAT and contacts alone are no signal."""
        for kind in self.kinds:
            own = ROLES.get(kind) or self.of_kind(kind).signal.channels
            if any(role in own and (kind == "generic" or role not in ("stat", *CONTACTS)) for role in roles):
                return kind
        return None

    @property
    def roles(self) -> list[str]:
        """Every channel that a source may have, `signal.channels` first."""
        named = [name for kind in self.kinds for name in self.of_kind(kind).signal.channels]
        return list(dict.fromkeys([*named, *(role for kind in self.kinds for role in ROLES.get(kind, ()))]))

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
    def least_window_samples(self) -> int:
        return max(MIN_WINDOW_SAMPLES, 6 * self.frame_samples)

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
    def _every_kind_can_work(self) -> Self:
        if self.signal.kind in self.signals:
            raise ValueError(
                f"[signal] is already that of {self.signal.kind}s: remove the same from [signals]"
            )
        if (generic := self.signals.get("generic")) and not (generic.channels and generic.sample_rate_hz):
            raise ValueError("signals.generic needs channels and sample_rate_hz")
        self._check_window()
        for kind in self.signals:
            try:
                self.of_kind(kind)._check_window()
            except ValueError as error:
                said = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
                raise ValueError(f"in signals.{kind}, {said.removeprefix('Value error, ')}") from None
        roles = self.roles
        for name, source in self.sources.items():
            if strange := [role for role in source.channels or () if role not in roles]:
                raise ValueError(f"sources.{name!r}.channels has {strange}: use any of {', '.join(roles)}")
        return self

    def _check_window(self) -> None:
        least = self.least_window_samples
        if not least <= self.window_samples <= MAX_WINDOW_SAMPLES:
            raise ValueError(
                f"window.length_s gives {self.window_samples} samples: "
                f"choose a length that gives between {least} and {MAX_WINDOW_SAMPLES}"
            )
        if self.hop_samples > self.window_samples:
            raise ValueError("window.hop_s is longer than the window, so samples would go unseen: shorten it")
