"""Labels of any type: as sorted classes and codes, as people spell them, and what they are not."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from quadric.data.device import complex_refused, device_of, to_host
from quadric.errors import InputError, listed, suggestion
from quadric.text import likeness, quoted, tidy

_STEP = 1 << 16
_TRUTH = {"true": True, "false": False}
_SELDOM_A_CLASS = {"na", "n/a", "#n/a", "<na>", "nan", "null", "?", "total", "grand total"}


def encode(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct labels, and each row's position among them: −1 if it has no label."""
    if hasattr(y, "factorize") and not isinstance(y.dtype, np.dtype):  # pandas' own types
        codes, distinct = y.factorize()
        return in_order(np.asarray(distinct), codes)
    if hasattr(y, "to_arrow") or hasattr(y, "dictionary_encode"):  # polars and Arrow
        return _encode_arrow(y.to_arrow() if hasattr(y, "to_arrow") else y)
    if isinstance(y, list | tuple) and len({*map(type, y)}) > 1:
        y = np.fromiter(y, object, len(y))  # or NumPy would turn NaN among text into "nan"
    device = device_of(y)
    if device.remote and y.ndim == 1 and (xp := device.xp).isdtype(y.dtype, "signed integer"):
        distinct = xp.sort(xp.unique_values(y))  # so that only the codes' few bytes travel
        small = getattr(xp, _code_type(distinct.shape[0]).__name__)
        packed = xp.asarray(y, copy=True)  # PyTorch warns of a search for strided values
        return to_host(distinct), to_host(xp.astype(xp.searchsorted(distinct, packed), small))
    values = to_host(y)
    if values.ndim != 1:
        raise InputError(f"y must hold one label per row, but its shape is {values.shape}.")
    if values.dtype.kind == "c":
        raise complex_refused("labels and categories")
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


def position(label: Any, labels: np.ndarray) -> int:
    """Where a class stands among the labels."""
    found = [at for at, each in enumerate(labels.tolist()) if each == label or labels[at] == label]
    if not found:
        raise InputError(f"There is no class {label!r}. {suggestion(label, labels.tolist())}")
    return found[0]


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
    if np.count_nonzero(present) < len(present):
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


def _encode_arrow(cells: Any) -> tuple[np.ndarray, np.ndarray]:
    coded = (cells.combine_chunks() if hasattr(cells, "chunks") else cells).dictionary_encode()
    codes = coded.indices.cast("int32").fill_null(-1).to_numpy()
    used = np.bincount(codes + 1, minlength=len(coded.dictionary) + 1)[1:] > 0
    distinct = coded.dictionary.filter(used).to_numpy(zero_copy_only=False)
    return in_order(distinct, np.append(np.cumsum(used) - 1, -1)[codes])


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


def check_target(labels: np.ndarray, rows: float) -> None:
    """Refuse labels, found in that many rows, that are measurements or identifiers."""
    classes = len(labels)
    # Codes such as 250.01 are classes too, as long as each comes up often.
    if (classes > 1000 or classes > max(20, rows / 10) or 2 < classes == rows) and _has_fractions(
        labels
    ):
        raise InputError(
            f"The target is continuous: it has {classes:,} distinct numbers, with fractions. "
            "A classifier needs classes; cut it into intervals, or choose another column."
        )
    if classes > max(20, 0.95 * rows):
        raise InputError(
            f"The target is nearly all distinct: {classes:,} values in {rows:,.0f} rows. Is it "
            "continuous, or an identifier? Classes of one row can be added to a fitted model."
        )


def _has_fractions(labels: np.ndarray) -> bool:
    """Whether the labels are all numbers, also as text from a file, and not all whole."""
    if labels.dtype.kind not in "fOU":
        return False
    try:
        numbers = np.array([str(label).replace(",", ".") for label in labels[:1000]], np.float64)
    except ValueError:
        return False
    return bool((numbers != np.rint(numbers)).any())


class Spellings:
    """Reads text as a model's labels, which the library may have made numbers or booleans."""

    def __init__(self, labels: np.ndarray) -> None:
        self._labels = labels
        self._by_value = {label: label for label in labels.tolist()}
        self._by_text = dict(zip(map(tidy, map(str, labels)), self._by_value, strict=True))
        self._dates = labels.dtype if labels.dtype.kind == "M" else None
        self._all_text = all(isinstance(label, str) for label in labels)

    def read(self, texts: np.ndarray, strict: bool = False) -> np.ndarray:
        """A label for each text. Text that is not of the model's type stays, unless `strict`."""
        labels = [self._label(text) for text in texts]
        strays = [each for each in labels if isinstance(each, str) and each not in self._by_value]
        if strict and strays and not any(isinstance(label, str) for label in self._labels):
            raise InputError(
                f"The labels {listed(strays)} are text, but the model's, {listed(self._labels)}, "
                "are not.\nSpell them alike, or fit a new model on all the rows."
            )
        return np.array(labels, object if strays or self._dates is None else self._dates)

    def respelled(self, labels: np.ndarray) -> np.ndarray:
        """Labels of another type, as the model would hold them."""
        return self.read(np.array([*map(str, labels)], object), strict=True)

    def find(self, text: str) -> Any:
        """The class that `text` spells, or None."""
        return self._by_value.get(self._label(tidy(text)))

    def require(self, text: str) -> Any:
        """The class that `text` spells."""
        if (label := self.find(text)) is None:
            raise InputError(f'There is no class "{text}".\n{suggestion(text, self._labels)}')
        return label

    def _label(self, text: str) -> Any:
        if text in self._by_text or self._all_text:
            return self._by_text.get(text, text)
        readers: list[Any] = [int, _number] if self._dates is None else [self._date]
        for reader in readers:
            with suppress(ValueError):
                value = reader(text)
                return self._by_value.get(value, value)
        return text

    def _date(self, text: str) -> Any:
        return np.array(text, self._dates).item()


def _number(text: str) -> float:
    number = _TRUTH[text.lower()] if text.lower() in _TRUTH else float(text)
    if not np.isfinite(number):
        raise ValueError(text)
    return int(number) if float(number).is_integer() else number


def shown_order(labels: Any) -> list[int]:
    """The labels' positions as they are printed: whole numbers by value, also if they are text.

    >>> shown_order(["1", "10", "2"]), shown_order(["1", "10", "2b"])
    ([0, 2, 1], [0, 1, 2])
    """
    positions = list(range(len(labels)))
    if all(isinstance(label, str) for label in labels):
        with suppress(ValueError):
            return sorted(positions, key=lambda at: int(labels[at]))
    return positions


class LabelSlips:
    """Notices labels in a file that look like slips, and says so at most five times."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._by_likeness: dict[str, str] = {}
        self._notes_left = 5

    def notes_on(self, labels: Iterable[str]) -> list[str]:
        """Notes on those of the labels that are new."""
        new = [label for label in labels if label not in self._seen][: 10_000 - len(self._seen)]
        self._seen.update(new)
        notes = [note for label in new if (note := self._slip(label))][: self._notes_left]
        self._notes_left -= len(notes)
        return notes

    def _slip(self, label: str) -> str | None:
        if (alike := self._by_likeness.setdefault(likeness(label), label)) != label:
            return (
                f"The labels {quoted(alike)} and {quoted(label)} look alike, but are "
                "separate classes. If they are one, spell it one way."
            )
        if label.lower() in _SELDOM_A_CLASS:
            return (
                f"The label {quoted(label)} is a class. If its rows have no "
                f"class, give --missing {quoted(label)}."
            )
        return None
