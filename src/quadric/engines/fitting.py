"""An estimator's part in a fit on a cluster. Workers never import scikit-learn for it."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from quadric.data.rows import Names
from quadric.errors import InputError
from quadric.fitting.em import Fold
from quadric.model import Classifier

if TYPE_CHECKING:
    from quadric.estimators.base import GaussianEstimator

Estimator = TypeVar("Estimator", bound="GaussianEstimator")


def is_classifier(estimator: GaussianEstimator) -> bool:
    """Whether it takes labels, as all of quadric's estimators but the detector do."""
    if isinstance(estimator, type) or not hasattr(estimator, "adopt"):
        raise InputError(
            f"Expected one of quadric's estimators, such as AutoDiscriminant(), not {estimator!r}."
        )
    return estimator.kind != "detector"


def fitted(estimator: Estimator, fold: Fold, names: Names, target: object) -> Estimator:
    """The estimator, fitted in place. Incomplete rows stay on the workers."""
    model = Classifier.fit(estimator.settings, fold, names, hold=False)
    return estimator.adopt(replace(model, target=target) if isinstance(target, str) else model)


def snapshot(estimator: Estimator) -> Estimator:
    """The fitted estimator as it is now, so that changing it cannot alter a lazy result."""
    is_classifier(estimator)
    return estimator.around(estimator.model_)
