"""Users' files as the core's batches, lined up with a model's columns and labels."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import reduce
from operator import add
from typing import Any

from quadric.cli import threads
from quadric.cli.decisions import applicable
from quadric.cli.labels import Spellings
from quadric.cli.progress import Bar
from quadric.data.batch import Batch
from quadric.data.rows import Names, Rows
from quadric.errors import InputError, listed
from quadric.model import Classifier
from quadric.passes import compiled
from quadric.tables.table import Table, open_table


class Data:
    """An open table.

    Attributes:
        names: The features.
        notes: What the reader has to say, complete after one pass.
        relabel: Turns a batch's distinct texts into labels.
    """

    def __init__(self, table: Table, bar: Bar) -> None:
        self._table, self._bar, self._passes = table, bar, 0
        self.names, self.notes = tuple(table.features), table.notes
        self.relabel: Callable[[Any], Any] = lambda texts: texts

    def batches(self) -> Iterator[Batch]:
        """One pass over the rows."""
        self._passes += 1
        for part in self._table.batches():
            rows = Rows(part.rows.shape, part.rows, names=self.names)
            if part.labels is None or part.codes is None:
                yield Batch.of(rows, None, part.weights)
            else:
                yield Batch.coded(rows, self.relabel(part.labels), part.codes, part.weights)
            self._bar.show(self._passes, self._table.progress)

    def fold(self, function: Callable[[Batch], Any]) -> Any:
        """The table as a source for the core: `function` of each batch, added up in order."""
        return reduce(add, map(function, self.batches()))


@contextmanager
def open_data(
    paths: Sequence[str],
    target: str | None,
    reading: dict[str, Any],
    names: Names = None,
    width: int | None = None,
    progress: bool = True,
) -> Iterator[Data]:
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
        if width not in (None, len(table.features)):
            raise InputError(
                f"The model has {width:,} features without names, but the table has "
                f"{len(table.features):,}: {listed(table.features)}.\n"
                "Give --features in the model's order, or --ignore."
            )
        with threads.for_rows(len(table.features)):
            yield Data(table, bar)


@contextmanager
def open_labelled(
    model: Classifier,
    paths: Sequence[str],
    target: str | None,
    reading: dict[str, Any],
    strict: bool = False,
) -> Iterator[Data]:
    """Open rows with their classes (a detector has none). `strict` is `Spellings.read`'s."""
    applicable(model.settings.kind, target=target)
    target = target or model.target
    if target is None and model.settings.kind != "detector":
        raise InputError("The model does not know which column holds the classes.\nGive --target.")
    with open_data(paths, target, reading, model.names, model.moments.width) as data:
        spellings = Spellings(model.labels)
        data.relabel = lambda texts: spellings.read(texts, strict)
        yield data
