"""From scores to probabilities and decisions, however the scores come about."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import Field, fields
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from quadric.data.device import HOST, Array, Device
from quadric.data.encoding import Encoding
from quadric.data.rows import Rows
from quadric.lazy import cached
from quadric.passes import normalise
from quadric.passes.score import Measure

if TYPE_CHECKING:
    from quadric.decide.rule import Rule


class Decider(ABC):
    """What a model predicts with. Each kind is a frozen dataclass that has these attributes.

    Attributes:
        priors: (K,).
        tail: ν in the probabilities (1 + (max s − s_k)/ν)^−ν; infinite for Bayes' theorem.
        encoding: Turns rows into the model's features. Without one, rows are those features.
        costs: (K, K), true × predicted.
        reject: A row whose largest probability is below this is undecided.
    """

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    priors: np.ndarray
    tail: float
    encoding: Encoding | None
    costs: np.ndarray | None
    reject: float | None

    @abstractmethod
    def applied(self, rows: Rows, finish: Measure) -> Array:
        """`finish` of each block's scores, which are classes × rows."""

    @property
    @abstractmethod
    def quadrics(self) -> Rule:
        """The same as one density for each class; or an `InputError` that says why it is not."""

    @cached
    def on_features(self) -> Decider:
        """The rule for rows that are the features already. Counted categories are then gaps."""
        return self

    def scores(self, rows: Rows) -> Array:
        """Rows × classes; each row's scores are determined up to a constant."""
        return self.applied(rows, lambda scores, *_: scores)

    def probabilities(self, rows: Rows) -> Array:
        """Rows × classes."""
        return self.applied(rows, self._probabilities)

    def log_probabilities(self, rows: Rows) -> Array:
        """Rows × classes."""
        return self.applied(rows, partial(normalise.log_probabilities, tail=self.tail))

    def choices(self, rows: Rows) -> Array:
        """Each row's class of least risk, as a position; K for an undecided row."""
        if self.costs is None and not self.reject:
            return self.applied(rows, normalise.choices)
        return self.applied(
            rows, lambda scores, *where: self.decide(self._probabilities(scores, *where), *where)
        )

    def decide(self, probabilities: Array, device: Device = HOST, cells: int = 0) -> Array:
        """`choices` from probabilities, classes × rows."""
        merit = (
            probabilities if self.costs is None else device.constant(-self.costs.T) @ probabilities
        )
        chosen = normalise.choices(merit, device, cells)
        if self.reject:
            sure = device.xp.max(probabilities, axis=0) >= self.reject
            chosen = device.xp.where(sure, chosen, len(self.priors))
        return chosen

    def excluding(self, finish: Measure) -> Measure:
        """`finish`, with a score of −∞ for each class whose prior is 0."""
        if (impossible := self._impossible) is None:
            return finish
        return lambda scores, device, cells: finish(
            scores + device.constant(impossible), device, cells
        )

    @cached
    def log_priors(self) -> np.ndarray:
        """With 0 for an impossible class, so that infinite scores point to bad rows only."""
        return np.log(np.where(self.priors > 0, self.priors, 1.0))

    @cached
    def _impossible(self) -> np.ndarray | None:
        return None if self.priors.all() else np.where(self.priors > 0, 0, -np.inf)[:, None]

    def _probabilities(self, scores: Array, device: Device, cells: int) -> Array:
        return normalise.probabilities(scores, device, cells, self.tail)

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached, some of which may lie on a device."""
        return {field.name: getattr(self, field.name) for field in fields(self)}
