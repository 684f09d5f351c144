"""How a table says that gridcls wrote it: in the roles' own names and units, whatever `[input]` says."""

from contextlib import suppress
from pathlib import Path

PARQUET_KEY = b"gridcls"  # in the schema's metadata
# CSV has no metadata. These needless quotes change no cell, and other writers quote every heading or none.
CSV_OPENING = '"source",time,'


def is_marked_csv(path: Path) -> bool:
    # Whoever reads the file next says why it cannot be opened.
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(CSV_OPENING)) == CSV_OPENING.encode()
    return False
