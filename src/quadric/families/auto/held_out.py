"""The default model's probabilities for training rows, with the blend held out too."""

import numpy as np

from quadric.estimation.copies import Observations
from quadric.estimation.left_out import LeftOut
from quadric.families.auto.blend import Blend
from quadric.families.auto.cross_entropy import HeldOut
from quadric.families.auto.learning import blended
from quadric.families.auto.members import MEMBER_COUNT, Members
from quadric.families.auto.past_loss import PastLoss
from quadric.families.auto.scoring import row_by_row
from quadric.families.closed_form import probabilities_of
from quadric.families.folds import folds_of_rows
from quadric.families.training import Training

_BLEND_FOLDS = 5
_MOST_DRAWN = 1 << 15


def cross_fitted(model: Training, members: Members, rows: Observations) -> np.ndarray:
    """Closed-form scores, blended for each row by weights that were learned without it."""
    batch, classes = rows.batch, len(model.priors)
    fold, blends = _blend_for_each_fold(model, members, rows)
    weights, bias, tails, levels = (np.array(values) for values in zip(*blends, strict=True))
    weights = np.column_stack([weights, levels])
    removed = np.minimum(
        rows.removed / members.units[batch.codes], members.scaled.count[batch.codes]
    )
    result = np.empty((batch.rows.length, classes))
    step = max(1, (1 << 23) // (model.encoding.width + classes))
    for start in range(0, len(result), step):
        span = slice(start, min(start + step, len(result)))
        cells = batch.rows.on_host(span.start, span.stop)
        left = LeftOut(model.encoding.block(cells), batch.codes[span], removed[span])
        scores = bias[fold[span]].T.copy()
        for member, part, values in members.left_out_scores(left, cells, weights.sum(axis=0) > 0):
            scores[:, part] += weights[fold[span][part], member] * values
        for tail in set(tails.tolist()):
            chosen = tails[fold[span]] == tail
            subset = left._replace(codes=left.codes[chosen], weights=left.weights[chosen])
            result[span][chosen] = probabilities_of(
                model.priors, members.scaled.count, scores[:, chosen], subset, tail
            )
    return result


def _blend_for_each_fold(
    model: Training, members: Members, rows: Observations
) -> tuple[np.ndarray, list[Blend]]:
    """Each row's fold, and the blend learned without it. The last is for rows that none saw."""
    length, priors, classes = rows.batch.rows.length, model.priors, len(model.priors)
    drawn = np.unique(np.linspace(0, length - 1, min(length, _MOST_DRAWN)).astype(np.intp))
    some = Observations(rows.batch.taken(drawn), rows.removed[drawn], rows.units)
    given = np.sum(rows.batch.row_weights() / members.units[rows.batch.codes])
    scores, index = row_by_row(members, some, priors * given)
    fold = np.full(length, _BLEND_FOLDS, np.int8)
    seen = np.sort(index)
    fold[drawn[seen]] = folds_of_rows(model, some.batch.taken(seen), _BLEND_FOLDS)
    leaving = some.removed[index] / some.batch.row_weights(index)
    none = HeldOut.none(MEMBER_COUNT, classes), PastLoss.none(MEMBER_COUNT).over(rows.batch.labels)
    blends = [members.cautious_blend()] * (_BLEND_FOLDS + 1)
    for each in np.unique(fold).tolist():
        rest = scores.times(1 - leaving * (fold[drawn[index]] == each))
        blends[each] = blended(members, priors, rest, *none)[0]
    return fold, blends
