"""`quadric estimate`."""

from typing import Any

import click

from quadric.cli import options
from quadric.cli.output import note, present, save
from quadric.errors import InputError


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
@click.option(
    "--prior",
    metavar="FILE",
    type=options.FILE,
    help="Go on from a saved prior or posterior, of any kind.",
)
@click.option("--known-mean", metavar="M,...", help="The means are known: estimate the spread.")
@click.option(
    "--known-variance", metavar="V,...", help="The variances are known: estimate the means."
)
@click.option(
    "--prior-count",
    metavar="N",
    type=click.FloatRange(0, min_open=True),
    help="Start from a prior that is worth so many earlier rows.",
)
@click.option("--prior-mean", metavar="M,...", help="The means of those rows.")
@click.option("--prior-sd", metavar="S,...", help="The standard deviations of those rows.")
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

    Each comes with a posterior interval. Without a prior, these are the classical ones. A list of
    numbers has one for all columns, one for each in order, or COLUMN=NUMBER for each.
    """
    from quadric.analysis import estimates
    from quadric.cli import models, posteriors, priors
    from quadric.cli.data import open_data
    from quadric.storage import records

    typed = priors.Typed(*map(reading.pop, priors.Typed._fields))
    typed.check(prior)
    models.check_output(output, data)
    with models.turn_at(output):
        groups = {} if prior is None else posteriors.by_group(records.load(prior), prior)
        known = next(iter(groups.values()), None)
        start = groups.pop(None, None)
        if groups and by is None:
            raise InputError(f"{prior} holds an estimate for each group.\nGive --by, as before.")
        columns = (None, None) if known is None else (known.names, posteriors.width(known))
        with open_data(data, by, reading, *columns) as rows:
            other = start or (priors.reference_like(known) if known else typed.belief(rows.names))
            found, notes = estimates.posteriors(rows, lambda label: groups.get(label, other))
        groups |= {None if by is None else label: each for label, each in found.items()}
        result = posteriors.describe(groups, level, whole=as_json)
        if output is not None:
            save(groups.get(None, groups), output)
    note(*rows.notes, *notes)
    present(result, as_json, posteriors.lines)
