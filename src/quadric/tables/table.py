"""Users' tables, as batches of numbers. This is the only reader of data files."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from operator import add
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa

from quadric.atomic import AnyPath
from quadric.data.batch import Batch
from quadric.data.labels import LabelSlips
from quadric.data.levels import Levels, identifiers, level_of
from quadric.data.rows import Rows
from quadric.errors import InputError
from quadric.tables.arrays import spelled, text_array, texts
from quadric.tables.choice import Choice
from quadric.tables.columns import positions, with_items
from quadric.tables.faults import alike_levels, check_numbers, check_words
from quadric.tables.footer import without_sums
from quadric.tables.opening import files_of, open_source
from quadric.tables.options import Options
from quadric.tables.sources import Notes, Part, Source, part_rows
from quadric.text import printable, quoted, tidy

_MOST_REMEMBERED_LEVELS = 20_000


@contextmanager
def open_table(
    paths: AnyPath | Sequence[AnyPath], target: str | None = None, **reading: Any
) -> Iterator["Table"]:
    """Open files, folders of Parquet files or "-" as one table. `reading` is `Options`."""
    given = [os.fspath(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not given:
        raise InputError("There is no file to read.")
    if reading.get("separator") == r"\t":
        reading["separator"] = "\t"
    options, notes = Options(target, **reading), Notes()
    sources: list[Source] = []
    with TemporaryDirectory(prefix="quadric-") as scratch:
        for path, constants in (file for each in given for file in files_of(each)):
            source = open_source(path, constants, options, scratch, notes)
            sources += [source] if source.sample else []
            # Only the first file's sample is used again, and there may be thousands of files.
            if len(sources) > 1:
                del source.sample[1:]
        if not sources:
            raise InputError(f"{source.name}: there are no rows below the header.")
        yield Table(sources, options, notes)


class Table:
    """Files that `open_table` has opened.

    Attributes:
        names: The features.
        target: The column of labels, if there is one.
        group: The column that `Batch.groups` comes from, if there is one.
        identifier: The column whose values name the rows, if one does.
        levels: Those of each category that have been read so far, up to a great many.
        notes: Sentences for the user, complete after one pass.
        progress: The share of the current pass that has been read, from 0 to 1.
        relabel: Turns a batch's distinct texts into labels. The caller may replace it.
        watch: Is told the number of the pass and its progress after each batch. Likewise.
    """

    def __init__(self, sources: Sequence[Source], options: Options, notes: Notes) -> None:
        self._sources, self._spelling = sources, options.spelling
        self.target, self._weight = options.target, options.weight
        self._slips, self._labelled, self._passes = LabelSlips(), False, 0
        self.notes, self.progress = notes, 0.0
        self.relabel: Callable[[np.ndarray], np.ndarray] = lambda labels: labels
        self.watch: Callable[[int, float], None] = lambda passes, progress: None

        choice = Choice(sources, options, notes)
        sources[0].sample.clear()  # a million texts, if the table is very wide
        self.identifier, self._only_words = choice.identifier, choice.only_words
        self.names, self.group = tuple(choice.features), choice.group
        self._categories = [at for at in choice.categories if at < len(self.names)]
        self.levels: dict[int, set[str]] = {at: set() for at in self._categories}
        self._numbers = sorted({*range(len(self.names))} - {*self._categories})
        self._numeric = [self.names[at] for at in self._numbers] + _given(self._weight)
        others = [self.names[at] for at in self._categories] + _given(self.target, self.group)
        self._positions = [positions(each, self._numeric + others) for each in sources]

    def fold(self, function: Callable[[Batch], Any]) -> Any:
        """The table as a source for the core: `function` of each batch, added up in order."""
        return reduce(add, map(function, self.batches()))

    def batches(self) -> Iterator[Batch]:
        """All the rows, in order, from the start each time."""
        total, done = sum(source.size for source in self._sources), 0
        self.progress, self._passes = 0.0, self._passes + 1
        for source, columns in zip(self._sources, self._positions, strict=True):
            numeric = columns[: len(self._numeric)]
            for part in self._parts(source, columns, len(numeric)):
                self._spelling.blank_out(part.numbers)
                check_numbers(part, numeric, self._numeric, weighted=self._weight is not None)
                self.progress = (done + part.share * source.size) / total
                yield self._batch(source, part)
                self.watch(self._passes, self.progress)
            done += source.size
        if self.target is not None and not self._labelled:
            name = self._sources[0].name
            raise InputError(f"{name}: the column {quoted(self.target)} has no values.")
        for at, levels in self.levels.items() if self._passes == 1 else ():
            self.notes.extend(alike_levels(self.names[at], levels))
        self.progress = 1.0

    def cells(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """Any columns, row for row with `batches`: as stored, or as text if the files differ."""
        names = [*dict.fromkeys(with_items(self._sources[0], names))]
        places = [positions(source, names) for source in self._sources]
        types = [[s.types[at] for at in p] for s, p in zip(self._sources, places, strict=True)]
        alike = [len(set(each)) == 1 for each in zip(*types, strict=True)]
        for source, columns, used in zip(self._sources, places, self._positions, strict=True):
            for part in self._lined_up(source, used, columns):
                plain = [_plain(*each) for each in zip(part.others, alike, strict=True)]
                yield pa.record_batch(plain, names=names)

    def row_names(self, rows: Iterable[int]) -> list[str]:
        """What to call rows, counted from 0 over all batches: by their ID, or else their place."""
        wanted, start = np.fromiter(rows, np.int64), 0
        names: dict[int, str] = {}
        for source, used in zip(self._sources, self._positions, strict=True):
            [column] = positions(source, [self.identifier]) if self.identifier else used[:1]
            for part in self._lined_up(source, used, [column]):
                [cells] = part.others
                for row in wanted[(start <= wanted) & (wanted < start + len(cells))].tolist():
                    cell = tidy(*spelled(cells.slice(row - start, 1))) if self.identifier else ""
                    by_id = cell and f"{printable(self.identifier or '')} {quoted(cell)}"
                    names[row] = by_id or part.locate(row - start, column)[0]
                if (start := start + len(cells)) > wanted.max(initial=0):
                    return [names[row] for row in wanted.tolist()]
        raise IndexError(f"The table has only {start} rows.")

    def _lined_up(self, source: Source, used: list[int], columns: list[int]) -> Iterator[Part]:
        """A file's `columns` as they are, in the rows that `batches` takes from its `used` ones.

        Only the numbers show a last row of sums. In the last file, one row more shifts nothing.
        """
        left = sys.maxsize
        if source.may_have_totals and source is not self._sources[-1]:
            left = sum(len(part.filled) for part in self._parts(source, used, len(self._numeric)))
        for part in self._parts(source, columns, 0):
            if left > 0:
                yield part.taken(np.arange(min(left, len(part.filled))))
            left -= len(part.filled)

    def _parts(self, source: Source, columns: list[int], numeric: int) -> Iterator[Part]:
        """A file's rows of data. The first `numeric` of the `columns` are read as numbers."""

        def note_sums(part: Part, row: int) -> None:
            self.notes.add(f"{part.locate(row, columns[0])[0]}: left out the sums of the columns.")

        parts = source.parts(columns[:numeric], columns[numeric:])
        if source.may_have_totals and numeric > 1:
            parts = without_sums(parts, note_sums)
        if self.target is None and self._weight is None:
            return _up_to_last_filled(parts, source.name)
        return (part.taken(np.flatnonzero(part.filled)) for part in parts if part.filled.any())

    def _batch(self, source: Source, part: Part) -> Batch:
        rows, rest = self._rows(source, part), part.others[len(self._categories) :]
        weights = None if self._weight is None else part.numbers[:, -1].copy()
        if self.target is None:
            batch = Batch.of(rows, None, weights)
        else:
            batch = Batch.coded(rows, *self._labels(rest[0]), weights)
        return batch if self.group is None else replace(batch, groups=self._levels(rest[-1])[1])

    def _rows(self, source: Source, part: Part) -> Rows:
        numbers = part.numbers[:, : len(self._numbers)]
        if not self._categories:
            return Rows(numbers.shape, numbers, names=self.names)
        array = np.empty((len(numbers), len(self.names)), order="F")
        array[:, self._numbers] = numbers
        levels: Levels = {}
        for at, column in zip(self._categories, part.others, strict=False):
            levels[at], array[:, at] = self._levels(column)
            if len(self.levels[at]) < _MOST_REMEMBERED_LEVELS:
                self.levels[at].update(levels[at])
            if at in self._only_words:
                check_words(source.name, self.names[at], levels[at])
        return Rows(array.shape, array, names=self.names, levels=levels)

    def _levels(self, column: pa.Array) -> tuple[tuple[str, ...], np.ndarray]:
        """The levels that occur in a column, and the number that stands for each cell's."""
        distinct, indices = texts(column)
        levels = [*map(level_of, distinct)]
        known = [at for at, level in enumerate(levels) if not self._spelling.is_no_level(level)]
        numbers = np.full(len(levels), np.nan)
        numbers[known] = identifiers(levels[at] for at in known)
        return tuple(sorted({levels[at] for at in known})), numbers[indices]

    def _labels(self, column: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """The distinct labels, and each row's index into them, or -1."""
        (distinct, indices), absent = texts(column), {"", *self._spelling.missing}
        labels: dict[str, int] = {}
        recoded = [
            -1 if label in absent else labels.setdefault(label, len(labels))
            for label in map(tidy, distinct)
        ]
        self.notes.extend(self._slips.notes_on(labels))
        self._labelled |= bool(labels)
        return self.relabel(np.array(list(labels), object)), np.array(recoded, np.intp)[indices]


def _up_to_last_filled(parts: Iterable[Part], name: str) -> Iterator[Part]:
    """Parts for a caller who answers row for row.

    A row of bare separators is a row of gaps, once a later row shows that the table goes on.
    """
    held_back = 0
    for part in parts:
        rows, width = part.numbers.shape
        if not part.filled.any():
            held_back += rows
            continue
        size = part_rows(width + len(part.others))
        for count in (min(size, held_back - first) for first in range(0, held_back, size)):
            nulls = [pa.nulls(count, column.type) for column in part.others]
            gaps = np.full((count, width), np.nan)
            yield Part(gaps, nulls, np.zeros(count, bool), part.share, lambda *_: (name, ""))
        held_back = int(part.filled[::-1].argmax())
        yield part.taken(np.arange(rows - held_back))


def _plain(column: pa.Array, as_stored: bool) -> pa.Array:
    if not as_stored:
        return text_array(spelled(column))
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _given(*names: str | None) -> list[str]:
    return [name for name in names if name is not None]
