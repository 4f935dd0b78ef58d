"""`quadric fit`."""

from dataclasses import replace
from typing import Any

import click

from quadric.cli import options
from quadric.cli.output import note, present

_MODELS = ("auto", "quadratic", "linear", "bayes", "naive", "nearest", "detector")


def _shrinkage(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    return text if text in (None, "auto") else click.FloatRange(0, 1)(text, option, context)


@click.command()
@options.data
@click.option("-t", "--target", metavar="COL", help="The column of classes. A detector has none.")
@click.option(
    "-m",
    "--model",
    "kind",
    type=click.Choice(_MODELS),
    default="auto",
    help="The kind of model. The default, auto, tunes itself.",
)
@options.output("Save the model.")
@options.as_json
@options.weight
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
    help="bayes: each class's prior, from estimate -o.  [default: the other classes]",
)
@options.alpha
@click.option(
    "--forgetting",
    metavar="FACTOR",
    type=click.FloatRange(0, 1, min_open=True),
    help="Each row multiplies the weights of all earlier ones by this.",
)
def fit(
    data: tuple[str, ...],
    target: str | None,
    kind: Any,
    output: str | None,
    as_json: bool,
    priors: str | None,
    costs: str | None,
    prior: str | None,
    **reading: Any,
) -> None:
    """Fit a classifier to tables, and say how good it is.

    DATA is CSV, TSV, Parquet or Excel files, or - for standard input.
    """
    from quadric.analysis.held_out import performance
    from quadric.cli import description, models
    from quadric.cli.data import open_data
    from quadric.cli.decisions import applicable, decided
    from quadric.families.settings import Settings
    from quadric.model import Classifier
    from quadric.storage import records

    labelled = kind != "detector"
    if labelled and target is None:
        raise click.UsageError("Give the column of classes with --target, or use --model detector.")
    applicable(kind, target=target, priors=priors, costs=costs, prior=prior)
    parameters = ("pooling", "shrinkage", "divisor", "alpha", "reject", "forgetting")
    chosen = applicable(kind, **{name: reading.pop(name) for name in parameters})
    settings, inputs, names = Settings(kind, prior=prior, **chosen), data, None
    if prior is not None and prior != "reference":
        belief = models.as_posterior(records.load(prior), prior)
        settings, inputs, names = replace(settings, prior=belief), (*data, prior), belief.names
    models.check_output(output, inputs)

    with open_data(data, target, reading, names) as rows:
        model = Classifier.fit(settings, rows.fold, rows.names, sampled=labelled)
    # Priors and costs name classes, which are known only now.
    settings = decided(model, priors=priors, costs=costs)
    model = models.ready(replace(model, settings=settings, target=target))
    result = description.describe(model)
    if labelled and (held_out := performance(model)):
        result["held_out"] = held_out._asdict()
    if output is not None:
        with models.turn_at(output):
            records.save(model, output)
    note(*rows.notes, *model.notes)
    present(result, as_json, description.lines)
