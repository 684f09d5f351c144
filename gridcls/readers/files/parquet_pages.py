"""The page headers of a Parquet column, which say what reading it would take.

pyarrow unpacks a page whole, at the size that its header states, and offers no way to ask for that first.
The headers are in Thrift's compact encoding.
"""

from collections.abc import Iterator
from typing import IO, Any, NamedTuple

# Field numbers, and values of Encoding, from parquet.thrift.
_UNPACKED_SIZE, _PACKED_SIZE, _DATA, _DICTIONARY, _DATA_V2 = 2, 3, 5, 7, 8
_VALUES, _ENCODING, _ENCODING_V2 = 1, 2, 4
DELTA_LENGTH_BYTE_ARRAY, DELTA_BYTE_ARRAY = 6, 7
# Thrift's types.
_BOOLEANS, _INTEGERS, _BINARY, _STRUCT = (1, 2), (4, 5, 6), 8, 12
_DAMAGED = "a page header is damaged"


class PageHeader(NamedTuple):
    size: int  # in bytes, once unpacked
    values: int
    encoding: int
    is_dictionary: bool


def pages(file: IO[bytes], chunk: Any) -> Iterator[PageHeader]:
    """`chunk` is pyarrow's ColumnChunkMetaData. Raises ValueError for a damaged header."""
    at = chunk.data_page_offset
    if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < at:
        at = chunk.dictionary_page_offset
    left = chunk.num_values
    while left > 0:
        file.seek(at)
        numbers = _struct(file, ())
        kinds = [kind for kind in (_DATA, _DICTIONARY, _DATA_V2) if (kind, _VALUES) in numbers]
        if len(kinds) != 1 or min(numbers.get((_PACKED_SIZE,), -1), numbers[kinds[0], _VALUES]) < 0:
            raise ValueError(_DAMAGED)
        kind, packed = kinds[0], numbers[_PACKED_SIZE,]
        page = PageHeader(
            max(packed, numbers.get((_UNPACKED_SIZE,), 0)),
            numbers[kind, _VALUES],
            numbers.get((kind, _ENCODING_V2 if kind == _DATA_V2 else _ENCODING), 0),
            kind == _DICTIONARY,
        )
        at = file.tell() + packed
        left -= 0 if page.is_dictionary else page.values
        yield page


def _struct(file: IO[bytes], path: tuple[int, ...]) -> dict[tuple[int, ...], int]:
    """Its integers, and those of the structs in it, by their field numbers from the outside in."""
    numbers, field = {}, 0
    while head := _byte(file):
        field, kind = field + (head >> 4) if head >> 4 else _signed(file), head & 15
        if kind in _INTEGERS:
            numbers[*path, field] = _signed(file)
        elif kind == _BINARY:
            file.seek(_unsigned(file), 1)
        elif kind == _STRUCT and len(path) < 4:
            numbers |= _struct(file, (*path, field))
        elif kind not in _BOOLEANS:
            raise ValueError(_DAMAGED)
    return numbers


def _signed(file: IO[bytes]) -> int:
    zigzag = _unsigned(file)
    return (zigzag >> 1) ^ -(zigzag & 1)


def _unsigned(file: IO[bytes]) -> int:
    number = 0
    for shift in range(0, 70, 7):
        byte = _byte(file)
        number |= (byte & 127) << shift
        if byte < 128:
            return number
    raise ValueError(_DAMAGED)


def _byte(file: IO[bytes]) -> int:
    if not (byte := file.read(1)):
        raise ValueError("it ends in a page header")
    return byte[0]
