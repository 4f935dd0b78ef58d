"""`quadric fit`."""

from typing import Any

import click

from quadric.cli import options
from quadric.cli.output import note, present, save
from quadric.errors import InputError


def _shrinkage(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    return text if text in (None, "auto") else click.FloatRange(0, 1)(text, option, context)


def _select(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None or text == "auto":
        return text
    if not (text.isdecimal() and int(text)):
        raise click.BadParameter("it is a number of columns, or auto.")
    return int(text)


@click.command()
@options.data
@click.option("-t", "--target", metavar="COL", help="The column of classes. A detector has none.")
@click.option(
    "-m",
    "--model",
    "name",
    type=click.Choice(options.MODELS),
    default="auto",
    help="The kind of model. The default, auto, tunes itself.",
)
@options.output("Save the model.")
@click.option(
    "--held-out",
    metavar="FILE",
    type=options.FILE,
    help="Write each row's prediction by the model that did not see it.",
)
@click.option(
    "--select",
    metavar="N|auto",
    callback=_select,
    help="Use only the N columns that separate the classes best together, or the significant ones.",
)
@options.as_json
@options.weight
@options.group
@options.categories
@options.reading
@options.deciding
@click.option(
    "--pooling",
    metavar="SHARE",
    type=click.FloatRange(0, 1),
    help="quadratic: move each class's covariance towards the pooled one.",
)
@click.option(
    "--shrinkage",
    metavar="SHARE|auto",
    callback=_shrinkage,
    help="quadratic, linear: move the correlations towards 0.",
)
@click.option(
    "--divisor",
    type=click.Choice(["ml", "unbiased"]),
    help="quadratic, linear: divide by the rows (the default) or the degrees of freedom.",
)
@click.option(
    "--prior",
    metavar="FILE|reference",
    type=options.FILE,
    help="bayes: each class's prior, from estimate -o.  [default: the other classes]",
)
@options.alpha
@click.option(
    "--robust/--no-robust",
    default=None,
    help="Set aside rows that stand clearly apart from their class.  "
    "[default: only for a detector]",
)
@click.option(
    "--forgetting",
    metavar="FACTOR",
    type=click.FloatRange(0, 1, min_open=True),
    help="Each row multiplies the weights of all earlier ones by this.",
)
def fit(
    data: tuple[str, ...],
    target: str | None,
    name: str,
    output: str | None,
    held_out: str | None,
    select: int | str | None,
    as_json: bool,
    priors: str | None,
    costs: str | None,
    prior: str | None,
    **reading: Any,
) -> None:
    """Fit a classifier to tables, and say how good it is.

    DATA is CSV, TSV, Parquet, Feather or Excel files, or - for standard input.
    """
    from quadric.cli import description, fitting, models
    from quadric.cli.data import open_data
    from quadric.cli.decisions import applicable, blank
    from quadric.cli.held_out import check_held_out
    from quadric.storage import records

    model = blank(name)
    if model.labelled and target is None:
        raise click.UsageError("Give the column of classes with --target, or use --model detector.")
    applicable(model, target=target, priors=priors, costs=costs)
    parameters = ("pooling", "shrinkage", "divisor", "alpha", "reject", "forgetting", "robust")
    chosen = applicable(model, prior=prior, **{each: reading.pop(each) for each in parameters})
    if select is not None and not (model.labelled and prior in (None, "reference")):
        raise InputError(
            "--select needs a classifier, and one whose prior does not fix its columns."
        )
    inputs, names = data, None
    if prior is not None and prior != "reference":
        chosen["prior"] = models.as_posterior(records.load(prior), prior)
        inputs, names = (*data, prior), chosen["prior"].names
    models.check_output(output, inputs)
    check_held_out(held_out, model, (*inputs, *filter(None, [output])))

    wishes = fitting.Wishes(priors, costs, select, held_out)
    with open_data(data, target, reading, names) as rows:
        model, result = fitting.fitted(model.with_parameters(**chosen), rows, wishes)
        outlying = model.notes_on_outliers(rows, rows.row_names)
    if output is not None:
        with models.turn_at(output):
            save(model, output)
    note(*rows.notes, *model.notes, *outlying)
    present(result, as_json, description.lines)
