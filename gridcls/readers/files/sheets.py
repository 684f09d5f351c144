"""What CSV and Parquet files have in common: headings, and pieces of columns."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa

from gridcls.errors import UserError
from gridcls.signals.samples import Ints

MAX_COLUMNS = 20_000


@dataclass(slots=True)
class Piece:
    columns: dict[int, pa.Array]
    rows: Ints  # the lines of a CSV file, or the rows of a Parquet file, from 1
    done: float


class Sheet(Protocol):
    path: Path
    headings: list[str]
    types: list[Any]
    separator: str
    native: bool  # gridcls wrote it
    place: str  # what messages call a row

    def pieces(self, wanted: Sequence[int], rejected: Counter[str]) -> Iterator[Piece]: ...


def too_wide(path: Path) -> UserError:
    return UserError(f"{path} has over {MAX_COLUMNS:,} columns. Check its line ends, or export fewer.")
