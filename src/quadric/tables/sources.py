"""One file of any format, as parts that Arrow reads, or DuckDB where cells need mending."""

from __future__ import annotations

import glob
import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from quadric.errors import InputError
from quadric.tables.cells import Spelling, literal
from quadric.tables.complaints import explaining
from quadric.tables.database import Database
from quadric.tables.parts import Part, Wanted, matrix, texts, values
from quadric.tables.plain import NotPlain

SAMPLE_ROWS = 1000
SAMPLE_CELLS = 25_000


@dataclass(frozen=True)
class Options:
    """What the caller said about reading, and the names that should be in the header."""

    spelling: Spelling
    wanted: Collection[str]
    encoding: str | None
    separator: str | None
    sheet: str | None


class Source(ABC):
    """A table whose columns are called c0, c1, ... in SQL."""

    name: str  # as messages give it
    size: int  # in bytes
    header: list[str]  # "" where a column has no name
    sample: list[list[str]]  # the first rows, as tidy text
    database: Database
    is_empty_row: str  # an SQL condition
    likely_rows: float | None = None  # where the size and the sample suggest a number

    def parts(self, wanted: Wanted) -> Iterator[Part]:
        """All the rows. DuckDB goes on from where Arrow gives up."""
        done, likely = 0, self.likely_rows
        with explaining(self.name), suppress(NotPlain):
            for part in self._plain_parts(wanted):
                done += len(part.numbers)
                yield part
            return
        while True:
            with self._until_mended():
                for part in self._queried_parts(wanted, done):
                    done += len(part.numbers)
                    # DuckDB's own figure stays near zero throughout a wide CSV file.
                    yield part._replace(share=done / likely) if likely else part
                return

    def select(self, cells: str, rest: str = "") -> list[tuple[Any, ...]]:
        """The small result of SELECT `cells` FROM this table."""
        while True:
            with self._until_mended():
                return self.database.rows(f"SELECT {cells} FROM {self._relation()} {rest}")

    def _queried_parts(self, wanted: Wanted, skip: int) -> Iterator[Part]:
        label = "NULL" if wanted.label is None else self.text(wanted.label)
        selected = [f"({self.is_empty_row})::UTINYINT", label, *self.numbers(wanted.numeric)]
        cells = ", ".join(f"{sql} AS v{i}" for i, sql in enumerate(selected))
        query = f"SELECT {cells} FROM {self._relation()}" + f" OFFSET {skip}" * bool(skip)
        for rows, share in self.database.stream(query, wanted.rows):
            yield Part(
                matrix(rows.columns[2:], len(rows), len(wanted.numeric)),
                None if wanted.label is None else texts(rows.column(1)),
                np.concatenate([values(each, 0) for each in rows.column(0).chunks]) == 0,
                share,
            )

    @contextmanager
    def _until_mended(self) -> Iterator[None]:
        """Like `explaining`, but silent if the file can be mended for another try."""
        try:
            with explaining(self.name):
                yield
        except InputError:
            with explaining(self.name):
                if not self.mend():
                    raise

    def mend(self) -> bool:
        """Turn to a form of the file that DuckDB reads more readily, if there is one."""
        return False

    @abstractmethod
    def _plain_parts(self, wanted: Wanted) -> Iterator[Part]:
        """The rows, up to a `NotPlain`."""

    @abstractmethod
    def _relation(self) -> str:
        """What follows FROM."""

    @abstractmethod
    def numbers(self, columns: Sequence[int]) -> list[str]:
        """SQL for `columns`, in order, as doubles or lists of them; see `Spelling.number_sql`."""

    @abstractmethod
    def text(self, column: int) -> str:
        """SQL for a column as text."""

    @abstractmethod
    def locate(self, row: int, column: int) -> tuple[str, str]:
        """The place of a cell, for a message, and its text."""


def path_sql(path: Path) -> str:
    """A path that DuckDB takes neither for a pattern nor for an address."""
    return literal(glob.escape(os.path.realpath(path)))
