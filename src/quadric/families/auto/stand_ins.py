"""Rows drawn from the moments, for the part of each class that no held-out score speaks for.

That is a class that was saved alone, or rows that were scored while the model was far smaller.
Each is drawn as one row of a sample that has exactly the class's moments, so that it can be left
out like a real one. Its tails are Student's, since real classes overlap more than Gaussians do.
"""

import numpy as np

from quadric.data.labels import by_class
from quadric.estimation.left_out import LeftOut
from quadric.estimation.scaled import ScaledMoments
from quadric.families.auto.cross_entropy import HeldOut
from quadric.families.auto.members import Members

_DRAWN = 600
_DOF = 5


def stand_ins(members: Members, worth: np.ndarray) -> HeldOut:
    """Leave-one-out scores of drawn rows, which count for each class's `worth` (K,)."""
    scaled, rng = members.scaled, np.random.default_rng(0)
    classes = np.flatnonzero(worth)
    classes = classes[:: -(-len(classes) // _DRAWN) or 1]
    codes = np.repeat(classes, _DRAWN // max(len(classes), 1))
    residuals = np.empty((len(codes), scaled.width))
    if scaled.moments.scatter.per_class:
        for k in classes:
            scatter, own = scaled.scatters(slice(k, k + 1))[0], codes == k
            residuals[own] = _residuals(scatter, scaled.freedom[k], own.sum(), rng)
    elif len(codes):
        residuals = _residuals(scaled.within, scaled.total_freedom, len(codes), rng)
    left = LeftOut(_features(scaled, codes, residuals), codes, np.ones(len(codes)))
    scores = members.scores_without(left, _levels(members, codes, rng))
    return HeldOut.of(scores, codes, left.weights, worth)


def _levels(members: Members, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows in the schema's columns that have only the counted categories, drawn by class."""
    schema = members.encoding.schema
    rows = np.full((len(codes), schema.width), np.nan)
    for at, counts in members.level_counts.items():
        for k, index in by_class(codes):
            if total := counts[k].sum():
                levels = schema.categories[at].identifiers
                rows[index, at] = rng.choice(levels, len(index), p=counts[k] / total)
    return rows


def _residuals(
    scatter: np.ndarray, freedom: float, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Each is one of `freedom` independent vectors, given that their scatter is this."""
    values, vectors = np.linalg.eigh(scatter)
    spanned = values > 1e-10 * values.max(initial=0)
    rank = np.count_nonzero(spanned)
    drawn = rng.normal(size=(count, rank)) * np.sqrt((_DOF - 2) / rng.chisquare(_DOF, (count, 1)))
    squares = np.vecdot(drawn, drawn) + rng.gamma(max(freedom - rank, 0) / 2, 2, count)
    return (drawn * np.sqrt(values[spanned] / squares[:, None])) @ vectors[:, spanned].T


def _features(scaled: ScaledMoments, codes: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """In the user's units. A row is nearer to a mean that it is part of."""
    rows, nearer = scaled.centres[codes], np.sqrt(1 - 1 / scaled.count[codes])
    rows[:, scaled.live] += residuals * nearer[:, None] * scaled.scale
    return rows
