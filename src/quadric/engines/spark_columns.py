"""Spark's numeric, text, array and ML vector columns as rows of features."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, functions, types

from quadric.data.discovery import discover
from quadric.data.frames import as_levels, as_numbers, positions
from quadric.data.levels import JUDGED_ROWS
from quadric.data.rows import Rows
from quadric.engines.spark_transport import column, is_vector, selected
from quadric.errors import InputError
from quadric.lazy import cached

_MOST_CELLS = 1 << 22  # a batch of sparse vectors may be far larger once it is dense
_NUMBERS = (types.NumericType, types.BooleanType)
_TEXT = (types.StringType, types.CharType, types.VarcharType)


@dataclass(frozen=True)
class Features:
    """Columns, each with the length of its vectors, or None if it holds single values.

    `categories` are positions among the `names`. The `packed` columns arrive as one array.
    """

    lengths: dict[str, int | None]
    categories: frozenset[int] = frozenset()
    packed: tuple[str, ...] = ()

    @classmethod
    def of(cls, frame: DataFrame, columns: str | Sequence[str], text: bool) -> Features:
        """These columns of the frame, which must exist and hold numbers, or `text` if allowed."""
        columns = [columns] if isinstance(columns, str) else list(columns)
        if not columns:
            raise InputError("There are no feature columns.")
        return cls(
            {
                field.name: None
                if text and isinstance(field.dataType, _TEXT)
                else _length(frame, field)
                for field in fields(frame, columns)
            }
        )

    def discovered(self, frame: DataFrame, categorical: Any) -> tuple[Features, list[str]]:
        """With the categories that one machine would find, less names and IDs, and notes."""
        kinds = {field.name: field.dataType for field in fields(frame, list(self.lengths))}
        judged = [name for name in kinds if isinstance(kinds[name], _TEXT)]
        head = frame.select(*map(column, judged)).limit(JUDGED_ROWS)
        first = head.toArrow() if judged else pa.table({})
        # Of the other columns, only the type matters.
        truths, reals = pa.nulls(len(first), pa.bool_()), pa.nulls(len(first), pa.float64())
        cells = {
            name: truths if kinds.get(name) == types.BooleanType() else reals for name in self.names
        }
        schema, notes = discover(
            pa.table(cells | {name: first[name] for name in judged}), categorical
        )
        left_out = set(self.names) - set(schema.shown_names)
        lengths = {name: each for name, each in self.lengths.items() if name not in left_out}
        return Features(lengths, frozenset(schema.categories)), notes

    def packing(self, frame: DataFrame, others: Sequence[str]) -> tuple[Features, DataFrame]:
        """With the plain numbers packed, and the frame of just these columns and the `others`."""
        apart = {*others, *(self.names[at] for at in self.categories)}
        packed = tuple(
            field.name
            for field in fields(frame, list(self.lengths))
            if isinstance(field.dataType, _NUMBERS) and field.name not in apart
        )
        in_array = set(packed)
        rest = [name for name in dict.fromkeys([*self.lengths, *others]) if name not in in_array]
        return replace(self, packed=packed), selected(frame, rest, packed)

    @cached
    def names(self) -> tuple[str, ...]:
        """The features' names. Those in a vector column `v` are `v[0]`, `v[1]` and so on."""
        return tuple(
            name
            for column, length in self.lengths.items()
            for name in ([column] if length is None else (f"{column}[{i}]" for i in range(length)))
        )

    def pieces(self, batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, pa.RecordBatch]]:
        """The batches in pieces of bounded size, each after the number of rows before it."""
        step, before = max(1, _MOST_CELLS // len(self.names)), 0
        for batch in batches:
            for start in range(0, len(batch), step):
                yield before + start, batch.slice(start, step)
            before += len(batch)

    def rows(self, batch: pa.RecordBatch, first: int) -> Rows:
        """The features, (n, d), with NaN for a null cell and throughout a null vector."""
        array, levels = np.empty((len(batch), len(self.names)), order="F"), {}
        for places, cells in self._numbers(batch, first):
            if cells.shape == array.shape and not self.categories:
                array = cells
            else:
                array[:, places] = cells
        for at in self.categories:
            name = self.names[at]
            coded = as_levels(batch[name] if name in self.lengths else array[:, at])
            array[:, at], levels[at] = coded.identifiers[coded.codes], coded.levels
        return Rows(array.shape, array, names=self.names, first=first, levels=levels)

    def _numbers(self, batch: pa.RecordBatch, first: int) -> Iterator[tuple[Any, np.ndarray]]:
        """The numbers in each of the batch's columns, after their places among the features."""
        at, packed, places = 0, set(self.packed), []
        for name, length in self.lengths.items():
            if name in packed:
                places.append(at)
            elif length is not None:
                yield slice(at, at + length), _vectors(name, batch[name], length, first)
            elif at not in self.categories:
                yield at, _single_numbers(name, batch[name])
            at += length or 1
        if places:
            yield places, numbers(batch[self.packed[0]].flatten()).reshape(-1, len(places))


def holding(names: Sequence[str], frame: DataFrame) -> list[str]:
    """The columns in which a frame would hold features of these names."""
    present = set(frame.columns)
    columns = (name if name in present else re.sub(r"\[\d+\]$", "", name) for name in names)
    return list(dict.fromkeys(columns))


def fields(frame: DataFrame, names: Sequence[str]) -> list[types.StructField]:
    """The schema's fields of these names, each of which must be there exactly once."""
    schema = frame.schema
    for name in names if len(set(schema.names)) < len(schema.names) else ():
        if schema.names.count(name) > 1:
            raise InputError(f'Two columns are named "{name}". Rename or drop one.')
    return [schema[at] for at in positions(names, schema.names)]


def check_numbers(field: types.StructField, remedy: str) -> None:
    """Refuse a column that does not hold one number per row."""
    if not isinstance(field.dataType, _NUMBERS):
        raise InputError(
            f'Column "{field.name}" holds {field.dataType.simpleString()}, not numbers. {remedy}'
        )


def numbers(cells: pa.Array) -> np.ndarray:
    """Arrow's numbers as float64, (n,), with NaN for null."""
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _single_numbers(name: str, cells: pa.Array) -> np.ndarray:
    if cells.type in (pa.string(), pa.large_string()):
        return as_numbers(cells, f'Column "{name}"')
    return numbers(cells)


def _length(frame: DataFrame, field: types.StructField) -> int | None:
    kind, cells = field.dataType, column(field.name)
    if isinstance(kind, types.ArrayType) and isinstance(kind.elementType, _NUMBERS):
        length = functions.size(cells)
    elif is_vector(kind):
        if stated := field.metadata.get("ml_attr", {}).get("num_attrs"):
            return stated
        vector = functions.unwrap_udt(cells)
        length = functions.coalesce(vector["size"], functions.size(vector["values"]))
    else:
        check_numbers(field, "Cast it, or name the other columns in features.")
        return None
    first = frame.where(cells.isNotNull()).select(length).first()
    if not (first and first[0]):
        raise InputError(f'There is no value at all in column "{field.name}". Leave it out.')
    return first[0]


def _vectors(name: str, cells: pa.Array, length: int, first: int) -> np.ndarray:
    """(n, length) from arrays, or from ML vectors, which have a size only if they are sparse."""
    size, indices, values = None, None, cells
    if pa.types.is_struct(cells.type):
        _, size, indices, values = cells.flatten()
    stored = numbers(values.value_lengths())
    sparse = np.zeros(len(cells), bool) if size is None else ~np.isnan(numbers(size))
    lengths = stored if size is None else np.where(sparse, numbers(size), stored)
    present = ~np.isnan(lengths)
    if (odd := present & (lengths != length)).any():
        raise InputError(
            f'Row {first + odd.argmax()}, column "{name}" has {lengths[odd.argmax()]:.0f} values, '
            f"but other rows have {length}. Give every row the same number."
        )
    flat = numbers(values.flatten())
    if present.all() and not sparse.any():
        return flat.reshape(-1, length)
    array = np.zeros((len(cells), length))
    array[~present] = np.nan
    row = np.repeat(np.flatnonzero(present), stored[present].astype(np.intp))
    array[present & ~sparse] = flat[~sparse[row]].reshape(-1, length)
    if indices is not None:
        array[row[sparse[row]], indices.flatten().to_numpy()] = flat[sparse[row]]
    return array
