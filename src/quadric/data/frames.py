"""pandas, polars and Arrow tables, and records, seen alike as named columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from quadric.data.device import complex_refused, to_host
from quadric.data.labels import encode
from quadric.data.levels import identifiers, level_of
from quadric.errors import InputError, suggestion


class Frame(NamedTuple):
    """A library's `table`, or a list of columns. `names` is None if no heading is text."""

    table: Any
    shape: tuple[int, int]
    names: tuple[str, ...] | None

    def columns(self) -> list[Any]:
        """Each column, as its library keeps it. A column of lists is refused."""
        columns = self._columns()
        for at, cells in enumerate(columns):
            if _holds_lists(cells):
                name = f'"{self.names[at]}"' if self.names else at
                raise InputError(
                    f"Column {name} holds lists. Give each of their items a column, or pass the "
                    "lists alone as X, with np.stack."
                )
        return columns

    def _columns(self) -> list[Any]:
        table = self.table
        if hasattr(table, "iloc"):
            return [cells for _, cells in table.items()]
        if isinstance(table, list):
            return table
        return table.get_columns() if hasattr(table, "lazy") else table.columns

    def matched(self, wanted: tuple[str, ...] | None) -> Frame:
        """The `wanted` columns, if both sides have names."""
        if not (self.names and wanted) or self.names == wanted:
            return self
        order, table = positions(wanted, self.names), self.table
        if hasattr(table, "iloc"):
            table = table.iloc[:, order]
        else:
            table = [table[at] for at in order] if isinstance(table, list) else table.select(wanted)
        return Frame(table, (self.shape[0], len(order)), wanted)

    def is_one_array(self) -> bool:
        """Whether a pandas table's cells are one array, which it hands over without a copy."""
        head = self.table.iloc[:1]
        return np.may_share_memory(head.to_numpy(), head.to_numpy())

    def is_plain(self) -> bool:
        """Whether pandas holds nothing but NumPy's numbers, which it hands over in blocks."""
        kinds = set(self.table.dtypes.tolist()) if hasattr(self.table, "iloc") else {None}
        return all(isinstance(kind, np.dtype) and kind.kind in "fiu" for kind in kinds)


def as_frame(data: Any, names: tuple[str, ...] | None = None, always: bool = False) -> Frame | None:
    """`data` if it has columns of its own; any other array only if that is `always` wanted."""
    if hasattr(data, "columns"):
        header = (
            data.columns.tolist()
            if hasattr(data, "iloc")
            else getattr(data, "column_names", data.columns)
        )
        return Frame(data, data.shape, names if tuple(header) == names else _as_names(header))
    if hasattr(data, "tocsr"):  # a sparse matrix, which may be a mapping too
        return as_frame(data.toarray(), always=True) if always else None
    if isinstance(data, Mapping) or (hasattr(data, "iloc") and names and names[0] in data.index):
        columns = [np.array(cells, object, ndmin=1) for _, cells in data.items()]
        return _of_columns(columns, [str(key) for key, _ in data.items()])
    if isinstance(data, list | tuple) and data and _is_record(data[0]):
        return _of_records(data)
    if not always:
        return None
    array = np.array(data, object) if isinstance(data, list | tuple) else to_host(data)
    if isinstance(data, np.ma.MaskedArray):
        array = array.astype(object)
        array[np.ma.getmaskarray(data)] = None
    return _of_columns(list(np.atleast_2d(array).T), [])


def positions(wanted: Sequence[str], present: Sequence[str]) -> list[int]:
    """Where each wanted column stands among those present."""
    where = {name: position for position, name in enumerate(present)}
    for name in wanted:
        if name not in where:
            asked = set(wanted)
            spare = [each for each in present if each not in asked] or present
            raise InputError(f'There is no column "{name}". {suggestion(name, spare)}')
    return [where[name] for name in wanted]


def as_numbers(data: Any, what: str) -> np.ndarray:
    """An array of real numbers, with NaN for each kind of missing value."""
    if isinstance(data, np.ma.MaskedArray):
        return np.ma.filled(data.astype(np.float64), np.nan)
    try:
        array = to_host(data)
        if array.dtype.kind in "OUS":
            if hasattr(data, "isna"):
                array = np.where(np.asarray(data.isna()), np.nan, array)
            array = array.astype(np.float64)
    except ValueError as error:
        raise InputError(f"{what} is not a table of numbers: {str(error).rstrip('.')}.") from None
    if array.dtype.kind == "c":
        raise complex_refused(what)
    if array.dtype.kind not in "fiub":
        raise InputError(f"{what} holds {array.dtype}, not numbers. Convert it or leave it out.")
    return array


class CodedLevels(NamedTuple):
    """A column whose cells stand as `identifiers[codes]`, which is NaN for a gap."""

    levels: tuple[str, ...]
    identifiers: np.ndarray
    codes: np.ndarray


def as_levels(cells: Any) -> CodedLevels:
    """A column of any type as a category. Empty text is a gap."""
    distinct, codes = encode(cells)
    levels = [level_of(value) for value in distinct]
    numbers = np.where([bool(level) for level in levels], identifiers(levels), np.nan)
    return CodedLevels(
        tuple(dict.fromkeys(filter(None, levels))), np.append(numbers, np.nan), codes
    )


def _holds_lists(cells: Any) -> bool:
    """Judged by the first cell, which polars gives as a series and Arrow as a scalar."""
    first: Any = getattr(cells, "iloc", cells)[0] if len(cells) else 0
    first = first.as_py() if hasattr(first, "as_py") else first
    return isinstance(first, list) or bool(getattr(first, "shape", ()))


def _is_record(row: Any) -> bool:
    return isinstance(row, Mapping) or (hasattr(row, "iloc") and _as_names(row.index) is not None)


def _of_records(records: Sequence[Any]) -> Frame:
    """Rows that name their cells. A name that only some of them have is a gap in the others."""
    for at, record in enumerate(records):
        if not _is_record(record):
            raise InputError(f"Row 0 names its columns, but row {at} does not. Name all or none.")
    keys = list({key: None for record in records for key, _ in record.items()})
    columns = [
        np.fromiter((each.get(key) for each in records), object, len(records)) for key in keys
    ]
    return _of_columns(columns, [str(key) for key in keys])


def _of_columns(columns: list[np.ndarray], header: list[str]) -> Frame:
    if len(lengths := {len(cells) for cells in columns}) > 1:
        raise InputError(f"The columns differ in length: from {min(lengths)} to {max(lengths)}.")
    return Frame(columns, (max(lengths, default=0), len(columns)), _as_names(header))


def _as_names(header: Sequence[object]) -> tuple[str, ...] | None:
    if not any(isinstance(name, str) for name in header):
        return None
    names = tuple(map(str, header))
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f'Two columns are named "{twice}". Rename or drop one.')
    return names
