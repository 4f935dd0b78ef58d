"""`quadric update`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import click

from quadric.cli import options
from quadric.cli.output import note, present
from quadric.errors import listed

_MOST_LONE_CLASSES = 5000  # in one batch; fewer may yet repeat in the batches that follow


@click.command()
@options.model_file
@options.data
@options.known_target
@options.output("Save here, and leave MODEL as it is.")
@options.as_json
@options.weight
@options.reading
@options.deciding
def update(
    path: str,
    data: tuple[str, ...],
    target: str | None,
    output: str | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Add rows to a saved model.

    They may be few, of one class, or of new classes. Rows with gaps take one step of EM.
    """
    from quadric.cli import description, models
    from quadric.cli.data import open_labelled
    from quadric.cli.decisions import applicable, decided
    from quadric.data.batch import Batch
    from quadric.data.labels import locate
    from quadric.moments.statistics import check_target
    from quadric.storage import records

    def vetted(function: Callable[[Batch], Any], batch: Batch) -> Any:
        if len(new := batch.labels[locate(batch.labels, earlier.labels) < 0]) > _MOST_LONE_CLASSES:
            check_target(new, batch.rows.length)
        return function(batch)

    output = path if output is None else output
    models.check_output(output, data)
    changes = {name: reading.pop(name) for name in ("priors", "costs", "reject")}
    with models.turn_at(output):
        earlier = models.load_classifier(path)
        applicable(earlier.settings.kind, **changes)
        with open_labelled(earlier, data, target, reading, strict=True) as rows:
            model = earlier.learn(lambda function: rows.fold(lambda each: vetted(function, each)))
        new = locate(model.labels, earlier.labels) < 0
        if model.settings.fading == 1:
            check_target(model.labels[new], round(model.moments.rows[new].sum()))
        settings = decided(model, **changes)
        model = models.ready(replace(model, settings=settings, target=model.target or target))
        result = description.describe(model)
        records.save(model, output)
    note(*rows.notes, *model.notes)
    if new.any():
        note(f"New classes: {listed(model.labels[new])}.")
    present(result, as_json, description.lines)
