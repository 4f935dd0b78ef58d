"""Plots of what is known as rows arrive."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from quadric.data.rows import Data, as_rows
from quadric.data.schema import Schema
from quadric.errors import InputError
from quadric.inference import (
    GammaPrecision,
    NormalGamma,
    NormalMean,
    NormalWishart,
    RobbinsMonro,
    WishartPrecision,
)
from quadric.moments import Moments
from quadric.report import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Prior = NormalMean | GammaPrecision | WishartPrecision | NormalGamma | NormalWishart

_LEVEL = 0.95
_STOPS = 150


def posterior(
    prior: Prior,
    X: Data,
    *,
    after: Sequence[int] = (0, 1, 2, 10, 100),
    feature: str | int = 0,
    ax: Axes | None = None,
) -> Axes:
    """A prior turning into its posterior, `after` so many of the rows `X` (n, d).

    An unknown mean or precision is drawn as a density, and both together as 95% regions. Of
    several features, the marginal for one `feature` is drawn. Improper stages are left out.
    """
    if not isinstance(prior, Prior):
        raise InputError(f"prior must be a conjugate prior, not a {type(prior).__name__}.")
    rows = as_rows(X, prior.names, np.size(prior.mean))
    column, subject = _feature(feature, rows.names, rows.width)
    counts = np.unique(np.clip(after, 0, rows.length))
    stages = [(n, belief) for n, belief in _stages(prior, rows, counts) if belief.proper]
    if not stages:
        raise InputError("There is nothing to draw: the prior is still improper after these rows.")
    ax, handles, ends = canvas.axes(ax), [], []
    shades = canvas.require("matplotlib").colormaps["viridis"](np.linspace(0.8, 0, len(stages)))
    for (count, belief), shade in zip(stages, shades, strict=True):
        style = {"color": shade, "linestyle": "-" if count else "--"}
        belief = _marginal(belief, column)
        if isinstance(belief, NormalGamma):
            ends.append(_region(ax, belief, style))
            handles += ax.plot([], [], **style)
        else:
            ends.append(_density(ax, belief, style))
            handles.append(ax.lines[-1])
    # A vague prior would leave no room for the posteriors.
    (low, high), span = ends[-1], ends[-1][1] - ends[-1][0]
    ax.set_xlim(max(np.min(ends), low - 6 * span), min(np.max(ends), high + 6 * span))
    ax.set_ylim(bottom=0)
    labels = [f"{n:,} row{'s' * int(n > 1)}" if n else "prior" for n, _ in stages]
    canvas.legend(ax, handles, labels)
    if isinstance(prior, NormalGamma | NormalWishart):
        canvas.caption(ax, "95% regions for mean and precision", f"Mean{subject}", "Precision")
    else:
        unknown = "Mean" if isinstance(prior, NormalMean) else "Precision"
        canvas.caption(ax, f"Belief about the {unknown.lower()}", unknown + subject, "Density")
    return ax


def path(
    start: Prior | Moments | RobbinsMonro,
    X: Data,
    *,
    feature: str | int = 0,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """An estimate against the number of the rows `X` (n, d) that it has seen. `start` is unchanged.

    `Moments` gives the mean with its 95% t interval. A prior gives the posterior median and 95%
    interval of the mean, or of the standard deviation if the mean is known. `RobbinsMonro` gives
    the element `feature` of its estimate, and has no interval.
    """
    if not isinstance(start, Prior | Moments | RobbinsMonro):
        raise InputError(f"start must be a prior, Moments or RobbinsMonro, not {start!r}.")
    rows = as_rows(X, getattr(start, "names", None))
    if not rows.length:
        raise InputError("There is nothing to draw: there are no rows.")
    if isinstance(start, RobbinsMonro):
        column, subject, name = *_feature(feature, None, np.size(start.estimate)), "Estimate"
    else:
        column, subject = _feature(feature, rows.names, rows.width)
        known_mean = isinstance(start, GammaPrecision | WishartPrecision)
        name = "Standard deviation" if known_mean else "Mean"
    counts = np.unique(np.geomspace(1, rows.length, _STOPS).round().astype(int))
    stages = _stages(copy.deepcopy(start), rows, counts, flat=np.ndim(X) == 1)
    low, middle, high = np.transpose([_estimate(state, column) for _, state in stages])
    ax = canvas.axes(ax)
    style = canvas.line(sum(line.get_gid() == "curve" for line in ax.lines))
    (handle,) = ax.plot(counts, middle, gid="curve", **style)
    if (bounded := np.flatnonzero(np.isfinite(high - low))).size:
        band = ax.fill_between(counts, low, high, color=style["color"], alpha=0.18, linewidth=0)
        band.set_gid("interval")
        # The first intervals are so wide that they would flatten the path.
        later = bounded[counts[bounded] >= min(5, counts[bounded[-1]])]
        seen = [line.get_ydata() for line in ax.lines if line.get_gid() == "curve"]
        values = np.concatenate([*seen, low[later], high[later]])
        bottom, top = np.nanmin(values), np.nanmax(values)
        if top > bottom:
            ax.set_ylim(bottom - 0.1 * (top - bottom), top + 0.1 * (top - bottom))
    ax.set_xscale("log")
    if label is not None:
        canvas.add_to_legend(ax, handle, label)
    banded = any(each.get_gid() == "interval" for each in ax.collections)
    title = "The estimate as rows arrive" + ", with its 95% interval" * banded
    canvas.caption(ax, title, "Rows", name + subject)
    return ax


def _feature(feature: str | int, known: tuple[str, ...] | None, width: int) -> tuple[int, str]:
    """A feature's position, and the words that add its name to an axis."""
    schema = Schema(width, known)
    column, names = schema.position(feature), schema.shown_names
    return column, f" of {canvas.short(names[column])}" * bool(known or width > 1)


def _stages(
    state: Any, rows: Any, counts: np.ndarray, flat: bool = False
) -> Iterator[tuple[int, Any]]:
    for done, count in zip([0, *counts], counts.tolist(), strict=False):
        if count > done:
            block = rows.on_host(done, count)
            state = state.update(block[:, 0] if flat else block)
        yield count, state


def _estimate(state: Any, column: int) -> tuple[float, float, float]:
    """An interval's low end, the estimate, and the high end; NaN for what is not known yet."""
    if isinstance(state, RobbinsMonro):
        return np.nan, np.ravel(state.estimate)[column], np.nan
    if isinstance(state, Moments):
        mean, scatter = state.mean[column], state.scatter[column, column]
        if state.count <= 1 or not scatter:
            return np.nan, mean, np.nan
        state = NormalGamma(mean, state.count, (state.count - 1) / 2, scatter / 2)
    if not state.proper:
        return np.nan, np.nan, np.nan
    state = _marginal(state, column)
    which = "sd" if isinstance(state, GammaPrecision) else "mean"
    low, high = getattr(state.credible_intervals(_LEVEL), which)
    return low, getattr(state.credible_intervals(1e-9), which).low, high


def _marginal(belief: Prior, j: int) -> NormalMean | GammaPrecision | NormalGamma:
    """The belief about one feature's mean and inverse variance, stated with numbers."""
    if isinstance(belief, GammaPrecision | NormalGamma):
        return belief
    mean = np.ravel(belief.mean)[j]
    if isinstance(belief, NormalMean):
        covariance, noise = np.atleast_2d(belief.covariance, belief.noise)
        return NormalMean(mean, covariance[j, j], noise[j, j])
    shape, rate = (belief.dof - np.size(belief.mean) + 1) / 2, belief.inverse_scale[j, j] / 2
    if isinstance(belief, WishartPrecision):
        return GammaPrecision(shape, rate, mean)
    return NormalGamma(mean, belief.strength, shape, rate)


def _density(ax: Axes, belief: NormalMean | GammaPrecision, style: dict[str, Any]) -> np.ndarray:
    wide = belief.credible_intervals(0.999)
    if isinstance(belief, NormalMean):
        ends = np.array(wide.mean)
    else:
        ends = np.array(wide.sd)[::-1] ** -2.0
    # The first point is left out, since a density may be infinite at zero.
    values = np.linspace(ends[0], ends[1], 301)[1:]
    ax.plot(values, np.exp(belief.logpdf(values)), **style)
    return ends


def _region(ax: Axes, belief: NormalGamma, style: dict[str, Any]) -> np.ndarray:
    """Outline the region of highest density, whose level is found from draws."""
    means, precisions = belief.sample(20_000, rng=0)
    heights = belief.logpdf(means, precisions)
    level = np.quantile(heights, 1 - _LEVEL)
    inside = heights >= level
    reach = np.abs(means[inside] - belief.mean).max()
    x = belief.mean + 1.3 * reach * np.linspace(-1, 1, 301) ** 3
    y = np.linspace(0.5 * precisions[inside].min(), 1.2 * precisions[inside].max(), 300)
    surface = belief.logpdf(*np.meshgrid(x, y))
    ax.contour(x, y, surface, [level], colors=[style["color"]], linestyles=style["linestyle"])
    return belief.mean + 1.05 * np.array([-reach, reach])
