"""Learning the flexible model's blend, with the default model's loss and optimiser.

Scores are s_k = ln P_k + b_k + Σ_e w_e g(L_ek), with w ≥ 0. Here g takes a member's scores less
their best and over its mean margin, z ≤ 0, to −c ln(1 − z/c), so that no member is ever certain.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from quadric.data.batch import Batch
from quadric.estimation.copies import Observations
from quadric.families.auto.blend import MOST_ROWS, cross_entropy, to_second_order
from quadric.families.auto.cross_entropy import HeldOut
from quadric.families.auto.learning import counted, observations, rival_priors
from quadric.families.auto.members import MEMBERS, Members
from quadric.families.auto.newton import Objective, minimise
from quadric.families.auto.past_loss import TAILS, PastLoss
from quadric.families.auto.scoring import fold_by_fold, row_by_row
from quadric.families.flexible.basis import LARGE, Basis
from quadric.families.flexible.members import KINDS, FlexibleMembers
from quadric.families.flexible.moments import BasisMoments
from quadric.families.folds import folds_of_groups, has_groups
from quadric.families.training import Training
from quadric.moments.level_counts import LevelCounts
from quadric.saved import Record, numbers

_TAIL = TAILS[-1]  # as good as Bayes' theorem, which the rule applies
_SCORED_ROWS = 1500  # of a small sample; more cost time and gain nothing
_FOLDS = 5
SOFTENING = 2.0
_WEIGHT_PENALTY, _BIAS_PENALTY = 0.1, 3.0
_EVENNESS = 10.0  # over the number of rows, the penalty on the weights' differences


class SoftBlend(NamedTuple):
    """Each member's weight and margin (E,), and each class's bias (K,)."""

    weights: np.ndarray
    margins: np.ndarray
    bias: np.ndarray

    def saved(self) -> Record:
        """The blend's record."""
        return self._asdict()

    @classmethod
    def restored(cls, record: Record, classes: int) -> SoftBlend:
        """The inverse of `saved`."""
        return cls(
            numbers(record, "weights", KINDS.shape, least=0),
            numbers(record, "margins", KINDS.shape, least=1e-300),
            numbers(record, "bias", (classes,)),
        )


def softened(scores: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """g of scores (E, K, n), for margins (E, 1, 1)."""
    behind = np.maximum.reduce(scores, axis=1, keepdims=True) - scores
    behind /= margins * SOFTENING
    np.log1p(behind, out=behind)
    behind *= -SOFTENING
    return behind


def learned(
    model: Training, basis: Basis, sums: BasisMoments, past: PastLoss
) -> tuple[FlexibleMembers, SoftBlend, PastLoss]:
    """The members, their blend, and its loss. `past` is of the rows before the sample's."""
    moments, sample = model.scaled.moments, observations(model)
    past = past.over(moments.labels)
    loss, new = counted(past, sample, moments.count)
    members = FlexibleMembers(Members.of(model, loss.units), basis, sums.over(moments.labels))
    loss = loss.counting(past.share_met(members.scaled.count))
    worth = model.priors * members.scaled.total * new / np.maximum(moments.count, 1e-300)
    rows = _scored(members, sample, worth)
    rivals = rival_priors(loss, rows, model.priors, members.scaled.count)
    if not len(classes := np.flatnonzero(rivals)):
        return members, _cautious_blend(members), loss
    # Earlier rows never met a new class, so they could not object to any bias in its favour.
    unmet = loss.scored.any() and (past.weight[classes] == 0).any()
    return members, *_learn(rows, classes, rivals, loss, members.usable, biased=not unmet)


def _scored(members: FlexibleMembers, sample: Observations | None, worth: np.ndarray) -> HeldOut:
    """The sample's held-out scores: by group, unless that leaves nothing to tell apart."""
    if sample is None:
        return HeldOut.none(len(KINDS), len(worth))
    if has_groups(sample.batch) and (fold := folds_of_groups(sample.batch, _FOLDS)).any():
        without = partial(_members_without, members, sample.batch)
        scores = fold_by_fold(members, sample.batch, fold, worth, without)
        if np.count_nonzero(scores.class_totals(len(worth))) > 1:
            return scores
    if sample.batch.rows.length <= LARGE:
        return row_by_row(members, sample, worth, _SCORED_ROWS)[0]
    kept = np.flatnonzero(members.basis.reserved(sample.batch.rows.array))
    sample = Observations(sample.batch.taken(kept), sample.removed[kept], sample.units)
    return row_by_row(members, sample, worth)[0]


def _members_without(members: FlexibleMembers, sample: Batch, held: np.ndarray) -> FlexibleMembers:
    """Of the sample less the `held` rows."""
    rest, plain = sample.without(held), members.plain
    levels = LevelCounts.of(rest, plain.encoding.schema).tables
    plain = replace(plain, level_counts={at: levels[at] for at in plain.level_counts})
    return FlexibleMembers(plain, members.basis, BasisMoments.of(rest, members.basis))


def _learn(
    rows: HeldOut,
    classes: np.ndarray,
    priors: np.ndarray,
    earlier: PastLoss,
    usable: np.ndarray,
    biased: bool,
) -> tuple[SoftBlend, PastLoss]:
    """The best blend of the `usable` members, and the `earlier` loss plus that of the `rows`."""
    whole = earlier.with_means_of(rows.among(classes, priors))
    margins, share = whole.margins[:, None, None], min(1, MOST_ROWS / whole.scored.sum())
    # Softened scores are in units of the margins already, which `cross_entropy` divides by.
    soft = replace(rows, scores=softened(rows.scores, margins) * margins).among(classes, priors)
    entropy, past = cross_entropy(soft, whole, share), whole.counting(share)
    members, biases = len(usable), past.slope.shape[1] - len(usable)
    penalty = _penalty(usable, biases, whole.scored.sum())
    objective = Objective(
        entropy, _TAIL, past.level[0], past.slope[0], past.curvature[0] + penalty, members
    )
    start = np.append(usable * 2 / usable.sum(), np.zeros(biases))
    best = minimise(objective, start, np.append(usable, np.full(biases, biased)))
    weights, bias = np.split(best.point, [members])
    blend = SoftBlend(
        weights * (weights > 1e-9), whole.margins, bias if biases else np.zeros(len(priors))
    )
    return blend, to_second_order(past, entropy, [best]).counting(1 / share)


def _penalty(usable: np.ndarray, biases: int, rows: float) -> np.ndarray:
    """Few rows tell the members apart poorly, so their weights are then drawn together."""
    members = len(usable)
    penalty = np.diag(np.repeat([_WEIGHT_PENALTY, _BIAS_PENALTY], [members, biases]))
    differences = np.diag(usable * 1.0) - np.outer(usable, usable) / usable.sum()
    penalty[:members, :members] += differences * _EVENNESS / rows
    return 2 * penalty


def _cautious_blend(members: FlexibleMembers) -> SoftBlend:
    """For when no row can be left out: one pooled covariance, much shrunk and tempered."""
    weights = (np.arange(len(KINDS)) == MEMBERS.index((1.0, 0.5))) * 0.25
    margins = np.full(len(KINDS), np.sqrt(members.moments.width))
    return SoftBlend(weights, margins, np.zeros(len(members.units)))
