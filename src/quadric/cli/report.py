"""`quadric report`."""

import os
from typing import Any

import click

from quadric.cli import options
from quadric.cli.output import note


@click.command()
@options.model_file
@options.data
@options.output("The HTML page to write.", required=True)
@click.option("--title", metavar="TEXT", help="The page's title.  [default: the files' names]")
@options.known_target
@options.weight
@options.group
@options.deciding
@options.alpha
@options.reading
def report(
    path: str,
    data: tuple[str, ...],
    output: str,
    title: str | None,
    target: str | None,
    **reading: Any,
) -> None:
    """Write one HTML page about a model and some rows.

    The page has figures, plots and the least typical rows, and needs no network.
    """
    from quadric.atomic import replacing
    from quadric.cli import models
    from quadric.cli.data import open_labelled
    from quadric.cli.decisions import decided
    from quadric.text import printable

    models.check_output(output, (*data, path))
    changes = {name: reading.pop(name) for name in ("priors", "costs", "reject", "alpha")}
    model = decided(models.load_model(path).settled(), **changes)
    names = ("standard input" if each == "-" else os.path.basename(each) for each in data)
    title = title or f"{os.path.basename(path)} on {', '.join(names)}"
    with open_labelled(model, data, target, reading) as rows:
        from quadric.report.page import render

        page = render(model, rows.batches, printable(title))
    with replacing(output) as file:
        file.write(page.encode())
    note(*rows.notes)
