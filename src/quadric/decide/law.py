"""From squared distances to p-values and back, for the classes that share one metric."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from quadric.covariance.conditioning import incomplete_parts
from quadric.data.device import to_host
from quadric.data.labels import by_class
from quadric.data.rows import Rows, as_rows
from quadric.decide.metric import Metric
from quadric.decide.tail import Tail, as_if_complete
from quadric.densities import Densities
from quadric.estimation.left_out import LeftOut
from quadric.lazy import cached
from quadric.passes.score import score_rows, unchanged

_DEPARTURE_FACTOR = 4  # so departures add at most a quarter to any rate of alarms


@dataclass(frozen=True, eq=False)
class Law:
    """The law of the squared distances that a metric measures, for each of its classes.

    Attributes:
        tails: None for a class that follows the F law.
        widths: (K,), what a class's scores are divided by before its tail is asked.
        departed: (K,), the share of held-out rows that broke a constant or a relation.
        inherited: Whether the tails are of squared distances per dimension, not of scores.
    """

    metric: Metric
    tails: list[Tail | None]
    widths: np.ndarray
    departed: np.ndarray
    inherited: bool = False

    @property
    def classes(self) -> np.ndarray:
        """The positions of its classes among the model's."""
        return self.metric.classes

    @property
    def gaussians(self) -> Densities:
        """What measures the distances."""
        return self.metric.gaussians

    @property
    def for_gaussian_rows(self) -> Law:
        """The F law for every class, whatever the held-out rows said."""
        return replace(self, tails=[None] * len(self.tails), inherited=False)

    def distances(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Squared distances, rows × classes, and in how many dimensions each row is observed.

        The latter is (n, 1), or (1, 1) if it is the same for all.
        """
        gaussians, measure = self.gaussians, self.gaussians.distances
        degenerate, corrected = gaussians.rank < rows.width, False

        def correct(block: np.ndarray, values: np.ndarray) -> np.ndarray:
            nonlocal corrected
            corrected = True
            return gaussians.corrected_distances(block, values)

        scored = score_rows(rows, measure, correct, unchanged, len(self.classes), measure.work)
        distances = np.require(to_host(scored), requirements="W")
        if not (corrected or degenerate):
            return distances, np.array([[gaussians.rank]])
        ranks = np.full((rows.length, 1), gaussians.rank)
        for part, block in rows.host_blocks():
            if np.isnan(block.sum()):
                for index, gaps in incomplete_parts(block):
                    ranks[part][index, 0] = gaussians.covariance.observed_rank(gaps)
            for k in range(len(self.classes) * degenerate):
                if (departs := gaussians.departures(k, block).any(axis=1)).any():
                    own = distances[part, k]
                    own[departs] = np.maximum(own[departs], self.departure_distances[k])
        return distances, ranks

    def p_values(self, distances: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """The chance of a larger distance, for a row that was not among those fitted."""
        known = np.maximum(ranks, 1)
        chances = scores = distances / self._unit(known)
        if (exact := self._exact).any():
            chances[:, exact] = _f_tail(scores[:, exact], known, self.metric.spare(known))
        for k, tail in enumerate(self.tails):
            if tail is not None:
                chances[:, k] = tail.chance(self._for_tail(k, tail, scores[:, k], known[:, 0]))
        return np.where((ranks == 0) & (distances == 0), 1.0, chances)

    def own_p_values(self, rows: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """New rows' p-values and squared distances for their own classes, each (n,)."""
        distances, ranks = self.distances(as_rows(rows))
        own = np.arange(len(codes)), np.searchsorted(self.classes, codes)
        return self.p_values(distances, ranks)[own], distances[own]

    def training_p_values(self, left: LeftOut) -> np.ndarray:
        """The p-values of fitted rows for their own classes, each judged by the others, (n,)."""
        as_new = self.own_p_values(left.rows, left.codes)[0]
        if self.inherited:
            return as_new
        with np.errstate(over="ignore", invalid="ignore"):  # a row that was set aside may be huge
            scores, ranks, spare = self.metric.held_out(left)
        chances = np.empty(len(scores))
        known, places = np.maximum(ranks, 1), np.searchsorted(self.classes, left.codes)
        for k, index in by_class(places):
            if (tail := self.tails[k]) is None:
                chances[index] = _f_tail(scores[index], known[index], spare[index])
            else:
                own = self._for_tail(k, tail, scores[index], known[index])
                ranked, new = tail.chance_among_others(own), as_new[index]
                # Ranks cannot tell close p-values apart, so `fit_predict` may follow `predict`.
                close = new < np.minimum(1.3 * ranked, ranked + 0.02)
                chances[index] = np.where(close, new, ranked)
        if (odd := np.flatnonzero(~np.isfinite(scores))).size:  # departed, or never fitted
            own_share = 1.001 / self.metric.scaled.count[left.codes[odd]]
            others = np.maximum(self.departed[places[odd]] - own_share, 0)
            chances[odd] = np.minimum(as_new[odd], _DEPARTURE_FACTOR * others)
        return np.where(ranks == 0, 1.0, chances)

    def distance_at(self, chance: np.ndarray | float) -> np.ndarray:
        """The inverse of `p_values` for complete rows; the last axis is the class."""
        rank = np.array(max(self.gaussians.rank, 1))
        scores = chances = chance + np.zeros(len(self.classes))
        with np.errstate(divide="ignore", over="ignore"):
            if (exact := self._exact).any():
                scores[..., exact] = _f_score(chances[..., exact], rank, self.metric.spare(rank))
            for k, tail in enumerate(self.tails):
                if tail is not None:
                    scores[..., k] = tail.score(chances[..., k]) * self.widths[k]
            return scores * self._unit(rank)

    def contributions(self, rows: Rows) -> np.ndarray:
        """Rows × features: r_j (P r)_j for the first class, which sum to the squared distance."""
        result = np.empty((rows.length, rows.width))
        for part, block in rows.host_blocks():
            rows.refuse_infinity(block, part.start)
            shares = result[part] = contributions(self.gaussians, block)
            if (departs := self.gaussians.departures(0, block)).any():
                result[part][departs] = np.maximum(shares[departs], self.departure_distances[0])
        return result

    @cached
    def _exact(self) -> np.ndarray:
        return np.array([tail is None for tail in self.tails])

    @cached
    def departure_distances(self) -> np.ndarray:
        """A row that departs lies at least so far out: infinitely, if no held-out row did."""
        chances = np.minimum(_DEPARTURE_FACTOR * self.departed, 1)
        return np.where(chances > 0, self.distance_at(chances), np.inf)

    def _unit(self, ranks: np.ndarray) -> np.ndarray:
        return self.metric.per_dimension(ranks) if self.inherited else self.metric.unit(ranks)

    def _for_tail(self, k: int, tail: Tail, scores: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        rank = max(self.gaussians.rank, 1)
        return as_if_complete(scores / self.widths[k], ranks, rank, tail.variance)


def contributions(gaussians: Densities, block: np.ndarray) -> np.ndarray:
    """Rows × features: each cell's part of the squared distance from the first centre."""
    residuals = block - gaussians.centres[0]
    for index, gaps in incomplete_parts(block):
        residuals[index] = gaussians.covariance.conditional(0, gaps).fill(residuals[index])
    return residuals * gaussians.covariance.solve(0, residuals) * ~np.isnan(block)


def _f_tail(scores: np.ndarray, ranks: np.ndarray, spare: np.ndarray) -> np.ndarray:
    from scipy import special

    return special.fdtrc(ranks, spare, scores)


def _f_score(chances: np.ndarray, ranks: np.ndarray, spare: np.ndarray) -> np.ndarray:
    from scipy import special

    return spare / ranks * (1 / special.betaincinv(spare / 2, ranks / 2, chances) - 1)
