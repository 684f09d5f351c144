"""The sources of a configuration: their names, their channels, and their share of its data frames."""

from collections import Counter
from collections.abc import Container, Iterator
from typing import NamedTuple

import numpy as np

from gridcls.config.roles import PHASORS
from gridcls.readers.c37118.circuits import Mapped, station_circuits
from gridcls.readers.c37118.configuration import Configuration
from gridcls.readers.c37118.data_frames import DataLayout
from gridcls.readers.names import source_name
from gridcls.signals.samples import Floats, Ints

_NAME_LENGTH, _KEY_LENGTH = 60, 48  # with a circuit's name, that stays within the limit for a source


class SourceForm(NamedTuple):
    station: int
    suffix: str  # after its station's name
    channels: tuple[str, ...]
    nominal_hz: float


class SourceLayout:
    def __init__(self, configuration: Configuration, mapped: Mapped) -> None:
        self._data = DataLayout(configuration)
        self.circuits = [station_circuits(station.phasors, mapped) for station in configuration.stations]
        self.sources: list[SourceForm] = []
        by_width: dict[int, dict[int, list[int]]] = {}
        for at, (station, first) in enumerate(
            zip(configuration.stations, self._data.first_columns, strict=True)
        ):
            for circuit, roles in self.circuits[at].circuits.items():
                parts = [(role, part) for role in PHASORS if role in roles for part in (0, 1)]
                columns = [first + 3 + 2 * roles[role] + part for role, part in parts]
                by_width.setdefault(len(columns), {})[len(self.sources)] = [
                    *columns,
                    first + 1,
                    first + 2,
                    first,
                ]
                channels = (*(role + ("_mag", "_ang")[part] for role, part in parts), "freq", "rocof", "stat")
                self.sources.append(SourceForm(at, circuit and f"/{circuit}", channels, station.nominal_hz))
        self._columns = [(list(group), np.array(list(group.values()))) for group in by_width.values()]
        # Streams whose keys are equal can be decoded together.
        self.key = self._data.key + repr(by_width)

    def decode(self, frames: bytes) -> tuple[Ints, list[Floats]]:
        """The times, and the values of each source."""
        time_ns, table = self._data.decode(frames)
        values: dict[int, Floats] = {}
        for numbers, columns in self._columns:
            own = np.ascontiguousarray(table.take(columns, axis=1).swapaxes(0, 1))
            values.update(zip(numbers, own, strict=True))
        return time_ns, [values[number] for number in range(len(values))]

    def notes(self, stations: list[str]) -> Iterator[str]:
        """What a user must know of how the phasors were read, for stations of these names."""
        remedy = "map them in [input.channels] or [input.circuits.NAME]"
        for name, found in zip(stations, self.circuits, strict=True):
            if found.guessed:
                yield f"{name!r} names no phases. Guessed: {_quoted(found.guessed)}. If wrongly, {remedy}."
            if found.left_out:
                yield f"{name!r}: LEFT OUT are {_quoted(found.left_out)}. To read them as phases, {remedy}."


def station_names(
    configuration: Configuration, key: str, idcode: int, taken: Container[str], keyed: bool
) -> list[str]:
    """`NAME`; `NAME#IDCODE` if the frame has two; with `@KEY` if `keyed`, unnamed, or another stream's."""
    stations = configuration.stations
    given = [(source_name(station.name) or "")[:_NAME_LENGTH] for station in stations]
    counts, where = Counter(given), f"@{key[-_KEY_LENGTH:] or idcode}"
    names: dict[str, None] = {}
    for station, own in zip(stations, given, strict=True):
        name = own if own and counts[own] == 1 else f"{own or 'PMU'}#{station.idcode}"
        if keyed or (key and not own) or name in taken:
            name += where
        unique, number = name, len(names)
        while unique in names or unique in taken:
            number += 1
            unique = f"{name}#{idcode}.{number}"
        names[unique] = None
    return list(names)


def _quoted(names: list[str]) -> str:
    return ", ".join(map(repr, names[:16])) + f" and {len(names) - 16} more" * (len(names) > 16)
