"""The flexible model as a family."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from quadric.data.batch import Batch
from quadric.data.labels import locate
from quadric.data.source import Source
from quadric.errors import InputError
from quadric.estimation.copies import Observations, distinct
from quadric.estimation.left_out import LeftOut
from quadric.estimation.regularised import Estimate
from quadric.estimation.scaled import ScaledMoments
from quadric.families.auto.family import Auto
from quadric.families.auto.learning import observations
from quadric.families.auto.members import Members
from quadric.families.auto.past_loss import PastLoss
from quadric.families.base import Family, constant_notes
from quadric.families.closed_form import probabilities_of
from quadric.families.flexible.basis import LARGE, Basis
from quadric.families.flexible.blend import SoftBlend, learned
from quadric.families.flexible.members import KINDS, FlexibleMembers
from quadric.families.flexible.moments import BasisMoments
from quadric.families.flexible.rule import FlexibleRule
from quadric.families.flexible.words import in_words, signs_of_outgrowing
from quadric.families.folds import by_folds, folds_of_rows, has_groups
from quadric.families.training import Seen, Training
from quadric.moments import ClassMoments
from quadric.moments.sample import identities
from quadric.saved import Record, require

_NO_LOSS = PastLoss.none(len(KINDS), tails=1)
_LEAST_FOR_A_BASIS = 30
_ENOUGH_TO_REFIT = 4000
_ENOUGH_TO_JUDGE = 100  # rows of a class
_FEW_ROWS = 600  # up to here ten folds are refitted, and then five
_BLOCK_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Flexible(Family):
    """A blend of Gaussian models of a basis: the columns, normal scores, ramps, bumps, subclasses.

    Attributes:
        basis: Another model's, which a fit is to take instead of choosing one.
        fixed, sums: Once it is fitted, its basis and the moments of all rows in it.
        past, blend, loss: As in the default model.
        members: Those that the blend was learned on, which are factorised already.
    """

    basis: Basis | None = None
    fixed: Basis | None = None
    sums: BasisMoments | None = None
    past: PastLoss = _NO_LOSS
    blend: SoftBlend | None = None
    loss: PastLoss = _NO_LOSS
    members: FlexibleMembers | None = None

    name = "flexible"
    title = "The flexible model, a learned blend of Gaussian models of ramps, bumps and subclasses"
    needs = Auto.needs
    parameter_names = ("basis",)
    contrasts = False
    leaves_copies_in = False
    scheduled = True
    most_refits = 10
    em_tolerance = 0.1  # it predicts without the moments that EM completes

    def check(self, model: Training | None = None) -> None:
        if not isinstance(self.basis, Basis | None):
            raise InputError(
                f"basis must be another flexible model's basis_, not {type(self.basis).__name__}."
            )

    def estimate(self, scaled: ScaledMoments) -> Estimate:
        return Auto().estimate(scaled)

    def fitted(self, model: Seen, source: Source) -> Flexible:
        basis = _matching(self.basis, model) if self.basis else _chosen(model)
        sums = source.fold(partial(BasisMoments.of, basis=basis, forgetting=model.fading))
        return Flexible(self.basis, basis, sums)

    def updated(self, model: Seen, source: Source, fading: float) -> Flexible:
        basis, sums = self._fitted
        # The basis of a stream's first few rows is provisional, while all rows are still at hand.
        sound = basis.rows >= _LEAST_FOR_A_BASIS and len(basis.subclasses.labels) > 1
        if not (sound or self.basis) and (rows := _all_rows(model)) is not None:
            return Flexible(None, basis := _chosen(model), BasisMoments.of(rows, basis))
        later = source.fold(partial(BasisMoments.of, basis=basis, forgetting=model.fading))
        return replace(self.after(fading), sums=sums + later)

    def reduced(self, batch: Batch) -> Flexible:
        basis, sums = self._fitted
        return replace(self.after(1), sums=sums - BasisMoments.of(batch, basis))

    def after(self, fading: float) -> Flexible:
        return Flexible(self.basis, self.fixed, self.sums, self.past.faded(fading))

    def merged(self, other: Flexible) -> Flexible:
        (basis, ours), (other_basis, theirs) = self._fitted, other._fitted
        if not basis.is_same(other_basis):
            raise InputError(
                "Cannot merge flexible models that chose different knots and centres. Add one's "
                "rows to the other with partial_fit or `quadric update`, fit the second as "
                "FlexibleDiscriminant(basis=first.basis_), or use the default model, auto."
            )
        sums = ours + replace(theirs, fading=1.0)
        return Flexible(self.basis, basis, sums, self.past + other.past)

    def relabelled(self, respell: Callable[[np.ndarray], np.ndarray]) -> Flexible:
        basis, sums = self._fitted
        subclasses = basis.subclasses.relabelled(respell(basis.subclasses.labels))
        past = replace(self.past, labels=respell(self.past.labels))
        return Flexible(None, replace(basis, subclasses=subclasses), sums.relabelled(respell), past)

    def settled(self, model: Training) -> Flexible:
        if self.blend:
            return self
        members, blend, loss = learned(model, *self._fitted, self.past)
        return replace(self, sums=members.sums, blend=blend, loss=loss, members=members)

    def rule(self, model: Training) -> FlexibleRule:
        blend = self.chosen_blend(model)
        return FlexibleRule(self._members(model).scorer(blend.weights > 0), blend, model.priors)

    def chosen_blend(self, model: Training) -> SoftBlend:
        """The blend that the model predicts with."""
        return self.blend or self.settled(model).chosen_blend(model)

    def notes(self, model: Training) -> list[str]:
        return constant_notes(model) + self.outgrown(model)

    def outgrown(self, model: Training) -> list[str]:
        return signs_of_outgrowing(*self._fitted, model)

    def description(self, model: Training) -> list[str]:
        return in_words(*self._fitted, self.chosen_blend(model))

    def held_out(self, model: Training, batch: Batch, whole: bool) -> np.ndarray:
        batch, place = distinct(batch)
        rows = Observations.of(batch, 1 / model.scaled.weight_scale)
        if not whole and self._had_no_say(batch).all():
            return self._in_closed_form(model, rows)[place]
        if whole or batch.rows.length >= _ENOUGH_TO_REFIT:
            folds = 10 if batch.rows.length <= _FEW_ROWS else 5
            return by_folds(model, rows, folds_of_rows(model, batch, folds))[place]
        if (sample := _all_rows(model)) is not None:
            sample = model.frequencies.without_lone_levels(sample)
            if (found := locate(identities(batch), identities(sample))).min() >= 0:
                return self.held_out(model, sample, whole=True)[found[place]]
        return self._in_closed_form(model, rows)[place]

    def to_judge(self, model: Training, sample: Batch) -> Batch:
        """Those that had no say in the basis, which need no refit, if each class has enough."""
        kept = np.flatnonzero(self._had_no_say(sample))
        sizes = np.bincount(sample.codes[kept], minlength=len(sample.labels))
        enough = sizes[model.scaled.count > 0].min() >= _ENOUGH_TO_JUDGE
        return sample.taken(kept) if enough and not has_groups(sample) else sample

    def saved(self) -> Record:
        basis, sums = self._fitted
        return {
            "name": self.name,
            "basis": basis.saved(),
            "borrowed": self.basis is basis,
            "moments": sums.saved(),
            "blend": self.blend and self.blend.saved(),
            "loss": self.loss.saved(),
        }

    @classmethod
    def restored(cls, record: Record, moments: ClassMoments) -> Flexible:
        basis = Basis.restored(record["basis"])
        loss = PastLoss.restored(record["loss"], len(KINDS), 1)
        require(np.array_equal(loss.labels, moments.labels), "labels")
        sums = BasisMoments.restored(record["moments"], basis, moments)
        blend = SoftBlend.restored(record["blend"], len(loss.labels))
        require(basis.subclasses or not blend.weights[KINDS == "parts"].any(), "blend")
        return cls(basis if record["borrowed"] else None, basis, sums, loss, blend, loss)

    @property
    def _fitted(self) -> tuple[Basis, BasisMoments]:
        assert self.fixed is not None
        assert self.sums is not None
        return self.fixed, self.sums

    def _had_no_say(self, batch: Batch) -> np.ndarray:
        """Which rows cannot have been among those that chose the products and centres."""
        basis = self._fitted[0]
        if basis.rows <= LARGE:
            return np.zeros(batch.rows.length, bool)
        return np.concatenate([basis.reserved(block) for _, block in batch.rows.host_blocks()])

    def _members(self, model: Training) -> FlexibleMembers:
        if self.blend and not self.members:
            return FlexibleMembers(Members.of(model, self.loss.units), *self._fitted)
        return self.members or self.settled(model)._members(model)

    def _in_closed_form(self, model: Training, rows: Observations) -> np.ndarray:
        """With each row left out of the members, but not out of the basis or the blend."""
        members, rule, batch = self._members(model), self.rule(model), rows.batch
        count, codes = members.scaled.count, batch.codes
        removed = np.minimum(rows.removed / members.units[codes], count[codes])
        result = np.empty((len(codes), len(count)))
        for span, cells in batch.rows.host_blocks(_BLOCK_ROWS * batch.rows.width):
            left = LeftOut(cells, codes[span], removed[span])
            scores = rule.combined(members.scores_without(left, cells)[rule.scorer.members])
            scores -= rule.log_priors[:, None]
            result[span] = probabilities_of(model.priors, count, scores, left, rule.tail)
        return result


def _all_rows(model: Seen) -> Batch | None:
    """The model's sample, if that is all of its rows."""
    sample, total = model.sample, model.scaled.moments.count.sum()
    return sample if sample and abs(sample.row_weights().sum() - total) <= 1e-9 * total else None


def _chosen(model: Seen) -> Basis:
    """From the model's sample."""
    sample = observations(model)
    assert sample is not None
    batch = sample.batch.taken(np.flatnonzero(sample.batch.row_weights()))
    weights, rows = batch.row_weights(), float(model.scaled.moments.rows.sum())
    unit = weights.sum() / (weights / sample.units[batch.codes]).sum()
    return Basis.of(model.encoding.schema, batch, unit, rows)


def _matching(basis: Basis, model: Seen) -> Basis:
    """The basis, if it is of the model's columns."""
    ours, theirs = model.encoding.schema, basis.columns.schema
    if (ours.shown_names, *ours.categories) != (theirs.shown_names, *theirs.categories):
        raise InputError(
            "The basis was chosen for other columns. Give the same columns in the same order, "
            "with the same ones as categories."
        )
    return basis
