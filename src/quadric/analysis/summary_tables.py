"""A summary as tables of text, which the terminal and the report both show."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from quadric.analysis.canonical import Canonical
from quadric.analysis.significance import Test
from quadric.data.labels import shown_order
from quadric.layout import aligned, amount, shown
from quadric.text import printable

if TYPE_CHECKING:
    from quadric.analysis.summary import Summary

_MOST_ROWS = 60
_MOST_COLUMNS = 12
_MOST_DISCRIMINANTS = 6
_FEW_ROWS, _FEW_COLUMNS = 10, 4  # what is shown of a table that cannot be shown whole


class Table(NamedTuple):
    """`rows` of text, the first of them the header, and `remarks` on what is not among them."""

    title: str
    rows: list[list[str]]
    remarks: list[str]


def as_text(summary: Summary) -> str:
    """All the tables, and the notes."""
    parts = [[each.title, *aligned(each.rows), *each.remarks] for each in tables(summary)]
    parts.append([f"Note: {note}" for note in summary.notes])
    return "\n\n".join("\n".join(map(printable, lines)) for lines in parts if lines)


def tables(summary: Summary) -> list[Table]:
    """The tables that exist for this summary. Each remark is made once."""
    found, made = [], set()
    for title, rows, remarks in _tables(summary):
        new = [remark for remark in dict.fromkeys(remarks) if remark not in made]
        made.update(new)
        found.append(Table(title, rows, new))
    return found


def _tables(summary: Summary) -> Iterator[Table]:
    if summary.variables:
        order = _telling(1 - summary.anova.statistic)
        if len(summary.classes) <= _MOST_COLUMNS or len(order) == len(summary.variables):
            yield _means(summary, order)  # a small corner of the table would tell nothing
        yield _anova(summary, order)
    if summary.categories:
        yield _categories(summary)
    yield _multivariate(summary)
    if summary.discriminants:
        yield _eigenvalues(summary)
        yield from _coefficients(summary, summary.discriminants)
        yield _distances(summary)


def _means(summary: Summary, order: np.ndarray) -> Table:
    classes = shown_order(summary.classes)
    classes = classes[:_FEW_COLUMNS] if len(classes) > _MOST_COLUMNS else classes
    means, deviations, pooled = summary.means, summary.deviations, summary.pooled_deviations
    rows = [["variable", *map(str, summary.classes[classes]), "pooled sd"]]
    if not summary.given:
        rows.append(["(rows)", *map(amount, summary.counts[classes]), ""])
    for at in order:
        cells = [_mean(means[k, at], deviations[k, at], pooled[at]) for k in classes]
        rows.append([summary.variables[at], *cells, shown(pooled[at], 4)])
    remarks = _cut(len(classes), len(summary.classes), "classes")
    remarks += _cut(len(order), len(summary.variables), "variables", "that separate best")
    return Table("Class means (standard deviations)", rows, remarks)


def _anova(summary: Summary, order: np.ndarray) -> Table:
    test = summary.anova
    rows = [[summary.variables[at], *_cells(test, at)] for at in order]
    header = ["variable", "Wilks' lambda", "F", "df", "p"]
    remarks = _cut(len(order), len(summary.variables), "variables", "that separate best")
    return Table("Each variable alone", [header, *rows], remarks + _why("No p-values", test))


def _categories(summary: Summary) -> Table:
    tests = list(summary.categories.items())[:_MOST_ROWS]
    rows = [[name, shown(test.statistic, 6), *_cells(test)[2:]] for name, test in tests]
    remarks = [remark for name, test in tests for remark in _why(name, test)]
    remarks += _cut(len(tests), len(summary.categories), "categories")
    return Table("Each category alone", [["category", "chi-squared", "df", "p"], *rows], remarks)


def _multivariate(summary: Summary) -> Table:
    tests = {
        "Equal means: Wilks' lambda": summary.wilks,
        "Equal means: Pillai's trace": summary.pillai,
        "Equal covariances: Box's M": summary.box_m,
    }
    rows = [["hypothesis and test", "statistic", "law", "value", "df", "p"]]
    for name, test in tests.items():
        statistic, *rest = _cells(test)
        rows.append([name, statistic, shown(test.law), *rest])
    remarks = _why("No p-values" if summary.discriminants else "No discriminants", summary.wilks)
    remarks += _why("Box's M", summary.box_m) * (summary.box_m.reason != summary.wilks.reason)
    if summary.box_m.p_value < 0.05:
        remarks.append("Box's M also rejects for heavy tails. Judge pooling by the held-out error.")
    return Table("All variables together", rows, remarks)


def _eigenvalues(summary: Summary) -> Table:
    header = ["discriminant", "eigenvalue", "share", "correlation"]
    rows = [[*header, "Wilks' lambda", "chi-squared", "df", "p"]]
    figures = zip(summary.eigenvalues, summary.shares, summary.canonical_correlations, strict=True)
    for at, (eigenvalue, share, correlation) in enumerate(list(figures)[:_MOST_ROWS]):
        percent = "-" if math.isnan(share) else f"{share:.2%}"
        own = [str(at + 1), shown(eigenvalue, 6), percent, f"{correlation:.4f}"]
        rows.append([*own, *_cells(summary.remaining, at)])
    remarks = _cut(len(rows) - 1, len(summary.eigenvalues), "discriminants")
    return Table("Discriminants, each tested with those after it", rows, remarks)


def _coefficients(summary: Summary, found: Canonical) -> Iterator[Table]:
    order = _telling(found.structure**2 @ found.eigenvalues)
    count = min(len(found.eigenvalues), _MOST_DISCRIMINANTS)
    names, classes = [found.features[at] for at in order], shown_order(summary.classes)[:_MOST_ROWS]
    remarks = _cut(count, len(found.eigenvalues), "discriminants")
    remarks += _cut(len(order), len(found.features), "features", "that separate best")

    def table(title: str, corner: str, names: Any, values: Any, form: str) -> Table:
        rows = [[corner, *(f"LD{at + 1}" for at in range(count))]]
        for name, row in zip(names, values, strict=True):
            rows.append([str(name), *(format(value, form) for value in row[:count])])
        return Table(title, rows, remarks)

    raw = [*found.raw[order], found.constants]
    yield table("Raw coefficients", "variable", [*names, "(constant)"], raw, "z.6g")
    yield table("Standardised coefficients", "variable", names, found.standardised[order], "z.4f")
    title = "Structure coefficients: correlations within the classes"
    yield table(title, "variable", names, found.structure[order], "z.4f")
    centroids = table(
        "Class centroids", "class", summary.classes[classes], found.centroids[classes], "z.4f"
    )
    yield centroids._replace(remarks=_cut(len(classes), len(summary.classes), "classes"))


def _distances(summary: Summary) -> Table:
    test, labels, title = summary.distances, summary.classes, "Distances between the classes"
    if not np.ndim(test.statistic):
        return Table(title, [], _why("None", test))
    pairs = np.array(list(combinations(shown_order(labels), 2)))
    nearest = pairs[_telling(-test.statistic[*pairs.T])]
    rows = [[f"{labels[i]}, {labels[j]}", *_cells(test, (i, j))] for i, j in nearest]
    header = ["classes", "Mahalanobis D2", "F", "df", "p"]
    return Table(title, [header, *rows], _cut(len(rows), len(pairs), "pairs", "that are nearest"))


def _cells(test: Test, at: Any = ()) -> list[str]:
    """The statistic, the value of its law, the degrees of freedom and the p-value."""

    def one(values: Any) -> float:
        return float(values[at] if np.ndim(values) else values)

    dof = ", ".join(f"{one(each):.2f}".removesuffix(".00") for each in test.dof)
    chance = one(test.p_value)
    p_value = "<1e-300" if chance < 1e-300 else shown(chance, 3)
    return [shown(one(test.statistic), 6), shown(one(test.value), 6), dof or "-", p_value]


def _mean(mean: float, deviation: float, pooled: float) -> str:
    """With the digits that it takes to see a hundredth of the pooled deviation."""
    digits = 3 + math.ceil(math.log10(abs(mean) / pooled)) if 0 < pooled < abs(mean) else 4
    text = shown(mean, min(max(digits, 4), 17))
    return text if math.isnan(deviation) else f"{text} ({shown(deviation, 4)})"


def _telling(merit: np.ndarray) -> np.ndarray:
    """All positions in their order, or if they are too many, those of most merit."""
    if len(merit) <= _MOST_ROWS:
        return np.arange(len(merit))
    return np.argsort(-merit, kind="stable")[:_FEW_ROWS]


def _cut(count: int, total: int, things: str, which: str = "that come first") -> list[str]:
    return [f"These are the {count} of {total:,} {things} {which}."] * (count < total)


def _why(subject: str, test: Test) -> list[str]:
    return [f"{subject}: {test.reason[0].lower()}{test.reason[1:]}"] if test.reason else []
