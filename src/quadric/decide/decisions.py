"""Priors and costs, as the user gives them and as arrays over the classes."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from quadric.data.labels import position
from quadric.data.parameters import as_finite
from quadric.errors import InputError, listed

UNDECIDED = "undecided"
"""The word for a row whose best probability is below the reject threshold."""


class Decisions(NamedTuple):
    """How probabilities become decisions, as the user gave it. None of it needs the rows."""

    priors: Any = None
    costs: Any = None
    reject: float | None = None
    undecided: Any = None

    def outcomes(self, labels: np.ndarray, default: Any = UNDECIDED) -> np.ndarray:
        """What `Rule.choices` index: the labels, then that of rejected rows if there can be any."""
        if not self.reject:
            return labels
        rejected = default if self.undecided is None else self.undecided
        if not np.isscalar(rejected):
            raise InputError(f"undecided must be one label, not {rejected!r}.")
        if rejected in labels.tolist():
            raise InputError(
                f'A class is called "{rejected!s}", so reject would be ambiguous. '
                "Rename it, or give the estimator another label as `undecided`."
            )
        return _appended(labels, rejected)


def spare_label(labels: np.ndarray) -> Any:
    """A label for rejected rows, of the classes' own kind: metrics refuse text among numbers.

    >>> [spare_label(np.array(labels)) for labels in (["a", "b"], [0, 1], [-1, 1])]
    ['undecided', -1, -2]
    """
    if labels.dtype.kind in "mM":
        return labels.dtype.type("NaT")
    if labels.dtype.kind not in "biuf":
        return UNDECIDED
    taken = set(labels.tolist())
    return next(number for number in range(-1, -len(taken) - 2, -1) if number not in taken)


def _appended(labels: np.ndarray, last: Any) -> np.ndarray:
    """The labels and one more, as objects only if no plain type holds them unchanged."""
    with suppress(TypeError):
        if (plain := np.append(labels, last))[:-1].tolist() == labels.tolist():
            return plain
    return np.append(labels.astype(object), last)


def class_priors(priors: Any, labels: np.ndarray, count: np.ndarray) -> np.ndarray:
    """(K,) probabilities from None (the class frequencies), "equal", a sequence or a mapping.

    A class that has no rows gets 0.
    """
    if priors is None:
        return count / count.sum()
    if isinstance(priors, str):
        if priors not in ("equal", "uniform"):
            raise InputError(f'priors must be numbers, "equal" or None, not {priors!r}.')
        priors = np.ones(len(labels))
    elif hasattr(priors, "items"):
        given = dict(priors.items())
        if lacking := [label for label in labels[count > 0].tolist() if label not in given]:
            raise InputError(
                f"priors has no entry for class {listed(lacking)}; it has {listed(given)}."
            )
        priors = [given.get(label, 0) for label in labels.tolist()]
    shares = _numbers(priors, "priors", (len(labels),), labels)
    if shares.min() < 0 or not (shares := shares * (count > 0)).any():
        raise InputError(f"priors must not be negative, nor all 0, but they are {priors}.")
    return shares / shares.sum()


def class_costs(costs: Any, labels: np.ndarray) -> np.ndarray | None:
    """(K, K) costs, true × predicted, from a matrix or from {(true, predicted): cost}.

    A pair that a mapping leaves out costs 1 if it is an error, and otherwise 0.
    """
    if costs is None:
        return None
    if isinstance(costs, Mapping):
        matrix = 1 - np.eye(len(labels))
        for pair, cost in costs.items():
            if not (isinstance(pair, tuple) and len(pair) == 2):
                raise InputError(f"The keys of costs are (true, predicted) pairs, not {pair!r}.")
            matrix[position(pair[0], labels), position(pair[1], labels)] = cost
        costs = matrix
    elif hasattr(costs, "loc") and {*costs.index} == {*costs.columns} == {*labels.tolist()}:
        costs = costs.loc[labels, labels]
    return _numbers(costs, "costs", (len(labels), len(labels)), labels)


def _numbers(values: Any, name: str, shape: tuple[int, ...], labels: np.ndarray) -> np.ndarray:
    array = as_finite(values, name, 0)
    if array.shape != shape:
        raise InputError(
            f"{name} has shape {array.shape}, but the {len(labels)} classes "
            f"{listed(labels)} need {shape}."
        )
    return array
