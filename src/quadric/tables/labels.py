"""Labels that look like slips."""

import re
import unicodedata
from collections.abc import Iterable

from quadric.text import quoted

_SELDOM_A_CLASS = {"na", "n/a", "#n/a", "<na>", "nan", "null", "?", "total", "grand total"}
_MOST_REMEMBERED = 10_000
_MOST_NOTES = 5


class LabelSlips:
    """Remarks on labels, each made once."""

    def __init__(self) -> None:
        self._notes: list[str] = []
        self._notes_left = _MOST_NOTES
        self.seen: set[str] = set()
        self._by_likeness: dict[str, str] = {}

    def notes_on(self, labels: Iterable[str]) -> list[str]:
        """What is new to say after these labels."""
        self._notes = []
        for label in labels:
            if label not in self.seen and len(self.seen) < _MOST_REMEMBERED:
                self._meet(label)
        return self._notes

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
