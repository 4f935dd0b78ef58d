"""The Wishart distribution of a precision matrix, which four of the priors contain."""

import math
from dataclasses import dataclass

import numpy as np

from quadric.covariance import Covariance
from quadric.covariance.linalg import log_gamma
from quadric.data.parameters import as_draws
from quadric.errors import InputError


@dataclass(frozen=True, eq=False)
class Wishart:
    """A precision with expectation `dof` × `inverse_scale`⁻¹, and the latter's factorisation."""

    dof: float
    inverse_scale: np.ndarray
    factorised: Covariance

    @property
    def width(self) -> int:
        """The number of features, d."""
        return len(self.inverse_scale)

    @property
    def proper(self) -> bool:
        """Whether the density has a finite integral. All that follows assumes so."""
        return self.dof > self.width - 1 and self.factorised.rank == self.width

    @property
    def scale(self) -> np.ndarray:
        """The inverse of `inverse_scale`, (d, d)."""
        return self.factorised.precision(0)

    @property
    def log_normaliser(self) -> float:
        """ln ∫ |Λ|^((ν−d−1)/2) exp(−tr(ΨΛ)/2) dΛ."""
        d, halves = self.width, (self.dof - np.arange(self.width)) / 2
        gamma = d * (d - 1) / 4 * math.log(math.pi) + log_gamma(halves).sum()
        return float(gamma + self.dof / 2 * (d * math.log(2) - self.factorised.log_determinants[0]))

    def logpdf(self, precision: np.ndarray) -> np.ndarray:
        """The log density of (..., d, d) matrices; −∞ for those not positive definite."""
        power, log_determinants = (self.dof - self.width - 1) / 2, log_determinant(precision)
        inside = log_determinants > -np.inf
        trace = np.einsum("ij,...ij->...", self.inverse_scale, precision)
        density = power * np.where(inside, log_determinants, 0) - trace / 2 - self.log_normaliser
        return np.where(inside, density, -np.inf)

    def sample_roots(self, n: int, generator: np.random.Generator) -> np.ndarray:
        """Matrices R, (n, d, d), whose Rᵀ R are draws: Bartlett's decomposition."""
        d = self.width
        triangle = np.triu(generator.standard_normal((as_draws(n), d, d)), 1)
        squares = generator.chisquare(self.dof - np.arange(d), (n, d))
        # A vague prior's draws underflow to 0, which is not a precision.
        triangle[:, range(d), range(d)] = np.sqrt(np.maximum(squares, 1e-300))
        return self.factorised.slopes(0, triangle)


def log_determinant(precision: np.ndarray) -> np.ndarray:
    """ln|Λ| of symmetric (..., d, d) matrices; −∞ for those not positive definite."""
    diagonal = np.abs(precision.diagonal(0, -2, -1))
    spread = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    unit = precision / spread[..., None, :] / spread[..., :, None]
    if (np.abs(unit - unit.swapaxes(-1, -2)) > 1e-6).any():
        raise InputError("precision is not symmetric.")
    with np.errstate(divide="ignore"):
        return (np.log(np.maximum(np.linalg.eigvalsh(unit), 0)) + 2 * np.log(spread)).sum(axis=-1)
