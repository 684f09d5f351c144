"""Finds the header among a table's first rows: below any title, and above rows of types, units or notes."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from gridcls.config.roles import ROLES
from gridcls.readers.names import fold, read_unit, split_unit

_DATA = re.compile(
    r"\s*([+-]?[\d.,]+(e[+-]?\d+)?|\d+[-/.]\w+[-/.]\d+.*|(.*[\sT_,])?\d\d?:\d\d([\s:.,z+-].*|[ap]m)?)\s*",
    re.I,
)
# The second of the four header rows in the CSV format of WECC's JSIS.
_TYPE = re.compile(r"(?i)(?P<quantity>[VI])P(?P<part>[MA])|F")
_PHASOR_SUFFIX = re.compile(r"(?i)\.[VI](P[MA]|[MA](?P<phase>[PABC]))?$")
_SAYS_ITS_PART = re.compile(r"(?i)mag|ang|ph[ma]")

_ROLE_NAMES = {fold(role) for roles in ROLES.values() for role in roles}


class Row(NamedTuple):
    line: int  # its last
    cells: list[str]


@dataclass(frozen=True)
class Header:
    headings: list[str]
    last_line: int
    title: list[list[str]]  # the rows above it
    score: tuple[int, int]  # the higher, the likelier that it is a header
    fits: bool  # whether data of its width follows
    typed: bool  # whether it has a row of JSIS types


def find_header(rows: list[Row], known: Collection[str], units: bool, width: int = 0) -> Header | None:
    """`known` are folded names. Only with `units` may it be several rows. With `width`, it is that wide."""
    scores = {
        at: score
        for at, row in enumerate(rows)
        if width in (0, len(row.cells)) and (score := _score(rows, at, known))
    }
    if not scores:
        return None
    best = max(scores, key=scores.__getitem__)
    first, names, last = _extent(rows, best, known) if units else (best, best, best)
    headings, below = list(rows[names].cells), rows[last + 1 :]
    notes = [row.cells for row in rows[names + 1 : last + 1]]
    if types := next(filter(_are_types, notes), None):
        # Dots would make a station of each name that has none.
        mark = "." if any("." in heading for heading in headings[1:]) else " "
        for at, kind in enumerate(types):
            # A config finds a column by the name that it gives, so that name stays.
            if (folded := fold(headings[at])) not in known or folded in _ROLE_NAMES:
                headings[at] = _with_type(headings[at], kind).replace(".", mark)
    elif first < names and _repeats(headings):
        headings = _under_stations(rows[names - 1].cells, headings)
    unit_row = max((cells for cells in notes if cells is not types), key=_count_units, default=[])
    for at, unit in enumerate(unit_row if _count_units(unit_row) or len(notes) == 1 else []):
        # A row with fewer cells than headings cannot be aligned where spaces separate them.
        if 0 < len(unit) <= 20 and width in (0, len(unit_row)) and not split_unit(headings[at])[1]:
            headings[at] += f" [{unit.strip('[]()')}]" if headings[at] else ""
    # A separator at the end of every row makes no column.
    while not headings[-1] and not any(any(row.cells[len(headings) - 1 : len(headings)]) for row in below):
        headings.pop()
    fits = any(len(row.cells) >= len(headings) and any(map(is_data, row.cells)) for row in below[:5])
    title = [row.cells for row in rows[:names]]
    return Header(headings, rows[last].line, title, scores[best], fits, bool(types))


def is_data(cell: str) -> bool:
    return bool(_DATA.fullmatch(cell[:100]))  # the pattern can take the square of a cell's length


def _named(cells: list[str], known: Collection[str]) -> int:
    return sum(fold(split_unit(cell)[0]) in known for cell in cells if cell)


def _score(rows: list[Row], at: int, known: Collection[str]) -> tuple[int, int] | None:
    cells = rows[at].cells
    words = [cell for cell in cells if cell and not is_data(cell)]
    named = _named(words, known)
    # A row with numbers in it is data or an export's details, unless it names two of our columns.
    if len(cells) < 2 or not words or (len(words) < sum(map(bool, cells)) and named < 2):
        return None
    below = rows[at + 1].cells if at + 1 < len(rows) else []
    heads_data = named and len(below) >= len(cells) and any(map(is_data, below))
    return named + len(words) + 2 * bool(heads_data), named


def _extent(rows: list[Row], best: int, known: Collection[str]) -> tuple[int, int, int]:
    """The first row of words that stands with `best`, the one that names the columns, and the last."""
    width = len(rows[best].cells)
    first = last = best
    while first and len(rows[first - 1].cells) == width and not any(map(is_data, rows[first - 1].cells)):
        first -= 1
    for at in range(best + 1, min(best + 5, len(rows) - 1)):
        if len(rows[at].cells) > width or any(map(is_data, rows[at].cells)):
            break
        last = at

    def merit(at: int) -> tuple[int, bool, int]:
        # Names differ from each other, as types, units and descriptions need not, and lie above the units.
        cells = rows[at].cells
        above = any(_are_types(row.cells) or _are_units(row.cells) for row in rows[at + 1 : last + 1])
        return len(set(filter(None, cells))), above, _named(cells, known) + (at == best)

    rivals = [
        at
        for at in range(first, last + 1)
        if len(cells := rows[at].cells) == width and not (_are_types(cells) or _are_units(cells))
    ]
    return first, max(rivals, key=merit, default=best), last


def _count_units(cells: list[str]) -> int:
    return sum(bool(read_unit(cell.strip("[]()"))) for cell in cells)


def _are_units(cells: list[str]) -> bool:
    """Without a unit longer than a letter, `V,A` may as well be names."""
    return _count_units(cells) >= sum(map(bool, cells)) / 2 and _count_units([c for c in cells if c[1:]]) > 0


def _are_types(cells: list[str]) -> bool:
    return cells[0] in ("T", "Type") and any(
        _TYPE.fullmatch(cell) for cell in cells[1:] if cell[1:] or len(cells) < 4
    )


def _with_type(name: str, kind: str) -> str:
    """The name with what its type says and it does not.

    >>> _with_type("ELM.B500.VMA", "VPM"), _with_type("ELM.L1", "IPA"), _with_type("ELM.VA.MAG", "VPM")
    ('ELM.B500.VA.MAG', 'ELM.L1.I1.ANG', 'ELM.VA.MAG')
    """
    if not (found := _TYPE.fullmatch(kind.upper())) or not name:
        return name
    if not found["quantity"]:
        return name if re.search(r"(?i)(fre?q(uency)?|\bf)$", name) else f"{name}.FREQ"
    if _SAYS_ITS_PART.search(re.split(r"[.:/]", name, maxsplit=1)[-1][-9:]):
        return name
    part = "MAG" if found["part"] == "M" else "ANG"
    if suffix := _PHASOR_SUFFIX.search(name):
        phase = (suffix["phase"] or "P").upper().replace("P", "1")
        return f"{name[: suffix.start()]}.{found['quantity']}{phase}.{part}"
    says_phase = re.search(rf"(?i)[\W_]{found['quantity']}[abc1]$", name)
    return f"{name}.{part}" if says_phase else f"{name}.{found['quantity']}1.{part}"


def _repeats(headings: list[str]) -> bool:
    return len(set(filter(None, headings))) < sum(map(bool, headings))


def _under_stations(stations: list[str], headings: list[str]) -> list[str]:
    """Headings that repeat under a row of stations, each written once or over every column, as tags."""
    tags, station = [], ""
    for above, heading in zip(stations[1:], headings[1:], strict=True):
        station = above or station
        tags.append(f"{station}:{heading}" if station and heading else heading)
    return headings if _repeats(tags) else [headings[0], *tags]
