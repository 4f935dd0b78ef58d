"""How each column moves a classifier's odds: Friedman's partial dependence, on the log scale."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from quadric.analysis.sums_of_squares import shares_between
from quadric.data.labels import shown_order
from quadric.data.rows import Data, as_rows
from quadric.errors import InputError
from quadric.model import Model
from quadric.report import canvas
from quadric.report.plots import core_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from quadric.estimators.classifier import GaussianClassifier

_MOST_ROWS, _VARIED_ROWS, _STEPS = 5000, 100, 40
_MOST_TRIED, _MOST_PANELS, _MOST_LEVELS, _MOST_CLASSES = 40, 9, 12, 10


class Effect(NamedTuple):
    """The mean change in each class's log odds (m, K) when a column is set to some `values` (m,).

    `spread` is the largest over the classes of its standard deviation among the rows.
    """

    column: int
    values: np.ndarray
    changes: np.ndarray
    spread: float


def effects(
    model: GaussianClassifier,
    X: Data,
    *,
    features: Sequence[str | int] | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> list[Axes]:
    """A panel for each column: by what factor its value moves each class's odds, on average.

    Args:
        model: Any fitted classifier.
        X: Rows (n, d), which give the ranges and the other columns' values.
        features: Columns, by name or position. By default, the nine that move the odds most.
        ax: As many axes as there are to be panels.
    """
    core = core_of(model).as_classifier("model must be a classifier: a detector has no odds.")
    given = core.schema.rows(X)
    if not given.length:
        raise InputError("There is nothing to draw: X has no rows.")
    rows = given.take(_spaced(given.length, _MOST_ROWS))
    panels = None if ax is None else np.ravel(np.array(ax, object)).tolist()
    if features is None:
        found = largest_effects(core, rows)[: len(panels) if panels else _MOST_PANELS]
    else:
        named = [features] if isinstance(features, str | int) else features
        found = [effect_of(core, rows, core.schema.position(each)) for each in named]
    if not found or (panels and len(panels) != len(found)):
        raise InputError(f"Give at least one column, and one ax for each; there are {len(found)}.")
    panels = panels or _panels(len(found))
    return [
        draw_effect(canvas.axes(panel), core, effect, with_legend=panel is panels[0])
        for panel, effect in zip(panels, found, strict=True)
    ]


def largest_effects(model: Model, rows: np.ndarray) -> list[Effect]:
    """Largest first. Of many columns, those that separate the class means best are tried."""
    tried = np.argsort(-shares_between(model), kind="stable")[:_MOST_TRIED]
    found = (effect_of(model, rows, at) for at in tried if not np.isnan(rows[:, at]).all())
    return sorted(found, key=lambda each: -each.spread)


def effect_of(model: Model, rows: np.ndarray, column: int) -> Effect:
    """For rows (n, columns). Changes are from the average over the column's own values."""
    values, shares = _values(model, rows[:, column], column)
    some = rows[_spaced(len(rows), _VARIED_ROWS)]
    varied = np.tile(some, (len(values), 1))
    varied[:, column] = np.repeat(values, len(some))
    chances = model.rule.probabilities(as_rows(varied)).clip(1e-12, 1 - 1e-12)
    odds = np.log(chances / (1 - chances)).reshape(len(values), len(some), -1).mean(axis=1)
    changes = odds - shares @ odds
    return Effect(column, values, changes, float(np.sqrt(shares @ changes**2).max()))


def draw_effect(ax: Axes, model: Model, effect: Effect, with_legend: bool = True) -> Axes:
    """Curves for a column of numbers, and points for a category."""
    order = shown_order(model.labels)
    common = np.argsort(-model.priors, kind="stable")[:_MOST_CLASSES]
    classes = order[1:] if len(order) == 2 else [k for k in order if k in common]
    category, handles = model.schema.categories.get(effect.column), []
    for place, k in enumerate(classes):
        factors, look = np.exp(effect.changes[:, k]), k if len(classes) > 1 else 0
        if category is None:
            handles += ax.plot(effect.values, factors, **canvas.line(look))
        else:
            x = np.arange(len(factors)) + (place - (len(classes) - 1) / 2) * 0.5 / len(classes)
            handles += ax.plot(
                x, factors, linestyle="", color=canvas.colour(look), marker=canvas.marker(look)
            )
    if category is not None:
        names = [canvas.short(category.levels[at]) for at in category.codes(effect.values)]
        tilt: dict[str, Any] = {"rotation": 35, "ha": "right"} if sum(map(len, names)) > 28 else {}
        ax.set_xticks(range(len(names)), names, **tilt, **canvas.typed(names))
        ax.set_xlim(-0.5, len(names) - 0.5)
    ax.axhline(1, color=canvas.GREY, linewidth=0.6, zorder=0)
    _factor_axis(ax)
    whose = f"Odds of {canvas.short(model.labels[classes[0]])}" if len(classes) == 1 else "Odds"
    name = canvas.short(model.schema.shown_names[effect.column])
    canvas.caption(ax, f"The effect of {name}", name, f"{whose}, times")
    if with_legend and len(classes) > 1:
        canvas.legend(ax, handles, [canvas.short(model.labels[k]) for k in classes])
    return ax


def _values(model: Model, cells: np.ndarray, column: int) -> tuple[np.ndarray, np.ndarray]:
    """The commonest levels, or numbers from the 1st to the 99th percentile; and their shares."""
    category, cells = model.schema.categories.get(column), cells[~np.isnan(cells)]
    if category is not None:
        cells = cells[category.codes(cells) < len(category.levels)]
    if not len(cells):
        raise InputError(f'X has no known value of "{model.schema.shown_names[column]}".')
    if category is None:
        quantiles = np.quantile(cells, np.linspace(0.01, 0.99, _STEPS), method="nearest")
        values, counts = np.unique(quantiles, return_counts=True)
    else:
        counts = np.bincount(category.codes(cells))
        shown = min(_MOST_LEVELS, np.count_nonzero(counts))
        codes = np.sort(np.argsort(-counts, kind="stable")[:shown])
        values, counts = category.identifiers[codes], counts[codes]
    return values, counts / counts.sum()


def _factor_axis(ax: Axes) -> None:
    """A logarithmic axis with plain numbers, which spans at least a halving and a doubling."""
    ticker = canvas.require("matplotlib.ticker")
    ax.set_yscale("log")
    low, high = ax.get_ylim()
    low, high = ax.set_ylim(min(low, 0.45), max(high, 2.2))
    ax.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    ax.yaxis.set_major_formatter(ticker.FormatStrFormatter("%g"))
    ax.yaxis.set_minor_locator(ticker.NullLocator())


def _panels(count: int) -> list[Axes]:
    across = 2 if count == 4 else min(count, 3)
    down = -(-count // across)
    figure = canvas.require("matplotlib.pyplot").figure(
        figsize=(4 * across, 3 * down), layout="constrained"
    )
    return [figure.add_subplot(down, across, at + 1) for at in range(count)]


def _spaced(length: int, most: int) -> np.ndarray:
    return np.unique(np.linspace(0, length - 1, min(length, most)).astype(np.intp))
