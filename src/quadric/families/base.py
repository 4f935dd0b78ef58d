"""What a kind of classifier must say about itself, and what it gets without saying."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from quadric.data.batch import Batch
from quadric.data.rows import columns_named
from quadric.data.source import Source
from quadric.decide.decider import Decider
from quadric.decide.explanations import Explainer, explainer_of
from quadric.decide.projection import Projection, project
from quadric.decide.rule import Rule
from quadric.estimation.diagonal import independent
from quadric.estimation.left_out import Downdate, LeftOut
from quadric.estimation.regularised import Estimate, regularised
from quadric.estimation.scaled import ScaledMoments
from quadric.families.closed_form import in_closed_form
from quadric.families.training import Seen, Training
from quadric.moments import ClassMoments
from quadric.moments.statistics import Needs
from quadric.recursive.base import Recursion
from quadric.saved import Record


@dataclass(frozen=True, eq=False)
class Family(ABC):
    """A kind of classifier with its parameters, and anything it has learned beyond the moments."""

    name: ClassVar[str]
    title: ClassVar[str]
    needs: ClassVar[Needs] = Needs()
    parameter_names: ClassVar[tuple[str, ...]] = ()
    """The fields that users set. The estimator, the command and the model file use these names."""
    contrasts: ClassVar[bool] = True
    """Whether a category's first level has no indicator, as in R's formulas."""
    default_priors: ClassVar[str | None] = None
    em_tolerance: ClassVar[float] = 1e-7
    leaves_copies_in: ClassVar[bool] = True
    """Whether `held_out` takes out one of a row's copies only, as the textbooks do."""
    most_refits: ClassVar[int] = 200
    """Up to this many groups are held out one by one, where a fit is cheap."""
    scheduled: ClassVar[bool] = False
    """Whether a loop over single rows makes the rule afresh on a schedule only."""

    @abstractmethod
    def estimate(self, scaled: ScaledMoments) -> Estimate:
        """The densities that describe the classes. Gaps are filled under them."""

    @property
    def parameters(self) -> dict[str, Any]:
        """What the user has set, by name."""
        return {name: getattr(self, name) for name in self.parameter_names}

    @property
    def pooled(self) -> bool:
        """Whether it is Fisher's model, with one full covariance for all classes."""
        return False

    def check(self, model: Training | None = None) -> None:  # noqa: B027
        """Raise if a parameter is wrong, whatever the rows are or for this model's."""

    def rule(self, model: Training) -> Decider:
        """What scores new rows, before any costs and the encoding."""
        return Rule(
            model.estimate.densities, model.priors, level_scores=model.frequencies.log_tables
        )

    def recursion(self, model: Training, rule: Rule) -> Recursion | None:
        """How the `rule`'s covariances follow further rows, if they can without a new estimate."""
        return None

    def notes(self, model: Training) -> list[str]:
        """What the user should know about the fit."""
        return constant_notes(model) + list(model.estimate.notes)

    def outgrown(self, model: Training) -> list[str]:
        """Those of the `notes` that say that rows which came later call for a new fit."""
        return []

    def description(self, model: Training) -> list[str]:
        """What the family chose for itself, in words."""
        return []

    def projection(self, model: Training) -> Projection:
        """Fisher's discriminant coordinates."""
        scaled = model.scaled
        # Unshrunk, with few rows for the features, each class would be a single point.
        if scaled.moments.scatter.correlated:
            shared = regularised(scaled, 1.0, "auto", "ml").gaussians
        else:
            shared = independent(scaled, np.ones((1, scaled.width)))
        return project(shared, model.priors)

    def explainer(self, model: Training, rule: Decider) -> Explainer:
        """What shares the `rule`'s scores out among the columns."""
        return explainer_of(rule, model.encoding, model.scaled.overall_mean)

    def left_out(self, model: Training) -> Callable[[LeftOut], tuple[np.ndarray, np.ndarray]]:
        """Gives rows' log densities had each been left out, and which need a literal refit."""
        return Downdate.of(model.scaled, model.estimate)

    def held_out(self, model: Training, batch: Batch, whole: bool) -> np.ndarray:
        """Rows × classes: probabilities of some training rows, or the `whole` of them, unseen."""
        return in_closed_form(model, batch, whole, self.left_out(model), self.estimate)

    def to_judge(self, model: Training, sample: Batch) -> Batch:
        """The rows to measure the held-out error on, of a sample that is not all of the rows."""
        return sample

    def fitted(self, model: Seen, source: Source) -> Self:
        """The family with what it gathers itself from the rows of the model's first pass."""
        return self

    def updated(self, model: Seen, source: Source, fading: float) -> Self:
        """The family once the source's rows have been added to the model's statistics."""
        return self.after(fading)

    def reduced(self, batch: Batch) -> Self:
        """The family without these rows."""
        return self.after(1)

    def settled(self, model: Training) -> Self:
        """The family with all that it learns from the model's sample, which is never saved."""
        return self

    def with_blend_of(self, settled: Self) -> Self:
        """The family with what another has learned from its sample, if that saves learning it."""
        return self

    def after(self, fading: float) -> Self:
        """The family once rows have come or gone, and the earlier ones have faded by that."""
        return self

    def merged(self, other: Self) -> Self:
        """The family of a merged model, with this one's parameters."""
        return self

    def relabelled(self, respell: Callable[[np.ndarray], np.ndarray]) -> Self:
        """The family with any labels that it holds spelled anew."""
        return self

    def saved(self) -> Record:
        """The record of the parameters, and of what a `settled` family has learned."""
        return {"name": self.name} | self.parameters

    @classmethod
    def restored(cls, record: Record, moments: ClassMoments) -> Self:
        """The inverse of `saved`, for a model of these moments."""
        return cls(**{name: record[name] for name in cls.parameter_names})


def constant_notes(model: Training) -> list[str]:
    """A note on the columns that never varied, if there are any."""
    constant, encoding = np.flatnonzero(~model.scaled.live), model.encoding
    if not len(constant) or encoding.columns[0] < 0:
        return []
    return [f"Left out as constant: {columns_named(encoding.names, constant)}."]
