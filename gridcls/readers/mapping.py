"""Which name in the input feeds which channel, and in what unit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcls.config.mapping import Input
from gridcls.config.settings import Settings
from gridcls.errors import UserError
from gridcls.readers.names import MAX_SOURCE_LENGTH, fold, read_unit, split_unit
from gridcls.readers.timestamps import TimeParser
from gridcls.signals.samples import Block


class Feed(NamedTuple):
    name: str
    column: int
    factor: float


@dataclass(frozen=True)
class Mapping:
    """The part of the settings that a reader needs.

    A reader fills a column for each of `channels`, which are all that any device may have, and `sources` then
    makes of that a block for each circuit.
    """

    input: Input
    channels: Sequence[str]
    sentinels: Sequence[float] = ()
    usual: int = 0  # so many of the channels, from the first, are signal.channels

    @classmethod
    def of(cls, settings: Settings) -> "Mapping":
        given, roles = settings.input, settings.roles
        further = [f"{circuit}/{role}" for circuit, own in given.circuits.items() for role in own]
        named = {*given.channels, *given.scale, *(role for own in given.circuits.values() for role in own)}
        if strange := sorted(named - {*roles, *further}):
            raise UserError(
                f"input.channels, input.circuits or input.scale has {', '.join(map(repr, strange))}, which "
                f"is no role. Write each as role = value, with one of {', '.join(roles)}."
            )
        return cls(given, roles + further, settings.quality.sentinels, len(settings.signal.channels))

    @cached_property
    def clock(self) -> TimeParser:
        return TimeParser(self.input.time_unit, self.input.time_zone, self.input.date_order)

    @cached_property
    def feeds(self) -> list[Feed]:
        """The mapped names, and after them the roles' own names, which are native and so never scaled."""
        mapped = [
            Feed(name, column, self.factor(role))
            for column, role in enumerate(self.channels)
            for name in self.input.names(role)
        ]
        taken = {feed.name for feed in mapped}
        return mapped + [Feed(role, at, 1.0) for at, role in enumerate(self.channels) if role not in taken]

    def factor(self, role: str, unit: str = "") -> float:
        known = read_unit(unit)
        radians = role.endswith("_ang") and self.input.angle_unit == "rad"
        scale = self.input.scale.get(role) or self.input.scale.get(self._roles.get(role, role), 1.0)
        return scale * (known[1] if known else 180 / math.pi if radians else 1.0)

    def match(self, headings: Sequence[str]) -> dict[int, tuple[list[int], float]]:
        """For each channel that `headings` has: the headings that could be it, and the first one's factor."""
        exact: dict[str, list[int]] = {}
        loose: dict[str, list[int]] = {}
        for at, heading in enumerate(headings):
            bare = split_unit(heading)[0]
            for name in {heading, bare}:
                exact.setdefault(name, []).append(at)
            loose.setdefault(fold(bare), []).append(at)
        loose.pop("", None)
        found: dict[int, tuple[list[int], float]] = {}
        used: set[int] = set()
        for name, column, factor in self.feeds:
            role = self.channels[column]
            places = exact.get(name) or loose.get(fold(split_unit(name)[0]))
            if column in found or not places or (name not in self.input.names(role) and places[0] in used):
                continue
            unit = split_unit(headings[places[0]])[1]
            found[column] = places, self.factor(role, unit) if read_unit(unit) else factor
            used.add(places[0])
        return found

    def scaled(self, values: NDArray[Any], factor: float | NDArray[np.float64]) -> NDArray[Any]:
        """Sentinels stay as they are, or they would no longer be recognised."""
        if isinstance(factor, float) and factor == 1:
            return values
        with np.errstate(over="ignore", invalid="ignore"):
            return np.where(np.isin(values, self.sentinels), values, values.astype(np.float64) * factor)

    def sources(self, block: Block) -> list[Block]:
        """The block of each of a device's circuits, without the columns that it has no value in."""
        values = block.values
        if offset_hz := self.input.frequency_offset_hz:
            for column in [at for at, role in enumerate(self._roles.values()) if role == "freq"]:
                # What lies further from zero is a sentinel, or a native message's whole frequency.
                values[np.abs(values[:, column]) < offset_hz / 2, column] += offset_hz
        if self.usual and np.isnan(values[:, self.usual :]).all():
            return [replace(block, values=values[:, : self.usual])]
        there, blocks = ~np.isnan(values), []
        for circuit, (own, columns) in self._circuits.items():
            # A further circuit is there only in the rows that have something of its own.
            rows = there[:, own].any(axis=1) if circuit else slice(None)
            kept = [at for at in columns if there[rows, at].any()] or columns[:1]
            name = f"{block.source}/{circuit}"[:MAX_SOURCE_LENGTH] if circuit else block.source
            if len(time_ns := block.time_ns[rows]):
                roles = tuple(self._roles[self.channels[at]] for at in kept)
                blocks.append(
                    replace(block, source=name, time_ns=time_ns, values=values[rows][:, kept], channels=roles)
                )
        return blocks

    @cached_property
    def _roles(self) -> dict[str, str]:
        """Each channel without its circuit."""
        further = {f"{name}/{role}": role for name, own in self.input.circuits.items() for role in own}
        return {name: further.get(name, name) for name in self.channels}

    @cached_property
    def _circuits(self) -> dict[str, tuple[list[int], list[int]]]:
        """Each circuit's own columns, and those with what it shares. The device's first has no name."""
        place = {name: at for at, name in enumerate(self.channels)}
        first = [place[name] for name, role in self._roles.items() if name == role]
        found = {"": (first, first)}
        for circuit, roles in self.input.circuits.items():
            own = [place[name] for role in roles if (name := f"{circuit}/{role}") in place]
            shared = ("freq", "rocof", "stat") + ("v",) * all(role[0] != "v" for role in roles)
            more = [
                at for at in first if (role := self.channels[at]).startswith(shared) and role not in roles
            ]
            found[circuit] = own, own + more
        return found
