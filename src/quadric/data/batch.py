"""A batch of labelled, weighted rows: the unit that arrays, files and clusters all deliver."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from quadric.data.frames import as_levels
from quadric.data.labels import encode, in_order, locate
from quadric.data.rows import Data, Rows, as_rows, as_weights, column_name
from quadric.errors import InputError

NO_LABELS = np.zeros(1, np.int64)
"""The one class of rows that have no classes."""


@dataclass(frozen=True, eq=False)
class Batch:
    """Rows of classes `labels[codes]`. A row without a label has weight 0.

    `presence` is what forgetting has left of each row, and is already part of `weights`.
    Rows that have the same number in `groups` are held out together; NaN is in no group.
    """

    rows: Rows
    labels: np.ndarray
    codes: np.ndarray
    weights: np.ndarray | None = None
    unlabelled: int = 0
    presence: np.ndarray | None = None
    groups: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        X: Data,
        y: Data = None,
        weights: Data = None,
        groups: Data = None,
    ) -> Batch:
        """Check and line up the caller's rows, labels (None for one class), weights and groups."""
        if groups is not None:
            return cls.of(X, y, weights)._grouped(groups)
        rows = as_rows(X).direct()
        if y is None:
            codes = np.ndarray(rows.length, np.int8, bytes(1), strides=(0,))
            return cls(rows, NO_LABELS, codes, as_weights(weights, rows))
        return cls._checked(rows, *encode(y), weights)

    @classmethod
    def coded(cls, X: Data, labels: np.ndarray, codes: np.ndarray, weights: Data = None) -> Batch:
        """A batch whose labels are already `codes` (−1 for none) into `labels`, in any order."""
        return cls._checked(as_rows(X), *in_order(labels, codes), weights)

    @classmethod
    def _checked(cls, rows: Rows, labels: np.ndarray, codes: np.ndarray, weights: Data) -> Batch:
        if len(codes) != rows.length:
            raise InputError(f"X has {rows.length} rows, but y has {len(codes)} labels.")
        weights = as_weights(weights, rows)
        if not len(codes) or codes.min() >= 0:
            return cls(rows, labels, codes, weights)
        labelled = codes >= 0
        weights = labelled * (1.0 if weights is None else weights)
        return cls(rows, labels, np.maximum(codes, 0), weights, len(codes) - int(labelled.sum()))

    def _grouped(self, groups: Data) -> Batch:
        coded = as_levels(groups)
        if len(coded.codes) != self.rows.length:
            raise InputError(f"X has {self.rows.length} rows, but groups has {len(coded.codes)}.")
        return replace(self, groups=coded.identifiers[coded.codes])

    @property
    def steps(self) -> int:
        """The number of rows that count, each of which ages those before it."""
        return self.rows.length if self.weights is None else int(np.count_nonzero(self.weights))

    def fold(self, function: Callable[[Batch], Any]) -> Any:
        """The batch is a `Source` of one batch."""
        return function(self)

    def row_weights(self, part: slice | np.ndarray = slice(None)) -> np.ndarray:
        """The weights of some rows, as an array even if all are 1."""
        return np.ones(len(self.codes[part])) if self.weights is None else self.weights[part]

    def aged(self, forgetting: float) -> Batch:
        """The batch with each weight multiplied by `forgetting` for every later row."""
        if forgetting == 1:
            return self
        weights = self.row_weights()
        presence = forgetting ** (self.steps - np.cumsum(weights > 0))
        return replace(self, weights=weights * presence, presence=presence)

    def incomplete(self) -> np.ndarray:
        """Which of the rows that count have gaps. An infinite value is an error."""
        found = np.empty(self.rows.length, bool)
        for part, block in self.rows.host_blocks():
            self.rows.refuse_infinity(block, part.start)
            found[part] = np.isnan(block @ np.zeros(self.rows.width))
        return found if self.weights is None else found & (self.weights > 0)

    def refuse_gaps(self, remedy: str) -> NoReturn:
        """Raise the error for the first gap, which ends with `remedy`."""
        row = int(self.incomplete().argmax())
        column = int(np.isnan(self.rows.on_host(row, row + 1)).argmax())
        place = f"Row {self.rows.first + row}, {column_name(self.rows.names, column)}"
        raise InputError(f"{place} is missing (NaN). {remedy}")

    def without(self, dropped: np.ndarray) -> Batch:
        """The batch with weight 0 for the rows where `dropped` is true."""
        return replace(self, weights=self.row_weights() * ~dropped)

    def among(self, labels: np.ndarray) -> Batch:
        """The batch coded by these classes. Rows of any other get weight 0."""
        codes = locate(self.labels, labels)[self.codes]
        weights = self.weights if codes.min(initial=0) >= 0 else self.row_weights() * (codes >= 0)
        codes = np.maximum(codes, 0).astype(np.int16 if len(labels) < 2**15 else np.int32)
        return replace(self, labels=labels, codes=codes, weights=weights)

    def taken(self, index: np.ndarray) -> Batch:
        """A copy of the rows at these ascending positions."""
        array = self.rows.take(index)
        return Batch(
            Rows(array.shape, array, names=self.rows.names, levels=self.rows.levels),
            self.labels,
            self.codes[index],
            None if self.weights is None else self.weights[index],
            presence=None if self.presence is None else self.presence[index],
            groups=None if self.groups is None else self.groups[index],
        )


def check_forgetting(forgetting: float | None) -> float:
    """The factor by which each new row fades the earlier ones: 1 for None."""
    if forgetting is None:
        return 1.0
    if not isinstance(forgetting, int | float | np.number) or not 0 < forgetting <= 1:
        raise InputError(f"forgetting must be above 0 and at most 1, not {forgetting!r}.")
    return float(forgetting)


def merged_forgetting(ours: float | None, theirs: float | None) -> float | None:
    """The forgetting of a merge: the first side's. Two different factors are refused."""
    factors = sorted({check_forgetting(ours), check_forgetting(theirs)} - {1.0})
    if len(factors) > 1:
        raise InputError(
            f"Cannot merge with different forgetting: {factors[0]:g} and {factors[1]:g}. "
            "Set one side's forgetting to the other's first."
        )
    return ours
