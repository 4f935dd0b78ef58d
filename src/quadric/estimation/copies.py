"""How many independent observations some weighted or repeated rows are.

A row that is given twice, or with a weight of 100, was still observed once: to leave out only one
of its copies is to test a model on a row that it has seen. But in a table of counts, and for a
value that is simply common, each copy is an observation of its own.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quadric.data.batch import Batch
from quadric.moments.sample import identities, presence_of, row_hashes

_SHARED_IN_A_TABLE = 0.25  # the least share of a table's rows whose values are in other classes too
_FILLED_IN_A_TABLE = 0.25  # or the least share of all combinations of values that are among them
_COMMON = 20  # times the typical weight in its class


class Observations(NamedTuple):
    """Distinct rows, each with the weight of all its copies.

    Attributes:
        removed: (n,), the weight that goes when a row is held out.
        units: (K,), the weight of one observation in each class. It is Σw² / Σw, so that a class
            counts for Kish's effective number of rows.
    """

    batch: Batch
    removed: np.ndarray
    units: np.ndarray

    @classmethod
    def of(cls, batch: Batch, counted_as_one: float) -> Observations:
        """For distinct rows. In a table of counts, one observation has that weight."""
        weights, classes = batch.row_weights(), len(batch.labels)
        if np.array_equal(weights, presence := presence_of(batch)):
            return cls(batch, weights, np.ones(classes))
        shared = _in_several_classes(batch)
        if shared.mean() >= _SHARED_IN_A_TABLE or _fills_its_grid(batch):
            units = np.full(classes, counted_as_one)
            return cls(batch, np.minimum(weights, counted_as_one), units)
        unfaded = np.divide(weights, presence, out=np.zeros(len(weights)), where=presence > 0)
        common = shared | _far_heavier(unfaded, batch.codes)
        ordinary = weights * ~common
        sums, squares = (np.bincount(batch.codes, ordinary * w, classes) for w in (1, unfaded))
        units = np.divide(squares, sums, out=np.full(classes, counted_as_one), where=squares > 0)
        removed = np.where(common, np.minimum(weights, units[batch.codes]), weights)
        return cls(batch, removed, units)


def distinct(batch: Batch) -> tuple[Batch, np.ndarray]:
    """The batch with each row's copies made one row, and where each of its rows went."""
    _, first, place = np.unique(identities(batch), return_index=True, return_inverse=True)
    if len(first) == len(place):
        return batch, np.arange(len(place))
    order = np.argsort(first)
    place = np.argsort(order)[place]
    presence = None
    if batch.presence is not None:  # a row is as recent as its last copy
        presence = np.zeros(len(first))
        np.maximum.at(presence, place, batch.presence)
    weights = np.bincount(place, batch.row_weights())
    return replace(batch.taken(first[order]), weights=weights, presence=presence), place


def _in_several_classes(batch: Batch) -> np.ndarray:
    """Which rows have the values of a row in another class. Such values recur by chance."""
    hashes = row_hashes(batch.rows, 0, batch.rows.length)
    place = np.unique(hashes, return_inverse=True)[1]
    return np.bincount(place, batch.row_weights() > 0)[place] > 1


def _fills_its_grid(batch: Batch) -> bool:
    """Whether the columns have so few values that rows are bound to recur."""
    length, combinations = batch.rows.length, 1
    for column in batch.rows.on_host(0, min(length, 1 << 15)).T:
        combinations *= len(np.unique(column))
        if combinations * _FILLED_IN_A_TABLE > length:
            return False
    return length > 1


def _far_heavier(weights: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Which rows far outweigh the geometric mean of their class, as a row of all zeros may."""
    logs = np.log(weights, out=np.zeros(len(weights)), where=weights > 0)
    typical = np.bincount(codes, logs) / np.maximum(np.bincount(codes, weights > 0), 1)
    return (weights > 0) & (logs > typical[codes] + np.log(_COMMON))
