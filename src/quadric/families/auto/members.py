"""The default model: members of the covariance family, blended and collapsed to one quadric."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from quadric.covariance import Scatter
from quadric.data.encoding import Encoding
from quadric.data.rows import as_rows
from quadric.decide.rule import Rule, Tempering
from quadric.densities import Densities
from quadric.estimation.flags import own_floor, pooled_floor, with_flags_in_target
from quadric.estimation.frequencies import Frequencies
from quadric.estimation.left_out import Downdate, LeftOut
from quadric.estimation.regularised import Regularisation
from quadric.estimation.scaled import ScaledMoments
from quadric.families.auto.blend import Blend
from quadric.families.auto.collapse import sum_of_precisions
from quadric.families.auto.past_loss import TAILS
from quadric.families.training import Training
from quadric.lazy import cached
from quadric.moments import ClassMoments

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
"""Each Gaussian member's pooling and shrinkage. Model files index their weights by this order."""

LEVELS = len(MEMBERS)
"""The position of one more member: the levels' frequencies in the categories that are counted."""
MEMBER_COUNT = LEVELS + 1

MOST_CELLS = 1 << 25
"""Past this many cells in a matrix for each class, not all members are affordable."""

_PLAINEST = np.array([float(member == (1, 1)) for member in MEMBERS])


@dataclass(frozen=True, eq=False)
class Members:
    """The members for some statistics, in which an observation of class k weighs `units[k]`.

    Attributes:
        level_counts: For each counted category, the weight of each class and level.
        guarded: Whether flags get a least variance, and rows with many gaps less tempering.
        known: Scaled moments to reuse, if they turn out to be the ones needed.
    """

    encoding: Encoding
    moments: ClassMoments
    level_counts: dict[int, np.ndarray]
    units: np.ndarray
    guarded: bool = True
    known: ScaledMoments | None = None

    @classmethod
    def of(cls, model: Training, units: np.ndarray, guarded: bool = True) -> Members:
        """A model's members."""
        frequencies, scaled = model.frequencies, model.scaled
        counts = {at: frequencies.counts[at] / scaled.weight_scale for at in frequencies.counted}
        return cls(model.encoding, scaled.moments, counts, units, guarded, scaled)

    @cached
    def frequencies(self) -> Frequencies:
        """The levels, with a weight of 1 for an observation."""
        counts = {at: table / self.units[:, None] for at, table in self.level_counts.items()}
        return Frequencies(self.encoding.schema, counts)

    @cached
    def scaled(self) -> ScaledMoments:
        """The moments with a weight of 1 for an observation."""
        moments, scatter = self.moments, self.moments.scatter
        count, units = moments.count / self.units, self.units
        if not scatter.per_class:
            units = moments.count.sum(keepdims=True) / count.sum()
        if (units != 1).any():
            scatter = scatter.weighed(1 / units)
        scaled = self.known
        if not (scaled and scaled.moments.scatter is scatter and scaled.weight_scale == 1):
            scaled = ScaledMoments(replace(moments, count=count, rows=count, scatter=scatter))
        return with_flags_in_target(scaled) if self.guarded else scaled

    @cached
    def usable(self) -> np.ndarray:
        """(E,). With a shared scatter, only the pooled Gaussians are."""
        return np.append(usable_members(self.moments.scatter), bool(self.level_counts))

    def __getitem__(self, member: int) -> Regularisation:
        return self.regularisation(*MEMBERS[member])

    def regularisation(self, pooling: float, shrinkage: float) -> Regularisation:
        """That of any member of the covariance family."""
        # A class of one row has no covariance of its own, and no left-out row to show it.
        each = pooling if pooling == 1 else np.where(self.scaled.freedom < 1, 1.0, pooling)
        plain = Regularisation.of(self.scaled, each, shrinkage, "unbiased", least_denominator=1)
        return plain.with_floor(self._floors[pooling == 1]) if self.guarded else plain

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """The log densities of new rows (n, columns), members × classes × rows."""
        classes, features = len(self.units), as_rows(self.encoding.block(rows))
        scores, tempering = np.zeros((MEMBER_COUNT, classes, len(rows))), self._tempering(1, 0)
        for member in np.flatnonzero(self.usable[:LEVELS]).tolist():
            rule = Rule(self[member].gaussians(self.scaled), np.ones(classes), tempering=tempering)
            scores[member] = rule.scores(features).T
        nothing = np.zeros(len(rows), int)
        scores[LEVELS] = self.frequencies.left_out(rows, nothing, nothing)
        return scores

    def scores_without(self, left: LeftOut, rows: np.ndarray) -> np.ndarray:
        """The same for rows that are left out one at a time. `left` has their features."""
        scores = np.zeros((MEMBER_COUNT, len(self.units), len(rows)))
        for member, span, values in self.left_out_scores(left, rows, self.usable & (len(rows) > 0)):
            scores[member, :, span] = values
        return scores

    def left_out_scores(
        self, left: LeftOut, rows: np.ndarray, wanted: np.ndarray
    ) -> Iterator[tuple[int, slice, np.ndarray | float]]:
        """Each wanted member, a span of the rows, and their log densities, classes × rows."""
        left = left.within(self.scaled.span)
        step = max(256, (1 << 16) // max(len(self.scaled.count), left.rows.shape[1]))
        for member in np.flatnonzero(wanted[:LEVELS]).tolist():
            downdate = Downdate(self.scaled, self[member], self.scaled.count)
            for start in range(0, len(left.codes), step):
                span = slice(start, start + step)
                yield member, span, downdate(left.taken(span), uncertain_centres=True)[0]
        if wanted[LEVELS]:
            yield LEVELS, slice(None), self.frequencies.left_out(rows, left.codes, left.weights)

    def rule(self, blend: Blend, priors: np.ndarray, filled_share: float) -> Rule:
        """The blend as one rule. It was learned on rows with that share of their cells filled."""
        gaussians, tempering = self._collapsed(blend)
        if self.guarded:
            columns, live = self.encoding.columns + 1, self.scaled.live
            portions = live / np.maximum(np.bincount(columns, live), 1)[columns]
            portions /= max(portions.sum() * filled_share, 1e-300)
            tempering = tempering._replace(portions=portions)
        tables = tuple(blend.levels * table for table in self.frequencies.log_tables)
        return Rule(gaussians, priors, blend.tail, tempering, level_scores=tables)

    def cautious_blend(self) -> Blend:
        """For when no row can be left out: the member that needs the fewest rows, tempered.

        Its scores spread with the root of the number of features, even on noise. Its variances
        stand on so few rows that any lead may be chance, which a very heavy tail allows for.
        """
        tail = float(np.clip((self.scaled.total - 1) / 16, 1 / 16, TAILS[0]))
        weights = _PLAINEST / np.sqrt(max(self.scaled.width, 1))
        return Blend(weights, np.zeros(len(self.units)), tail)

    def _collapsed(self, blend: Blend) -> tuple[Densities, Tempering]:
        """One Gaussian per class whose tempered log density is the blend of the members'."""
        scaled, weights = self.scaled, blend.weights
        if not weights.any():  # nothing helps, so that the priors decide
            weights = _PLAINEST * 1e-12
        chosen, power = np.flatnonzero(weights), float(weights.sum())
        parts = (self[member].gaussians(scaled) for member in chosen.tolist())
        gaussians, blended = sum_of_precisions(scaled, parts, weights[chosen])
        bias = blend.bias + (power * gaussians.covariance.log_determinants - blended) / 2
        return gaussians, self._tempering(power, bias)

    @cached
    def _floors(self) -> tuple[np.ndarray, np.ndarray]:
        return own_floor(self.scaled), pooled_floor(self.scaled)

    def _tempering(self, power: float, bias: np.ndarray | float) -> Tempering:
        sharpness = 1 / (1 + 1 / np.maximum(self.scaled.count, 1))
        return Tempering(power, sharpness, bias + np.zeros(len(sharpness)))


def usable_members(scatter: Scatter) -> np.ndarray:
    """Which of the Gaussian members that scatter suffices for.

    Each member with the classes' own parts of a factor costs a sweep over it for every
    row. So with many classes only one is used: the most shrunk, since each has few rows.
    """
    if scatter.factored and scatter.count * min(scatter.values.shape) ** 2 > MOST_CELLS:
        return np.array([member[0] == 1 or member == (0, 0.5) for member in MEMBERS])
    return np.array([pooling == 1 or scatter.per_class for pooling, _ in MEMBERS])


_SHAPES = {
    1.0: "one covariance for all classes",
    0.1: "each class's covariance, partly pooled",
    0.0: "each class's own covariance",
}
_TAILS = {8.0: "moderate tails", 1024.0: "Gaussian tails"}


def in_words(blend: Blend) -> list[str]:
    """What a blend chose: a line for each member that counts, largest first, and the tail."""
    total, lines = blend.weights.sum(), []
    for member in np.argsort(-blend.weights)[: np.count_nonzero(blend.weights > 0.005 * total)]:
        pooling, shrinkage = MEMBERS[member]
        target = ", without correlations" if shrinkage == 1 else f", shrunk by {shrinkage:.0%}"
        share = blend.weights[member] / total
        lines.append(f"{share:.0%} {_SHAPES[pooling]}{target * (shrinkage >= 0.01)}")
    if blend.levels > 0.005:
        lines.append(f"Categories of many levels count with a weight of {blend.levels:.2g}.")
    tails = _TAILS.get(blend.tail, "heavy tails, so that no odd row is met with certainty")
    return [
        *(lines or ["No member beat the priors."]),
        f"Probabilities have {tails}.",
    ]
