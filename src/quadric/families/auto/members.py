"""The default model: members of the covariance family, blended and collapsed to one quadric."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from quadric.covariance.linalg import factor_of_precision
from quadric.densities import Densities
from quadric.estimation.left_out import Downdate, LeftOut
from quadric.estimation.regularised import Regularisation
from quadric.estimation.scaled import ScaledMoments
from quadric.families.auto.blend import MOST_BIASED_CLASSES, MOST_ROWS, Blend, Cases
from quadric.moments.sample import equal_share

MEMBERS = (
    (1.0, 0.001),
    (1.0, 0.1),
    (1.0, 0.5),
    (1.0, 1.0),
    (0.1, 0.001),
    (0.1, 0.1),
    (0.1, 0.5),
    (0.0, 0.001),
    (0.0, 0.1),
    (0.0, 0.5),
)
"""Each member's pooling and shrinkage. Model files index their weights by this order."""

_MOST_SCORES = 1 << 21  # classes × rows in the cases, which Newton's method holds per member


class Members:
    """The members for some moments. With a shared scatter only the pooled ones are `usable`."""

    def __init__(self, pooled: ScaledMoments) -> None:
        self.pooled = pooled
        self.usable = np.array([a == 1 or pooled.moments.form == "full" for a, _ in MEMBERS])

    def __getitem__(self, member: int) -> Regularisation:
        pooling, shrinkage = MEMBERS[member]
        # A class of one row has no covariance of its own, and no left-out row to show it.
        each = pooling if pooling == 1 else np.where(self.pooled.freedom < 1, 1.0, pooling)
        return Regularisation.of(self.pooled, each, shrinkage, "unbiased", least_height=1)

    def left_out_scores(
        self, left: LeftOut, wanted: np.ndarray
    ) -> Iterator[tuple[int, slice, np.ndarray]]:
        """Each wanted member, a span of the rows, and their log densities, classes × rows."""
        step = max(256, (1 << 16) // max(len(self.pooled.count), left.rows.shape[1]))
        for member in np.flatnonzero(wanted).tolist():
            downdate = Downdate(self.pooled, self[member], self.pooled.count)
            for start in range(0, len(left.codes), step):
                span = slice(start, start + step)
                part = LeftOut(*(values[span] for values in left))
                yield member, span, downdate(part, uncertain_centres=True)[0]

    def cases(
        self, rows: np.ndarray, codes: np.ndarray, weights: np.ndarray, priors: np.ndarray
    ) -> tuple[Cases | None, np.ndarray]:
        """Cases from a class-balanced choice of the rows, and where those stand among them.

        There are none unless two classes have rows that can be left out.
        """
        pooled, weights = self.pooled, weights * self.pooled.weight_scale
        rest = pooled.count[codes] - np.minimum(weights, 1)
        index = np.flatnonzero((rest > 0.5) & (priors[codes] > 0) & (weights > 1e-6))
        index, worth = self._thinned(rows, codes, weights, index)
        totals = np.bincount(codes[index], worth, len(priors))
        if np.count_nonzero(totals) < 2:
            return None, index
        # A class without cases would only ever be told to lower its bias.
        classes = np.flatnonzero(totals if len(priors) <= MOST_BIASED_CLASSES else priors)
        back_to_priors = priors / np.where(totals > 0, totals, np.inf)
        worth = worth * back_to_priors[codes[index]] * totals.sum() / (back_to_priors @ totals)
        left = LeftOut(rows[index], codes[index], np.minimum(weights[index], 1))
        scores = np.zeros((len(MEMBERS), len(classes), len(index)))
        for member, span, values in self.left_out_scores(left, self.usable):
            scores[member, :, span] = values[classes]
        truth = np.searchsorted(classes, left.codes)
        return Cases(scores, classes, np.log(priors[classes]), truth, worth), index

    def collapse(self, blend: Blend) -> Densities:
        """One Gaussian per class whose log density is the blend of the members'."""
        pooled, weights = self.pooled, blend.weights
        if not weights.any():  # nothing helps, so that the priors decide
            weights = default_blend(len(pooled.count)).weights * 1e-12
        classes = (
            len(pooled.count)
            if any(w and a < 1 for w, (a, _) in zip(weights, MEMBERS, strict=True))
            else 1
        )
        precisions = np.zeros((classes, pooled.width, pooled.width))
        blended = np.zeros(len(pooled.count))
        for member in np.flatnonzero(weights).tolist():
            gaussians = self[member].gaussians(pooled)
            factors = gaussians.factors
            if not pooled.live.all():
                factors = factors[:, pooled.live][:, :, pooled.live]
            factors = factors * (pooled.scale * np.sqrt(weights[member]))
            precisions += factors.swapaxes(1, 2) @ factors
            blended += weights[member] * gaussians.log_determinants
        factors, power = factor_of_precision(precisions), float(weights.sum())
        own = pooled.width * np.log(power) - 2 * np.log(factors.diagonal(0, 1, 2)).sum(axis=1)
        plain = pooled.densities(factors, own)
        return replace(
            plain,
            power=power,
            bias=blend.bias + (power * plain.log_determinants - blended) / 2,
            sharpness=1 / (1 + 1 / np.maximum(pooled.count, 1)),
        )

    def _thinned(
        self, rows: np.ndarray, codes: np.ndarray, weights: np.ndarray, index: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows at equal steps of weight through each large class, and what each is worth."""
        room = min(MOST_ROWS, _MOST_SCORES // len(self.pooled.count))
        if len(index) <= room:
            return index, weights[index]
        index = index[inside_out(self.pooled, rows[index], codes[index])]
        sizes = np.bincount(codes[index])
        share, chosen, worth = equal_share(sizes, room), [], []
        for part in np.split(index, np.cumsum(sizes)[:-1]):
            counts = weights[part]
            if len(part) > share:
                total = counts.sum()
                # The odd phase keeps whole weights off the steps, where rounding would choose.
                hits = np.diff(
                    np.floor(np.cumsum(counts) * (share / total) + 0.5123456789), prepend=0
                )
                part, counts = part[hits > 0], hits[hits > 0] * min(1, total / share)
            chosen.append(part)
            worth.append(counts)
        step = -(-sum(map(len, chosen)) // room)  # above 1 only with more classes than room
        return np.concatenate(chosen)[::step], np.concatenate(worth)[::step]


def inside_out(pooled: ScaledMoments, rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """An order by class, then by distance from its mean, which no unit or row order changes."""
    scaled = np.nan_to_num((rows - pooled.centres[codes])[:, pooled.live] / pooled.scale)
    order = np.argsort(np.einsum("ij,ij->i", scaled, scaled))
    return order[np.argsort(codes[order], kind="stable")]


def default_blend(classes: int) -> Blend:
    """For when no row can be left out: the member that needs the fewest rows."""
    return Blend(np.array([float(member == (1, 1)) for member in MEMBERS]), np.zeros(classes), 2.0)


_SHAPES = {
    1.0: "one covariance for all classes",
    0.1: "each class's covariance, partly pooled",
    0.0: "each class's own covariance",
}
_TAILS = {2: "heavy tails, so that no odd row is met with certainty", 8: "moderate tails"}


def in_words(blend: Blend) -> list[str]:
    """What a blend chose: a line for each member that counts, largest first, and the tail."""
    total, lines = blend.weights.sum(), []
    for member in np.argsort(-blend.weights)[: np.count_nonzero(blend.weights > 0.005 * total)]:
        pooling, shrinkage = MEMBERS[member]
        target = ", without correlations" if shrinkage == 1 else f", shrunk by {shrinkage:.0%}"
        share = blend.weights[member] / total
        lines.append(f"{share:.0%} {_SHAPES[pooling]}{target * (shrinkage >= 0.01)}")
    tails = _TAILS.get(int(blend.tail), "Gaussian tails")
    return [
        *(lines or ["No member beat the priors."]),
        f"The weights sum to {total:.2g}; probabilities have {tails}.",
    ]
