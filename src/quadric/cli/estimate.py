"""`quadric estimate`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from quadric.cli import options
from quadric.cli.output import counted, note, present
from quadric.errors import InputError

if TYPE_CHECKING:
    from quadric.moments import Moments
    from quadric.tables.table import Table


@click.command()
@options.data
@click.option("--by", metavar="COL", help="Estimate for each value of this column.")
@click.option(
    "--level",
    metavar="P",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.95,
    help="The probability inside each interval.  [default: 0.95]",
)
@click.option("--prior", metavar="FILE", help="Go on from a saved posterior.")
@options.output("Save the posterior. It may be the file of --prior.")
@options.as_json
@options.weight
@options.reading
def estimate(
    data: tuple[str, ...],
    by: str | None,
    level: float,
    prior: str | None,
    output: str | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Estimate means, standard deviations and correlations.

    Each comes with a posterior interval. Without --prior, these are the classical ones.
    """
    from quadric.cli import models, posteriors
    from quadric.cli.data import open_data
    from quadric.inference import NormalWishart
    from quadric.storage import records

    models.check_output(output, data)
    with models.turn_at(output):
        groups = {} if prior is None else posteriors.by_group(records.load(prior), prior)
        known = next(iter(groups.values()), None)
        start = groups.pop(None, None)
        if groups and by is None:
            raise InputError(f"{prior} holds an estimate for each group.\nGive --by, as before.")
        columns = (None, None) if known is None else (known.names, len(known.mean))
        with open_data(data, by, reading, *columns) as rows:
            seen, notes = _moments(rows)
        start = start or NormalWishart.reference(rows.names)
        for label, moments in seen.items():
            group = None if by is None else label
            groups[group] = groups.get(group, start).update(moments)
        result = posteriors.describe(groups, level)
        if output is not None:
            records.save(groups.get(None, groups), output)
    note(*rows.notes, *notes)
    present(result, as_json, posteriors.lines)


def _moments(rows: Table) -> tuple[dict[Any, Moments], list[str]]:
    """Each group's moments, by EM if there are gaps, and notes."""
    import numpy as np

    from quadric.data.batch import Batch
    from quadric.data.labels import check_target
    from quadric.data.source import Mapped
    from quadric.estimation.regularised import regularised
    from quadric.estimation.scaled import ScaledMoments
    from quadric.fitting import em
    from quadric.moments import Moments
    from quadric.moments.statistics import Needs, Statistics

    def informative(batch: Batch) -> Batch:
        # EM would count a row of nothing but gaps, and so narrow the intervals.
        if not np.isnan(batch.rows.array[:, 0]).any():
            return batch
        return batch.without(np.isnan(batch.rows.array).all(axis=1))

    source = Mapped(rows, informative)
    first = source.fold(lambda batch: Statistics.of(batch, Needs()))
    statistics, notes = em.complete(
        first, source, lambda each: regularised(ScaledMoments(each), 0, 0, "ml").gaussians, 1e-7
    )
    moments = statistics.moments
    check_target(moments.labels, round(moments.rows.sum()))
    if incomplete := moments.incomplete.sum():
        notes.append(
            f"EM completed {counted(incomplete, 'row')} with gaps. The intervals treat the "
            "expected values as observed, so they are too narrow where many are missing."
        )
    each = np.arange(len(moments.labels))
    return {
        label: Moments.from_classwise(moments.only(each == at), rows.names)
        for at, label in enumerate(moments.labels)
    }, notes
