"""Learning how to weight the members' held-out scores.

Scores are s_k = ln P_k + b_k + Σ_e w_e L_ek with w ≥ 0, and probabilities go as
(1 + (max s − s_k)/ν)^−ν. For each ν the penalised cross-entropy is minimised by Newton's method.
Few rows tell the weights poorly, so the result leans toward the one member that describes the rows
best, unless the blend classifies them clearly better.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quadric.families.auto.cross_entropy import CrossEntropy, HeldOut
from quadric.families.auto.newton import Minimum, Objective, minimise
from quadric.families.auto.past_loss import TAILS, PastLoss
from quadric.saved import Record, numbers, require

MOST_ROWS = 3000
"""The blend is learned from at most this many rows, and its loss counts for no more."""

_TAIL_HANDICAPS = (0, 1, 2)  # a light tail must earn its confidence
_LEAST_REAL_SHARE, _UNTESTED_TAIL = 0.25, 1.5  # a blend of stand-ins must be the more cautious
_WEIGHT_PENALTY, _BIAS_PENALTY = 0.015, 1.5
_FEW_ROWS = 6  # below about this many, the error of a class's mean rules its bias
_BLEND_HANDICAP = 3.0  # about what fitting the weights gains by chance over a single member


class Blend(NamedTuple):
    """Each Gaussian member's weight, each class's bias (K,), the tail ν, and the levels' weight."""

    weights: np.ndarray
    bias: np.ndarray
    tail: float
    levels: float = 0.0

    def saved(self) -> Record:
        """The blend's record."""
        return {
            "weights": self.weights,
            "bias": self.bias,
            "tail": self.tail,
            "levels": self.levels,
        }

    @classmethod
    def restored(cls, record: Record, usable: np.ndarray, classes: int) -> Blend:
        """The inverse of `saved`."""
        weights = numbers(record, "weights", usable.shape, least=0)
        tail = numbers(record, "tail", (), least=1e-3)
        require((tail < TAILS[0] or tail in TAILS) and not weights[~usable].any(), "blend")
        return cls(
            weights,
            numbers(record, "bias", (classes,)),
            tail,
            numbers(record, "levels", (), least=0),
        )


def learn(
    rows: HeldOut, stand_ins: HeldOut, earlier: PastLoss, usable: np.ndarray, count: np.ndarray
) -> tuple[Blend, PastLoss]:
    """The best blend of the `usable` members (E,), and the `earlier` loss plus that of the `rows`.

    The last member is the levels' frequencies, and the others are Gaussian. The classes have
    `count` (K,) observations. The `stand_ins` help to choose the weights. But they know nothing of
    odd rows, so they have no say in the tail, and they are not remembered.
    """
    real = earlier.with_means_of(rows)
    both = real.with_means_of(stand_ins)
    share = min(1, MOST_ROWS / both.scored.sum())
    entropy = real_entropy = cross_entropy(rows + stand_ins, both, share)
    if len(stand_ins.truth):
        real_entropy = cross_entropy(rows, both, share)
    minima = _minimum_for_each_tail(earlier.counting(share), entropy, usable, count)
    values = [each.objective._replace(entropy=real_entropy).value(each.point) for each in minima]
    best = minima[np.add(values, _TAIL_HANDICAPS).argmin()]
    likeliest = int(np.where(usable, both.fits, -np.inf)[:-1].argmax())
    point = _toward_best_member(best, likeliest, usable[-1])
    untested = real.scored.sum() < _LEAST_REAL_SHARE * both.scored.sum()
    tail = _UNTESTED_TAIL if untested else best.objective.tail
    blend = _as_blend(point, both.margins, len(both.labels), tail)
    return blend, to_second_order(real.counting(share), real_entropy, minima).counting(1 / share)


def cross_entropy(rows: HeldOut, whole: PastLoss, share: float) -> CrossEntropy:
    """The rows' part in the `whole` loss, multiplied by `share`."""
    smoothing = 1 / (share * whole.scored.sum() + 2)
    return CrossEntropy(rows, whole.margins, share, whole.slope.shape[1], smoothing)


def _minimum_for_each_tail(
    past: PastLoss, entropy: CrossEntropy, usable: np.ndarray, count: np.ndarray
) -> list[Minimum]:
    """Of the penalised loss. Each search starts where the last one ended."""
    members, biases = len(usable), past.slope.shape[1] - len(usable)
    # A mean of m rows shifts all its class's scores by a chance amount that goes as 1 / m.
    on_biases = _BIAS_PENALTY / (1 + (_FEW_ROWS / np.maximum(count[:biases], 1)) ** 2)
    penalty = 2 * np.diag(np.append(np.full(members, _WEIGHT_PENALTY), on_biases))
    allowed = np.concatenate([usable, np.ones(biases, bool)])
    point, minima = np.concatenate([usable * 2 / usable.sum(), np.zeros(biases)]), []
    for t, tail in enumerate(TAILS):
        quadratic = past.level[t], past.slope[t], past.curvature[t] + penalty
        minima.append(minimise(Objective(entropy, tail, *quadratic, members), point, allowed))
        point = minima[-1].point
    return minima


def _toward_best_member(best: Minimum, member: int, has_levels: bool) -> np.ndarray:
    """The point moved toward that Gaussian member alone, unless the blend is clearly the better."""
    levels, start = best.objective.members - 1, np.zeros(len(best.point))
    start[[member, levels]] = best.point[:levels].sum(), best.point[levels]
    allowed = np.isin(np.arange(len(start)), [member, levels] if has_levels else member)
    single = minimise(best.objective, start, allowed)
    share = 1 / (1 + np.exp(min(single.value - best.value - _BLEND_HANDICAP, 700)))
    return best.point + (single.point - best.point) * share


def _as_blend(point: np.ndarray, margins: np.ndarray, classes: int, tail: float) -> Blend:
    weights, bias = np.split(point, [len(margins)])
    weights = weights * (weights > 1e-12 * weights.sum()) / margins
    return Blend(weights[:-1], bias if len(bias) else np.zeros(classes), tail, float(weights[-1]))


def to_second_order(past: PastLoss, entropy: CrossEntropy, minima: list[Minimum]) -> PastLoss:
    """The past loss plus the cross-entropy, expanded about each tail's minimum."""
    level, slope, curvature = past.level.copy(), past.slope.copy(), past.curvature.copy()
    for t, (objective, point, _) in enumerate(minima):
        value = entropy.value(point, objective.tail)
        gradient, hessian = entropy.derivatives(exact=False)
        level[t] += value - gradient @ point + point @ hessian @ point / 2
        slope[t] += gradient - hessian @ point
        curvature[t] += hessian
    return replace(past, level=level, slope=slope, curvature=curvature)
