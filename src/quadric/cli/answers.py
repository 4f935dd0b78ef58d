"""What `predict` writes for each row."""

from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

import numpy as np

from quadric.cli.data import Data
from quadric.cli.labels import shown_order
from quadric.data.rows import Rows, as_rows
from quadric.decide.typicality import contributions
from quadric.model import Classifier
from quadric.tables.writing import CsvWriter

_MOST_CELLS = 1 << 20


def write_answers(file: BinaryIO, model: Classifier, data: Data, typicality: bool) -> None:
    """One line of CSV for each row of `data`."""
    blocks = _blocks(data, max(1, _MOST_CELLS // len(model.labels)))
    # A mistake among the first rows should leave no lone header behind.
    blocks = chain([next(blocks)], blocks)
    if model.settings.kind == "detector":
        _detect(file, model, blocks, data.names)
    else:
        _classify(file, model, blocks, typicality)


def _blocks(data: Data, most: int) -> Iterator[Rows]:
    """The rows in blocks whose answers are small, however many classes there are."""
    for batch in data.batches():
        for start in range(0, batch.rows.length, most):
            yield as_rows(batch.rows.block(start, start + most))


def _classify(file: BinaryIO, model: Classifier, blocks: Iterator[Rows], typicality: bool) -> None:
    order, rule = shown_order(model.labels), model.rule
    header = ["prediction", *(f"p_{model.labels[at]}" for at in order)]
    writer = CsvWriter(file, header + ["typicality"] * typicality, list(model.outcomes))

    def answer(rows: Rows) -> tuple[np.ndarray, ...]:
        probabilities = rule.probabilities(rows).T
        numbers = probabilities[order]
        if typicality:
            numbers = np.vstack([numbers, model.typicality(rows).max(axis=1)])
        return rule.decide(probabilities), numbers.T

    writer.write(map(answer, blocks))


def _detect(
    file: BinaryIO, model: Classifier, blocks: Iterator[Rows], names: tuple[str, ...]
) -> None:
    writer = CsvWriter(file, ["prediction", "typicality", "blame"], ["typical", "atypical"], names)

    def answer(rows: Rows) -> tuple[np.ndarray, ...]:
        chances = model.typicality(rows)
        odd, blame = chances[:, 0] < model.settings.alpha, np.full(rows.length, -1)
        if odd.any():
            blame[odd] = contributions(model.laws[0], as_rows(rows.array[odd])).argmax(axis=1)
        return odd, chances, blame

    writer.write(map(answer, blocks))
