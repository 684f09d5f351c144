"""What the columns of a window are, and how fast they are sampled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from gridcls.config.roles import Kind, signal_problems
from gridcls.config.settings import Settings


@dataclass(frozen=True)
class Signal:
    """Magnitudes and samples may be in any unit. Angles are in degrees, and `freq` in hertz."""

    kind: Kind
    sample_rate_hz: float
    nominal_frequency_hz: float = 60.0
    channels: Sequence[str] = ()

    def __post_init__(self) -> None:
        # Plain types, so that signals read from arrays, JSON and TOML compare equal.
        object.__setattr__(self, "channels", tuple(str(name) for name in self.channels))
        object.__setattr__(self, "sample_rate_hz", float(self.sample_rate_hz))
        object.__setattr__(self, "nominal_frequency_hz", float(self.nominal_frequency_hz))
        if problems := signal_problems(
            self.kind, self.sample_rate_hz, self.nominal_frequency_hz, self.channels
        ):
            raise ValueError("; ".join(problems))

    @classmethod
    def of(cls, settings: Settings) -> Self:
        signal = settings.signal
        return cls(signal.kind, signal.sample_rate_hz, signal.nominal_frequency_hz, signal.channels)

    @property
    def samples_per_cycle(self) -> float:
        return self.sample_rate_hz / self.nominal_frequency_hz

    def phasor_parts(self, suffix: str) -> list[bool]:
        """For each channel, whether it is a phasor's `_mag`, its `_ang`, or `stat`."""
        return [self.kind == "phasor" and name.endswith(suffix) for name in self.channels]

    def columns(self, *names: str) -> list[int]:
        """The positions of those of `names` that this signal has."""
        return [self.channels.index(name) for name in names if name in self.channels]
