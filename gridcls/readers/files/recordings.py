"""Recordings in files and folders as blocks at the configured rate, read in pieces."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from gridcls.config.mapping import Input
from gridcls.config.settings import Settings
from gridcls.errors import UserError
from gridcls.readers.files import comtrade_format, table_files
from gridcls.readers.files.rate_matching import RateMatcher
from gridcls.readers.files.sheets import Sheet
from gridcls.readers.files.table_columns import OtherFile
from gridcls.readers.files.tables import Table
from gridcls.readers.mapping import Mapping
from gridcls.signals.sample_rates import Rate
from gridcls.signals.samples import SECOND, Block

log = logging.getLogger(__name__)

_SUFFIXES = (*table_files.SUFFIXES, *comtrade_format.SUFFIXES)
_PAPERS = re.compile(r"(?i)(licen[cs]e|readme|copying|notice)(\.(txt|md))?|.*\.(hdr|inf)")
_HOPELESS_ROWS = 200_000  # refused with none accepted
_OTHER_HZ = {50.0: 60.0, 60.0: 50.0}
_TONE_SPAN_NS = 150_000_000


def read_files(
    paths: Sequence[Path],
    settings: Settings,
    rejected: Counter[str],
    progress: Callable[[float], None] | None = None,
) -> Iterator[Block]:
    """`progress` gets the share that is done. In a folder, tables of something else are passed over."""
    mapping, files = replace(Mapping.of(settings), channels=settings.signal.channels), recordings(paths)
    # Headings first, so that a wrong file stops the work before it starts.
    passed_over = []
    lacking: dict[tuple[str, ...], list[Path]] = {}
    for path in list(files):
        try:
            opened = open_file(path, settings.input)
            if isinstance(opened, comtrade_format.ComtradeRecord):
                present = set(opened.columns(mapping))
            elif not files[path] and table_files.holds_labels(opened):
                del files[path]
                continue
            else:
                present = Table(opened, mapping, rejected).channels
            if absent := tuple(name for at, name in enumerate(mapping.channels) if at not in present):
                lacking.setdefault(absent, []).append(path)
        except OtherFile as error:
            if files.pop(path):
                raise
            passed_over.append(error)
    if not files:
        raise passed_over[0] if passed_over else _nothing_in(paths)
    for other in passed_over:
        log.warning("Passed over: %s", other)
    for absent, (first, *more) in lacking.items():
        log.warning(
            "%s has no %s, so nothing is seen there. If that has another name, map it in input.channels.",
            f"{first} (like {len(more)} more)" if more else first,
            ", ".join(absent),
        )

    sizes = [path.stat().st_size + 1 for path in files]
    before, total = 0, sum(sizes)
    for path, size in zip(files, sizes, strict=True):

        def report(share: float, before: int = before, size: int = size) -> None:
            if progress:
                progress((before + size * min(share, 1.0)) / total)

        yield from _of_this_grid(_retimed(path, settings, mapping, rejected, report), settings, rejected)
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
            raise UserError(f"{path} {what}. Give a CSV, Parquet or COMTRADE file, or a folder of them.")
        elif not _PAPERS.fullmatch(path.name):
            described = path.suffix.lower() == ".dat" and comtrade_format.companion(path, ".cfg")
            files[described or path] = True
    if not files:
        raise _nothing_in(paths)
    return files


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
        yield from opened.blocks(mapping, rejected)
        return
    try:
        for block in opened.blocks(report):
            yield block, None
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


def _of_this_grid(blocks: Iterator[Block], settings: Settings, rejected: Counter[str]) -> Iterator[Block]:
    """Without the sources of one file whose waveform has another nominal frequency."""
    signal = settings.signal
    others: dict[str, float | None] = {}
    for block in blocks:
        if signal.kind == "waveform" and block.source not in others:
            others[block.source] = other_hz = _other_mains_hz(block, signal.nominal_frequency_hz)
            if other_hz:
                log.warning(
                    "Passed over %r in %r: it is at %g Hz, and signal.nominal_frequency_hz is %g. "
                    "Give it a config of its own.",
                    *(block.source, block.origin, other_hz, signal.nominal_frequency_hz),
                )
        if others.get(block.source):
            rejected["wrong_frequency"] += len(block.time_ns)
        else:
            yield block


def _other_mains_hz(block: Block, nominal_hz: float) -> float | None:
    """The other of 50 and 60 Hz, if the block clearly starts with it. Misread, its RMS would ripple."""
    if (other_hz := _OTHER_HZ.get(nominal_hz)) is None:
        return None
    since_ns = block.time_ns - block.time_ns[0]
    early = np.abs(since_ns) < _TONE_SPAN_NS
    waves = np.nan_to_num(block.values[early], posinf=0, neginf=0).astype(np.float64)
    waves -= waves.mean(0)
    tones = np.exp(-2j * np.pi * np.outer([nominal_hz, other_hz], since_ns[early] / SECOND))
    # The share of its power that each tone has, in the channel where that is largest. In under two cycles
    # the two come out alike.
    own, other = (2 * np.abs(tones @ waves) ** 2 / (len(waves) * (waves**2).sum(0) + 1e-30)).max(1)
    return other_hz if other > 0.8 and own < 0.5 * other else None


def _nothing_in(paths: Sequence[Path]) -> UserError:
    return UserError(f"There is no CSV, Parquet or COMTRADE recording in {', '.join(map(str, paths))}.")
