"""A detector's squared distances and their p-values."""

import math

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from quadric.data.encoding import Encoding
from quadric.decide.law import Law
from quadric.decide.tail import Tail
from quadric.export.distances import About, drawn_in, squared_distances
from quadric.export.features import Features
from quadric.export.quadrics import scale_of
from quadric.export.values import Value, concat

FARTHEST = 1e300
"""Stands for an infinite squared distance, which SQL cannot write."""

_REMOTE = 1e140  # in standard deviations
_LEAST = 1e-60  # a squared distance whose p-value is 1
_LEAST_LOG = -600.0  # of a p-value that is not taken for 0
_DEGREE = 8


def detector_distances(law: Law, encoding: Encoding) -> Value:
    """(n, 1). A row that breaks a constant or a relation lies at least as far as such rows do."""
    gaussians = law.gaussians
    features = Features(encoding, scale_of(gaussians.covariance.steepness), integrated=False)
    about, reach = drawn_in(features.values, gaussians, _REMOTE)
    distances = squared_distances(gaussians, about).at_least((1 - reach).below(0) * FARTHEST)
    if gaussians.rank < encoding.width:
        least = min(float(law.departure_distances[0]), FARTHEST)
        distances = distances.at_least(_departs(law, about) * least)
    return distances + features.gaps + features.by_pattern(np.zeros(1), np.empty((0, 1)))


def p_values(law: Law, distances: Value) -> Value:
    """(n, 1), for complete rows."""
    logs, tail = distances.at_least(_LEAST).log(), law.tails[0]
    if tail is None:
        edges, coefficients = _f_law(law)
        log_chances = logs.at_least(edges[0]).piecewise(edges, coefficients)
    else:
        log_chances = (logs / 3).exp().piecewise(*_ranked(law, tail))
    return log_chances.at_most(0).exp() + distances * 0


def _departs(law: Law, about: About) -> Value:
    """1 for a row in which `Densities.departures` finds any."""
    centre, covariance = law.gaussians.centres[0], law.gaussians.covariance
    residuals, cells, found = about(centre), about(np.zeros(len(centre))), []
    if len(constant := np.flatnonzero(~covariance.live)):
        with np.errstate(over="ignore"):
            single = np.nan_to_num(centre[constant].astype(np.float32)).astype(float)
        moved = (1e-13 * np.abs(centre[constant]) - abs(residuals.take(constant))).below(0)
        found.append(moved * (0 - abs(cells.take(constant) - single)).below(0))
    if (flat := covariance.flat) is not None:
        slack = abs(cells).linear(1e-13 * np.abs(flat), 1e-4)
        found.append(slack.below(abs(residuals.linear(flat))))
    return concat(found).max()


def _ranked(law: Law, tail: Tail) -> tuple[np.ndarray, np.ndarray]:
    """ln p, which is linear in the distance's cube root between the tail's knots."""
    stretch = np.cbrt(law.distance_at(0.5)[0] / tail.score(0.5))
    count = np.searchsorted(tail.minus_log_p, -_LEAST_LOG) + 1
    edges, logs = tail.roots[:count] * stretch, -tail.minus_log_p[:count]
    slopes = np.diff(logs) / np.where(np.diff(edges) > 0, np.diff(edges), np.inf)
    return _ended(edges, np.column_stack([logs[:-1], slopes]))


def _f_law(law: Law) -> tuple[np.ndarray, np.ndarray]:
    """ln p in the distance's logarithm. Neither ONNX nor SQL has the incomplete beta function.

    So it is interpolated at Chebyshev's nodes, between quantiles half a normal score apart.
    """
    normal_scores = np.concatenate([np.arange(-7, 8, 0.5), np.arange(8, 35)])
    chances = np.array([math.erfc(z / math.sqrt(2)) / 2 for z in normal_scores])
    quantiles = law.distance_at(chances[:, None])
    edges = np.unique(np.log(quantiles[(quantiles > 0) & (quantiles < FARTHEST)]))
    edges = np.append(edges[0] - np.arange(48, 0, -4), edges)  # where p rounds to 1
    nodes, widths = (chebyshev.chebpts1(_DEGREE + 1) + 1) / 2, np.diff(edges)
    distances = np.exp(edges[:-1] + nodes[:, None] * widths).reshape(-1, 1)
    exact = law.p_values(distances, np.array([[law.gaussians.rank]])).reshape(len(nodes), -1)
    coefficients = polynomial.polyfit(nodes, np.log(np.maximum(exact, 1e-300)), _DEGREE).T
    return _ended(edges, coefficients / widths[:, None] ** np.arange(_DEGREE + 1))


def _ended(edges: np.ndarray, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With a p-value of 0 from the last edge on."""
    return edges, np.vstack([coefficients, np.eye(1, coefficients.shape[1]) * -1e4])
