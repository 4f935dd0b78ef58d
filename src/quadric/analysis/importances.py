"""How much a model leans on each column, from its moments alone."""

import numpy as np

from quadric.analysis.sums_of_squares import shares_between
from quadric.data.rows import as_rows
from quadric.decide.rule import Rule
from quadric.estimation.scaled import ScaledMoments
from quadric.model import Model

_MOST_CURVED_CLASSES = 32
_MOST_SHUFFLED = 200  # columns; of more, those that separate the means best
_SIMULATED_ROWS = 500


def importances(model: Model) -> np.ndarray:
    """(columns,), which sum to 1: the typical size of each column's contribution to the scores."""
    rule = model.rule
    sizes = np.sqrt(_by_slopes(model, rule) if isinstance(rule, Rule) else _by_shuffling(model))
    return sizes / (sizes.sum() or 1)


def _by_shuffling(model: Model) -> np.ndarray:
    """For any rule: the mean squared change in the scores when a column is another row's."""
    rows, squares = _simulated_rows(model), np.zeros(model.schema.width)
    possible, priors = model.priors > 0, model.priors[model.priors > 0]
    plain = model.rule.scores(as_rows(rows))[:, possible]
    for at in np.argsort(-shares_between(model), kind="stable")[:_MOST_SHUFFLED]:
        mixed = rows.copy()
        mixed[:, at] = np.roll(rows[:, at], 1)
        change = model.rule.scores(as_rows(mixed))[:, possible] - plain
        squares[at] = np.mean((change - (change @ priors)[:, None]) ** 2 @ priors)
    return squares


def _simulated_rows(model: Model) -> np.ndarray:
    """Rows with each class's means, deviations and levels. They are the same at every call."""
    scaled, scatter, random = model.scaled, model.moments.scatter, np.random.default_rng(0)
    codes = random.choice(len(model.labels), _SIMULATED_ROWS, p=scaled.count / scaled.total)
    count = np.maximum(scatter.gathered(model.moments.count, np.sum), 1e-300)
    deviations = np.sqrt(scatter.diagonal / count[:, None])[codes % len(count)]
    features = scaled.centres[codes] + deviations * random.standard_normal(deviations.shape)
    rows, columns = np.empty((len(codes), model.schema.width)), model.encoding.columns
    rows[:, columns] = features
    for at, counts in model.frequencies.counts.items():
        cumulative = counts.cumsum(axis=1)[codes]
        drawn = cumulative.max(axis=1, initial=0) * random.random(len(codes))
        levels = np.append(model.schema.categories[at].identifiers, np.nan)
        rows[:, at] = levels[np.sum(cumulative <= drawn[:, None], axis=1)]
    return rows


def _by_slopes(model: Model, rule: Rule) -> np.ndarray:
    """Each column's variance times the mean squared slope of the scores along it.

    The slopes are taken about their mean over the classes. For two classes of one covariance the
    root is in proportion to |coefficient| × deviation.
    """
    scaled, squares = model.scaled, np.zeros(model.schema.width)
    slopes = _variance_of_slopes(rule, scaled) + _variance_of_curvatures(rule, scaled) / 4
    live = scaled.live
    np.add.at(squares, model.encoding.columns[live], (scaled.variance * slopes)[live])
    for at, table in zip(model.encoding.counted, rule.level_scores, strict=False):
        frequency = model.frequencies.counts[at].sum(axis=0)
        scores = table[:, :-1] - rule.priors @ table[:, :-1]
        scores -= np.average(scores, axis=1, weights=frequency)[:, None]
        squares[at] = np.average(rule.priors @ scores**2, weights=frequency)
    return squares


def _variance_of_slopes(rule: Rule, scaled: ScaledMoments) -> np.ndarray:
    """(d,), over the classes, at the mean of all rows."""
    apart = rule.densities.centres - scaled.overall_mean
    slopes = np.array([_pull(rule, k, each[None])[0] for k, each in enumerate(apart)])
    return rule.priors @ (slopes - rule.priors @ slopes) ** 2


def _variance_of_curvatures(rule: Rule, scaled: ScaledMoments) -> np.ndarray | float:
    """(d,), what unequal covariances add to that, on average over the rows."""
    if len(rule.densities.covariance) == 1 or (root := _root_of_covariance(scaled)) is None:
        return 0.0
    classes = np.argsort(-rule.priors, kind="stable")[:_MOST_CURVED_CLASSES].tolist()
    mean, square = np.zeros(root.shape), np.zeros(root.shape[1])
    for k in classes:
        weight, slopes = rule.priors[k] / rule.priors[classes].sum(), _pull(rule, k, root)
        mean += weight * slopes
        square += weight * np.sum(slopes**2, axis=0)
    return np.maximum(square - np.sum(mean**2, axis=0), 0)


def _pull(rule: Rule, k: int, residuals: np.ndarray) -> np.ndarray:
    sharpness = 1.0 if rule.tempering is None else rule.tempering.sharpness[k]
    return rule.densities.covariance.solve(k, residuals) * sharpness


def _root_of_covariance(scaled: ScaledMoments) -> np.ndarray | None:
    """R with RᵀR the covariance of all rows; None if they are too few to tell it.

    For a model without correlations one row of deviations does as well.
    """
    if not scaled.moments.scatter.correlated:
        return np.sqrt(scaled.variance)[None]
    if scaled.total_freedom < scaled.width:
        return None
    live, spread = np.flatnonzero(scaled.live), np.sqrt(scaled.variance[scaled.live])
    within = scaled.moments.scatter.pooled_rows(live)[:, live] * scaled.weight_scale
    apart = scaled.apart * scaled.scale
    covariance = (within + apart.T * scaled.count @ apart) / scaled.total
    correlation = covariance / np.outer(spread, spread)
    root = np.zeros((len(live), len(scaled.live)))
    root[:, live] = np.linalg.cholesky(correlation + 1e-9 * np.eye(len(live))).T * spread
    return root
