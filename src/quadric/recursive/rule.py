"""The Bayes rule of a stream: running counts and centres, and a `Recursion` for the covariances."""

import numpy as np

from quadric.decide.rule import Rule
from quadric.estimation.scaled import ScaledMoments
from quadric.recursive.base import Recursion, Run, before_each, leading

_REMOTE = 1e5  # a lower score than minus this has lost the digits that tell the classes apart
_OFF_SUBSPACE = 1e-7  # in standard deviations
_RUN_CELLS, _MOST_RUN_CELLS = 1 << 17, 1 << 22


class RecursiveRule:
    """Scores complete rows of features as a refit would, and is changed in place as rows come.

    It answers only while the choices behind the `rule` that it starts from still hold: which
    classes have rows, which features vary, and in which directions nothing does.
    """

    def __init__(
        self,
        rule: Rule,
        recursion: Recursion,
        scaled: ScaledMoments,
        fixed_priors: np.ndarray | None,
        forgetting: float,
    ) -> None:
        self._recursion, self._forgetting, self._growth = recursion, forgetting, 1.0
        self._count, self._present = scaled.moments.count.copy(), scaled.moments.count > 0
        # Centres are kept as shifts, so that a large offset costs no digits as they move.
        self._origins, self._shifts = (
            _centres(rule, recursion, scaled),
            np.zeros(scaled.centres.shape),
        )
        with np.errstate(divide="ignore"):
            self._log_priors = None if fixed_priors is None else np.log(fixed_priors)
        covariance = rule.densities.covariance
        self._constant = np.flatnonzero(~covariance.live)
        self._values, self._flat = scaled.overall_mean[self._constant], covariance.flat
        self._constrained = len(self._constant) > 0 or self._flat is not None
        self._anchor = scaled.overall_mean

    @property
    def longest_run(self) -> int:
        """The most rows for `along` at a time: they must fit in memory, and repay their setup."""
        cells, width = self._origins.size, self._origins.shape[1]
        most = max(_RUN_CELLS // cells, min(2 * width, _MOST_RUN_CELLS // cells), 1)
        most = min(most, self._recursion.longest_run)
        if self._forgetting == 1:
            return most
        return int(min(most, 1 - np.log(self._recursion.most_growth) / np.log(self._forgetting)))

    @np.errstate(all="ignore")
    def scores(self, row: np.ndarray) -> np.ndarray | None:
        """(K,), or None for a row that has a gap, lies far out, or calls for a refit."""
        if self._constrained and not self._obeys(row):
            return None
        residuals = row - self._origins
        residuals -= self._shifts
        scores = self._recursion.log_densities(self._count, self._growth, self._shifts, residuals)
        scores += np.log(self._count) if self._log_priors is None else self._log_priors
        return scores if -_REMOTE < np.maximum.reduce(scores) < _REMOTE else None

    @np.errstate(all="ignore")
    def add(self, row: np.ndarray, code: int) -> bool:
        """Learn a row. After False the rule is spoilt, and must be made afresh."""
        if not self._present[code] or (self._constrained and not self._obeys(row)):
            return False
        if self._forgetting < 1:
            self._growth /= self._forgetting
            self._count *= self._forgetting
        strength = self._count.item(code) + self._recursion.prior_rows
        self._count[code] += 1
        shift = self._shifts[code]
        residual = row - self._origins[code] - shift
        shift += residual / (strength + 1)
        residual *= (self._growth * strength / (strength + 1)) ** 0.5
        return self._growth <= self._recursion.most_growth and self._recursion.add(
            code, residual, self._growth
        )

    @np.errstate(all="ignore")
    def along(self, rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Rows × classes: the scores that `scores` and `add` would give in turn, as far as they
        could. It is for a rule that has learned nothing yet, and leaves it so.
        """
        length = leading(self._present[codes] & self._obeys(rows))
        if not length:
            return np.empty((0, len(self._count)))
        run = self._run(rows[:length], codes[:length])
        scores = self._recursion.along(run)
        scores += np.log(run.count[: len(scores)]) if self._log_priors is None else self._log_priors
        return scores[: leading(np.abs(scores.T.copy().max(axis=0)) < _REMOTE)]

    def _run(self, rows: np.ndarray, codes: np.ndarray) -> Run:
        steps, prior_rows = np.arange(len(rows)), self._recursion.prior_rows
        growth = self._forgetting ** -steps[:, None].astype(float)
        weights = growth / self._forgetting
        arrivals = (codes[:, None] == np.arange(len(self._count))) * weights
        count = before_each(self._count, arrivals)
        residuals = rows[:, None] - self._origins
        sums = before_each(0, residuals * arrivals[:, :, None])
        shifts = sums / np.maximum(count + prior_rows, 1e-300)[:, :, None]
        residuals -= shifts
        strength = count[steps, codes, None] + prior_rows
        innovations = residuals[steps, codes] * np.sqrt(weights * strength / (strength + weights))
        return Run(codes, count / growth, growth, shifts, residuals, innovations)

    def _obeys(self, rows: np.ndarray) -> np.ndarray:
        """Whether rows keep the constants, and the relations, that all earlier ones kept."""
        obeys = (rows[..., self._constant] == self._values).all(axis=-1)
        if self._flat is not None:
            obeys &= np.abs((rows - self._anchor) @ self._flat.T).max(axis=-1) < _OFF_SUBSPACE
        return obeys


def _centres(rule: Rule, recursion: Recursion, scaled: ScaledMoments) -> np.ndarray:
    """The classes' means as they are now, unless a prior has moved the rule's centres."""
    return rule.densities.centres if recursion.prior_rows else scaled.centres
