"""The rows to draw, and the discriminant plane in which training rows do not flatter the model."""

from dataclasses import replace

import numpy as np

from quadric.data.batch import Batch
from quadric.data.rows import as_rows
from quadric.estimation.copies import Observations, distinct
from quadric.families.folds import fold_count, folds_of_groups, folds_of_rows, has_groups
from quadric.learner import Learner
from quadric.model import Model
from quadric.report.plane import Plane, of_discriminants
from quadric.report.survey import Survey
from quadric.report.thinning import Drawn, Thinning

MOST_POINTS = 3000
"""More would hide each other."""

_AMPLE_ROWS = 50  # per feature: with so many, a row hardly moves the discriminants


def few(model: Learner, drawn: Drawn) -> Drawn:
    """As many of the rows as can be seen."""
    return _thinned(model, drawn.values, drawn.codes, drawn.weights)._replace(total=drawn.total)


def discriminant_view(model: Learner, rows: Survey) -> tuple[Plane, Drawn]:
    """The discriminant plane, and the rows in it. Training rows are placed as if they were new."""
    if isinstance(model, Model) and rows.training and model.scaled.width:
        sample = distinct(rows.training.batch.among(model.labels))[0]
        if (fold := _folds(model, sample)).any():
            return _held_out_view(model, sample, fold, rows.drawn.total)
    drawn = few(model, rows.drawn)
    return of_discriminants(model, model.encoding.block(drawn.values)), drawn


def _folds(model: Model, sample: Batch) -> np.ndarray:
    """Each row's fold; all the same if holding rows out would change nothing."""
    if has_groups(sample):
        return folds_of_groups(sample, fold_count(model.scaled))
    units = Observations.of(sample, 1 / model.scaled.weight_scale).units
    ample = np.sum(model.moments.count / units) >= _AMPLE_ROWS * model.scaled.width
    return folds_of_rows(model, sample, 1 if ample else fold_count(model.scaled))


def _held_out_view(
    model: Model, sample: Batch, fold: np.ndarray, total: int
) -> tuple[Plane, Drawn]:
    features = model.filled(model.encoding.block(sample.rows.array))
    drawn = _thinned(model, sample.rows.array, sample.codes, sample.row_weights())
    plane = of_discriminants(model, features[drawn.positions])
    points, axes = plane.points.copy(), plane.scalings[:, : plane.discriminants]
    for each in np.unique(fold[drawn.positions]):
        rest = replace(sample, rows=as_rows(features)).without(fold == each)
        held = fold[drawn.positions] == each
        centred = features[drawn.positions[held]] - plane.origin
        points[held, : plane.discriminants] = centred @ _refitted_axes(model, rest, axes)
    return replace(plane, points=points, held_out=True), drawn._replace(total=total)


def _refitted_axes(model: Model, rest: Batch, axes: np.ndarray) -> np.ndarray:
    """The discriminants of the other rows, turned so that the classes lie as they do on `axes`."""
    refitted = Model(model.family).start(rest)
    scalings, centres = refitted.projection.scalings, refitted.scaled.centres
    centres = centres - centres.mean(axis=0)
    left, _, right = np.linalg.svd((centres @ scalings).T @ (centres @ axes), full_matrices=False)
    return scalings @ left @ right


def _thinned(model: Learner, rows: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> Drawn:
    thinning = Thinning(len(model.labels) + 1, MOST_POINTS)
    thinning.add(rows, codes, weights)
    drawn = thinning.drawn()
    assert drawn is not None
    return drawn
