"""Opens a file as a table, by the end of its name."""

from pathlib import Path

from gridcls.config.mapping import Input
from gridcls.errors import UserError
from gridcls.readers.channel_names import Channel, meanings
from gridcls.readers.files import parquet_format, relay_reports, workbook_format
from gridcls.readers.files.csv_format import CsvSheet
from gridcls.readers.files.export_mark import is_marked_csv
from gridcls.readers.files.sheets import Sheet
from gridcls.readers.files.table_columns import OtherFile
from gridcls.readers.names import find

# These may as well hold notes, so in a folder one that cannot be opened does not stop the rest.
_DOUBTFUL = (*workbook_format.SUFFIXES, ".txt", ".txt.gz", ".prn", ".asc", *relay_reports.SUFFIXES)
SUFFIXES = (*parquet_format.SUFFIXES, ".csv", ".tsv", ".csv.gz", *_DOUBTFUL)


def open_table(path: Path, given: Input) -> Sheet:
    relay_reports.refuse(path)
    suffix = path.suffix.lower()
    if suffix in parquet_format.SUFFIXES:
        return parquet_format.ParquetSheet(path)
    if suffix in (".zip", ".json", ".jsonl", ".mat", ".h5", ".npz"):
        raise UserError(f"{path} is not CSV, Parquet or COMTRADE. Save it as one of these.")
    if is_marked_csv(path):
        sheet = CsvSheet(path, "utf-8", "", (), units=False)
        sheet.native = True
        return sheet
    expected = [given.time, given.source, *(name for role in given.channels for name in given.names(role))]
    try:
        if suffix in workbook_format.SUFFIXES:
            return workbook_format.measurements(path, expected)
        return CsvSheet(path, given.encoding, "input.encoding (--encoding for init)", expected, units=True)
    except UserError as error:
        if path.name.lower().endswith(_DOUBTFUL):
            raise OtherFile(str(error)) from None
        raise


def holds_labels(sheet: Sheet) -> bool:
    """A label file, or an outage log."""
    spans = find(sheet.headings, "start") is not None and find(sheet.headings, "label", "end") is not None
    return spans or (
        find(sheet.headings, "cause") is not None
        and not any(
            one.quantity in ("v", "i", "freq") for one in meanings(list(map(Channel, sheet.headings)))
        )
    )
