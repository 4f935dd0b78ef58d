"""What a type needs to be saved: it writes its own record, with field names spelled out.

A record is a dict of plain values, arrays and other records. Files and pickles both hold records,
so renaming code breaks neither. docs/model-file.md lists the fields.
"""

from abc import ABC, abstractmethod
from importlib import import_module
from typing import Any, Self, TypeAlias

import numpy as np

VERSION = 2

Record: TypeAlias = dict[str, Any]


class Saved(ABC):
    """Something that a model file can hold. Its record has a "type" that `storage` knows."""

    @abstractmethod
    def saved(self) -> Record:
        """The record, which holds no rows."""

    @classmethod
    @abstractmethod
    def restored(cls, record: Record) -> Self:
        """The inverse of `saved`. A record whose parts do not fit together is a `ValueError`."""

    def __reduce__(self) -> tuple[Any, ...]:
        return unpickled, (self.saved(), VERSION)


def unpickled(record: Record, version: int) -> Any:
    """Pickles call this by name, so it must stay here."""
    return import_module("quadric.storage.records").restored(record, version)


def require(holds: object, field: str) -> None:
    """Refuse a record on account of that field."""
    if not holds:
        raise ValueError(f'its "{field}" does not fit the rest')


def positions(record: Record, field: str, size: int) -> np.ndarray:
    """A field that must be an array of positions among so many things."""
    array = np.asarray(record[field])
    require(array.dtype.kind == "i" and ((array >= 0) & (array < size)).all(), field)
    return array


def numbers(record: Record, field: str, shape: tuple[int, ...], least: float = -np.inf) -> Any:
    """A field that must be finite numbers of that shape, none below `least`."""
    array = np.asarray(record[field])
    require(array.dtype.kind in "fi" and array.shape == shape, field)
    require(np.isfinite(array).all() and (array >= least).all(), field)
    return array.astype(np.float64, copy=False) if shape else float(array)
