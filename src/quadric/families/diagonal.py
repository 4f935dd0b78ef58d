"""The families that ignore correlations."""

from collections.abc import Callable
from functools import partial

import numpy as np

from quadric.covariance import DiagonalScatter
from quadric.decide.rule import Rule
from quadric.estimation import diagonal
from quadric.estimation.left_out import LeftOut, of_naive, of_nearest
from quadric.estimation.regularised import Estimate
from quadric.estimation.scaled import ScaledMoments
from quadric.families.base import Family
from quadric.families.training import Training
from quadric.moments.statistics import Needs
from quadric.recursive.base import Recursion
from quadric.recursive.diagonal import SumsOfSquares


class Naive(Family):
    """A variance for each class and number, and frequencies for each class and category."""

    name = "naive"
    title = "Naive Bayes: a Gaussian for each class, with independent features"
    needs = Needs(DiagonalScatter, most_indicators=0)

    def estimate(self, scaled: ScaledMoments) -> Estimate:
        return diagonal.naive(scaled)

    def recursion(self, model: Training, rule: Rule) -> Recursion | None:
        return SumsOfSquares.of(model.scaled, diagonal.own_variances)

    def left_out(self, model: Training) -> Callable[[LeftOut], tuple[np.ndarray, np.ndarray]]:
        return partial(of_naive, model.estimate, model.scaled)


class Nearest(Family):
    """One variance for all classes and features. The nearest mean wins only under equal priors."""

    name = "nearest"
    title = "The nearest class mean"
    needs = Needs(DiagonalScatter)
    default_priors = "equal"

    def estimate(self, scaled: ScaledMoments) -> Estimate:
        return diagonal.nearest(scaled)

    def recursion(self, model: Training, rule: Rule) -> Recursion | None:
        return SumsOfSquares.of(model.scaled, partial(diagonal.one_variance, model.scaled.scale))

    def left_out(self, model: Training) -> Callable[[LeftOut], tuple[np.ndarray, np.ndarray]]:
        return partial(of_nearest, model.estimate, model.scaled)
