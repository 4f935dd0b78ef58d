"""Taking rows back out of moments, or refusing where the result could be wrong."""

from dataclasses import replace

import numpy as np

from quadric.covariance import Scatter
from quadric.data.labels import locate
from quadric.data.rows import Names, column_name
from quadric.errors import InputError
from quadric.moments.classwise import ClassMoments
from quadric.moments.refinement import EPSILON, Refinement, apportioned, combined
from quadric.moments.rounding import Rounding
from quadric.passes.hashes import value_with_hash

PRECISION = 1e-6  # the relative error that a removal may leave
_HASH_PERIOD = 2.0**-21  # values with the same hash are about this far apart, relatively


class PrecisionLost(InputError):
    """A removal whose result would be mostly rounding error."""


def subtract(whole: ClassMoments, part: ClassMoments, names: Names = None) -> ClassMoments:
    """The moments of `whole` without the rows of `part`. An emptied class stays, with count 0."""
    part = _among_classes_of(whole, part)
    with np.errstate(over="ignore", invalid="ignore"):
        rest = combined(whole, part, -1)
    _check_counts(whole, part, rest)
    drift = Refinement.of(rest).rounding.in_moments(rest.count, rest.mean)[0]
    error = rest.scatter.gathered(rest.error_bound, np.sum)
    _check_signs(whole, part, rest, error)
    restored, constant = _constant_columns(whole, rest, drift, error)
    if (lost := ~constant & (rest.scatter.diagonal * PRECISION < error)).any():
        raise _precision_lost(column_name(names, lost.any(axis=0).argmax()), "its scatter")
    changed = np.flatnonzero((rest.scatter.diagonal != whole.scatter.diagonal).any(axis=1)).tolist()
    rest.scatter.clear(constant)
    if (scatter := rest.scatter.after_removal(changed, 10 * PRECISION)) is None:
        raise never_added()
    return _settled(rest, scatter, restored, constant)


def never_added() -> InputError:
    """The error for rows that cannot have been added."""
    return InputError("Cannot remove these rows: they are not among those that were added.")


def _among_classes_of(whole: ClassMoments, part: ClassMoments) -> ClassMoments:
    part = part.only(part.count > 0)
    where = locate(part.labels, whole.labels)
    if (where < 0).any():
        raise InputError(
            f'Cannot remove rows of class "{part.labels[where < 0][0]}": there are none.'
        )
    return part.kept_as(whole.structure).placed(whole.labels, where)


def _check_counts(whole: ClassMoments, part: ClassMoments, rest: ClassMoments) -> None:
    if (over := rest.count < 0).any():
        k = over.argmax()
        among = f' of class "{whole.labels[k]}"' if len(over) > 1 else ""
        raise InputError(
            f"Cannot remove {part.count[k]:g} rows{among}: only {whole.count[k]:g} were added."
        )
    left = np.abs(whole.count - part.count) / np.where(whole.count > 0, whole.count, 1.0)
    if ((rest.rows > 0) & (left > 8 * EPSILON) & (left * PRECISION < EPSILON)).any():
        raise _precision_lost("the count", "the weight")


def _check_signs(
    whole: ClassMoments, part: ClassMoments, rest: ClassMoments, error: np.ndarray
) -> None:
    """Refuse what no rows could leave, beyond its `error` and the rounding of stated means."""
    slack = 100 * error + (1e-13 * np.abs(whole.mean).max(axis=0)) ** 2
    diagonal = rest.scatter.diagonal
    lone = rest.scatter.gathered(_has_one_row_at_most(rest) & (rest.incomplete == 0), np.all)
    if not (diagonal >= -slack).all() or (diagonal > slack)[lone].any():
        raise never_added()
    if (emptied := rest.count == 0).any():  # the last rows of a class must have the class's mean
        gap = (part.mean - whole.mean) + (part.residue - whole.residue)
        allowed = rest.error_bound + (1e-13 * whole.mean) ** 2
        if (gap**2 * whole.count[:, None] > allowed)[emptied].any():
            raise never_added()


def _has_one_row_at_most(moments: ClassMoments) -> np.ndarray:
    return (moments.count == 0) | ((moments.count == 1) & (moments.rows == 1))


def _constant_columns(
    whole: ClassMoments, rest: ClassMoments, drift: np.ndarray, error: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where a mean, off by at most `drift`, was made exact again; and where a scatter is 0."""
    count, some = np.where(rest.count > 0, rest.count, 1.0)[:, None], (rest.count > 0)[:, None]
    hash_scatter = rest.hash_sums[:, 1] - rest.hash_sums[:, 0] ** 2 / count
    # A hash is below 2³¹, so its square is below 2⁶².
    same = np.abs(hash_scatter) <= 1e-12 * 2.0**62 * whole.count[:, None]
    same |= _has_one_row_at_most(rest)[:, None]
    if not same.any():
        return same, whole.scatter.diagonal == 0
    restored = _restore_constants(rest, same & some, drift)
    # Without hashes, a lone row's value can only be near enough.
    near = np.isnan(rest.hash_sums[:, 0]) & (drift <= PRECISION * np.abs(rest.mean))
    same = rest.scatter.gathered(same & (restored | near | ~some | (drift == 0)), np.all)
    vanished = np.abs(rest.scatter.diagonal) <= 100 * error
    return restored, (same & vanished) | (whole.scatter.diagonal == 0)


def _restore_constants(rest: ClassMoments, same: np.ndarray, drift: np.ndarray) -> np.ndarray:
    """Replace constant columns' rounded means by the one near value with their hash; say where."""
    classes, columns = np.nonzero(same & np.isfinite(rest.hash_sums[:, 0]))
    near = rest.mean[classes, columns]
    value = value_with_hash(
        np.rint(rest.hash_sums[classes, 0, columns] / rest.count[classes]), near
    )
    reach = drift[classes, columns] + 4 * EPSILON * np.abs(near)
    unique = (value == 0) | (reach < _HASH_PERIOD / 2 * np.abs(near))
    close = unique & (np.abs(value - near) <= reach)
    restored = np.zeros(same.shape, bool)
    restored[classes[close], columns[close]] = True
    rest.mean[restored], rest.residue[restored] = value[close], 0
    return restored


def _settled(
    rest: ClassMoments, scatter: Scatter, restored: np.ndarray, constant: np.ndarray
) -> ClassMoments:
    """`rest` with this scatter, and rid of the errors in what is now known exactly."""
    refinement, some = Refinement.of(rest), rest.count > 0
    kept, moving = some[:, None], some[:, None] & ~restored
    if refinement.scatter_residue:
        refinement.scatter_residue.clear(constant)
    # What an emptied class did to a shared scatter stays there.
    orphaned = scatter.gathered(rest.error_bound * ~kept, np.sum)
    orphaned = apportioned(orphaned, scatter, rest.count[:, None])
    error_bound = (rest.error_bound * kept + orphaned) * ~constant
    anchor, of_count, of_sum, of_squares = refinement.rounding
    rounding = Rounding(
        np.where(moving, anchor, rest.mean * kept),
        of_count * kept,
        of_sum * moving,
        np.where(moving, (of_squares + orphaned) * ~constant, error_bound),
    )
    return ClassMoments(
        rest.labels,
        rest.count,
        rest.rows * some,
        np.minimum(rest.incomplete, rest.count),
        rest.mean * kept,
        rest.residue * kept,
        scatter,
        rest.hash_sums * kept[:, None],
        error_bound,
    ).with_refinement(replace(refinement, rounding=rounding))


def _precision_lost(place: str, held: str) -> PrecisionLost:
    return PrecisionLost(
        f"Precision is lost in {place}: the rows to remove hold nearly all of {held}. "
        "Fit again from the remaining rows."
    )
