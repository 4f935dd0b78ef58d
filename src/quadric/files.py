"""`save` and `load`."""

from typing import Any

from quadric.atomic import AnyPath
from quadric.learner import Learner
from quadric.storage import records


def save(value: Any, path: AnyPath) -> None:
    """Save a fitted estimator, `Moments`, or a conjugate prior or posterior.

    The file holds statistics, never rows or code, and replaces `path` only once it is whole.
    """
    records.save(value.model_ if hasattr(type(value), "model_") else value, path)


def load(path: AnyPath) -> Any:
    """What `save` or the command saved. It can go on learning. Loading runs no code."""
    value = records.load(path)
    if not isinstance(value, Learner):
        return value
    from quadric.estimators import estimator_of

    return estimator_of(value)
