"""Shrunk covariances, which are factorised anew for each row.

Their target D, and any strength that the evidence chooses, move with every row. That is a change of
full rank, so only the scatters are updated. Arrays may have a first axis for the rows of a run.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from quadric.covariance import FullScatter
from quadric.densities import log_decay, log_peak
from quadric.estimation import evidence
from quadric.estimation.flags import LEAST_OWN_VARIANCE, shortfall
from quadric.estimation.regularised import student_shape
from quadric.estimation.scaled import ScaledMoments, squared_scale
from quadric.recursive.base import LEAST_DENOMINATOR, Recursion, Run, before_each

_RUN_CELLS = 1 << 17


@dataclass(frozen=True, eq=False)
class Scatters:
    """Moments in the coordinates where D = I, as in `ScaledMoments`.

    Attributes:
        count, freedom: (…, K).
        own: (…, K, d, d), or (…, 1, d, d) if only the pooled scatter is kept.
        within: (…, 1, d, d).
        floor: (…, d), the least variance of flags, if there are any.
    """

    count: np.ndarray
    freedom: np.ndarray
    own: np.ndarray
    within: np.ndarray
    floor: np.ndarray | None


Shape = Callable[[Scatters], tuple[np.ndarray, np.ndarray | None]]
"""Gives the classes' covariances; or Student's scale matrices and degrees of freedom."""


def shrunk(
    pooling: float, shrinkage: float | str, divisor: str, now: Scatters
) -> tuple[np.ndarray, None]:
    """The `Shape` of Friedman's family."""
    share = np.asarray(shrinkage)
    if isinstance(shrinkage, str):
        eigenvalues = np.maximum(np.linalg.eigvalsh(now.within[..., 0, :, :]), 0)
        share = evidence.shrinkage_for(now.freedom.sum(axis=-1), eigenvalues)
    rows = now.count if divisor == "ml" else now.freedom
    scatters, denominator = now.within, rows.sum(axis=-1, keepdims=True)
    if pooling < 1:
        scatters = now.own + pooling * (scatters - now.own)
        denominator = rows + pooling * (denominator - rows) + (now.count == 0)
    denominator[denominator < LEAST_DENOMINATOR] = np.nan
    covariances = scatters * ((1 - share[..., None]) / denominator)[..., None, None]
    return _plus_diagonal(covariances, share[..., None, None]), None


def under_other_classes(now: Scatters) -> tuple[np.ndarray, np.ndarray]:
    """The `Shape` of the Bayesian model's default prior."""
    eigenvalues, axes = np.linalg.eigh(now.within)
    eigenvalues = np.maximum(eigenvalues, 0)
    ridge = evidence.diagonal_rows(now.freedom.sum(axis=-1), eigenvalues[..., 0, :])
    axes /= np.sqrt(eigenvalues + ridge[..., None, None])[..., None, :]
    shares = np.linalg.eigvalsh(axes.mT @ now.own @ axes)
    pull, denominator = evidence.pull_of_other_classes(now.freedom, ridge, shares)
    dof, widening = student_shape(denominator, np.maximum(now.count, 1), 2)
    diagonal = (pull * ridge[..., None])[..., None]
    if now.floor is not None:
        diagonal = diagonal + now.floor[..., None, :] * denominator[..., None]
    scatters = _plus_diagonal(now.own + pull[..., None, None] * (now.within - now.own), diagonal)
    return scatters * (widening / denominator)[..., None, None], dof


class Refactorised(Recursion):
    """The scatters of the live features, in the units that `scaled` has now, and their `shape`."""

    def __init__(self, scaled: ScaledMoments, shape: Shape, has_flags: bool) -> None:
        self._scatters, self._shape, self._has_flags = scaled.scatters(), shape, has_flags
        self._start, self._live = scaled, np.flatnonzero(scaled.live)
        self.longest_run = max(1, _RUN_CELLS // (len(scaled.count) * scaled.width**2))

    @classmethod
    def of(
        cls, scaled: ScaledMoments, shape: Shape, has_flags: bool = False
    ) -> Refactorised | None:
        """If the scatters are whole matrices."""
        whole = isinstance(scaled.moments.scatter, FullScatter) and scaled.width
        return cls(scaled, shape, has_flags) if whole and scaled.has_plain_weights else None

    def log_densities(
        self, count: np.ndarray, growth: float, shifts: np.ndarray, residuals: np.ndarray
    ) -> np.ndarray:
        return self._of(self._scatters / growth, count, shifts, residuals)

    def add(self, code: int, innovation: np.ndarray, growth: float) -> bool:
        self._scatters[code % len(self._scatters)] += self._square(innovation)
        return True

    def along(self, run: Run) -> np.ndarray:
        steps = np.zeros((len(run.codes), *self._scatters.shape))
        steps[np.arange(len(steps)), run.codes % len(self._scatters)] = self._square(
            run.innovations
        )
        scatters = before_each(self._scatters, steps) / run.growth[:, :, None, None]
        return self._of(scatters, run.count, run.shifts, run.residuals)

    def _of(
        self, scatters: np.ndarray, count: np.ndarray, shifts: np.ndarray, residuals: np.ndarray
    ) -> np.ndarray:
        now, scale = self._rescaled(scatters, count, self._scaled(shifts))
        residuals, width = self._scaled(residuals) / scale[..., None, :], len(self._live)
        try:
            matrices, dof = self._shape(now)
            if matrices.shape[-3] == 1:
                solved = np.linalg.solve(matrices[..., 0, :, :], residuals.mT).mT
            else:
                solved = np.linalg.solve(matrices, residuals[..., None])[..., 0]
        except np.linalg.LinAlgError:
            return count * np.nan
        peaks = log_peak(np.linalg.slogdet(matrices).logabsdet, width, dof)
        return peaks + log_decay(np.vecdot(residuals, solved), width, dof)

    def _rescaled(
        self, scatters: np.ndarray, count: np.ndarray, shifts: np.ndarray
    ) -> tuple[Scatters, np.ndarray]:
        """The moments under the D that they have by now, and its root."""
        start, freedom = self._start, np.maximum(count - 1, 0)
        shares = count / count.sum(axis=-1, keepdims=True)
        drift = np.vecmat(shares, apart := start.apart + shifts)
        within = scatters.sum(axis=-3, keepdims=True)
        squares = within[..., 0, :, :].diagonal(0, -2, -1)
        variance = squares / count.sum(axis=-1, keepdims=True)
        variance += np.vecmat(shares, np.square(apart - drift[..., None, :]))
        units = squared_scale(squares, variance, freedom.sum(axis=-1, keepdims=True))
        floor, scale = None, np.sqrt(units)
        if self._has_flags:
            mean = start.overall_mean[self._live] + drift * start.scale
            gapped = bool(start.moments.incomplete.any())
            floor = shortfall(mean, variance * start.scale**2, LEAST_OWN_VARIANCE, gapped)
            floor /= units * start.scale**2
        outer = scale[..., None, :, None] * scale[..., None, None, :]
        return Scatters(count, freedom, scatters / outer, within / outer, floor), scale

    def _scaled(self, vectors: np.ndarray) -> np.ndarray:
        return vectors.take(self._live, axis=-1) / self._start.scale

    def _square(self, innovations: np.ndarray) -> np.ndarray:
        scaled = self._scaled(innovations)
        return scaled[..., :, None] * scaled[..., None, :]


def _plus_diagonal(matrices: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    np.einsum("...ii->...i", matrices)[...] += diagonal
    return matrices
