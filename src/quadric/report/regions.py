"""Rows, class ellipses and decision regions in a plane."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import singledispatch
from typing import TYPE_CHECKING, Any

import numpy as np

from quadric.covariance import FullScatter
from quadric.data.batch import Batch
from quadric.data.rows import Rows, as_rows
from quadric.detector import Detector
from quadric.errors import InputError
from quadric.learner import Learner
from quadric.model import Model
from quadric.moments import ClassMoments
from quadric.report import canvas
from quadric.report.loadings import draw_loadings
from quadric.report.plane import Plane
from quadric.report.thinning import Drawn

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED = 20
_RADIUS = np.sqrt(-2 * np.log(0.05))  # holds 95% of a Gaussian in two dimensions
_GRID_WORK = 4e9
_TINY = 1e-300

_Region = tuple[np.ndarray, str, str]  # a margin that is above 0 inside it, its colour and label


def draw_regions(ax: Axes, model: Learner, plane: Plane, drawn: Drawn) -> Axes:
    """Draw rows, for which `plane` was made, over the regions of the model's decisions."""
    classes, one_feature = len(model.labels), model.moments.width == 1
    points, outlines = plane.points.copy(), _ellipses(model, plane, drawn)
    if one_feature:  # each class gets a strip of its own
        points[:, 1] = drawn.codes + np.random.default_rng(0).uniform(-0.3, 0.3, len(points))
        outlines[:, :, 1] = np.arange(classes)[:, None]
        ax.set_yticks([])
    placed = ~np.isnan(points).any(axis=1)
    if not placed.any():
        raise InputError("There is nothing to draw: no row has values for both features.")
    largest = np.argsort(-model.moments.count, kind="stable")[:_MOST_NAMED]
    named = np.sort(largest[model.moments.count[largest] > 0])
    limits = _limits(points[placed], _to_be_seen(model, outlines[named].reshape(-1, 2)))
    entries = _scatter(ax, model, points[placed], drawn.codes[placed], named)
    for k in named:
        ax.plot(*outlines[k].T, color=canvas.colour(k), linewidth=1.2, gid="ellipse")
    if plane.discriminants:
        _mark_centroids(ax, outlines, named)
        draw_loadings(ax, model, plane, limits)
    entries += _shade(ax, model, plane, limits)
    if entries:
        handles, labels = zip(*entries, strict=True)
        canvas.legend(ax, handles, labels, "below")
    ax.set(xlim=limits[0], ylim=limits[1])
    shown = int(((points >= limits[:, 0]) & (points <= limits[:, 1])).all(axis=1).sum())
    remarks = f"{_of_rows(plane, shown, drawn.total)}; {_of_marks(model, plane, len(named))}"
    canvas.caption(ax, f"{plane.title}\n{remarks}", *map(canvas.short, plane.names))
    return ax


def _of_rows(plane: Plane, shown: int, total: int) -> str:
    count = f"{shown:,} of {total:,} rows" if shown < total else f"{shown:,} rows"
    return count + ", each held out" * plane.held_out + ", simulated" * plane.simulated


def _of_marks(model: Learner, plane: Plane, named: int) -> str:
    bars = f"bars of ±{_RADIUS:.1f} standard deviations"
    marks = bars if model.moments.width == 1 else "95% ellipses"
    if named < np.count_nonzero(model.moments.count):
        marks += f" of the {named} largest of {len(model.labels):,} classes"
    return marks + "\nlarge marks: centroids; arrows: loadings" * bool(plane.discriminants)


def _ellipses(model: Learner, plane: Plane, drawn: Drawn) -> np.ndarray:
    """(K, points, 2), from each class's mean and scatter: the model's, or the held-out points'."""
    moments, scalings = model.moments, plane.scalings
    centres = (model.scaled.centres - plane.origin) @ scalings
    if plane.held_out:
        points = Batch.coded(plane.points, model.labels, drawn.codes, drawn.weights)
        moments, scalings = ClassMoments.of_complete(points, FullScatter), np.eye(2)
        centres = moments.mean
    scatters = moments.scatter.along(scalings)
    count = moments.scatter.gathered(moments.count, np.sum)
    variances, turns = np.linalg.eigh(scatters / np.maximum(count, _TINY)[:, None, None])
    angles = np.linspace(0, 2 * np.pi, 121)
    circle = _RADIUS * np.column_stack([np.cos(angles), np.sin(angles)])
    outlines = (circle * np.sqrt(np.maximum(variances, 0))[:, None]) @ turns.mT
    return centres[:, None] + outlines


def _mark_centroids(ax: Axes, outlines: np.ndarray, named: np.ndarray) -> None:
    style: dict[str, Any] = {"markersize": 9, "markeredgecolor": canvas.INK, "zorder": 3.5}
    for k in named:
        looks: dict[str, Any] = {"color": canvas.colour(k), "marker": canvas.marker(k)}
        ax.plot(*outlines[k, :-1].mean(axis=0), gid="centroid", **looks, **style)


@singledispatch
def _to_be_seen(model: Learner, ellipses: np.ndarray) -> np.ndarray:
    """Points (n, 2) that the axes must include."""
    return ellipses


@_to_be_seen.register
def _out_to_the_limit(model: Detector, ellipses: np.ndarray) -> np.ndarray:
    wider = np.sqrt(model.limit) / _RADIUS
    return ellipses + (ellipses - ellipses.mean(axis=0)) * np.clip(wider - 1, 0, 2)


def _limits(points: np.ndarray, outlines: np.ndarray) -> np.ndarray:
    """(2, 2), each axis's ends. A few wild rows may fall outside, rather than crush the rest."""
    body = np.vstack([np.quantile(points, [0.02, 0.98], axis=0), outlines])
    reach = np.ptp(body, axis=0)
    near = np.clip(points, body.min(axis=0) - reach / 2, body.max(axis=0) + reach / 2)
    both = np.vstack([near[(near == points).all(axis=1)], body])
    low, high = both.min(axis=0), both.max(axis=0)
    margin = np.where(high > low, 0.06 * (high - low), np.maximum(0.05 * np.abs(high), 1))
    return np.column_stack([low - margin, high + margin])


def _scatter(
    ax: Axes, model: Learner, points: np.ndarray, codes: np.ndarray, named: np.ndarray
) -> list[tuple[Any, str]]:
    size, entries = float(np.clip(9000 / len(points), 4, 20)), []
    style: dict[str, Any] = {"s": size, "alpha": 0.7, "linewidths": 0, "zorder": 2}
    key = canvas.require("matplotlib.lines").Line2D
    if (others := ~np.isin(codes, named)).any():
        ax.scatter(points[others, 0], points[others, 1], color="#999999", **style)
        entries.append((key([], [], color="#999999", marker="o", linestyle=""), "(other labels)"))
    for k in named[::-1]:
        looks: dict[str, Any] = {"color": canvas.colour(k), "marker": canvas.marker(k)}
        ax.scatter(points[codes == k, 0], points[codes == k, 1], **looks, **style)
        entries.append((key([], [], linestyle="", **looks), canvas.short(model.labels[k])))
    return entries[::-1] if model.labelled else []


def _shade(ax: Axes, model: Learner, plane: Plane, limits: np.ndarray) -> list[tuple[Any, str]]:
    """Fill and outline each region, where a margin that is smooth at its edge is above zero."""
    width, classes = model.moments.width, len(model.labels)
    work = width * classes + model.moments.scatter.values.size
    if np.isnan(plane.base).any():  # rows with gaps are scored class by class
        work = classes * model.moments.scatter.work_with_gaps
    steps = int(np.clip(np.sqrt(_GRID_WORK / (work + 1000 * classes)), 40, 240))
    x, y = np.linspace(limits[:, 0], limits[:, 1], steps).T
    grid = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
    parts = np.array_split(grid, 1 + len(grid) * width // (1 << 20))
    rows = (as_rows(plane.base + part @ plane.basis) for part in parts)
    entries, patch = [], canvas.require("matplotlib.patches").Patch
    for margin, colour, label in _regions(model, rows):
        if margin.max() <= 0:
            continue
        surface, alpha = margin.reshape(steps, steps), 0.35 if colour == canvas.GREY else 0.1
        ax.contourf(x, y, surface, [0, np.inf], colors=[colour], alpha=alpha, zorder=0)
        if margin.min() < 0 and colour != canvas.GREY:
            ax.contour(x, y, surface, [0], colors=canvas.INK, linewidths=1).set_gid("boundary")
        if label:
            entries.append((patch(color=colour, alpha=alpha + 0.1), label))
    return entries


@singledispatch
def _regions(model: Learner, grid: Iterable[Rows]) -> Iterator[_Region]:
    """Those of the model's decisions."""
    raise NotImplementedError(model.name)


@_regions.register
def _typical_region(model: Detector, grid: Iterable[Rows]) -> Iterator[_Region]:
    chances = np.concatenate([model.typicalities.p_values(part)[:, 0] for part in grid])
    margin = np.log(np.maximum(chances, _TINY) / model.alpha)
    yield margin, canvas.colour(0), f"typical at alpha = {model.alpha:g}"


@_regions.register
def _class_regions(model: Model, grid: Iterable[Rows]) -> Iterator[_Region]:
    """For each decision that is ever made, by how much it beats its best rival."""
    rule = model.rule
    logs = np.vstack([rule.on_features.log_probabilities(part) for part in grid])
    merit = logs = np.maximum(logs, -1e200)
    if rule.costs is not None:
        # Less each true class's least cost, risks are positive and their order is unchanged.
        regrets = rule.costs - rule.costs.min(axis=1, keepdims=True)
        merit = -np.log(np.maximum(np.exp(logs) @ regrets, _TINY))
    winners = merit.argmax(axis=1)
    second, best = np.sort(merit, axis=1)[:, [-min(2, merit.shape[1]), -1]].T
    for k in np.unique(winners):
        yield merit[:, k] - np.where(winners == k, second, best), canvas.colour(k), ""
    if rule.reject:
        yield np.log(rule.reject) - logs.max(axis=1), canvas.GREY, str(model.outcomes[-1])
