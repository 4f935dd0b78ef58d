"""A Spark frame as a `Source`: a result per partition, added up in order on the executors."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, groupby
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame, functions
from pyspark.sql.pandas.types import to_arrow_schema

from quadric.data.batch import Batch
from quadric.engines.partitions import total, within
from quadric.engines.spark_columns import Features, numbers
from quadric.engines.spark_transport import joined, mapped
from quadric.errors import InputError

_BRANCHES = 64
_DRIVER_BYTES = 1 << 24
_SCHEMA = "last long, result binary"
_ARROW_SCHEMA = pa.schema({"last": pa.int64(), "result": pa.binary()})


class Roles(NamedTuple):
    """The columns that are no features."""

    target: str | None = None
    weight: str | None = None
    group: str | None = None


class SparkSource:
    """The rows of a frame, in its order. A result travels with the number of its last partition."""

    def __init__(self, frame: DataFrame, features: Features, roles: Roles) -> None:
        self.frame, self.features = frame, features
        self.read = partial(_batch, features, roles)
        self.small: set[object] = set()

    def fold(self, function: Callable[[Batch], Any], /) -> Any:
        """`function` of each batch, added up."""
        task = partial(_summarise, self.features, self.read, function)
        results = mapped(self.frame, task, _SCHEMA)
        # Without RDDs, only a pass tells how many partitions there are. If a step of EM finds
        # that their results are small, the next steps are spared the shuffles.
        if _purpose(function) not in self.small:
            group = functions.floor(results["last"] / _BRANCHES)
            results = _merged(results.repartition(group), _BRANCHES)
            results = _merged(results.repartition(1), 1 << 62)
        rows = sorted(results.collect())
        if not rows:
            nothing = pa.RecordBatch.from_pylist([], to_arrow_schema(self.frame.schema))
            return function(self.read(nothing, 0))
        last, result = rows[-1]
        if (last + 1) * len(result) <= _DRIVER_BYTES:
            self.small.add(_purpose(function))
        return total(_unpacked(result) for _, result in rows)


def _purpose(function: Callable[..., Any]) -> object:
    """The same for passes that differ only in their parameters, and so give results of one size."""
    if isinstance(function, partial):
        return tuple(_purpose(each) for each in (function.func, *function.args) if callable(each))
    return getattr(function, "__qualname__", type(function))


def _batch(features: Features, roles: Roles, cells: pa.RecordBatch, first_row: int) -> Batch:
    rows = features.rows(cells, first_row)
    weights = None if roles.weight is None else numbers(cells[roles.weight])
    labels, groups = (None if name is None else cells[name] for name in (roles.target, roles.group))
    return Batch.of(rows, labels, weights, groups)


def partition_number() -> int:
    """The partition that this executor's task is working on."""
    context = TaskContext.get()
    assert context is not None
    return context.partitionId()


def _summarise(
    features: Features,
    read: Callable[[pa.RecordBatch, int], Batch],
    function: Callable[[Batch], Any],
    batches: Iterable[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    partition, pieces = partition_number(), features.pieces(joined(batches))

    def result(first_row: int, piece: pa.RecordBatch) -> Any:
        with within(partition):
            return function(read(piece, first_row))

    if (first := next(pieces, None)) is not None:
        yield _message(partition, _packed(result(*piece) for piece in chain([first], pieces)))


def _merged(results: DataFrame, span: int) -> DataFrame:
    """One result for each `span` partitions, whose results must lie together."""
    return results.sortWithinPartitions("last").mapInArrow(partial(_merge, span), _SCHEMA)


def _merge(span: int, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    last = 0

    def unpacked(group: Iterable[tuple[int, pa.Scalar]]) -> Iterator[Any]:
        nonlocal last
        for number, result in group:
            last = number
            yield _unpacked(result.as_py())

    rows = (row for b in batches for row in zip(b["last"].to_pylist(), b["result"], strict=True))
    for _, group in groupby(rows, lambda row: row[0] // span):
        packed = _packed(unpacked(group))
        yield _message(last, packed)


def _packed(results: Iterable[Any]) -> bytes:
    """The sum, or else the mistake: raised here, Spark would retry it and bury it in a trace."""
    try:
        return pickle.dumps(total(results))
    except InputError as error:
        return pickle.dumps(error)


def _unpacked(packed: bytes) -> Any:
    if isinstance(result := pickle.loads(packed), InputError):
        raise result
    return result


def _message(last: int, packed: bytes) -> pa.RecordBatch:
    return pa.record_batch([[last], [packed]], schema=_ARROW_SCHEMA)
