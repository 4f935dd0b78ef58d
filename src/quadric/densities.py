"""The densities of some classes, factorised once: Gaussian or Student's t, with or without gaps."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from quadric.covariance.conditioning import Conditional, Gaps, incomplete_parts
from quadric.covariance.linalg import log_gamma, null_directions, whiten, whiten_if_regular
from quadric.data.device import HOST, Array, Device
from quadric.errors import InputError
from quadric.lazy import cached
from quadric.passes.score import Distances

_LOG_TWO_PI = math.log(2 * math.pi)
_FLAT_PRECISION = 1e8  # stands for infinity, with an error of about its inverse either way


@dataclass(frozen=True, eq=False)
class Densities:
    """K densities in d features.

    Attributes:
        centres: (K, d).
        factors: Whitening factors: lower triangles (K, d, d) or diagonals (K, d). One factor may
            stand for all K. Columns that are not `live` are zero.
        log_determinants: (K,) or (1,), of the covariances, or of Student's scale matrices.
        live: (d,), which columns the densities depend on.
        flat: (r, d), directions in which no row varied. `factors` gives them unit variance in
            every class, which cancels between classes.
        dof: (K,) for Student's t.
        power: The densities are raised to this power, which `factors` already includes.
        bias: (K,), added to the log density of a complete row.
        sharpness: (K,), multiplies a Gaussian's squared distances but not its determinant.
    """

    centres: np.ndarray
    factors: np.ndarray
    log_determinants: np.ndarray
    live: np.ndarray
    flat: np.ndarray | None = None
    dof: np.ndarray | None = None
    power: float = 1.0
    bias: np.ndarray | float = 0.0
    sharpness: np.ndarray | None = None

    @cached
    def rank(self) -> int:
        """The number of dimensions in which the densities live."""
        return int(np.count_nonzero(self.live)) - (0 if self.flat is None else len(self.flat))

    @cached
    def distances(self) -> Distances:
        """Squared distances of complete rows, classes × rows."""
        return Distances(self.centres, self.factors)

    @cached
    def peaks(self) -> np.ndarray:
        """The log density at each centre, (K,)."""
        peaks = log_peak(self.log_determinants, self.rank, self.dof) * self.power + self.bias
        return peaks + np.zeros(len(self.centres))

    def log_density(
        self, block: Array, device: Device = HOST, cells: int = 0, plus: np.ndarray | float = 0.0
    ) -> Array:
        """The log densities of complete rows, classes × rows, `plus` a number for each class."""
        dof = None if self.dof is None else device.constant(self.dof[:, None])
        distances = self.distances(block, device, cells)
        if self.sharpness is not None:
            distances *= device.constant(self.sharpness[:, None])
        values = log_decay(distances, self.rank, dof, device)
        values += device.constant((self.peaks + plus)[:, None])
        return values

    def corrected_log_density(self, block: np.ndarray, values: np.ndarray) -> np.ndarray:
        """`log_density`'s values, corrected for rows with gaps and rows that overflowed."""
        values[np.isnan(values)] = -np.inf
        dof = None if self.dof is None else self.dof[:, None]
        for index, gaps in incomplete_parts(block):
            distances, log_determinants, rank = self.marginal(block[index], gaps)
            if self.sharpness is not None:
                distances *= self.sharpness[:, None]
            peaks = log_peak(log_determinants, rank, dof) * self.power
            bias = np.reshape(self.bias, (-1, 1)) * rank / max(self.rank, 1)
            values[:, index] = np.where(rank > 0, peaks + bias + log_decay(distances, rank, dof), 0)
        return values

    def corrected_distances(self, block: np.ndarray, values: np.ndarray) -> np.ndarray:
        """`distances`' values, corrected for rows with gaps and rows that overflowed."""
        values[np.isnan(values)] = np.inf
        for index, gaps in incomplete_parts(block):
            values[:, index] = self.marginal(block[index], gaps)[0]
        return values

    def marginal(self, block: np.ndarray, gaps: Gaps) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Squared distances and ln|Σ| (classes × rows), and ranks, of rows' observed parts."""
        distances, log_determinants = np.empty((2, len(self.centres), len(block)))
        for k, conditional, log_determinant in self.conditionals(gaps):
            whitened = self.whiten(k, conditional.fill(block - self.centres[k]))
            distances[k], log_determinants[k] = np.vecdot(whitened, whitened), log_determinant
        return distances, log_determinants, self.observed_rank(gaps)

    def conditionals(self, gaps: Gaps) -> Iterator[tuple[int, Conditional, np.ndarray]]:
        """Each class, the law of the gaps under it, and each row's ln|Σ| without its gaps."""
        for k in range(len(self.centres)):
            if k < len(self.factors):
                conditional = Conditional(gaps, self.precision(k))
                removed = conditional.log_determinants()
            yield k, conditional, self.log_determinants[k % len(self.log_determinants)] + removed

    def observed_rank(self, gaps: Gaps) -> np.ndarray:
        """The number of dimensions in which each row is observed."""
        observed = (~gaps.missing & self.live).sum(axis=1)
        if self.flat is not None:
            # Each relation among the columns costs a dimension, unless a gap breaks it.
            broken = np.linalg.matrix_rank(self._relations * gaps.missing[:, None, :], rtol=1e-6)
            observed = observed - len(self.flat) + broken
        return observed

    def whiten(self, k: int, residuals: np.ndarray) -> np.ndarray:
        """Rows less a centre, in the coordinates where class k has unit covariance."""
        factor = self.factors[k % len(self.factors)]
        return residuals * factor if factor.ndim == 1 else residuals @ factor.T

    def precision(self, k: int) -> np.ndarray:
        """Class k's precision for conditioning: a matrix or a diagonal, with 1 where not live."""
        factor = self.factors[k % len(self.factors)]
        if factor.ndim == 1:
            return factor**2 + ~self.live
        precision = factor.T @ factor + np.diag(~self.live)
        if self.flat is not None:
            precision += _FLAT_PRECISION * (self.flat.T @ self.flat)
        return precision

    def departures(self, k: int, block: np.ndarray) -> np.ndarray:
        """Rows × d: which cells break a constant, or a relation, that all of class k obeyed."""
        centre = self.centres[k]
        residuals = np.nan_to_num(block - centre)
        moved = ~self.live & (np.abs(residuals) > 1e-13 * np.abs(centre))
        moved &= block != centre.astype(np.float32)
        if self.flat is not None:
            slack = 1e-4 + 1e-13 * np.abs(np.nan_to_num(block)) @ np.abs(self.flat).T
            broken = np.abs(residuals @ self.flat.T) > slack
            involved = self._relations != 0
            moved |= (broken & ~(np.isnan(block) @ involved.T)) @ involved
        return moved

    @cached
    def _relations(self) -> np.ndarray:
        """`flat` without the features' units, and with exact zeros in uninvolved columns."""
        assert self.flat is not None
        scaled = self.flat / np.where(self.live, np.abs(self.factors).max(axis=1).min(axis=0), 1.0)
        return np.where(np.abs(scaled) > 1e-6 * np.abs(scaled).max(), scaled, 0.0)

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached, some of which may lie on a device."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


def factorise(
    centres: np.ndarray, matrix: np.ndarray, dof: np.ndarray | None = None, name: str = "covariance"
) -> Densities:
    """Densities about `centres` (K, d) with one matrix, on its subspace if it is singular."""
    live = matrix.diagonal() > 0
    spread = np.sqrt(matrix.diagonal()[live])
    unit = (matrix[live][:, live] / np.outer(spread, spread))[None]
    whitened, flat, flat_volume = whiten_if_regular(unit), None, 0.0
    if matrix[~live].any() or (whitened is None and np.linalg.eigvalsh(unit).min() < -1e-6):
        raise InputError(f"{name} is not positive semi-definite.")
    if whitened is None:
        null = null_directions(unit[0])
        whitened, flat = whiten(unit + null.T @ null), null / spread
        flat_volume = np.linalg.slogdet(flat @ flat.T)[1]
    factors, log_determinants = whitened
    return from_scaled(centres, factors, log_determinants + flat_volume, live, spread, flat, dof)


def from_scaled(
    centres: np.ndarray,
    factors: np.ndarray,
    log_determinants: np.ndarray,
    live: np.ndarray,
    scale: np.ndarray,
    flat: np.ndarray | None = None,
    dof: np.ndarray | None = None,
) -> Densities:
    """Densities from `factors` (overwritten) found for the live columns divided by `scale`."""
    factors /= scale
    if len(scale) < len(live):
        at = np.flatnonzero(live)
        wide = np.zeros((len(factors), *[len(live)] * (factors.ndim - 1)))
        wide[np.ix_(np.arange(len(factors)), *[at] * (factors.ndim - 1))] = factors
        factors, flat = wide, None if flat is None else flat @ np.eye(len(live))[at]
    return Densities(centres, factors, log_determinants + 2 * np.log(scale).sum(), live, flat, dof)


def log_peak(log_determinant: np.ndarray, rank: Any, dof: np.ndarray | None) -> np.ndarray:
    """The log density at the centre of a Gaussian, or with `dof` of Student's t."""
    if dof is None:
        return -0.5 * (log_determinant + rank * _LOG_TWO_PI)
    return log_gamma_ratio(dof / 2, rank / 2) - 0.5 * (log_determinant + rank * np.log(dof * np.pi))


def log_decay(distances: Array, rank: Any, dof: Array, device: Device = HOST) -> Array:
    """How far the log density at these squared distances (overwritten) lies below its peak."""
    if dof is None:
        distances *= -0.5
        return distances
    return device.xp.log1p(distances / dof) * ((dof + rank) / -2)


def log_gamma_ratio(start: np.ndarray, step: Any) -> np.ndarray:
    """ln Γ(start + step) − ln Γ(start), by Stirling's series where the two would cancel."""
    end = start + step
    series = (start - 0.5) * np.log1p(step / start) + step * (np.log(end) - 1)
    series += (1 / end - 1 / start) / 12 - (end**-3.0 - start**-3.0) / 360
    small = np.broadcast_to(start < 200, end.shape)
    series[small] = log_gamma(end[small]) - log_gamma(np.broadcast_to(start, end.shape)[small])
    return series
