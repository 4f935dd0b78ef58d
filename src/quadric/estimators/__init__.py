"""The scikit-learn estimators: thin faces of `quadric.model`."""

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
from quadric.model import Classifier

_ESTIMATORS: tuple[type[GaussianEstimator], ...] = (
    AutoDiscriminant,
    BayesianDiscriminant,
    GaussianDetector,
    LinearDiscriminant,
    NaiveBayes,
    NearestMean,
    QuadraticDiscriminant,
)


def estimator_of(model: Classifier) -> GaussianEstimator:
    """The fitted estimator of a model's kind."""
    return next(each for each in _ESTIMATORS if each.kind == model.settings.kind).around(model)
