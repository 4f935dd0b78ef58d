"""Which features a classifier leans on."""

from typing import NamedTuple

import numpy as np

from quadric.data.rows import as_rows
from quadric.model import Model
from quadric.report.thinning import Drawn

MOST_TRIED = 40
"""Of more features, only those that separate the class means best are tried."""

_WORK = 1e10


class Importance(NamedTuple):
    """A feature's share of variance `between` the classes, and the log-loss `rise` without it."""

    column: int
    name: str
    between: float
    rise: float


def importances(model: Model, drawn: Drawn) -> list[Importance]:
    """The features by how much the log-loss rises when each in turn is integrated out."""
    scaled, moments = model.scaled, model.moments
    between = scaled.count @ scaled.apart**2
    within = (
        moments.scatter.diagonal.sum(axis=0)[scaled.live] * scaled.weight_scale / scaled.scale**2
    )
    shares, live = between / (between + within), np.flatnonzero(scaled.live)
    tried = np.argsort(-shares, kind="stable")[:MOST_TRIED]
    work = MOST_TRIED * len(model.labels) * (200 * moments.width + moments.scatter.values[0].size)
    known = np.flatnonzero(np.append(model.priors, 0)[drawn.codes] > 0)
    if not len(known):
        return []
    some = known[:: -(-len(known) // int(np.clip(_WORK / work, 50, 4000)))]

    def loss(hidden: list[int]) -> float:
        rows = drawn.values[some]
        rows[:, hidden] = np.nan
        logs = model.rule.log_probabilities(as_rows(rows))[range(len(some)), drawn.codes[some]]
        return -np.average(np.maximum(logs, np.log(2.0**-52)), weights=drawn.stands_for[some])

    names, plain = model.schema.shown_names, loss([])
    found = [Importance(live[j], names[live[j]], shares[j], loss([live[j]]) - plain) for j in tried]
    return sorted(found, key=lambda each: -each.rise)
