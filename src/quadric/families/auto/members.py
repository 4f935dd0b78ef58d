"""The default model: members of the covariance family, blended and collapsed to one quadric."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from quadric.covariance import FullCovariance, Scatter
from quadric.covariance.linalg import factor_of_precision
from quadric.decide.rule import Tempering
from quadric.densities import Densities
from quadric.estimation.left_out import Downdate, LeftOut
from quadric.estimation.regularised import Regularisation
from quadric.estimation.scaled import ScaledMoments
from quadric.families.auto.blend import Blend
from quadric.families.auto.cross_entropy import HeldOut
from quadric.families.auto.past_loss import MOST_BIASED_CLASSES, MOST_ROWS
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

_MOST_SCORES = 1 << 21  # classes × rows of held-out scores, which Newton's method holds per member


class Members:
    """The members for some moments. With a shared scatter only the pooled ones are `usable`."""

    def __init__(self, scaled: ScaledMoments) -> None:
        self.scaled = scaled
        self.usable = usable_members(scaled.moments.scatter)

    def __getitem__(self, member: int) -> Regularisation:
        pooling, shrinkage = MEMBERS[member]
        # A class of one row has no covariance of its own, and no left-out row to show it.
        each = pooling if pooling == 1 else np.where(self.scaled.freedom < 1, 1.0, pooling)
        return Regularisation.of(self.scaled, each, shrinkage, "unbiased", least_denominator=1)

    def left_out_scores(
        self, left: LeftOut, wanted: np.ndarray
    ) -> Iterator[tuple[int, slice, np.ndarray]]:
        """Each wanted member, a span of the rows, and their log densities, classes × rows."""
        step = max(256, (1 << 16) // max(len(self.scaled.count), left.rows.shape[1]))
        for member in np.flatnonzero(wanted).tolist():
            downdate = Downdate(self.scaled, self[member], self.scaled.count)
            for start in range(0, len(left.codes), step):
                span = slice(start, start + step)
                part = LeftOut(*(values[span] for values in left))
                yield member, span, downdate(part, uncertain_centres=True)[0]

    def held_out(
        self, rows: np.ndarray, codes: np.ndarray, weights: np.ndarray, priors: np.ndarray
    ) -> tuple[HeldOut | None, np.ndarray]:
        """Scores of a class-balanced choice of the rows, and where those stand among them.

        There are none unless two classes have rows that can be left out.
        """
        scaled, weights = self.scaled, weights * self.scaled.weight_scale
        rest = scaled.count[codes] - np.minimum(weights, 1)
        index = np.flatnonzero((rest > 0.5) & (priors[codes] > 0) & (weights > 1e-6))
        index, worth = self._thinned(rows, codes, weights, index)
        totals = np.bincount(codes[index], worth, len(priors))
        if np.count_nonzero(totals) < 2:
            return None, index
        # A class without rows here would only ever be told to lower its bias.
        classes = np.flatnonzero(totals if len(priors) <= MOST_BIASED_CLASSES else priors)
        back_to_priors = priors / np.where(totals > 0, totals, np.inf)
        worth = worth * back_to_priors[codes[index]] * totals.sum() / (back_to_priors @ totals)
        left = LeftOut(rows[index], codes[index], np.minimum(weights[index], 1))
        scores = np.zeros((len(MEMBERS), len(classes), len(index)))
        for member, span, values in self.left_out_scores(left, self.usable):
            scores[member, :, span] = values[classes]
        truth = np.searchsorted(classes, left.codes)
        return HeldOut(scores, classes, np.log(priors[classes]), truth, worth), index

    def collapse(self, blend: Blend) -> tuple[Densities, Tempering]:
        """One Gaussian per class whose tempered log density is the blend of the members'."""
        scaled, weights = self.scaled, blend.weights
        if not weights.any():  # nothing helps, so that the priors decide
            weights = default_blend(len(scaled.count)).weights * 1e-12
        own = any(w and a < 1 for w, (a, _) in zip(weights, MEMBERS, strict=True))
        precisions = np.zeros((len(scaled.count) if own else 1, scaled.width, scaled.width))
        blended, live = np.zeros(len(scaled.count)), np.ix_(scaled.live, scaled.live)
        for member in np.flatnonzero(weights).tolist():
            covariance = self[member].gaussians(scaled).covariance
            each = np.array([covariance.precision(k)[live] for k in range(len(covariance))])
            precisions += each * (np.outer(scaled.scale, scaled.scale) * weights[member])
            blended += weights[member] * covariance.log_determinants
        factors, power = factor_of_precision(precisions), float(weights.sum())
        volumes = scaled.width * np.log(power) - 2 * np.log(factors.diagonal(0, 1, 2)).sum(axis=1)
        gaussians = scaled.gaussians(FullCovariance, factors, volumes)
        bias = blend.bias + (power * gaussians.covariance.log_determinants - blended) / 2
        return gaussians, Tempering(power, 1 / (1 + 1 / np.maximum(scaled.count, 1)), bias)

    def _thinned(
        self, rows: np.ndarray, codes: np.ndarray, weights: np.ndarray, index: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows at equal steps of weight through each large class, and what each is worth."""
        room = min(MOST_ROWS, _MOST_SCORES // len(self.scaled.count))
        if len(index) <= room:
            return index, weights[index]
        index = index[inside_out(self.scaled, rows[index], codes[index])]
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


def usable_members(scatter: Scatter) -> np.ndarray:
    """(E,), which members that scatter suffices for."""
    return np.array([pooling == 1 or scatter.per_class for pooling, _ in MEMBERS])


def inside_out(scaled: ScaledMoments, rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """An order by class, then by distance from its mean, which no unit or row order changes."""
    scaled = np.nan_to_num((rows - scaled.centres[codes])[:, scaled.live] / scaled.scale)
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
