"""Rows' squared distances from the centres of densities, under each structure of covariance."""

from collections.abc import Callable
from functools import singledispatch
from typing import TypeAlias

import numpy as np

from quadric.covariance import Covariance, DiagonalCovariance
from quadric.covariance.linalg import RANK_TOLERANCE
from quadric.covariance.spanned import LowRankCovariance
from quadric.densities import Densities
from quadric.export.values import Value, concat

About: TypeAlias = Callable[[np.ndarray], Value]
"""Gives the rows less a point. Starting from a point near them keeps their digits."""

_APART = 300  # standard deviations between centres, past which each class starts from its own
_BAND = 128  # whitened columns at a time, which bounds the memory that a batch takes


def squared_distances(densities: Densities, about: About) -> Value:
    """Rows × classes."""
    return _distances(densities.covariance, densities, about)


def plainly(rows: Value) -> About:
    """For rows that cannot be remote."""
    return cache_by_point(rows.__sub__)


def drawn_in(rows: Value, densities: Densities, remote: float) -> tuple[About, Value]:
    """Rows moved along their rays to within `remote` standard deviations, and by what factor."""
    origin = densities.distances.origin
    residuals = rows - origin
    reach = (abs(residuals) * (densities.covariance.steepness / remote)).max().at_least(1)
    lost = (reach - 1) / reach

    def about(point: np.ndarray) -> Value:
        if np.array_equal(point, origin):
            return residuals / reach
        return (rows - point) / reach + lost * (origin - point)

    return cache_by_point(about), reach


def cache_by_point(about: About) -> About:
    """Gives the same value for the same point, so that a back end builds it once."""
    known: dict[bytes, Value] = {}
    return lambda point: known.setdefault(point.tobytes(), about(point))


def class_by_class(densities: Densities, about_for: Callable[[int], About]) -> Value:
    """`squared_distances`, where each class sees the rows in its own way."""
    classes = range(len(densities.centres))
    return concat([squared_distances(densities.of_classes([k]), about_for(k)) for k in classes])


@singledispatch
def _distances(covariance: Covariance, densities: Densities, about: About) -> Value:
    measure, (classes, width) = densities.distances, densities.centres.shape
    if measure.separation > _APART:
        return class_by_class(densities, lambda _: about)
    residuals, centres = about(measure.origin), measure.whitened_centres
    if len(covariance) < classes:
        whitened = residuals.linear(covariance.factors[0])
        return _weighted(plainly(whitened), centres, np.ones((classes, width)))
    height, parts = max(_BAND // classes, 4), []
    for top in range(0, width, height):  # bands of the triangles, cut off where their zeros begin
        band, used = slice(top, top + height), min(top + height, width)
        matrix = covariance.factors[:, band, :used].reshape(-1, used)
        whitened = residuals.take(np.arange(used)).linear(matrix, -centres[:, band].ravel())
        parts.append(whitened.square().sum(classes))
    by_class = np.arange(len(parts) * classes).reshape(-1, classes).T.ravel()
    return concat(parts).take(by_class).sum(classes)


@_distances.register
def _(covariance: DiagonalCovariance, densities: Densities, about: About) -> Value:
    return _weighted(about, densities.centres, covariance.factors)


@_distances.register
def _(covariance: LowRankCovariance, densities: Densities, about: About) -> Value:
    span, inner, centres = covariance.span, covariance.inner, covariance.centres
    scaled = about(span.origin) * span.inverse_scale
    inside = scaled.linear(span.back(np.eye(len(span.used))[:-1]))
    lengths = scaled.square().sum()
    rest = lengths - inside.square().sum()
    outside = abs(rest).sqrt() * (lengths * RANK_TOLERANCE).below(rest) * bool(span.outside)
    coordinates = concat([inside, outside])
    distances = _weighted(plainly(coordinates), centres, inner.factors)
    corrections = []
    for k, centre in enumerate(centres):
        matrix = inner.correction(k) if len(inner.correction(k)) else np.zeros((1, len(centre)))
        corrections.append(coordinates.linear(matrix, -matrix @ centre).square().sum())
    return abs(distances - concat(corrections))


def _weighted(about: About, centres: np.ndarray, factors: np.ndarray) -> Value:
    """|factors_k × (x − centre_k)|², as an expanded square unless that would cancel."""
    factors = np.broadcast_to(factors, centres.shape)
    origin = centres[0] + (centres - centres[0]).mean(axis=0)
    whitened = (centres - origin) * factors
    if len(centres) == 1 or np.abs(whitened).max() > _APART:
        pairs = zip(centres, factors, strict=True)
        return concat([(about(centre) * factor).square().sum() for centre, factor in pairs])
    residuals, unit = about(origin), factors.max(axis=0)
    weights = (factors / np.where(unit > 0, unit, 1)) ** 2
    squares = (residuals * unit).square().linear(weights, np.vecdot(whitened, whitened))
    return squares + residuals.linear(-2 * whitened * factors)
