"""A model that learns rows one at a time, and can answer for a row between any two of them."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace
from typing import Generic

import numpy as np

from quadric.data.batch import Batch
from quadric.data.buffer import RowBuffer, span_of
from quadric.data.device import HOST
from quadric.data.rows import Rows
from quadric.decide.decider import Decider
from quadric.learner import Core
from quadric.model import Model
from quadric.passes import normalise
from quadric.recursive.base import leading
from quadric.recursive.rule import RecursiveRule
from quadric.schedule import Schedule

_MOST_UNASKED = 32  # following that many rows costs about as much as estimating afresh


@dataclass(eq=False)
class _Answerer:
    """What answers for single rows. It is right while the queue has taken `moment` rows."""

    moment: int
    rule: Decider
    recursive: RecursiveRule | None
    unasked: int = 0


class Stream(Generic[Core]):
    """A `model` whose latest rows wait in a queue, while a recursive rule follows them.

    One thread may learn while others predict. A row is queued before the recursive rule changes,
    and a prediction trusts that rule only if no row was queued from its beginning to its end.
    """

    def __init__(self, model: Core, schedule: Schedule | None = None) -> None:
        self.codes = {label: code for code, label in enumerate(model.labels.tolist())}
        self.has_only_numbers = not model.schema.categories
        self._first, self._schedule = model, schedule
        self._buffer = RowBuffer(model, _learned, model.labels, model.schema.width)
        self._answerer: _Answerer | None = None

    @property
    def model(self) -> Core:
        """With every row learned."""
        return self._buffer.state

    def takes(self, row: np.ndarray, code: int) -> bool:
        """Queue a row of the schema's columns, unless it has a gap or the queue is full."""
        answerer = self._answerer
        if not self._buffer.takes(row, code):
            return False
        if schedule := self._schedule:
            wanted = answerer or self._buffer.taken < _MOST_UNASKED
            self._schedule = schedule.after_row(code) if wanted else None
        if answerer and answerer.moment == self._buffer.taken - 1:
            answerer.moment += self._follows(answerer, row, code)
        return True

    def learn(self, batch: Batch) -> Stream[Core]:
        """A new stream, with any rows added to this one's. Only a single row keeps the schedule."""
        if batch.rows.length == 1:
            return self.learn_in_turn(batch)
        return Stream(self.model.learn(batch))

    def learn_in_turn(self, batch: Batch) -> Stream[Core]:
        """The same for rows that count as having come one at a time."""
        schedule = self._schedule or Schedule.of_rule_in_use(self.model)
        return Stream(self.model.learn(batch), schedule and schedule.after(batch))

    def expecting(self, labels: np.ndarray) -> Stream[Core]:
        """The stream, or a new one that has these classes too."""
        known = self.codes.keys() >= set(labels.tolist())
        return self if known else Stream(self.model.expecting(labels))

    def bring_up_to_date(self) -> None:
        """Drop a rule that is kept by schedule, so that single rows get the `model`'s answers."""
        if self._schedule:
            self._schedule = self._answerer = None

    def probabilities(self: Stream[Model], row: Rows) -> np.ndarray:
        """(1, K)."""
        rule, scores = self._scores(row)
        return normalise.probabilities(scores, HOST, 0, rule.tail)[None]

    def log_probabilities(self: Stream[Model], row: Rows) -> np.ndarray:
        """(1, K)."""
        rule, scores = self._scores(row)
        return normalise.log_probabilities(scores, HOST, 0, rule.tail)[None]

    def choices(self: Stream[Model], row: Rows) -> np.ndarray:
        """(1,), as `Decider.choices`."""
        rule, scores = self._scores(row)
        return rule.decide(normalise.probabilities(scores, HOST, 0, rule.tail)[:, None])

    def next_scores(self: Stream[Model], batch: Batch) -> tuple[Decider, np.ndarray]:
        """Rows × classes: the scores of the batch's first rows, were each learned in turn.

        They are of as many rows as can be had without a new estimate, and of one at the least.
        """
        answerer = self._answerer = self._renewed(self._buffer.taken)
        recursive, length = answerer.recursive, batch.rows.length
        if recursive or self._schedule:
            run = span_of(batch, 0, min(length, recursive.longest_run) if recursive else length)
            codes = run.codes[: leading(self._are_plain(run))]
            length = self._schedule.rows_until_due(codes) if self._schedule else len(codes)
            rows = span_of(run, 0, length).rows
            if recursive:
                scores = recursive.along(self._features(rows.array), codes[:length])
            else:
                scores = answerer.rule.scores(rows)
            if len(scores):
                return answerer.rule, scores
        rule, scores = self._scores(span_of(batch, 0, 1).rows)
        return rule, scores[None]

    def forked(self) -> Stream[Core]:
        """A stream that goes on from here, and leaves this one as it is."""
        return Stream(self.model, self._schedule)

    def _scores(self: Stream[Model], row: Rows) -> tuple[Decider, np.ndarray]:
        """A single row's scores, (K,), and a rule that knows how to finish them."""
        moment, answerer = self._buffer.taken, self._answerer
        if not (answerer and answerer.moment == moment):
            answerer = self._answerer = self._renewed(moment)
        if answerer.recursive:
            answerer.unasked = 0
            scores = answerer.recursive.scores(self._features(row.block(0, 1))[0])
            if scores is not None and self._buffer.taken == moment:
                return answerer.rule, scores
        rule = answerer.rule if self._schedule else self.model.rule
        return rule, rule.scores(row)[0]

    @np.errstate(over="ignore")
    def _are_plain(self, batch: Batch) -> np.ndarray:
        """Which rows have a label, no gap, and no level that the model has yet to see."""
        cells = batch.rows.array
        plain = (batch.row_weights() > 0) & (np.abs(cells) @ np.ones(cells.shape[1]) < 1e100)
        for at, category in self._first.schema.categories.items():
            plain &= category.codes(cells[:, at]) < len(category.levels)
        return plain

    def _renewed(self: Stream[Model], moment: int) -> _Answerer:
        model = basis = self.model
        if model.family.scheduled:
            self._schedule = Schedule.renewed(self._schedule, model)
            basis = self._schedule.model
        return _Answerer(moment, basis.rule, basis.recursive_rule(model))

    def _follows(self, answerer: _Answerer, row: np.ndarray, code: int) -> bool:
        """Whether the answerer is still right once it has been given the row."""
        if self._schedule and self._schedule.is_due:
            return False
        if answerer.recursive is None:
            return self._schedule is not None
        answerer.unasked += 1
        features = self._features(row[None])[0]
        return answerer.unasked <= _MOST_UNASKED and answerer.recursive.add(features, code)

    def _features(self, rows: np.ndarray) -> np.ndarray:
        return self._first.encoding.block(rows)


def _learned(model: Core, queued: Batch) -> Core:
    """Queued rows are bare cells, which get the schema's levels back."""
    rows = copy.copy(queued.rows)
    rows.levels = model.schema.levels
    return model.learn(replace(queued, rows=rows))
