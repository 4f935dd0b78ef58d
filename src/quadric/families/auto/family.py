"""The default model as a family."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from quadric.data.batch import Batch
from quadric.decide.rule import Rule
from quadric.estimation.copies import Observations, distinct
from quadric.estimation.evidence import auto_shrinkage
from quadric.estimation.regularised import Estimate, Regularisation
from quadric.estimation.scaled import ScaledMoments
from quadric.families.auto.blend import Blend
from quadric.families.auto.held_out import cross_fitted
from quadric.families.auto.learning import learned
from quadric.families.auto.members import (
    MEMBER_COUNT,
    MOST_CELLS,
    Members,
    in_words,
    usable_members,
)
from quadric.families.auto.past_loss import PastLoss
from quadric.families.auto.version_1 import from_version_1
from quadric.families.base import Family, constant_notes
from quadric.families.folds import by_folds, fold_count, folds_of_rows
from quadric.families.training import Training
from quadric.moments import ClassMoments
from quadric.moments.statistics import Needs
from quadric.recursive.base import Recursion
from quadric.recursive.held import HeldCovariances
from quadric.saved import Record, require

_REFITTED_ROWS = 600  # up to here, held-out rows get a model that is refitted whole
_NO_LOSS = PastLoss.none(MEMBER_COUNT)


@dataclass(frozen=True, eq=False)
class Auto(Family):
    """A blend of regularised Gaussian models, learned from their leave-one-out scores.

    Attributes:
        past: The blend's loss on the rows that were learned before the model was loaded.
        blend, loss: Once it is `settled`, the blend, and its loss on the sample's rows too.
        guarded: Whether the blend was learned with least variances for flags, and is tempered
            less for rows with many gaps. All are but those from files of format version 1.
    """

    past: PastLoss = _NO_LOSS
    blend: Blend | None = None
    loss: PastLoss = _NO_LOSS
    guarded: bool = True

    name = "auto"
    title = "The default model, a learned blend of linear, quadratic and shrunk Gaussian models"
    needs = Needs(most_cells=MOST_CELLS, sampled=True)
    contrasts = False
    leaves_copies_in = False
    most_refits = 10
    scheduled = True
    em_tolerance = 1e-3  # its gaps are filled by a plainer model, so more digits would mean nothing

    def estimate(self, scaled: ScaledMoments) -> Estimate:
        """One plain model, since the blend is tempered to classify, not to describe."""
        own = scaled.moments.scatter.per_class
        pooling, borrowed = (0.0, scaled.width + 1) if own else (1.0, 0)
        shrinkage = max(auto_shrinkage(scaled), 1e-3)
        regularisation = Regularisation.of(scaled, pooling, shrinkage, "unbiased", borrowed)
        return Estimate(regularisation.gaussians(scaled), scaled.count, regularisation)

    def rule(self, model: Training) -> Rule:
        settled = self.settled(model)
        blend, members = settled.chosen_blend(model), settled.members(model)
        return members.rule(blend, model.priors, settled.loss.filled_share)

    def recursion(self, model: Training, rule: Rule) -> Recursion:
        return HeldCovariances(rule)

    def notes(self, model: Training) -> list[str]:
        return constant_notes(model)

    def description(self, model: Training) -> list[str]:
        return in_words(self.chosen_blend(model))

    def held_out(self, model: Training, batch: Batch, whole: bool) -> np.ndarray:
        batch, place = distinct(batch)
        rows = Observations.of(batch, 1 / model.scaled.weight_scale)
        if whole and batch.rows.length <= _REFITTED_ROWS:
            fold = folds_of_rows(model, batch, fold_count(model.scaled))
            return by_folds(model, rows, fold)[place]
        return cross_fitted(model, self.members(model), rows)[place]

    def chosen_blend(self, model: Training) -> Blend:
        """The blend that the model predicts with."""
        return self.blend or learned(model, self.past)[0]

    def members(self, model: Training) -> Members:
        """What the blend is of."""
        return Members.of(model, self.settled(model).loss.units, self.guarded)

    def settled(self, model: Training) -> Auto:
        return self if self.blend else Auto(self.past, *learned(model, self.past))

    def with_blend_of(self, settled: Auto) -> Auto:
        return replace(self, blend=settled.blend, loss=settled.loss)

    def after(self, fading: float) -> Auto:
        return Auto(self.past.faded(fading))

    def merged(self, other: Auto) -> Auto:
        return Auto(self.past + other.past)

    def relabelled(self, respell: Callable[[np.ndarray], np.ndarray]) -> Auto:
        return Auto(replace(self.past, labels=respell(self.past.labels)))

    def saved(self) -> Record:
        return {
            "name": self.name,
            "blend": self.blend and self.blend.saved(),
            "loss": self.loss.saved(),
            "guarded": self.guarded,
        }

    @classmethod
    def restored(cls, record: Record, moments: ClassMoments) -> Auto:
        if "kind" in record:
            record = from_version_1(record["blend"], record["loss"], moments)
        loss = PastLoss.restored(record["loss"], MEMBER_COUNT)
        require(np.array_equal(loss.labels, moments.labels), "labels")
        blend = Blend.restored(record["blend"], usable_members(moments.scatter), len(loss.labels))
        return cls(loss, blend, loss, bool(record["guarded"]))
