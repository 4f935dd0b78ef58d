"""`quadric show`."""

from dataclasses import asdict
from typing import Any

import click

from quadric.cli import options
from quadric.cli.output import note, present, save
from quadric.errors import InputError


@click.command()
@options.model_file
@click.option("--boundary", nargs=2, metavar="A B", help="Print two classes' boundary in full.")
@options.as_json
@options.deciding
@options.alpha
@options.output("Save the model with these changes. It may be MODEL itself.")
def show(
    path: str, boundary: tuple[str, str] | None, as_json: bool, output: str | None, **changes: Any
) -> None:
    """Describe a saved model or estimate, or change how it decides."""
    from quadric.cli import description, models
    from quadric.cli.decisions import applicable, decided
    from quadric.data.labels import Spellings
    from quadric.learner import Learner
    from quadric.storage import records

    models.check_output(output, ())
    with models.turn_at(output):
        value = records.load(path)
        if not isinstance(value, Learner):
            if any(each is not None for each in (boundary, output, *changes.values())):
                raise InputError(f"{path} holds an estimate, for which show takes only --json.")
            _show_estimate(value, path, as_json)
            return
        applicable(value, boundary=boundary)
        model, spellings = decided(value.settled(), **changes), Spellings(value.labels)
        pair = boundary and (spellings.require(boundary[0]), spellings.require(boundary[1]))
        result = description.describe(model, pair)
        if output is not None:
            save(model, output)
    note(*model.notes)
    present(result, as_json, description.lines)


def _show_estimate(value: Any, path: str, as_json: bool) -> None:
    from quadric.cli import posteriors
    from quadric.inference import GammaPrecision, NormalMean, WishartPrecision

    if isinstance(value, GammaPrecision | NormalMean | WishartPrecision):
        estimates = posteriors.lines(posteriors.describe({None: value})) if value.proper else []
        parameters = {"prior": type(value).__name__, **asdict(value)}
        present(parameters, as_json, lambda _: [repr(value), *estimates])
    else:
        result = posteriors.describe(posteriors.by_group(value, path), whole=as_json)
        present(result, as_json, posteriors.lines)
