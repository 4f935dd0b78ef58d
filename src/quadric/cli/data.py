"""Users' files as the core's batches, lined up with a model's columns and labels."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from quadric.cli import threads
from quadric.cli.decisions import applicable
from quadric.cli.progress import Bar
from quadric.data.labels import Spellings
from quadric.data.rows import Names, Rows
from quadric.errors import InputError, listed
from quadric.learner import Learner
from quadric.passes import compiled
from quadric.tables.table import Table, open_table


@contextmanager
def open_data(
    paths: Sequence[str],
    target: str | None,
    reading: dict[str, Any],
    names: Names = None,
    width: int | None = None,
    progress: bool = True,
) -> Iterator[Table]:
    """Open files under the options `reading`, for something of these `names` or that `width`."""
    # Loading Numba takes longer than its kernels save on rows that must first be read.
    compiled.patience = math.inf
    options = {"numbers_only": True, **reading, "features": reading["features"] or None}
    if "group" in reading:
        options["find_group"] = reading["group"] is None
        options["group"] = None if reading["group"] == "none" else reading["group"]
    if names:
        if {*names} != {*(options["features"] or names)} - {*options["ignore"]}:
            raise InputError(
                f"The saved model fixes the features: {listed(names)}.\n"
                "Leave out --features and --ignore."
            )
        options |= {"features": names, "ignore": ()}
    with open_table(paths, target, **options) as table, closing(Bar(progress)) as bar:
        if width not in (None, len(table.names)):
            raise InputError(
                f"The model has {width:,} features without names, but the table has "
                f"{len(table.names):,}: {listed(table.names)}.\n"
                "Give --features in the model's order, or --ignore."
            )
        with threads.for_rows(len(table.names)):
            table.watch = bar.show
            yield table


@contextmanager
def open_for(
    model: Learner,
    paths: Sequence[str],
    target: str | None,
    reading: dict[str, Any],
    progress: bool = True,
    learning: bool = False,
) -> Iterator[Table]:
    """Open rows of a saved model's columns, to be scored unless the model is `learning` them."""
    schema = model.schema
    reading = reading | {"categories": set(schema.levels), "numbers_only": not schema.levels}
    with open_data(paths, target, reading, schema.names, schema.width, progress) as table:
        yield table
    if not learning:
        levels = {at: tuple(sorted(seen)) for at, seen in table.levels.items()}
        table.notes.extend(schema.notes_on(Rows((0, schema.width), levels=levels)))


@contextmanager
def open_labelled(
    model: Learner,
    paths: Sequence[str],
    target: str | None,
    reading: dict[str, Any],
    strict: bool = False,
) -> Iterator[Table]:
    """Open rows with their classes (a detector has none). `strict` is for rows to learn."""
    applicable(model, target=target)
    target = target or model.schema.target
    if target is None and model.labelled:
        raise InputError("The model does not know which column holds the classes.\nGive --target.")
    reading = {"group": None, **reading, "usual_group": model.schema.group}
    with open_for(model, paths, target, reading, learning=strict) as data:
        spellings = Spellings(model.labels)
        data.relabel = lambda texts: spellings.read(texts, strict)
        yield data
