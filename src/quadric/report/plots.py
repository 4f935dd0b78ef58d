"""Plots of fitted estimators. Given all of its training rows, a model has them held out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from quadric.analysis import given
from quadric.data.batch import Batch
from quadric.data.rows import Data
from quadric.errors import InputError
from quadric.learner import Learner
from quadric.report import canvas, plane
from quadric.report.curves import draw_calibration, draw_confusion, draw_roc
from quadric.report.evaluation import Evaluation, evaluate
from quadric.report.regions import draw_regions
from quadric.report.survey import survey
from quadric.report.views import discriminant_view, few

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from quadric.estimators.base import GaussianEstimator

_SIMULATED_ROWS = 300


def boundary(
    model: GaussianEstimator,
    X: Data = None,
    y: Data = None,
    *,
    features: Sequence[str | int] | None = None,
    at: Data = None,
    ax: Axes | None = None,
) -> Axes:
    """Rows (n, d) with labels (n,), each class's 95% ellipse, and the model's boundaries.

    Args:
        model: Any fitted classifier, or a detector, which needs no `y`. A model
            `from_parameters` needs no rows, and then draws some.
        features: Two columns, by name or position. The boundary is then the model's for rows that
            have only these. By default a model of more than two is drawn in the discriminant plane.
        at: With `features`, a row (d,) at which to fix the other features instead.
    """
    core = core_of(model)
    if simulated := X is None:
        refusal = "A fitted model's plot needs rows, X."
        if not core.given:
            raise InputError(refusal)
        X, y = given.draw(core.as_classifier(refusal), _SIMULATED_ROWS, rng=0)
    if y is None and core.labelled:
        raise InputError("A classifier's plot needs the labels, y.")
    if features is None and at is not None:
        raise InputError("at fixes the features that are not drawn, so it needs features.")
    batch = Batch.of(core.schema.rows(X), y if core.labelled else None)
    rows, width = survey(core, [batch], "draw"), core.moments.width
    if features is None and width > 2:
        view, drawn = discriminant_view(core, rows)
    else:
        fixed = None if at is None else core.encoding.rows(core.schema.rows(at)).on_host(0, 1)[0]
        drawn, chosen = few(core, rows.drawn), range(width) if features is None else features
        view = plane.of_features(core, core.encoding.block(drawn.values), chosen, fixed)
    return draw_regions(canvas.axes(ax), core, replace(view, simulated=simulated), drawn)


def roc(
    model: GaussianEstimator,
    X: Data,
    y: Data,
    sample_weight: Data = None,
    *,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """ROC curves on rows (n, d) with labels (n,). To compare models, give each a `label`."""
    evaluation = _evaluation(model, X, y, sample_weight)
    return draw_roc(canvas.axes(ax), evaluation, label)


def calibration(
    model: GaussianEstimator,
    X: Data,
    y: Data,
    sample_weight: Data = None,
    *,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Stated probabilities against how often they came true, on rows (n, d) with labels (n,)."""
    evaluation = _evaluation(model, X, y, sample_weight)
    return draw_calibration(canvas.axes(ax), evaluation, label)


def confusion(
    model: GaussianEstimator,
    X: Data,
    y: Data,
    sample_weight: Data = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """The confusion matrix on rows (n, d) with labels (n,)."""
    evaluation = _evaluation(model, X, y, sample_weight)
    return draw_confusion(canvas.axes(ax), evaluation)


def core_of(model: GaussianEstimator) -> Learner:
    """The fitted state behind an estimator."""
    if not hasattr(type(model), "model_"):
        raise InputError(f"model must be one of quadric's estimators, not {type(model).__name__}.")
    return model.model_


def _evaluation(model: GaussianEstimator, X: Data, y: Data, weights: Data) -> Evaluation:
    refusal = "A detector has no classes, so it cannot be evaluated against labels."
    core = core_of(model).as_classifier(refusal)
    return evaluate(core, [Batch.of(core.schema.rows(X), y, weights)])
