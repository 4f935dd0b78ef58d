"""`quadric evaluate`."""

from collections.abc import Iterator
from typing import Any

import click

from quadric.cli import options
from quadric.cli.output import Result, note, present, table
from quadric.layout import amount, counted, shown


@click.command()
@options.model_file
@options.data
@options.known_target
@options.as_json
@options.weight
@options.group
@options.deciding
@options.reading
def evaluate(
    path: str, data: tuple[str, ...], target: str | None, as_json: bool, **reading: Any
) -> None:
    """Measure a model on rows whose classes are known.

    Gives the error with its interval, log-loss, confusion, calibration and ROC area. If the rows
    are those that the model was fitted on, each is held out.
    """
    from quadric.analysis.held_out import flattery
    from quadric.cli import models
    from quadric.cli.data import open_labelled
    from quadric.cli.decisions import decided

    changes = {name: reading.pop(name) for name in ("priors", "costs", "reject")}
    refusal = f"{path} is a detector, which has no classes to get right.\nUse predict."
    model = decided(models.load_model(path).settled(), **changes).as_classifier(refusal)
    with open_labelled(model, data, target, reading) as rows:
        from quadric.report import evaluation

        figures = evaluation.evaluate(model, rows.batches())
    note(*rows.notes, *figures.notes, *flattery(model) * figures.held_out)
    present(figures.as_dict(), as_json, _lines)


def _lines(result: Result) -> Iterator[str]:
    yield from _headline(result)
    yield from _measures(result)
    yield from _confusion(result)
    yield from _areas(result["roc"])
    yield from _calibration(result["calibration"])


def _headline(result: Result) -> Iterator[str]:
    (low, high), rows = result["error_interval"], counted(result["rows"], "row")
    forced = "" if result["undecided"] is None else ", if every row is decided"
    yield f"Error {result['error']:.2%} (95% interval {low:.2%} to {high:.2%}) on {rows}{forced}."
    if result["held_out"]:
        some = result["sampled_rows"]
        subject = f"each of a sample of {some:,}" if some else "each"
        yield f"These are the training rows, so {subject} is scored by a model that did not see it."
    else:
        yield "They are scored as new rows. Any that the model was fitted on flatter it."


def _measures(result: Result) -> list[str]:
    figures = [
        ("balanced error", result["balanced_error"], ".2%"),
        ("log-loss", result["log_loss"], ".4g"),
        ("calibration error", result["calibration"]["error"], ".2%"),
        ("ROC area", result["roc_area"], ".4f"),
        ("mean cost", result["mean_cost"], ".4g"),
        ("undecided", result["undecided"], ".2%"),
        ("error if decided", result["decided_error"], ".2%"),
    ]
    known = [[name, f"{value:{form}}"] for name, value, form in figures if value is not None]
    return table(["measure", "value"], known)


def _confusion(result: Result) -> Iterator[str]:
    from quadric.cli.description import confusion
    from quadric.data.labels import shown_order

    true, predicted, counts = map(result["confusion"].get, ("true", "predicted", "counts"))
    order = shown_order(true[: len(true) - bool(result["unseen"])])
    down, across = ([*order, *range(len(order), len(each))] for each in (true, predicted))
    return confusion(
        "true \\ predicted",
        [true[i] for i in down],
        [predicted[j] for j in across],
        [[counts[i][j] for j in across] for i in down],
    )


def _areas(curves: list[Result]) -> list[str]:
    from quadric.data.labels import shown_order

    if len(curves) < 2:
        return []
    curves = [curves[at] for at in shown_order([curve["label"] for curve in curves])]
    areas = [[str(curve["label"]), f"{curve['area']:.4f}"] for curve in curves]
    return table(["class", "ROC area"], areas)


def _calibration(calibration: Result) -> list[str]:
    subject = "the likeliest class" if calibration["label"] is None else calibration["label"]
    bins = zip(*(calibration[name] for name in ("stated", "observed", "weight")), strict=True)
    return table(
        [f"probability of {subject}", "came true", "rows"],
        [[shown(stated, 3), shown(observed, 3), amount(rows)] for stated, observed, rows in bins],
    )
