"""Checks on the parameters of priors."""

from collections.abc import Sequence

import numpy as np

from quadric.covariance import FullCovariance
from quadric.data.parameters import as_finite
from quadric.data.rows import Data, Names
from quadric.errors import InputError


def as_features(features: int | Sequence[str]) -> tuple[int, Names]:
    """The width and names of features that are given by either."""
    if isinstance(features, int | np.integer):
        width, names = int(features), None
    else:
        names = (features,) if isinstance(features, str) else tuple(features)
        width = len(names)
    if width < 1:
        raise InputError(f"features must be a positive number or some names, not {features!r}.")
    return width, names


def as_stack(values: Data, shape: tuple[int, ...], name: str, scalar: bool) -> np.ndarray:
    """One or more values of a parameter as (..., *shape). A `scalar` one has no such axes yet."""
    array = as_finite(values, name, 0)
    if scalar or (array.ndim == 0 and shape[0] == 1):
        return array.reshape(array.shape + shape)
    if array.shape[-len(shape) :] != shape:
        raise InputError(f"{name} must have shape {shape}, or be a stack, not {array.shape}.")
    return array


def factorised(matrix: np.ndarray, name: str) -> FullCovariance:
    """The rank, whitening factor and determinant of a matrix that may be singular."""
    try:
        return FullCovariance.of(matrix)
    except InputError:
        raise not_definite(matrix, name) from None


def definite(matrix: np.ndarray, name: str) -> np.ndarray:
    """The matrix, which must be positive definite."""
    if factorised(matrix, name).rank < len(matrix):
        raise not_definite(matrix, name)
    return matrix


def not_definite(matrix: np.ndarray, name: str) -> InputError:
    """The error for a parameter that is not positive definite."""
    return InputError(f"{name} must be {'above 0' if len(matrix) == 1 else 'positive definite'}.")
