"""One file that travels between sites: a safetensors file around a payload, with its checksum.

Nothing in it is compressed, so reading takes memory in proportion to its size, which has a limit.
"""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

FORMAT = "1"
_HEADER_BYTES = 1024


@dataclass(frozen=True)
class SealedFile:
    holds: str  # in the header, and in messages
    most_megabytes: int
    written_by: str

    def seal(self, payload: bytes) -> bytes:
        header = {"gridcls": self.holds, "format": FORMAT, "sha256": hashlib.sha256(payload).hexdigest()}
        sealed = save({"payload": np.frombuffer(payload, np.uint8)}, header)
        if len(sealed) > self.most_megabytes * 2**20:
            raise ValueError(f"a file of {self.holds} may have {self.most_megabytes} MB, and this is more")
        return sealed

    def read(self, path: Path) -> bytes:
        """The payload. Raises ValueError, with the remedy, for anything but a whole file of this sort."""
        stated = header_of(path)
        if stated.get("gridcls") != self.holds:
            raise ValueError(
                f"{path} is no gridcls {self.holds} file. Give one that {self.written_by} wrote."
            )
        if stated.get("format") != FORMAT:
            raise ValueError(f"{path} was written by a newer gridcls. Upgrade this one.")
        if path.stat().st_size > self.most_megabytes * 2**20:
            raise ValueError(
                f"{path} has over {self.most_megabytes} MB, which no {self.holds} file has. Copy it again."
            )
        try:
            payload = load(path.read_bytes())["payload"].tobytes()
        except (SafetensorError, KeyError):
            payload = b""
        if hashlib.sha256(payload).hexdigest() != stated.get("sha256"):
            raise ValueError(f"{path} is damaged or cut short (its checksum differs). Copy it again.")
        return payload


def header_of(path: Path) -> dict[str, str]:
    """What a sealed file says of itself. Empty for any other."""
    with path.open("rb") as file:
        start = file.read(_HEADER_BYTES)
    try:
        return dict(json.loads(start[8 : 8 + int.from_bytes(start[:8], "little")])["__metadata__"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return {}
