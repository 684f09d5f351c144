"""Where to cut headings such as `ELM:Va:Magnitude` into a source and a channel."""

import contextlib
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice

import pyarrow as pa

from gridcls.config.mapping import Input
from gridcls.errors import UserError
from gridcls.readers.channel_names import Channel, meanings
from gridcls.readers.files.csv_format import CsvSheet
from gridcls.readers.files.sheets import Sheet
from gridcls.readers.files.table_columns import keys, split_heading
from gridcls.readers.files.table_files import holds_labels
from gridcls.readers.mapping import Mapping

_NUMBER = r"^(?:\[\d+\]\s*)?"  # openHistorian's
_MOST_PARTS, _MOST_HEADINGS = 5, 600


def drafted_tag_pattern(sheets: Sequence[Sheet], given: Input) -> str | None:
    """For the headings of these tables, or their tags where they have one value a row."""
    names: list[str] = []
    for sheet in sheets:
        with contextlib.suppress(UserError):  # reading the table will say so
            found = keys(sheet, Mapping(given, []))
            if holds_labels(sheet):
                continue
            if found.tag is not None:
                for piece in islice(sheet.pieces([found.tag], Counter()), 20):
                    names += piece.columns[found.tag].cast(pa.string()).drop_null().unique().to_pylist()
            elif found.source is None:
                names += [heading for at, heading in enumerate(sheet.headings) if at not in found.columns]
    return tag_pattern(names, any(isinstance(sheet, CsvSheet) and sheet.header.typed for sheet in sheets))


def tag_pattern(headings: Sequence[str], dotted: bool = False) -> str | None:
    """A pattern that reads them better than the default does, if there is one.

    `dotted` says that the format puts the station before the first dot, as JSIS does.
    """
    headings = list(dict.fromkeys(headings))[:_MOST_HEADINGS]
    default = Input().tag_pattern
    if sum(bool(re.search("[:/]", heading)) for heading in headings) > len(headings) / 2:
        cuts = [_cut_after(parts, ":/") for parts in range(_MOST_PARTS, 0, -1)]
        best = max([default, *cuts], key=lambda pattern: _merit(headings, pattern))
        # The default stands unless it would lose channels, so that sources are named alike everywhere.
        return best if _merit(headings, best)[0] > _merit(headings, default)[0] else None
    if dotted and all("." in heading for heading in headings):
        return _cut_after(1, ".")
    # Other marks also occur within a channel's name. But only a device has a frequency of its own.
    for pattern in (
        _cut_after(parts, marks) for marks in (".", "|", r"\\", "_", " ", "-") for parts in (1, 2, 3)
    ):
        found = _quantities(headings, pattern)
        devices = [own for own in found.values() if "freq" in own]
        whole = sum(map(len, devices)) >= sum(bool(_quantity(heading)) for heading in headings)
        if len(devices) > 1 and whole and all(own.count("freq") == 1 for own in devices):
            return pattern
    return None


def _cut_after(parts: int, marks: str) -> str:
    further = f"(?:[{marks}][^{marks}]+){{{parts - 1}}}" * (parts > 1)
    return f"{_NUMBER}(?P<source>[^{marks}]+{further})[{marks}](?P<channel>.+)$"


def _merit(headings: list[str], pattern: str) -> tuple[int, int]:
    """The channels that it recognises, and then the fewest sources that have currents without voltages."""
    found = _quantities(headings, pattern).values()
    angles = sum(own.count("ang") for own in found)  # which the wrong cut leaves looking like magnitudes
    return sum(map(len, found)) + angles, -sum("i" in own and "v" not in own for own in found)


def _quantities(headings: list[str], pattern: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    given = Input(tag_pattern=pattern)
    for heading in headings:
        if (parts := split_heading(heading, given)) and (quantity := _quantity(parts[1])):
            found.setdefault(parts[0], []).append(quantity)
    return found


@lru_cache(maxsize=4096)
def _quantity(name: str) -> str:
    """A unit alone does not count, since `Magnitude [kV]` has lost its phase."""
    found = [one for one in meanings([Channel(name)]) if one.letter is not None]
    return "" if not found else "ang" if found[0].part == "ang" else found[0].quantity
