"""How usual a row is for each class: the chance that a new row of that class lies farther out.

A class with at least as many degrees of freedom as features has an exact law for its own
covariance; failing that, the pooled covariance has one. Where neither exists, or the model keeps
no correlations, distances are compared with those of training rows that were held out.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from quadric.covariance import FullCovariance
from quadric.covariance.conditioning import incomplete_parts
from quadric.data.device import to_host
from quadric.data.rows import Rows
from quadric.decide.calibration import Calibration, metric
from quadric.densities import Densities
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
        degenerate, corrected = gaussians.rank < rows.width, False

        def correct(block: np.ndarray, values: np.ndarray) -> np.ndarray:
            nonlocal corrected
            corrected = True
            return gaussians.corrected_distances(block, values)

        scored = score_rows(rows, measure, correct, unchanged, len(self.count), measure.work)
        distances = np.require(to_host(scored), requirements="W")
        if not (corrected or degenerate):
            return distances, np.array([[gaussians.rank]])
        ranks = np.full((rows.length, 1), gaussians.rank)
        for part, block in rows.host_blocks():
            if np.isnan(block.sum()):
                for index, gaps in incomplete_parts(block):
                    ranks[part][index, 0] = gaussians.covariance.observed_rank(gaps)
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


def needs_calibration(scaled: ScaledMoments) -> bool:
    """Whether no exact law holds."""
    return not scaled.moments.scatter.correlated or scaled.total_freedom < max(scaled.width, 1)


def laws(scaled: ScaledMoments, own: bool, calibration: Calibration | None) -> list[Law]:
    """Laws that between them cover the classes; with `own`, under each class's own covariance."""
    moments, count = scaled.moments, np.maximum(scaled.count, 1)
    classes = np.flatnonzero(scaled.count)
    if needs_calibration(scaled):
        calibration = calibration or Calibration.of_chi_squared(max(scaled.width, 1))
        return [Law(np.arange(len(count)), metric(scaled), count, 0.0, calibration)]

    def law(chosen: np.ndarray, scatter: np.ndarray, freedom: float) -> Law:
        scatter = scatter * np.outer(scaled.live, scaled.live)
        gaussians = Densities(
            moments.mean[chosen], FullCovariance.of(scatter * (scaled.weight_scale / freedom))
        )
        return Law(chosen, gaussians, count[chosen], freedom)

    enough = (scaled.freedom[classes] >= max(scaled.width, 1)) & (own and moments.scatter.per_class)
    found = [
        law(np.array([k]), moments.scatter.values[k], scaled.freedom[k]) for k in classes[enough]
    ]
    if not enough.all():
        found.append(
            law(classes[~enough], moments.scatter.values.sum(axis=0), scaled.total_freedom)
        )
    return found


def contributions(law: Law, rows: Rows) -> np.ndarray:
    """Rows × features: r_j (P r)_j for the law's one class, which sum to the squared distance."""
    gaussians, result = law.gaussians, np.empty((rows.length, rows.width))
    for part, block in rows.host_blocks():
        rows.refuse_infinity(block, part.start)
        residuals = block - gaussians.centres[0]
        for index, gaps in incomplete_parts(block):
            residuals[index] = gaussians.covariance.conditional(0, gaps).fill(residuals[index])
        shares = residuals * gaussians.covariance.solve(0, residuals) * ~np.isnan(block)
        result[part] = np.where(gaussians.departures(0, block), np.inf, shares)
    return result


def p_values(laws: list[Law], rows: Rows, classes: int, training: bool = False) -> np.ndarray:
    """Rows × classes: the chance that a row of that class lies farther out."""
    chances = np.zeros((rows.length, classes))
    for law in laws:
        chance = law.training_p_values if training else law.p_values
        chances[:, law.classes] = chance(*law.distances(rows))
    return chances
