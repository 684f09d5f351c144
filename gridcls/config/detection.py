"""The sections that say what the signal is and what counts as an event in it."""

from typing import Self

from pydantic import Field, model_validator

from gridcls.config.roles import Kind, signal_problems
from gridcls.config.section import Section


class SignalSettings(Section):
    """The form in which the model sees every source of this kind, and what a source is expected to send.

    A source with another rate, nominal frequency or channels is read in its own, which gridcls learns.
    """

    kind: Kind
    """`phasor` for PMU frames, `waveform` for point-on-wave samples, `generic` for anything else."""
    sample_rate_hz: float = Field(gt=0, le=1e6)
    """Frames or samples per second."""
    nominal_frequency_hz: float = Field(60.0, gt=0)
    """The grid's nominal frequency."""
    channels: list[str]
    """The channel roles. A channel that a source lacks is treated as missing."""
    triggered: bool = False
    """Whether sources send short records with silence between."""

    @model_validator(mode="after")
    def _channels_fit_the_kind(self) -> Self:
        if problems := signal_problems(
            self.kind, self.sample_rate_hz, self.nominal_frequency_hz, self.channels
        ):
            raise ValueError("; ".join(problems))
        return self


class Window(Section):
    """The span of signal that the model classifies at once."""

    length_s: float | None = Field(None, gt=0)
    """By default 8 cycles for waveforms, 4 s for phasors and 128 samples for generic signals."""
    hop_s: float | None = Field(None, gt=0)
    """The step between windows. By default a quarter of the length."""


class FurtherSignal(Section):
    """As `[signal]`, for a further kind of signal. Write it as `[signals.KIND]`.

    Phasors and waveforms are read without it; `generic` is not. Its window is `[signals.KIND.window]`.
    """

    sample_rate_hz: float | None = Field(None, gt=0, le=1e6)
    """By default 64 a cycle for waveforms, and half the nominal frequency for phasors."""
    nominal_frequency_hz: float | None = Field(None, gt=0)
    """By default that of `[signal]`."""
    channels: list[str] | None = None
    """By default three phases of voltage and current, with neutrals or with frequency and STAT."""
    triggered: bool | None = None
    """By default a waveform source counts as triggered until it has sent for a minute without a pause."""
    window: Window = Window()
    """As `[window]`, as in `window = { length_s = 0.2 }`."""


class SourceSettings(Section):
    """Settings for one source, as `[sources."NAME"]`. A source needs none.

    A further circuit, `NAME/CIRCUIT`, with no section of its own has its device's, except `base_voltage`.
    """

    area: str = Field("all", min_length=1, max_length=64)
    """Events share an incident only within an area."""
    base_voltage: float | None = Field(None, gt=0)
    """A fixed reference voltage (1 pu), as RMS in the voltage channels' unit. By default it is learned."""
    triggered: bool | None = None
    """Overrides `signal.triggered`."""
    sample_rate_hz: float | None = Field(None, gt=0, le=1e6)
    """Its frames or samples per second. By default they are learned from its timestamps."""
    nominal_frequency_hz: float | None = Field(None, gt=0)
    """Its grid's nominal frequency. By default it is learned from the frequency that it measures."""
    channels: list[str] | None = None
    """The only roles to read from it. Use it to leave out an input that is known to be wrong."""


class Quality(Section):
    """What counts as bad data."""

    lateness_s: float = Field(2.0, ge=0, le=600)
    """How long to wait for an out-of-order sample."""
    max_gap_s: float | None = Field(None, gt=0)
    """Data missing for longer is a gap, which no window or event spans. By default a quarter of a window."""
    sentinels: list[float] = Field(
        default_factory=lambda: [-999999.0, -99999.0, -32768.0, -9999.0, 99999.0, 999999.0]
    )
    """Values that stand for "no data". Anything beyond ±1e9 does too."""


class Rules(Section):
    """Voltage limits after IEEE 1159, and frequency limits."""

    sag_pu: float = Field(0.9, gt=0, lt=1)
    """A sag picks up when any phase falls below this."""
    swell_pu: float = Field(1.1, gt=1, lt=2)
    """A swell picks up when any phase rises above this."""
    interruption_pu: float = Field(0.1, gt=0, lt=1)
    """An interruption has every phase below this."""
    hysteresis_pu: float = Field(0.02, ge=0, lt=0.1)
    """How far inside its limit the voltage must return for the condition to drop out."""
    transient_pu: float = Field(0.05, gt=0)
    """The smallest transient in a voltage waveform, as a share of its crest. In a current, six times this."""
    frequency_hz: float = Field(0.5, gt=0)
    """Under- or overfrequency picks up beyond this deviation from nominal."""
    rocof_hz_per_s: float = Field(1.0, gt=0)
    """`rocof` picks up above this rate of change of frequency."""
    frequency_hold_s: float = Field(0.3, ge=0)
    """The pickup delay of the frequency and `rocof` rules."""
    frequency_block_pu: float = Field(0.8, ge=0, lt=1)
    """While any phase is below this, the frequency pickup delay is 2 s and `rocof` is blocked."""

    @model_validator(mode="after")
    def _limits_are_in_order(self) -> Self:
        if not self.interruption_pu < self.sag_pu < 1 - self.hysteresis_pu:
            raise ValueError("sag_pu must lie between interruption_pu and 1 - hysteresis_pu")
        if self.swell_pu <= 1 + self.hysteresis_pu:
            raise ValueError("swell_pu must lie above 1 + hysteresis_pu")
        return self


class Detector(Section):
    """The change detector. A step must exceed both a minimum size and the source's noise threshold."""

    enabled: bool = True
    """Whether abrupt changes raise events of class `unknown`."""
    noise_factor: float = Field(5.0, gt=1)
    """The noise threshold, as a multiple of the source's typical step."""
    voltage_step: float = Field(0.03, gt=0)
    """The smallest voltage step, as a share of the recent voltage. Everyday switching stays below it."""
    current_step: float = Field(0.15, gt=0)
    """The smallest current step, as a share of the recent current in the most loaded phase."""
    frequency_step_hz: float = Field(0.015, gt=0)
    """The smallest change of frequency in half a second."""


class Events(Section):
    """How events are named and bounded."""

    max_length_s: float = Field(120.0, gt=0, le=3600)
    """A longer event is published as `capped`, and again with its true end. It is not split into several."""
    name_confidence: float = Field(0.35, ge=0, le=1)
    """The confidence that the site's model needs to name an event. The base model needs at least 0.6."""
    open_confidence: float = Field(0.9, gt=0.5, le=1)
    """The confidence that the model needs on two consecutive windows to open an event itself."""


class Incidents(Section):
    """How events are [grouped into incidents](incidents.md#which-events-join)."""

    clock_tolerance_s: float = Field(3.0, ge=0, le=60)
    """Fast events this far apart count as simultaneous. Raise it where relays' clocks are further off."""
    island_hz: float = Field(0.1, ge=0)
    """Sources that settle this far from the frequency of the others are an island. 0 turns that off."""
    join_gap_s: float | None = Field(None, ge=0)
    """Onsets this close together belong to one incident.

    Setting this or `max_length_s` groups events by their onsets alone. The other is then 30 or 300.
    """
    max_length_s: float | None = Field(None, gt=0)
    """The longest time from an incident's first onset to its last."""

    @property
    def fixed_window(self) -> tuple[float, float] | None:
        """The gap and the length, where events are grouped by their onsets alone."""
        if self.join_gap_s is None and self.max_length_s is None:
            return None
        return 30.0 if self.join_gap_s is None else self.join_gap_s, self.max_length_s or 300.0
