"""Rows drawn from the moments, for the part of each class that no held-out score speaks for.

That is a class that was saved alone, or rows that were scored while the model was far smaller.
Each is drawn as one row of a sample that has exactly the class's moments, so that it can be left
out like a real one. Its tails are Student's, since real classes overlap more than Gaussians do.
"""

import numpy as np

from quadric.covariance.linalg import principal_axes
from quadric.data.labels import by_class
from quadric.estimation.left_out import LeftOut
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
    span = scaled.span
    residuals = np.empty((len(codes), len(span.used) if span else scaled.width))
    if scaled.moments.scatter.per_class:
        for k in classes:
            axes = (
                span.of_classes[k] if span else principal_axes(scaled.scatters(slice(k, k + 1))[0])
            )
            residuals[codes == k] = _residuals(*axes, scaled.freedom[k], np.sum(codes == k), rng)
    elif len(codes):
        residuals = _residuals(
            *principal_axes(scaled.within), scaled.total_freedom, len(codes), rng
        )
    residuals *= np.sqrt(1 - 1 / scaled.count[codes, None])  # a row is nearer to a mean it is in
    if span:
        rows = span.centres[codes] + residuals
    else:
        rows = scaled.centres[codes]
        rows[:, scaled.live] += residuals * scaled.scale
    left = LeftOut(rows, codes, np.ones(len(codes)), span is not None)
    scores = members.scores_without(left, _levels(members, codes, rng))
    return HeldOut.of(scores, codes, left.weights, worth)


def _levels(members: Members, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows in the schema's columns that have only the counted categories, drawn by class."""
    schema = members.encoding.schema
    rows = np.full((len(codes), schema.width if members.level_counts else 0), np.nan)
    for at, counts in members.level_counts.items():
        for k, index in by_class(codes):
            if total := counts[k].sum():
                levels = schema.categories[at].identifiers
                rows[index, at] = rng.choice(levels, len(index), p=counts[k] / total)
    return rows


def _residuals(
    values: np.ndarray, axes: np.ndarray, freedom: float, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Each is one of `freedom` independent vectors, given their scatter's principal axes."""
    rank = len(values)
    drawn = rng.normal(size=(count, rank)) * np.sqrt((_DOF - 2) / rng.chisquare(_DOF, (count, 1)))
    squares = np.vecdot(drawn, drawn) + rng.gamma(max(freedom - rank, 0) / 2, 2, count)
    return (drawn * np.sqrt(values / squares[:, None])) @ axes
