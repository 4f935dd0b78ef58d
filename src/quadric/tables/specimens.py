"""Recognising a column that names specimens, each of which was measured a few times."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from quadric.tables.kinds import sounds_like_id, whole_numbers

_FEWEST = 8
_MOST_ROWS_EACH = 20  # under a heading that does not sound like an ID
_MISLABELLED = 0.05  # under one that does: as a share of those that chance would mix


def may_name_specimens(heading: str, values: Sequence[str], is_text: bool) -> bool:
    """Whether a column's first values leave it worth reading further."""
    if not (is_text or whole_numbers(values)):
        return False
    if sounds_like_id(heading):
        return True
    sizes = Counter(values)
    if len(values) > _MOST_ROWS_EACH * len(sizes):
        return False
    if is_text:
        return True
    # A count or a score can also settle the class, but does not number equally large groups.
    whole = whole_numbers([*sizes])
    if len(whole) < _FEWEST or max(whole) - min(whole) > 1.2 * len(whole):
        return False
    [(size, specimens)] = Counter(sizes.values()).most_common(1)
    in_runs = sum(map(str.__ne__, values, values[1:])) < len(sizes)
    return size > 1 and (specimens >= 0.8 * len(sizes) or (in_runs and whole == sorted(whole)))


def names_specimens(heading: str, values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether a column has many values of a few rows each, each within one class, not by chance.

    `values` and `labels` are numbers that stand for the texts, and 0 is a gap.
    """
    known = (values != 0) & (labels != 0)
    _, specimens, sizes = np.unique(values[known], return_inverse=True, return_counts=True)
    _, classes, counts = np.unique(labels[known], return_inverse=True, return_counts=True)
    named, repeated = sounds_like_id(heading), sizes[sizes > 1]
    if len(repeated) < _FEWEST or 2 * known.sum() < np.count_nonzero(labels):
        return False
    few_each = sizes.mean() <= min(_MOST_ROWS_EACH, len(sizes))
    if not named and not (few_each and 2 * repeated.sum() >= sizes.sum()):
        return False
    pairs = np.unique(specimens * len(counts) + classes)
    # A class of one value would be held out whole: such a column is the classes by another name.
    several = np.count_nonzero(np.bincount(pairs % len(counts)) > 1)
    if several < max(2, len(counts) / 2):
        return False
    mixed = np.count_nonzero(np.bincount(pairs // len(counts)) > 1)
    by_chance = _mixed_by_chance(repeated, counts / counts.sum())
    return bool(by_chance >= 4 and mixed <= named * _MISLABELLED * by_chance)


def _mixed_by_chance(sizes: np.ndarray, shares: np.ndarray) -> float:
    """The expected number of groups with several classes, were classes drawn in these shares."""
    each, groups = np.unique(sizes, return_counts=True)
    return float(groups @ (1 - (shares ** each[:, None]).sum(axis=1)))
