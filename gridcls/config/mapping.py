"""The `[input]` section: how another layout maps to sources, times and channel roles."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from gridcls.config.display import known_zone
from gridcls.config.section import Section

DateOrder = Literal["dmy", "mdy"]
TimeUnit = Literal["s", "ms", "us", "ns"]
Name = Annotated[str, Field(max_length=1000)]
Circuit = Annotated[str, Field(min_length=1, max_length=64)]


class Input(Section):
    """How messages and files map to sources, times and channels. Native input needs none of it."""

    source: Name = "source"
    """The field or column that names the source. Nested JSON fields are written `tags.station`."""
    source_from: Literal["field", "key", "topic", "file"] = "field"
    """Where the source's name comes from. If the field is absent, the message key or file name is used."""
    file_pattern: str | None = None
    """A regular expression whose first group takes the source from a file's name."""
    time: Name = "time"
    """The field or column that holds the timestamp."""
    time_unit: TimeUnit | None = None
    """The unit of numeric timestamps, counted from 1970. By default it is inferred from their magnitude."""
    time_zone: str | None = None
    """The IANA zone, such as `Europe/Berlin`, of times that carry no offset. By default, UTC."""
    date_order: DateOrder | None = None
    """Whether 03/01/2026 has the day (`dmy`) or the month (`mdy`) first."""
    batch: Name | None = None
    """The JSON field that holds the sample or a list of samples, such as `payload` or `metrics`."""
    tag: Name | None = None
    """With one value per row or message: the field that names the measurement, such as `ELM:FREQ`."""
    value: Name = "value"
    """With `tag`: the field that holds the value."""
    tag_pattern: str = r"^(?:\[\d+\]\s*)?(?P<source>.+)[:/](?P<channel>[^:/]+)$"
    """Splits a tag, or the heading of a column, into the groups `source` and `channel`."""
    channels: dict[str, Name | list[Name]] = Field(default_factory=dict)
    """For each role, its name in the input, or a list of names. By default, the role itself."""
    circuits: dict[Circuit, dict[str, Name | list[Name]]] = Field(default_factory=dict, max_length=64)
    """A device's further circuits, each as `[input.circuits.NAME]` with roles and names as in `channels`.

    Each is the source `DEVICE/NAME`. Without voltages, frequency or STAT of its own, it has its device's.
    """
    scale: dict[str, float] = Field(default_factory=dict)
    """For each role, a factor to multiply its values by."""
    frequency_offset_hz: float | None = Field(None, gt=0)
    """Where `freq` is the deviation from nominal: that nominal frequency. It is added after `scale`."""
    angle_unit: Literal["deg", "rad"] = "deg"
    """The unit of angles. A unit in a column's heading overrides it."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of CSV files. By default it is detected in each file."""
    encoding: str = "utf-8-sig"
    """The encoding of CSV and COMTRADE files, such as `utf-16` or `cp1252`."""

    def names(self, role: str) -> list[str]:
        """A further circuit's role is written `CIRCUIT/role`."""
        circuit, _, own = role.rpartition("/")
        given = self.circuits.get(circuit, {}).get(own) or self.channels.get(role, role)
        return [given] if isinstance(given, str) else given

    @field_validator("time_zone")
    @classmethod
    def _zone_exists(cls, zone: str | None) -> str | None:
        return zone and known_zone(zone)

    @field_validator("encoding")
    @classmethod
    def _encoding_exists(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except (LookupError, ValueError):
            raise ValueError("no such encoding: try utf-8, utf-16 or cp1252") from None
        return encoding

    @model_validator(mode="after")
    def _patterns_and_scales_can_work(self) -> Self:
        problems = []
        try:
            if not {"source", "channel"} <= re.compile(self.tag_pattern).groupindex.keys():
                problems.append("tag_pattern needs the groups (?P<source>...) and (?P<channel>...)")
            if self.file_pattern and not re.compile(self.file_pattern).groups:
                problems.append("file_pattern needs a group in brackets around the source's name")
        except re.error as error:
            problems.append(f"{error.pattern!r} is not a regular expression: {error}")
        if zero := [role for role, factor in self.scale.items() if factor == 0]:
            problems.append(f"a scale of 0 would erase {', '.join(zero)}: give another factor")
        if problems:
            raise ValueError("; ".join(problems))
        return self
