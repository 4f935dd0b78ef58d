"""Checks of the numbers, vectors and matrices that users give as parameters."""

from collections.abc import Sequence

import numpy as np

from quadric.data.device import to_host
from quadric.data.rows import Data, Names
from quadric.errors import InputError, listed


def as_number(value: Data, name: str) -> float:
    """A parameter as one finite number."""
    array = as_finite(value, name, 0)
    if array.size != 1:
        raise InputError(f"{name} must be one number, but its shape is {array.shape}.")
    return array.item()


def as_positive(value: Data, name: str) -> float:
    """A parameter as one finite number above 0."""
    number = as_number(value, name)
    if number <= 0:
        raise InputError(f"{name} must be above 0, not {number:g}.")
    return number


def as_draws(n: int) -> int:
    """How many draws to make."""
    if not isinstance(n, int | np.integer) or n < 0:
        raise InputError(f"n must be a whole number of draws, not {n!r}.")
    return int(n)


def as_names(names: Sequence[str] | None, width: int) -> Names:
    """One distinct name for each feature, or None."""
    if names is None:
        return None
    names = (names,) if isinstance(names, str) else tuple(map(str, names))
    if len(names) != width:
        raise InputError(f"There are {len(names)} names for {width} features.")
    if len(set(names)) < width:
        raise InputError(f"names must differ from each other, but they are {listed(names)}.")
    return names


def as_vector(values: Data, name: str) -> np.ndarray:
    """A parameter as a read-only (d,) array of finite numbers."""
    vector = as_finite(values, name, 1)
    if vector.ndim != 1 or not len(vector):
        raise InputError(f"{name} must be a number or a vector, but its shape is {vector.shape}.")
    vector.flags.writeable = False
    return vector


def as_symmetric(values: Data, width: int, name: str) -> np.ndarray:
    """A parameter as a read-only (d, d) array. A number or vector stands for the diagonal."""
    matrix = as_finite(values, name, 0)
    if matrix.shape in ((), (width,)):
        matrix = np.eye(width) * matrix
    if matrix.shape != (width, width):
        raise InputError(f"{name} must be {width} × {width}, but its shape is {matrix.shape}.")
    spread = np.sqrt(np.abs(matrix.diagonal()))
    if (np.abs(matrix - matrix.T) > 1e-6 * np.outer(spread, spread)).any():
        raise InputError(f"{name} is not symmetric.")
    matrix = (matrix + matrix.T) / 2
    matrix.flags.writeable = False
    return matrix


def as_finite(values: Data, name: str, dimensions: int) -> np.ndarray:
    """A parameter as a new array of finite numbers, with at least that many dimensions."""
    try:
        if np.iscomplexobj(array := to_host(values)):
            raise TypeError
        array = np.array(array, np.float64, ndmin=dimensions)
    except (TypeError, ValueError):
        raise InputError(f"{name} must hold real numbers, not {values!r}.") from None
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite.")
    return array


def check_share(value: object, name: str, otherwise: str = "") -> None:
    """Refuse a parameter that is not a number from 0 to 1."""
    if not (isinstance(value, int | float | np.integer | np.floating) and 0 <= value <= 1):
        raise InputError(f"{name} must be a number from 0 to 1{otherwise}, not {value!r}.")
