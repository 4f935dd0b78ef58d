"""`quadric fit --held-out`."""

import os
from collections.abc import Iterable, Sequence

import numpy as np

from quadric.analysis.held_out import held_out
from quadric.cli.answers import write_answers
from quadric.cli.models import check_output
from quadric.data.batch import Batch
from quadric.data.labels import shown_order
from quadric.data.rows import Rows
from quadric.errors import InputError
from quadric.learner import Coded, Learner
from quadric.model import Model
from quadric.tables.table import Table
from quadric.tables.writing import check_ending


def check_held_out(path: str | None, model: Learner, others: Sequence[str]) -> None:
    """Refuse, before any long work, what cannot be written or is one of the `others`."""
    if path is None:
        return
    if not model.labelled:
        raise InputError(f"--held-out does not apply to the {model.name} model.")
    if os.path.realpath(path) in map(os.path.realpath, others):
        raise InputError(f"{path}: --held-out would overwrite another file of this command.")
    if path == "-" or os.path.isdir(path):
        raise InputError("Give --held-out the name of a file.")
    check_output(path, others)
    check_ending(path)


def write_held_out(path: str, model: Model, table: Table) -> None:
    """Write each training row's ID, group and label, as far as it has them, and its answers."""
    own = [*filter(None, (table.identifier, table.group, table.target))]
    # A row's group or copies may lie anywhere in the files, so all the rows are taken at once.
    probabilities = held_out(model, _joined(table.batches(), model).aged(model.fading)).T
    prediction = Coded(model.rule.decide(probabilities), model.outcomes)
    columns = {f"p_{model.labels[k]}": probabilities[k] for k in shown_order(model.labels)}
    write_answers(path, [{"prediction": prediction, **columns}], table, own)


def _joined(batches: Iterable[Batch], model: Model) -> Batch:
    batches = [batch.among(model.labels) for batch in batches]
    array = np.concatenate([batch.rows.array for batch in batches])
    groups = [batch.groups for batch in batches if batch.groups is not None]
    weighted = any(batch.weights is not None for batch in batches)
    return Batch(
        Rows(array.shape, array, names=model.schema.names, levels=model.schema.levels),
        model.labels,
        np.concatenate([batch.codes for batch in batches]),
        np.concatenate([batch.row_weights() for batch in batches]) if weighted else None,
        groups=np.concatenate(groups) if groups else None,
    )
