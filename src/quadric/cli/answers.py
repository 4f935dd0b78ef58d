"""Writing what a model says about each row of a table, beside some of the row's own cells."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pyarrow as pa

from quadric.atomic import replacing
from quadric.data.batch import Batch
from quadric.data.labels import locate
from quadric.data.rows import Rows
from quadric.errors import InputError
from quadric.learner import Coded, Learner
from quadric.model import Model
from quadric.tables.arrays import coded_array, number_array, text_array
from quadric.tables.table import Table
from quadric.tables.writing import write_table
from quadric.text import quoted

_MOST_CELLS = 1 << 20
_REASONS = 3

Answers = Mapping[str, np.ndarray | Coded]


def answers_of(
    model: Learner, batches: Iterable[Batch], typicality: bool, explained: Model | None
) -> Iterator[Answers]:
    """For blocks of rows whose answers are small, however many classes there are.

    The reasons of the classifier that is to be `explained` follow the answers.
    """
    most = max(1, _MOST_CELLS // len(model.labels))
    for rows in (batch.rows for batch in batches):
        for start in range(0, rows.length, most):
            block = rows.block(start, start + most)
            some = Rows(block.shape, block, names=rows.names, levels=rows.levels)
            answers = model.answers(some, typicality)
            yield answers if explained is None else {**answers, **_reasons(explained, some)}


def write_answers(
    output: str | None, answers: Iterable[Answers], table: Table, keep: Sequence[str] = ()
) -> None:
    """Write the table's columns `keep`, then the answers, to a file or else standard output.

    `answers` are for consecutive runs of the table's rows, which may be of any length.
    """
    batches: Iterator[pa.RecordBatch] = map(_as_batch, answers)
    if keep:
        batches = _beside(table.cells(keep), batches)
    with nullcontext(sys.stdout.buffer) if output is None else replacing(output) as file:
        write_table(file, output or "", batches)


def _reasons(model: Model, rows: Rows) -> Answers:
    """The runner-up to each row's prediction, and the largest contributions between the two."""
    # An undecided row is explained by what it would have been decided as.
    found = model.explain(rows, replace(model.rule, reject=None).choices(rows).astype(np.intp))
    reasons: dict[str, np.ndarray | Coded] = {
        "runner_up": Coded(locate(found.b, model.labels), model.labels)
    }
    ranked = np.argsort(-np.abs(found.contributions), axis=1, kind="stable")[:, :_REASONS]
    for rank, columns in enumerate(ranked.T, 1):
        parts = found.contributions[np.arange(rows.length), columns]
        reasons[f"reason_{rank}"] = Coded(np.where(parts, columns, -1), np.array(found.names))
        reasons[f"contribution_{rank}"] = np.where(parts, parts, np.nan)
    return reasons


def _as_batch(answers: Answers) -> pa.RecordBatch:
    return pa.record_batch([*map(_as_array, answers.values())], names=list(answers))


def _as_array(column: np.ndarray | Coded) -> pa.Array:
    if not isinstance(column, Coded):
        return number_array(column, present=~np.isnan(column))
    if column.values.dtype.kind in "iu":
        return number_array(column.values[column.codes.astype(np.intp)], present=column.codes >= 0)
    return coded_array(column.codes, text_array([*map(str, column.values)]))


def _beside(
    cells: Iterator[pa.RecordBatch], answers: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Two streams of the same rows side by side, wherever each is cut."""
    kept = next(cells)
    for rest in answers:
        if twice := {*kept.schema.names} & {*rest.schema.names}:
            raise InputError(
                f"The column {quoted(min(twice))} has the name of one of the answers.\nRename it."
            )
        while len(rest):
            kept = kept if len(kept) else next(cells)
            rows = min(len(kept), len(rest))
            columns = kept.slice(0, rows).columns + rest.slice(0, rows).columns
            yield pa.record_batch(columns, names=kept.schema.names + rest.schema.names)
            kept, rest = kept.slice(rows), rest.slice(rows)
