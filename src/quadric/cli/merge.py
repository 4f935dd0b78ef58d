"""`quadric merge`."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import click

from quadric.cli import options
from quadric.cli.output import note, present
from quadric.errors import InputError

if TYPE_CHECKING:
    from quadric.model import Classifier


@click.command()
@click.argument("paths", metavar="MODEL...", nargs=-1, required=True)
@options.output("Save the merged model. It may be one of the models.", required=True)
@options.as_json
@options.deciding
def merge(paths: tuple[str, ...], output: str, as_json: bool, **changes: object) -> None:
    """Combine models of one kind into the model of all their rows.

    Columns are matched by name. The settings are the first model's.
    """
    from quadric.cli import description, models
    from quadric.cli.decisions import decided
    from quadric.storage import records

    models.check_output(output, ())
    with models.turn_at(output):
        model = models.load_classifier(paths[0])
        for path in paths[1:]:
            other = models.load_classifier(path)
            try:
                model = model.merge(_spelled_like(model, other))
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
        model = models.ready(replace(model, settings=decided(model, **changes)))
        result = description.describe(model)
        records.save(model, output)
    note(*model.notes)
    present(result, as_json, description.lines)


def _spelled_like(model: Classifier, other: Classifier) -> Classifier:
    """`other` with labels of `model`'s type: the library's class 1 is the command's "1"."""
    import numpy as np

    from quadric.cli.labels import Spellings
    from quadric.data.labels import encode

    if isinstance(model.labels[0], str) == isinstance(other.labels[0], str):
        return other

    def respelled(labels: np.ndarray) -> np.ndarray:
        return Spellings(model.labels).read(np.array([*map(str, labels)], object), strict=True)

    labels, places = encode(respelled(other.labels))
    if len(labels) < len(other.labels):
        raise InputError("Two of its classes are the same number. Name this model first.")
    lessons = other.lessons and replace(other.lessons, labels=respelled(other.lessons.labels))
    return replace(other, moments=other.moments.placed(labels, places), lessons=lessons, blend=None)
