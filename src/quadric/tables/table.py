"""Users' tables, as batches of numbers. This is the only reader of data files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np

from quadric.atomic import AnyPath
from quadric.errors import InputError
from quadric.tables import columns
from quadric.tables.cells import Spelling, why_not_a_number
from quadric.tables.complaints import explaining
from quadric.tables.database import Database
from quadric.tables.labels import LabelCoder
from quadric.tables.opening import open_source
from quadric.tables.parts import Wanted
from quadric.tables.sources import Options, Source
from quadric.text import quoted, tidy

_BATCH_CELLS = 1 << 19
# Merging a batch's scatter costs features² however few rows it has.
_FEWEST_BATCH_ROWS = 512


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a table, never none."""

    rows: np.ndarray  # n × d float64, finite or NaN for a gap, in C or Fortran order
    labels: np.ndarray | None  # this batch's distinct labels, an object array of str
    codes: np.ndarray | None  # n indices into `labels`, or -1 where a row has no label
    weights: np.ndarray | None  # n float64, finite and not negative


@contextmanager
def open_table(
    paths: AnyPath | Sequence[AnyPath],
    target: str | None = None,
    features: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    weight: str | None = None,
    missing: Iterable[str] = (),
    encoding: str | None = None,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> Iterator[Table]:
    """Open CSV, TSV, Parquet or Excel files as one table. The path "-" is standard input.

    `target` and `weight` name columns. The features are exactly `features`, or else the first
    file's numeric columns other than `ignore`. `missing` adds spellings of a gap.
    """
    given = [os.fspath(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not given:
        raise InputError("There is no file to read.")
    separator = "\t" if separator == r"\t" else separator
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise InputError(f"The separator is one character, or \\t, not {quoted(separator)}.")
    spelling = Spelling(tuple(map(tidy, missing)), decimal)
    wanted = [tidy(name) for name in (target, weight, *(features or ()), *ignore) if name]
    options = Options(spelling, wanted, encoding, separator, sheet)

    with (
        TemporaryDirectory(prefix="quadric-") as scratch,
        closing(Database(Path(scratch))) as database,
    ):
        notes: list[str] = []
        sources = []
        for path in given:
            sources.append(open_source(path, options, database, Path(mkdtemp(dir=scratch)), notes))
            # Only the first file's sample is used again, and there may be thousands of files.
            if len(sources) > 1:
                del sources[-1].sample[1:]
        yield Table(sources, spelling, notes, target, features, ignore, weight)


class Table:
    """Files that `open_table` has opened.

    Attributes:
        features: The names of the columns of `Batch.rows`.
        notes: Sentences for the user. Those about labels are added as the rows are first read.
        progress: The share of the current pass that has been read, from 0 to 1.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        spelling: Spelling,
        notes: list[str],
        target: str | None,
        features: Sequence[str] | None,
        ignore: Sequence[str],
        weight: str | None,
    ) -> None:
        self._sources, self._spelling = sources, spelling
        self._target, self._weight = target, weight
        self._coder = LabelCoder(spelling.missing, notes)
        self.notes = notes
        self.progress = 0.0
        roles = [name for name in (weight, target) if name is not None]
        self.features = columns.choose(sources, spelling, roles, features, ignore, notes)
        self._positions = [columns.positions(each, self.features + roles) for each in sources]

    def batches(self) -> Iterator[Batch]:
        """All the rows, in order, from the start each time."""
        total, done = sum(source.size for source in self._sources), 0
        self.progress = 0.0
        for source, positions in zip(self._sources, self._positions, strict=True):
            for batch, share in self._read(source, positions):
                self.progress = max(self.progress, (done + min(share, 1) * source.size) / total)
                yield batch
            done += source.size
        if self._target is not None and not self._coder.seen:
            name = self._sources[0].name
            raise InputError(f"{name}: the column {quoted(self._target)} has no values.")
        self.progress = 1.0

    def _read(self, source: Source, positions: list[int]) -> Iterator[tuple[Batch, float]]:
        d = len(self.features)
        numeric = positions[: d + (self._weight is not None)]
        size = max(_FEWEST_BATCH_ROWS, _BATCH_CELLS // (len(numeric) + 1))
        wanted = Wanted(numeric, None if self._target is None else positions[-1], size)

        start = held_back = 0
        for numbers, texts, filled, share in source.parts(wanted):
            self._check(source, numeric, numbers, filled, start)
            start += len(numbers)

            # Rows of bare separators are noise, except to a caller who answers row for row. To
            # that caller they are rows of gaps, once a later row shows that the table goes on.
            keep: slice | np.ndarray = slice(None)
            if not filled.any():
                held_back += len(numbers)
                continue
            if self._target is None and self._weight is None:
                for first in range(0, held_back, size):
                    gaps = np.full((min(size, held_back - first), d), np.nan)
                    yield Batch(gaps, None, None, None), share
                held_back = int(filled[::-1].argmax())
                keep = slice(len(numbers) - held_back)
            elif not filled.all():
                keep = filled

            labels = codes = None
            if texts is not None:
                labels, codes = self._coder.encode(texts)
                codes = codes[keep]
            weights = None if self._weight is None else numbers[keep, d].copy()
            yield Batch(numbers[keep, :d], labels, codes, weights), share

    def _check(
        self,
        source: Source,
        numeric: list[int],
        numbers: np.ndarray,
        filled: np.ndarray,
        start: int,
    ) -> None:
        """Raise for the first cell that is no finite number or gap, or no possible weight."""
        self._spelling.blank_out(numbers)
        wrong = np.isinf(numbers)
        if self._weight is not None:
            wrong[:, -1] |= ~(numbers[:, -1] >= 0) & filled
        if not wrong.any():
            return
        row, column = np.unravel_index(wrong.argmax(), wrong.shape)
        with explaining(source.name):
            place, cell = source.locate(start + int(row), numeric[column])
        cause, way_out = why_not_a_number(cell)
        if column == len(self.features):
            way_out = "Give the row a weight of 0 or more."
            if not np.isinf(numbers[row, column]):
                cause = (
                    "is a negative weight" if numbers[row, column] < 0 else "is a missing weight"
                )
        name = columns.column_names(source)[numeric[column]]
        raise InputError(f"{place}: {quoted(cell)} in column {quoted(name)} {cause}.\n{way_out}")
