"""How often each class has each level of each category."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import compress

import numpy as np

from quadric.data.batch import Batch
from quadric.data.labels import locate, union
from quadric.data.levels import Category
from quadric.data.rows import column_name
from quadric.data.schema import Schema
from quadric.errors import InputError
from quadric.limits import check_levels


@dataclass(frozen=True, eq=False)
class LevelCounts:
    """For each of a schema's categories, by position, a table of weights: `labels` × levels."""

    labels: np.ndarray
    tables: dict[int, np.ndarray]

    @classmethod
    def of(cls, batch: Batch, schema: Schema) -> LevelCounts:
        """The counts of a batch. Gaps, and levels that the schema lacks, are not counted."""
        classes = max(len(batch.labels), 1)
        for at, category in schema.categories.items():
            check_levels(column_name(schema.names, at), len(category.levels), classes)
        tables = {
            at: np.zeros((len(c.levels) + 1) * classes) for at, c in schema.categories.items()
        }
        for part, block in batch.rows.host_blocks() if tables else ():
            weights = None if batch.weights is None else batch.weights[part]
            for at, table in tables.items():
                cells = schema.categories[at].codes(block[:, at]) * classes + batch.codes[part]
                table += np.bincount(cells, weights, len(table))
        kept = len(batch.labels)
        return cls(
            batch.labels, {at: t.reshape(-1, classes)[:-1, :kept].T for at, t in tables.items()}
        )

    def over(self, labels: np.ndarray) -> LevelCounts:
        """The counts of these classes."""
        where = locate(labels, self.labels)
        return LevelCounts(labels, {at: _taken(t, where, 0) for at, t in self.tables.items()})

    def recoded(self, old: Schema, new: Schema) -> LevelCounts:
        """The counts of the new schema's levels."""
        tables = {}
        for at, category in new.categories.items():
            check_levels(column_name(new.names, at), len(category.levels), max(len(self.labels), 1))
            tables[at] = _taken(self.tables[at], old.categories[at].codes(category.identifiers), 1)
        return LevelCounts(self.labels, tables)

    def occurring(self, schema: Schema) -> dict[int, Category]:
        """The schema's categories with only the levels that have any weight."""
        return {
            at: Category(tuple(compress(each.levels, self.tables[at].sum(axis=0))), each.counted)
            for at, each in schema.categories.items()
        }

    def faded(self, factor: float) -> LevelCounts:
        """The counts with every row's weight multiplied by `factor`."""
        return LevelCounts(self.labels, {at: table * factor for at, table in self.tables.items()})

    def __add__(self, other: LevelCounts) -> LevelCounts:
        if not self.tables:
            return self
        labels = union(self.labels, other.labels)[0]
        ours, theirs = self.over(labels).tables, other.over(labels).tables
        return LevelCounts(labels, {at: table + theirs[at] for at, table in ours.items()})

    def __sub__(self, other: LevelCounts) -> LevelCounts:
        tables = {}
        for at, removed in other.over(self.labels).tables.items():
            rest, rounding = self.tables[at] - removed, 1e-12 * self.tables[at]
            if (rest < -rounding).any():
                raise InputError(
                    "Cannot remove these rows: their levels are not among those added."
                )
            tables[at] = rest * (rest > rounding)
        return LevelCounts(self.labels, tables)


NO_COUNTS = LevelCounts(np.empty(0), {})


def _taken(table: np.ndarray, where: np.ndarray, axis: int) -> np.ndarray:
    """Lines of a table, with zeros for position −1 or the one past the last."""
    zeros = np.zeros((1, table.shape[1]) if axis == 0 else (len(table), 1))
    return np.concatenate([table, zeros], axis=axis).take(where, axis=axis)
