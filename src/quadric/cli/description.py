"""A fitted model, as `fit`, `update`, `merge` and `show` print it."""

import re
from collections.abc import Iterator
from functools import singledispatch
from itertools import combinations
from typing import Any

import numpy as np

from quadric.analysis.held_out import performance
from quadric.analysis.importances import importances
from quadric.analysis.sums_of_squares import shares_between
from quadric.cli.output import MOST_LINES, Result, table
from quadric.data.labels import shown_order
from quadric.decide.boundary import Quadric
from quadric.errors import InputError
from quadric.layout import amount, counted, shown
from quadric.learner import Learner
from quadric.model import Model

_IN_TABLES = ("priors", "costs", "categorical")  # the parameters that the title leaves out
_MOST_COLUMNS = 12
_MOST_CONFUSED = 30  # classes; of more, only the commonest mistakes are printed
_MOST_RANKED = 10
_LINE = 100
_MOST_PAIRED_CLASSES = 4
_WIDEST_MATRIX = 100
_MOST_TERMS = 28  # a full quadric in six features
_MOST_PRINTED_TERMS = 20  # in all the equations together


def describe(model: Learner, pair: tuple[Any, Any] | None = None) -> Result:
    """The model's facts, with the boundary of a `pair` of classes or else the short boundaries."""
    settings = {
        name: value
        for name, value in model.parameters.items()
        if name not in _IN_TABLES and value is not None and value is not False
    }
    return {
        "model": model.name,
        "settings": settings,
        "features": model.encoding.shown_names,
        "rows": model.moments.rows.sum(),
        **_fitted_values(model, pair),
    }


@singledispatch
def _fitted_values(model: Learner, pair: tuple[Any, Any] | None) -> Result:
    moments = model.moments
    return {"mean": moments.mean[0], "sd": np.sqrt(moments.scatter.diagonal[0] / moments.count[0])}


@_fitted_values.register
def _of_classes(model: Model, pair: tuple[Any, Any] | None) -> Result:
    moments, order, costs = model.moments, shown_order(model.labels), model.rule.costs
    boundaries = [_facts(model, model.boundary(*pair))] if pair else _short_boundaries(model, order)
    return {
        "target": model.schema.target,
        "classes": list(model.labels[order]),
        "counts": None if model.given else moments.count[order],
        "priors": model.priors[order],
        "means": model.scaled.centres[order],
        "shown_features": _telling_features(model),
        "columns": _ranked_columns(model),
        "costs": None if costs is None else costs[np.ix_(order, order)],
        "blend": model.description or None,
        "boundaries": boundaries,
        "asked_boundary": pair is not None,
    }


def judgement(model: Model) -> Result:
    """The held-out figures of a model that has just been fitted."""
    if (figures := performance(model)) is None:
        return {}
    order, confused = shown_order(model.labels), None
    if figures.confusion is not None:
        classes, counts = list(model.labels[order]), figures.confusion[np.ix_(order, order)]
        confused = {"true": classes, "predicted": classes, "counts": counts}
    return {"held_out": figures._asdict() | {"confusion": confused}}


def lines(result: Result) -> Iterator[str]:
    """`describe`'s result, with any held-out figures and selection, as text."""
    features = result["features"]
    rows = counted(result["rows"], "row") if result["rows"] else "Given parameters"
    if result["settings"].get("forgetting", 1) < 1:
        rows = f"Worth {rows}"
    size = f"{rows}, {counted(len(features), 'feature')}"
    settings = ", ".join(f"{name} {shown(value)}" for name, value in result["settings"].items())
    title = f"Model: {result['model']}" + f" ({settings})" * bool(settings)
    if "classes" not in result:
        yield f"{title}. {size}."
        columns = zip(features, result["mean"], result["sd"], strict=True)
        yield from table(["feature", "mean", "sd"], list(columns))
        return
    yield f"{title}. {size}, {counted(len(result['classes']), 'class', 'classes')}."
    if result.get("held_out"):
        yield from _held_out(result["held_out"], "selection" in result)
    if "selection" in result:
        yield from _selection(result["selection"])
    yield from _columns(result["columns"])
    yield from _classes(result)
    if result["blend"]:
        yield from ("", "The blend that it chose:", *(f"  {line}" for line in result["blend"]))
    yield from _boundaries(result)


def confusion(corner: str, true: Any, predicted: Any, counts: Any) -> Iterator[str]:
    """A confusion table, whole. Of very many classes, the commonest mistakes instead."""
    if len(predicted) <= _MOST_CONFUSED:
        cells = [[str(label), *map(amount, row)] for label, row in zip(true, counts, strict=True)]
        yield from table([corner, *map(str, predicted)], cells)
        return
    mistakes = np.array(counts) * np.not_equal.outer(np.array(true, str), np.array(predicted, str))
    ranked = np.argsort(-mistakes, axis=None, kind="stable")[:_MOST_RANKED]
    pairs = (divmod(at, len(predicted)) for at in ranked if mistakes.flat[at])
    cells = [[str(true[i]), str(predicted[j]), amount(mistakes[i, j])] for i, j in pairs]
    if cells:
        yield from table(["commonest mistakes: true", "predicted", "rows"], cells)
        yield "--json has the whole table."


def _held_out(figures: Result, selected: bool) -> Iterator[str]:
    how = f", on a sample of {counted(figures['rows'], 'row')}" * figures["sampled"]
    if figures["groups"]:
        how += f", with {counted(figures['groups'], 'group')} held out whole"
    how += ", selecting anew in each fold" * selected
    yield f"Held-out error {figures['error']:.2%}, log-loss {figures['log_loss']:.3g}{how}."
    if (undecided := figures["undecided"]) is not None:
        rest = figures["decided_error"]
        among_rest = "" if rest is None else f", and the error on the rest is {rest:.2%}"
        yield f"That is if every row is decided. With reject, {undecided:.2%} are not{among_rest}."
    if figures["confusion"]:
        yield from confusion("held out: true \\ predicted", **figures["confusion"])


def _selection(selection: Result) -> Iterator[str]:
    steps = [
        [f"{'-+'[step['entered']]} {step['name']}", step["wilks"], step["F"]]
        for step in selection["steps"]
    ]
    corner = f"selected: {len(selection['columns']):,} of {selection['candidates']:,}"
    yield from table([corner, "Wilks' lambda", "partial F"], steps)


def _columns(columns: Result) -> Iterator[str]:
    """The columns that matter most: by importance, or of very many, by how well each separates."""
    names, importance, between = columns["names"], columns["importance"], columns["between"]
    merit = importance if len(names) <= MOST_LINES else np.nan_to_num(between)
    ranked = np.argsort(-merit, kind="stable")[:_MOST_RANKED]
    cells = [[names[at], _percent(importance[at]), _percent(between[at])] for at in ranked]
    corner = "column"
    if len(cells) < len(names):
        corner = f"best {len(cells)} of {len(names):,} columns"
    yield from table([corner, "importance", "variance between classes"], cells)


def _classes(result: Result) -> Iterator[str]:
    classes, features, some = result["classes"], result["features"], result["shown_features"]
    counts = ["-"] * len(classes) if result["counts"] is None else map(amount, result["counts"])
    shares = zip(classes, counts, result["priors"], strict=True)
    yield from table(
        [result["target"] or "class", "count", "prior"],
        [[str(label), count, shown(prior, 3)] for label, count, prior in shares],
    )
    yield from _by_class("mean", [features[at] for at in some], classes, result["means"].T[some])
    if len(some) < len(features):
        yield f"These separate the classes best. --json has all {len(features):,} features."
    if result["costs"] is not None:
        yield from _by_class("cost: true \\ predicted", classes, classes, result["costs"])


def _boundaries(result: Result) -> Iterator[str]:
    boundaries = result["boundaries"]
    if sum(each["terms"] for each in boundaries) > _MOST_PRINTED_TERMS:
        boundaries = boundaries * result["asked_boundary"]
    for boundary in boundaries:
        first, second = boundary["classes"]
        yield ""
        yield f"Boundary of {first} (below 0) and {second} (above 0): {boundary['kind']}"
        yield from _wrapped(boundary["equation"])


def _by_class(corner: str, names: Any, classes: Any, values: Any) -> Iterator[str]:
    """A table with a row for each name, and a column for each of the first classes."""
    rows = [[str(name), *row[:_MOST_COLUMNS]] for name, row in zip(names, values, strict=True)]
    yield from table([corner, *map(str, classes[:_MOST_COLUMNS])], rows)
    if len(classes) > _MOST_COLUMNS:
        yield f"and {len(classes) - _MOST_COLUMNS:,} more columns; --json has them all."


def _percent(share: float) -> str:
    if np.isnan(share):
        return "-"
    return f"{share:.3%}" if 0 < share < 1e-3 else f"{share:.1%}"


def _ranked_columns(model: Model) -> Result:
    between = shares_between(model)
    return {
        "names": model.schema.shown_names,
        "importance": importances(model),
        "between": np.where(between < 0, np.nan, between),
    }


def _telling_features(model: Model) -> np.ndarray:
    """The positions of all features, or if they are too many, of those that separate best."""
    if (width := model.moments.width) <= MOST_LINES:
        return np.arange(width)
    between = np.full(width, -1.0)
    between[model.scaled.live] = model.scaled.count @ model.scaled.apart**2
    return np.argsort(-between, kind="stable")[:_MOST_RANKED]


def _wrapped(equation: str) -> Iterator[str]:
    line = " "
    for term in re.split(r" (?=[-+] \d)", equation):
        if len(line) > 1 and len(line) + len(term) >= _LINE:
            yield line
            line = " "
        line += f" {term}"
    yield line


def _short_boundaries(model: Model, order: list[int]) -> list[Result]:
    if len(order) > _MOST_PAIRED_CLASSES or model.moments.width >= _MOST_TERMS:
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
    S = None if _is_wide_hyperplane(model, boundary) else boundary.S
    # Far from the origin the terms cancel, and the printed ones must still sum to two decimals.
    x = np.abs(model.scaled.overall_mean)
    size = (0 if S is None else x @ np.abs(S) @ x) + 2 * np.abs(boundary.c) @ x + abs(boundary.F)
    digits = int(np.clip(4 + np.log10(1 + size), 6, 17))
    facts = {name: getattr(boundary, name) for name in ("classes", "kind", "terms", "c", "F")}
    return facts | {"S": S, "equation": boundary.equation(digits)}


def _is_wide_hyperplane(model: Model, boundary: Quadric) -> bool:
    """Whether S would dwarf the data and is 0. Any other S of that size is refused."""
    if (width := model.moments.width) <= max(model.moments.count.sum(), _WIDEST_MATRIX):
        return False
    if len(model.rule.quadrics.densities.covariance) > 1 or boundary.kind != "hyperplane":
        raise InputError(
            f"A quadric in {width:,} features is too long to print.\n"
            "Fit --model linear for a hyperplane, or --select a few columns."
        )
    return True
