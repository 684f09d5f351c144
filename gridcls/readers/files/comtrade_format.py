"""COMTRADE records as blocks: a source for each circuit, in primary volts and amperes, on UTC."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from gridcls.config.roles import ROLES, Kind
from gridcls.errors import UserError
from gridcls.readers.channel_roles import Circuits
from gridcls.readers.files import comtrade_circuits, comtrade_status, export_mark, table_columns
from gridcls.readers.files.comtrade_data import Rows, read_rows
from gridcls.readers.files.comtrade_envelope import Part, as_waveforms
from gridcls.readers.files.comtrade_header import read_header
from gridcls.readers.files.comtrade_times import timeline
from gridcls.readers.mapping import Mapping
from gridcls.readers.names import MAX_SOURCE_LENGTH, shown, source_name
from gridcls.readers.timestamps import END_S, BadTime, TimeParser
from gridcls.signals.sample_rates import Rate
from gridcls.signals.samples import SECOND, Block, Floats

SUFFIXES = (".cfg", ".cff")
MAX_BYTES, MAX_CFG_BYTES = 256 * 2**20, 2**20  # a record is read whole
_MARKER = re.compile(rb"(?im)^[- \t]{0,80}file[ _]?type[ :=]{0,9}(cfg|inf|hdr|dat)\b[^\n]{0,200}\n")


class ComtradeRecord:
    """Making one reads its header, and no samples."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.path = path
        _, content, lines_before = self._part("cfg")
        self.native = f",{export_mark.COMTRADE_DEVICE},".encode() in content.partition(b"\n")[0]
        encoding = "utf-8" if self.native else encoding
        # Recorders write names in any code page. A byte that does not decode shows as \xe7.
        self.header = read_header(path, content.decode(encoding, "backslashreplace"), lines_before)
        stated = [one.channel for one in self.header.analog]
        self.channels = comtrade_circuits.described(stated)
        self._real_part = {at + part: at for at in comtrade_circuits.rectangular(stated) for part in (0, 1)}

    @cached_property
    def survey(self) -> comtrade_circuits.Survey:
        """Its kind, its channels with their phases, and the doubts that its samples raise."""
        rows = self._rows([])
        return comtrade_circuits.survey(self.channels, rows, *timeline(rows))

    def circuits(self, mapping: Mapping) -> tuple[Kind, Circuits]:
        """Its kind and its circuits, as they are read under a config."""
        if self.native:
            roles = {unquote(channel.name): channel.name for channel in self.channels}
            own = (kind for kind in comtrade_circuits.GRID_KINDS if roles.keys() <= {*ROLES[kind]})
            return next(own, "generic"), Circuits({"": roles}, labels={"": ""})
        kind, found = comtrade_circuits.configured(self.survey, mapping)
        if not found.circuits:
            raise table_columns.no_channels(self.path, [channel.name for channel in self.channels], mapping)
        return kind, found

    def warnings(self, mapping: Mapping) -> list[str]:
        """What is not read of it, and what is read but looks wrong."""
        if not (left_out := self.circuits(mapping)[1].left_out):
            return self.survey.doubts
        names = ", ".join(map(shown, left_out))
        return [
            f"These voltages and currents are in no circuit, and are not read: {names}. "
            "To read them, give them roles in [input.channels] or [input.circuits.NAME].",
            *self.survey.doubts,
        ]

    @property
    def fastest_hz(self) -> float | None:
        return None if self.header.stamped else max(rate_hz for rate_hz, _ in self.header.sections)

    def source(self, mapping: Mapping, circuit: str = "") -> str:
        if self.native and (own := source_name(unquote(self.header.station))):
            return own
        # Both names, since the recorders of one station see the same fault at the same time.
        parts = dict.fromkeys(filter(None, (self.header.station, self.header.device)))
        name = None if mapping.input.source_from == "file" else source_name("/".join(parts))
        name = name or table_columns.file_source(self.path, mapping.input)
        return f"{name[: MAX_SOURCE_LENGTH - 1 - len(circuit)]}/{circuit}" if circuit else name

    def blocks(self, mapping: Mapping, rejected: Counter[str]) -> Iterator[tuple[Block, Rate | None]]:
        """Each circuit's blocks, one for each of the record's rates, with that rate where it is stated."""
        mapping = mapping.native if self.native else mapping
        (kind, found), status, start_ns = self.circuits(mapping), self.header.status, self._start(mapping)
        contacts = comtrade_status.contacts(status, found.labels if kind == "waveform" else {})
        stats = {
            name: comtrade_status.stat_bits(status, next(iter(roles.values())))
            for name, roles in found.circuits.items()
            if kind == "phasor"
        }
        wanted = {one.at for own in contacts.values() for one in own}
        rows = self._rows(sorted(wanted.union(*(word.values() for word in stats.values()))))
        seconds, sections = timeline(rows)
        if (timeless := np.isnan(seconds)).all():
            raise UserError(f"{self.path} states no rate, and its rows have no timestamps. Export it again.")
        if not (np.abs(seconds[~timeless]) < END_S - start_ns / SECOND).all():
            raise UserError(f"{self.path}: its rates or timestamps lead past the year 2200. Export it again.")
        rejected += rows.rejected + Counter(bad_time=int(timeless.sum()))
        place = {channel.name: at for at, channel in enumerate(self.channels)}
        timed = [(one, there) for one in sections if (there := ~timeless[one.rows]).any()]
        tones = self.survey.tones
        for circuit, roles in found.circuits.items():
            own = {
                role: self._column(rows, place[name], role, circuit, mapping) for role, name in roles.items()
            }
            if kind == "waveform":
                loaded = any(
                    tones and tones.alternates(place[roles[role]]) for role in roles if role[0] == "i"
                )
                own |= comtrade_status.contact_columns(contacts[circuit], rows.status, loaded) | own
            own |= comtrade_status.stat_column(stats.get(circuit, {}), rows.status) | own
            values = np.column_stack(list(own.values()))
            values[np.isnan(values[:, : len(roles)]).all(axis=1)] = np.nan  # status alone makes no sample
            whole = Block(self.source(mapping, circuit), np.zeros(0, np.int64), values, self.path.name)
            whole.channels, whole.nominal_hz, whole.triggered = tuple(own), self.header.nominal_hz, True
            parts: Iterable[Part] = [
                Part(one, seconds[one.rows][there], values[one.rows][there]) for one, there in timed
            ]
            if kind == "waveform" and tones:
                parts = as_waveforms(list(parts), tones.hz, len(roles), len(found.circuits), rejected)
            for section, times, part in parts:
                block = replace(
                    whole,
                    time_ns=start_ns + np.rint(times * SECOND).astype(np.int64),
                    values=part,
                    first_offset=section.rows.start + 1,
                    last_offset=section.rows.stop,
                    rate_hz=section.rate_hz if section.stated else None,
                )
                yield block, Rate(section.rate_hz) if section.stated else None

    def _column(self, rows: Rows, at: int, role: str, circuit: str, mapping: Mapping) -> Floats:
        described, further = self.header.analog[at], f"{circuit}/{role}"
        factor = mapping.factor(further if further in mapping.input.scale else role, described.channel.unit)
        if role[0] in "vi" and not role.endswith("_ang"):
            factor *= described.to_primary
        with np.errstate(over="ignore", invalid="ignore"):
            values = rows.values(at) * factor
            if (real := self._real_part.get(at)) is not None:
                phasors = rows.values(real) + 1j * rows.values(real + 1)
                values = np.abs(phasors) * factor if at == real else np.angle(phasors, deg=True)
            nominal_hz = mapping.input.frequency_offset_hz or self.header.nominal_hz
            if (
                role == "freq"
                and nominal_hz
                and np.mean(np.abs(values) > 5) < 0.01
                and np.nan_to_num(values).any()
            ):
                values += nominal_hz  # it is the deviation
            return np.where(np.abs(values) < 1e30, values, np.nan).astype(np.float32)

    def _rows(self, status: Sequence[int]) -> Rows:
        path, data, lines_before = self._part("dat")
        return read_rows(path, self.header, data, status, lines_before)

    def _start(self, mapping: Mapping) -> int:
        offset_s = self.header.utc_offset_s
        try:
            clock = TimeParser(zone=mapping.input.time_zone if offset_s is None else None)
            return clock.one(self.header.start.isoformat()) - (offset_s or 0) * SECOND
        except BadTime as error:
            raise UserError(f"{self.header.start_line}: this start {error}. Correct that line.") from None

    def _part(self, kind: str) -> tuple[Path, bytes, int]:
        """Its file, its bytes, and the lines before it."""
        path, combined = self.path, self.path.suffix.lower() == ".cff"
        if kind == "dat" and not combined:
            if not (found := companion(path, ".dat")):
                raise UserError(f"{path} has no .dat file beside it. Copy the two together.")
            path = found
        most = MAX_CFG_BYTES if kind == "cfg" else MAX_BYTES
        try:
            if path.stat().st_size > (limit := MAX_BYTES if combined else most):
                raise UserError(f"{path} is over {limit >> 20} MiB. Export it as several records.")
            content = path.read_bytes()
        except OSError as error:
            raise UserError(f"{path} cannot be read: {error.strerror}. Check its permissions.") from None
        if not combined:
            return path, content, 0
        content = content.removeprefix(b"\xef\xbb\xbf")
        if not (
            marker := next(
                (one for one in _MARKER.finditer(content) if one[1].lower() == kind.encode()), None
            )
        ):
            first = re.split(r"[\r\n]", content[:80].decode("ascii", "replace"))[0]
            raise UserError(
                f"{path} lacks the line '--- file type: {kind.upper()} ---' of a .cff file. It begins "
                f"{first!r}. Export it again."
            )
        after = None if kind == "dat" else _MARKER.search(content, marker.end())
        part = content[marker.end() : after.start() if after else None]
        if len(part) > most:
            raise UserError(f"{path} has a header of over {most >> 20} MiB. Export fewer channels.")
        return path, part, content.count(b"\n", 0, marker.end())


def once_each(warnings: dict[Path, list[str]]) -> list[str]:
    """With the first file that it is true of, since a recorder's files are alike."""
    paths: dict[str, list[Path]] = {}
    for path, own in warnings.items():
        for warning in own:
            paths.setdefault(warning, []).append(path)
    return [
        f"{first}{f' (like {len(more)} more)' if more else ''}: {warning}"
        for warning, (first, *more) in paths.items()
    ]


def companion(path: Path, suffix: str) -> Path | None:
    """The file of the same name with another extension, in any letter case."""
    spellings = (path.with_suffix(spelt) for spelt in (suffix, suffix.upper(), suffix.title()))
    return next((other for other in spellings if other.is_file()), None)
