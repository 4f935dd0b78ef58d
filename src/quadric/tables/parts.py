"""What the reading libraries deliver, and getting it out of Arrow's arrays.

Arrow's `to_numpy` would import pandas, so this reads the buffers.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import pyarrow as pa


class Wanted(NamedTuple):
    """The positions of the columns to read, and about how many rows to read at a time."""

    numeric: list[int]
    label: int | None
    rows: int


class Texts(NamedTuple):
    """A column as its distinct texts, "" for null, and each row's index into them."""

    distinct: list[str]
    indices: np.ndarray


class Part(NamedTuple):
    """Consecutive rows of a file."""

    numbers: np.ndarray  # NaN for a gap, and infinity for a cell that is no finite number
    labels: Texts | None
    filled: np.ndarray  # false for a row of bare separators
    share: float  # of the file, up to the last of these rows


def matrix(arrays: Sequence[pa.ChunkedArray], rows: int, width: int) -> np.ndarray:
    """Columns of numbers, or one column of lists of them, as rows × width with NaN for null."""
    import pyarrow as pa

    if pa.types.is_list(arrays[0].type):
        lists = [values(chunk.flatten(), np.nan) for chunk in arrays[0].chunks]
        return np.concatenate(lists).reshape(rows, width)
    result = np.empty((rows, width), order="F")
    for column, array in zip(result.T, arrays, strict=True):
        np.concatenate([values(chunk, np.nan) for chunk in array.chunks], out=column)
    return result


def values(array: pa.Array, null: float) -> np.ndarray:
    """The values of an array of integers or floats."""
    validity, data = array.buffers()
    kind = np.dtype(str(array.type).replace("double", "f8").replace("float", "f4"))
    found = np.frombuffer(data, kind, len(array), kind.itemsize * array.offset)
    if not array.null_count:
        return found
    present = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")
    return np.where(present[array.offset :][: len(array)], found, null)


def texts(column: pa.ChunkedArray) -> Texts:
    """A column of text, integers, doubles or booleans, spelled as DuckDB spells it."""
    import pyarrow as pa

    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if not pa.types.is_dictionary(array.type):
        array = array.dictionary_encode()
    distinct = [*map(as_text, array.dictionary.to_pylist()), ""]
    indices = values(array.indices, -1).astype(np.intp)
    # A Parquet file's dictionary also has the labels of other rows, or of none.
    used = np.zeros(len(distinct), bool)
    used[indices] = True
    return Texts([text if use else "" for text, use in zip(distinct, used, strict=True)], indices)


def as_text(value: object) -> str:
    """A Parquet value as a CSV file would hold it."""
    if value is None or value != value:
        return ""
    return str(value).lower() if isinstance(value, bool) else str(value)
