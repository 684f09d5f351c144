"""Which name in the input feeds which channel, and in what unit."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcls.config.mapping import Input
from gridcls.config.roles import CONTACTS, ROLES
from gridcls.config.settings import Settings
from gridcls.errors import UserError
from gridcls.readers.names import MAX_SOURCE_LENGTH, fold, read_unit, split_unit
from gridcls.readers.timestamps import TimeParser
from gridcls.signals.best_channels import FORMS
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
    # Those that the config never names. A field of such a name may well be something else.
    optional: frozenset[int] = frozenset()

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
        wanted = {role for source in settings.sources.values() for role in source.channels or ()}
        wanted |= {role for kind in settings.kinds for role in settings.of_kind(kind).signal.channels}
        quantities = [sum(forms, ()) for kind in settings.kinds for forms in FORMS[kind]]
        stand_ins = {role for forms in quantities if wanted.intersection(forms) for role in forms}
        channels = [role for role in roles if role in {*wanted, *stand_ins, *CONTACTS, *named}] + further
        named = (named & wanted) | {*settings.signal.channels, *further}
        named |= {role for signal in settings.signals.values() for role in signal.channels or ()}
        optional = frozenset(at for at, role in enumerate(channels) if role not in named)
        return cls(given, channels, settings.quality.sentinels, len(settings.signal.channels), optional)

    @property
    def native(self) -> "Mapping":
        """For what gridcls itself wrote, in the roles' own names and units."""
        return replace(self, input=Input(), sentinels=())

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
        # Beside phasors, VA is an apparent power and no waveform.
        kinds = [
            roles
            for roles in ROLES.values()
            if any(self.channels[at] in roles for at in found.keys() - self.optional)
        ]
        return {
            column: (places, factor)
            for column, (places, factor) in found.items()
            if column not in self.optional
            or (len(places) == 1 and (not kinds or any(self.channels[column] in roles for roles in kinds)))
        }

    def columns(self, present: Collection[int]) -> list[int]:
        """Those for a block that has values in these: the usual ones, unless it has others."""
        return list(range(self.usual)) if max(present, default=0) < self.usual else sorted(present)

    def scaled(self, values: NDArray[Any], factor: float | NDArray[np.float64]) -> NDArray[Any]:
        """Sentinels stay as they are, or they would no longer be recognised."""
        if isinstance(factor, float) and factor == 1:
            return values
        with np.errstate(over="ignore", invalid="ignore"):
            return np.where(np.isin(values, self.sentinels), values, values.astype(np.float64) * factor)

    def sources(self, block: Block) -> list[Block]:
        """The block of each of a device's circuits. Its columns are all `channels`, unless it names them."""
        values, names, roles = block.values, block.channels or self.channels, self._roles
        if offset_hz := self.input.frequency_offset_hz:
            # A row of nothing but zeros is a dropout, and must stay one.
            live = np.nan_to_num(values).any(axis=1) | ((values == 0).sum(axis=1) < 3)
            for column in [at for at, name in enumerate(names) if roles[name] == "freq"]:
                # What lies further from zero is a sentinel, or a native message's whole frequency.
                values[live & (np.abs(values[:, column]) < offset_hz / 2), column] += offset_hz
        if names == self.usual_channels:
            block.channels = None
            return [block]
        if self.usual and not block.channels and np.isnan(values[:, self.usual :]).all():
            return [replace(block, values=values[:, : self.usual])]
        if block.channels and not self.input.circuits:
            return [block]
        there, blocks = ~np.isnan(values), []
        for circuit, (own, shared) in self._circuits.items():
            # A further circuit is there only in the rows that have something of its own.
            rows = there[:, [name in own for name in names]].any(axis=1) if circuit else slice(None)
            filled = np.flatnonzero(there[rows].any(axis=0)).tolist()
            kept = [at for at in filled if names[at] in own or names[at] in shared]
            source = f"{block.source}/{circuit}"[:MAX_SOURCE_LENGTH] if circuit else block.source
            if len(time_ns := block.time_ns[rows]):
                channels = tuple(roles[names[at]] for at in kept) or (self.channels[0],)
                cells = values[rows][:, kept] if kept else np.full((len(time_ns), 1), np.nan, np.float32)
                blocks.append(replace(block, source=source, time_ns=time_ns, values=cells, channels=channels))
        return blocks

    @cached_property
    def usual_channels(self) -> tuple[str, ...]:
        return tuple(self.channels[: self.usual])

    @cached_property
    def _roles(self) -> dict[str, str]:
        """Each channel without its circuit."""
        further = {f"{name}/{role}": role for name, own in self.input.circuits.items() for role in own}
        return {name: further.get(name, name) for name in self.channels}

    @cached_property
    def _circuits(self) -> dict[str, tuple[set[str], set[str]]]:
        """Each circuit's own channels, and those that it shares with the first, which has no name."""
        first = {name for name, role in self._roles.items() if name == role}
        found = {"": (first, first)}
        for circuit, roles in self.input.circuits.items():
            shared = ("freq", "rocof", "stat") + ("v",) * all(role[0] != "v" for role in roles)
            more = {role for role in first if role.startswith(shared) and role not in roles}
            found[circuit] = {f"{circuit}/{role}" for role in roles}, more
        return found
