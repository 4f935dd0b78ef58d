"""One file of any format: its header, its first rows, and all its rows a part at a time."""

import lzma
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa

from quadric.errors import InputError
from quadric.tables.arrays import number_array
from quadric.tables.options import NAME_THE_ENCODING
from quadric.text import printable

SAMPLE_ROWS = 1000
SAMPLE_CELLS = 25_000

_PART_CELLS = 1 << 19
# Merging a batch's scatter costs features² however few rows it has.
_FEWEST_PART_ROWS = 512


class Part(NamedTuple):
    """Consecutive rows of a file, never none."""

    numbers: np.ndarray  # NaN for a gap, and infinity for a cell that is no finite number
    others: list[pa.Array]  # the columns that were not wanted as numbers
    filled: np.ndarray  # false for a row of bare separators
    share: float  # of the file, up to the last of these rows
    locate: Callable[[int, int], tuple[str, str]]  # a row's place, and its text in a file's column

    def taken(self, rows: np.ndarray) -> "Part":
        """Some of the rows, by ascending position."""
        if len(rows) == len(self.filled):
            return self
        others = [column.take(number_array(rows)) for column in self.others]
        return self._replace(
            numbers=self.numbers[rows],
            others=others,
            filled=self.filled[rows],
            locate=lambda row, column: self.locate(int(rows[row]), column),
        )


class Source(ABC):
    """A file. Its columns are known by their positions."""

    name: str  # as messages give it
    size: int  # in bytes
    header: list[str]  # "" where a column has no name
    types: list[pa.DataType]  # of the columns' values, as the file stores them
    sample: list[list[str]]  # the first rows, as tidy text, until the columns are chosen
    has_header = True  # or else the names are made up
    may_have_totals = False  # in its last row
    declared: Collection[int] = ()  # the columns that the file itself calls categories

    def parts(self, numeric: list[int], others: list[int]) -> Iterator[Part]:
        """All the rows in order: the `numeric` columns as numbers, and `others` as they are."""
        with explaining(self.name):
            yield from self._parts(numeric, others)
        pa.default_memory_pool().release_unused()  # which is kilobytes a column

    @abstractmethod
    def _parts(self, numeric: list[int], others: list[int]) -> Iterator[Part]:
        """`parts`, with the library's own errors."""


class Notes(list[str]):
    """Sentences for the user."""

    def add(self, note: str) -> None:
        """Say something once, however many passes find it."""
        if note not in self:
            self.append(note)


def part_rows(width: int, cost: float = 1) -> int:
    """How many rows to take at a time, if each cell takes `cost` times a number's memory."""
    return max(_FEWEST_PART_ROWS, int(_PART_CELLS / max(cost, 1)) // width)


@contextmanager
def explaining(name: str) -> Iterator[None]:
    """Turn a library's failure to read the file `name` into an `InputError`."""
    try:
        yield
    except UnicodeError as error:
        encoding = getattr(error, "encoding", "readable").upper()
        raise InputError(f"{name}: this is not {encoding} text.\n{NAME_THE_ENCODING}") from error
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, EOFError, zlib.error, lzma.LZMAError, BadZipFile) as error:
        cause = (getattr(error, "strerror", None) or str(error)).partition("\n")[0].rstrip(".")
        raise InputError(f"{name}: the file cannot be read: {printable(cause)}.") from error
