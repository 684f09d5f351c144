"""COMTRADE records as blocks, in primary volts and amperes, on UTC."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gridcls.errors import UserError
from gridcls.readers.channel_roles import Channel, guess_roles
from gridcls.readers.files import table_columns
from gridcls.readers.mapping import Mapping
from gridcls.readers.names import source_name
from gridcls.readers.timestamps import END_S, BadTime, TimeParser
from gridcls.signals.sample_rates import Rate
from gridcls.signals.samples import SECOND, Block

SUFFIXES = (".cfg", ".cff")
MAX_BYTES = 256 * 2**20  # the library reads a record whole
MAX_CFG_BYTES, MAX_ANALOG_CHANNELS, MAX_RATES = 2**20, 2048, 100
_VALUE_BYTES = {"BINARY": 2, "BINARY32": 4, "FLOAT32": 4}
_SECTION = re.compile(rb"(?im)^--- *file type: *(cfg|inf|hdr|dat)[^\n]*---[ \t]*\r?\n")
_LINE_END = re.compile(r"\r\n?|\n")
_UTC_OFFSET = re.compile(r"([+-]?)(\d\d?)(?:h(\d\d))?", re.I)


class ComtradeRecord:
    """Making one reads its description, and no samples."""

    def __init__(self, path: Path, encoding: str) -> None:
        import comtrade  # it imports pandas where that is installed, which is slow

        self.path, self._library = path, comtrade
        with self._reading():
            self._text = "\n".join(_LINE_END.split(self._description(encoding)))
            _check_counts(self._text.split("\n"))
            self.cfg: Any = comtrade.Cfg(ignore_warnings=True)
            self.cfg.read(self._text)
            if not np.isfinite([rate_hz for rate_hz, _ in self.cfg.sample_rates]).all():
                raise ValueError("a rate is not a number")
        self.channels = [Channel(one.name, one.uu, one.ph, one.ccbm) for one in self.cfg.analog_channels]
        # Bays often repeat a name, and the config needs one for each.
        names = [channel.name for channel in self.channels]
        self.channels = [
            channel._replace(name=f"{channel.name} #{at + 1}") if channel.name in names[:at] else channel
            for at, channel in enumerate(self.channels)
        ]

    def blocks(self, mapping: Mapping, rejected: Counter[str]) -> Iterator[tuple[Block, Rate | None]]:
        """One block for each of the record's rates, with that rate where it is stated."""
        columns, start_ns = self.columns(mapping), self._start(mapping)
        record, declared = self._library.Comtrade(**_OPTIONS), self.cfg.sample_rates[-1][1]
        with self._reading():
            data = self._part("dat")
            if not 0 < declared <= len(data):
                raise ValueError(f"it declares {declared} samples, and its data has {len(data)} bytes")
            with np.errstate(all="ignore"):
                record.read(*self._analog_part(data))
            seconds = np.asarray(record.time)
            if not (np.abs(seconds) < END_S - start_ns / SECOND).all():
                raise ValueError("its time stamps pass the year 2200")
        # The library leaves the samples that a short file lacks at zero.
        count = int(np.flatnonzero(seconds).max(initial=0)) + 1
        if count < declared:
            rejected["bad_row"] += declared - count
        if not self.cfg.timestamp_critical:
            seconds = seconds - seconds[0]  # some recorders number their samples from 0
        times = start_ns + np.rint(seconds[:count] * SECOND).astype(np.int64)
        values = np.full((count, len(mapping.channels)), np.nan, np.float32)
        for channel, at in columns.items():
            described = self.cfg.analog_channels[at]
            factor = mapping.factor(mapping.channels[channel], described.uu)
            ratio = described.primary > 0 and described.secondary > 0 and described.pors.upper() == "S"
            if (
                ratio
                and mapping.channels[channel][0] in "vi"
                and not mapping.channels[channel].endswith("_ang")
            ):
                factor *= described.primary / described.secondary
            with np.errstate(over="ignore", invalid="ignore"):
                values[:, channel] = record.analog[at][:count] * factor
        source, start = self.source(mapping), 0
        for rate_hz, end in self.cfg.sample_rates:
            if (end := min(end, count)) > start:
                block = Block(source, times[start:end], values[start:end], self.path.name, start + 1, end)
                yield block, Rate(rate_hz) if rate_hz > 0 and not self.cfg.timestamp_critical else None
                start = end

    def columns(self, mapping: Mapping) -> dict[int, int]:
        """Each channel's position. Another recorder's names are read by their meaning."""
        names = [channel.name for channel in self.channels]
        found = {channel: places[0] for channel, (places, _) in mapping.match(names).items()}
        if not any(mapping.channels[channel] in mapping.input.channels for channel in found):
            guessed = guess_roles(self.channels, "waveform").roles
            found = {
                at: names.index(guessed[role]) for at, role in enumerate(mapping.channels) if role in guessed
            } | found
        if not found:
            raise table_columns.no_channels(self.path, names, mapping)
        return found

    def source(self, mapping: Mapping) -> str:
        # Both names, since the recorders of one station see the same fault at the same time.
        parts = dict.fromkeys(filter(None, (self.cfg.station_name, self.cfg.rec_dev_id)))
        name = None if mapping.input.source_from == "file" else source_name("/".join(parts))
        return name or table_columns.file_source(self.path, mapping.input)

    @property
    def utc_offset_s(self) -> int | None:
        """The library reads the time code of 2013 records, but does not hand it out."""
        if not (code := isinstance(self.cfg._time_code, str) and _UTC_OFFSET.fullmatch(self.cfg._time_code)):
            return None
        return (-1 if code[1] == "-" else 1) * (int(code[2]) * 3600 + int(code[3] or 0) * 60)

    def _analog_part(self, data: bytes) -> tuple[str, bytes]:
        """The description and the data, without status channels and without samples that cannot be there.

        The library sets memory aside for every declared sample, and four bytes for each status bit.
        """
        analog, status, lines = self.cfg.analog_count, self.cfg.status_count, self._text.split("\n")
        if value_bytes := _VALUE_BYTES.get(self.cfg.ft.upper()):
            kept = 8 + analog * value_bytes
            row = kept + 2 * -(-status // 16)
            room = len(data) // row
            if status:
                data = np.frombuffer(data, np.uint8, room * row).reshape(room, row)[:, :kept].tobytes()
        else:
            room = len(data) // (analog + 2)
        rate_hz, declared = self.cfg.sample_rates[-1]
        lines[3 + analog + status + self.cfg.nrates] = f"{rate_hz},{min(declared, room + 1)}"
        head = [lines[0], f"{analog},{analog}A,0D", *lines[2 : 2 + analog]]
        return "\n".join(head + lines[2 + analog + status :]), data

    def _start(self, mapping: Mapping) -> int:
        start, offset_s = self.cfg.start_timestamp, self.utc_offset_s
        line = self._text.split("\n")[4 + len(self.channels) + self.cfg.status_count + self.cfg.nrates]
        if re.match(r"\s*\d+/\d+/\d\d\s*,", line):
            start = start.replace(year=start.year + (1900 if start.year >= 70 else 2000))
        try:
            clock = TimeParser(zone=mapping.input.time_zone if offset_s is None else None)
            return clock.one(start.isoformat()) - (offset_s or 0) * SECOND
        except BadTime as error:
            raise UserError(
                f"{self.path}: its start, {line.strip()!r}, {error}. Correct that line."
            ) from None

    def _description(self, encoding: str) -> str:
        try:
            return self._part("cfg").decode(encoding)
        except UnicodeDecodeError as error:
            whole = self.path.read_bytes()  # in a .cff file, other lines come first
            before = whole[: whole.find(error.object) + error.start].decode(encoding, "ignore")
            raise UserError(
                f"{self.path}, line {len(_LINE_END.split(before))}, is not text in the encoding "
                f"{encoding.removesuffix('-sig')}. Save it in that encoding, or give its own, "
                "such as cp1252, with input.encoding (--encoding for init)."
            ) from None

    def _part(self, kind: str) -> bytes:
        path = self.path
        if path.suffix.lower() == ".cfg" and kind == "dat":
            if not (found := companion(path, ".dat")):
                raise UserError(f"{path} has no .dat file beside it. Copy the two together.")
            path = found
        most = MAX_CFG_BYTES if kind == "cfg" else MAX_BYTES
        combined = path.suffix.lower() == ".cff"
        if path.stat().st_size > (limit := MAX_BYTES if combined else most):
            raise UserError(f"{path} is over {limit >> 20} MiB. Export it as several records.")
        content = path.read_bytes()
        if combined:
            parts = _SECTION.split(content.removeprefix(b"\xef\xbb\xbf"), maxsplit=4)
            content = dict(zip((name.decode().lower() for name in parts[1::2]), parts[2::2], strict=True))[
                kind
            ]
        if len(content) > most:
            raise ValueError(f"its {kind} section is over {most >> 20} MiB")
        return content

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (
            ValueError,
            TypeError,
            LookupError,
            OSError,
            ArithmeticError,
            self._library.ComtradeError,
        ) as error:
            raise UserError(f"{self.path} cannot be read as COMTRADE ({error}). Export it again.") from None


_OPTIONS = {"use_numpy_arrays": True, "use_double_precision": True, "ignore_warnings": True}


def _check_counts(lines: list[str]) -> None:
    """Reads each count as the library does, which sets memory aside for it unchecked."""
    _, analog_text, status_text, *_ = (cell.strip() for cell in lines[1].split(","))
    analog, status = int(analog_text[:-1]), int(status_text[:-1])
    if min(analog, status) < 0 or 3 + analog + status >= len(lines):
        raise ValueError("it counts more channels than it describes")
    if analog > MAX_ANALOG_CHANNELS:
        raise ValueError(f"it has over {MAX_ANALOG_CHANNELS:,} analog channels")
    if not 0 <= int(lines[3 + analog + status]) <= MAX_RATES:
        raise ValueError(f"its count of rates is not between 0 and {MAX_RATES}")


def companion(path: Path, suffix: str) -> Path | None:
    """The file of the same name with another extension, in any letter case."""
    spellings = (path.with_suffix(spelt) for spelt in (suffix, suffix.upper(), suffix.title()))
    return next((other for other in spellings if other.is_file()), None)
