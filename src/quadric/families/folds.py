"""Held-out probabilities by refitting without each fold: for groups, and where no formula holds."""

from dataclasses import replace

import numpy as np

from quadric.data.batch import Batch
from quadric.data.rows import as_rows
from quadric.estimation.copies import Observations
from quadric.estimation.scaled import ScaledMoments
from quadric.families.training import Training
from quadric.moments.sample import row_hashes

_MOST_WITHOUT_TRACE = 128


def by_folds(model: Training, rows: Observations, fold: np.ndarray) -> np.ndarray:
    """Rows × classes, each from a fit to the rows of the other folds. The priors stay."""
    batch = rows.batch.taken(np.arange(rows.batch.rows.length))
    values, result = batch.rows.array, np.tile(model.priors, (len(fold), 1))
    for held in (fold == each for each in np.unique(fold)):
        weights = (batch.row_weights() - rows.removed * held) * model.scaled.weight_scale
        if not weights.any():
            continue
        # A column whose only values are held out says nothing about them.
        blank = np.isnan(values[weights > 0]).all(axis=0)
        blank[list(model.encoding.schema.categories)] = False
        rest = replace(batch, rows=as_rows(np.where(blank, 0.0, values)), weights=weights)
        result[held] = model.refitted(rest).probabilities(as_rows(values[held]))
    return result


def fold_count(scaled: ScaledMoments) -> int:
    """Ten folds, or five where a fit is costly."""
    return 10 if len(scaled.count) * scaled.width**2 <= 1 << 16 else 5


def folds_of_rows(model: Training, batch: Batch, folds: int) -> np.ndarray:
    """Each row's fold, with every class spread evenly."""
    fold = np.empty(batch.rows.length, int)
    fold[inside_out(model.scaled, model.encoding.batch(batch))] = np.arange(len(fold)) % folds
    return fold


def folds_of_groups(batch: Batch, folds: int) -> np.ndarray:
    """Each row's fold, which is its group's. Groups of one class are spread evenly."""
    group = group_numbers(batch)
    first_class = np.full(group.max() + 1, len(batch.labels))
    np.minimum.at(first_class, group, batch.codes)
    return (np.argsort(np.argsort(first_class, kind="stable")) % folds)[group]


def group_numbers(batch: Batch) -> np.ndarray:
    """(n,), from 0. A row without a group is in one with its copies."""
    assert batch.groups is not None
    alone = np.isnan(batch.groups)
    names = np.where(alone, row_hashes(batch.rows, 0, len(alone)) + 0.5, batch.groups)
    return np.unique(names, return_inverse=True)[1]


def has_groups(batch: Batch) -> bool:
    """Whether any row is in a group."""
    return batch.groups is not None and not np.isnan(batch.groups).all()


def gaps_flatter(scaled: ScaledMoments) -> bool:
    """Whether a row that is left out by a formula is given away by the gaps it helped to fill.

    Each filled cell carries a trace of its class's other rows, and many columns add those up.
    """
    many = max(_MOST_WITHOUT_TRACE, scaled.total / len(scaled.count))
    return scaled.width > many and bool(scaled.moments.incomplete.any())


def inside_out(scaled: ScaledMoments, features: Batch) -> np.ndarray:
    """An order by class, then by distance from its mean, which no unit or row order changes."""
    distances, codes = np.empty(features.rows.length), features.codes
    for part, block in features.rows.host_blocks():
        residuals = (block - scaled.centres[codes[part]])[:, scaled.live] / scaled.scale
        distances[part] = np.vecdot(residuals := np.nan_to_num(residuals, copy=False), residuals)
    order = np.argsort(distances)
    return order[np.argsort(codes[order], kind="stable")]
