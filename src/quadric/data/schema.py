"""The columns that a model was fitted on."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from quadric.data.rows import Data, Names, Rows, as_rows, positions
from quadric.errors import InputError, listed
from quadric.saved import Record, require


@dataclass(frozen=True)
class Schema:
    """Turns any table into rows of these columns.

    Attributes:
        names: Known if the rows came as a table. Later tables are matched by them.
        target: The name of the column that held the labels.
    """

    width: int
    names: Names = None
    target: str | None = None

    @classmethod
    def of(cls, rows: Rows) -> Schema:
        """The columns of some rows."""
        return cls(rows.width, rows.names)

    def rows(self, X: Data) -> Rows:
        """`X` as rows of these columns."""
        return as_rows(X, self.names, self.width)

    @property
    def shown_names(self) -> tuple[str, ...]:
        """The names, or else x0, x1 and so on."""
        return self.names or tuple(f"x{at}" for at in range(self.width))

    def position(self, column: str | int) -> int:
        """The position of a column that is given by name or by position."""
        if isinstance(column, str):
            return positions([column], self.shown_names)[0]
        if not (isinstance(column, int | np.integer) and 0 <= column < self.width):
            raise InputError(f"A feature is a name, or from 0 to {self.width - 1}; not {column!r}.")
        return int(column)

    def positions_in(self, other: Schema) -> list[int]:
        """Where these columns stand in a schema that is to be merged with this one."""
        ours, theirs = self.names, other.names
        if ours and theirs and (odd := [n for n in ours + theirs if (n in ours) != (n in theirs)]):
            raise InputError(f"Cannot merge: only one of the models has {listed(odd)}.")
        if self.width != other.width:
            raise InputError(f"Cannot merge {self.width} features with {other.width}.")
        return positions(ours, theirs) if ours and theirs else list(range(self.width))

    def __or__(self, other: Schema) -> Schema:
        """The schema of these rows and of later ones."""
        return self if self.target or not other.target else replace(self, target=other.target)

    def named_like(self, other: Schema) -> Schema:
        """This schema, with the other's names if it has none."""
        return replace(self, names=self.names or other.names)

    def saved(self) -> Record:
        """The schema's record."""
        return {"width": self.width, "names": self.names, "target": self.target}

    @classmethod
    def restored(cls, record: Record) -> Schema:
        """The inverse of `saved`."""
        require(isinstance(record["width"], int) and record["width"] > 0, "width")
        require(isinstance(record["target"], str | None), "target")
        return cls(record["width"], restored_names(record, record["width"]), record["target"])


def restored_names(record: Record, width: int | None) -> Names:
    """A record's "names", which are distinct texts, one for each of `width` columns."""
    if (names := record["names"]) is not None:
        require(isinstance(names, tuple) and all(isinstance(name, str) for name in names), "names")
        require(len(set(names)) == len(names) == (width or len(names)), "names")
    return names
