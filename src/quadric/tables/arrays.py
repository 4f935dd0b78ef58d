"""Between Arrow's arrays and NumPy's.

Arrow's own conversions (`to_numpy`, `array`, `scalar`) import pandas, so these use the buffers.
"""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa


def values(array: pa.Array, null: float = np.nan) -> np.ndarray:
    """The values of an array of integers or floats."""
    validity, data = array.buffers()
    kind = np.dtype(str(array.type).replace("double", "f8").replace("float", "f4"))
    found = np.frombuffer(data or b"", kind, len(array), kind.itemsize * array.offset)
    if not array.null_count:
        return found
    present = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")
    return np.where(present[array.offset :][: len(array)], found, null)


def flags(array: pa.Array) -> np.ndarray:
    """An array of booleans, with false for null."""
    return values(array.cast(pa.int8()), 0) == 1


def matrix(columns: Sequence[np.ndarray], rows: int) -> np.ndarray:
    """Columns side by side, as float64."""
    return np.array(columns, np.float64).reshape(len(columns), rows).T


def texts(array: pa.Array) -> tuple[list[str], np.ndarray]:
    """A column's distinct values, `spelled`, and each row's index into them."""
    if pa.types.is_dictionary(array.type) and len(array.dictionary) > max(1000, 2 * len(array)):
        array = array.dictionary_decode()
    if not pa.types.is_dictionary(array.type):
        odd = pa.types.is_nested(array.type) or isinstance(array.type, pa.BaseExtensionType)
        array = (text_array(spelled(array)) if odd else array).dictionary_encode()
    indices = values(array.indices, -1.0).astype(np.intp)
    # A Parquet file's dictionary also has the texts of other rows, or of none.
    used = np.zeros(len(array.dictionary) + 1, bool)
    used[indices] = True
    distinct = zip([*spelled(array.dictionary), ""], used.tolist(), strict=True)
    return [text if use else "" for text, use in distinct], indices


def spelled(array: pa.Array) -> list[str]:
    """Each value as a CSV file would hold it."""
    if pa.types.is_temporal(array.type):
        return [re.sub(r"\.0+(?!\d)", "", text) for text in spelled(array.cast(pa.string()))]
    each = values(array) if array.type == pa.float32() else array.to_pylist()
    if array.type in (pa.string(), pa.large_string()) and not array.null_count:
        return list(each)
    each = [_decoded(value) if isinstance(value, bytes) else value for value in each]
    cells = ["" if value is None or value != value else str(value) for value in each]
    return [*map(str.lower, cells)] if array.type == pa.bool_() else cells


def _decoded(text: bytes) -> str:
    return text.decode(errors="backslashreplace")


def coded_array(codes: np.ndarray, distinct: pa.Array) -> pa.Array:
    """`distinct[codes]`, with null for a code of -1."""
    indices = number_array(codes.astype(np.int32), codes >= 0)
    return pa.DictionaryArray.from_arrays(indices, distinct)


def number_array(numbers: np.ndarray, present: np.ndarray | None = None) -> pa.Array:
    """Numbers, with null where they are not `present`."""
    validity = None if present is None else pa.py_buffer(np.packbits(present, bitorder="little"))
    buffers = [validity, pa.py_buffer(np.ascontiguousarray(numbers))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), buffers)


def text_array(cells: Sequence[str]) -> pa.Array:
    """Texts, none of them null."""
    encoded = [cell.encode() for cell in cells]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(cells), buffers)
