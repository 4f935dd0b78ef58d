"""A column of class labels, from text to codes."""

import re
import unicodedata
from collections.abc import Collection

import numpy as np

from quadric.tables.parts import Texts
from quadric.text import quoted, tidy

_SELDOM_A_CLASS = {"na", "n/a", "#n/a", "<na>", "nan", "null", "?", "total", "grand total"}
_MOST_REMEMBERED = 10_000
_MOST_NOTES = 5


class LabelCoder:
    """Codes each batch's labels, and adds to `notes` when one looks like a slip."""

    def __init__(self, missing: Collection[str], notes: list[str]) -> None:
        self._missing = {"", *missing}
        self._notes = notes
        self._notes_left = _MOST_NOTES
        self.seen: set[str] = set()
        self._by_likeness: dict[str, str] = {}

    def encode(self, texts: Texts) -> tuple[np.ndarray, np.ndarray]:
        """The distinct labels, and each row's index into them, or -1."""
        labels: dict[str, int] = {}
        recoded = [
            -1 if label in self._missing else labels.setdefault(label, len(labels))
            for label in map(tidy, texts.distinct)
        ]
        for label in labels:
            if label not in self.seen and len(self.seen) < _MOST_REMEMBERED:
                self._meet(label)
        codes = np.array(recoded, dtype=np.intp)[texts.indices]
        return np.array(list(labels), dtype=object), codes

    def _meet(self, label: str) -> None:
        self.seen.add(label)
        alike = self._by_likeness.setdefault(_likeness(label), label)
        if alike != label:
            self._note(
                f"The labels {quoted(alike)} and {quoted(label)} look alike, but are "
                "separate classes. If they are one, spell it one way."
            )
        elif label.lower() in _SELDOM_A_CLASS:
            self._note(
                f"The label {quoted(label)} is a class. If its rows have no "
                f"class, give --missing {quoted(label)}."
            )

    def _note(self, note: str) -> None:
        if self._notes_left:
            self._notes_left -= 1
            self._notes.append(note)


def _likeness(label: str) -> str:
    """A label without its letter case, letter width, spaces, and final "." or ".0"."""
    return re.sub(r"[\s\x00]|\.0*$", "", unicodedata.normalize("NFKC", label).casefold())
