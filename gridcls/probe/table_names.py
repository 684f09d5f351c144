"""The names of a table's channels, from its headings or its tags."""

from collections import Counter
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from gridcls.config.mapping import Input
from gridcls.errors import UserError
from gridcls.probe.findings import Names
from gridcls.readers.channel_roles import Channel, guess_circuits
from gridcls.readers.files import table_columns
from gridcls.readers.files.numbers import is_number, is_text
from gridcls.readers.files.parquet_format import LargeColumn
from gridcls.readers.files.sheets import Sheet
from gridcls.readers.mapping import Mapping
from gridcls.readers.names import find

MAX_NAMES = 4096  # of channels in a table's headings; each takes time to interpret
_MAX_TAGS = 10_000
_MAX_LARGE_COLUMNS = 16


def table_names(sheet: Sheet, given: Input, by_station: bool) -> list[Names]:
    """With `by_station`, one for each set of phasors that its stations have."""
    for option in {"time", "source"} & given.model_fields_set:
        if find(sheet.headings, getattr(given, option)) is None:
            raise UserError(
                f"{sheet.path} has only {table_columns.listed(sheet.headings)}. Choose --{option} from these."
            )
    keys = table_columns.keys(sheet, Mapping(given, []))
    rest = [at for at, heading in enumerate(sheet.headings) if heading and at not in keys.columns]
    tagged = {at: split for at in rest if (split := table_columns.split_heading(sheet.headings[at], given))}
    plain = [Channel(sheet.headings[at]) for at in rest if at not in tagged]
    if len({channel.name for channel in plain} | {name for _, name in tagged.values()}) > MAX_NAMES:
        raise UserError(f"{sheet.path} names over {MAX_NAMES:,} channels. Give `init` an export with fewer.")
    recognised = guess_circuits(list(dict.fromkeys(plain)), "phasor").roles.keys() - {"stat"}
    if keys.tag is not None and not recognised:
        tags: dict[str, None] = {}
        for piece in sheet.pieces([keys.tag], Counter()):
            tags |= dict.fromkeys(piece.columns[keys.tag].cast(pa.string()).drop_null().unique().to_pylist())
            if len(tags) > _MAX_TAGS:
                break
        parts = [table_columns.split_heading(tag, given) or ("", tag.strip()) for tag in tags]
        names = list(dict.fromkeys(name for _, name in parts))
        if len(tags) > 1 or len(rest) == 2:
            return (by_station and _stations(parts)) or [Names([Channel(name) for name in names], names)]
    headings = {at: sheet.headings[at] for at in rest}
    if len(tagged) >= len(plain) and not recognised:
        if by_station and (stations := _stations(tagged.values())):
            return stations
        headings = {at: name for at, (_, name) in tagged.items()}
    return [Names([Channel(name) for name in dict.fromkeys(headings.values())], _numeric(sheet, headings))]


def _stations(tags: Iterable[tuple[str, str]]) -> list[Names]:
    """Empty unless their names differ and say that they are phasors. Other kinds show only in the samples."""
    own: dict[str, list[Channel]] = {}
    for station, name in dict.fromkeys(tags):
        own.setdefault(station, []).append(Channel(name))
    sets = list(map(list, dict.fromkeys(map(tuple, own.values()))))
    if len(sets) < 2 or sum(map(len, sets)) > 4 * MAX_NAMES:
        return []
    guesses = [guess_circuits(channels, "phasor") for channels in sets]
    if any(not one.phasors and any(role[0] in "vi" for role in one.roles) for one in guesses):
        return []
    return [Names(channels, []) for channels, one in zip(sets, guesses, strict=True) if one.roles]


def _numeric(sheet: Sheet, names: dict[int, str]) -> list[str]:
    """The names of the columns that start with numbers. One too large to read holds something else."""
    names = {at: name for at, name in names.items() if not pa.types.is_nested(sheet.types[at])}
    first, passed_over = None, 0
    while names:
        try:
            first = next(sheet.pieces(list(names), Counter()), None)
            break
        except LargeColumn as error:
            if (passed_over := passed_over + 1) > _MAX_LARGE_COLUMNS:
                raise
            names = {at: name for at, name in names.items() if sheet.headings[at] != error.column}
    numeric: dict[str, None] = {}
    for at, name in names.items():
        if name not in numeric and (first is None or _holds_numbers(first.columns[at])):
            numeric[name] = None
    return list(numeric)


def _holds_numbers(column: pa.Array) -> bool:
    if not is_text(column.type):
        return is_number(column.type)
    text = column.cast(pa.string())
    numbers = (
        pc.sum(pc.match_substring_regex(text, r"^\s*[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?\s*$")).as_py() or 0
    )
    missing = pc.sum(pc.match_substring_regex(text, r"(?i)^\s*(nan|null|none|#?n/?a|-*)\s*$")).as_py() or 0
    return bool(numbers > (len(text) - text.null_count - missing) / 2)
