"""Classes that predict with their Normal-Wishart posterior predictive."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from quadric.covariance import FullCovariance, FullScatter
from quadric.covariance.linalg import whiten_if_regular
from quadric.decide.decider import Decider
from quadric.decide.rule import Rule
from quadric.densities import Densities
from quadric.errors import InputError
from quadric.estimation.evidence import diagonal_rows, pull_of_other_classes
from quadric.estimation.flags import has_flags, own_floor
from quadric.estimation.left_out import Downdate, LeftOut
from quadric.estimation.regularised import Estimate, Regularisation, regularised
from quadric.estimation.scaled import ScaledMoments
from quadric.families.base import Family
from quadric.families.training import Training
from quadric.inference import NormalWishart
from quadric.moments import ClassMoments, Moments
from quadric.recursive import refactorised
from quadric.recursive.base import Recursion
from quadric.recursive.rank_one import RankOne
from quadric.recursive.refactorised import Refactorised
from quadric.saved import Record


@dataclass(frozen=True, eq=False)
class Bayesian(Family):
    """`BayesianDiscriminant` describes the prior.

    Attributes:
        guarded: Whether the default prior gives flags a least variance. It does in all models but
            those from files of format version 1 that have learned nothing since.
    """

    prior: Any = None
    guarded: bool = True

    name = "bayes"
    title = "A Bayesian discriminant: each class predicts with its posterior Student's t"
    parameter_names = ("prior",)

    def estimate(self, scaled: ScaledMoments) -> Estimate:
        if isinstance(self.prior, NormalWishart):
            return under_prior(scaled, self.prior)
        return under_other_classes(scaled) if self.prior is None else under_reference(scaled)

    def rule(self, model: Training) -> Decider:
        return replace(super().rule(model), densities=self._predictive(model).densities)

    def recursion(self, model: Training, rule: Rule) -> Recursion | None:
        scaled, prior = model.scaled, self.prior
        if prior is None:
            floored = self.guarded and has_flags(scaled)
            return Refactorised.of(scaled, refactorised.under_other_classes, floored)
        if not isinstance(prior, NormalWishart):
            return RankOne.of(scaled, model.estimate, 0.0)
        if model.fading < 1 or not prior.strength:  # a prior does not fade with the rows
            return None
        return RankOne.of(scaled, model.estimate, 0.0, prior.strength)

    def left_out(self, model: Training) -> Callable[[LeftOut], tuple[np.ndarray, np.ndarray]]:
        return Downdate.of(model.scaled, self._predictive(model))

    def after(self, fading: float) -> Self:
        return replace(self, guarded=True)

    def merged(self, other: Self) -> Self:
        return self.after(1)

    def check(self, model: Training | None = None) -> None:
        if not isinstance(self.prior, NormalWishart) and self.prior not in (None, "reference"):
            raise InputError(
                f'prior must be a NormalWishart, "reference" or None, not {self.prior!r}. '
                "The classes' prior probabilities go in priors."
            )

    def notes(self, model: Training) -> list[str]:
        # A prior of the user's gives even a constant column a variance.
        return [] if isinstance(self.prior, NormalWishart) else super().notes(model)

    def saved(self) -> Record:
        prior = self.prior.saved() if isinstance(self.prior, NormalWishart) else self.prior
        return {"name": self.name, "prior": prior, "guarded": self.guarded}

    @classmethod
    def restored(cls, record: Record, moments: ClassMoments) -> Self:
        prior = record["prior"]
        prior = NormalWishart.restored(prior) if isinstance(prior, dict) else prior
        return cls(prior, bool(record.get("guarded")))

    def _predictive(self, model: Training) -> Estimate:
        """The estimate with a least variance for flags, which would distort the filling of gaps."""
        fitted, floor = model.estimate, own_floor(model.scaled)
        if not (self.guarded and self.prior is None and fitted.regularisation and floor.any()):
            return fitted
        floored = fitted.regularisation.with_floor(floor)
        return replace(fitted, gaussians=floored.gaussians(model.scaled), regularisation=floored)


def under_other_classes(scaled: ScaledMoments) -> Estimate:
    """Each class's prior is made of the other classes, as strong as the evidence says."""
    ridge = diagonal_rows(scaled.total_freedom, scaled.eigenvalues, scaled.width)
    varied = np.flatnonzero(scaled.freedom)
    listed = scaled.shares(varied, ridge)
    shares = np.zeros((len(scaled.count), max(map(len, listed), default=1)))
    for k, each in zip(varied, listed, strict=True):
        shares[k, : len(each)] = each
    pull, denominator = pull_of_other_classes(scaled.freedom, ridge, shares, scaled.width)
    regularisation = Regularisation(pull, denominator, pull * ridge, np.zeros(len(pull)))
    return Estimate(
        regularisation.gaussians(scaled), _at_least_one(scaled), regularisation, extra_dof=2
    )


def under_reference(scaled: ScaledMoments) -> Estimate:
    """Geisser's rule. A class whose posterior would be improper borrows pooled rows."""
    estimate = regularised(scaled, 0.0, 0.0, "unbiased")
    return replace(estimate, strength=_at_least_one(scaled), extra_dof=1 - estimate.gaussians.rank)


def under_prior(scaled: ScaledMoments, prior: NormalWishart) -> Estimate:
    """Every class starts from the user's prior."""
    moments, names = scaled.moments.kept_as(FullScatter).faded(scaled.weight_scale), scaled.names
    classes, width = moments.mean.shape
    order = list(range(width))
    if names and prior.names and set(names) == set(prior.names):
        order = [prior.names.index(name) for name in names]
    posteriors = [
        prior.update(Moments.from_classwise(moments.only(np.arange(classes) == k), names))
        for k in range(classes)
    ]
    denominator = np.array([each.dof - width + 1 for each in posteriors])
    scatters = np.array([each.inverse_scale[np.ix_(order, order)] for each in posteriors])
    scale = np.sqrt(scatters.diagonal(0, 1, 2).mean(axis=0))
    whitening = None
    if denominator.min() > 0 and scale.all():
        whitening = whiten_if_regular(
            scatters / denominator[:, None, None] / np.outer(scale, scale)
        )
    if whitening is None:
        raise InputError("Under this prior a class's posterior is improper. Use a stronger prior.")
    centres = np.array([each.mean[order] for each in posteriors])
    gaussians = Densities(
        centres, FullCovariance.of_scaled(*whitening, np.ones(width, bool), scale)
    )
    zero = np.zeros(classes)
    strength = np.array([each.strength for each in posteriors])
    return Estimate(gaussians, strength, Regularisation(zero, denominator, zero, zero), extra_dof=0)


def _at_least_one(scaled: ScaledMoments) -> np.ndarray:
    return np.maximum(scaled.count, 1)
