"""Excel and OpenDocument workbooks, whose sheets are read as the CSV files that they would be saved as."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from gridcls.errors import UserError
from gridcls.readers.files import workbook_cells
from gridcls.readers.files.csv_format import CsvSheet, NoHeader
from gridcls.readers.names import shown

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MAX_BYTES = 32 * 2**20
# What a workbook may expand to: so much, and so many times its size.
MEMORY, MEMORY_RATIO = 128 * 2**20, 100
CHARACTERS, CHARACTER_RATIO = 2**22, 100
_SECONDS, _BYTES_A_SECOND = 4, 100_000


class WorkbookSheet(CsvSheet):
    def __init__(
        self,
        path: Path,
        name: str,
        folder: tempfile.TemporaryDirectory[str],
        number: int,
        expected: Sequence[str],
        units: bool,
    ) -> None:
        self.name, self._folder = name, folder  # the folder lasts as long as a sheet needs it
        self.place = f"sheet {shown(name)}, row"
        super().__init__(path, "utf-8", "", expected, units=units, text=Path(folder.name, f"{number}.csv"))


def sheets(path: Path, expected: Sequence[str], *, units: bool) -> list[WorkbookSheet]:
    """The visible sheets that have a header, of which there is at least one."""
    status = path.stat()
    folder, names = _as_text(path.resolve(), status.st_size, status.st_mtime_ns)
    found = []
    for number, name in enumerate(names):
        try:
            found.append(WorkbookSheet(path, name, folder, number, expected, units))
        except NoHeader:
            continue
    if not found:
        raise NoHeader(f"{path} has no sheet with a header row. Name the columns in a sheet's first row.")
    return found


def measurements(path: Path, expected: Sequence[str]) -> WorkbookSheet:
    """The sheet that is a table of data. Others hold notes."""
    every = sheets(path, expected, units=True)
    tables = [sheet for sheet in every if sheet.header.fits and sheet.header.score[1]]
    if len(tables) > 1:
        raise UserError(
            f"{path} has tables on the sheets {shown(tables[0].name)} and {shown(tables[1].name)}. "
            "Save each sheet of measurements as a file of its own."
        )
    return max(tables or every, key=lambda sheet: sheet.header.score)


@lru_cache(maxsize=8)
def _as_text(path: Path, size: int, _changed_ns: int) -> tuple[tempfile.TemporaryDirectory[str], list[str]]:
    if size > MAX_BYTES:
        raise UserError(f"{path} is a workbook of over {MAX_BYTES >> 20} MiB. Save its table as CSV.")
    folder = tempfile.TemporaryDirectory(prefix="gridcls-")
    memory, characters = MEMORY + MEMORY_RATIO * size, CHARACTERS + CHARACTER_RATIO * size
    arguments = path, folder.name, memory, characters, _SECONDS + size // _BYTES_A_SECOND
    done = subprocess.run(
        [sys.executable, "-P", workbook_cells.__file__, *map(str, arguments)],
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    if not done.returncode:
        return folder, json.loads(done.stdout)
    folder.cleanup()
    if done.returncode == workbook_cells.UNREADABLE:
        raise UserError(
            f"{path} is damaged, locked with a password, or no workbook. Save its table again, or as CSV."
        )
    raise UserError(f"{path} expands too far for a workbook of its size. Clear the cells beyond its table.")
