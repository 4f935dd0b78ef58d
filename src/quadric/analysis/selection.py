"""Choosing columns from a source of rows, and holding out the choice along with the fit."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NoReturn

import numpy as np

from quadric.analysis.stepwise import SEARCHES, Selection, forward
from quadric.analysis.sums_of_squares import SumsOfSquares
from quadric.data.batch import Batch
from quadric.data.device import Array
from quadric.data.rows import Rows
from quadric.data.source import Mapped, Source
from quadric.decide.decider import Decider
from quadric.decide.decisions import Decisions
from quadric.errors import InputError, listed
from quadric.estimation.copies import Observations, distinct
from quadric.families.folds import by_folds, folds_of_rows
from quadric.families.regularised import Linear
from quadric.families.training import Training
from quadric.layout import counted
from quadric.lazy import cached
from quadric.model import Model
from quadric.passes.score import Measure

ALPHA = 0.05
_FOLDS = 10


def select(
    model: Model, size: int | None, direction: str = "forward", alpha: float = ALPHA
) -> Selection:
    """That many of a model's columns, or as many as are significant, and at least one."""
    if not (size is None or (isinstance(size, int | np.integer) and size > 0)):
        raise InputError(f"n_features must be a positive whole number or None, not {size!r}.")
    if direction not in SEARCHES:
        raise InputError(f"direction must be one of {listed(SEARCHES)}, not {direction!r}.")
    if not (isinstance(alpha, float | np.floating) and 0 < alpha < 1):
        raise InputError(f"alpha must lie between 0 and 1, not {alpha!r}.")
    sums = SumsOfSquares(model)
    refusal = f"Cannot select {counted(size or 1, 'column')}"
    if (candidates := len(np.unique(sums.columns))) < (size or 1):
        many = ", apart from categories of too many levels" * bool(sums.encoding.counted)
        raise InputError(f"{refusal}: the table has {candidates:,} whose values vary{many}.")
    selection = SEARCHES[direction](sums, size, alpha)
    if len(selection.columns) < (size or 1):
        raise InputError(
            f"{refusal}: the rows are too few to judge more than "
            f"{len(selection.columns):,} together."
        )
    return selection


def notes_on(model: Model, selection: Selection, alpha: float = ALPHA) -> list[str]:
    """What the user should know about a selection among the model's columns."""
    notes, names = [], model.schema.shown_names
    if many := [names[at] for at in model.encoding.counted]:
        notes.append(f"Not candidates, for having too many levels: {listed(many)}.")
    entries = [step.p_value for step in selection.steps if step.entered]
    if entries and entries[0] > alpha / len(np.unique(model.encoding.columns[model.scaled.live])):
        notes.append("No column alone separates the classes better than chance would.")
    return notes


class _Refitted(Linear):
    """The pooled scatter that a search needs. No formula holds a search out, so folds do."""

    leaves_copies_in = False
    most_refits = _FOLDS

    def held_out(self, model: Training, batch: Batch, whole: bool) -> np.ndarray:
        batch, place = distinct(batch)
        rows = Observations.of(batch, 1 / model.scaled.weight_scale)
        return by_folds(model, rows, folds_of_rows(model, batch, _FOLDS))[place]


@dataclass(frozen=True, eq=False)
class Selected(Model):
    """Selection and fit as one model of all the columns, whose refits repeat both.

    Attributes:
        final: The model of the chosen columns, which is the one to keep.
        size: How many columns were asked for.
    """

    final: Model = field(kw_only=True)
    selection: Selection = field(kw_only=True)
    size: int | None = None

    @classmethod
    def of(
        cls, blank: Model, size: int | None, source: Source, target: object, group: object
    ) -> Selected:
        """One pass chooses the columns, and a second fits the `blank` model to them."""
        screen = Model(_Refitted(), blank.forgetting, robust=blank.robust)
        screen = screen.fit(source, target, group, sampled=True)
        selection = select(screen, size)
        narrow = Mapped(source, partial(_batch_of_columns, sorted(selection.columns)))
        final = blank.fit(narrow, target, group)
        schema = replace(final.schema, candidates=screen.schema.width)
        final = replace(final, statistics=replace(final.statistics, schema=schema))
        own: dict[str, Any] = {"final": final, "selection": selection, "size": size}
        return cls(
            screen.family,
            screen.forgetting,
            statistics=screen.statistics,
            aside=screen.aside,
            **own,
        )

    def deciding_as(self, final: Model) -> Selected:
        """With the final model under other priors, costs or threshold."""
        return replace(self, final=final, decisions=final.decisions)

    @property
    def notes(self) -> list[str]:
        return notes_on(self, self.selection)

    def as_dict(self) -> dict[str, Any]:
        """The chosen columns' names, the number of candidates, and the steps."""
        return {
            "columns": [self.schema.shown_names[at] for at in self.selection.columns],
            "candidates": self.schema.width,
            "steps": [step._asdict() for step in self.selection.steps],
        }

    def refitted(self, batch: Batch) -> Decider:
        rows = copy.copy(batch.rows)
        rows.levels = self.schema.levels
        whole = replace(batch, rows=rows)
        chosen = forward(SumsOfSquares(Model(Linear()).start(whole)), self.size, ALPHA).columns
        columns = sorted(chosen) or [0]
        priors = dict(zip(self.labels.tolist(), self.priors, strict=True))
        blank = Model(self.final.family, decisions=Decisions(priors))
        model = blank.start(_batch_of_columns(columns, whole)).expecting(self.labels)
        return _OfColumns.of(model.rule, columns)

    @cached
    def priors(self) -> np.ndarray:
        return self.final.priors

    @cached
    def rule(self) -> Decider:
        return _OfColumns.of(self.final.rule, sorted(self.selection.columns))


@dataclass(frozen=True, eq=False)
class _OfColumns(Decider):
    """A `rule` that reads some `columns` of wider rows."""

    rule: Decider
    columns: list[int]
    priors: np.ndarray
    tail: float
    costs: np.ndarray | None
    reject: float | None = None
    encoding: None = None

    @classmethod
    def of(cls, rule: Decider, columns: list[int]) -> _OfColumns:
        return cls(rule, columns, rule.priors, rule.tail, rule.costs, rule.reject)

    def applied(self, rows: Rows, finish: Measure) -> Array:
        return self.rule.applied(_of_columns(rows, self.columns), finish)

    @property
    def quadrics(self) -> NoReturn:
        raise InputError("The equations are those of the model of the selected columns.")


def _batch_of_columns(columns: list[int], batch: Batch) -> Batch:
    return replace(batch, rows=_of_columns(batch.rows, columns))


def _of_columns(rows: Rows, columns: list[int]) -> Rows:
    array = rows.block(0, rows.length)[:, columns]
    names = rows.names and tuple(rows.names[at] for at in columns)
    levels = {new: rows.levels[at] for new, at in enumerate(columns) if at in rows.levels}
    return Rows(array.shape, array, names=names, first=rows.first, levels=levels)
