"""The Bayes rule: class densities and priors, applied to rows."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from quadric.data.device import Array, Device
from quadric.data.encoding import Encoding
from quadric.data.rows import Rows
from quadric.decide.decider import Decider
from quadric.densities import Densities, Marginal, Scores
from quadric.lazy import cached
from quadric.passes.distances import FAR
from quadric.passes.forms import LinearForms
from quadric.passes.score import Measure, score_rows

REMOTE = 1e70  # in standard deviations; a score's square must not overflow
REMOTE_IF_SHARED = 1e12  # farther out, the difference between two distances is rounded away


class Tempering(NamedTuple):
    """How scores depart from log densities, whose covariances already include the `power`.

    Attributes:
        power: Multiplies each density's logarithm at its centre.
        sharpness: (K,), multiplies the squared distances.
        bias: (K,), added in the share that a row has of the features.
        portions: (d,), what each feature is of a row like those that the `power` was chosen on.
    """

    power: float
    sharpness: np.ndarray
    bias: np.ndarray
    portions: np.ndarray | None = None

    def regained(self, rows: np.ndarray) -> np.ndarray | float:
        """What multiplies the scores of rows with gaps, beyond their log priors.

        A power below 1 keeps many features from counting the same evidence many times. The fewer
        a row has, the less of it is needed, and with hardly any its density is taken as it is.
        """
        if self.portions is None:
            return 1.0
        lost = np.maximum(1 - ~np.isnan(rows) @ self.portions, 0)
        return min(self.power, 1) ** -(lost**2)


@dataclass(frozen=True, eq=False)
class Rule(Decider):
    """Scores s_k = ln prior_k + ln density_k, with one density for each class.

    Attributes:
        level_scores: For each counted category, what each level adds to the scores: (K, L + 1).
    """

    densities: Densities
    priors: np.ndarray
    tail: float = math.inf
    tempering: Tempering | None = None
    encoding: Encoding | None = None
    level_scores: tuple[np.ndarray, ...] = ()
    costs: np.ndarray | None = None
    reject: float | None = None

    @property
    def quadrics(self) -> Rule:
        return self

    def of_classes(self, chosen: list[int]) -> Rule:
        """The rule that gives some of the classes the same scores."""
        tempering = self.tempering
        if tempering is not None:
            sharpness, bias = tempering.sharpness[chosen], tempering.bias[chosen]
            tempering = tempering._replace(sharpness=sharpness, bias=bias)
        densities = self.densities.of_classes(chosen)
        tables = tuple(table[chosen] for table in self.level_scores)
        return Rule(densities, self.priors[chosen], math.inf, tempering, self.encoding, tables)

    @cached
    def on_features(self) -> Rule:
        return replace(self, encoding=None, level_scores=()) if self.encoding else self

    @cached
    def intercepts(self) -> np.ndarray:
        """Each class's score at its centre, (K,)."""
        return self._at_centres(self.densities.peaks[:, None], 1.0)[:, 0]

    def precision(self, k: int) -> np.ndarray:
        """P in a Gaussian class's score, intercept − (x − centre)ᵀ P (x − centre) / 2."""
        return self.densities.covariance.precision(k) * self._sharpness(k)

    def solve(self, k: int, vectors: np.ndarray) -> np.ndarray:
        """The vectors times that P, which is not formed."""
        return self.densities.covariance.solve(k, vectors) * self._sharpness(k)

    def applied(self, rows: Rows, finish: Measure) -> Array:
        finish, linear = self.excluding(finish), self._linear
        work = self.densities.distances.work if linear is None else linear.work
        measure: Measure = linear or self._log_joint
        correct = self._corrected
        if self.encoding is not None:
            rows = self.encoding.rows(rows, with_codes=bool(self.level_scores))
        if self.level_scores:
            measure, correct = partial(self._with_levels, measure), self._corrected_with_levels
        return score_rows(rows, measure, correct, finish, len(self.priors), work, self._bound)

    @cached
    def hyperplanes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For a shared covariance, the scores as slopes (K, d) · (x − origin) + intercepts (K,)."""
        distances = self.densities.distances
        whitened = distances.whitened_centres
        slopes = self.densities.covariance.slopes(0, whitened)
        return slopes, distances.origin, self.log_priors - np.vecdot(whitened, whitened) / 2

    @cached
    def _linear(self) -> LinearForms | None:
        densities = self.densities
        plain = densities.dof is None and self.tempering is None
        if not (plain and densities.distances.shared and densities.distances.separation <= FAR):
            return None
        slopes, origin, intercepts = self.hyperplanes
        if len(slopes) == 2:  # only the difference matters, and a first form of 0 costs nothing
            slopes = slopes - slopes[0]
        return LinearForms(slopes, origin, intercepts)

    @cached
    def _bound(self) -> float:
        shared = self.densities.distances.shared and self._linear is None
        return (REMOTE_IF_SHARED if shared else REMOTE) ** 2

    def _sharpness(self, k: int) -> float:
        return 1.0 if self.tempering is None else float(self.tempering.sharpness[k])

    @cached
    def _log_joint(self) -> Scores:
        sharpness = None if self.tempering is None else self.tempering.sharpness
        return Scores(self.densities, self.intercepts, sharpness)

    def _decay(self, distances: np.ndarray, rank: np.ndarray) -> np.ndarray:
        if self.tempering is not None:
            distances *= self.tempering.sharpness[:, None]
        return self.densities.decay(distances, rank)

    def _at_centres(self, peaks: np.ndarray, observed_share: np.ndarray | float) -> np.ndarray:
        if self.tempering is not None:
            peaks = peaks * self.tempering.power + self.tempering.bias[:, None] * observed_share
        return peaks + self.log_priors[:, None]

    def _corrected(self, block: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Scores for the rows that have gaps or lie too far out for plain arithmetic."""
        odd = np.flatnonzero(~(np.abs(scores).max(axis=0) < self._bound))
        rows, complete = self.drawn_in(block[odd]), np.ones(len(odd), bool)
        regained = np.ones(len(odd)) * (self.tempering.regained(rows) if self.tempering else 1)
        for marginal in self.densities.marginals(rows):
            scores[:, odd[marginal.positions]] = self._marginal_scores(marginal, regained)
            complete[marginal.positions] = False
        if complete.any():
            scores[:, odd[complete]] = (self._linear or self._log_joint)(rows[complete])
        return scores

    def _marginal_scores(self, marginal: Marginal, regained: np.ndarray) -> np.ndarray:
        index, distances, peaks, rank = marginal
        scores = self._decay(distances, rank)
        scores += self._at_centres(peaks, rank / max(self.densities.rank, 1))
        if self.tempering is not None:
            scores += (scores - self.log_priors[:, None]) * (regained[index] - 1)
        scores[:, rank == 0] = self._uninformed[:, None]
        return scores

    def _with_levels(
        self, measure: Measure, block: np.ndarray, device: Device, cells: int
    ) -> Array:
        features, added = self._split(block)
        return measure(features, device, cells) + added

    def _corrected_with_levels(self, block: np.ndarray, scores: np.ndarray) -> np.ndarray:
        features, added = self._split(block)
        return self._corrected(features, scores - added) + added

    def _split(self, block: np.ndarray) -> tuple[np.ndarray, Array]:
        """A block's features, and the scores of the codes of levels that follow them."""
        features, codes = np.split(block, [-len(self.level_scores)], axis=1)
        pairs = zip(self.level_scores, codes.T.astype(np.intp), strict=True)
        return features, sum(table.take(levels, axis=1) for table, levels in pairs)

    def drawn_in(self, rows: np.ndarray) -> np.ndarray:
        """Remote rows moved in along their rays, which keeps the class that wins there."""
        origin, steepness = self.densities.distances.origin, self.densities.covariance.steepness
        extremes = [each.reduce(rows, axis=None, initial=0) for each in (np.fmin, np.fmax)]
        farthest = np.abs(extremes).max() / math.sqrt(self._bound)
        if ((farthest + np.abs(origin) / math.sqrt(self._bound)) * steepness).max() <= 1:
            return rows
        reach = np.fmax.reduce(np.abs(rows - origin) / math.sqrt(self._bound) * steepness, axis=1)
        far = reach > 1
        rows[far] = origin + (rows[far] - origin) / reach[far, None]
        return rows

    @property
    def _uninformed(self) -> np.ndarray:
        """The scores whose probabilities are the priors, (K,)."""
        if self.tail == math.inf:
            return self.log_priors
        return -self.tail * np.expm1((np.log(self.priors.max()) - self.log_priors) / self.tail)
