"""`quadric summary`."""

import click

from quadric.cli import options
from quadric.cli.output import present


@click.command()
@options.model_file
@options.as_json
def summary(path: str, as_json: bool) -> None:
    """Print the tables and tests of a discriminant analysis.

    Gives each variable's means and F, Wilks' lambda, Pillai's trace, Box's M, the discriminants'
    coefficients, and the distances between the classes. It needs no rows.
    """
    from quadric.analysis.summary import Summary
    from quadric.cli import models

    refusal = f"{path} is a detector, which has no classes to compare.\nUse show."
    found = Summary(models.load_model(path).as_classifier(refusal))
    present(found.as_dict(), as_json, lambda _: str(found).splitlines())
