"""Getting Spark's rows to Python, which takes far longer than fitting them.

The JVM writes Arrow batches row by row, and has slow habits that are avoided here. It measures
every column again after each row, so many columns cost more than one array, and a structure more
than its fields. And each null array costs as much as the run of nulls before it, as in the indices
of dense vectors.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, functions, types

Task = Callable[[Iterable[pa.RecordBatch]], Iterator[pa.RecordBatch]]

_BATCH_BYTES = 1 << 23


def quoted(name: str) -> str:
    """SQL for the column of exactly this name, which may have dots in it."""
    return "`" + name.replace("`", "``") + "`"


def column(name: str) -> Column:
    """The column of exactly this name."""
    return functions.col(quoted(name))


def is_vector(kind: types.DataType) -> bool:
    """Whether it is the type of an ML vector."""
    return type(kind).__name__ == "VectorUDT"


def selected(frame: DataFrame, apart: Sequence[str], packed: Sequence[str]) -> DataFrame:
    """The columns `apart`, then those `packed` as one array, under the name of their first."""
    cells = ", ".join(f"CAST({quoted(name)} AS DOUBLE)" for name in packed)
    array = [f"array({cells}) AS {quoted(packed[0])}"] if packed else []
    return frame.selectExpr(*map(quoted, apart), *array)


def mapped(frame: DataFrame, task: Task, schema: types.StructType | str) -> DataFrame:
    """`mapInArrow`, which by itself fails on names that repeat or have dots in them."""
    fields = frame.schema.fields
    vectors = [at for at, field in enumerate(fields) if is_vector(field.dataType)]
    plain = frame.toDF(*(f"column{at}" for at in range(len(fields))))
    for at in vectors:
        plain = plain.withColumns(_vector_parts(f"column{at}"))
    restore = partial(_restored, [field.name for field in fields], vectors)
    return plain.mapInArrow(lambda batches: task(map(restore, batches)), schema)


def joined(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The same rows in fewer batches. Spark's 10,000 rows are too few to repay a pass's set-up."""
    waiting, size = [], 0
    for batch in batches:
        waiting.append(batch)
        if (size := size + batch.nbytes) >= _BATCH_BYTES:
            yield from pa.Table.from_batches(waiting).combine_chunks().to_batches()
            waiting, size = [], 0
    if waiting:
        yield from pa.Table.from_batches(waiting).combine_chunks().to_batches()


def _vector_parts(name: str) -> dict[str, Column]:
    """A vector's fields as columns, with an empty array for the indices that a dense one lacks."""
    vector, none = functions.unwrap_udt(name), functions.expr("CAST(array() AS ARRAY<INT>)")
    return {
        name: vector["values"],
        f"{name}_size": vector["size"],
        f"{name}_indices": functions.coalesce(vector["indices"], none),
    }


def _restored(names: list[str], vectors: list[int], batch: pa.RecordBatch) -> pa.RecordBatch:
    """The batch as it would have come, with these names, and vectors at those positions."""
    columns = batch.columns[: len(names)]
    for at in vectors:
        values, size, indices = (batch[f"column{at}{part}"] for part in ("", "_size", "_indices"))
        dense = size.is_null()
        indices = pc.if_else(dense, pa.scalar(None, indices.type), indices)
        columns[at] = pa.StructArray.from_arrays(
            [dense.cast(pa.int8()), size, indices, values],
            names=["type", "size", "indices", "values"],
            mask=values.is_null(),
        )
    return pa.record_batch(columns, names)
