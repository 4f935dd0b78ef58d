"""From a schema's columns to the features of the Gaussian models: R's model matrix."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from quadric.data.batch import Batch
from quadric.data.levels import Category, identifiers
from quadric.data.rows import Names, Rows
from quadric.data.schema import Schema
from quadric.lazy import cached

MOST_INDICATORS = 64
"""A category of more levels than this is counted by class instead of getting indicators."""

_SMALL_CELLS = 1 << 16


@dataclass(frozen=True, eq=False)
class Encoding:
    """A column of numbers is a feature, and a category that is not counted has one for each level.

    With `contrasts` its first level has none. A gap or an unseen level is NaN in all of them.
    If that leaves no feature at all, one that is always 0 stands in.
    """

    schema: Schema
    contrasts: bool = False

    @cached
    def features(self) -> list[tuple[int, str | None]]:
        """Each feature's column (−1 for the stand-in), and its level if it is an indicator."""
        found: list[tuple[int, str | None]] = []
        for at in range(self.schema.width):
            if (category := self.schema.categories.get(at)) is None:
                found.append((at, None))
            elif not category.counted:
                found += [(at, level) for level in category.levels[self.contrasts :]]
        return found or [(-1, None)]

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.features) if self.schema.categories else self.schema.width

    @cached
    def names(self) -> Names:
        """The features' names, such as "island=Dream"; None for numbers without names."""
        if not self.schema.categories:
            return self.schema.names
        columns = (*self.schema.shown_names, "(constant)")
        return tuple(columns[at] + (f"={level}" if level else "") for at, level in self.features)

    @property
    def shown_names(self) -> tuple[str, ...]:
        """The names, or else x0, x1 and so on."""
        return self.names or self.schema.shown_names

    @cached
    def columns(self) -> np.ndarray:
        """The column that each feature comes from."""
        if not self.schema.categories:
            return np.arange(self.width)
        return np.array([at for at, _ in self.features])

    @cached
    def counted(self) -> dict[int, Category]:
        """The categories that have no indicators."""
        return {at: each for at, each in self.schema.categories.items() if each.counted}

    def positions_of(self, other: Encoding, order: list[int] | None = None) -> np.ndarray:
        """Where the other's features stand here, or −1. It has these columns in that `order`."""
        here = {key: place for place, key in enumerate(self._keys(None))}
        return np.array([here.get(key, -1) for key in other._keys(order)])

    def rows(self, rows: Rows, with_codes: bool = False) -> Rows:
        """The rows' features; `with_codes`, followed by the `Category.codes` of those counted."""
        if not self.schema.categories:
            return rows

        def read(start: int, stop: int) -> np.ndarray:
            block = rows.on_host(start, stop)
            rows.refuse_infinity(block, start)
            return self.block(block, with_codes)

        shape = rows.length, self.width + with_codes * len(self.counted)
        if shape[0] * shape[1] <= _SMALL_CELLS:
            return Rows(shape, read(0, rows.length), names=self.names, first=rows.first)
        return Rows(shape, read=read, names=self.names, first=rows.first)

    def batch(self, batch: Batch) -> Batch:
        """The batch with features for rows."""
        return replace(batch, rows=self.rows(batch.rows)) if self.schema.categories else batch

    def block(self, block: np.ndarray, with_codes: bool = False) -> np.ndarray:
        """`rows` for an array, (n, columns)."""
        if not self.schema.categories:
            return block
        lines, done = np.empty((self.width + with_codes * len(self.counted), len(block))), 0
        lines[0] = 0
        for at, cells in enumerate(np.ascontiguousarray(block.T)):
            if (category := self.schema.categories.get(at)) is None:
                lines[done], done = cells, done + 1
            elif not category.counted:
                matches = cells == category.identifiers[:, None]
                indicators = lines[done : (done := done + len(matches[self.contrasts :]))]
                indicators[:] = matches[self.contrasts :]
                if not (known := matches.any(axis=0)).all():
                    indicators[:, ~known] = np.nan
        for line, (at, category) in zip(lines[self.width :], self.counted.items(), strict=False):
            line[:] = category.codes(block[:, at])
        return lines.T

    def _keys(self, order: list[int] | None) -> list[tuple[int, float | None]]:
        places = [*(order or range(self.schema.width)), -1]
        return [
            (places[at], None if level is None else identifiers([level])[0])
            for at, level in self.features
        ]
