"""The rows that are least typical of their own class, and how Gaussian each class is."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import stats

from quadric.data.batch import Batch
from quadric.decide.law import Law
from quadric.estimation.left_out import LeftOut
from quadric.learner import Learner
from quadric.report import canvas
from quadric.report.blocks import blocks
from quadric.report.thinning import Drawn

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS = 10
_MOST_CLASSES = 30
_FEWEST_ROWS = 20
_LEVEL = 0.01


class OddRow(NamedTuple):
    """A row, numbered from 1, and the feature that is the most standard deviations out."""

    chance: float
    distance: float
    number: int
    label: Any
    feature: str
    value: float
    mean: float


class Shape(NamedTuple):
    """A class's sampled rows' Gaussian p-values, sorted, with the share of the class up to each.

    They say how Gaussian the class is only if its law is `exact`.
    """

    code: int
    label: Any
    chances: np.ndarray
    shares: np.ndarray
    far: float
    verdict: str
    exact: bool


def own_typicality(
    laws: list[Law], rows: np.ndarray, codes: np.ndarray, fitted: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's p-value and squared distance for its own class, (n,); NaN if it has none."""
    chances, distances = np.full((2, len(rows)), np.nan)
    for law in laws:
        if (index := np.flatnonzero(np.isin(codes, law.classes))).size:
            chances[index], distances[index] = law.own_p_values(rows[index], codes[index])
            if fitted:
                left = LeftOut(rows[index], codes[index], np.ones(len(index)))
                chances[index] = law.training_p_values(left)
    return chances, distances


class Oddities:
    """The least typical rows of a stream, and the weight of those below the model's `alpha`."""

    def __init__(self, model: Learner, training: bool) -> None:
        self._model, self._fitted, self._seen = model, _are_fitted(model, training), 0
        self.rows: list[OddRow] = []
        self.flagged, self.weight = 0.0, 0.0

    def add(self, batch: Batch) -> None:
        """Take the next batch."""
        for rows, codes, weights, index in blocks(self._model, batch):
            rows = self._model.encoding.block(rows)
            chances, distances = own_typicality(self._model.laws, rows, codes, self._fitted)
            self.flagged += weights @ (chances < self._model.parameters.get("alpha", 0))
            self.weight += weights @ np.isfinite(chances)
            for at in np.lexsort((-distances, chances))[:_MOST_ROWS]:
                if distances[at] > 0:
                    why = self._why(rows[at], codes[at])
                    number = self._seen + int(index[at]) + 1
                    self.rows.append(OddRow(chances[at], distances[at], number, *why))
            self.rows.sort(key=lambda row: (row.chance, -row.distance))
            del self.rows[_MOST_ROWS:]
        self._seen += batch.rows.length

    def _why(self, row: np.ndarray, k: int) -> tuple[Any, str, float, float]:
        moments = self._model.moments
        spread = np.sqrt(moments.scatter.diagonal[k % len(moments.scatter.diagonal)])
        with np.errstate(divide="ignore", invalid="ignore"):
            column = int(np.nan_to_num(np.abs(row - moments.mean[k]) / spread, nan=-1).argmax())
        name = self._model.encoding.shown_names[column]
        return moments.labels[k], name, row[column], moments.mean[k, column]


def shapes(model: Learner, drawn: Drawn, training: bool) -> list[Shape]:
    """How Gaussian the sampled rows of the largest classes are."""
    totals = np.bincount(drawn.codes, drawn.stands_for, len(model.labels) + 1)[:-1]
    totals *= model.moments.count > 0
    laws, fitted = [law.for_gaussian_rows for law in model.laws], _are_fitted(model, training)
    exact = {k for law in laws if law.metric.exact for k in law.classes.tolist()}
    names, found = model.encoding.shown_names, []
    for k in np.sort(np.argsort(-totals, kind="stable")[:_MOST_CLASSES]):
        if not totals[k]:
            continue
        own = drawn.codes == k
        rows = model.encoding.block(drawn.values[own])
        weights = drawn.weights[own] / drawn.weights[own].sum()
        chances, _ = own_typicality(laws, rows, drawn.codes[own], fitted)
        order = np.argsort(chances)
        shares = np.cumsum(weights[order])
        trials = round(1 / (weights @ weights))
        verdict = "Too few rows to tell"
        if trials >= _FEWEST_ROWS:
            faults = _of_distances(chances[order], shares, trials) if k in exact else []
            faults += _of_features(rows, weights, names)
            verdict = "; ".join(faults) or "no clear departure"
            verdict = verdict[0].upper() + verdict[1:]
        far = float(weights @ (chances < 0.05))
        found.append(Shape(k, model.labels[k], chances[order], shares, far, verdict, k in exact))
    return found


def draw_shapes(ax: Axes, found: list[Shape], named: bool) -> Axes:
    """The first ten classes' Gaussian p-values against the diagonal that a Gaussian gives."""
    ax.plot([0, 1], [0, 1], color=canvas.GREY, linewidth=0.6)
    for shape in [shape for shape in found if shape.exact][:10]:
        x, y = np.r_[0, shape.chances, 1], np.r_[0, shape.shares, 1]
        (handle,) = ax.step(x, y, where="post", **canvas.line(shape.code))
        if named:
            canvas.add_to_legend(ax, handle, canvas.short(shape.label), "lower right")
    canvas.caption(
        ax, "Gaussian rows follow the diagonal", "Gaussian p-value", "Share of rows below it"
    )
    return ax


def _are_fitted(model: Learner, training: bool) -> bool:
    """A training row that is mostly forgotten has not drawn the model towards itself."""
    return training and model.fading == 1


def _of_distances(chances: np.ndarray, shares: np.ndarray, trials: int) -> list[str]:
    """By Kolmogorov's test that the p-values are uniform, if the gap is also large enough."""
    gap = max((shares - chances).max(), (chances - np.r_[0, shares[:-1]]).max())
    clear = gap > 0.05 and stats.kstwo.sf(gap, trials) < _LEVEL
    return ["distances from the mean are not a Gaussian's"] * int(clear)


def _of_features(rows: np.ndarray, weights: np.ndarray, names: tuple[str, ...]) -> list[str]:
    """Skewness and kurtosis that are both large and beyond chance, in the worst feature."""
    varied = np.fmax.reduce(rows) > np.fmin.reduce(rows)
    if not varied.any():
        return []
    values = rows[:, varied]
    shares = weights[:, None] * ~np.isnan(values)
    shares /= shares.sum(axis=0)
    centred = np.nan_to_num(values - np.nansum(shares * values, axis=0))
    standard = centred / np.sqrt(np.sum(shares * centred**2, axis=0))
    skew, kurtosis = np.sum(shares * standard**3, axis=0), np.sum(shares * standard**4, axis=0) - 3
    chance = stats.norm.isf(_LEVEL / 2 / len(skew)) * np.sqrt(6 * np.sum(shares**2, axis=0))
    checks = (
        ("skewed in", np.abs(skew) / np.maximum(1.2 * chance, 0.5)),
        # The kurtosis of a Gaussian sample has a long right tail and a short left one.
        ("heavy tails in", kurtosis / np.maximum(5 * chance, 2)),
        ("flat or split in", -kurtosis / np.maximum(np.minimum(1.5 * chance, 1.8), 1)),
    )
    columns = np.flatnonzero(varied)
    return [f"{what} {names[columns[size.argmax()]]}" for what, size in checks if size.max() > 1]
