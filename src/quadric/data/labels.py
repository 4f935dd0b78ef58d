"""Labels of any type as sorted classes and small integer codes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from quadric.data.device import device_of, to_host
from quadric.errors import InputError, listed

_STEP = 1 << 16


def encode(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct labels, and each row's position among them: −1 if it has no label."""
    if hasattr(y, "factorize") and not isinstance(y.dtype, np.dtype):  # pandas' own types
        codes, distinct = y.factorize()
        return in_order(np.asarray(distinct), codes)
    if isinstance(y, list | tuple) and len({*map(type, y)}) > 1:
        y = np.fromiter(y, object, len(y))  # or NumPy would turn NaN among text into "nan"
    device = device_of(y)
    if device.remote and y.ndim == 1 and (xp := device.xp).isdtype(y.dtype, "signed integer"):
        distinct = xp.sort(xp.unique_values(y))  # so that only the codes' few bytes travel
        small = getattr(xp, _code_type(distinct.shape[0]).__name__)
        return to_host(distinct), to_host(xp.astype(xp.searchsorted(distinct, y), small))
    values = to_host(y)
    if values.ndim != 1:
        raise InputError(f"y must hold one label per row, but its shape is {values.shape}.")
    if not len(values):
        return values, np.empty(0, np.int8)
    if values.dtype.kind in "iub":
        low, high = int(values.min()), int(values.max())
        if high - low < _STEP and high < 2**63:
            return _encode_range(values, low, high)
    return _encode_objects(values) if values.dtype.kind == "O" else _encode_sortable(values)


def in_order(distinct: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`encode`'s result for rows that are already `codes` into labels in any order."""
    labels, recode = encode(distinct)
    return labels, np.append(recode, recode.dtype.type(-1))[codes]


def union(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The labels of both, and the positions among them of the first's and of the second's."""
    if not (len(first) and len(second)):
        return first if len(first) else second, np.arange(len(first)), np.arange(len(second))
    if {*map(_kind, first[[0, -1]])}.isdisjoint(map(_kind, second[[0, -1]])):
        raise InputError(
            f"The labels {listed(second)} are {_kind(second[0])}, but the model's labels "
            f"{listed(first)} are {_kind(first[0])}. Convert them to one type."
        )
    labels, codes = encode(np.concatenate([first, second]))
    return labels, codes[: len(first)].astype(np.intp), codes[len(first) :].astype(np.intp)


def locate(wanted: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The position of each wanted label among `labels`: −1 if it is not there."""
    where = {label: position for position, label in enumerate(labels.tolist())}
    return np.array([where.get(label, -1) for label in wanted.tolist()], np.intp)


def by_class(codes: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each code that occurs, with the positions of its rows."""
    order, start = np.argsort(codes, kind="stable"), 0
    for code, size in enumerate(np.bincount(codes).tolist()):
        if size:
            yield code, order[start : (start := start + size)]


def _kind(label: object) -> str:
    if isinstance(label, str):
        return "text"
    return "numbers" if isinstance(label, int | float | np.number | np.bool_) else "other objects"


def _is_missing(label: object) -> bool:
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas' NA is neither equal nor unequal to itself
        return True


def _code_type(classes: int) -> type[np.signedinteger]:
    return np.int8 if classes < 2**7 else np.int16 if classes < 2**15 else np.int32


def _encode_range(values: np.ndarray, low: int, high: int) -> tuple[np.ndarray, np.ndarray]:
    codes = np.empty(len(values), _code_type(high - low + 1))
    np.subtract(values, np.int64(low), out=codes, dtype=np.int64, casting="unsafe")
    present = np.zeros(high - low + 1, bool)
    present[codes[:: len(codes) // 1024 + 1]] = True
    if not present.all():
        present[codes] = True
        codes = (np.cumsum(present) - 1).astype(codes.dtype)[codes]
    return (present.nonzero()[0] + low).astype(values.dtype), codes


def _encode_sortable(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Search among the labels of a sample, which spares sorting all the rows."""
    labels = np.unique(values[:: len(values) // 4096 + 1])
    while True:
        labels = labels[labels == labels]
        if labels.dtype.kind == "f" and np.isinf(labels).any():
            raise InputError("y holds infinity, which is not a label.")
        codes, unseen = np.full(len(values), -1, _code_type(len(labels))), []
        for start in range(0, len(values), _STEP):
            part = values[start : start + _STEP]
            found = np.zeros(len(part), bool)
            if len(labels):
                at = np.minimum(np.searchsorted(labels, part), len(labels) - 1)
                found = labels[at] == part
                codes[start : start + _STEP] = np.where(found, at, -1)
            if not found.all():
                unseen.append(np.unique(part[~found & (part == part)]))
        if not sum(map(len, unseen)):
            return labels, codes
        labels = np.unique(np.concatenate([labels, *unseen]))


def _encode_objects(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    try:
        distinct = set(values)
    except TypeError as error:
        raise InputError(f"Unknown label type: {error}. A label must be hashable.") from None
    known = [label for label in distinct if not _is_missing(label)]
    try:
        known.sort()
    except TypeError:
        known.sort(key=lambda label: (_kind(label), str(label)))
    code = dict.fromkeys(distinct, -1) | {label: at for at, label in enumerate(known)}
    codes = np.fromiter(map(code.__getitem__, values), _code_type(len(known)), len(values))
    numeric = all(_kind(label) == "numbers" for label in known)
    return np.array(known) if numeric else np.fromiter(known, object, len(known)), codes
