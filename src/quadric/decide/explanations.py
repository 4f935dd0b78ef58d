"""Each column's part in the difference between two classes' scores."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np

from quadric.covariance.conditioning import incomplete_parts
from quadric.data.encoding import Encoding
from quadric.data.labels import by_class
from quadric.data.rows import Rows, as_rows
from quadric.decide.decider import Decider
from quadric.decide.rule import Rule
from quadric.errors import InputError

_MOST_ENUMERATED = 8  # columns; so 256 subsets of them
_SCORINGS = 512  # of each row, beyond that
_CELLS = 1 << 21

Explainer: TypeAlias = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From rows (n, columns) and their classes a and b (2, n), to contributions and baselines."""

_Leads: TypeAlias = Callable[[Iterable[np.ndarray]], np.ndarray]


class Explanation(NamedTuple):
    """For each row, contributions.sum() + baseline = score(a) − score(b).

    Attributes:
        contributions: (n, columns), positive in favour of `a`. A gap's is 0.
        baseline: (n,), the difference for the mean of the training rows, with this row's gaps.
        a, b: (n,), the two classes.
        names: The columns.
    """

    contributions: np.ndarray
    baseline: np.ndarray
    a: np.ndarray
    b: np.ndarray
    names: tuple[str, ...]


def rivals(scores: np.ndarray, a: np.ndarray | int | None, b: int | None) -> np.ndarray:
    """(2, n): the classes that are given, and for one that is not, each row's best other class."""
    scores, rows = scores.copy(), np.arange(len(scores))
    if a is None:
        scores[:, [] if b is None else b] = -np.inf
        a = scores.argmax(axis=1)
    scores[rows, a] = -np.inf
    return np.array(np.broadcast_arrays(a, scores.argmax(axis=1) if b is None else b, rows)[:2])


def explain(
    explainer: Explainer, rows: Rows, pairs: np.ndarray, priors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The explainer's contributions and baselines, a block of rows at a time."""
    if (pairs[0] == pairs[1]).any() or not priors[pairs].all():
        raise InputError("An explanation needs two different classes whose priors are above 0.")
    contributions, baseline = np.empty((rows.length, rows.width)), np.empty(rows.length)
    for part, block in rows.host_blocks():
        contributions[part], baseline[part] = explainer(block, pairs[:, part])
    return contributions, baseline


def explainer_of(rule: Decider, encoding: Encoding, mean: np.ndarray) -> Explainer:
    """Shapley values about the `mean` of the features, as exactly as the rule allows."""
    too_wide = encoding.schema.width > _SCORINGS // 2
    if isinstance(rule, Rule) and (rule.densities.dof is None or too_wide):
        return partial(by_distances, rule, encoding, mean)
    return partial(by_shapley, rule, encoding, mean)


def by_distances(
    rule: Rule, encoding: Encoding, mean: np.ndarray, block: np.ndarray, pairs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For a rule whose scores fall with squared distances. For Gaussians, exact Shapley values.

    For Student's t they are those of each distance, scaled to the change in the class's score.
    """
    features, contributions = rule.drawn_in(encoding.block(block).copy()), np.zeros(block.shape)
    reference, parts = np.where(np.isnan(features), np.nan, mean), np.zeros(features.shape)
    for sign, classes in zip((1, -1), pairs, strict=True):
        for k, index in by_class(classes):
            parts[index] += sign * _parts_of_score(rule, k, features[index], reference[index])
    if encoding.columns[0] >= 0:
        columns, starts = np.unique(encoding.columns, return_index=True)
        contributions[:, columns] = np.add.reduceat(parts, starts, axis=1)
    for (at, category), table in zip(encoding.counted.items(), rule.level_scores, strict=False):
        contributions[:, at] = np.subtract(*table[pairs, category.codes(block[:, at])])
    return contributions, _leads(rule.on_features, reference, pairs)


def by_shapley(
    rule: Decider, encoding: Encoding, mean: np.ndarray, block: np.ndarray, pairs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For any rule: what each column adds as the row's cells replace the mean's, one by one.

    It is averaged over all orders of a few columns, and else over some orders and their reverses.
    The mean of a category is a gap.
    """
    width, numbers = block.shape[1], [level is None for _, level in encoding.features]
    centre = np.full(width + 1, np.nan)
    centre[encoding.columns[numbers]] = mean[numbers]
    reference = np.where(np.isnan(block), np.nan, centre[:width])

    def leads(subsets: Iterable[np.ndarray]) -> np.ndarray:
        """(subsets, n), with each subset of the columns taken from the rows."""
        found, rest = [], iter(subsets)
        while some := list(islice(rest, max(1, _CELLS // block.size))):
            mixed = np.where(np.array(some)[:, None], block, reference).reshape(-1, width)
            found.append(_leads(rule, mixed, np.tile(pairs, len(some))).reshape(len(some), -1))
        return np.concatenate(found)

    share = _over_all_orders if width <= _MOST_ENUMERATED else _over_some_orders
    return share(leads, width).T, _leads(rule, reference, pairs)


def _over_all_orders(leads: _Leads, width: int) -> np.ndarray:
    numbers = np.arange(1 << width)
    subsets = (numbers[:, None] >> np.arange(width) & 1).astype(bool)
    values, sizes = leads(subsets), subsets.sum(axis=1)
    weights = np.array([1 / (width * math.comb(width - 1, size)) for size in range(width)])
    lacking = (numbers[~subsets[:, at]] for at in range(width))
    return np.array(
        [weights[sizes[s]] @ (values[s | 1 << at] - values[s]) for at, s in enumerate(lacking)]
    )


def _over_some_orders(leads: _Leads, width: int) -> np.ndarray:
    """An order and its reverse are exact where no more than two columns interact at a time."""
    random, count = np.random.default_rng(0), max(1, _SCORINGS // (2 * width))
    places = [random.permutation(width) for _ in range(count)]
    places += [width - 1 - each for each in places]
    paths = (leads(each < size for size in range(width + 1)) for each in places)
    gains = (np.diff(path, axis=0)[each] for path, each in zip(paths, places, strict=True))
    return np.asarray(sum(gains)) / len(places)


def _leads(rule: Decider, rows: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Each row's score(a) − score(b)."""
    return np.subtract(*rule.scores(as_rows(rows))[np.arange(len(rows)), pairs])


def _parts_of_score(rule: Rule, k: int, rows: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Rows × features that sum to class k's score of each row less that of its reference.

    With r and q their residuals, the distance grows by Σ_j (r − q)_j [P (r + q)]_j. Once gaps have
    their conditional means, P is 0 there and acts on the rest as the marginal's precision does.
    """
    densities, covariance = rule.densities, rule.densities.covariance
    own, usual = rows - densities.centres[k], reference - densities.centres[k]
    rank, missing = np.full(len(rows), densities.rank), np.isnan(rows)
    for index, gaps in incomplete_parts(rows):
        conditional, rank[index] = covariance.conditional(k, gaps), covariance.observed_rank(gaps)
        own[index], usual[index] = conditional.fill(own[index]), conditional.fill(usual[index])
    # What is quadratic in a row cancels between linear scores, and would drown the rest far out.
    linear = len(covariance) == 1 and densities.dof is None and rule.tempering is None
    growth = (own - usual) * covariance.solve(k, (usual if linear else own) + usual)
    if covariance.flat is None and missing.any():  # else other columns may fix a gap's value
        growth = _without_gaps(growth, missing)
    slope = np.full(len(rows), -0.5)
    if densities.dof is not None:
        start = np.sum(covariance.whiten(k, usual) ** 2, axis=1)
        slope = _chord(densities.dof[k], rank, start, growth.sum(axis=1))
    if rule.tempering is not None:
        slope *= rule.tempering.sharpness[k]
        slope *= np.where(missing.any(axis=1), rule.tempering.regained(rows), 1)
    return growth * slope[:, None]


def _without_gaps(growth: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """With the same sums, and the rounding that a nearly singular P leaves in gaps spread out."""
    observed = np.where(missing, 0.0, growth)
    sizes, rest = np.abs(observed), np.sum(growth - observed, axis=1, keepdims=True)
    return observed + rest * (sizes / np.maximum(sizes.sum(axis=1, keepdims=True), 1e-300))


def _chord(dof: float, rank: np.ndarray, start: np.ndarray, growth: np.ndarray) -> np.ndarray:
    """The mean slope of Student's log density as the squared distance grows from `start`."""
    ratio = growth / (dof + start)
    damping = np.divide(np.log1p(ratio), ratio, out=np.ones(len(ratio)), where=ratio != 0)
    return -(dof + rank) / (2 * (dof + start)) * damping
