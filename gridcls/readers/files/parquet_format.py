"""Parquet files as headings and pieces of columns, of bounded size.

Compression, dictionaries and shared prefixes each let a few bytes stand for gigabytes. So every row group is
sized up from its page headers and dictionaries before any of its rows is decoded.
"""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gridcls.errors import UserError
from gridcls.readers.files.export_mark import PARQUET_KEY
from gridcls.readers.files.parquet_pages import DELTA_BYTE_ARRAY, DELTA_LENGTH_BYTE_ARRAY, PageHeader, pages
from gridcls.readers.files.sheets import MAX_COLUMNS, Piece, too_wide
from gridcls.readers.names import shown

SUFFIXES = (".parquet", ".pq")
MAX_CELL_BYTES = 1000
# The pages that are unpacked at one time may take this much, and this many times the file's size.
PAGE_BYTES, PAGE_RATIO = 32 * 2**20, 10
_PIECE_CELLS, _BATCH_BYTES = 500_000, 8 * 2**20


class LargeColumn(UserError):
    """A column that is not read, because its cells are too large to be times, names or numbers."""

    def __init__(self, message: str, column: str) -> None:
        super().__init__(message)
        self.column = column


class ParquetSheet:
    separator, place = "", "row"

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as (_, file):
            self.headings: list[str] = file.schema_arrow.names
            self.types: list[Any] = file.schema_arrow.types
            self.native = PARQUET_KEY in (file.schema_arrow.metadata or {})
        if len(self.headings) > MAX_COLUMNS:
            raise too_wide(path)

    def pieces(self, wanted: Sequence[int], rejected: Counter[str]) -> Iterator[Piece]:
        names, start = [self.headings[at] for at in wanted], 0
        with self._open() as (raw, file):
            size = max(256, _PIECE_CELLS // max(8, len(names)))
            for batch in _batches(self.path, raw, file, list(dict.fromkeys(names)), size):
                columns = {at: batch[name].combine_chunks() for at, name in zip(wanted, names, strict=True)}
                rows = np.arange(start + 1, (start := start + batch.num_rows) + 1)
                yield Piece(columns, rows, start / max(1, file.metadata.num_rows))

    @contextlib.contextmanager
    def _open(self) -> Iterator[tuple[IO[bytes], Any]]:
        try:
            with self.path.open("rb") as raw:
                yield raw, _open_parquet(raw)
        except (pa.ArrowException, OSError, KeyError, ValueError) as error:
            why = getattr(error, "strerror", None) or "it is cut short, damaged, or of another format"
            raise UserError(f"{self.path} cannot be read as Parquet: {why}. Export it again.") from None


class _PageWanted(Exception):
    pass


class _Sealed:
    """A file that gives no bytes, since its pages have not been sized up yet."""

    closed = False

    def __init__(self, raw: IO[bytes]) -> None:
        self.seek, self.tell = raw.seek, raw.tell

    def read(self, size: int) -> bytes:
        raise _PageWanted


def _open_parquet(raw: IO[bytes] | _Sealed, **options: Any) -> Any:
    # Buffered, or a whole row group would be read at once.
    return pq.ParquetFile(raw, buffer_size=2**16, pre_buffer=False, **options)


def _batches(path: Path, raw: IO[bytes], file: Any, names: list[str], rows: int) -> Iterator[pa.Table]:
    """Each has about `rows` rows, or fewer where they are long. `file` is `_open_parquet(raw)`."""
    leaves = {at: leaf for at, leaf in enumerate(file.schema) if leaf.path in names}
    for field in file.schema_arrow:
        if field.name in names and pa.types.is_nested(field.type):
            raise _not_plain(path, field.name, field.type)
    for leaf in leaves.values():
        if leaf.max_repetition_level or leaf.length > MAX_CELL_BYTES:
            raise _too_long(path, leaf.path)
    if missing := set(names) - {leaf.path for leaf in leaves.values()}:
        raise _not_plain(path, min(missing), "nested values")
    texts = [leaf.path for leaf in leaves.values() if leaf.physical_type == "BYTE_ARRAY"]
    coded = _open_parquet(raw, metadata=file.metadata, read_dictionary=texts)
    held, count, size = [], 0, 0
    sealed = _open_parquet(_Sealed(raw), metadata=file.metadata)
    for group in range(file.num_row_groups):
        # Asked about a column whose description is damaged, pyarrow aborts. Asked to read it, it raises.
        with contextlib.suppress(_PageWanted):
            next(sealed.iter_batches(1, [group], names, use_threads=False), None)
        step = min(rows, max(1, _BATCH_BYTES // _row_bytes(path, raw, coded, group, leaves)))
        for batch in file.iter_batches(step, [group], names, use_threads=False):
            columns = [_plain(path, name, batch.column(name), name in texts) for name in names]
            held.append(pa.record_batch(columns, names))
            count, size = count + batch.num_rows, size + held[-1].get_total_buffer_size()
            if count >= rows or size >= _BATCH_BYTES:
                yield pa.Table.from_batches(held)
                held, count, size = [], 0, 0
    if count:
        yield pa.Table.from_batches(held)


def _row_bytes(path: Path, raw: IO[bytes], coded: Any, group: int, leaves: dict[int, Any]) -> int:
    """The most that a row of this group takes once decoded. Refuses a group that is beyond the limits."""
    room, total = PAGE_BYTES + PAGE_RATIO * path.stat().st_size, 1
    for at, leaf in leaves.items():
        found = list(pages(raw, coded.metadata.row_group(group).column(at)))
        dictionaries = [page for page in found if page.is_dictionary]
        data = [page for page in found if not page.is_dictionary]
        is_text = leaf.physical_type == "BYTE_ARRAY"
        if is_text and any(page.size > (page.values + 1) * (MAX_CELL_BYTES + 8) for page in found):
            raise _too_long(path, leaf.path)
        room -= sum(map(_cost, dictionaries)) + max(map(_cost, data), default=0)
        if room < 0:
            raise LargeColumn(
                f"{path}: the pages of {shown(leaf.path)} are too large to unpack. "
                "Export it with smaller row groups or pages, and without long texts.",
                leaf.path,
            )
        if not is_text:
            total += max(8, leaf.length)
            continue
        if any(page.size > MAX_CELL_BYTES for page in dictionaries):
            # Read as codes, one row brings the whole dictionary.
            for batch in coded.iter_batches(1, [group], [leaf.path], use_threads=False):
                _plain(path, leaf.path, batch.column(0), True)
                break
        # With shared prefixes, every cell can be as long as its whole page.
        total += max([MAX_CELL_BYTES, *(page.size for page in data if page.encoding == DELTA_BYTE_ARRAY)])
    return total


def _cost(page: PageHeader) -> int:
    """Bytes of memory while it is read."""
    if page.is_dictionary:
        return 3 * page.size + 8 * page.values  # the decoder keeps copies, and an index
    return page.size + 8 * page.values * (page.encoding in (DELTA_LENGTH_BYTE_ARRAY, DELTA_BYTE_ARRAY))


def _plain(path: Path, name: str, column: pa.Array, is_text: bool) -> pa.Array:
    is_coded = pa.types.is_dictionary(column.type)
    if pa.types.is_string_view(column.type) or pa.types.is_binary_view(column.type):
        # Few of Arrow's functions take views.
        column = column.cast(pa.string() if pa.types.is_string_view(column.type) else pa.binary())
    cells = column.dictionary if is_coded else column
    if is_text and not pa.types.is_decimal(cells.type):
        longest = pc.max(pc.binary_length(cells.cast(pa.large_binary()))).as_py()
        if (longest or 0) > MAX_CELL_BYTES:
            raise _too_long(path, name)
    return column.dictionary_decode() if is_coded else column


def _too_long(path: Path, name: str) -> LargeColumn:
    return LargeColumn(
        f"{path}: the column {shown(name)} has a cell of over {MAX_CELL_BYTES:,} bytes. Shorten it.",
        name,
    )


def _not_plain(path: Path, name: str, kind: object) -> LargeColumn:
    return LargeColumn(
        f"{path}: the column {shown(name)} holds {kind}, not numbers or text. "
        "Export one value a cell, or name another column in [input].",
        name,
    )
