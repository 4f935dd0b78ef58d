"""`quadric predict`."""

import sys
from typing import Any

import click

from quadric.cli import options
from quadric.cli.output import note


@click.command()
@options.model_file
@options.data
@options.output("Write here, in the format that the ending gives: .csv, .parquet and so on.")
@options.columns("--keep", "Copy these columns, such as an ID, to the output.")
@click.option(
    "--typicality",
    is_flag=True,
    help="Add p-values: the largest of all the classes', and the predicted class's own.",
)
@click.option(
    "--explain",
    is_flag=True,
    help="Add the runner-up class, and the three columns that count most between the two.",
)
@options.deciding
@options.alpha
@options.reading
def predict(
    path: str,
    data: tuple[str, ...],
    output: str | None,
    keep: list[str],
    typicality: bool,
    explain: bool,
    **reading: Any,
) -> None:
    """Write each row's class and probabilities.

    Columns are matched by name, and missing values are integrated out. A detector writes "typical"
    or "atypical", the p-value, the feature most to blame, the squared distance and its limit.
    """
    from quadric.cli import models
    from quadric.cli.answers import answers_of, write_answers
    from quadric.cli.data import open_for
    from quadric.cli.decisions import decided
    from quadric.tables.opening import files_of
    from quadric.tables.writing import check_ending

    output = None if output == "-" else output
    models.check_output(output, (*(file for each in data for file, _ in files_of(each)), path))
    check_ending(output or "")
    changes = {name: reading.pop(name) for name in ("priors", "costs", "reject", "alpha")}
    model = decided(models.load_model(path).settled(), **changes)
    refusal = "--explain is for classifiers.\nA detector writes the feature to blame."
    explained = model.as_classifier(refusal) if explain else None
    progress = output is not None or not sys.stdout.isatty()
    with open_for(model, data, None, reading, progress) as rows:
        answers = answers_of(model, rows.batches(), typicality, explained)
        write_answers(output, answers, rows, keep)
    note(*rows.notes)
