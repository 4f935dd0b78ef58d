"""`quadric update`."""

from typing import Any

import click

from quadric.cli import options
from quadric.cli.output import note, present, save
from quadric.errors import listed

_MOST_LONE_CLASSES = 5000  # in one batch; fewer may yet repeat in the batches that follow


@click.command()
@options.model_file
@options.data
@options.known_target
@options.output("Save here, and leave MODEL as it is.")
@options.as_json
@options.weight
@options.group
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
    from quadric.data.labels import check_target, locate
    from quadric.data.source import Mapped

    def vetted(batch: Batch) -> Batch:
        if len(new := batch.labels[locate(batch.labels, earlier.labels) < 0]) > _MOST_LONE_CLASSES:
            check_target(new, batch.rows.length)
        return batch

    output = path if output is None else output
    models.check_output(output, data)
    changes = {name: reading.pop(name) for name in ("priors", "costs", "reject")}
    with models.turn_at(output):
        earlier = models.load_model(path)
        applicable(earlier, **changes)
        with open_labelled(earlier, data, target, reading, strict=True) as rows:
            model = earlier.learn(Mapped(rows, vetted), target, rows.group)
        new = locate(model.labels, earlier.labels) < 0
        if model.fading == 1:
            check_target(model.labels[new], round(model.moments.rows[new].sum()))
        model = decided(model, **changes)
        result = description.describe(model)
        save(model, output)
    note(*rows.notes, *model.notes)
    if new.any():
        note(f"New classes: {listed(model.labels[new])}.")
    present(result, as_json, description.lines)
