"""Which features a classifier leans on."""

from typing import NamedTuple

import numpy as np

from quadric.analysis.sums_of_squares import shares_between
from quadric.data.rows import as_rows
from quadric.model import Model
from quadric.report.evaluation import LEAST_PROBABILITY
from quadric.report.thinning import Drawn

MOST_TRIED = 40
"""Of more features, only those that separate the class means best are tried."""

_WORK = 1e10


class Importance(NamedTuple):
    """A column's share of variance `between` the classes, and the log-loss `rise` without it."""

    column: int
    name: str
    between: float
    rise: float


def importances(model: Model, drawn: Drawn) -> list[Importance]:
    """The columns by how much the log-loss rises when each in turn is integrated out."""
    moments, shares = model.moments, shares_between(model)
    tried = np.argsort(-shares, kind="stable")[: min(MOST_TRIED, np.count_nonzero(shares >= 0))]
    work = MOST_TRIED * len(model.labels) * moments.scatter.work_with_gaps
    known = np.flatnonzero(np.append(model.priors, 0)[drawn.codes] > 0)
    if not len(known):
        return []
    some = known[:: -(-len(known) // int(np.clip(_WORK / work, 50, 4000)))]

    def loss(hidden: list[int]) -> float:
        rows = drawn.values[some]
        rows[:, hidden] = np.nan
        logs = model.rule.log_probabilities(as_rows(rows))[range(len(some)), drawn.codes[some]]
        return -np.average(
            np.maximum(logs, np.log(LEAST_PROBABILITY)), weights=drawn.stands_for[some]
        )

    names, plain = model.schema.shown_names, loss([])
    found = [Importance(j, names[j], shares[j], loss([j]) - plain) for j in tried]
    return sorted(found, key=lambda each: -each.rise)
