"""Learning how to weight the members' leave-one-out scores.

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
from quadric.families.auto.past_loss import TAILS, PastLoss, fair_share
from quadric.saved import Record, numbers, require

_TAIL_HANDICAPS = dict(zip(TAILS, (0, 1, 2), strict=True))  # a light tail must earn its confidence
_WEIGHT_PENALTY, _BIAS_PENALTY = 0.015, 1.5
_BLEND_HANDICAP = 3.0  # about what fitting the weights gains by chance over a single member


class Blend(NamedTuple):
    """Each member's weight (E,), each class's bias (K,), and the tail ν."""

    weights: np.ndarray
    bias: np.ndarray
    tail: float

    def saved(self) -> Record:
        """The blend's record."""
        return {"weights": self.weights, "bias": self.bias, "tail": self.tail}

    @classmethod
    def restored(cls, record: Record, usable: np.ndarray, classes: int) -> Blend:
        """The inverse of `saved`."""
        weights = numbers(record, "weights", usable.shape, least=0)
        require(record["tail"] in TAILS and not weights[~usable].any(), "blend")
        return cls(weights, numbers(record, "bias", (classes,)), record["tail"])


def learn(
    held_out: HeldOut | None, earlier: PastLoss, labels: np.ndarray, usable: np.ndarray, rows: float
) -> tuple[Blend, PastLoss]:
    """The best blend of the `usable` members (E,), and the loss so far on that many rows."""
    past, entropy = _weighed_together(held_out, earlier.over(labels), rows)
    minima = _minimum_for_each_tail(past, entropy, usable)
    best = min(minima, key=lambda each: each.value + _TAIL_HANDICAPS[each.objective.tail])
    point = _toward_best_member(best, np.where(usable, past.fits, -np.inf).argmax())
    blend = _as_blend(point, past.margins, len(labels), best.objective.tail)
    return blend, _to_second_order(past, entropy, minima)


def _weighed_together(
    held_out: HeldOut | None, earlier: PastLoss, rows: float
) -> tuple[PastLoss, CrossEntropy | None]:
    """The two losses, each counting for its own rows. The first takes the joint margins."""
    past = replace(earlier.counting(fair_share(earlier.support, earlier.rows, rows)), rows=rows)
    if held_out is None:
        return past, None
    worth = held_out.weights.sum()
    share = fair_share(worth, max(rows - earlier.rows, 0), rows) if earlier else 1.0
    support = past.support + share * worth
    new = 1 - past.support / support
    margins = past.margins + (held_out.margins() - past.margins) * new
    fits = past.fits + (held_out.fits() - past.fits) * new
    entropy = CrossEntropy(held_out, margins, share, past.slope.shape[1], 1 / (support + 2))
    return replace(past, margins=margins, fits=fits, support=support), entropy


def _minimum_for_each_tail(
    past: PastLoss, entropy: CrossEntropy | None, usable: np.ndarray
) -> list[Minimum]:
    """Of the penalised loss. Each search starts where the last one ended."""
    members, biases = len(usable), len(past.labels)
    penalty = 2 * np.diag(np.repeat([_WEIGHT_PENALTY, _BIAS_PENALTY], [members, biases]))
    allowed = np.concatenate([usable, np.ones(biases, bool)])
    point, minima = np.concatenate([usable * 2 / usable.sum(), np.zeros(biases)]), []
    for t, tail in enumerate(TAILS):
        quadratic = past.level[t], past.slope[t], past.curvature[t] + penalty
        minima.append(minimise(Objective(entropy, tail, *quadratic, members), point, allowed))
        point = minima[-1].point
    return minima


def _toward_best_member(best: Minimum, member: np.intp) -> np.ndarray:
    """The point moved toward that member alone, unless the blend is clearly the better."""
    alone, total = np.arange(len(best.point)) == member, best.point[: best.objective.members].sum()
    single = minimise(best.objective, alone * total, alone)
    share = 1 / (1 + np.exp(min(single.value - best.value - _BLEND_HANDICAP, 700)))
    return best.point + (single.point - best.point) * share


def _as_blend(point: np.ndarray, margins: np.ndarray, classes: int, tail: float) -> Blend:
    weights, bias = np.split(point, [len(margins)])
    weights = weights * (weights > 1e-12 * weights.sum()) / margins
    return Blend(weights, bias if len(bias) else np.zeros(classes), tail)


def _to_second_order(
    past: PastLoss, entropy: CrossEntropy | None, minima: list[Minimum]
) -> PastLoss:
    """The past loss plus the cross-entropy, expanded about each tail's minimum."""
    if entropy is None:
        return past
    level, slope, curvature = past.level.copy(), past.slope.copy(), past.curvature.copy()
    for t, (objective, point, _) in enumerate(minima):
        value = entropy.value(point, objective.tail)
        gradient, hessian = entropy.derivatives(exact=False)
        level[t] += value - gradient @ point + point @ hessian @ point / 2
        slope[t] += gradient - hessian @ point
        curvature[t] += hessian
    return replace(past, level=level, slope=slope, curvature=curvature)
