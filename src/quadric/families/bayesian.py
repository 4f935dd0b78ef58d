"""Classes that predict with their Normal-Wishart posterior predictive."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from quadric.covariance.linalg import whiten, whiten_if_regular
from quadric.data.rows import Names
from quadric.densities import from_scaled
from quadric.errors import InputError
from quadric.estimation.evidence import best_on_grid, diagonal_rows, log_evidence
from quadric.estimation.regularised import Estimate, Regularisation, regularised
from quadric.estimation.scaled import ScaledMoments
from quadric.moments import Moments

if TYPE_CHECKING:
    from quadric.inference import NormalWishart


def under_other_classes(pooled: ScaledMoments) -> Estimate:
    """Each class's prior is made of the other classes, as strong as the evidence says."""
    ridge = diagonal_rows(pooled)
    others = pooled.total_freedom + ridge - pooled.freedom
    factor = whiten((pooled.within + ridge * np.eye(pooled.width))[None])[0][0]
    shares = {
        k: np.clip(np.linalg.eigvalsh(factor @ pooled.scatters(k) @ factor.T), 0, 1 - 1e-15)
        for k in np.flatnonzero(pooled.freedom).tolist()
    }

    def evidence(strength: np.ndarray) -> np.ndarray:
        total = np.zeros(len(strength))
        for k, seen in shares.items():
            pull = strength / (strength + others[k])
            total += log_evidence(
                pull * others[k], pooled.freedom[k], np.outer(pull, 1 - seen), seen
            )
        return total

    strength = best_on_grid(evidence, -2, 7)
    pull = strength / (strength + others)
    mixture = Regularisation(
        pull, pooled.freedom + pull * others, pull * ridge, np.zeros(len(pull))
    )
    return Estimate(mixture.gaussians(pooled), _at_least_one(pooled), mixture, extra_dof=2)


def under_reference(pooled: ScaledMoments, names: Names) -> Estimate:
    """Geisser's rule. A class whose posterior would be improper borrows pooled rows."""
    estimate = regularised(pooled, 0.0, 0.0, "unbiased", names)
    return replace(estimate, strength=_at_least_one(pooled), extra_dof=1 - estimate.gaussians.rank)


def under_prior(pooled: ScaledMoments, prior: "NormalWishart", names: Names) -> Estimate:
    """Every class starts from the user's prior."""
    moments = pooled.moments.faded(pooled.weight_scale)
    classes, width = moments.mean.shape
    order = list(range(width))
    if names and prior.names and set(names) == set(prior.names):
        order = [prior.names.index(name) for name in names]
    posteriors = [
        prior.update(Moments.from_classwise(moments.only(np.arange(classes) == k), names))
        for k in range(classes)
    ]
    height = np.array([each.dof - width + 1 for each in posteriors])
    scatters = np.array([each.inverse_scale[np.ix_(order, order)] for each in posteriors])
    scale = np.sqrt(scatters.diagonal(0, 1, 2).mean(axis=0))
    whitening = None
    if height.min() > 0 and scale.all():
        whitening = whiten_if_regular(scatters / height[:, None, None] / np.outer(scale, scale))
    if whitening is None:
        raise InputError("Under this prior a class's posterior is improper. Use a stronger prior.")
    centres = np.array([each.mean[order] for each in posteriors])
    gaussians = from_scaled(centres, *whitening, np.ones(width, bool), scale)
    zero = np.zeros(classes)
    strength = np.array([each.strength for each in posteriors])
    return Estimate(gaussians, strength, Regularisation(zero, height, zero, zero), extra_dof=0)


def _at_least_one(pooled: ScaledMoments) -> np.ndarray:
    return np.maximum(pooled.count, 1)
