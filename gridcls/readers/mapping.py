"""Which name in the input feeds which channel, and in what unit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcls.config.mapping import Input
from gridcls.config.roles import ROLES
from gridcls.config.settings import Settings
from gridcls.errors import UserError
from gridcls.readers.names import fold, read_unit, split_unit
from gridcls.readers.timestamps import TimeParser


class Feed(NamedTuple):
    name: str
    column: int
    factor: float


@dataclass(frozen=True)
class Mapping:
    """The part of the settings that a reader needs."""

    input: Input
    channels: Sequence[str]
    sentinels: Sequence[float] = ()

    @classmethod
    def of(cls, settings: Settings) -> "Mapping":
        roles = ROLES.get(settings.signal.kind, settings.signal.channels)
        if strange := sorted({*settings.input.channels, *settings.input.scale} - set(roles)):
            raise UserError(
                f"input.channels or input.scale has {', '.join(map(repr, strange))}, which is no role. "
                f"Write each as role = value, with one of {', '.join(roles)}."
            )
        return cls(settings.input, settings.signal.channels, settings.quality.sentinels)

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
        return self.input.scale.get(role, 1.0) * (known[1] if known else 180 / math.pi if radians else 1.0)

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
