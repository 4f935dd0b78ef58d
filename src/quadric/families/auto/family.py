"""The default model as a family."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from quadric.data.batch import Batch
from quadric.decide.rule import Rule
from quadric.estimation.evidence import auto_shrinkage
from quadric.estimation.regularised import Estimate, Regularisation
from quadric.estimation.scaled import ScaledMoments
from quadric.families.auto.blend import Blend, learn
from quadric.families.auto.held_out import by_folds, cross_fitted
from quadric.families.auto.members import MEMBERS, Members, default_blend, in_words, usable_members
from quadric.families.auto.past_loss import PastLoss
from quadric.families.base import Family, constant_notes
from quadric.families.training import Training
from quadric.moments import ClassMoments
from quadric.moments.statistics import Needs
from quadric.saved import Record

_REFITTED_ROWS = 600  # up to here, held-out rows get a model that is refitted whole
_NO_LOSS = PastLoss.none(len(MEMBERS))


@dataclass(frozen=True, eq=False)
class Auto(Family):
    """A blend of regularised Gaussian models, learned from their leave-one-out scores.

    Attributes:
        past: The blend's loss on the rows that were learned before the model was loaded.
        blend, loss: Once it is `settled`, the blend, and its loss on the sample's rows too.
    """

    past: PastLoss = _NO_LOSS
    blend: Blend | None = None
    loss: PastLoss = _NO_LOSS

    name = "auto"
    title = "The default model, a learned blend of linear, quadratic and shrunk Gaussian models"
    needs = Needs(most_cells=1 << 25, sampled=True)
    contrasts = False
    em_tolerance = 1e-3  # its gaps are filled by a stand-in, so more digits would mean nothing

    def estimate(self, scaled: ScaledMoments) -> Estimate:
        """A stand-in, since the blend's precisions are tempered to classify, not to describe."""
        own = scaled.moments.scatter.per_class
        pooling, borrowed = (0.0, scaled.width + 1) if own else (1.0, 0)
        shrinkage = max(auto_shrinkage(scaled), 1e-3)
        regularisation = Regularisation.of(scaled, pooling, shrinkage, "unbiased", borrowed)
        return Estimate(regularisation.gaussians(scaled), scaled.count, regularisation)

    def rule(self, model: Training) -> Rule:
        blend = self.chosen_blend(model)
        gaussians, tempering = Members(model.scaled).collapse(blend)
        return Rule(gaussians, model.priors, blend.tail, tempering)

    def notes(self, model: Training) -> list[str]:
        return constant_notes(model)

    def description(self, model: Training) -> list[str]:
        return in_words(self.chosen_blend(model))

    def held_out(self, model: Training, batch: Batch, whole: bool) -> np.ndarray:
        few = whole and batch.rows.length <= _REFITTED_ROWS
        return by_folds(model, batch) if few else cross_fitted(model, batch)

    def chosen_blend(self, model: Training) -> Blend:
        """The blend that the model predicts with."""
        return self.blend or self._learned(model)[0]

    def settled(self, model: Training) -> Auto:
        return self if self.blend else Auto(self.past, *self._learned(model))

    def after(self, fading: float) -> Auto:
        return Auto(self.past.faded(fading))

    def merged(self, other: Auto) -> Auto:
        return Auto(self.past + other.past)

    def relabelled(self, respell: Callable[[np.ndarray], np.ndarray]) -> Auto:
        return Auto(replace(self.past, labels=respell(self.past.labels)))

    def saved(self) -> Record:
        loss = self.loss.saved() if self.loss else None
        return {"name": self.name, "blend": self.blend and self.blend.saved(), "loss": loss}

    @classmethod
    def restored(cls, record: Record, moments: ClassMoments) -> Auto:
        blend, loss = record["blend"], record["loss"]
        loss = _NO_LOSS if loss is None else PastLoss.restored(loss, len(MEMBERS))
        if blend is not None:
            blend = Blend.restored(blend, usable_members(moments.scatter), len(moments.labels))
        return cls(loss, blend, loss)

    def _learned(self, model: Training) -> tuple[Blend, PastLoss]:
        members, labels, scores = Members(model.scaled), model.scaled.moments.labels, None
        if (sample := model.sample) is not None:
            rows = model.encoding.block(sample.rows.array), sample.codes, sample.row_weights()
            scores, _ = members.held_out(*rows, model.priors)
        if scores is None and not self.past:
            return default_blend(len(labels)), self.past
        return learn(scores, self.past, labels, members.usable, model.scaled.total)
