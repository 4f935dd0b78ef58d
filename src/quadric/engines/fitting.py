"""An estimator's part in a fit on a cluster. Workers never import scikit-learn for it."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from quadric.data.source import Source
from quadric.errors import InputError

if TYPE_CHECKING:
    from quadric.estimators.base import GaussianEstimator

Estimator = TypeVar("Estimator", bound="GaussianEstimator")


def is_classifier(estimator: GaussianEstimator) -> bool:
    """Whether it takes labels, as all of quadric's estimators but the detector do."""
    if isinstance(estimator, type) or not hasattr(estimator, "adopt"):
        raise InputError(
            f"Expected one of quadric's estimators, such as AutoDiscriminant(), not {estimator!r}."
        )
    return estimator.unfitted.labelled


def fitted(
    estimator: Estimator, source: Source, target: object, group: object, notes: list[str]
) -> Estimator:
    """The estimator, fitted in place. Incomplete rows stay on the workers."""
    model = estimator.blank.fit(source, target, group, local=False)
    return estimator.adopt(replace(model, remarks=(*notes, *model.remarks)))


def snapshot(estimator: Estimator) -> Estimator:
    """The fitted estimator as it is now, so that changing it cannot alter a lazy result."""
    is_classifier(estimator)
    _ = estimator.model_
    return copy.copy(estimator)
