"""Anything that holds rows of numbers, seen one block at a time and never copied whole."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, TypeAlias

import numpy as np

from quadric.data.device import (
    HOST,
    Array,
    Device,
    device_of,
    has_numpy_type,
    real_numbers,
    to_host,
)
from quadric.data.frames import Frame, as_frame, as_levels, as_numbers
from quadric.data.levels import Levels
from quadric.errors import InputError, listed

Data: TypeAlias = Any
"""An array, memory map, nested list, sparse matrix, tensor, or a pandas, polars or Arrow table."""

Names: TypeAlias = tuple[str, ...] | None

_SMALL_CELLS = 1 << 16


class Rows:
    """Rows × features. `block(start, stop)` is a float32 or float64 array in any memory order.

    `first` is the position of the first of them in their table or partition, for messages. The
    columns that have `levels` are categories, whose cells hold the levels' identifiers.
    """

    __slots__ = ("array", "device", "first", "length", "levels", "names", "read", "width")

    def __init__(
        self,
        shape: tuple[int, ...],
        array: Array = None,
        read: Callable[[int, int], Array] | None = None,
        names: Names = None,
        device: Device = HOST,
        first: int = 0,
        levels: Levels | None = None,
    ) -> None:
        (self.length, self.width), self.first, self.levels = shape, first, levels or {}
        self.array, self.read, self.names, self.device = array, read, names, device

    def block(self, start: int, stop: int) -> Array:
        """Rows `start` to `stop`: a view where the source allows it."""
        stop = min(stop, self.length)
        block = self.read(start, stop) if self.read else self.array[start:stop, :]
        if self.device is not HOST or (block.dtype in _FLOATS and block.flags.aligned):
            return block
        return block.astype(np.float64)

    def lie_in_rows(self) -> bool:
        """Whether these are a row-major array of floats, whose blocks need no copy."""
        if not isinstance(array := self.array, np.ndarray):
            return False
        return array.dtype in _FLOATS and array.flags.c_contiguous and array.flags.aligned

    def direct(self) -> "Rows":
        """These rows, as NumPy's if another library keeps them in host memory: that is faster."""
        if self.device is HOST or self.device.remote:
            return self
        shape = self.length, self.width
        if has_numpy_type(self.array, self.device.xp):
            return Rows(shape, to_host(self.array))
        return Rows(shape, read=self.on_host)  # NumPy lacks some types, such as bfloat16

    def on_host(self, start: int, stop: int) -> np.ndarray:
        """A block as float64 in host memory."""
        return to_host(self.block(start, stop)).astype(np.float64, copy=False)

    def host_blocks(self, cells: int = 1 << 19) -> Iterator[tuple[slice, np.ndarray]]:
        """All rows, as `on_host` blocks of about that many cells, each with its place."""
        step = max(1, cells // self.width)
        for start in range(0, self.length, step):
            block = self.on_host(start, start + step)
            yield slice(start, start + len(block)), block

    def take(self, index: np.ndarray) -> np.ndarray:
        """The rows at these positions, as a new float64 array in host memory."""
        if self.device is not HOST:
            return self.device.take(self.array, index)
        if self.read is None:
            # `take` is the faster, but would first copy an array that is not row-major.
            chosen = self.array.take(index, 0) if self.lie_in_rows() else self.array[index]
            return np.ascontiguousarray(chosen, np.float64)
        taken, order = np.empty((len(index), self.width)), np.argsort(index)
        index, step = index[order], max(1, (1 << 20) // self.width)
        for start in np.flatnonzero(np.bincount(index // step)) * step:
            first, last = np.searchsorted(index, (start, start + step))
            wanted = index[first:last]
            taken[order[first:last]] = self.block(wanted[0], wanted[-1] + 1)[wanted - wanted[0]]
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


def as_rows(
    data: Data, names: Names = None, width: int | None = None, categories: Collection[int] = ()
) -> Rows:
    """`data` as rows with the expected columns, which a table supplies by name.

    One-dimensional data is one feature, or one row if several features are expected.
    """
    if type(data) is np.ndarray and data.ndim == 2 and data.dtype.kind in "fiub" and not categories:
        rows = Rows(data.shape, data)
    elif isinstance(data, Rows):
        rows = data
    elif (frame := as_frame(data, names, bool(categories))) is not None:
        rows = _from_frame(frame.matched(names), categories)
    elif hasattr(data, "tocsr"):
        matrix = data.tocsr()
        rows = Rows(matrix.shape, read=lambda start, stop: matrix[start:stop].toarray())
    else:
        rows = _from_array(data, width)
    if width is not None and rows.width != width:
        raise InputError(
            f"X has {rows.width} features, but quadric is expecting {width} features as input."
        )
    if rows.width == 0:
        raise InputError(
            f"X has 0 feature(s) (shape=({rows.length}, 0)) while a minimum of 1 is required."
        )
    return rows


def _from_array(data: Data, width: int | None) -> Rows:
    device = device_of(data)
    array = as_numbers(data, "X") if device is HOST else real_numbers(data, device, "X")
    if array.ndim > 2:
        raise InputError(f"X must be rows × features, but its shape is {tuple(array.shape)}.")
    if array.ndim < 2:
        size = array.shape[0] if array.ndim else 1
        one_row = size and (width or 1) > 1
        array = device.xp.reshape(array, (1, size) if one_row else (size, width or 1))
    return Rows(tuple(array.shape), array, device=device)


def _from_frame(frame: Frame, categories: Collection[int]) -> Rows:
    (length, width), table = frame.shape, frame.table
    # Each block costs a call for every column, so a wide table is read once.
    whole = length * width <= _SMALL_CELLS or length < width
    if not categories and hasattr(table, "iloc"):
        if (whole or frame.is_one_array()) and (array := table.to_numpy()).dtype.kind in "fiub":
            return Rows(frame.shape, array, names=frame.names)
        if frame.is_plain():
            return Rows(
                frame.shape,
                read=lambda *span: table.iloc[slice(*span)].to_numpy(),
                names=frame.names,
            )
    columns = frame.columns()
    coded = {at: as_levels(columns[at]) for at in categories if at < len(columns)}

    def read(start: int, stop: int) -> np.ndarray:
        block = np.empty((stop - start, len(columns)), order="F")
        for at, cells in enumerate(columns):
            if at in coded:
                coded[at].identifiers.take(
                    coded[at].codes[start:stop], out=block[:, at], mode="wrap"
                )
            else:
                name = column_name(frame.names, at).replace("c", "C", 1)
                block[:, at] = as_numbers(getattr(cells, "iloc", cells)[start:stop], name)
        return block

    levels = {at: each.levels for at, each in coded.items()}
    if whole:
        return Rows(frame.shape, read(0, frame.shape[0]), names=frame.names, levels=levels)
    return Rows(frame.shape, read=read, names=frame.names, levels=levels)


def as_weights(weights: Data, rows: Rows) -> np.ndarray | None:
    """One finite, non-negative float64 weight per row, or None for no weights."""
    if weights is None:
        return None
    length = rows.length
    array = as_numbers(weights, "Weights")
    array = np.full(length, array, np.float64) if array.ndim == 0 else np.asarray(array, np.float64)
    if array.shape != (length,):
        raise InputError(f"There are {length} rows, but the weights have shape {array.shape}.")
    if length and not (array.min() >= 0 and array.max() < np.inf):
        row = np.flatnonzero(~((array >= 0) & (array < np.inf)))[0]
        raise InputError(
            f"Row {rows.first + row} has weight {array[row]}. Weights are finite and not negative."
        )
    return array
