"""The Dask engine: one task per partition, then a tree of sums."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from dask import config, delayed

from quadric.analysis.estimates import remote_moments
from quadric.data.batch import Batch
from quadric.data.discovery import discover
from quadric.data.levels import JUDGED_ROWS
from quadric.data.rows import Data, Rows, as_rows
from quadric.engines.dask_alignment import Table, aligned, whole_rows
from quadric.engines.dask_shuffles import optimiser_splits
from quadric.engines.fitting import Estimator, fitted, is_classifier, snapshot
from quadric.engines.partitions import total, within
from quadric.errors import InputError
from quadric.moments import Moments

if TYPE_CHECKING:
    from quadric.estimators.base import GaussianEstimator

_BRANCHES = 8


def fit(
    estimator: Estimator, X: Table, y: Data = None, sample_weight: Data = None, groups: Data = None
) -> Estimator:
    """Fit `estimator` in place and return it: one pass, and one more per step of EM.

    Args:
        X: A Dask array or data frame, (n, d), in any chunks. NaN and null are gaps. Text,
            category and boolean columns are categories.
        y: Labels, (n,): a Dask array or series, values in memory, or the name of a column of
            `X`, which is then no feature. The detector ignores them.
        sample_weight: Frequencies, (n,), given in any of the same ways.
        groups: Likewise, the group of each row. Groups are held out whole.
    """
    labelled = is_classifier(estimator)
    if labelled and y is None:
        raise InputError("A classifier needs labels: pass y, or the name of a column of X.")
    if not (labelled or isinstance(y, str)):
        y = None
    X, columns = aligned(X, y=y, weights=sample_weight, groups=groups)
    if not labelled:
        columns.pop("y", None)
    target, group = _name(y) if labelled else None, _name(groups)
    schema, notes = discover(_first_rows(X), estimator.categorical, group)
    return fitted(estimator, _Partitions(X, columns, schema.rows), target, group, notes)


def moments(X: Table, weights: Data = None) -> Moments:
    """The moments of `X`, (n, d); with gaps, those expected under the likeliest Gaussian."""
    X, columns = aligned(X, weights=weights)
    return remote_moments(_Partitions(X, columns))


def predict(estimator: GaussianEstimator, X: Table) -> da.Array | dd.Series:
    """Lazy predictions, (n,): an array for an array, a series with the same index for a frame."""
    return _mapped(snapshot(estimator), "predict", whole_rows(X))


def predict_proba(estimator: GaussianEstimator, X: Table) -> Table:
    """Lazy probabilities, (n, K): an array, or a frame whose columns are the labels as text."""
    if not is_classifier(estimator):
        raise InputError("The detector has no classes to give probabilities of. Use predict.")
    return _mapped(snapshot(estimator), "predict_proba", whole_rows(X))


def _name(column: Data) -> object:
    is_series = isinstance(column, dd.Series | pd.Series)
    return column.name if is_series else column if isinstance(column, str) else None


def _first_rows(X: Table) -> Data:
    """Those on which one machine would judge the columns; none, if their types settle it."""
    dtypes = [X.dtype] if isinstance(X, da.Array) else X.dtypes
    if all(dtype.kind in "fiub" for dtype in dtypes):
        return dd.utils.make_meta(X) if isinstance(X, dd.DataFrame) else _no_rows(X)
    read, partitions = 1, X.npartitions
    while len(rows := _head(X.partitions[:read])) < JUDGED_ROWS and read < partitions:
        read = min(partitions, 8 * read)
    return rows


def _head(X: Table) -> Data:
    if isinstance(X, da.Array):
        return X.compute()[:JUDGED_ROWS]
    return X.map_partitions(pd.DataFrame.head, JUDGED_ROWS, enforce_metadata=False).compute()


def _no_rows(X: Table) -> np.ndarray | pd.DataFrame:
    return np.empty((0, X.shape[1])) if isinstance(X, da.Array) else pd.DataFrame(columns=X.columns)


@dataclass
class _Partitions:
    """A collection, and its labels, weights and groups by role, as a `Source`."""

    X: Table
    columns: dict[str, Any]
    read: Callable[[Data], Rows] = as_rows

    def fold(self, function: Callable[[Batch], Any], /) -> Any:
        X, columns = self.X, self.columns
        task = partial(_summarise, function, self.read, tuple(columns))
        # Mapped over the collections at once, a task fuses with whatever reads its partition.
        mapped = _over_partitions(task, X, *columns.values())
        # Tuning joins small Parquet partitions, and not alike for rows and labels of other files.
        with config.set({"optimization.tune.active": False}):
            results = mapped.to_delayed(optimize_graph=not optimiser_splits(X, mapped))
        level = results.ravel().tolist() if isinstance(X, da.Array) else results
        while len(level) > 1:
            groups = (level[at : at + _BRANCHES] for at in range(0, len(level), _BRANCHES))
            level = [delayed(total)(group) for group in groups]
        return level[0].compute()


def _summarise(
    function: Callable[[Batch], Any],
    read: Callable[[Data], Rows],
    roles: tuple[str, ...],
    X: Data,
    *columns: Data,
) -> Any:
    given = dict(zip(roles, columns, strict=True))
    for role, column in given.items():
        if len(column) != len(X):
            raise InputError(
                f"X has {len(X):,} rows, but {role} has {len(column):,}. Take both from one source."
            )
        if isinstance(column, pd.Series) and not column.index.equals(X.index):
            raise InputError(f"X and {role} have different indexes. Take both from one frame.")
    return total([function(Batch.of(read(X), **given))])


def _mapped(estimator: GaussianEstimator, method: str, X: Table) -> Any:
    # Answering for no rows checks the columns now, and tells Dask the type of the result.
    meta = _answer(method, _no_rows(X), estimator)
    # As a task of its own, the model goes to each worker once and derives its rule once.
    model = delayed(estimator, name=f"model-{uuid4().hex}", traverse=False)
    return _over_partitions(partial(_answer, method), X, model, meta=meta)


def _answer(method: str, X: Data, estimator: Any) -> Data:
    """The answer for one partition. A frame's has text for names and no objects, as files need."""
    answer = getattr(estimator, method)(X)
    if not isinstance(X, pd.DataFrame):
        return answer
    if answer.ndim == 2:
        return pd.DataFrame(answer, X.index, [str(label) for label in estimator.classes_])
    dtype = _column_type(estimator.model_.typed_outcomes) if answer.dtype.kind in "OSU" else None
    return pd.Series(answer, X.index, dtype, "prediction")


def _column_type(labels: np.ndarray) -> pd.api.extensions.ExtensionDtype:
    """The one type that holds these Python objects. Labels of several types become text."""
    with suppress(pa.ArrowInvalid, pa.ArrowTypeError):
        if (kind := pa.array(labels.tolist()).type) != pa.string():
            return pd.ArrowDtype(kind)
    return pd.StringDtype("pyarrow")


def _over_partitions(task: Callable[..., Any], X: Table, *others: Any, meta: Data = None) -> Any:
    """`task` of each partition of `X` and of the others. `meta` is its result for no rows."""
    if isinstance(X, dd.DataFrame):
        return dd.map_partitions(
            partial(_on_frame, task),
            X,
            *others,
            meta=pd.Series(dtype=object) if meta is None else meta,
            enforce_metadata=False,
            transform_divisions=False,
            align_dataframes=False,
        )
    meta = np.empty(0, object) if meta is None else meta
    indexed = [
        part for each in others for part in (each, "i" if isinstance(each, da.Array) else None)
    ]
    return da.blockwise(
        partial(_on_array, task),
        "ik"[: meta.ndim],
        *(X, "ij", da.arange(X.numblocks[0], chunks=1), "i", *indexed),
        new_axes={"k": meta.shape[1]} if meta.ndim == 2 else None,
        adjust_chunks={"i": X.chunks[0]},
        align_arrays=False,
        meta=meta,
        name=f"quadric-{uuid4().hex}",
    )


def _on_frame(task: Callable[..., Any], *parts: Any, partition_info: Any = None) -> Any:
    with within(partition_info["number"]):
        return task(*parts)


def _on_array(task: Callable[..., Any], blocks: list[Data], number: Data, *others: Any) -> Any:
    with within(int(number[0])):
        return task(*blocks, *others)
