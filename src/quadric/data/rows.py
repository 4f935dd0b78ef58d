"""Anything that holds rows of numbers, seen one block at a time and never copied whole."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from quadric.data.device import HOST, Array, Device, device_of, to_host, untracked
from quadric.errors import InputError, listed, suggestion

Data: TypeAlias = Any
"""An array, memory map, nested list, sparse matrix, tensor, or a pandas, polars or Arrow table."""

Names: TypeAlias = tuple[str, ...] | None

_SMALL_CELLS = 1 << 16


class Rows:
    """Rows × features. `block(start, stop)` is a float32 or float64 array in any memory order.

    `first` is the position of the first of them in their table or partition, for messages.
    """

    __slots__ = ("array", "device", "first", "length", "names", "read", "width")

    def __init__(
        self,
        shape: tuple[int, ...],
        array: Array = None,
        read: Callable[[int, int], Array] | None = None,
        names: Names = None,
        device: Device = HOST,
        first: int = 0,
    ) -> None:
        (self.length, self.width), self.first = shape, first
        self.array, self.read, self.names, self.device = array, read, names, device

    def block(self, start: int, stop: int) -> Array:
        """Rows `start` to `stop`: a view where the source allows it."""
        stop = min(stop, self.length)
        block = self.read(start, stop) if self.read else self.array[start:stop, :]
        if self.device is not HOST or (block.dtype in _FLOATS and block.flags.aligned):
            return block
        return block.astype(np.float64)

    def direct(self) -> "Rows":
        """These rows, as NumPy's if another library keeps them in host memory: that is faster."""
        if self.device is HOST or self.device.remote:
            return self
        shape, xp = (self.length, self.width), self.device.xp
        if self.array.dtype in (xp.float32, xp.float64):
            return Rows(shape, to_host(self.array))
        return Rows(shape, read=self.on_host)  # NumPy lacks some types, such as bfloat16

    def on_host(self, start: int, stop: int) -> np.ndarray:
        """A block as float64 in host memory."""
        return to_host(self.device.widen(self.block(start, stop)))

    def host_blocks(self, cells: int = 1 << 19) -> Iterator[tuple[slice, np.ndarray]]:
        """All rows, as `on_host` blocks of about that many cells, each with its place."""
        step = max(1, cells // self.width)
        for start in range(0, self.length, step):
            block = self.on_host(start, start + step)
            yield slice(start, start + len(block)), block

    def take(self, index: np.ndarray) -> np.ndarray:
        """The rows at these ascending positions, as a new float64 array in host memory."""
        if self.device is not HOST:
            chosen = self.device.xp.take(self.array, self.device.put(index), axis=0)
            return to_host(self.device.widen(chosen))
        if self.read is None:
            return np.ascontiguousarray(self.array[index], dtype=np.float64)
        taken = np.empty((len(index), self.width))
        step = max(1, (1 << 19) // self.width)
        for start in np.unique(index // step) * step:
            first, last = np.searchsorted(index, (start, start + step))
            wanted = index[first:last]
            taken[first:last] = self.block(wanted[0], wanted[-1] + 1)[wanted - wanted[0]]
        return taken

    def refuse_infinity(self, block: np.ndarray, start: int) -> None:
        """Raise if the block that begins at row `start` holds an infinite value."""
        infinite = np.isinf(block)
        if infinite.any():
            row, column = np.argwhere(infinite)[0]
            raise InputError(
                f"Row {self.first + start + row}, {column_name(self.names, column)} is infinite. "
                "Fix the value, or mark it as missing with NaN."
            )


_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def column_name(names: Names, column: int) -> str:
    """A column as a message calls it."""
    return f'column "{names[column]}"' if names else f"column {column}"


def columns_named(names: Names, chosen: np.ndarray) -> str:
    """The columns at these positions, as a note calls them."""
    return f"column{'s' * (len(chosen) > 1)} {listed(names[at] if names else at for at in chosen)}"


def as_rows(data: Data, names: Names = None, width: int | None = None) -> Rows:
    """`data` as rows with the expected columns, which a table supplies by name.

    One-dimensional data is one feature, or one row if several features are expected.
    """
    if type(data) is np.ndarray and data.ndim == 2 and data.dtype.kind in "fiub":
        rows = Rows(data.shape, data)
    elif isinstance(data, Rows):
        rows = data
    elif hasattr(data, "columns"):
        rows = _from_table(data, names)
    elif hasattr(data, "tocsr"):
        matrix = data.tocsr()
        rows = Rows(matrix.shape, read=lambda start, stop: matrix[start:stop].toarray())
    else:
        rows = _from_array(data, names, width)
    if width is not None and rows.width != width:
        raise InputError(
            f"X has {rows.width} features, but quadric is expecting {width} features as input."
        )
    if rows.width == 0:
        raise InputError(
            f"X has 0 feature(s) (shape=({rows.length}, 0)) while a minimum of 1 is required."
        )
    return rows


def positions(wanted: Sequence[str], present: Sequence[str]) -> list[int]:
    """Where each wanted column stands among those present."""
    where = {name: position for position, name in enumerate(present)}
    for name in wanted:
        if name not in where:
            spare = [each for each in present if each not in wanted] or present
            raise InputError(f'There is no column "{name}". {suggestion(name, spare)}')
    return [where[name] for name in wanted]


def _from_array(data: Data, names: Names, width: int | None) -> Rows:
    device = device_of(data)
    if isinstance(data, dict):
        return _from_record(data, names)
    if hasattr(data, "iloc") and names and names[0] in data.index:  # one row of a data frame
        return _from_record(data.to_dict(), names)
    array = _numbers(data, "X") if device is HOST else untracked(data)
    if array.ndim > 2:
        raise InputError(f"X must be rows × features, but its shape is {tuple(array.shape)}.")
    if array.ndim < 2:
        size = array.shape[0] if array.ndim else 1
        one_row = size and (width or 1) > 1
        array = device.xp.reshape(array, (1, size) if one_row else (size, width or 1))
    return Rows(tuple(array.shape), array, device=device)


def _from_record(record: dict[Any, Any], names: Names) -> Rows:
    keys = tuple(str(key) for key in record)
    columns = [np.atleast_1d(_numbers(cells, f'Column "{key}"')) for key, cells in record.items()]
    array = np.column_stack([columns[at] for at in positions(names or keys, keys)])
    return Rows(array.shape, array, names=names or keys)


def _from_table(table: Any, wanted: Names) -> Rows:
    is_pandas = hasattr(table, "iloc")
    header = table.columns.tolist() if is_pandas else getattr(table, "column_names", table.columns)
    names: Names = tuple(header)
    if names != wanted:
        names = tuple(map(str, header)) if any(isinstance(n, str) for n in header) else None
        if names and len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise InputError(f'Two columns are named "{twice}". Rename or drop one.')
        if names and wanted and names != wanted:
            order = positions(wanted, names)
            table = table.iloc[:, order] if is_pandas else table.select(list(wanted))
            names = wanted
    if is_pandas and table.size <= _SMALL_CELLS:
        array = table.to_numpy()
        if array.dtype.kind in "fiub":
            return Rows(array.shape, array, names=names)
    plain = is_pandas and all(
        isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in table.dtypes
    )

    def read(start: int, stop: int) -> np.ndarray:
        part = table.iloc[start:stop] if is_pandas else table.slice(start, stop - start)
        if plain:
            return part.to_numpy()
        block = np.empty((stop - start, table.shape[1]), order="F")
        columns = (cells for _, cells in part.items()) if is_pandas else part.columns
        for at, cells in enumerate(part.get_columns() if hasattr(part, "lazy") else columns):
            block[:, at] = _numbers(cells, column_name(names, at).replace("c", "C", 1))
        return block

    return Rows(table.shape, read=read, names=names)


def _numbers(data: Data, what: str) -> np.ndarray:
    """An array of real numbers, with NaN for each kind of missing value."""
    if isinstance(data, np.ma.MaskedArray):
        return np.ma.filled(data.astype(np.float64), np.nan)
    try:
        array = np.asarray(data)
        if array.dtype.kind in "OUS":
            if hasattr(data, "isna"):
                array = np.where(np.asarray(data.isna()), np.nan, array)
            array = array.astype(np.float64)
    except ValueError as error:
        raise InputError(f"{what} is not a table of numbers: {error}.") from None
    if array.dtype.kind == "c":
        raise InputError(f"Complex data not supported: {what} must hold real numbers.")
    if array.dtype.kind not in "fiub":
        raise InputError(f"{what} holds {array.dtype}, not numbers. Convert it or leave it out.")
    return array


def as_weights(weights: Data, rows: Rows) -> np.ndarray | None:
    """One finite, non-negative float64 weight per row, or None for no weights."""
    if weights is None:
        return None
    length = rows.length
    array = to_host(weights) if device_of(weights) is not HOST else _numbers(weights, "Weights")
    array = np.full(length, array, np.float64) if array.ndim == 0 else np.asarray(array, np.float64)
    if array.shape != (length,):
        raise InputError(f"There are {length} rows, but the weights have shape {array.shape}.")
    if length and not (array.min() >= 0 and array.max() < np.inf):
        row = np.flatnonzero(~((array >= 0) & (array < np.inf)))[0]
        raise InputError(
            f"Row {rows.first + row} has weight {array[row]}. Weights are finite and not negative."
        )
    return array
