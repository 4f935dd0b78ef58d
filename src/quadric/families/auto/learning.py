"""From a model's sample, and what it remembers of earlier rows, to its blend."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from quadric.covariance.conditioning import incomplete_parts
from quadric.data.batch import Batch
from quadric.data.labels import by_class
from quadric.data.rows import as_rows
from quadric.errors import InputError
from quadric.estimation.copies import Observations, distinct
from quadric.families.auto.blend import Blend, learn
from quadric.families.auto.cross_entropy import HeldOut
from quadric.families.auto.members import MEMBER_COUNT, Members
from quadric.families.auto.past_loss import PastLoss
from quadric.families.auto.scoring import fold_by_fold, row_by_row
from quadric.families.auto.stand_ins import stand_ins
from quadric.families.folds import folds_of_groups, folds_of_rows, gaps_flatter, has_groups
from quadric.families.training import Seen, Training
from quadric.moments import ClassMoments
from quadric.moments.level_counts import LevelCounts
from quadric.moments.removal import subtract

_MATURE_ROWS, _MATURE_ROWS_PER_FEATURE = 100, 10  # past so many rows, the members change little
_FOLDS = 5
_NEGLIGIBLE_SHARE = 0.02  # of the observations, which needs no stand-ins


def learned(model: Training, past: PastLoss) -> tuple[Blend, PastLoss]:
    """The model's blend, and the loss of all its rows. `past` is of those before the sample's."""
    moments = model.scaled.moments
    past = past.over(moments.labels)
    sample = observations(model)
    loss, new = counted(past, sample, moments.count)
    members = Members.of(model, loss.units)
    scaled = members.scaled
    mature = _MATURE_ROWS + _MATURE_ROWS_PER_FEATURE * scaled.width
    loss = loss.counting(past.share_met(scaled.count)).matured(min(scaled.total / mature, 1))
    due = model.priors * scaled.total
    rows = _scored(model, members, sample, due * new / np.maximum(moments.count, 1e-300), past)
    lacking = due - loss.scored - rows.class_totals(len(due))
    lacking *= (lacking > 0) & (scaled.count > 1.5) & (past.weight > 0)
    drawn = stand_ins(members, lacking * (lacking.sum() > _NEGLIGIBLE_SHARE * scaled.total))
    return blended(members, model.priors, rows, drawn, loss)


def blended(
    members: Members, priors: np.ndarray, rows: HeldOut, drawn: HeldOut, earlier: PastLoss
) -> tuple[Blend, PastLoss]:
    """`learn`, or a cautious blend unless rows of two classes have been held out."""
    count = members.scaled.count
    rivals = rival_priors(earlier, rows + drawn, priors, count)
    if not len(classes := np.flatnonzero(rivals)):
        return members.cautious_blend(), earlier
    rows, drawn = rows.among(classes, rivals), drawn.among(classes, rivals)
    return learn(rows, drawn, earlier, members.usable, count)


def rival_priors(
    earlier: PastLoss, rows: HeldOut, priors: np.ndarray, count: np.ndarray
) -> np.ndarray:
    """The priors (K,) that a blend is learned under: all 0, unless two classes have held-out rows.

    A class without such rows takes part, so that the others' can object if it attracts them. But
    it is only ever told to lower its bias, so it claims no more than one observation's share.
    """
    scored = (earlier.scored + rows.class_totals(len(priors))) * priors > 0
    if np.count_nonzero(scored) < 2:
        return np.zeros(len(priors))
    return np.where(scored, priors, np.minimum(priors, 1 / count.sum()))


def observations(model: Seen) -> Observations | None:
    """The model's sample, if it has one."""
    if (sample := model.sample) is None or not sample.rows.length:
        return None
    if sample.presence is not None:  # the latest rows are kept as they came, copies and all
        sample = distinct(sample)[0]
    return Observations.of(sample, 1 / model.scaled.weight_scale)


def counted(
    past: PastLoss, sample: Observations | None, count: np.ndarray
) -> tuple[PastLoss, np.ndarray]:
    """The past with the later rows among its observations, and their weight in each class."""
    if sample is None:
        return past, np.zeros(len(count))
    batch = sample.batch
    sampled = np.bincount(batch.codes, batch.row_weights(), len(count))
    new = np.maximum(count - past.weight, sampled) * (sampled > 0)
    more = new / sample.units
    filled = 1 - np.isnan(batch.rows.array).mean() if np.isnan(batch.rows.array.sum()) else 1
    sums = {"observations": past.observations + more, "filled": past.filled + more * filled}
    return replace(past, weight=past.weight + new, **sums), new


def _scored(
    model: Training,
    members: Members,
    sample: Observations | None,
    worth: np.ndarray,
    past: PastLoss,
) -> HeldOut:
    """The sample's held-out scores: by folds if need be, unless one class alone is left."""
    if sample is None:
        return HeldOut.none(MEMBER_COUNT, len(worth))
    if (fold := needed_folds(model, sample.batch)) is not None:
        without = partial(
            _members_without, members, sample.batch, _filler(model, sample.batch), past
        )
        scores = fold_by_fold(members, sample.batch, fold, worth, without)
        if np.count_nonzero(scores.class_totals(len(worth)) + past.weight) > 1:
            return scores
    return row_by_row(members, sample, worth)[0]


def needed_folds(model: Training, batch: Batch) -> np.ndarray | None:
    """Each row's fold, if a formula cannot leave the rows out honestly."""
    if has_groups(batch):
        return folds_of_groups(batch, _FOLDS)
    return folds_of_rows(model, batch, _FOLDS) if gaps_flatter(model.scaled) else None


def _members_without(
    members: Members,
    sample: Batch,
    filled: Callable[[np.ndarray], Batch],
    past: PastLoss,
    held: np.ndarray,
) -> Members:
    """Of the model less the `held` rows; or of the sample less them, if their groups are larger."""
    moments, schema = members.moments, members.encoding.schema
    features = filled(held)
    is_whole = past.weight.sum() + sample.row_weights().sum() >= moments.count.sum() * (1 - 1e-9)
    if past.weight.any() and is_whole and not moments.incomplete.any():
        with suppress(InputError):  # too few digits are left
            gone = ClassMoments.of_complete(features.without(~held), moments.structure)
            levels = LevelCounts.of(sample.without(~held), schema).tables
            counts = {at: np.maximum(n - levels[at], 0) for at, n in members.level_counts.items()}
            return replace(members, moments=subtract(moments, gone), level_counts=counts)
    rest = ClassMoments.of_complete(features.without(held), moments.structure)
    levels = LevelCounts.of(sample.without(held), schema).tables
    return replace(
        members, moments=rest, level_counts={at: levels[at] for at in members.level_counts}
    )


def _filler(model: Training, batch: Batch) -> Callable[[np.ndarray], Batch]:
    """Gives the batch's features without gaps, for a fit that lacks some held rows."""
    if gaps_flatter(model.scaled):
        return partial(_filled_by_means, model, batch)
    features = _filled(model, batch)
    return lambda held: features


def _filled(model: Training, batch: Batch) -> Batch:
    """The batch's features, with each gap's mean given its row's class and other cells."""
    values = np.array(model.encoding.block(batch.rows.array))
    for index, gaps in incomplete_parts(values):
        densities, rows = model.estimate.densities, values[index]
        for k, conditional, _ in densities.conditionals(gaps):
            own, centre = batch.codes[index] == k, densities.centres[k]
            filled = np.where(gaps.missing, centre + conditional.fill(rows - centre), rows)
            values[index[own]] = filled[own]
    return replace(batch, rows=as_rows(values))


def _filled_by_means(model: Training, batch: Batch, held: np.ndarray) -> Batch:
    """The same with each gap's class mean among the rows that are not `held`."""
    values, weights = np.array(model.encoding.block(batch.rows.array)), batch.row_weights() * ~held
    for _, index in by_class(batch.codes):
        seen = weights[index] @ ~np.isnan(rows := values[index])
        means = model.scaled.overall_mean.copy()
        np.divide(weights[index] @ np.nan_to_num(rows), seen, out=means, where=seen > 0)
        values[index] = np.where(np.isnan(rows), means, rows)
    return replace(batch, rows=as_rows(values))
