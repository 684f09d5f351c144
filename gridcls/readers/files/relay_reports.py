"""The files that relays and recorders write in their makers' own formats, which are named but not read."""

import contextlib
from pathlib import Path

from gridcls.readers.files.table_columns import OtherFile

_KINDS = {
    ".cev": "a relay's compressed event report (SEL CEV)",
    ".eve": "a relay's event report (SEL)",
    ".pqd": "PQDIF (IEEE 1159.3)",
    ".pqdif": "PQDIF (IEEE 1159.3)",
    ".pl4": "the output of ATP-EMTP",
    ".dst": "a concentrator's disturbance file (BPA PhasorFile)",
}
SUFFIXES = tuple(_KINDS)


def refuse(path: Path) -> None:
    """A compressed event report is also known by its first line, since terminals save it as text."""
    report = False
    with contextlib.suppress(OSError), path.open("rb") as file:  # the file's reader says what is wrong
        report = file.read(64).lstrip(b"\x02\r\n ").startswith(b'"FID"')
    if what := _KINDS.get(".cev" if report else path.suffix.lower()):
        raise OtherFile(
            f"{path} is {what}, which is not read. Export it as COMTRADE from its maker's software."
        )
