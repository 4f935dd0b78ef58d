"""Results on stdout and notes on stderr. Users' text is shown as typed, less control characters."""

import json
import math
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from quadric.layout import Cells, aligned
from quadric.text import printable

Result = dict[str, Any]
"""What `--json` prints. The text form is made from it."""

MOST_LINES = 40
"""Longer tables are cut short; `--json` has all of them."""

saved: list[str] = []
"""The model file that this command has replaced, if any. From then on it exits with 0."""


def save(value: Any, path: str) -> None:
    """Save a model or an estimate. It must be the last thing that a command does but print."""
    from quadric.storage import records

    def identity() -> int | None:
        return os.stat(path).st_ino if os.path.exists(path) else None

    before = identity()
    try:
        records.save(value, path)
        saved.append(path)
    except BaseException:
        if identity() != before:  # a signal may come just after the file is replaced
            saved.append(path)
        raise


def note(*sentences: str) -> None:
    """Tell the user something that is not part of the result."""
    for sentence in dict.fromkeys(sentences):
        print("Note:", printable(sentence), file=sys.stderr)


def present(result: Result, as_json: bool, lines: Callable[[Result], Iterable[str]]) -> None:
    """Print a result as JSON, or as its `lines`."""
    if as_json:
        print(json.dumps(_plain(result), allow_nan=False))
    else:
        print("\n".join(map(printable, lines(result))))


def table(header: Cells, rows: Sequence[Cells]) -> list[str]:
    """An empty line, then aligned columns: the first to the left, the others to the right."""
    lines = ["", *aligned([header, *rows[:MOST_LINES]])]
    if len(rows) > MOST_LINES:
        lines.append(f"and {len(rows) - MOST_LINES:,} more; --json has them all.")
    return lines


def _plain(value: Any) -> Any:
    """Lists for arrays, and null for the numbers that JSON lacks."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if isinstance(value, str | int | None) else str(value)
