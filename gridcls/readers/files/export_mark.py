"""How a file says that gridcls wrote it: in the roles' own names and units, whatever `[input]` says."""

import re
from contextlib import suppress
from pathlib import Path

PARQUET_KEY = b"gridcls"  # in the schema's metadata
# CSV has no metadata. These needless quotes change no cell, and other writers quote every heading or none.
CSV_OPENING = '"source",time,'
COMTRADE_DEVICE = "gridcls export"  # whose station is the source's whole name


def escaped(name: str) -> str:
    """For a field of a COMTRADE header, which has no quotes. `unquote` undoes it."""
    return re.sub(r"[%,]|^\s|\s$|[^\S ]|[\x00-\x1f\x7f-\x9f]|^-", lambda one: _percent(one[0]), name)


def _percent(character: str) -> str:
    return "".join(f"%{byte:02X}" for byte in character.encode())


def is_marked_csv(path: Path) -> bool:
    # Whoever reads the file next says why it cannot be opened.
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(CSV_OPENING)) == CSV_OPENING.encode()
    return False
