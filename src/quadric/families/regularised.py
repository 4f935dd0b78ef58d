"""The textbook's quadratic and linear discriminants, and Friedman's family between them."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from quadric.covariance import SharedScatter
from quadric.data.parameters import check_share
from quadric.decide.projection import Projection, project
from quadric.decide.rule import Rule
from quadric.errors import InputError
from quadric.estimation.regularised import Estimate, regularised
from quadric.estimation.scaled import ScaledMoments
from quadric.families.base import Family
from quadric.families.training import Training
from quadric.moments.statistics import Needs
from quadric.recursive.base import Recursion
from quadric.recursive.rank_one import RankOne
from quadric.recursive.refactorised import Refactorised, shrunk


@dataclass(frozen=True, eq=False)
class Quadratic(Family):
    """`QuadraticDiscriminant` describes the parameters."""

    pooling: float = 0.0
    shrinkage: float | str = 0.0
    divisor: str = "ml"

    name = "quadratic"
    title = "A quadratic discriminant: a Gaussian for each class, with its own covariance"
    parameter_names = ("pooling", "shrinkage", "divisor")

    def estimate(self, scaled: ScaledMoments) -> Estimate:
        return regularised(scaled, self.pooling, self.shrinkage, self.divisor)

    def recursion(self, model: Training, rule: Rule) -> Recursion | None:
        if not self.shrinkage:
            return RankOne.of(model.scaled, model.estimate, self.pooling)
        shape = partial(shrunk, self.pooling, self.shrinkage, self.divisor)
        return None if model.estimate.notes else Refactorised.of(model.scaled, shape)

    @property
    def pooled(self) -> bool:
        return self.pooling == 1

    def check(self, model: Training | None = None) -> None:
        check_share(self.pooling, "pooling")
        if not (isinstance(self.shrinkage, str) and self.shrinkage == "auto"):
            check_share(self.shrinkage, "shrinkage", ' or "auto"')
        if self.divisor not in ("ml", "unbiased"):
            raise InputError(f'divisor must be "ml" or "unbiased", not {self.divisor!r}.')

    def projection(self, model: Training) -> Projection:
        if not self.pooled:
            return super().projection(model)
        return project(model.estimate.gaussians, model.priors)


@dataclass(frozen=True, eq=False)
class Linear(Quadratic):
    """`LinearDiscriminant` describes the parameters."""

    pooling: float = 1.0
    n_components: int | None = None

    name = "linear"
    title = "A linear discriminant: a Gaussian for each class, all with one covariance"
    needs = Needs(SharedScatter)
    parameter_names = ("shrinkage", "divisor", "n_components")

    def check(self, model: Training | None = None) -> None:
        super().check()
        asked = self.n_components
        if not (asked is None or (isinstance(asked, int | np.integer) and asked > 0)):
            raise InputError(f"n_components must be a positive whole number, not {asked!r}.")
        if model is not None and asked:
            classes, width = model.scaled.moments.mean.shape
            if asked > (most := max(1, min(classes - 1, width))):
                raise InputError(
                    f"n_components is {asked}, but {classes} classes in {width} features allow "
                    f"at most {most}."
                )
