"""How numbers, gaps and labels are spelled in the cells of a table."""

import math
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from quadric.errors import InputError
from quadric.text import printable, quoted

USUAL_GAPS = frozenset(
    {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n"}
    | {"?", ".", "-", "--", "–", "—"}
)

_SPACES = " \t\r\n\u00a0\u202f"
# Wider than what is converted, so that a column of "1,234" gets an error and is not taken for text.
_NUMBER = re.compile(
    r"[-+−]?((\d{1,3}([.,'’\s]\d{3})+|\d+)([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|[-+]?inf(inity)?", re.I
)
_EITHER_MARK = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")


def literal(text: str) -> str:
    """`text` as an SQL string."""
    return "'" + text.replace("'", "''") + "'"


def looks_numeric(cell: str) -> bool:
    """Whether a person would call `cell` a number, in any country."""
    # Accountants write a negative number as (5) or 5-.
    return _NUMBER.fullmatch(cell.removeprefix("(").rstrip(")-")) is not None


@dataclass(frozen=True)
class Spelling:
    """What the user said about cells: further spellings of a gap, and the decimal mark."""

    missing: tuple[str, ...] = ()
    decimal: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f'The decimal mark is "." or ",", not {quoted(str(self.decimal))}.')

    def is_gap(self, cell: str) -> bool:
        """Whether a tidy cell stands for a missing number."""
        return cell.lower() in USUAL_GAPS or cell in self.missing

    def is_gap_sql(self, cell: str) -> str:
        """`is_gap` as a condition on an SQL text expression."""
        text = f"trim(coalesce({cell}, ''), {literal(_SPACES)})"
        usual = ", ".join(map(literal, sorted(USUAL_GAPS)))
        given = ", ".join(map(literal, ["", *self.missing]))
        return f"(list_contains([{usual}], lower({text})) OR list_contains([{given}], {text}))"

    def decimal_mark(self, cells: Iterable[str], separator: str) -> str:
        """The decimal mark of a file, given its first cells. "1,234" is evidence for neither."""
        if self.decimal:
            return self.decimal
        marked = [cell for cell in cells if ("," in cell) != ("." in cell)]
        marked = list(islice(filter(looks_numeric, marked), 1000))
        if not marked:
            return "," if separator == ";" else "."
        clear = [
            cell
            for cell in marked
            if not _EITHER_MARK.fullmatch(cell) and cell.count(",") + cell.count(".") == 1
        ]
        return "," if 2 * sum("," in cell for cell in clear) > len(clear) else "."

    def number_sql(self, cell: str, mark: str) -> str:
        """SQL for the number in a text cell: NaN for a gap, and infinity for anything else."""
        other = "," if mark == "." else "."
        text = f"replace(trim({cell}, {literal(_SPACES)}), '−', '-')"
        # The other mark groups thousands only if the user has said which mark is which.
        groups = "[ \u00a0\u202f'’" + (other if self.decimal else "") + "]"
        grouped = literal(rf"[-+]?[1-9]\d{{0,2}}({groups}\d{{3}})+([{mark}]\d*)?")
        ungrouped = f"regexp_replace({text}, {literal(groups)}, '', 'g')"

        def cast(text: str) -> str:
            if mark == ",":
                text = f"if(contains({text}, '.'), NULL, replace({text}, ',', '.'))"
            return f"try_cast({text} AS DOUBLE)"

        # DuckDB evaluates each later case only for the few cells that the earlier ones left.
        return f"""coalesce({cast(cell)}, CASE
            WHEN {cell} IS NULL OR {self.is_gap_sql(cell)} THEN 'NaN'::DOUBLE
            WHEN regexp_full_match({text}, {grouped}) THEN {cast(ungrouped)}
            ELSE {cast(text)} END, 'Infinity'::DOUBLE)"""

    def blank_out(self, numbers: np.ndarray) -> None:
        """Turn the numbers that stand for a gap, such as -999, into NaN, in place."""
        for text in self.missing:
            try:
                numbers[numbers == float(text.replace(",", "."))] = np.nan
            except ValueError:
                continue


def why_not_a_number(cell: str) -> tuple[str, str]:
    """The cause and the way out, for a cell that gave no finite number."""
    as_missing = f"treat it as missing with --missing {printable(shlex.quote(cell[:60]))}."
    try:
        infinite = math.isinf(float(cell))
    except ValueError:
        infinite = False
    if infinite:
        return "is infinite", f"Fix the cell, or {as_missing}"
    if _NUMBER.fullmatch(cell) and ("," in cell or "." in cell):
        return (
            "has a mark that could be a decimal mark or a thousands separator",
            'Fix the cell, or give the decimal mark with --decimal "." or --decimal ",".',
        )
    return "is not a number", f"Fix the cell, or {as_missing}"
