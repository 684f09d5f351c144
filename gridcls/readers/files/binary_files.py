"""Says what a file is, where it is not the text that a table should be."""

import codecs
from pathlib import Path

from gridcls.errors import UserError

_EXPORT = "Export it as CSV, Parquet or COMTRADE"
_SIGNATURES = {
    bytes.fromhex("4014114a9fe4cf119900505144494600"): ("PQDIF (IEEE 1159.3)", _EXPORT),
    b"PAR1": ("Parquet", "End its name with .parquet"),
    b"\x1f\x8b": ("packed with gzip", "End its name with .gz, or unpack it"),
    b"PK\x03\x04": ("a zip archive or a workbook", "Unpack it, or end a workbook's name with .xlsx"),
    b"\xd0\xcf\x11\xe0": ("an Office document", "End a workbook's name with .xls, or save it as CSV"),
    b"7z\xbc\xaf": ("a 7-Zip archive", "Unpack it"),
    b"\xfd7zXZ": ("packed with xz", "Unpack it"),
    b"\x28\xb5\x2f\xfd": ("packed with zstd", "Unpack it"),
    b"%PDF-": ("a PDF document", _EXPORT),
    b"\x89HDF": ("HDF5", _EXPORT),
    b"MATLAB 5.0 MAT": ("a MATLAB file", _EXPORT),
    b"MATLAB 7.3 MAT": ("a MATLAB file", _EXPORT),
    b"\x93NUMPY": ("a NumPy array", _EXPORT),
    b"TDSm": ("LabVIEW's TDMS", _EXPORT),
    b"ARROW1": ("an Arrow or Feather file", _EXPORT),
    b"SQLite format 3": ("an SQLite database", _EXPORT),
}
_CONTROLS = bytes([*range(9), *range(14, 26)])


def refuse_unless_text(path: Path, start: bytes, encoding: str, option: str) -> None:
    """`start` is the file's first bytes."""
    for signature, (what, remedy) in _SIGNATURES.items():
        if start.startswith(signature):
            raise UserError(f"{path} is {what}, not a table in text. {remedy}.")
    if codecs.lookup(encoding).name.startswith(("utf-16", "utf-32")):
        return
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or _has_wide_characters(start):
        raise other_encoding(str(path), encoding, option)
    if len(start) - len(start.translate(None, _CONTROLS)) > 0.02 * len(start) + 2:
        raise UserError(f"{path} is a binary file, not text. {_EXPORT}.")


def other_encoding(place: str, encoding: str, option: str) -> UserError:
    return UserError(
        f"{place} is not text in the encoding {encoding.removesuffix('-sig')}. Save the file in that "
        f"encoding, or give its own, such as utf-16 or cp1252, with {option}."
    )


def _has_wide_characters(start: bytes) -> bool:
    zeros, letters = sorted((start[0:16:2], start[1:16:2]))
    return len(start) > 3 and not any(zeros) and all(9 <= byte < 127 for byte in letters)
