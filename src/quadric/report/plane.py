"""The two dimensions in which a model and its rows are drawn."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from quadric.data.schema import Schema
from quadric.errors import InputError
from quadric.learner import Learner
from quadric.model import Model


@dataclass(frozen=True, eq=False)
class Plane:
    """A row x is drawn at (x − origin) @ scalings; a point z stands for the row base + z @ basis.

    Attributes:
        origin, base: (d,). Where `base` is NaN, the model integrates the feature out.
        scalings: (d, 2).
        basis: (2, d).
        points: (n, 2), the rows that the plane was made for; NaN if one cannot be placed.
        discriminants: How many of the axes are discriminants, which depend on the rows' classes.
        held_out: Whether each point is placed by discriminants that were fitted without it.
        simulated: Whether the points are draws from the model.
    """

    origin: np.ndarray
    scalings: np.ndarray
    base: np.ndarray
    basis: np.ndarray
    points: np.ndarray
    names: tuple[str, str]
    title: str
    discriminants: int = 0
    held_out: bool = False
    simulated: bool = False


def of_features(
    model: Learner, rows: np.ndarray, features: Sequence[str | int], at: np.ndarray | None
) -> Plane:
    """Two features (or a model's only one), with the others integrated out or fixed `at` (d,)."""
    names, width = model.encoding.shown_names, model.encoding.width
    chosen = [] if isinstance(features, str) else [*map(Schema(width, names).position, features)]
    if not len(chosen) == len(set(chosen)) == min(2, width):
        raise InputError(f"features must be two different columns, not {features!r}.")
    basis, points = np.zeros((2, width)), np.zeros((len(rows), 2))
    basis[range(len(chosen)), chosen], points[:, : len(chosen)] = 1, rows[:, chosen]
    base = np.where(basis.any(axis=0), 0.0, np.nan if at is None else at)
    if width <= 2:
        title = "The whole boundary"
    elif at is None:
        title = f"2 of {width:,} features: the boundary if the others are unknown"
    else:
        title = f"A slice: the boundary in 2 of {width:,} features, with the others fixed"
    axis_names = names[chosen[0]], names[chosen[1]] if width > 1 else ""
    return Plane(np.zeros(width), basis.T, base, basis, points, axis_names, title)


def of_discriminants(model: Learner, rows: np.ndarray) -> Plane:
    """Fisher's first two coordinates; where there are fewer, principal components of the rest."""
    scaled, width = model.scaled, model.moments.width
    if np.isnan(rows).any():
        rows = model.filled(rows)
    scalings, shares = _discriminants(model)
    names = [f"Discriminant {at} ({share:.1%})" for at, share in enumerate(shares, 1)]
    centred = rows - scaled.overall_mean
    if wanted := 2 - len(names):
        scalings = np.column_stack([scalings, _components(model, centred, scalings, wanted)])
        components = ["Principal component 1", "Principal component 2"]
        names += ["Widest other direction"] if names else components
    points = centred @ scalings
    # Of all slices, the one nearest to the rows. The correction matters if they are too few.
    basis = np.linalg.lstsq(points, centred)[0]
    basis += (np.eye(2) - basis @ scalings) @ np.linalg.pinv(scalings)
    if model.family.pooled and len(model.labels) <= 3:
        title = f"The discriminant plane of {width:,} features, which holds the whole boundary"
    else:
        title = f"A slice through {width:,} features; rows off it may be decided otherwise"
    origin = scaled.overall_mean
    return Plane(origin, scalings, origin, basis, points, (names[0], names[1]), title, 2 - wanted)


def _discriminants(model: Learner) -> tuple[np.ndarray, np.ndarray]:
    """(d, at most 2), and each one's share of the variance between the classes."""
    if not isinstance(model, Model) or not model.scaled.width:
        return np.empty((model.moments.width, 0)), np.empty(0)
    count = min(2, np.count_nonzero(model.priors) - 1, model.scaled.width)
    return model.projection.scalings[:, :count], model.projection.ratios[:count]


def _components(model: Learner, rows: np.ndarray, known: np.ndarray, count: int) -> np.ndarray:
    """(d, count), the widest directions in what the `known` coordinates leave unexplained."""
    from sklearn.utils.extmath import randomized_svd

    scaled = model.scaled
    explained = np.linalg.lstsq(rows @ known, rows)[0]
    rest = (rows - rows @ known @ explained)[:, scaled.live] / scaled.scale
    directions = np.zeros((count, scaled.width))
    if scaled.width:
        found = randomized_svd(rest, count, random_state=0)[2]
        directions[: len(found)] = found
    scalings = _unscaled(model, directions)
    return scalings - known @ (explained @ scalings)


def _unscaled(model: Learner, directions: np.ndarray) -> np.ndarray:
    scalings = np.zeros((model.moments.width, len(directions)))
    scalings[model.scaled.live] = (directions / model.scaled.scale).T
    return scalings
