"""The scores of a `Rule`, which has one density for each class."""

import numpy as np

from quadric.data.encoding import Encoding
from quadric.data.rows import as_rows
from quadric.decide.rule import REMOTE, REMOTE_IF_SHARED, Rule, Tempering
from quadric.export.distances import (
    About,
    cache_by_point,
    class_by_class,
    drawn_in,
    plainly,
    squared_distances,
)
from quadric.export.features import Features, filling
from quadric.export.values import Value
from quadric.passes.distances import FAR


def quadric_scores(rule: Rule, encoding: Encoding, strict: bool) -> Value:
    """Rows × classes. For a `strict` engine nothing may overflow, even in a linear rule."""
    densities, measure = rule.densities, rule.densities.distances
    features = Features(encoding, scale_of(densities.covariance.steepness))
    plain = densities.dof is None and rule.tempering is None
    if plain and measure.shared and measure.separation <= FAR:
        rows = features.values
        about = drawn_in(rows, densities, REMOTE)[0] if strict else plainly(rows)
        scores = _linear(rule, features, about, centred=strict)
    else:
        remote = REMOTE_IF_SHARED if measure.shared else REMOTE
        scores = _quadratic(rule, features, drawn_in(features.values, densities, remote)[0])
    for column, table in zip(encoding.counted, rule.level_scores, strict=False):
        scores += features.by_level(column, table.T)
    return scores


def scale_of(steepness: np.ndarray) -> np.ndarray:
    """About each feature's standard deviation; 0 for a constant."""
    return 1 / np.where(steepness > 0, steepness, np.inf)


def _linear(rule: Rule, features: Features, about: About, centred: bool) -> Value:
    slopes, origin, intercepts = rule.hyperplanes
    slopes, count = slopes - slopes[0], len(features.patterns)
    # Subtracting the origin costs a sweep, and only matters where it would cancel digits.
    start = origin * (centred or count > 0 or (np.abs(slopes) @ np.abs(origin)).max() > 1e3)
    scores = about(start).linear(slopes, intercepts + slopes @ (start - origin))
    if count:
        changes = np.stack([_slopes_without(rule, each) - slopes for each in features.patterns], 1)
        applies = features.if_unknown(np.tile(np.eye(count), len(slopes)))
        scores += (about(origin).linear(changes.reshape(-1, len(origin))) * applies).sum(
            len(slopes)
        )
    at_origin = _scores_of(rule, features.probes(origin))
    return scores + features.by_pattern(np.zeros(len(slopes)), at_origin - intercepts)


def _slopes_without(rule: Rule, pattern: np.ndarray) -> np.ndarray:
    """(K, d), of a linear rule for rows that lack these features, less the first class's."""
    centres, covariance = rule.densities.centres, rule.densities.covariance
    filled = filling(covariance, 0, pattern[None]) + np.diag(~pattern)
    return covariance.solve(0, (centres - centres[0]) @ filled.T) @ filled


def _quadratic(rule: Rule, features: Features, about: About) -> Value:
    densities = rule.densities

    def filled_for(k: int) -> About:
        centre = densities.centres[k]
        residuals = _filled(rule, features, k, about(centre))
        return cache_by_point(lambda point: residuals + (centre - point))

    if len(features.patterns):
        distances = class_by_class(densities, filled_for)
    else:
        distances = squared_distances(densities, about)
    if densities.dof is not None:
        distances = (distances * (_tempering(rule).sharpness / densities.dof)).log1p()
    levels, slopes = _with_gaps(rule, features.probes(densities.distances.origin))
    slope = features.by_pattern(_slopes(rule, np.array([densities.rank]))[0], slopes)
    return distances * slope + features.by_pattern(rule.intercepts, levels)


def _filled(rule: Rule, features: Features, k: int, residuals: Value) -> Value:
    """The residuals, with an unknown category's at their mean under class k."""
    patterns = features.patterns
    change = filling(rule.densities.covariance, k, patterns) - np.diag(patterns.any(axis=0))
    return residuals + features.if_unknown(patterns) * residuals.linear(change)


def _with_gaps(rule: Rule, probes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For rows with these gaps: each class's score at its centre, and its `_slopes`."""
    densities, tempering = rule.densities, _tempering(rule)
    levels, slopes = np.empty((2, len(probes), len(rule.priors)))
    for index, _, peaks, ranks in densities.marginals(probes):
        shares = ranks[:, None] / max(densities.rank, 1)
        gain = np.reshape(tempering.regained(probes[index]), (-1, 1))
        at_centres = (peaks.T * tempering.power + tempering.bias * shares) * gain + rule.log_priors
        informed = ranks[:, None] > 0
        levels[index] = np.where(informed, at_centres, _scores_of(rule, probes[index]))
        slopes[index] = _slopes(rule, ranks) * gain * informed
    return levels, slopes


def _slopes(rule: Rule, ranks: np.ndarray) -> np.ndarray:
    """Ranks × classes: what multiplies a squared distance, or for Student's t its ln(1 + ·/ν)."""
    if (dof := rule.densities.dof) is None:
        return np.tile(_tempering(rule).sharpness / -2, (len(ranks), 1))
    return (dof + ranks[:, None]) / -2


def _tempering(rule: Rule) -> Tempering:
    classes = len(rule.priors)
    return rule.tempering or Tempering(1.0, np.ones(classes), np.zeros(classes))


def _scores_of(rule: Rule, features: np.ndarray) -> np.ndarray:
    if not len(features):
        return np.empty((0, len(rule.priors)))
    return np.where(rule.priors > 0, rule.on_features.scores(as_rows(features)), 0)
