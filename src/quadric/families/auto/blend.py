"""Learning how to weight the members' leave-one-out scores.

Scores are s_k = ln P_k + b_k + Σ_e w_e L_ek with w ≥ 0, and probabilities go as
(1 + (max s − s_k)/ν)^−ν. For each ν the penalised cross-entropy is minimised by Newton's method.
Few rows tell the weights poorly, so the result leans toward the one member that describes the rows
best, unless the blend classifies them clearly better.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from quadric.data.labels import locate, union

TAILS = (2.0, 8.0, 1024.0)  # powers of two, so that squaring gives the probabilities
MOST_ROWS = 3000
"""The blend stands on at most this many rows."""
MOST_BIASED_CLASSES = 256
"""With more classes than this, each has too few rows in the sample for a bias of its own."""

_TAIL_HANDICAPS = (0.0, 1.0, 2.0)  # a lighter tail must earn its confidence
_WEIGHT_PENALTY, _BIAS_PENALTY = 0.015, 1.5
_BLEND_HANDICAP = 3.0  # about what fitting the weights gains by chance over a single member


class Blend(NamedTuple):
    """Each member's weight (E,), each class's bias (K,), and the tail ν."""

    weights: np.ndarray
    bias: np.ndarray
    tail: float


@dataclass(frozen=True, eq=False)
class PastLoss:
    """What rows that are gone said about the blend: their loss to second order, for each tail.

    The loss at θ is about level + slope·θ + θ·curvature·θ/2, where θ holds the members' weights
    times their `margins`, and then the biases of `labels`. Losses add, so lessons merge.

    Attributes:
        fits: (E,), each member's mean log density for a row's own class.
        support: The number of sampled rows behind the loss.
        rows: The number of the model's rows that those stood for.
    """

    labels: np.ndarray
    margins: np.ndarray
    fits: np.ndarray
    level: np.ndarray
    slope: np.ndarray
    curvature: np.ndarray
    support: float
    rows: float

    def over(self, labels: np.ndarray) -> PastLoss:
        """The same lessons with a bias for each of `labels`, if those are few enough."""
        labels = labels if len(labels) <= MOST_BIASED_CLASSES else labels[:0]
        members, where = len(self.margins), locate(labels, self.labels)
        source = np.concatenate([np.arange(members), where + members])
        known = np.concatenate([np.ones(members), (where >= 0) * 1.0])
        curvature = self.curvature[:, source][:, :, source] * (known[:, None] * known)
        return replace(
            self, labels=labels, slope=self.slope[:, source] * known, curvature=curvature
        )

    def counting(self, share: float) -> PastLoss:
        """The lessons with the loss multiplied by `share`."""
        names = ("level", "slope", "curvature", "support")
        return replace(self, **{name: getattr(self, name) * share for name in names})

    def faded(self, factor: float) -> PastLoss:
        """The lessons of rows whose weights have been multiplied by `factor`."""
        return replace(self.counting(factor), rows=self.rows * factor)

    def __add__(self, other: PastLoss) -> PastLoss:
        labels, rows = union(self.labels, other.labels)[0], self.rows + other.rows
        ours, theirs = (
            each.over(labels).counting(fair_share(each.support, each.rows, rows))
            for each in (self, other)
        )
        support = ours.support + theirs.support
        share = theirs.support / max(support, 1e-300)
        margins = ours.margins + (theirs.margins - ours.margins) * share
        fits = ours.fits + (theirs.fits - ours.fits) * share
        sums = {n: getattr(ours, n) + getattr(theirs, n) for n in ("level", "slope", "curvature")}
        return PastLoss(ours.labels, margins, fits, support=support, rows=rows, **sums)


def fair_share(support: float, rows: float, all_rows: float) -> float:
    """What a sample's loss is multiplied by, to count no more than the rows it stands for."""
    return min(1.0, MOST_ROWS * rows / max(all_rows * support, 1e-300))


class Cases(NamedTuple):
    """Rows to learn from: the members' scores (E, C, n) for C of the classes, at `classes` (C,).

    `truth` (n,) indexes those C. `weights` (n,) sum to the number of rows that they are worth.
    """

    scores: np.ndarray
    classes: np.ndarray
    log_priors: np.ndarray
    truth: np.ndarray
    weights: np.ndarray

    def only(self, kept: np.ndarray) -> Cases:
        """Some of the rows."""
        return self._replace(
            scores=self.scores[:, :, kept], truth=self.truth[kept], weights=self.weights[kept]
        )

    def fits(self) -> np.ndarray:
        """Each member's mean log density for a row's own class, (E,)."""
        own = self.scores[:, self.truth, np.arange(len(self.truth))]
        return own @ self.weights / self.weights.sum()

    def margins(self) -> np.ndarray:
        """Each member's mean absolute lead of the own class over the best other, (E,)."""
        own = slice(None), self.truth, np.arange(len(self.truth))
        others = self.scores.copy()
        others[own] = -np.inf
        lead = self.scores[own] - others.max(axis=1)
        return np.maximum(np.abs(lead) @ self.weights / self.weights.sum(), 1e-6)


def learn(
    cases: Cases | None,
    earlier: PastLoss | None,
    labels: np.ndarray,
    usable: np.ndarray,
    rows: float,
) -> tuple[Blend, PastLoss]:
    """The best blend of the `usable` members (E,) by these cases and by earlier lessons.

    The lessons that come back cover both, for a model of that many `rows`.
    """
    members, biased = len(usable), len(labels) <= MOST_BIASED_CLASSES
    size, tails = members + biased * len(labels), len(TAILS)
    blank = np.zeros(tails), np.zeros((tails, size)), np.zeros((tails, size, size))
    past = PastLoss(
        labels[: size - members], np.zeros(members), np.zeros(members), *blank, 0.0, 0.0
    )
    if earlier is not None:
        past = earlier.over(labels).counting(fair_share(earlier.support, earlier.rows, rows))
    support, margins, fits, loss = past.support, past.margins, past.fits, None
    if cases is not None:
        share = fair_share(cases.weights.sum(), max(rows - past.rows, 0), rows) if earlier else 1.0
        support += share * cases.weights.sum()
        new = 1 - past.support / support
        margins, fits = (
            margins + (cases.margins() - margins) * new,
            fits + (cases.fits() - fits) * new,
        )
        loss = _Loss(cases, margins, share, size, 1 / (support + 2))

    penalty = 2 * np.repeat([_WEIGHT_PENALTY, _BIAS_PENALTY], [members, size - members])
    allowed = np.concatenate([usable, np.ones(size - members, bool)])
    point = np.concatenate([usable * 2 / usable.sum(), np.zeros(size - members)])
    level, slope, curvature = past.level.copy(), past.slope.copy(), past.curvature.copy()
    results = []
    for t, tail in enumerate(TAILS):
        fixed = past.level[t], past.slope[t], past.curvature[t] + np.diag(penalty)
        point, value = _newton(loss, tail, fixed, point, members, allowed)
        results.append((value + _TAIL_HANDICAPS[t], value, tail, fixed, point))
        if loss is not None:
            at, gradient, hessian = loss.value(point, tail), *loss.derivatives(exact=False)
            level[t] += at - gradient @ point + point @ hessian @ point / 2
            slope[t] += gradient - hessian @ point
            curvature[t] += hessian
    _, value, tail, fixed, point = min(results, key=lambda result: result[0])
    alone = np.arange(size) == np.where(usable, fits, -np.inf).argmax()
    single, worse = _newton(loss, tail, fixed, alone * point[:members].sum(), members, alone)
    point = point + (single - point) / (1 + np.exp(min(worse - value - _BLEND_HANDICAP, 700)))
    point[:members] *= point[:members] > 1e-12 * point[:members].sum()
    blend = Blend(
        point[:members] / margins, point[members:] if biased else np.zeros(len(labels)), tail
    )
    return blend, PastLoss(past.labels, margins, fits, level, slope, curvature, support, rows)


class _Loss:
    """The cases' cross-entropy, with a share `doubt` of each target spread over the other classes.

    `derivatives` are those at the point of the last `value`.
    """

    def __init__(
        self, cases: Cases, margins: np.ndarray, share: float, size: int, doubt: float
    ) -> None:
        members, classes, length = cases.scores.shape
        self.columns = np.arange(length)
        own = cases.scores[:, cases.truth, self.columns][:, None]
        self.scores = (cases.scores - own) / margins[:, None, None]
        # A row's scores matter up to a constant. They are kept as leads over these classes.
        self.leaders = (np.arange(classes)[:, None] == cases.truth) * 1.0
        self.log_priors, self.weights, self.size = cases.log_priors, cases.weights * share, size
        self.biased = cases.classes + members if size > members else None
        self.targets = np.full((classes, length), doubt / (classes - 1))
        self.targets[cases.truth, self.columns] = 1 - doubt

    def value(self, point: np.ndarray, tail: float) -> float:
        members, classes, length = self.scores.shape
        offsets = self.log_priors + (0 if self.biased is None else point[self.biased])
        scores = (point[:members] @ self.scores.reshape(members, -1)).reshape(classes, length)
        scores += offsets[:, None]
        gap = scores.max(axis=0) - scores
        self.tail, self.best = tail, gap == 0
        self.pull = tail / (tail + gap)
        logs = tail * np.log(self.pull)
        self.probabilities = np.exp(logs)
        totals = self.probabilities.sum(axis=0)
        self.probabilities /= totals
        return float(self.weights @ (np.log(totals) - (self.targets * logs).sum(axis=0)))

    def derivatives(self, exact: bool) -> tuple[np.ndarray, np.ndarray]:
        """The gradient, and the Hessian or else its positive semi-definite Gauss–Newton part."""
        members, weights = len(self.scores), self.weights
        best = self.best / self.best.sum(axis=0)
        leads, moved = self.scores, np.flatnonzero((best != self.leaders).any(axis=0))
        leads[:, :, moved] -= np.einsum("ekn,kn->en", leads[:, :, moved], best[:, moved])[:, None]
        self.leaders = best
        flat = leads.reshape(members, -1)
        expected = self.probabilities * self.pull
        errors = (expected - self.targets * self.pull) * weights
        bends = (expected * weights + exact * errors / self.tail) * self.pull
        means = np.einsum("ekn,kn->en", leads, expected)
        bent = leads * bends
        gradient, hessian = np.zeros(self.size), np.zeros((self.size, self.size))
        gradient[:members] = flat @ errors.ravel()
        hessian[:members, :members] = bent.reshape(members, -1) @ flat.T - means * weights @ means.T
        if self.biased is not None:
            # A bias moves a class's lead by 1, less 1 if it is the best class's.
            shifts = expected - best * expected.sum(axis=0)
            gradient[self.biased] = errors.sum(axis=1) - best @ errors.sum(axis=0)
            across = bent @ np.ones(len(weights)) - np.ones(len(best)) @ bent @ best.T
            across -= means * weights @ shifts.T
            hessian[:members, self.biased], hessian[self.biased, :members] = across, across.T
            paired = bends @ best.T
            among = (
                np.diag(bends.sum(axis=1)) + best * bends.sum(axis=0) @ best.T - paired - paired.T
            )
            hessian[self.biased[:, None], self.biased] = among - shifts * weights @ shifts.T
        return gradient, hessian


def _newton(
    loss: _Loss | None,
    tail: float,
    fixed: tuple[float, np.ndarray, np.ndarray],
    point: np.ndarray,
    members: int,
    allowed: np.ndarray,
) -> tuple[np.ndarray, float]:
    """Where the loss plus a `fixed` quadratic is least, and that value."""
    level, slope, curvature = fixed

    def total(at: np.ndarray) -> float:
        return level + slope @ at + at @ curvature @ at / 2 + (loss.value(at, tail) if loss else 0)

    value, near = total(point), False
    for _ in range(50):
        gradient, hessian = slope + curvature @ point, curvature
        if loss is not None:
            more_gradient, more_hessian = loss.derivatives(exact=near)
            if near and np.linalg.eigvalsh(hessian + more_hessian)[0] <= 0:
                more_hessian = loss.derivatives(exact=False)[1]
            gradient, hessian = gradient + more_gradient, hessian + more_hessian
        step = (
            _least_of_quadratic(hessian, hessian @ point - gradient, point, members, allowed)
            - point
        )
        promised = -gradient @ step
        for length in (1, 1 / 2, 1 / 4, 1 / 16, 1 / 64, 1 / 1024):
            if (trial := total(point + length * step)) <= value - 0.1 * length * promised + 1e-10:
                break
        else:
            break
        point, value, near = point + length * step, trial, promised < 1
        if promised * length < 1e-5:
            break
    return point, value


def _least_of_quadratic(
    matrix: np.ndarray, target: np.ndarray, point: np.ndarray, members: int, allowed: np.ndarray
) -> np.ndarray:
    """Minimise x·matrix·x/2 − target·x with x[:members] ≥ 0, by active sets from `point`."""
    bounded = np.arange(len(point)) < members
    free = allowed & (~bounded | (point > 0))
    for _ in range(4 * members):
        at, trial = np.flatnonzero(free), np.zeros(len(point))
        trial[at] = np.linalg.solve(matrix[at[:, None], at], target[at])
        if (crossing := np.flatnonzero(trial[:members] < 0)).size:
            reach = point[crossing] / (point[crossing] - trial[crossing])
            point = point + reach.min() * (trial - point)
            free[crossing[reach.argmin()]] = False
            point = np.where(bounded, np.maximum(point, 0) * free, point)
            continue
        point, urge = trial, (target - matrix @ trial) * (allowed & ~free)
        if urge.max() <= 1e-9:
            break
        free[urge.argmax()] = True
    return point
