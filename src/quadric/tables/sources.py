"""One file of any format: its header, its first rows, and all its rows a part at a time."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from quadric.errors import InputError
from quadric.lazy import cached
from quadric.tables.cells import Spelling
from quadric.text import printable, quoted, tidy

SAMPLE_ROWS = 1000
SAMPLE_CELLS = 25_000
_NAME_THE_ENCODING = "Save it as UTF-8, or name its encoding, such as --encoding cp1252 or utf-16."

_PART_CELLS = 1 << 19
# Merging a batch's scatter costs features² however few rows it has.
_FEWEST_PART_ROWS = 512


@dataclass(frozen=True)
class Options:
    """What the caller said about reading.

    `target` and `weight` name columns. The features are exactly `features`, or else the first
    file's numeric columns other than `ignore`. `missing` adds spellings of a gap.
    """

    target: str | None = None
    weight: str | None = None
    features: Sequence[str] | None = None
    ignore: Sequence[str] = ()
    missing: Sequence[str] = ()
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if (mark := self.separator) is not None and (len(mark.encode()) != 1 or mark in '"\r\n'):
            raise InputError(f"The separator is one character, or \\t, not {quoted(mark)}.")
        try:
            b"\n".decode(self.encoding or "utf-8", "ignore")
        except LookupError as error:
            problem = f'There is no encoding "{self.encoding}".'
            raise InputError(f"{problem}\n{_NAME_THE_ENCODING}") from error

    @cached
    def spelling(self) -> Spelling:
        """How cells are spelled."""
        return Spelling(tuple(map(tidy, self.missing)), self.decimal)

    @cached
    def roles(self) -> list[str]:
        """The columns that are used, but not as features."""
        return [name for name in (self.weight, self.target) if name is not None]

    @cached
    def wanted(self) -> set[str]:
        """The names that should be in the header, in lower case."""
        return {tidy(n).casefold() for n in (*self.roles, *(self.features or ()), *self.ignore)}


class Part(NamedTuple):
    """Consecutive rows of a file, never none."""

    numbers: np.ndarray  # NaN for a gap, and infinity for a cell that is no finite number
    others: list[pa.Array]  # the columns that were not wanted as numbers
    filled: np.ndarray  # false for a row of bare separators
    share: float  # of the file, up to the last of these rows
    locate: Callable[[int, int], tuple[str, str]]  # a row's place, and its text in a file's column


class Source(ABC):
    """A file. Its columns are known by their positions."""

    name: str  # as messages give it
    size: int  # in bytes
    header: list[str]  # "" where a column has no name
    sample: list[list[str]]  # the first rows, as tidy text

    def parts(self, numeric: list[int], others: list[int]) -> Iterator[Part]:
        """All the rows in order: the `numeric` columns as numbers, and `others` as they are."""
        with explaining(self.name):
            yield from self._parts(numeric, others)

    @abstractmethod
    def _parts(self, numeric: list[int], others: list[int]) -> Iterator[Part]:
        """`parts`, with the library's own errors."""


def part_rows(width: int) -> int:
    """How many rows of that many columns to take at a time."""
    return max(_FEWEST_PART_ROWS, _PART_CELLS // width)


@contextmanager
def explaining(name: str) -> Iterator[None]:
    """Turn a library's failure to read the file `name` into an `InputError`."""
    try:
        yield
    except UnicodeError as error:
        encoding = getattr(error, "encoding", "readable").upper()
        raise InputError(f"{name}: this is not {encoding} text.\n{_NAME_THE_ENCODING}") from error
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, EOFError, zlib.error) as error:
        cause = (getattr(error, "strerror", None) or str(error)).partition("\n")[0].rstrip(".")
        raise InputError(f"{name}: the file cannot be read: {printable(cause)}.") from error
