"""How numbers, gaps and labels are spelled in the cells of a table."""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pyarrow as pa

from quadric.errors import InputError
from quadric.lazy import cached
from quadric.tables.arrays import flags, number_array, text_array, values
from quadric.text import printable, quoted

USUAL_GAPS = frozenset(
    {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n"}
    | {"?", ".", "-", "--", "–", "—"}
)

# Wider than what is converted, so that a column of "1,234" gets an error and is not taken for text.
_NUMBER = re.compile(
    r"[-+−]?((\d{1,3}([.,'’\s]\d{3})+|\d+)([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|[-+]?inf(inity)?", re.I
)
_EITHER_MARK = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")


def looks_numeric(cell: str) -> bool:
    """Whether a person would call `cell` a number, in any country."""
    # Accountants write a negative number as (5) or 5-.
    return _NUMBER.fullmatch(cell.removeprefix("(").rstrip(")-")) is not None


@dataclass(frozen=True)
class Spelling:
    """Further spellings of a gap and the `decimal` mark, as the user gave them; a file's `mark`."""

    missing: tuple[str, ...] = ()
    decimal: str | None = None
    mark: str = "."

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f'The decimal mark is "." or ",", not {quoted(str(self.decimal))}.')

    def is_gap(self, cell: str) -> bool:
        """Whether a tidy cell stands for a missing number."""
        return cell.lower() in USUAL_GAPS or cell in self.missing

    @cached
    def gaps(self) -> list[str]:
        """The commonest texts for which `is_gap` holds."""
        cases = (str.lower, str.upper, str.title)
        return [*{case(gap) for gap in USUAL_GAPS for case in cases}, *self.missing]

    def as_in(self, cells: Iterable[str], separator: str) -> "Spelling":
        """The spelling of a file, given its first cells."""
        return replace(self, mark=self._decimal_mark(cells, separator))

    def _decimal_mark(self, cells: Iterable[str], separator: str) -> str:
        """The mark of most decimals. "1,234" is evidence for neither."""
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

    def numbers(self, columns: Sequence[pa.Array], rows: int) -> np.ndarray:
        """Columns of text as rows × columns: NaN for a gap, and infinity for what is no number."""
        import pyarrow.compute as pc

        cells = pa.chunked_array(columns, pa.string()).combine_chunks()
        found = self._plain_numbers(cells)
        odd = np.flatnonzero(np.isinf(found))
        cells = pc.utf8_trim_whitespace(cells.take(number_array(odd)))
        gaps = flags(pc.is_in(pc.utf8_lower(cells), text_array([*USUAL_GAPS, "-nan"])))
        gaps |= flags(pc.is_in(cells, text_array(self.missing))) | flags(cells.is_null())
        found[odd] = np.where(gaps, np.nan, self._plain_numbers(self._mended(cells)))
        return found.reshape(len(columns), rows).T

    def _plain_numbers(self, cells: pa.Array) -> np.ndarray:
        import pyarrow.compute as pc

        number = rf"^[-+]?(\d+[{self.mark}]?\d*|[{self.mark}]\d+)([eE][-+]?\d+)?$"
        plain, found = pc.match_substring_regex(cells, number), np.full(len(cells), np.inf)
        dotted = pc.replace_substring(cells.filter(plain), self.mark, ".")
        found[flags(plain)] = values(dotted.cast(pa.float64()))
        return found

    def _mended(self, cells: pa.Array) -> pa.Array:
        """The cells with a plain minus, and without the marks that group thousands."""
        import pyarrow.compute as pc

        # The other mark groups thousands only if the user has said which mark is which.
        group = "[ \u00a0\u202f'’" + (".,".replace(self.mark, "") if self.decimal else "") + "]"
        cells = pc.replace_substring(cells, "−", "-")
        grouped = rf"^[-+]?[1-9]\d{{0,2}}({group}\d{{3}})+([{self.mark}]\d*)?$"
        joined = pc.replace_substring_regex(cells, group, "")
        return pc.if_else(pc.match_substring_regex(cells, grouped), joined, cells)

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
    if re.fullmatch(r"[-+]?(inf(inity)?|[\d.]+e\+?\d{3,})", cell, re.I):
        return "is infinite", f"Fix the cell, or {as_missing}"
    if _NUMBER.fullmatch(cell) and ("," in cell or "." in cell):
        return (
            "has a mark that could be a decimal mark or a thousands separator",
            'Fix the cell, or give the decimal mark with --decimal "." or --decimal ",".',
        )
    return "is not a number", f"Fix the cell, or {as_missing}"
