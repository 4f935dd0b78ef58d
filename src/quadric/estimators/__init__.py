"""The scikit-learn estimators: thin faces of `Model` and `Detector`."""

from quadric.estimators.base import GaussianEstimator
from quadric.estimators.detector import GaussianDetector
from quadric.estimators.discriminants import (
    AutoDiscriminant,
    BayesianDiscriminant,
    LinearDiscriminant,
    NaiveBayes,
    NearestMean,
    QuadraticDiscriminant,
)
from quadric.estimators.flexible import FlexibleDiscriminant
from quadric.learner import Learner

_ESTIMATORS: tuple[type[GaussianEstimator], ...] = (
    AutoDiscriminant,
    BayesianDiscriminant,
    FlexibleDiscriminant,
    GaussianDetector,
    LinearDiscriminant,
    NaiveBayes,
    NearestMean,
    QuadraticDiscriminant,
)


def estimator_of(model: Learner) -> GaussianEstimator:
    """The fitted estimator of a model's kind."""
    return next(each for each in _ESTIMATORS if each.unfitted.name == model.name).around(model)
