"""The lines of a text file, which may be gzipped, within limits on a row's length and on compression."""

import gzip
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from gridcls.errors import UserError
from gridcls.readers.files.binary_files import other_encoding, refuse_unless_text

MAX_ROW = 2**20  # characters
# Measurements pack some tens of times, and one repeated character a thousand.
MAX_GZIP_RATIO = 250
_GRACE = 2**17  # characters, for a file that starts more evenly than it goes on
_UNDECODED = re.compile("[\udc80-\udcff]")


class Lines:
    def __init__(self, path: Path, raw: IO[bytes], encoding: str, option: str) -> None:
        """`option` is how messages name the setting for the encoding."""
        self._path, self._raw, self._size = path, raw, max(1, os.fstat(raw.fileno()).st_size)
        self._encoding, self._option = encoding, option
        packed = path.suffix.lower() == ".gz"
        stream = gzip.GzipFile(mode="rb", fileobj=_SmallReads(raw)) if packed else raw
        refuse_unless_text(path, stream.read(512), encoding, option)
        stream.seek(0)
        # Bytes that do not decode are kept as marks, so that their line can be named.
        self._text = io.TextIOWrapper(stream, encoding, "surrogateescape")
        self.characters = 0  # read so far
        self.row_start = 0  # the caller sets it to `characters` after each row, which may be several lines

    def __iter__(self) -> Iterator[str]:
        allowed = number = 0
        while line := self._text.readline(MAX_ROW + 1):
            self.characters += len(line)
            number += 1
            if self.characters - self.row_start > MAX_ROW:
                raise UserError(
                    f"{self._path}, line {number}: the row has over {MAX_ROW:,} characters. "
                    "Check its quotes and line ends, or export fewer columns."
                )
            if self.characters > allowed:
                allowed = _GRACE + MAX_GZIP_RATIO * self._raw.tell()
                if self.characters > allowed:
                    raise UserError(
                        f"{self._path} unpacks to over {MAX_GZIP_RATIO} times its size. "
                        "If it does hold a table, unpack it first."
                    )
            if not line.isascii() and (mark := _UNDECODED.search(line)):
                near = line[max(0, mark.start() - 30) : mark.end() + 10].rstrip()
                near = _UNDECODED.sub(lambda byte: f"<{ord(byte[0]) & 255:02X}>", near)
                raise other_encoding(f"{self._path}, line {number}: {near!r}", self._encoding, self._option)
            yield line

    def done(self) -> float:
        """The share of the file that has been read."""
        return 1.0 if self._raw.closed else self._raw.tell() / self._size


class _SmallReads:
    """Keeps gzip from reading far ahead, so that the file's position tells how much has been unpacked."""

    def __init__(self, raw: IO[bytes]) -> None:
        self._raw = raw

    def read(self, size: int) -> bytes:
        return self._raw.read(min(size, 1024))

    def seek(self, offset: int) -> int:
        return self._raw.seek(offset)
