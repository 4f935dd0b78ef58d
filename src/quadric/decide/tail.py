"""P-values from held-out scores: ranks as far as the scores reach, and a power law beyond."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

BINS = 512
_FINEST, _STEP = 0.05, 0.03
_EDGES = _FINEST * np.sinh(_STEP * (np.arange(BINS + 1) - BINS // 2))
LOG_SCORES = (_EDGES[:-1] + _EDGES[1:]) / 2
"""The middles of the bins of ln(score), which are finest near a score of 1."""

_BEYOND = np.geomspace(1e-3, 400, 400)  # steps in ln(score) past the largest
_FEWEST_IN_TAIL = 4


def bins_of(log_scores: np.ndarray) -> np.ndarray:
    """The bin of each ln(score)."""
    return np.searchsorted(_EDGES[1:-1], log_scores)


@dataclass(frozen=True, eq=False)
class Tail:
    """−ln p at ascending cube `roots` of scores, and linear between them.

    Attributes:
        variance: Of the roots, which says how much a row's gaps add to it.
        farthest: The score from which a row is the farthest of those held out.
        others: The tail without that row.
    """

    roots: np.ndarray
    minus_log_p: np.ndarray
    variance: float = np.inf
    farthest: float = np.inf
    others: Tail | None = None

    @classmethod
    def of(cls, counts: np.ndarray) -> Tail:
        """From the number of held-out rows in each bin, which is at least two in all."""
        from_top = np.cumsum(counts[::-1])[::-1]
        others = np.clip(from_top - 1, 0, counts)
        if others.sum() < 1:
            return cls._of(counts)
        farthest = np.exp(_EDGES[np.flatnonzero(others > 1e-6)[-1] + 1])
        return replace(cls._of(counts), farthest=farthest, others=cls._of(others))

    def chance(self, scores: np.ndarray) -> np.ndarray:
        """The p-value of new rows' scores."""
        return np.exp(-np.interp(np.cbrt(scores), self.roots, self.minus_log_p, right=np.inf))

    def chance_among_others(self, scores: np.ndarray) -> np.ndarray:
        """The same for the held-out rows. Among them all, none could be rarer than 1 / (n + 1)."""
        others = self.others or self
        return np.where(scores > self.farthest, others.chance(scores), self.chance(scores))

    def score(self, chance: np.ndarray | float) -> np.ndarray:
        """The inverse of `chance`."""
        return np.interp(-np.log(chance), self.minus_log_p, self.roots, right=np.inf) ** 3

    @classmethod
    def _of(cls, counts: np.ndarray) -> Tail:
        filled = np.flatnonzero(counts)[::-1]
        logs, counts, rows = LOG_SCORES[filled], counts[filled], counts.sum()
        ranks = np.cumsum(counts) + (1 - counts) / 2  # a bin's rows share their middle rank
        # Rows that have mostly faded count together, as the farthest whole row.
        first = min(np.searchsorted(ranks, 1 - 1e-6), len(ranks) - 1)
        among, minus_log_p = logs[first:][::-1], -np.log(ranks[first:] / (rows + 1))[::-1]
        further = minus_log_p[-1] + _BEYOND / _tail_index(logs, counts)
        roots = np.exp(np.concatenate([[-np.inf], among, among[-1] + _BEYOND]) / 3)
        variance = variance_of_roots(np.exp(logs), counts)
        return cls(roots, np.concatenate([[0], minus_log_p, further]), variance)


def variance_of_roots(scores: np.ndarray, weights: np.ndarray) -> float:
    """The variance of the scores' cube roots. Wild ones count as only eight times the usual."""
    roots = np.cbrt(np.minimum(scores, 8))
    return float(weights @ (roots - weights @ roots / weights.sum()) ** 2 / weights.sum())


def as_if_complete(scores: np.ndarray, ranks: np.ndarray, rank: int, variance: float) -> np.ndarray:
    """The scores that rows observed in `ranks` dimensions would have in all, at the same p-value.

    The cube root of χ² over its r degrees of freedom is nearly normal, with mean 1 − 2 / 9r and
    variance 2 / 9r. The rest of the roots' `variance` is the same with gaps as without.
    """
    extra = 2 / (9 * ranks) - 2 / (9 * rank)
    if variance == np.inf or not extra.any():
        return scores
    variance, mean = max(variance, 2 / (9 * rank)), 1 - 2 / (9 * rank)
    roots = mean + (np.cbrt(scores) - mean + extra) * np.sqrt(variance / (variance + extra))
    return np.where(extra > 0, np.maximum(roots, 0) ** 3, scores)


def _tail_index(descending_logs: np.ndarray, counts: np.ndarray) -> float:
    """Hill's estimate: by how much the largest √n logs exceed the next, on average."""
    ranks = np.cumsum(counts)
    wanted = min(max(_FEWEST_IN_TAIL, np.sqrt(ranks[-1])), ranks[-1] - 1)
    # Where the largest scores are tied, the next distinct one sets the pace.
    at = min(max(np.searchsorted(ranks, wanted + 0.5), 1), len(ranks) - 1)
    excess = counts[:at] @ (descending_logs[:at] - descending_logs[at])
    return max(float(excess / ranks[at - 1]), _FINEST * _STEP)
