"""When a blended model's rule is made afresh, in a loop that predicts and learns single rows."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quadric.data.batch import Batch
from quadric.data.labels import locate
from quadric.learner import Learner
from quadric.model import Model

_RULE_LASTS = 0.1 + 1e-9  # the odd digit keeps rounding from deciding a tie
_BLEND_LASTS = 3.0  # under forgetting the rows are replaced, while the classes stay as large


class Schedule(NamedTuple):
    """A `model` whose rule is kept for now, and how far the stream has moved on since.

    Attributes:
        steps: What a row of each class adds to the `growth`.
        growth: The mean over the classes of their new rows, as a share of those that they had.
        blended: Each class's weight when the blend was learned.
        blend_growth: The growth from then until the rule was made.
    """

    model: Model
    steps: list[float]
    growth: float
    blended: np.ndarray
    blend_growth: float

    @classmethod
    def renewed(cls, earlier: Schedule | None, model: Model) -> Schedule:
        """The `earlier` schedule if its rule may still stand for the model, or else a new one."""
        if earlier is None or not earlier._has_the_classes_of(model):
            return cls._of(model, model.moments.count, 0.0)
        if not earlier.is_due and earlier._has_the_features_of(model):
            return earlier
        growth = earlier.blend_growth + earlier.growth
        if growth >= _BLEND_LASTS or _has_outgrown(model.moments.count, earlier.blended):
            return cls._of(model, model.moments.count, 0.0)
        family = model.family.with_blend_of(earlier.model.settled_family)
        return cls._of(replace(model, family=family), earlier.blended, growth)

    @classmethod
    def of_rule_in_use(cls, model: Learner) -> Schedule | None:
        """One that spares a fitted model a new blend for the first row of a loop."""
        if isinstance(model, Model) and model.family.scheduled and "rule" in vars(model):
            return cls.renewed(None, model)
        return None

    @property
    def is_due(self) -> bool:
        """Whether the rule has lasted long enough."""
        return self.growth >= _RULE_LASTS

    def after_row(self, code: int) -> Schedule:
        """With one more row of that class."""
        return self._replace(growth=self.growth + self.steps[code])

    def after(self, batch: Batch) -> Schedule:
        """With the batch's rows. A new class makes the rule due."""
        if not batch.steps:
            return self
        steps = np.append(self.steps, 1.0)[locate(batch.labels, self.model.labels)]
        return self._replace(growth=self.growth + float(steps[batch.codes] @ batch.row_weights()))

    def rows_until_due(self, codes: np.ndarray) -> int:
        """How many of the rows of these classes the rule may answer for, if each is learned."""
        growth = self.growth + np.cumsum(np.take(self.steps, codes))
        return min(len(codes), int(np.searchsorted(growth, _RULE_LASTS)) + 1)

    @classmethod
    def _of(cls, model: Model, blended: np.ndarray, blend_growth: float) -> Schedule:
        count = model.moments.count
        steps = 1 / np.maximum(count * np.count_nonzero(count), 1)
        return cls(model, steps.tolist(), 0.0, blended, blend_growth)

    def _has_the_classes_of(self, model: Model) -> bool:
        return np.array_equal(self.model.moments.count > 0, model.moments.count > 0)

    def _has_the_features_of(self, model: Model) -> bool:
        """Only a recursive rule notices at once that a constant column has begun to vary."""
        if self.model.schema != model.schema:
            return False
        same = np.array_equal(self.model.scaled.live, model.scaled.live)
        return same or self.model.recursive_rule(self.model) is None


def _has_outgrown(count: np.ndarray, blended: np.ndarray) -> bool:
    """Whether classes of these weights need a new blend. That of few rows changes the fastest."""
    growth = np.log(count[count > 0] / blended[count > 0]).mean()
    return abs(growth) >= np.clip(blended.sum() / 1000, 0.08, 0.4)
