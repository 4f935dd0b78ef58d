"""Lining up rows, labels and weights as Dask collections of one kind, partition for partition."""

import math
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

from quadric.data.frames import positions
from quadric.data.rows import Data
from quadric.engines.dask_shuffles import shuffles, unpaired, with_distinct_index
from quadric.errors import InputError

Table = da.Array | dd.DataFrame


def whole_rows(X: Data) -> Table:
    """`X` with all columns in each partition."""
    if isinstance(X, dd.DataFrame):
        return X
    if not isinstance(X, da.Array):
        raise InputError(
            f"X must be a Dask array or data frame, not {type(X).__name__}. "
            "For rows in memory, use the estimator's own methods."
        )
    if X.ndim != 2:
        raise InputError(f"X must be rows × features, but it has {X.ndim} dimension(s).")
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def aligned(X: Data, **columns: Data) -> tuple[Table, dict[str, Any]]:
    """`X`, and those of `columns` that are not None in partitions that match its own.

    A column given by name is taken out of `X`.
    """
    X = whole_rows(X)
    columns = {role: column for role, column in columns.items() if column is not None}
    if named := {role: name for role, name in columns.items() if isinstance(name, str)}:
        if isinstance(X, da.Array):
            raise InputError(f"X is an array, so {next(iter(named))} cannot be a column's name.")
        positions(list(named.values()), list(X.columns))
        columns |= {role: X[name] for role, name in named.items()}
        X = X.drop(columns=list(named.values()))
    columns = {role: _column(role, column) for role, column in columns.items()}
    if isinstance(X, da.Array):
        return _aligned_arrays(X, columns)
    arrays = {role: each for role, each in columns.items() if isinstance(each, da.Array)}
    series = {
        role: _divided_like(X, role, each) for role, each in columns.items() if role not in arrays
    }
    if not arrays:
        return X, series
    for role, array in arrays.items():
        if shuffles(X) or shuffles(array):
            raise unpaired(role)
    # Hidden from the optimiser, which might join partitions after they were measured.
    parts = X.to_delayed(optimize_graph=False)
    lengths = dask.compute(*map(dask.delayed(len), parts))
    for role, array in arrays.items():
        blocks = _cut(role, array, lengths).to_delayed()
        indexed = list(map(dask.delayed(_indexed_like), parts, blocks))
        series[role] = dd.from_delayed(indexed, (role, array.dtype), verify_meta=False)
    return dd.from_delayed(parts, dd.utils.make_meta(X), verify_meta=False), series


def _indexed_like(part: pd.DataFrame, values: np.ndarray) -> pd.Series:
    return pd.Series(values, part.index)


def _column(role: str, column: Data) -> da.Array | dd.Series:
    if isinstance(column, dd.DataFrame) and len(column.columns) == 1:
        return column[column.columns[0]]
    if not isinstance(column, da.Array | dd.Series | dd.DataFrame):
        column = da.from_array(np.asarray(column), chunks=-1)
    if isinstance(column, da.Array) and column.shape[1:] == (1,):
        column = column[:, 0]
    if column.ndim != 1:
        raise InputError(f"{role} must have one value per row, but has {column.ndim} dimensions.")
    return column


def _aligned_arrays(X: da.Array, columns: dict[str, Any]) -> tuple[da.Array, dict[str, Any]]:
    arrays = {
        role: column.to_dask_array() if isinstance(column, dd.Series) else column
        for role, column in columns.items()
    }
    for role, array in arrays.items():
        if shuffles(array) != shuffles(X):
            raise unpaired(role)
    # Filtered alike, as a rule. Measuring would cost a pass, and the workers check the lengths.
    if all(
        math.isnan(array.shape[0]) and array.numblocks[0] == X.numblocks[0]
        for array in (X, *arrays.values())
    ):
        return X, arrays
    X = _measured(X) if arrays else X
    return X, {role: _cut(role, array, X.chunks[0]) for role, array in arrays.items()}


def _measured(array: da.Array) -> da.Array:
    return array.copy().compute_chunk_sizes() if math.isnan(array.shape[0]) else array


def _cut(role: str, array: da.Array, lengths: tuple[int, ...]) -> da.Array:
    array = _measured(array)
    if len(array) != sum(lengths):
        raise InputError(f"X has {sum(lengths):,} rows, but {role} has {len(array):,}.")
    return array.rechunk((lengths,))


def _divided_like(X: dd.DataFrame, role: str, column: dd.Series) -> dd.Series:
    indexed = X.known_divisions and column.known_divisions
    if shuffles(column) != shuffles(X):
        if not indexed:
            raise unpaired(role)
        column = column.map_partitions(with_distinct_index, role, meta=dd.utils.make_meta(column))
    if indexed and X.divisions != column.divisions:
        if (X.divisions[0], X.divisions[-1]) != (column.divisions[0], column.divisions[-1]):
            raise InputError(
                f"X's index runs from {X.divisions[0]} to {X.divisions[-1]}, but that of {role} "
                f"from {column.divisions[0]} to {column.divisions[-1]}. Take both from one frame."
            )
        return column.repartition(divisions=X.divisions)
    if X.npartitions != column.npartitions:
        raise InputError(
            f"X has {X.npartitions} partitions and {role} has {column.npartitions}, with no known "
            "divisions to line them up by. Take both from one frame."
        )
    return column
