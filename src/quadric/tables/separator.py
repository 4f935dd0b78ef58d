"""What separates the cells of a text file."""

import re
from statistics import median_high, mode

from quadric.errors import InputError
from quadric.tables.cells import looks_numeric
from quadric.text import quoted

_MARKS = ",\t;|"
FEWEST_LINES = 30


def likely_separator(name: str, head: bytes) -> str:
    """The separator, from the start of a file. A space stands for any run of spaces and tabs."""
    bare = re.sub(rb'"(?<![^,;|\s]")[^"]*"', b"quoted", head).splitlines()[:FEWEST_LINES]
    lines = [line.decode(errors="replace").strip(" ") for line in bare if line.strip()]
    mark = _commonest_mark(lines)
    if not lines or not _spaces_fit_better(lines, mark):
        return mark
    if all(map(looks_numeric, lines[1:])):  # one column, with spaces between its thousands?
        if " " not in lines[0]:
            return mark
        raise _unclear(name, " ")
    return " "


def check_split(name: str, separator: str, header: list[str], rows: list[list[str]]) -> None:
    """Raise if another separator is left inside the header and, beside a digit, the first row."""
    names, row = "".join(header), "".join(rows[0] if rows else [])
    if any(mark in names and re.search(rf"\d{mark}|{mark}\d", row) for mark in ";\t"):
        raise _unclear(name, separator)


def _unclear(name: str, separator: str) -> InputError:
    return InputError(
        f"{name}: it is unclear whether {quoted(separator)} separates the cells.\n"
        "Give the separator with --separator."
    )


def _commonest_mark(lines: list[str]) -> str:
    """In the first line that is no short title. The rows' decimal commas would outvote it."""
    counts = [[line.count(mark) for mark in _MARKS] for line in lines]
    usual = median_high([sum(each) for each in counts if any(each)] or [0])
    first = next((each for each in counts if 3 * sum(each) > usual), [0])
    return _MARKS[first.index(max(first))]


def _spaces_fit_better(lines: list[str], mark: str) -> bool:
    """Whether the lines have equally many words, under a header that `mark` does not split."""
    words = [re.findall(r"[^ \t]+", line) for line in lines]
    width = mode(map(len, reversed(words)))
    rows = [line for line, each in zip(lines, words, strict=True) if len(each) == width]
    header = next(line for line, each in zip(lines, words, strict=True) if len(each) >= width - 1)
    if width < 2 or 2 * len(rows) < len(lines):
        return False
    if 2 * sum(mark in line for line in rows) < len(rows):
        return True
    numbers = [sum(map(looks_numeric, rows[-1].split(each))) for each in (None, mark)]
    return mark == "," and mark not in header and numbers[0] > numbers[1]
