"""A script that writes each visible sheet of a workbook as CSV, and prints the sheets' names as JSON.

One cell in a far corner makes calamine allocate the whole sheet, and it aborts if it cannot. So it runs in a
process of its own, under limits that the system enforces.
"""

import contextlib
import csv
import json
import resource
import sys
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

UNREADABLE = 3  # its exit status. Any other failure is a limit


def main(workbook: str, folder: str, memory: int, characters: int, seconds: int) -> None:
    limits = {resource.RLIMIT_DATA: memory, resource.RLIMIT_CPU: seconds, resource.RLIMIT_CORE: 0}
    for limit, most in limits.items():
        with contextlib.suppress(ValueError, OSError):  # a lower one is in force
            resource.setrlimit(limit, (most, most))
    names: list[str] = []
    # From the open file, so that its content tells the format and not its name.
    with Path(workbook).open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    for sheet in book.sheets_metadata:
        if sheet.typ != SheetTypeEnum.WorkSheet or sheet.visible != SheetVisibleEnum.Visible:
            continue
        with Path(folder, f"{len(names)}.csv").open("w", encoding="utf-8", newline="") as text:
            writer = csv.writer(text)
            for row in book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False):
                if (characters := characters - writer.writerow(map(_text, row))) < 0:
                    raise MemoryError
        names.append(sheet.name)
    print(json.dumps(names))


def _text(cell: object) -> str:
    """On one line, so that a line's number is its row's."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**63:
        return str(int(cell))
    return " ".join(str(cell).splitlines())


if __name__ == "__main__":
    try:
        main(sys.argv[1], sys.argv[2], *map(int, sys.argv[3:]))
    except (CalamineError, OSError, ValueError):
        sys.exit(UNREADABLE)
