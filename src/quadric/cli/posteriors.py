"""Posteriors of mean and covariance, as `estimate` and `show` print them."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

from quadric.cli.models import as_posterior
from quadric.cli.output import MOST_LINES, Result, amount, counted, shown, table
from quadric.data.labels import shown_order
from quadric.errors import InputError
from quadric.inference import NormalWishart
from quadric.inference.correlation import correlation_of

Groups = dict[Any, NormalWishart]
"""A posterior for each value of `--by`. Without groups, the one key is None."""


def by_group(value: Any, path: str) -> Groups:
    """What a file held, as posteriors of the same columns."""
    if not (isinstance(value, dict) and value):
        return {None: as_posterior(value, path)}
    groups = {str(group): as_posterior(each, path) for group, each in value.items()}
    if len({(each.names, len(each.mean)) for each in groups.values()}) > 1:
        raise InputError(f"{path}: the groups do not have the same columns.")
    return groups


def describe(groups: Groups, level: float = 0.95) -> Result:
    """Each group's estimates and intervals; those of ungrouped rows are at the top level."""
    first, keys = next(iter(groups.values())), sorted(groups)
    names = first.names or [f"x{at}" for at in range(len(first.mean))]
    result: Result = {"features": names, "level": level}
    if None in groups:
        return result | _estimates(first, level)
    keys = [keys[at] for at in shown_order(keys)]
    return result | {"groups": [{"group": key} | _estimates(groups[key], level) for key in keys]}


def _estimates(posterior: NormalWishart, level: float) -> Result:
    scatter, dof = posterior.inverse_scale, posterior.dof
    covariance = scatter / dof if dof > 0 else np.full_like(scatter, np.nan)
    points = {
        "mean": posterior.mean,
        "sd": np.sqrt(covariance.diagonal()),
        "correlation": correlation_of(scatter),
    }
    observed = np.full(len(scatter), posterior.strength) - posterior.missing.cells
    result: Result = {"count": posterior.strength, "observed": observed, "covariance": covariance}
    intervals = posterior.credible_intervals(level, separately=True) if dof > 0 else None
    for name, point in points.items():
        low, high = getattr(intervals, name) if intervals else (point * np.nan,) * 2
        result |= {name: point, f"{name}_interval": {"low": low, "high": high}}
    return result


def lines(result: Result) -> Iterator[str]:
    """`describe`'s result as text."""
    names, span = result["features"], f"{100 * result['level']:g}% interval"
    groups = result.get("groups", [result])
    for number, group in enumerate(groups[:MOST_LINES]):
        yield from [""] * bool(number)
        yield (f"{group['group']}: " if "group" in group else "") + counted(group["count"], "row")
        columns = [
            [name, *_cells(group, "mean", at), *_cells(group, "sd", at), amount(observed)]
            for at, (name, observed) in enumerate(zip(names, group["observed"], strict=True))
        ]
        yield from table(["feature", "mean", span, "sd", span, "observed"], columns)
        strength = np.nan_to_num(np.abs(group["correlation"]))
        pairs = sorted(combinations(range(len(names)), 2), key=lambda pair: -strength[pair])
        rows: list[Any] = [
            [f"{names[i]}, {names[j]}", *_cells(group, "correlation", (i, j))]
            for i, j in pairs[:MOST_LINES]
        ]
        if pairs:
            yield from table(["pair", "correlation", span], rows + pairs[MOST_LINES:])
    if len(groups) > MOST_LINES:
        yield from ("", f"and {len(groups) - MOST_LINES:,} more groups; --json has them all.")


def _cells(group: Result, name: str, at: Any) -> list[str]:
    """An estimate and its interval, with the digits that it takes to tell their ends apart."""
    point, (low, high) = group[name][at], (end[at] for end in group[f"{name}_interval"].values())
    digits = 3 if name == "correlation" else 4
    if 0 < high - low < abs(point):
        digits = min(17, max(digits, 2 + int(np.ceil(np.log10(abs(point) / (high - low))))))
    ends = "-" if np.isnan(low) else f"{shown(low, digits)} to {shown(high, digits)}"
    return [shown(point, digits), ends]
