"""The scores of the flexible model's rule."""

import numpy as np

from quadric.export.distances import plainly, squared_distances
from quadric.export.features import Features, filling
from quadric.export.values import Value, code, concat
from quadric.families.flexible.blend import SOFTENING
from quadric.families.flexible.clusters import Bumps
from quadric.families.flexible.columns import Columns
from quadric.families.flexible.rule import FlexibleRule
from quadric.families.flexible.scorer import Mixture, Scorer


def flexible_scores(rule: FlexibleRule) -> Value:
    """Rows × classes."""
    scorer, basis, columns = rule.scorer, rule.scorer.basis, rule.scorer.basis.columns
    scale = np.zeros(columns.encoding.width)
    scale[columns.used] = columns.fences[1] - columns.fences[0]
    features = Features(columns.encoding, scale)
    cells = _cells(columns, features)
    scores, steps = _scores_and_steps(columns, features, cells)
    views = {"cells": plainly(cells), "scores": plainly(scores)}
    logs = [
        _log_densities(mixture, squared_distances(mixture.densities, views[view]))
        for view, mixtures in scorer.mixtures
        for mixture in mixtures
    ]
    readings = _readings(scorer, _multiplied(steps, basis.products), _bumps(basis.bumps, scores))
    trust = _trust(columns, features)
    members = [concat([*logs, *readings]) * trust]
    if scorer.levels:
        added = [code(at, category).lookup(table.T) for (at, category), table in scorer.levels]
        members.append(sum(added[1:], added[0]))
    return _blended(rule, concat(members)) + trust * rule.blend.bias + features.gaps


def _cells(columns: Columns, features: Features) -> Value:
    low, high = columns.fences
    cells = (features.values.take(columns.used).at_least(low).at_most(high) - low) / (high - low)
    if not (patterns := features.patterns[:, columns.used]).any():
        return cells
    centre, covariance = columns.gaussian.centres[0], columns.gaussian.covariance
    matrix = filling(covariance, 0, patterns)
    means = _clipped(cells.linear(matrix, centre - matrix @ centre))
    return cells + features.if_unknown(patterns) * (means - cells)


def _scores_and_steps(columns: Columns, features: Features, cells: Value) -> tuple[Value, Value]:
    count, width = columns.rises.shape[1], cells.width
    owners, slopes, _ = (each[width:][: columns.rises.size] for each in columns.as_lines())
    scores, steps = [], []
    if count:
        steps.append(ramps := _clipped((cells.take(owners) - columns.knots[:-1].ravel()) * slopes))
        by_column = np.argsort(owners, kind="stable")
        scores.append((ramps * columns.rises.ravel()).take(by_column).sum(count))
    if count < width:
        scores.append(flags := cells.take(np.arange(count, width)))
        steps.append(flags)
    if len(columns.gapped):
        patterns = features.patterns[:, columns.used[columns.gapped]]
        steps.append(
            features.if_unknown(patterns) if patterns.any() else cells.take(columns.gapped) * 0
        )
    for place, (at, category) in enumerate(columns.encoding.counted.items()):
        if len(common := columns.common[1, columns.common[0] == place]):
            codes = np.arange(len(category.levels) + 1)
            steps.append(features.by_level(at, (codes[:, None] == common) * 1.0))
    return concat(scores), concat(steps).take(columns.kept)


def _trust(columns: Columns, features: Features) -> Value | np.ndarray:
    counted = len(columns.encoding.counted)
    probes = np.pad(features.probes(np.zeros(features.values.width)), ((0, 0), (0, counted)))
    trust = columns(probes).trust + np.zeros(len(probes))
    return features.by_pattern(np.ones(1), trust[:, None])


def _multiplied(steps: Value, products: np.ndarray) -> Value:
    if not len(products):
        return steps
    factors = concat([steps, 1 - steps, steps.take([0]) * 0 + 1])
    multiplied = factors.take(products[:, 0])
    for further in products.T[1:]:
        multiplied *= factors.take(further)
    return concat([steps, multiplied])


def _bumps(bumps: Bumps, scores: Value) -> Value:
    points, levels = scores * bumps.axes, np.vecdot(bumps.centres, bumps.centres)
    return (points.linear(2 * bumps.centres, -levels) - points.square().sum()).exp()


def _log_densities(mixture: Mixture, distances: Value) -> Value:
    """Of each class, from the distances to its subclasses, which are padded to an equal number."""
    logs = distances * (mixture.sharpness / -2) + (mixture.densities.peaks + mixture.log_shares)
    firsts = mixture.firsts[:, None]
    sizes = np.maximum(np.diff(firsts, axis=0, append=logs.width), 1)
    classes, most = len(firsts), int(sizes.max())
    is_part = np.arange(most) < sizes
    parts = logs.take(np.minimum(firsts + np.arange(most) * is_part, logs.width - 1).ravel())
    if most == 1:
        return parts
    largest = parts.max(classes)
    return largest + ((parts - largest.repeat(most)).exp() * is_part.ravel()).sum(classes).log()


def _readings(scorer: Scorer, ramps: Value, bumps: Value) -> list[Value]:
    """The regressions' Gaussian readings, and then their logarithmic ones."""
    fitted = concat([ramps.linear(scorer.ramp_slopes), bumps.linear(scorer.bump_slopes)])
    fitted += scorer.intercepts.ravel()
    reader, (count, classes, _) = scorer.reader, scorer.intercepts.shape
    gaussian = [
        fitted.take(at * classes + np.arange(classes)).linear(precision, levels.ravel())
        for at, (precision, levels) in enumerate(zip(reader.precisions, reader.levels, strict=True))
    ]
    positive = fitted + (fitted.square() + np.tile(reader.softness.ravel(), count)).sqrt()
    return [*gaussian, (positive / np.tile(reader.at_shares.ravel(), count)).log()]


def _blended(rule: FlexibleRule, scores: Value) -> Value:
    """The log priors plus the weighted sum of the members' softened scores."""
    weights, margins = (each[rule.scorer.members] for each in rule.blend[:2])
    classes = len(rule.priors)
    scores += np.tile(rule.scorer.absent.ravel(), len(weights))
    behind = scores.max(len(weights)).repeat(classes) - scores
    softened = (behind / (margins * SOFTENING).repeat(classes) + 1).log()
    return softened.linear(np.kron(-SOFTENING * weights, np.eye(classes)), rule.log_priors)


def _clipped(lines: Value) -> Value:
    return lines.at_least(0).at_most(1)
