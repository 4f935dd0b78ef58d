"""`save` and `load`."""

from typing import Any

from quadric.learner import Learner
from quadric.storage import records
from quadric.storage.places import Place


def save(value: Any, path: Place) -> None:
    """Save a fitted estimator, `Moments`, or a conjugate prior or posterior.

    The file holds statistics, never rows or code, and replaces `path` only once it is whole.
    `path` can also be an open binary file or stream, which is written to and left open.
    """
    records.save(value.model_ if hasattr(type(value), "model_") else value, path)


def load(path: Place) -> Any:
    """What `save` or the command saved. It can go on learning. Loading runs no code.

    `path` can also be an open binary file or stream, which is read to its end and left open.
    """
    value = records.load(path)
    if not isinstance(value, Learner):
        return value
    from quadric.estimators import estimator_of

    return estimator_of(value)
