"""How usual a row is for each class: the chance that a new row of that class lies farther out.

A class with at least as many degrees of freedom as features has an exact law for its own
covariance; failing that, the pooled covariance has one. Where neither exists, or the model keeps
no correlations, distances are compared with those of training rows that were held out.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from quadric.covariance.conditioning import incomplete_parts
from quadric.data.device import to_host
from quadric.data.rows import Rows
from quadric.decide.calibration import Calibration, metric
from quadric.densities import Densities, factorise
from quadric.estimation.scaled import ScaledMoments
from quadric.passes.score import score_rows, unchanged


@dataclass(frozen=True, eq=False)
class Law:
    """The law of the squared distances from the centres of `classes`, which `gaussians` measure.

    `count` (K,) is the number of rows behind each centre. The law is exact, for a covariance of
    that much `freedom`, unless there is a `calibration`.
    """

    classes: np.ndarray
    gaussians: Densities
    count: np.ndarray
    freedom: float
    calibration: Calibration | None = None

    def distances(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Squared distances, rows × classes, and in how many dimensions each row is observed.

        The latter is (n, 1), or (1, 1) if it is the same for all. A row that departs from what was
        always constant is infinitely far away.
        """
        gaussians, measure = self.gaussians, self.gaussians.distances
        degenerate, mended = gaussians.rank < rows.width, False

        def mend(block: np.ndarray, values: np.ndarray) -> np.ndarray:
            nonlocal mended
            mended = True
            return gaussians.corrected_distances(block, values)

        scored = score_rows(rows, measure, mend, unchanged, len(self.count), measure.work)
        distances = np.require(to_host(scored), requirements="W")
        if not (mended or degenerate):
            return distances, np.array([[gaussians.rank]])
        ranks = np.full((rows.length, 1), gaussians.rank)
        for part, block in rows.host_blocks():
            if np.isnan(block.sum()):
                for index, gaps in incomplete_parts(block):
                    ranks[part][index, 0] = gaussians.observed_rank(gaps)
            for k in range(len(self.count) * degenerate):
                distances[part][gaussians.departures(k, block).any(axis=1), k] = np.inf
        return distances, ranks

    def p_values(self, distances: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """The chance of a larger distance, for a row that was not among those fitted."""
        from scipy import special

        known = np.maximum(ranks, 1)
        plain = distances / (1 + 1 / self.count)
        if self.calibration is None:
            spare = self.freedom - known + 1
            chance = special.betainc(spare / 2, known / 2, self.freedom / (self.freedom + plain))
        else:
            chance = self.calibration.chance(plain / known)
        return np.where((ranks == 0) & (distances < np.inf), 1.0, chance)

    def training_p_values(self, distances: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """The same for rows that were fitted. Without an exact law, it errs toward typical."""
        from scipy import special

        if self.calibration is not None:
            return self.p_values(distances, ranks)
        known = np.maximum(ranks, 1)
        share = np.minimum(
            distances * self.count / np.maximum(self.count - 1, 1e-9) / self.freedom, 1
        )
        chance = special.betainc((self.freedom - known) / 2, known / 2, 1 - share)
        return np.where((ranks == 0) | (self.freedom <= known), 1.0, chance)

    def distance_at(self, chance: np.ndarray | float) -> np.ndarray:
        """The inverse of `p_values` for complete rows."""
        from scipy import special

        rank = max(self.gaussians.rank, 1)
        with np.errstate(divide="ignore", over="ignore"):
            if self.calibration is None:
                inner = special.betaincinv((self.freedom - rank + 1) / 2, rank / 2, chance)
                plain = self.freedom * (1 / inner - 1)
            else:
                plain = rank * self.calibration.distance(chance)
        return plain * (1 + 1 / self.count)


def needs_calibration(pooled: ScaledMoments) -> bool:
    """Whether no exact law holds."""
    return pooled.moments.form == "diagonal" or pooled.total_freedom < max(pooled.width, 1)


def laws(pooled: ScaledMoments, own: bool, calibration: Calibration | None) -> list[Law]:
    """Laws that between them cover the classes; with `own`, under each class's own covariance."""
    moments, count = pooled.moments, np.maximum(pooled.count, 1)
    classes = np.flatnonzero(pooled.count)
    if needs_calibration(pooled):
        calibration = calibration or Calibration.of_chi_squared(max(pooled.width, 1))
        return [Law(np.arange(len(count)), metric(pooled), count, 0.0, calibration)]

    def law(chosen: np.ndarray, scatter: np.ndarray, freedom: float) -> Law:
        scatter = scatter * np.outer(pooled.live, pooled.live)
        gaussians = factorise(moments.mean[chosen], scatter * (pooled.weight_scale / freedom))
        return Law(chosen, gaussians, count[chosen], freedom)

    enough = (pooled.freedom[classes] >= max(pooled.width, 1)) & (own and moments.form == "full")
    found = [law(np.array([k]), moments.scatter[k], pooled.freedom[k]) for k in classes[enough]]
    if not enough.all():
        found.append(law(classes[~enough], moments.scatter.sum(axis=0), pooled.total_freedom))
    return found


def contributions(law: Law, rows: Rows) -> np.ndarray:
    """Rows × features: r_j (P r)_j for the law's one class, which sum to the squared distance."""
    gaussians, result = law.gaussians, np.empty((rows.length, rows.width))
    factor = gaussians.factors[0]
    for part, block in rows.host_blocks():
        rows.refuse_infinity(block, part.start)
        residuals = block - gaussians.centres[0]
        for index, gaps in incomplete_parts(block):
            residuals[index] = next(gaussians.conditionals(gaps))[1].fill(residuals[index])
        shares = residuals * (residuals @ factor.T @ factor) * ~np.isnan(block)
        result[part] = np.where(gaussians.departures(0, block), np.inf, shares)
    return result
