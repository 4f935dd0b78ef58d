"""The Bayes rule: class densities and priors, applied to rows."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np

from quadric.data.device import HOST, Array, Device
from quadric.data.rows import Rows
from quadric.densities import Densities
from quadric.lazy import cached
from quadric.passes import normalise
from quadric.passes.score import FAR, LinearForms, Measure, score_rows

_REMOTE = 1e70  # in standard deviations; a score's square must not overflow
_REMOTE_IF_SHARED = 1e12  # farther out, the difference between two distances is rounded away


@dataclass(frozen=True, eq=False)
class Rule:
    """Scores s_k = ln prior_k + ln density_k, and the probabilities and decisions that follow.

    Attributes:
        priors: (K,).
        tail: ν in the probabilities (1 + (max s − s_k)/ν)^−ν; infinite for Bayes' theorem.
        costs: (K, K), true × predicted.
        reject: A row whose largest probability is below this is undecided.
    """

    densities: Densities
    priors: np.ndarray
    tail: float = math.inf
    costs: np.ndarray | None = None
    reject: float | None = None

    def scores(self, rows: Rows) -> Array:
        """Rows × classes; each row's scores are determined up to a constant."""
        return self.applied(rows, lambda scores, *_: scores)

    def probabilities(self, rows: Rows) -> Array:
        """Rows × classes."""
        return self.applied(rows, self._probabilities)

    def log_probabilities(self, rows: Rows) -> Array:
        """Rows × classes."""
        return self.applied(rows, partial(normalise.log_probabilities, tail=self.tail))

    def choices(self, rows: Rows) -> Array:
        """Each row's class of least risk, as a position; K for an undecided row."""
        if self.costs is None and not self.reject:
            return self.applied(rows, normalise.choices)
        return self.applied(
            rows, lambda scores, *where: self.decide(self._probabilities(scores, *where), *where)
        )

    def decide(self, probabilities: Array, device: Device = HOST, cells: int = 0) -> Array:
        """`choices` from probabilities, classes × rows."""
        merit = (
            probabilities if self.costs is None else device.constant(-self.costs.T) @ probabilities
        )
        chosen = normalise.choices(merit, device, cells)
        if self.reject:
            sure = device.xp.max(probabilities, axis=0) >= self.reject
            chosen = device.xp.where(sure, chosen, len(self.priors))
        return chosen

    def applied(self, rows: Rows, finish: Measure) -> Array:
        """`finish` of each block's scores, which are classes × rows."""
        if self._impossible is not None:
            finish = self._excluding(finish)
        linear = self._linear
        work = self.densities.distances.work if linear is None else linear.work
        measure = linear or self._log_joint
        return score_rows(rows, measure, self._mend, finish, len(self.priors), work, self._bound)

    @cached
    def hyperplanes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For a shared covariance, the scores as slopes (K, d) · (x − origin) + intercepts (K,)."""
        distances = self.densities.distances
        whitened, factor = distances.whitened_centres, self.densities.factors[0]
        slopes = whitened * factor if factor.ndim == 1 else whitened @ factor
        return slopes, distances.origin, self._log_priors - np.vecdot(whitened, whitened) / 2

    @cached
    def _linear(self) -> LinearForms | None:
        densities = self.densities
        plain = densities.dof is None and densities.sharpness is None
        if not (plain and densities.distances.shared and densities.distances.separation <= FAR):
            return None
        slopes, origin, intercepts = self.hyperplanes
        if len(slopes) == 2:  # only the difference matters, and a kernel skips a first form of 0
            slopes = slopes - slopes[0]
        return LinearForms(slopes, origin, intercepts)

    @cached
    def _log_priors(self) -> np.ndarray:
        """With 0 for an impossible class, so that infinite scores point to bad rows only."""
        return np.log(np.where(self.priors > 0, self.priors, 1.0))

    @cached
    def _impossible(self) -> np.ndarray | None:
        return None if self.priors.all() else np.where(self.priors > 0, 0, -np.inf)[:, None]

    @cached
    def _bound(self) -> float:
        shared = self.densities.distances.shared and self._linear is None
        return (_REMOTE_IF_SHARED if shared else _REMOTE) ** 2

    def _excluding(self, finish: Measure) -> Callable[[Array, Device, int], Array]:
        assert self._impossible is not None
        impossible = self._impossible
        return lambda scores, device, cells: finish(
            scores + device.constant(impossible), device, cells
        )

    def _log_joint(self, block: Array, device: Device = HOST, cells: int = 0) -> Array:
        return self.densities.log_density(block, device, cells, self._log_priors)

    def _probabilities(self, scores: Array, device: Device, cells: int) -> Array:
        return normalise.probabilities(scores, device, cells, self.tail)

    def _mend(self, block: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Scores for the rows that have gaps or lie too far out for plain arithmetic."""
        densities = self.densities
        odd = np.flatnonzero(~(np.abs(scores).max(axis=0) < self._bound))
        rows, origin = block[odd], densities.distances.origin
        # Moving a remote row along its ray keeps the class that wins there.
        largest = np.abs(densities.factors).reshape(len(densities.factors), -1, len(origin))
        reach = np.fmax.reduce(
            np.abs(rows - origin) / math.sqrt(self._bound) * largest.max(axis=1).min(axis=0), axis=1
        )
        far = reach > 1
        rows[far] = origin + (rows[far] - origin) / reach[far, None]
        gaps = np.isnan(rows)
        complete, mended = ~gaps.any(axis=1), np.zeros((len(scores), len(rows)))
        mended = densities.corrected_log_density(rows, mended) + self._log_priors[:, None]
        if complete.any():
            mended[:, complete] = (self._linear or self._log_joint)(rows[complete])
        if self.tail < math.inf:
            # With nothing observed, these are the scores whose probabilities are the priors.
            gap = self.tail * np.expm1((np.log(self.priors.max()) - self._log_priors) / self.tail)
            mended[:, ~complete & gaps[:, densities.live].all(axis=1)] = -gap[:, None]
        scores[:, odd] = mended
        return scores

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached, some of which may lie on a device."""
        return {field.name: getattr(self, field.name) for field in fields(self)}
