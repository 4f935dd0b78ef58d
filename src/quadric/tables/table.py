"""Users' tables, as batches of numbers. This is the only reader of data files."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from operator import add
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import numpy as np
import pyarrow as pa

from quadric.atomic import AnyPath
from quadric.data.batch import Batch
from quadric.data.labels import LabelSlips
from quadric.data.rows import Rows
from quadric.errors import InputError
from quadric.tables import columns
from quadric.tables.arrays import texts
from quadric.tables.cells import why_not_a_number
from quadric.tables.opening import open_source
from quadric.tables.sources import Options, Part, Source, part_rows
from quadric.text import quoted, tidy


@contextmanager
def open_table(
    paths: AnyPath | Sequence[AnyPath], target: str | None = None, **reading: Any
) -> Iterator["Table"]:
    """Open CSV, TSV, Parquet or Excel files, or "-", as one table. `reading` is `Options`."""
    given = [os.fspath(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not given:
        raise InputError("There is no file to read.")
    if reading.get("separator") == r"\t":
        reading["separator"] = "\t"
    options, sources = Options(target, **reading), []
    notes: list[str] = []
    with TemporaryDirectory(prefix="quadric-") as scratch:
        for path in given:
            sources.append(open_source(path, options, Path(mkdtemp(dir=scratch)), notes))
            # Only the first file's sample is used again, and there may be thousands of files.
            if len(sources) > 1:
                del sources[-1].sample[1:]
        yield Table(sources, options, notes)


class Table:
    """Files that `open_table` has opened.

    Attributes:
        names: The features.
        notes: Sentences for the user. Those about labels are added as the rows are first read.
        progress: The share of the current pass that has been read, from 0 to 1.
        relabel: Turns a batch's distinct texts into labels. The caller may replace it.
        watch: Is told the number of the pass and its progress after each batch. Likewise.
    """

    def __init__(self, sources: Sequence[Source], options: Options, notes: list[str]) -> None:
        self._sources, self._spelling = sources, options.spelling
        self._target, self._weight = options.target, options.weight
        self._slips, self._labelled, self._passes = LabelSlips(), False, 0
        self.notes, self.progress = notes, 0.0
        self.relabel: Callable[[np.ndarray], np.ndarray] = lambda labels: labels
        self.watch: Callable[[int, float], None] = lambda passes, progress: None
        self.names = tuple(columns.choose(sources, options, notes))
        self._used = [*self.names, *options.roles]
        self._positions = [columns.positions(each, self._used) for each in sources]

    def fold(self, function: Callable[[Batch], Any]) -> Any:
        """The table as a source for the core: `function` of each batch, added up in order."""
        return reduce(add, map(function, self.batches()))

    def batches(self) -> Iterator[Batch]:
        """All the rows, in order, from the start each time."""
        total, done = sum(source.size for source in self._sources), 0
        self.progress, self._passes = 0.0, self._passes + 1
        for source, positions in zip(self._sources, self._positions, strict=True):
            for batch, share in self._read(source, positions):
                self.progress = (done + share * source.size) / total
                yield batch
                self.watch(self._passes, self.progress)
            done += source.size
        if self._target is not None and not self._labelled:
            name = self._sources[0].name
            raise InputError(f"{name}: the column {quoted(self._target)} has no values.")
        self.progress = 1.0

    def _read(self, source: Source, positions: list[int]) -> Iterator[tuple[Batch, float]]:
        d = len(self.names)
        numeric = positions[: d + (self._weight is not None)]
        held_back, size = 0, part_rows(len(positions))
        for part in source.parts(numeric, positions[len(numeric) :]):
            self._check(numeric, part)
            numbers, filled = part.numbers, part.filled

            # Rows of bare separators are noise, except to a caller who answers row for row. To
            # that caller they are rows of gaps, once a later row shows that the table goes on.
            keep: slice | np.ndarray = slice(None)
            if not filled.any():
                held_back += len(numbers)
                continue
            if self._target is None and self._weight is None:
                for first in range(0, held_back, size):
                    gaps = np.full((min(size, held_back - first), d), np.nan)
                    yield Batch.of(Rows(gaps.shape, gaps, names=self.names)), part.share
                held_back = int(filled[::-1].argmax())
                keep = slice(len(numbers) - held_back)
            elif not filled.all():
                keep = filled

            array = numbers[keep, :d]
            rows = Rows(array.shape, array, names=self.names)
            weights = None if self._weight is None else numbers[keep, d].copy()
            if self._target is None:
                yield Batch.of(rows, None, weights), part.share
            else:
                labels, codes = self._coded(part.others[0])
                yield Batch.coded(rows, labels, codes[keep], weights), part.share

    def _coded(self, column: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """The distinct labels, and each row's index into them, or -1."""
        (distinct, indices), absent = texts(column), {"", *self._spelling.missing}
        labels: dict[str, int] = {}
        recoded = [
            -1 if label in absent else labels.setdefault(label, len(labels))
            for label in map(tidy, distinct)
        ]
        self.notes += self._slips.notes_on(labels)
        self._labelled |= bool(labels)
        return self.relabel(np.array(list(labels), object)), np.array(recoded, np.intp)[indices]

    def _check(self, numeric: list[int], part: Part) -> None:
        """Raise for the first cell that is no finite number or gap, or no possible weight."""
        numbers = part.numbers
        self._spelling.blank_out(numbers)
        wrong = np.isinf(numbers)
        if self._weight is not None:
            wrong[:, -1] |= ~(numbers[:, -1] >= 0) & part.filled
        if not wrong.any():
            return
        row, column = np.unravel_index(wrong.argmax(), wrong.shape)
        place, cell = part.locate(int(row), numeric[column])
        cause, way_out = why_not_a_number(cell)
        if column == len(self.names):
            way_out = "Give the row a weight of 0 or more."
            if not np.isinf(numbers[row, column]):
                cause = f"is a {'negative' if numbers[row, column] < 0 else 'missing'} weight"
        name = quoted(self._used[column])
        raise InputError(f"{place}: {quoted(cell)} in column {name} {cause}.\n{way_out}")
