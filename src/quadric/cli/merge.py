"""`quadric merge`."""

import click

from quadric.cli import options
from quadric.cli.output import note, present, save
from quadric.errors import InputError


@click.command()
@options.files("paths", "MODEL...")
@options.output("Save the merged model. It may be one of the models.", required=True)
@options.as_json
@options.deciding
def merge(paths: tuple[str, ...], output: str, as_json: bool, **changes: object) -> None:
    """Combine models of one kind into the model of all their rows.

    Columns are matched by name. The settings are the first model's.
    """
    from quadric.cli import description, models
    from quadric.cli.decisions import decided

    models.check_output(output, ())
    with models.turn_at(output):
        model = models.load_model(paths[0])
        for path in paths[1:]:
            other = models.load_model(path)
            try:
                model = model.merge(other.spelled_like(model))
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
        model = decided(model, **changes)
        result = description.describe(model)
        save(model, output)
    note(*model.notes)
    present(result, as_json, description.lines)
