"""The columns that a model was fitted on."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from quadric.data.frames import positions
from quadric.data.levels import Category, Levels, identifiers
from quadric.data.rows import Data, Names, Rows, as_rows, column_name
from quadric.errors import InputError, listed
from quadric.lazy import cached
from quadric.saved import Record, require


@dataclass(frozen=True)
class Schema:
    """Turns any table into rows of these columns.

    Attributes:
        names: Known if the rows came as a table. Later tables are matched by them.
        categories: The columns that are not numbers, by position.
        target, group: The names of the columns that held the labels and the groups.
        candidates: If the columns were selected for separating these rows, from how many.
    """

    width: int
    names: Names = None
    categories: dict[int, Category] = field(default_factory=dict)
    target: str | None = None
    group: str | None = None
    candidates: int = 0

    @classmethod
    def of(cls, rows: Rows) -> Schema:
        """The columns of some rows."""
        categories = {at: Category.of(levels) for at, levels in sorted(rows.levels.items())}
        return cls(rows.width, rows.names, categories)

    def rows(self, X: Data) -> Rows:
        """`X` as rows of these columns."""
        return as_rows(X, self.names, self.width, self.categories)

    @property
    def levels(self) -> Levels:
        """Each category's levels."""
        return {at: category.levels for at, category in self.categories.items()}

    def notes_on(self, rows: Rows) -> list[str]:
        """A note for each category in which rows that are to be scored have unseen levels."""
        notes = []
        for at, levels in rows.levels.items():
            category = self.categories[at]
            unseen = np.flatnonzero(category.codes(identifiers(levels)) == len(category.levels))
            if len(unseen):
                notes.append(
                    f"Levels of {column_name(self.names, at)} that the model never saw count as "
                    f"gaps: {listed(levels[each] for each in unseen)}."
                )
        return notes

    @property
    def selected(self) -> bool:
        """Whether other columns were passed over for separating the rows less well."""
        return self.candidates > self.width

    @cached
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
        if ours and theirs and (lone := {*ours} ^ {*theirs}):
            odd = [name for name in ours + theirs if name in lone]
            raise InputError(f"Cannot merge: only one of the models has {listed(odd)}.")
        if self.width != other.width:
            raise InputError(f"Cannot merge {self.width} features with {other.width}.")
        order = positions(ours, theirs) if ours and theirs else list(range(self.width))
        for at, there in enumerate(order):
            if (at in self.categories) != (there in other.categories):
                raise InputError(
                    f"Cannot merge: {column_name(ours or theirs, at)} is a category in one model "
                    "and numbers in the other. Fit both with it named as categorical."
                )
        return order

    def of_columns(self, order: list[int]) -> Schema:
        """The schema with its columns in another order."""
        categories = {
            at: self.categories[was] for at, was in enumerate(order) if was in self.categories
        }
        names = self.names and tuple(self.names[was] for was in order)
        return replace(self, names=names, categories=categories)

    def __or__(self, other: Schema) -> Schema:
        """The schema of these rows and of later ones."""
        categories = {at: each | other.categories[at] for at, each in self.categories.items()}
        target, group = self.target or other.target, self.group or other.group
        candidates = max(self.candidates, other.candidates)
        return Schema(self.width, self.names, categories, target, group, candidates)

    def saved(self) -> Record:
        """The schema's record."""
        categories = [
            {"column": at, "levels": each.levels, "counted": each.counted}
            for at, each in self.categories.items()
        ]
        roles = {"target": self.target, "group": self.group, "candidates": self.candidates}
        return {"width": self.width, "names": self.names, "categories": categories} | roles

    @classmethod
    def restored(cls, record: Record) -> Schema:
        """The inverse of `saved`."""
        width, target, group = record["width"], record["target"], record["group"]
        require(isinstance(width, int) and width > 0, "width")
        require(isinstance(target, str | None) and isinstance(group, str | None), "target")
        categories = {
            each["column"]: Category.of(each["levels"], bool(each["counted"]))
            for each in record["categories"]
        }
        require(all(isinstance(at, int) and 0 <= at < width for at in categories), "categories")
        require(isinstance(candidates := record.get("candidates", 0), int), "candidates")
        return cls(width, restored_names(record, width), categories, target, group, candidates)


def restored_names(record: Record, width: int | None) -> Names:
    """A record's "names", which are distinct texts, one for each of `width` columns."""
    if (names := record["names"]) is not None:
        require(isinstance(names, tuple) and all(isinstance(name, str) for name in names), "names")
        require(len(set(names)) == len(names) == (width or len(names)), "names")
    return names
