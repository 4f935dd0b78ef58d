"""Which of a frame's columns are numbers, which are categories, and which are neither."""

from typing import Any, Literal

import numpy as np

from quadric.data.frames import Frame, as_frame
from quadric.data.labels import encode
from quadric.data.levels import JUDGED_ROWS, Category, names_rows
from quadric.data.rows import Data, as_rows
from quadric.data.schema import Schema
from quadric.errors import InputError, listed

Role = Literal["numbers", "category", "names"]


def discover(X: Data, categorical: Any = None, without: object = None) -> tuple[Schema, list[str]]:
    """The schema of a first table, as yet without levels, and notes on the columns left out.

    Args:
        categorical: Names or positions of columns that are categories, whatever they hold.
        without: A column that has another use, if the table has it.
    """
    asked = _as_list(categorical)
    frame = as_frame(X, always=bool(asked))
    if frame is None:
        return Schema.of(as_rows(X)), []
    whole = Schema(frame.shape[1], frame.names)
    roles = _roles(frame, {whole.position(column) for column in asked})
    left_out = [
        name for name, role in zip(whole.shown_names, roles, strict=True) if role == "names"
    ]
    kept = [
        at for at, role in enumerate(roles) if role != "names" and whole.shown_names[at] != without
    ]
    if len(kept) < whole.width and not (kept and frame.names):
        raise InputError(
            f"{listed(left_out or [without])} cannot be features: they name the rows. "
            "Leave them out, or list them in categorical."
        )
    names = frame.names and tuple(frame.names[at] for at in kept)
    categories = {place: Category() for place, at in enumerate(kept) if roles[at] == "category"}
    note = f"Left out {listed(left_out, most=20)}: names, IDs or free text."
    return Schema(len(kept), names, categories), [note] * bool(left_out)


def _as_list(columns: Any) -> list[str | int]:
    if columns is None:
        return []
    return [columns] if isinstance(columns, str | int) else list(columns)


def _roles(frame: Frame, asked: set[int]) -> list[Role]:
    if frame.is_plain():
        return ["category" if at in asked else "numbers" for at in range(frame.shape[1])]
    return ["category" if at in asked else _role(cells) for at, cells in enumerate(frame.columns())]


def _role(cells: Any) -> Role:
    kind = str(getattr(cells, "dtype", None) if hasattr(cells, "dtype") else cells.type).lower()
    declared = kind.startswith(("category", "categorical", "enum", "dictionary", "bool"))
    if not (declared or kind.startswith(("object", "str", "large_string", "null", "<u"))):
        return "numbers"
    distinct, codes = encode(getattr(cells, "iloc", cells)[:JUDGED_ROWS])
    counts = np.bincount(codes[codes >= 0], minlength=len(distinct))
    words = np.array([not _is_number(value) for value in distinct], bool)
    if not declared and _are_strays(words, counts):
        return "numbers"
    return "names" if words.any() and names_rows(len(distinct), counts.sum()) else "category"


def _is_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return not isinstance(value, bool | np.bool_)


def _are_strays(words: np.ndarray, counts: np.ndarray) -> bool:
    """Whether the words among these distinct values are slips in a column of numbers."""
    numbers = len(words) - words.sum()
    few = 10 * counts[words].sum() <= counts.sum() or counts[words].sum() == 1 < numbers
    return bool(words.sum() <= 5 and (few or numbers > 20))
