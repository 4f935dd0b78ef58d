"""Users' files as the core's batches, lined up with a model's columns and labels."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from quadric.cli import threads
from quadric.cli.decisions import applicable
from quadric.cli.progress import Bar
from quadric.data.labels import Spellings
from quadric.data.rows import Names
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
    compiled.worth_loading = math.inf
    options = {**reading, "features": reading["features"] or None}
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
def open_labelled(
    model: Learner,
    paths: Sequence[str],
    target: str | None,
    reading: dict[str, Any],
    strict: bool = False,
) -> Iterator[Table]:
    """Open rows with their classes (a detector has none). `strict` is `Spellings.read`'s."""
    applicable(model, target=target)
    target = target or model.schema.target
    if target is None and model.labelled:
        raise InputError("The model does not know which column holds the classes.\nGive --target.")
    with open_data(paths, target, reading, model.schema.names, model.schema.width) as data:
        spellings = Spellings(model.labels)
        data.relabel = lambda texts: spellings.read(texts, strict)
        yield data
