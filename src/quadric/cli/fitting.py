"""The work of `quadric fit` on an open table."""

from functools import singledispatch
from typing import NamedTuple

from quadric.analysis.held_out import lone_classes
from quadric.cli.decisions import decided
from quadric.cli.description import describe, judgement
from quadric.cli.held_out import write_held_out
from quadric.cli.output import Result
from quadric.learner import Learner
from quadric.model import Model
from quadric.tables.table import Table


class Wishes(NamedTuple):
    """The options for a classifier that must wait for the rows, as they were given."""

    priors: str | None
    costs: str | None
    select: int | str | None
    held_out: str | None


@singledispatch
def fitted(blank: Learner, rows: Table, wishes: Wishes) -> tuple[Learner, Result]:
    """The model of the rows, and what is printed about it."""
    model = blank.fit(rows, rows.target, rows.group).ready()
    return model, describe(model)


@fitted.register
def _classifier(blank: Model, rows: Table, wishes: Wishes) -> tuple[Model, Result]:
    if wishes.select is not None:
        return _of_selected_columns(blank, rows, wishes)
    model = blank.fit(rows, rows.target, rows.group, sampled=True)
    model = decided(model, priors=wishes.priors, costs=wishes.costs)
    return model, describe(model) | _judged(model, rows, wishes)


def _of_selected_columns(blank: Model, rows: Table, wishes: Wishes) -> tuple[Model, Result]:
    from quadric.analysis.selection import Selected

    size = wishes.select if isinstance(wishes.select, int) else None
    selected = Selected.of(blank, size, rows, rows.target, rows.group)
    model = decided(selected.final, priors=wishes.priors, costs=wishes.costs)
    result = describe(model) | _judged(selected.deciding_as(model), rows, wishes)
    rows.notes.extend(selected.notes)
    return model, result | {"selection": selected.as_dict()}


def _judged(model: Model, rows: Table, wishes: Wishes) -> Result:
    figures = judgement(model)
    rows.notes.extend(lone_classes(model))
    if wishes.held_out is not None:
        write_held_out(wishes.held_out, model, rows)
    return figures
