"""The default model's record in a file of format version 1, as that of version 2."""

from dataclasses import replace

import numpy as np

from quadric.families.auto.blend import MOST_ROWS, Blend, learn
from quadric.families.auto.cross_entropy import HeldOut
from quadric.families.auto.members import LEVELS, MEMBER_COUNT, MEMBERS, usable_members
from quadric.families.auto.past_loss import PastLoss
from quadric.moments import ClassMoments
from quadric.saved import Record, numbers


def from_version_1(blend: Record | None, lessons: Record | None, moments: ClassMoments) -> Record:
    """Version 1 took weights for counts, and left a merged model's blend to be worked out."""
    observations = moments.count * max(1, moments.rows.sum() / moments.count.sum())
    loss = PastLoss.none(MEMBER_COUNT).over(moments.labels)
    implied = Blend(np.eye(len(MEMBERS))[MEMBERS.index((1, 1))], np.zeros(len(observations)), 2.0)
    if lessons is not None:
        support = numbers(lessons, "support", (), least=1e-300)
        loss = _loss(lessons).over(moments.labels)
        loss = replace(loss, scored=observations * (support / observations.sum()))
        none = HeldOut.none(MEMBER_COUNT, 2)
        usable = np.append(usable_members(moments.scatter), False)
        # Version 1 penalised every class's bias as that of a large one.
        implied = learn(none, none, loss, usable, np.full(len(observations), np.inf))[0]
        loss = loss.counting(max(1, numbers(lessons, "rows", (), least=0) / MOST_ROWS))
    loss = replace(loss, weight=moments.count, observations=observations, filled=observations)
    return {"blend": implied.saved() | (blend or {}), "loss": loss.saved(), "guarded": False}


def _loss(lessons: Record) -> PastLoss:
    """The lessons with the member that they lack, and with counts that are yet to be filled in."""
    names = "weight", "observations", "filled", "scored"
    counts = dict.fromkeys(names, np.ones(len(lessons["labels"])))
    widened = {
        "margins": np.append(lessons["margins"], 1e-6),
        "fits": np.append(lessons["fits"], 0),
        "slope": np.insert(lessons["slope"], LEVELS, 0, axis=1),
        "curvature": np.insert(np.insert(lessons["curvature"], LEVELS, 0, 1), LEVELS, 0, 2),
    }
    return PastLoss.restored(lessons | counts | widened | {"maturity": 1.0}, MEMBER_COUNT)
