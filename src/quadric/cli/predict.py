"""`quadric predict`."""

import sys
from contextlib import nullcontext
from typing import Any

import click

from quadric.cli import options
from quadric.cli.output import note


@click.command()
@options.model_file
@options.data
@options.output("Write the CSV here, not to standard output.")
@click.option(
    "--typicality",
    is_flag=True,
    help="Add a p-value that is small for a row that fits none of the classes.",
)
@options.deciding
@options.alpha
@options.reading
def predict(
    path: str, data: tuple[str, ...], output: str | None, typicality: bool, **reading: Any
) -> None:
    """Write each row's class and probabilities as CSV.

    Columns are matched by name, and missing values are integrated out. A detector writes "typical"
    or "atypical", the p-value, and the feature most to blame.
    """
    from quadric.atomic import replacing
    from quadric.cli import models
    from quadric.cli.answers import write_answers
    from quadric.cli.data import open_data
    from quadric.cli.decisions import decided

    output = None if output == "-" else output
    models.check_output(output, (*data, path))
    changes = {name: reading.pop(name) for name in ("priors", "costs", "reject", "alpha")}
    model = decided(models.load_model(path).settled(), **changes)
    progress = output is not None or not sys.stdout.isatty()
    with (
        open_data(data, None, reading, model.schema.names, model.moments.width, progress) as rows,
        nullcontext(sys.stdout.buffer) if output is None else replacing(output) as file,
    ):
        write_answers(file, model, rows.batches(), typicality)
    note(*rows.notes)
