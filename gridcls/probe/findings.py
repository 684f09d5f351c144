"""What `init` is given, and what it has found so far."""

from dataclasses import dataclass, field
from typing import Any

from gridcls.config.avro import Avro
from gridcls.config.detection import Quality
from gridcls.config.mapping import Input
from gridcls.config.roles import Kind
from gridcls.probe.survey import Survey
from gridcls.readers.channel_roles import Channel

SENTINELS = Quality().sentinels


@dataclass(frozen=True)
class Options:
    """What the user has settled. `input` holds settings of that section."""

    input: dict[str, Any] = field(default_factory=dict)
    kind: Kind | None = None
    bay: str | None = None
    nominal_hz: float | None = None
    rate_hz: float | None = None
    avro: Avro = field(default_factory=Avro)


@dataclass(frozen=True)
class Names:
    """The channels of one file, of one topic, or of some devices in those."""

    channels: list[Channel]
    numeric: list[str]  # those that a generic signal would take
    record: bool = False  # its format describes its own channels, as COMTRADE does, so it needs no mapping
    paths: dict[str, str] | None = None  # in JSON, which is matched exactly: each name's field
    kind: Kind | None = None  # where more than the names have shown it


@dataclass
class Found:
    """One kind of signal."""

    kind: Kind
    channels: list[str]
    survey: Survey


@dataclass
class Findings:
    input: dict[str, Any]
    signals: list[Found] = field(default_factory=list)  # the commonest first
    survey: Survey = field(default_factory=Survey)  # of all kinds
    lateness_s: float = 0.0  # where the layout shows more than the survey can
    rates_are_unstated: bool = False  # arrays with only a start, whose first messages cannot be timed live
    found: list[str] = field(default_factory=list)
    guessed: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # voltages and currents that are left out or look wrong

    @property
    def given(self) -> Input:
        return Input(**self.input)
