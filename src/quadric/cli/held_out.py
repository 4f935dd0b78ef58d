"""`quadric fit --held-out`."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from quadric.analysis.held_out import held_out, held_out_part, joined
from quadric.cli.answers import Answers, write_answers
from quadric.cli.models import check_output
from quadric.data.batch import Batch
from quadric.data.labels import shown_order
from quadric.errors import InputError
from quadric.learner import Coded, Learner
from quadric.model import Model
from quadric.moments.sample import presence_of
from quadric.tables.table import Table
from quadric.tables.writing import check_ending

_PART_CELLS = 1 << 23
_ROWS_PER_FEATURE = 200


def check_held_out(path: str | None, model: Learner, others: Sequence[str]) -> None:
    """Refuse, before any long work, what cannot be written or is one of the `others`."""
    if path is None:
        return
    model.as_classifier(f"--held-out does not apply to the {model.name} model.")
    if os.path.realpath(path) in map(os.path.realpath, others):
        raise InputError(f"{path}: --held-out would overwrite another file of this command.")
    if path == "-" or os.path.isdir(path):
        raise InputError("Give --held-out the name of a file.")
    check_output(path, others)
    check_ending(path)


def write_held_out(path: str, model: Model, table: Table) -> None:
    """Write each training row's ID, group and label, as far as it has them, and its answers."""
    own = [*filter(None, (table.identifier, table.group, table.target))]
    answers = (_answers(model, found.T) for found in _probabilities(model, table))
    write_answers(path, answers, table, own)


def _answers(model: Model, probabilities: np.ndarray) -> Answers:
    prediction = Coded(model.rule.decide(probabilities), model.outcomes)
    columns = {f"p_{model.labels[k]}": probabilities[k] for k in shown_order(model.labels)}
    return {"prediction": prediction, **columns}


def _probabilities(model: Model, table: Table) -> Iterator[np.ndarray]:
    """Rows × classes, for parts so large that a copy in another part hardly flatters a row."""
    width = model.encoding.width
    size = max(_PART_CELLS // (width + len(model.labels)), _ROWS_PER_FEATURE * width)
    part: list[Batch] = []
    rows, whole = 0, True
    for batch in _as_fitted(model, table):
        if rows >= size:
            yield held_out_part(model, joined(part, model))
            part, rows, whole = [], 0, False
        part.append(batch)
        rows += batch.rows.length
    yield (held_out if whole else held_out_part)(model, joined(part, model))


def _as_fitted(model: Model, table: Table) -> Iterator[Batch]:
    """The batches, coded by the model's classes and faded by all the later rows."""
    batches = (batch.among(model.labels) for batch in table.batches())
    if model.fading == 1:
        yield from batches
        return
    later = table.fold(lambda batch: batch.among(model.labels).steps)
    for batch in batches:
        later -= batch.steps
        aged, left = batch.aged(model.fading), model.fading**later
        yield replace(aged, weights=aged.row_weights() * left, presence=presence_of(aged) * left)
