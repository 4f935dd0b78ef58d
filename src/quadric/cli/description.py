"""A fitted model, as `fit`, `update`, `merge` and `show` print it."""

import re
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

from quadric.cli.output import Result, amount, counted, shown, table
from quadric.data.labels import shown_order
from quadric.decide.boundary import Quadric
from quadric.errors import InputError
from quadric.learner import Learner
from quadric.model import Model

MOST_COLUMNS = 10
_LINE = 100
_MOST_PAIRED_CLASSES = 4
_MOST_TERMS = 28  # a full quadric in six features


def describe(model: Learner, pair: tuple[Any, Any] | None = None) -> Result:
    """The model's facts, with the boundary of a `pair` of classes or else the short boundaries."""
    moments, order = model.moments, shown_order(model.labels)
    settings = model.parameters | dict.fromkeys(
        ("priors", "costs", "categorical")
    )  # shown in tables
    result: Result = {
        "model": model.name,
        "settings": {
            name: value
            for name, value in settings.items()
            if value is not None and value is not False
        },
        "features": model.encoding.shown_names,
        "rows": moments.rows.sum(),
    }
    if not isinstance(model, Model):
        sd = np.sqrt(moments.scatter.diagonal[0] / moments.count[0])
        return result | {"mean": moments.mean[0], "sd": sd}
    costs = model.rule.costs
    boundaries = [_facts(model, model.boundary(*pair))] if pair else _short_boundaries(model, order)
    return result | {
        "target": model.schema.target,
        "classes": list(model.labels[order]),
        "counts": moments.count[order],
        "priors": model.priors[order],
        "means": model.scaled.centres[order],
        "costs": None if costs is None else costs[np.ix_(order, order)],
        "blend": model.description or None,
        "boundaries": boundaries,
    }


def lines(result: Result) -> Iterator[str]:
    """`describe`'s result, with any held-out error, as text."""
    features = result["features"]
    size = f"{counted(result['rows'], 'row')}, {counted(len(features), 'feature')}"
    settings = ", ".join(f"{name} {shown(value)}" for name, value in result["settings"].items())
    title = f"Model: {result['model']}" + f" ({settings})" * bool(settings)
    if "classes" not in result:
        yield f"{title}. {size}."
        columns = zip(features, result["mean"], result["sd"], strict=True)
        yield from table(["feature", "mean", "sd"], list(columns))
        return

    classes = result["classes"]
    yield f"{title}. {size}, {counted(len(classes), 'class', 'classes')}."
    if held := result.get("held_out"):
        sample = f", on a sample of {counted(held['rows'], 'row')}" * held["sampled"]
        yield f"Held-out error {held['error']:.2%}, log-loss {held['log_loss']:.3g}{sample}."
    shares = zip(classes, result["counts"], result["priors"], strict=True)
    yield from table(
        [result["target"] or "class", "count", "prior"],
        [[str(label), amount(count), shown(prior, 3)] for label, count, prior in shares],
    )
    yield from by_class("mean", features, classes, result["means"].T)
    if result["costs"] is not None:
        yield from by_class("cost: true \\ predicted", classes, classes, result["costs"])
    if result["blend"]:
        yield from ("", "The blend that it chose:", *(f"  {line}" for line in result["blend"]))
    for boundary in result["boundaries"]:
        first, second = boundary["classes"]
        yield ""
        yield f"Boundary of {first} (below 0) and {second} (above 0): {boundary['kind']}"
        yield from _wrapped(boundary["equation"])


def by_class(corner: str, names: Any, classes: Any, values: Any) -> Iterator[str]:
    """A table with a row for each name, and a column for each of the first classes."""
    rows = [[str(name), *row[:MOST_COLUMNS]] for name, row in zip(names, values, strict=True)]
    yield from table([corner, *map(str, classes[:MOST_COLUMNS])], rows)
    if len(classes) > MOST_COLUMNS:
        yield f"and {len(classes) - MOST_COLUMNS:,} more columns; --json has them all."


def _wrapped(equation: str) -> Iterator[str]:
    line = " "
    for term in re.split(r" (?=[-+] \d)", equation):
        if len(line) > 1 and len(line) + len(term) >= _LINE:
            yield line
            line = " "
        line += f" {term}"
    yield line


def _short_boundaries(model: Model, order: list[int]) -> list[Result]:
    if len(order) > _MOST_PAIRED_CLASSES or model.scaled.width >= _MOST_TERMS:
        return []
    found = []
    for pair in combinations(model.labels[order], 2):
        try:
            boundary = model.boundary(*pair)
        except InputError:  # `show --boundary` says why there is none
            continue
        if boundary.terms <= _MOST_TERMS:
            found.append(_facts(model, boundary))
    return found


def _facts(model: Model, boundary: Quadric) -> Result:
    # Far from the origin the terms cancel, and the printed ones must still sum to two decimals.
    x = np.abs(model.scaled.overall_mean)
    size = x @ np.abs(boundary.S) @ x + 2 * np.abs(boundary.c) @ x + abs(boundary.F)
    digits = int(np.clip(4 + np.log10(1 + size), 6, 17))
    facts = {name: getattr(boundary, name) for name in ("classes", "kind", "S", "c", "F")}
    return facts | {"equation": boundary.equation(digits)}
