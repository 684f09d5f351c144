"""Which columns of a table hold its times, sources and channels."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from gridcls.config.mapping import Input
from gridcls.errors import UserError
from gridcls.readers.files.sheets import Sheet
from gridcls.readers.mapping import Mapping
from gridcls.readers.names import (
    ELAPSED,
    SOURCES,
    TAGS,
    TIMES,
    VALUES,
    find,
    fold,
    shown,
    source_name,
    split_tag,
    split_unit,
)
from gridcls.readers.timestamps import TimeParser

# What exporters add to a device's name: a date and time, a part number, or words such as raw_data.
_FILE_NAME = r"(?i)^(.+?)(?:[ _-]+(?:raw|data|export|part\d+|\d{4}-?\d\d-?\d\d(?:[T _-]?\d[\d_-]*Z?)?))*$"
_TIME_UNIT = re.compile(
    r"(?i)(?:^(?=..)|[ _\[(])(?:(?P<ms>m|milli)|(?P<us>[uµμ]|micro)|(?P<ns>n|nano)|(?P<s>))"
    r"s(?:ec(?:ond)?s?)?[\])]?$"
)
_ZONE = re.compile(r"(?!GMT$)[A-Z]{2,4}T|(UTC|GMT) ?[+-]0?[1-9].*|(?i:local( time)?)")

Group = dict[int, tuple[int, float]]  # for each channel, its column and its factor


class OtherFile(UserError):
    """A table that is no recording of the configured channels."""


@dataclass(frozen=True)
class Keys:
    """The columns that say what a row is."""

    time: int
    date: int | None
    source: int | None
    tag: int | None
    value: int | None

    @property
    def columns(self) -> list[int]:
        return [at for at in (self.time, self.date, self.source) if at is not None]


def keys(sheet: Sheet, mapping: Mapping) -> Keys:
    given = mapping.input
    channels = {at for places, _ in mapping.match(sheet.headings).values() for at in places}
    free = ["\0" if at in channels else heading for at, heading in enumerate(sheet.headings)]
    time = find(free, given.time, *TIMES)
    if time is None:
        typed = [at for at, kind in enumerate(sheet.types) if pa.types.is_timestamp(kind)]
        worded = [at for at, heading in enumerate(free) if "time" in fold(heading)]
        unnamed = [at for at, heading in enumerate(free) if not heading]
        elapsed = [at for at, heading in enumerate(free) if fold(split_unit(heading)[0]) in ELAPSED]
        if len(likely := typed or worded or unnamed or elapsed) != 1:
            raise OtherFile(
                f"{sheet.path} has no time column among {listed(sheet.headings)}. "
                "Name it in input.time (--time for init)."
            )
        time = likely[0]
    date = find(free, "date") if fold(split_unit(free[time])[0]) == "time" else None
    source = find(free, given.source, *SOURCES) if given.source_from != "file" else None
    tag, value = find(free, given.tag or "", *TAGS), find(free, given.value, *VALUES)
    if tag is None or value is None or channels:
        tag = value = None
    return Keys(time, date, source, tag, value)


def groups(sheet: Sheet, mapping: Mapping) -> dict[str | None, Group]:
    """The channel columns by source, where headings name one, or else all under None."""
    headings: dict[str | None, dict[int, str]] = {None: dict(enumerate(sheet.headings))}
    if not mapping.match(sheet.headings):
        headings = {}
        for at, heading in enumerate(sheet.headings):
            if tagged := split_heading(heading, mapping.input):
                headings.setdefault(tagged[0], {})[at] = tagged[1]
    found: dict[str | None, Group] = {}
    for source, names in headings.items():
        columns = list(names)
        for channel, (places, factor) in _each_column_once(list(names.values()), mapping).items():
            if len(places) > 1:
                raise UserError(
                    f"{sheet.path}: {listed([sheet.headings[columns[at]] for at in places])} could each be "
                    f"{mapping.channels[channel]}. Give them headings such as ELM:FREQ and OAK:FREQ."
                )
            found.setdefault(source, {})[channel] = columns[places[0]], factor
    if not found:
        raise no_channels(sheet.path, sheet.headings, mapping)
    return found


def _each_column_once(names: list[str], mapping: Mapping) -> dict[int, tuple[list[int], float]]:
    """A line may be one station's first circuit and another's second, and is then mapped as both."""
    found = mapping.match(names)
    circuit = {channel: mapping.channels[channel].rpartition("/")[0] for channel in found}
    further = {found[channel][0][0] for channel in found if circuit[channel]}
    first = {channel: found[channel][0][0] for channel in found if not circuit[channel]}
    if not (twice := [channel for channel, at in first.items() if at in further]):
        return found
    others = mapping.match(["" if at in further else name for at, name in enumerate(names)])
    found |= {channel: others[channel] for channel in twice if channel in others}
    taken = {found[channel][0][0] for channel in first}
    apart = {"", *(circuit[channel] for channel in found if found[channel][0][0] not in taken)}
    return {channel: match for channel, match in found.items() if circuit[channel] in apart}


def split_heading(heading: str, given: Input) -> tuple[str, str] | None:
    """The source, and the channel with its unit."""
    bare, unit = split_unit(heading)  # first, for the slash in Hz/s
    if (parts := split_tag(bare, given.tag_pattern)) and (source := source_name(parts[0])):
        return source, f"{parts[1]} [{unit}]" if unit else parts[1]
    return None


def clock_for(sheet: Sheet, at: int, clock: TimeParser, zone_option: str) -> TimeParser:
    """The clock, with what the column's heading says about it."""
    heading = sheet.headings[at]
    name, note = split_unit(heading)
    if _ZONE.fullmatch(note) and not clock.zone:
        raise UserError(f"{sheet.path}: {shown(heading)} is in local time. Give its zone with {zone_option}.")
    unit = (fold(name) in ELAPSED and _TIME_UNIT.search(name)) or _TIME_UNIT.search(heading)
    return replace(
        clock,
        unit=unit.lastgroup if unit else clock.unit,  # type: ignore[arg-type]
        zone=None if note.upper() in ("UTC", "GMT") else clock.zone,
    )


def file_source(path: Path, given: Input) -> str:
    stem = Path(path.name.removesuffix(".gz")).stem
    found = re.search(given.file_pattern or _FILE_NAME, stem)
    if not (found and (name := source_name(found[1]))):
        raise UserError(
            f"The name of {path} gives no source. Add a source column, or check input.file_pattern."
        )
    return name


def no_channels(path: Path, names: list[str], mapping: Mapping) -> OtherFile:
    return OtherFile(
        f"{path} has none of the channels {', '.join(mapping.channels)}. It has {listed(names)}. "
        "Map them in input.channels, or run `gridcls init` on it in another folder."
    )


def listed(names: list[str]) -> str:
    return ", ".join(map(shown, names[:12])) + (f" and {len(names) - 12} more" if len(names) > 12 else "")
