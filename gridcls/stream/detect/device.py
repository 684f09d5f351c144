"""What a source is: its kind, rate, nominal frequency and channels. And what the config expects of those."""

from functools import lru_cache

import msgspec

from gridcls.config.roles import MIN_SAMPLES_PER_CYCLE, ROLES, Kind
from gridcls.config.settings import MAX_WINDOW_SAMPLES, Settings
from gridcls.signals.best_channels import best_channels, in_use
from gridcls.signals.signal import Signal


class Device(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Checkpointed by position."""

    kind: Kind
    rate_hz: float
    nominal_hz: float
    channels: tuple[str, ...]
    triggered: bool

    @property
    def signal(self) -> Signal:
        return Signal(self.kind, self.rate_hz, self.nominal_hz, self.channels)


class Expected:
    """What the config expects of each kind of source."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.roles = settings, tuple(settings.roles)
        self.kinds = {kind: settings.of_kind(kind) for kind in settings.kinds}
        self.usual = tuple(settings.signal.channels)
        self.best, self.suits = lru_cache(maxsize=4096)(self._best), lru_cache(maxsize=4096)(self._suits)

    def device(self, kind: Kind) -> Device:
        signal = self.kinds[kind].signal
        return Device(
            kind, signal.sample_rate_hz, signal.nominal_frequency_hz, tuple(signal.channels), signal.triggered
        )

    def leaves_triggering_open(self, kind: Kind) -> bool:
        given = self.settings.signals.get(kind)
        return kind != self.settings.signal.kind and (given is None or given.triggered is None)

    def window_s(self, device: Device) -> float:
        """The model's, which for a waveform is so many cycles."""
        common = self.kinds[device.kind]
        scale = common.signal.nominal_frequency_hz / device.nominal_hz if device.kind == "waveform" else 1
        return common.window_s * scale

    def can_read(self, device: Device) -> bool:
        least = MIN_SAMPLES_PER_CYCLE * device.nominal_hz if device.kind == "waveform" else 1e-5
        return least <= device.rate_hz and round(device.rate_hz * self.window_s(device)) <= MAX_WINDOW_SAMPLES

    def _suits(self, device: Device, present: frozenset[str], only: tuple[str, ...] | None) -> bool:
        """Whether it already reads the best of these roles."""
        kind, channels = self.best(present, only) or (device.kind, ())
        return kind == device.kind and in_use(kind, channels) & present <= in_use(kind, device.channels)

    def _best(
        self, present: frozenset[str], only: tuple[str, ...] | None
    ) -> tuple[Kind, tuple[str, ...]] | None:
        """The kind and channels of a source with values in these roles. `only` is its own setting."""
        present = present.intersection(only or present)
        if not (kind := self.settings.kind_of(present)):
            return None
        wanted = self.kinds[kind].signal.channels
        own = tuple(role for role in only or () if role in ROLES.get(kind, wanted))
        return kind, own or best_channels(kind, wanted, present)
