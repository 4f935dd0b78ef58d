"""Between labels as files and options spell them, and labels as a model holds them."""

from contextlib import suppress
from typing import Any

import numpy as np

from quadric.errors import InputError, listed, suggestion
from quadric.text import tidy

_TRUTH = {"true": True, "false": False}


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
