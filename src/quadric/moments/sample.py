"""A bounded, class-balanced sample of the rows, which lives in memory and is never saved.

Each class keeps the rows with the smallest hashes. So the sample does not depend on the order of
the rows or on how they were split, and samples merge. Equal rows of one group are kept once,
with their weights added. Under forgetting each class keeps its latest rows instead.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from quadric.data.batch import Batch
from quadric.data.device import HOST
from quadric.data.labels import encode
from quadric.data.rows import Rows
from quadric.lazy import cached

_HASH_BITS = np.uint64(47)  # a key is a class's position, then a hash
_NO_CEILING = (1 << 47) - 1
_MOST_PARTS = 128


@dataclass(frozen=True, eq=False)
class Sample:
    """At most `capacity` rows, once the `parts` are merged into a `final` one.

    `ceilings` bound each class's hashes, and `thinned` says that some rows were passed over.
    """

    capacity: int
    latest: bool
    parts: tuple[tuple[Batch, float], ...]
    ceilings: dict[Any, int] = field(default_factory=dict)
    thinned: bool = False
    final: bool = False

    @classmethod
    def of(cls, batch: Batch, capacity: int, latest: bool = False, quick: bool = False) -> Sample:
        """A sample of a batch. A `quick` one is taken by position, without reading other rows."""
        length = batch.rows.length
        if length <= capacity:
            return cls(capacity, latest, ((batch.taken(np.arange(length)), 1.0),))
        if quick or batch.rows.device is not HOST:
            wanted = capacity if quick else 4 * capacity
            index = (
                np.arange(max(0, length - wanted), length) if latest else _scattered(length, wanted)
            )
            return cls(capacity, latest, ((batch.taken(index), 1.0),), thinned=True)
        return cls(capacity, latest, ())._chosen_from(batch)

    def __bool__(self) -> bool:
        return bool(self.parts)

    def __add__(self, later: Sample) -> Sample:
        if not (self and later):
            return self or later
        ceilings = self.ceilings
        if later.ceilings:
            ceilings = ceilings | {
                label: min(ceiling, ceilings.get(label, ceiling))
                for label, ceiling in later.ceilings.items()
            }
        parts, thinned = self.parts + later.parts, self.thinned or later.thinned
        both = Sample(self.capacity, self.latest, parts, ceilings, thinned)
        waiting = sum(batch.rows.length for batch, _ in parts)
        most = max(3 * self.capacity, min(1 << 15, (1 << 20) // parts[0][0].rows.width))
        return both.settled if len(parts) > _MOST_PARTS or waiting > most else both

    def faded(self, factor: float) -> Sample:
        """The sample with each weight multiplied by `factor`; by −1 to take the rows out."""
        if factor == 1:
            return self
        parts = tuple((batch, scale * factor) for batch, scale in self.parts)
        return replace(self, parts=parts, final=False)

    def without(self, batch: Batch) -> Sample:
        """The sample less those of the batch's rows that it holds."""
        if not self:
            return self
        batch = replace(batch, groups=_groups_among(self.batch, batch.rows))
        gone = replace(self, capacity=2 * self.capacity + batch.rows.length, parts=())
        return (self + gone._chosen_from(batch).faded(-1)).settled

    def of_columns(self, columns: list[int]) -> Sample:
        """The sample with its columns in another order."""
        if not self:
            return self
        array = self.batch.rows.array[:, columns]
        batch = replace(self.batch, rows=Rows(array.shape, array))
        return Sample(self.capacity, self.latest, ((batch, 1.0),), thinned=not self.whole)

    @property
    def settled(self) -> Sample:
        """The same sample in one part."""
        return self._merged if self and not self.final else self

    @cached
    def _merged(self) -> Sample:
        batches = [batch for batch, _ in self.parts]
        labels, places = encode(np.concatenate([b.labels for b in batches if len(b.labels)]))
        starts = np.cumsum([0] + [len(batch.labels) for batch in batches])
        # Rows without any label have weight 0, so any class will do for them.
        codes = [
            np.take(places, b.codes + at, mode="clip")
            for b, at in zip(batches, starts, strict=False)
        ]
        array = np.concatenate([batch.rows.array for batch in batches])
        weights = np.concatenate([batch.row_weights() * scale for batch, scale in self.parts])
        presence = groups = None
        if self.latest:
            presence = np.concatenate([presence_of(batch) * scale for batch, scale in self.parts])
        if any(batch.groups is not None for batch in batches):
            groups = np.concatenate([_groups_of(batch) for batch in batches])
        joined = Batch(Rows(array.shape, array), labels, np.concatenate(codes), weights)
        return self._chosen_from(replace(joined, presence=presence, groups=groups))

    @property
    def batch(self) -> Batch:
        """The rows, sorted by class."""
        return self.settled.parts[0][0]

    @property
    def whole(self) -> bool:
        """Whether no row was passed over."""
        return not self.settled.thinned

    def _chosen_from(self, batch: Batch) -> Sample:
        labels, length = batch.labels.tolist(), batch.rows.length
        ceilings = np.array([self.ceilings.get(label, _NO_CEILING) for label in labels], np.uint64)
        keys, index, weights = np.empty(0, np.uint64), np.empty(0, np.intp), np.empty(0)
        step = 4 * self.capacity
        for start in range(0, length, step):
            stop = min(start + step, length)
            if self.latest:
                hashes = (length - np.arange(start, stop)).astype(np.uint64)
            else:
                hashes = _grouped_hashes(batch, start, stop)
            passing = hashes <= ceilings.take(batch.codes[start:stop])
            if batch.weights is not None:
                passing &= batch.weights[start:stop] != 0
            new = np.flatnonzero(passing) + start
            new_keys = batch.codes[new].astype(np.uint64) << _HASH_BITS | hashes[new - start]
            keys = np.concatenate([keys, new_keys])
            index = np.concatenate([index, new])
            weights = np.concatenate([weights, batch.row_weights(new)])
            if len(keys) > self.capacity:
                small = _smallest(keys, ceilings, self.capacity)
                keys, index, weights = keys[small], index[small], weights[small]
            if len(keys) > 2 * self.capacity or (stop == length and len(keys)):
                keys, index, weights = _copies_joined(keys, index, weights)
        ascending = np.argsort(index)
        chosen = replace(batch.taken(index[ascending]), weights=weights[ascending])
        if not self.latest:  # or a later merge must tell age by position
            chosen = _in_order(chosen, np.argsort(ascending))
        lowered = {
            label: int(c) for label, c in zip(labels, ceilings, strict=True) if c < _NO_CEILING
        }
        kept = {} if self.latest else self.ceilings | lowered
        thinned = self.thinned or bool(lowered)
        return Sample(self.capacity, self.latest, ((chosen, 1.0),), kept, thinned, final=True)


NO_SAMPLE = Sample(0, False, ())


def sample_capacity(width: int) -> int:
    """The most rows in a full sample: 8 MB of them, within limits."""
    return min(32_768, max(4096, (1 << 20) // width), max(256, (1 << 24) // width))


def equal_share(sizes: np.ndarray, room: int) -> int:
    """The most that each class may keep for all to fit the room; small classes leave theirs."""
    ascending = np.sort(sizes)
    used = np.cumsum(ascending) - ascending
    shares = (room - used) // np.arange(len(sizes), 0, -1)
    too_large = ascending > shares
    return max(1, int(shares[too_large.argmax()] if too_large.any() else ascending[-1]))


def identities(batch: Batch) -> np.ndarray:
    """A number for each row, which is the same for equal rows of one class and group."""
    hashes = _grouped_hashes(batch, 0, batch.rows.length)
    return batch.codes.astype(np.uint64) << _HASH_BITS | hashes


def presence_of(batch: Batch) -> np.ndarray:
    """What forgetting has left of each row; 0 for one that has no weight."""
    return (batch.row_weights() > 0) * (1.0 if batch.presence is None else batch.presence)


def _groups_of(batch: Batch) -> np.ndarray:
    return np.full(batch.rows.length, np.nan) if batch.groups is None else batch.groups


def _groups_among(sampled: Batch, rows: Rows) -> np.ndarray | None:
    """For each row the group of a sampled row that equals it, or any if none does."""
    if sampled.groups is None:
        return None
    known = row_hashes(sampled.rows, 0, sampled.rows.length)
    order = np.argsort(known)
    found = np.searchsorted(known[order], row_hashes(rows, 0, rows.length))
    return np.take(sampled.groups[order], found, mode="clip")


def _in_order(batch: Batch, order: np.ndarray) -> Batch:
    array = batch.rows.array[order]
    ordered = Batch(
        Rows(array.shape, array), batch.labels, batch.codes[order], batch.row_weights(order)
    )
    return replace(ordered, groups=None if batch.groups is None else batch.groups[order])


def _smallest(keys: np.ndarray, ceilings: np.ndarray, capacity: int) -> np.ndarray:
    """Where each class's share of the smallest distinct keys is. Its ceiling is lowered to fit."""
    ordered = np.sort(keys)
    distinct = ordered[_is_first(ordered)]
    classes = np.arange(len(ceilings) + 1, dtype=np.uint64) << _HASH_BITS
    edges = np.searchsorted(distinct, classes)
    share = equal_share(np.diff(edges), capacity)
    full = np.diff(edges) > share
    ceilings[full] = distinct[edges[:-1][full] + share - 1] & np.uint64(_NO_CEILING)
    codes = (keys >> _HASH_BITS).view(np.int64)
    return np.flatnonzero(keys <= (classes[:-1] | ceilings).take(codes))


def _copies_joined(
    keys: np.ndarray, index: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct keys in order, with their weights added. Those that cancel are dropped."""
    order = np.argsort(keys)
    first = np.flatnonzero(_is_first(keys[order]))
    totals = np.add.reduceat(weights[order], first)
    left = totals > 1e-9 * np.maximum.reduceat(np.abs(weights[order]), first)
    return keys[order[first[left]]], index[order[first[left]]], totals[left]


def _is_first(ordered: np.ndarray) -> np.ndarray:
    return np.concatenate([[True], ordered[1:] != ordered[:-1]])


def row_hashes(rows: Rows, start: int, stop: int) -> np.ndarray:
    """47 bits for each row: a random linear form in its 32-bit words, then mixed."""
    sums, step = np.empty(stop - start, np.uint64), max(1, (1 << 15) // rows.width)
    block = rows.block(start, stop) if rows.read is None and rows.device is HOST else None
    for first in range(0, stop - start, step):
        part = (
            block[first : first + step]
            if block is not None
            else rows.on_host(start + first, min(start + first + step, stop))
        )
        words = np.ascontiguousarray(part, np.float64).view(np.uint32).astype(np.uint64)
        sums[first : first + step] = np.einsum("ij,j->i", words, _multipliers(2 * rows.width))
    return _mixed(sums) >> (np.uint64(64) - _HASH_BITS)


def _grouped_hashes(batch: Batch, start: int, stop: int) -> np.ndarray:
    """`row_hashes`, but different for equal rows in different groups."""
    hashes = row_hashes(batch.rows, start, stop)
    if batch.groups is None:
        return hashes
    groups = batch.groups[start:stop]
    bits = np.where(np.isnan(groups), 0.0, groups).view(np.uint64)
    return hashes ^ _mixed(bits) >> (np.uint64(64) - _HASH_BITS)


@lru_cache(maxsize=8)
def _multipliers(count: int) -> np.ndarray:
    return _mixed(np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15))


def _mixed(values: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser."""
    values = (values ^ values >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> np.uint64(31)


@lru_cache(maxsize=8)
def _scattered(length: int, wanted: int) -> np.ndarray:
    """Ascending positions, spread evenly yet out of step with any period in the labels."""
    return np.unique((np.arange(wanted) * 0.6180339887498949 % 1 * length).astype(np.intp))
