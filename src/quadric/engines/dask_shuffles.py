"""Recognising Dask collections whose rows a merge, shuffle or sort has put in no fixed order.

Dask gives each selection of columns a shuffle of its own. The order in which rows leave one depends
on timing and on how the optimiser has joined the partitions, so two do not match row for row.
"""

import re
from typing import Any

import dask.dataframe as dd
import pandas as pd
from dask.core import istask

from quadric.errors import InputError

# Dask has no public way to ask, but names its tasks for what they do. A test covers each name.
_SHUFFLING = re.compile("(disk|simple|task|p2p)shuffle-|hashjoinp2p-|^broadcastjoin-")


def shuffles(collection: Any) -> set[str]:
    """The names of the shuffles that computing a collection would run. A persisted one has none."""
    tasks = (key for key, task in collection.__dask_graph__().items() if istask(task))
    names = {key[0] for key in tasks if isinstance(key, tuple) and len(key) == 2}
    return {name for name in names if _SHUFFLING.search(str(name))}


def optimiser_splits(X: Any, mapped: Any) -> bool:
    """Whether optimising a map over a frame and its series would give one a shuffle of its own."""
    if not (isinstance(X, dd.DataFrame) and shuffles(X)):
        return False
    return len(shuffles(mapped.optimize())) > len(shuffles(X.optimize()))


def unpaired(role: str) -> InputError:
    """The error for a column that is not shuffled together with the rows."""
    return InputError(
        f"The rows of X cannot be paired with {role}: after a merge, shuffle or sort, Dask may "
        f"order each differently. Pass one frame as X and the name of its column as {role}, or "
        "persist() the frame before taking both from it."
    )


def with_distinct_index(part: pd.Series, role: str) -> pd.Series:
    """A partition that was shuffled apart from X's, whose index must then identify its rows."""
    if not part.index.is_unique:
        raise unpaired(role)
    return part
