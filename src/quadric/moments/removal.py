"""Taking rows back out of moments, or refusing where the result could be wrong."""

from dataclasses import replace

import numpy as np

from quadric.data.labels import locate
from quadric.data.rows import Names, column_name
from quadric.errors import InputError
from quadric.moments.classwise import ClassMoments, exact_sum
from quadric.passes.hashes import value_with_hash

_ROUNDING = 1e-14  # the relative error that a pass and some merges leave in a scatter
_PRECISION = 1e-6  # the relative error that a removal may leave
_EPSILON = float(np.finfo(np.float64).eps)
_HASH_PERIOD = 2.0**-21  # values with the same hash are about this far apart, relatively


class PrecisionLost(InputError):
    """A removal whose result would be mostly rounding error."""


def subtract(whole: ClassMoments, part: ClassMoments, names: Names = None) -> ClassMoments:
    """The moments of `whole` without the rows of `part`. An emptied class stays, with count 0."""
    part = part.only(part.count > 0)
    where = locate(part.labels, whole.labels)
    if (where < 0).any():
        raise InputError(
            f'Cannot remove rows of class "{part.labels[where < 0][0]}": there are none.'
        )
    part = part.kept_as(whole.structure).placed(whole.labels, where)
    count = whole.count - part.count
    emptied = np.abs(count) <= 1e-12 * whole.count
    if (over := (count < 0) & ~emptied).any():
        k = over.argmax()
        among = f' of class "{whole.labels[k]}"' if len(count) > 1 else ""
        raise InputError(
            f"Cannot remove {part.count[k]:g} rows{among}: only {whole.count[k]:g} were added."
        )
    left = np.abs(count) / np.where(whole.count > 0, whole.count, 1.0)
    if ((whole.rows > part.rows) & (left > 8 * _EPSILON) & (left * _PRECISION < _EPSILON)).any():
        raise _precision_lost("the count", "the weight")
    count[emptied] = 0
    kept = ~emptied[:, None]
    ratio = np.divide(part.count, count, out=np.zeros(len(count)), where=~emptied)
    gap = (part.mean - whole.mean) + (part.residue - whole.residue)
    mean, residue = exact_sum(whole.mean, whole.residue - gap * ratio[:, None])
    scatter = (whole.scatter + part.scatter * -1).plus_outer(gap, -ratio * whole.count)
    error_bound = (
        whole.error_bound
        + part.error_bound
        + _ROUNDING * whole.scatter.diagonal * (part.count > 0)[:, None]
    )
    # The remaining rows' mean magnifies the rounding of both means, and of the count.
    moved = np.abs(gap) * ratio[:, None]
    drift = (
        np.sqrt(_ROUNDING * error_bound * whole.count[:, None])
        + _EPSILON * moved * whole.count[:, None]
    )
    error_bound = error_bound + 2 * moved * drift
    drift = drift / np.where(emptied, np.inf, count)[:, None]
    # The last rows of a class must have the class's mean.
    if (~kept & (gap**2 * whole.count[:, None] > error_bound + (1e-13 * whole.mean) ** 2)).any():
        raise _never_added()
    rest = ClassMoments(
        whole.labels,
        count,
        np.maximum(whole.rows - part.rows, 0) * ~emptied,
        np.minimum(whole.incomplete, count),
        mean * kept,
        residue * kept,
        scatter,
        (whole.hash_sums - part.hash_sums) * kept[:, None],
        error_bound,
    )
    return _checked(rest, whole, drift, names)


def _checked(
    rest: ClassMoments, whole: ClassMoments, drift: np.ndarray, names: Names
) -> ClassMoments:
    """`rest`, whose means are off by at most `drift`, with exact zeros in constant columns."""
    count = np.where(rest.count > 0, rest.count, 1.0)[:, None]
    hash_scatter = rest.hash_sums[:, 1] - rest.hash_sums[:, 0] ** 2 / count
    # A hash is below 2³¹, so its square is below 2⁶².
    same = np.abs(hash_scatter) <= 1e-12 * 2.0**62 * whole.count[:, None]
    lone = ((rest.count == 0) | ((rest.count == 1) & (rest.rows == 1)))[:, None]
    same |= lone
    lone &= (rest.incomplete == 0)[:, None]
    restored = _restore_constants(rest, same & (rest.count > 0)[:, None], drift)
    # Without hashes, a lone row's value can only be near enough.
    known = restored | (np.isnan(rest.hash_sums[:, 0]) & (drift <= _PRECISION * np.abs(rest.mean)))
    same &= known | (rest.count == 0)[:, None] | (drift == 0)
    same, lone = rest.scatter.gathered(same, np.all), rest.scatter.gathered(lone, np.all)
    error_bound = rest.scatter.gathered(rest.error_bound, np.max)
    diagonal = rest.scatter.diagonal
    doubtful = (diagonal * _PRECISION < error_bound) & (whole.scatter.diagonal > 0)
    constant = (doubtful & same & (np.abs(diagonal) <= 100 * error_bound)) | (
        whole.scatter.diagonal == 0
    )
    slack = 100 * error_bound + (1e-13 * np.abs(whole.mean).max(axis=0)) ** 2
    if ((diagonal < -slack) | (lone & (diagonal > slack))).any():
        raise _never_added()
    if (lost := doubtful & ~constant).any():
        raise _precision_lost(column_name(names, lost.any(axis=0).argmax()), "its scatter")
    changed = np.flatnonzero((diagonal != whole.scatter.diagonal).any(axis=1)).tolist()
    rest.scatter.clear(constant)
    if (scatter := rest.scatter.after_removal(changed, 10 * _PRECISION)) is None:
        raise _never_added()
    return replace(rest, scatter=scatter, error_bound=rest.error_bound * ~constant)


def _restore_constants(rest: ClassMoments, same: np.ndarray, drift: np.ndarray) -> np.ndarray:
    """Replace constant columns' rounded means by the one near value with their hash; say where."""
    classes, columns = np.nonzero(same & np.isfinite(rest.hash_sums[:, 0]))
    near = rest.mean[classes, columns]
    value = value_with_hash(
        np.rint(rest.hash_sums[classes, 0, columns] / rest.count[classes]), near
    )
    reach = drift[classes, columns] + 4 * _EPSILON * np.abs(near)
    unique = (value == 0) | (reach < _HASH_PERIOD / 2 * np.abs(near))
    close = unique & (np.abs(value - near) <= reach)
    restored = np.zeros(same.shape, bool)
    restored[classes[close], columns[close]] = True
    rest.mean[restored], rest.residue[restored] = value[close], 0
    return restored


def _precision_lost(place: str, held: str) -> PrecisionLost:
    return PrecisionLost(
        f"Precision is lost in {place}: the rows to remove hold nearly all of {held}. "
        "Fit again from the remaining rows."
    )


def _never_added() -> InputError:
    return InputError("Cannot remove these rows: they are not among those that were added.")
