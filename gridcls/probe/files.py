"""Probes files."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from gridcls.config.mapping import Input
from gridcls.config.settings import Settings
from gridcls.errors import UserError
from gridcls.probe import c37118
from gridcls.probe.channels import examine
from gridcls.probe.findings import Findings, Names, Options
from gridcls.probe.survey import Survey
from gridcls.probe.table_names import table_names
from gridcls.probe.tag_patterns import drafted_tag_pattern
from gridcls.readers.files import relay_reports, table_columns
from gridcls.readers.files.comtrade_format import ComtradeRecord, once_each
from gridcls.readers.files.csv_format import CsvSheet
from gridcls.readers.files.pcap_format import PacketCapture
from gridcls.readers.files.rate_matching import stamps_problem
from gridcls.readers.files.recordings import as_recorded, is_capture, open_file, recordings
from gridcls.readers.files.sheets import Sheet
from gridcls.readers.files.table_files import holds_labels
from gridcls.readers.files.tables import Table
from gridcls.readers.files.workbook_format import WorkbookSheet
from gridcls.readers.mapping import Mapping
from gridcls.readers.messages.c37118_format import StreamId
from gridcls.readers.names import shown
from gridcls.signals.sample_rates import Rate
from gridcls.signals.samples import Block

MAX_FILES = 100
MAX_VALUES = 4_000_000

Report = Callable[[float], None]


def probe_files(paths: Sequence[Path], options: Options) -> Findings:
    findings, files = Findings(dict(options.input)), recordings(paths)
    count, captures = len(files), [path for path in files if is_capture(path)]
    files = {path: named for path, named in files.items() if not is_capture(path)}
    if (
        files
        and "tag_pattern" not in findings.input
        and (pattern := _tag_pattern(list(files), Input(**options.input)))
    ):
        findings.input["tag_pattern"] = pattern
    given = Input(**findings.input)
    opened: list[Sheet | ComtradeRecord] = []
    owners: list[Sheet | ComtradeRecord] = []  # the file of each input
    inputs = []
    others: dict[Path, str] = {}
    for path in list(files)[:: -(-count // MAX_FILES)]:
        try:
            file = open_file(path, given)
            if isinstance(file, ComtradeRecord):
                numeric, kind = [channel.name for channel in file.channels], file.survey.kind
                inputs.append(Names(file.survey.channels, numeric, record=True, kind=kind))
            elif holds_labels(file):
                raise table_columns.OtherFile(f"{path} holds labels. Give `init` the measurements.")
            else:
                inputs += table_names(file, given, by_station=options.kind in (None, "phasor"))
            opened.append(file)
            owners += [file] * (len(inputs) - len(owners))
        except table_columns.OtherFile as error:
            if count == 1:
                raise
            others[path] = str(error)
    if not opened and not captures:
        raise UserError(f"None of these files has times and measurements. {next(iter(others.values()))}")
    if foreign := [said for path, said in others.items() if path.suffix.lower() in relay_reports.SUFFIXES]:
        findings.warnings.append(
            f"Passed over: {foreign[0]}" + f" So are {len(foreign) - 1} more." * bool(foreign[1:])
        )
    readers: list[Table | ComtradeRecord] = []
    warnings: dict[Path, list[str]] = {}

    def read(settings: Settings, only: int | None) -> Survey:
        survey, mapping = Survey(), Mapping.of(settings)
        readers.clear()
        warnings.clear()
        for file in opened if only is None else [owners[only]]:
            try:
                reader = file if isinstance(file, ComtradeRecord) else Table(file, mapping, survey.rejected)
                blocks = partial(as_recorded, reader, mapping, survey.rejected)
                _sample(blocks, mapping, survey, MAX_VALUES // len(opened))
                readers.append(reader)
                if isinstance(reader, ComtradeRecord):
                    warnings[reader.path] = reader.warnings(mapping)
            except table_columns.OtherFile:
                continue
        if only is None:
            _sample_captures(captures[:MAX_FILES], settings, survey, findings)
        return survey

    examine(findings, inputs + [c37118.NAMES] * bool(captures), options, read)
    findings.warnings += once_each(warnings)
    for block in findings.signals[0].survey.series[:1]:
        if problem := stamps_problem(block):
            raise UserError(f"{block.origin}: {problem}.")
    if left_out := [file.path.name for file in opened if file.path not in {one.path for one in readers}]:
        findings.found.append(f"Passed over, having other channels: {table_columns.listed(left_out)}")
    _describe(findings, readers, count, bool(captures))
    return findings


def _tag_pattern(paths: list[Path], given: Input) -> str | None:
    opened = []
    for path in paths[:: -(-len(paths) // MAX_FILES)]:
        with contextlib.suppress(table_columns.OtherFile):
            opened.append(open_file(path, given))
    return drafted_tag_pattern([one for one in opened if not isinstance(one, ComtradeRecord)], given)


def _sample_captures(paths: list[Path], settings: Settings, survey: Survey, findings: Findings) -> None:
    configurations: dict[StreamId, bytes] = {}
    captures, problems = [PacketCapture(path, settings, configurations) for path in paths], []
    for capture in captures:

        def blocks(report: Report, capture: PacketCapture = capture) -> Iterator[tuple[Block, Rate | None]]:
            return ((one, Rate(one.rate_hz or 0)) for one in capture.blocks(survey.rejected, report))

        capture.reader.quiet = True
        try:
            _sample(blocks, Mapping.of(settings), survey, MAX_VALUES // len(paths))
        except table_columns.OtherFile as error:
            problems.append(error)
    if problems and not survey.parts:
        raise problems[0]
    findings.warnings += [f"Passed over: {error}" for error in problems]
    c37118.warn_of_phasors([capture.reader for capture in captures], findings)


def _sample(
    blocks: Callable[[Report], Iterator[tuple[Block, Rate | None]]],
    mapping: Mapping,
    survey: Survey,
    most: int,
) -> None:
    full = False

    def between_pieces(_: float) -> None:
        nonlocal full
        full = most <= 0

    # It stops between pieces, so that every source of the last one is seen.
    for block, rate in blocks(between_pieces):
        if full or most < -MAX_VALUES:
            survey.whole = False
            return
        block.channels = block.channels or mapping.usual_channels
        survey.add(block, rate)
        most -= block.values.size


def _describe(findings: Findings, readers: list[Table | ComtradeRecord], count: int, captures: bool) -> None:
    tables = [reader for reader in readers if isinstance(reader, Table)]
    records = [reader for reader in readers if isinstance(reader, ComtradeRecord)]
    layouts = dict.fromkeys([*map(_layout, tables), *(f"COMTRADE {one.header.revision}" for one in records)])
    layouts |= {"IEEE C37.118 in packet captures": None} if captures else {}
    findings.found.insert(0, f"{count} file{'s' * (count != 1)}: {'; '.join(layouts)}")
    if tables and (order := tables[0].clock.order) and "date_order" not in findings.input:
        findings.input["date_order"] = order
        first = "day" if order == "dmy" else "month"
        if tables[0].order_is_assumed:
            findings.guessed.append(
                f"Dates have the {first} first, as openHistorian writes them. If not, give --date-order dmy."
            )
        else:
            findings.found.append(f"Dates have the {first} first")
    local = any(table.has_local_times for table in tables) or any(
        one.header.utc_offset_s is None for one in records
    )
    if local and "time_zone" not in findings.input:
        findings.guessed.append(
            "Times carry no offset, and are taken as UTC. If they are local, give --time-zone."
        )
    if any(table.source_is_the_name for table in tables):
        findings.guessed.append("No column names the source, so the file's name does (--source).")
    if records:
        findings.found.append("Values are converted to primary volts and amperes")


def _layout(table: Table) -> str:
    sheet, keys = table.sheet, table.keys
    form = f"CSV with {sheet.separator!r}" if isinstance(sheet, CsvSheet) else "Parquet"
    form = "a workbook" if isinstance(sheet, WorkbookSheet) else form
    time = shown(sheet.headings[keys.time]) if sheet.headings[keys.time] else "the unnamed column"
    return (
        f"{form}, {'a column for each channel' if keys.tag is None else 'one value a row'}, times in {time}"
    )
