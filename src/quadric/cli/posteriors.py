"""Posteriors of mean and covariance, as `estimate` and `show` print them."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

from quadric.cli.models import as_posterior
from quadric.cli.output import MOST_LINES, Result, table
from quadric.cli.priors import Belief, what_is_known
from quadric.data.labels import shown_order
from quadric.errors import InputError
from quadric.inference import GammaPrecision, Intervals, NormalMean, NormalWishart, WishartPrecision
from quadric.inference.correlation import correlation_of
from quadric.layout import amount, counted, shown

Groups = dict[Any, Belief]
"""A posterior for each value of `--by`. Without groups, the one key is None."""


def by_group(value: Any, path: str) -> Groups:
    """What a file held, as priors of one kind for the same columns."""
    if not (isinstance(value, dict) and value):
        return {None: _as_belief(value, path)}
    groups = {str(group): _as_belief(each, path) for group, each in value.items()}
    if len({(each.names, width(each)) for each in groups.values()}) > 1:
        raise InputError(f"{path}: the groups do not have the same columns.")
    if len(set(map(what_is_known, groups.values()))) > 1:
        raise InputError(f"{path}: the groups do not take the same parameters as known.")
    return groups


def width(belief: Belief) -> int:
    """The number of columns."""
    return np.size(belief.mean)


def describe(groups: Groups, level: float = 0.95, whole: bool = True) -> Result:
    """Each group's estimates and intervals; those of ungrouped rows are at the top level.

    Unless the `whole` is wanted, the groups that `lines` passes over are only named.
    """
    first, keys = next(iter(groups.values())), sorted(groups)
    names = first.names or [f"x{at}" for at in range(width(first))]
    result: Result = {"features": names, "level": level, "known": what_is_known(first)}
    if None in groups:
        return result | _estimates(first, level)
    keys = [keys[at] for at in shown_order(keys)]
    described: list[Result] = [{"group": key} for key in keys]
    for each in described if whole else described[:MOST_LINES]:
        each |= _estimates(groups[each["group"]], level)
    return result | {"groups": described}


def _as_belief(value: Any, path: str) -> Belief:
    return value if isinstance(value, Belief) else as_posterior(value, path)


def _estimates(posterior: Belief, level: float) -> Result:
    if isinstance(posterior, NormalMean):
        covariance = np.atleast_2d(posterior.noise)
        observed = covariance.diagonal() / np.atleast_2d(posterior.covariance).diagonal()
        intervals = posterior.credible_intervals(level) if posterior.proper else None
        return _facts(posterior, observed.max(), observed, covariance, intervals)
    if isinstance(posterior, GammaPrecision):
        parameters = 2 * posterior.shape, [[2 * posterior.rate]], [posterior.mean]
        posterior = WishartPrecision(*parameters, withheld=posterior.missing)
    scatter, dof = posterior.inverse_scale, posterior.dof
    count = posterior.strength if isinstance(posterior, NormalWishart) else dof
    covariance = scatter / dof if dof > 0 else np.full_like(scatter, np.nan)
    intervals = posterior.credible_intervals(level, separately=True) if dof > 0 else None
    observed = np.full(len(scatter), count) - posterior.missing.cells
    return _facts(posterior, count, observed, covariance, intervals)


def _facts(
    posterior: Belief,
    count: float,
    observed: np.ndarray,
    covariance: np.ndarray,
    intervals: Intervals | None,
) -> Result:
    points = {
        "mean": np.atleast_1d(posterior.mean),
        "sd": np.sqrt(covariance.diagonal()),
        "correlation": correlation_of(covariance),
    }
    result: Result = {"count": count, "observed": observed, "covariance": covariance}
    for name, point in points.items():
        ends = getattr(intervals, name) if intervals else (point * np.nan,) * 2
        low, high = (np.reshape(end, point.shape) for end in ends)
        result |= {name: point, f"{name}_interval": {"low": low, "high": high}}
    return result


def lines(result: Result) -> Iterator[str]:
    """`describe`'s result as text."""
    groups = result.get("groups", [result])
    for number, group in enumerate(groups[:MOST_LINES]):
        if number:
            yield ""
        yield (f"{group['group']}: " if "group" in group else "") + counted(group["count"], "row")
        yield from _columns(result, group)
        if len(result["features"]) > 1 and result["known"] != "variance":
            yield from _pairs(result, group)
    if len(groups) > MOST_LINES:
        yield from ("", f"and {len(groups) - MOST_LINES:,} more groups; --json has them all.")


def _columns(result: Result, group: Result) -> list[str]:
    rows = [
        [
            name,
            *_cells(group, "mean", at, result["known"] == "mean"),
            *_cells(group, "sd", at, result["known"] == "variance"),
            amount(group["observed"][at]),
        ]
        for at, name in enumerate(result["features"])
    ]
    return table(["feature", "mean", _interval(result), "sd", _interval(result), "observed"], rows)


def _pairs(result: Result, group: Result) -> list[str]:
    """The strongest correlations first. Those that are not printed are only counted."""
    names, strength = result["features"], np.nan_to_num(np.abs(group["correlation"]))
    pairs = sorted(combinations(range(len(names)), 2), key=lambda pair: -strength[pair])
    rows: list[Any] = [
        [f"{names[i]}, {names[j]}", *_cells(group, "correlation", (i, j))]
        for i, j in pairs[:MOST_LINES]
    ]
    return table(["pair", "correlation", _interval(result)], rows + pairs[MOST_LINES:])


def _interval(result: Result) -> str:
    return f"{100 * result['level']:g}% interval"


def _cells(group: Result, name: str, at: Any, known: bool = False) -> list[str]:
    """An estimate and its interval, with the digits that it takes to tell their ends apart."""
    point, (low, high) = group[name][at], (end[at] for end in group[f"{name}_interval"].values())
    digits = 3 if name == "correlation" else 4
    if 0 < high - low < abs(point):
        digits = min(17, max(digits, 2 + int(np.ceil(np.log10(abs(point) / (high - low))))))
    ends = "-" if np.isnan(low) else f"{shown(low, digits)} to {shown(high, digits)}"
    return [shown(point), "known"] if known else [shown(point, digits), ends]
