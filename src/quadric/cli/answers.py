"""What `predict` writes for each row."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import BinaryIO

import numpy as np

from quadric.data.batch import Batch
from quadric.data.rows import as_rows
from quadric.learner import Coded, Learner
from quadric.tables.writing import CsvWriter

_MOST_CELLS = 1 << 20

Answers = dict[str, np.ndarray | Coded]


def write_answers(
    file: BinaryIO, model: Learner, batches: Iterable[Batch], typicality: bool
) -> None:
    """One line of CSV for each row."""
    answers = _answers(model, batches, typicality)
    first = next(answers)  # a mistake among the first rows should leave no lone header behind
    texts = [column.values for column in first.values() if isinstance(column, Coded)]
    CsvWriter(file, list(first), *map(list, texts)).write(map(_cells, chain([first], answers)))


def _answers(model: Learner, batches: Iterable[Batch], typicality: bool) -> Iterator[Answers]:
    """For blocks of rows whose answers are small, however many classes there are."""
    most = max(1, _MOST_CELLS // len(model.labels))
    for batch in batches:
        for start in range(0, batch.rows.length, most):
            yield model.answers(as_rows(batch.rows.block(start, start + most)), typicality)


def _cells(answers: Answers) -> tuple[np.ndarray, ...]:
    first, *last = (column.codes for column in answers.values() if isinstance(column, Coded))
    numbers = [column for column in answers.values() if not isinstance(column, Coded)]
    return first, np.array(numbers).T, *last
