"""Recordings in files and folders as blocks at each source's own rate, read in pieces."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa

from gridcls.config.mapping import Input
from gridcls.config.settings import Settings
from gridcls.errors import UserError
from gridcls.readers.files import comtrade_format, pcap_format, table_files
from gridcls.readers.files.rate_matching import RateMatcher
from gridcls.readers.files.sheets import Sheet
from gridcls.readers.files.table_columns import OtherFile
from gridcls.readers.files.tables import Table
from gridcls.readers.mapping import Mapping
from gridcls.readers.messages.c37118_format import StreamId
from gridcls.signals.best_channels import best_channels, in_use
from gridcls.signals.sample_rates import Rate
from gridcls.signals.samples import Block

log = logging.getLogger(__name__)

_SUFFIXES = (*table_files.SUFFIXES, *comtrade_format.SUFFIXES, *pcap_format.SUFFIXES)
_PAPERS = re.compile(r"(?i)(licen[cs]e|readme|copying|notice)(\.(txt|md))?|.*\.(hdr|inf)")
_HOPELESS_ROWS = 200_000  # refused with none accepted


@dataclass
class Account:
    samples: int = 0
    periods: dict[str, tuple[int, int]] = field(default_factory=dict)  # each source's first and last time
    rates_hz: set[float] = field(default_factory=set)
    passed_over: str = ""  # why

    def add(self, block: Block) -> None:
        first_ns, last_ns = int(block.time_ns.min()), int(block.time_ns.max())
        known = self.periods.get(block.source, (first_ns, last_ns))
        self.periods[block.source] = min(known[0], first_ns), max(known[1], last_ns)
        self.samples += len(block.time_ns)
        self.rates_hz |= {block.rate_hz} if block.rate_hz else set()


def read_files(
    paths: Sequence[Path],
    settings: Settings,
    rejected: Counter[str],
    progress: Callable[[float], None] | None = None,
    accounts: dict[Path, Account] | None = None,
) -> Iterator[Block]:
    """`progress` gets the share that is done, and `accounts` what each file held.

    In a folder, tables of something else are passed over.
    """
    accounts = {} if accounts is None else accounts
    mapping, files = Mapping.of(settings), recordings(paths)
    # Headings first, so that a wrong file stops the work before it starts.
    passed_over = []
    warnings: dict[Path, list[str]] = {}
    lacking: dict[tuple[str, ...], list[Path]] = {}
    for path in [path for path in files if not is_capture(path)]:
        try:
            opened = open_file(path, settings.input)
            if isinstance(opened, comtrade_format.ComtradeRecord):
                warnings[path] = opened.warnings(mapping) + _unwanted(opened, mapping, settings)
                continue
            if not files[path] and table_files.holds_labels(opened):
                del files[path]
                continue
            present = Table(opened, mapping, rejected).channels
            # With other channels than the usual, it is another sort of device and lacks nothing.
            absent = tuple(name for at, name in enumerate(mapping.usual_channels) if at not in present)
            if absent and max(present) < mapping.usual:
                lacking.setdefault(absent, []).append(path)
        except OtherFile as error:
            if files.pop(path):
                raise
            passed_over.append(error)
            accounts[path] = Account(passed_over=str(error))
    if not files:
        raise passed_over[0] if passed_over else _nothing_in(paths)
    for other in passed_over:
        log.warning("Passed over: %s", other)
    for warning in comtrade_format.once_each(warnings):
        log.warning("%s", warning)
    for absent, (first, *more) in lacking.items():
        log.warning(
            "%s has no %s, so nothing is seen there. If that has another name, map it in input.channels.",
            f"{first} (like {len(more)} more)" if more else first,
            ", ".join(absent),
        )

    sizes = [path.stat().st_size + 1 for path in files]
    before, total = 0, sum(sizes)
    configurations: dict[StreamId, bytes] = {}
    for path, size in zip(files, sizes, strict=True):

        def report(share: float, before: int = before, size: int = size) -> None:
            if progress:
                progress((before + size * min(share, 1.0)) / total)

        account = accounts[path] = Account()
        if is_capture(path):
            blocks = pcap_format.PacketCapture(path, settings, configurations).blocks(rejected, report)
        else:
            blocks = _retimed(path, settings, mapping, rejected, report)
        try:
            for block in blocks:
                account.add(block)
                yield block
        except OtherFile as error:  # what a capture holds shows only at its end
            if len(files) == 1 or not is_capture(path):
                raise
            account.passed_over = str(error)
            log.warning("Passed over: %s", error)
        report(1.0)
        before += size


def recordings(paths: Sequence[Path]) -> dict[Path, bool]:
    """The files to read, in order, and whether each was named rather than found in a folder."""
    files: dict[Path, bool] = {}
    for path in paths:
        if path.is_dir():
            for found in sorted(path.rglob("*")):
                hidden = any(part.startswith((".", "~$")) for part in found.relative_to(path).parts)
                hidden |= bool(_PAPERS.fullmatch(found.name))
                if found.name.lower().endswith(_SUFFIXES) and found.is_file() and not hidden:
                    files.setdefault(found, False)
        elif not path.is_file():
            what = "is not a regular file" if path.exists() else "does not exist"
            raise UserError(
                f"{path} {what}. Give a CSV, Parquet, COMTRADE or pcap file, or a folder of them."
            )
        elif not _PAPERS.fullmatch(path.name):
            described = path.suffix.lower() == ".dat" and comtrade_format.companion(path, ".cfg")
            files[described or path] = True
    if not files:
        raise _nothing_in(paths)
    return files


def is_capture(path: Path) -> bool:
    return path.suffix.lower() in pcap_format.SUFFIXES


def open_file(path: Path, given: Input) -> Sheet | comtrade_format.ComtradeRecord:
    suffix = path.suffix.lower()
    if suffix in comtrade_format.SUFFIXES:
        return comtrade_format.ComtradeRecord(path, given.encoding)
    return table_files.open_table(path, given)


def as_recorded(
    opened: Table | comtrade_format.ComtradeRecord,
    mapping: Mapping,
    rejected: Counter[str],
    report: Callable[[float], None],
) -> Iterator[tuple[Block, Rate | None]]:
    """Blocks with the file's own stamps, and their rate where the file states it."""
    if isinstance(opened, comtrade_format.ComtradeRecord):
        for block, rate in opened.blocks(mapping, rejected):
            yield replace(block, rate_hz=opened.fastest_hz), rate
        return
    try:
        for block in opened.blocks(report):
            yield from ((own, None) for own in opened.mapping.sources(block))
    except (pa.ArrowException, UnicodeError) as error:
        raise UserError(
            f"{opened.path} has a column that cannot be read ({error}). Export it again."
        ) from None


def _retimed(
    path: Path, settings: Settings, mapping: Mapping, rejected: Counter[str], report: Callable[[float], None]
) -> Iterator[Block]:
    opened = open_file(path, settings.input)
    reader = (
        opened if isinstance(opened, comtrade_format.ComtradeRecord) else Table(opened, mapping, rejected)
    )
    matcher, refused_before, accepted = RateMatcher(settings, rejected), rejected.total(), False
    for block, rate in as_recorded(reader, mapping, rejected, report):
        for output in matcher.push(block, rate):
            accepted = True
            yield output
        if matcher.problem and not accepted and rejected.total() - refused_before > _HOPELESS_ROWS:
            break
    for output in matcher.finish():
        accepted = True
        yield output
    if not accepted and matcher.problem:
        raise UserError(f"{path}: {matcher.problem}.")
    if not accepted and rejected.total() > refused_before:
        raise UserError(f"No row of {path} has both a time and a source. Check input.time and input.source.")
    if not accepted:
        log.warning("%s has no samples", path)


def _unwanted(record: comtrade_format.ComtradeRecord, mapping: Mapping, settings: Settings) -> list[str]:
    """A config drafted from a recorder of currents alone would hide the next one's voltages."""
    kind, found = record.circuits(mapping)
    if kind == "generic" or kind not in settings.kinds:
        return []
    unread: dict[str, None] = {}
    for own in found.circuits.values():
        read = best_channels(kind, settings.of_kind(kind).signal.channels, own)
        unread |= dict.fromkeys(r for r in own if r[0] in "vi" and r in in_use(kind, list(own)) - {*read})
    where = "signal" if kind == settings.signal.kind else f"signals.{kind}"
    return [f"It has {', '.join(unread)}, which are not read unless {where}.channels has them."] * bool(
        unread
    )


def _nothing_in(paths: Sequence[Path]) -> UserError:
    return UserError(f"There is no CSV, Parquet or COMTRADE recording in {', '.join(map(str, paths))}.")
