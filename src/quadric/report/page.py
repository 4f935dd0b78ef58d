"""One self-contained HTML page about a model and some rows."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import singledispatch
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from quadric import __version__
from quadric.analysis.held_out import flattery
from quadric.analysis.summary import Summary
from quadric.analysis.summary_tables import Table, tables
from quadric.data.batch import Batch
from quadric.errors import InputError
from quadric.learner import Learner
from quadric.model import Model
from quadric.report import canvas, plane
from quadric.report.curves import draw_calibration, draw_confusion, draw_roc
from quadric.report.effects import draw_effect, effect_of
from quadric.report.evaluation import Evaluation, Tally
from quadric.report.importance import MOST_TRIED, Importance, importances
from quadric.report.oddities import Oddities, draw_shapes, shapes
from quadric.report.regions import draw_regions
from quadric.report.survey import Survey, survey
from quadric.report.views import discriminant_view, few

_MOST_PAIRS = 6
_MOST_EFFECTS = 4
_MOST_INTEGRATED_OUT = 1024  # features, for the view of the best two
_WIDEST_EQUATION = 500


class Picture(NamedTuple):
    """A PNG as a data URL, and the words that stand for it."""

    source: str
    words: str


def render(model: Learner, batches: Callable[[], Iterable[Batch]], title: str) -> str:
    """The page. `batches()` gives the same rows each time; they are read twice, and never held."""
    jinja, _ = canvas.require("jinja2"), canvas.require("matplotlib")
    rows = survey(model, batches())
    drawn, training = rows.drawn, bool(rows.training)
    oddities = Oddities(model, training)
    content = _second_pass(model, rows, batches(), oddities)
    found = shapes(model, drawn, training)
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    environment = jinja.Environment(autoescape=True, undefined=jinja.StrictUndefined)
    environment.filters.update(shown=format, amount=_amount)
    return environment.from_string(template).render(
        content,
        title=title,
        version=__version__,
        model=model,
        detector=not model.labelled,
        kind=model.title,
        settings=_chosen(model),
        names=model.schema.shown_names,
        training=training,
        total=drawn.total,
        views=_views(model, rows, content["features"]),
        most_tried=MOST_TRIED,
        oddities=oddities,
        shapes=found,
        shapes_picture=any(shape.exact for shape in found)
        and _picture(draw_shapes, found, model.labelled),
    )


@singledispatch
def _second_pass(
    model: Learner, rows: Survey, batches: Iterable[Batch], oddities: Oddities
) -> dict[str, Any]:
    """Show all the rows to `oddities`, and return what else this kind of model has to tell."""
    for batch in batches:
        oddities.add(batch)
    return {"features": [], "blend": []}


@_second_pass.register
def _with_evaluation(
    model: Model, rows: Survey, batches: Iterable[Batch], oddities: Oddities
) -> dict[str, Any]:
    tally, training = Tally(model), bool(rows.training)
    for batch in batches:
        oddities.add(batch)
        (tally.note_labels if training else tally.score)(batch)
    evaluation = tally.held_out(rows.training) if training else tally.evaluation()
    drawers = [draw_confusion, *[draw_roc] * bool(evaluation.roc), draw_calibration]
    features = importances(model, rows.drawn)
    return {
        "evaluation": evaluation,
        "curves": [_picture(each, evaluation) for each in drawers],
        "boundaries": _boundaries(model, evaluation),
        "features": features,
        "effects": _effects(model, rows.drawn.values, features),
        "blend": model.description,
        "flattery": flattery(model) * training,
        "statistics": _statistics(model),
    }


def _effects(model: Model, rows: np.ndarray, features: list[Importance]) -> list[Picture]:
    """Of the features that matter most. Of thousands, none matters much alone."""
    if model.moments.width > _MOST_INTEGRATED_OUT:
        return []
    pictures = []
    for feature in features[:_MOST_EFFECTS]:
        with suppress(InputError):  # these rows may have no value in it
            pictures.append(_picture(draw_effect, model, effect_of(model, rows, feature.column)))
    return pictures


def _picture(draw: Callable[..., Any], *arguments: Any) -> Picture:
    figure = canvas.require("matplotlib.figure").Figure((6.2, 4.6), layout="constrained")
    ax, png = draw(canvas.axes(figure.subplots()), *arguments), io.BytesIO()
    figure.savefig(png, format="png", dpi=140, metadata={"Software": None})
    source = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
    return Picture(source, ax.get_title().replace("\n", ". "))


def _views(model: Learner, rows: Survey, features: list[Importance]) -> list[Picture]:
    width, drawn = model.moments.width, few(model, rows.drawn)
    numbers = [each.column for each in features if each.column not in model.schema.categories]
    views = [discriminant_view(model, rows)] if width > 2 else []
    if width <= 2 or (len(numbers) >= 2 and width <= _MOST_INTEGRATED_OUT):
        best = range(width) if width <= 2 else [model.schema.shown_names[at] for at in numbers[:2]]
        points = model.encoding.block(drawn.values)
        views.append((plane.of_features(model, points, best, None), drawn))
    pictures = []
    for view in views:
        with suppress(InputError):  # the two features may never be observed together
            pictures.append(_picture(draw_regions, model, *view))
    return pictures


def _boundaries(model: Model, evaluation: Evaluation) -> list[str]:
    """The equations between the most confused pairs of classes, or why there are none."""
    if model.moments.width > _WIDEST_EQUATION:
        return ["There are too many features to write the equations out."]
    mistakes = evaluation.confusion.mistakes
    first, second = np.triu_indices(len(mistakes), 1)
    order = np.argsort(-(mistakes + mistakes.T)[first, second], kind="stable")[:_MOST_PAIRS]
    lines = []
    for pair in order:
        try:
            lines.append(str(model.boundary(*model.labels[[first[pair], second[pair]]])))
        except InputError as error:
            lines.append(str(error))
    return list(dict.fromkeys(lines))


def _statistics(model: Model) -> tuple[list[Table], list[str]]:
    """The summary's tables and notes."""
    try:
        summary = Summary(model)
    except InputError as error:
        return [], [str(error)]
    return tables(summary), summary.notes


def _chosen(model: Learner) -> dict[str, str]:
    """The parameters that are not at their defaults."""
    defaults = type(model)(type(model.family)()).parameters
    values = {name: str(value) for name, value in model.parameters.items()}
    return {
        name: value if len(value) <= 200 else value[:200] + "…"
        for name, value in values.items()
        if value != str(defaults[name])
    }


def _amount(weight: float) -> str:
    return f"{weight:,.0f}" if weight >= 100 else f"{weight:.3g}"
