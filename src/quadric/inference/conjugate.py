"""The five conjugate priors of a Gaussian. Each is immutable, and its posterior has its type."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from quadric.data.parameters import as_number
from quadric.data.rows import Data, Names
from quadric.inference.arguments import as_features
from quadric.inference.family import KNOWN, KnownMean, UnknownMean
from quadric.inference.normal_mean import NormalMean
from quadric.inference.summaries import Value
from quadric.moments.missing import MissingInformation

__all__ = ["GammaPrecision", "NormalGamma", "NormalMean", "NormalWishart", "WishartPrecision"]


@dataclass(frozen=True, eq=False, repr=False)
class GammaPrecision(KnownMean):
    """A Gamma(`shape`, `rate`) belief about the precision of one feature of known `mean`.

    >>> GammaPrecision(shape=2, rate=5, mean=0)
    GammaPrecision(worth 4 rows of variance 2.5; known mean 0)
    """

    shape: float
    rate: float
    mean: float
    names: Names = None

    _saved_as = "GammaPrecision", "shape", "rate", "mean", "names"
    _scalar = True

    def __post_init__(self, withheld: MissingInformation) -> None:
        vars(self).update(shape=as_number(self.shape, "shape"), rate=as_number(self.rate, "rate"))
        self._settle(self.mean, KNOWN, 2 * self.shape, 2 * self.rate, withheld)

    @classmethod
    def reference(cls, mean: float, *, names: Names = None) -> Self:
        """The improper prior 1 / variance."""
        return cls(0, 0, mean, names)

    @classmethod
    def from_observations(
        cls, count: float, mean: float, variance: float, *, names: Names = None
    ) -> Self:
        """The prior that is worth `count` earlier rows of this variance about the known mean."""
        return cls._worth(count, mean, variance, KNOWN, names)

    @classmethod
    def _of(
        cls, centre: np.ndarray, strength: float, dof: float, scatter: np.ndarray, **more: Any
    ) -> Self:
        return cls(dof / 2, scatter.item() / 2, centre.item(), **more)


@dataclass(frozen=True, eq=False, repr=False)
class WishartPrecision(KnownMean):
    """A Wishart belief about the precision of rows of known mean.

    Attributes:
        dof: Above d − 1.
        inverse_scale: (d, d). The expected precision is dof × inverse_scale⁻¹.
        mean: (d,).
        names: The columns, by which tables are matched.
    """

    dof: float
    inverse_scale: Value
    mean: Value
    names: Names = None

    _saved_as = "WishartPrecision", "dof", "inverse_scale", "mean", "names"

    def __post_init__(self, withheld: MissingInformation) -> None:
        self._settle(self.mean, KNOWN, as_number(self.dof, "dof"), self.inverse_scale, withheld)
        vars(self).update(dof=self._wishart.dof, inverse_scale=self._wishart.inverse_scale)

    @classmethod
    def reference(cls, mean: Data, *, names: Names = None) -> Self:
        """The improper prior |covariance|^−(d+1)/2."""
        return cls(0, 0, mean, names)

    @classmethod
    def from_observations(
        cls, count: float, mean: Data, covariance: Data, *, names: Names = None
    ) -> Self:
        """The prior that is worth `count` earlier rows of this covariance about the known mean."""
        return cls._worth(count, mean, covariance, KNOWN, names)

    @classmethod
    def _of(
        cls, centre: np.ndarray, strength: float, dof: float, scatter: np.ndarray, **more: Any
    ) -> Self:
        return cls(dof, scatter, centre, **more)


@dataclass(frozen=True, eq=False, repr=False)
class NormalGamma(UnknownMean):
    """A belief about the mean and precision of one feature.

    The precision is Gamma(`shape`, `rate`), and the mean is normal about `mean` with `strength`
    times that precision.

    >>> NormalGamma.reference().update([1.0, 2.0, 3.0, 6.0])
    NormalGamma(worth 4 rows of mean 3 and 3 rows of variance 4.66667)
    """

    mean: float
    strength: float
    shape: float
    rate: float
    names: Names = None

    _saved_as = "NormalGamma", "mean", "strength", "shape", "rate", "names"
    _scalar = True

    def __post_init__(self, withheld: MissingInformation) -> None:
        for name in ("strength", "shape", "rate"):
            vars(self)[name] = as_number(getattr(self, name), name)
        self._settle(self.mean, self.strength, 2 * self.shape, 2 * self.rate, withheld)

    @classmethod
    def reference(cls, *, names: Names = None) -> Self:
        """The improper prior 1 / variance, whose intervals are the classical t and χ² ones."""
        return cls(0, 0, -0.5, 0, names)

    @classmethod
    def from_observations(
        cls,
        count: float,
        mean: float,
        variance: float,
        *,
        strength: float | None = None,
        names: Names = None,
    ) -> Self:
        """The prior that is worth `count` earlier rows; its mean is worth `strength`, if given."""
        return cls._worth(count, mean, variance, strength, names)

    @classmethod
    def _of(
        cls, centre: np.ndarray, strength: float, dof: float, scatter: np.ndarray, **more: Any
    ) -> Self:
        return cls(centre.item(), strength, dof / 2, scatter.item() / 2, **more)


@dataclass(frozen=True, eq=False, repr=False)
class NormalWishart(UnknownMean):
    """A belief about the mean and precision of rows.

    >>> NormalWishart.from_observations(4, [0, 0], [1, 9]).update([[5.0, 0.0]])
    NormalWishart(worth 5 rows of mean [1., 0.] and 5 rows of variance [4.8, 7.2])

    Attributes:
        mean: (d,).
        strength: The number of rows that `mean` is worth.
        dof: Above d − 1; the number of rows that the covariance inverse_scale / dof is worth.
        inverse_scale: (d, d). The expected precision is dof × inverse_scale⁻¹.
        names: The columns, by which tables are matched.
    """

    mean: Value
    strength: float
    dof: float
    inverse_scale: Value
    names: Names = None

    _saved_as = "NormalWishart", "mean", "strength", "dof", "inverse_scale", "names"

    def __post_init__(self, withheld: MissingInformation) -> None:
        strength, dof = as_number(self.strength, "strength"), as_number(self.dof, "dof")
        self._settle(self.mean, strength, dof, self.inverse_scale, withheld)
        vars(self).update(strength=strength, dof=dof, inverse_scale=self._wishart.inverse_scale)

    @classmethod
    def reference(cls, features: int | Sequence[str]) -> Self:
        """The improper prior |covariance|^−(d+1)/2, for a number of features or their names."""
        width, names = as_features(features)
        return cls(np.zeros(width), 0, -1, 0, names)

    @classmethod
    def from_observations(
        cls,
        count: float,
        mean: Data,
        covariance: Data,
        *,
        strength: float | None = None,
        names: Names = None,
    ) -> Self:
        """The prior that is worth `count` earlier rows; its mean is worth `strength`, if given."""
        return cls._worth(count, mean, covariance, strength, names)

    @classmethod
    def _of(
        cls, centre: np.ndarray, strength: float, dof: float, scatter: np.ndarray, **more: Any
    ) -> Self:
        return cls(centre, strength, dof, scatter, **more)
