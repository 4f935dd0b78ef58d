"""Arrows that say which features a discriminant plane is made of."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from quadric.learner import Learner
from quadric.report import canvas
from quadric.report.plane import Plane

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ARROWS = 6
_MOST_TRIED = 200
_LINE = 0.05  # the height of a label, as a share of the axes


def loadings(model: Learner, plane: Plane) -> tuple[np.ndarray, np.ndarray]:
    """The features that the discriminants correlate with most, and those correlations (n, 2).

    They are pooled within the classes: the structure coefficients.
    """
    scaled, scatter = model.scaled, model.moments.scatter
    telling = np.argsort(-(scaled.count @ scaled.apart**2), kind="stable")[:_MOST_TRIED]
    tried = np.flatnonzero(scaled.live)[telling]
    squares = scatter.diagonal.sum(axis=0)[tried], scatter.along(plane.scalings).sum(axis=0)
    spread = np.sqrt(np.outer(squares[0], np.maximum(squares[1].diagonal(), 0)))
    correlations = scatter.pooled_rows(tried) @ plane.scalings / np.where(spread, spread, np.inf)
    lengths = np.linalg.norm(correlations[:, : plane.discriminants], axis=1)
    best = np.argsort(-lengths, kind="stable")[: min(_MOST_ARROWS, np.sum(lengths > 1e-6))]
    return tried[best], correlations[best]


def draw_loadings(ax: Axes, model: Learner, plane: Plane, limits: np.ndarray) -> None:
    """Arrows from the origin, in proportion to the correlations. `limits` are the axes' ends."""
    features, correlations = loadings(model, plane)
    origin = np.clip(-limits[:, 0] / np.ptp(limits, axis=1), 0.15, 0.85)  # as shares of the axes
    if not len(features):
        return
    room = np.where(correlations > 0, 1 - origin, origin) - _LINE * 2
    tips = origin + correlations / np.max(np.abs(correlations) / room)
    for _ in range(5):  # shorter arrows make room for labels that stack up
        if np.abs(_apart(tips, origin)[:, 1] - 0.5).max() > 0.5 - _LINE / 2:
            tips = origin + 0.85 * (tips - origin)
    names = [canvas.short(model.encoding.shown_names[at]) for at in features]
    halo = canvas.require("matplotlib.patheffects").withStroke(linewidth=2.5, foreground="white")
    arrow = {"arrowstyle": "->", "color": canvas.INK, "linewidth": 0.8, "shrinkA": 0, "shrinkB": 0}
    style = canvas.typed(names)
    style |= {"xycoords": "axes fraction", "va": "center", "size": "small", "path_effects": [halo]}
    for name, tip, place in zip(names, tips, _apart(tips, origin), strict=True):
        ax.annotate("", tuple(tip), tuple(origin), arrowprops=arrow, gid="loading", **style)
        # Near an edge a label runs inwards, so that it stays inside the axes.
        side = "left" if tip[0] < 0.2 else "right" if tip[0] > 0.8 else "center"
        ax.annotate(name, tuple(place), ha=side, zorder=4, **style)


def _apart(tips: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Places just beyond the tips, moved further up or down until no two labels collide."""
    outward = np.where(tips[:, 1] < origin[1], -1, 1)
    places, placed = tips + np.outer(outward, [0, _LINE / 2]), list[int]()
    for at in np.argsort(np.abs(tips[:, 1] - origin[1])):
        while (np.abs(places[placed] - places[at]) < (0.3, _LINE * 0.9)).all(axis=1).any():
            places[at, 1] += outward[at] * _LINE / 5
        placed.append(at)
    return places
