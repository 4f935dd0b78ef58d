"""How numbers, gaps and labels are spelled in the cells of a table."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from quadric.errors import InputError
from quadric.lazy import cached
from quadric.tables.arrays import flags, number_array, text_array, values
from quadric.text import quoted

_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
DASHES = frozenset({"-", "--", "–", "—"})
USUAL_GAPS = DASHES | _ERRORS | {"", "na", "n/a", "<na>", "nan", "null", "none", "\\n", "?", "."}
# "None", "Na" and a dash can be levels of a category.
_NO_LEVEL = {"", "NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "?", "."}
_NO_LEVEL |= {*map(str.upper, _ERRORS)}

_SIGNS = "%$€£¥"
# Wider than what is converted, so that a column of "1,234" gets an error and is not taken for text.
# Accountants write a negative number as (5) or 5-.
_NUMBER = re.compile(
    r"\(?[-+−]?([$€£¥]\s?-?)?((\d{1,3}([.,'’\s]\d{3})+|\d+)([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?"
    rf"(\s?[{_SIGNS}])?[)-]*|[-+]?inf(inity)?",
    re.I,
)
_EITHER_MARK = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_PLAIN_NUMBERS = re.compile(r"(?:-?[0-9]++(?:\.[0-9]++)?+(?:e-[0-9]++)?+\0)++")
_MOST_VOTES = 1000


def looks_numeric(cell: str) -> bool:
    """Whether a person would call `cell` a number, in any country."""
    plain = cell.removeprefix("-").replace(".", "", 1).isdecimal()  # which is quicker
    return plain or _NUMBER.fullmatch(cell) is not None


def are_plain_numbers(cells: Sequence[str]) -> bool:
    """Whether all the cells are numbers as programs write them. One look spares one at each."""
    return _PLAIN_NUMBERS.fullmatch("\0".join([*cells, ""])) is not None


def rough_number(cell: str) -> float:
    """About what a cell is worth, before the file's spelling is known, or else NaN."""
    try:
        return float(re.sub(r"[^-\d.eE]|[.](?=.*[.])", "", cell.replace(",", ".")))
    except ValueError:
        return np.nan


@dataclass(frozen=True)
class Spelling:
    """How a file spells numbers and gaps.

    Attributes:
        missing: Further spellings of a gap.
        decimal: The decimal mark if it is certain, so that the other mark groups thousands.
        mark: The decimal mark that is read.
        signs: The signs for money and per cent that are passed over.
        truth: Whether true and false are the numbers 1 and 0.
    """

    missing: tuple[str, ...] = ()
    decimal: str | None = None
    mark: str = "."
    signs: str = ""
    truth: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f'The decimal mark is "." or ",", not {quoted(str(self.decimal))}.')

    def is_gap(self, cell: str) -> bool:
        """Whether a tidy cell stands for a missing number."""
        return cell.lower() in USUAL_GAPS or cell in self.missing

    def without_gaps(self, cells: Sequence[str]) -> Sequence[str]:
        """The tidy cells that are no gap."""
        if not self.missing and are_plain_numbers(cells):
            return cells
        return [cell for cell in cells if not self.is_gap(cell)]

    def is_no_level(self, cell: str) -> bool:
        """Whether a tidy cell stands for a missing level of a category."""
        return cell in _NO_LEVEL or cell in self.missing

    @cached
    def gaps(self) -> list[str]:
        """The commonest texts for which `is_gap` holds."""
        cases = (str.lower, str.upper, str.title)
        return [*{case(gap) for gap in USUAL_GAPS for case in cases}, *self.missing]

    def as_in(self, columns: Iterable[Sequence[str]], separator: str) -> "Spelling":
        """The spelling of a file, given the first cells of its columns."""
        columns = list(columns)
        mark, certain = (self.decimal, True) if self.decimal else _decimal_mark(columns, separator)
        text = "".join(map("".join, columns))
        seen = [sign for sign in _SIGNS if sign in text]
        signs = "".join(sign for sign in seen if any(_has_sign(c, sign) for c in columns))
        return replace(self, mark=mark, decimal=mark if certain else None, signs=signs)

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
        """The cells with a plain minus, and without signs and the marks that group thousands."""
        import pyarrow.compute as pc

        cells, space = pc.replace_substring(cells, "−", "-"), " \u00a0\u202f"
        if self.signs:
            ends = rf"^([-+]?)[{self.signs}][{space}]?|[{space}]?[{self.signs}]$"
            cells = pc.replace_substring_regex(cells, ends, r"\1")
        if self.truth:
            cells = pc.replace_substring_regex(cells, "^(?i:true)$", "1")
            cells = pc.replace_substring_regex(cells, "^(?i:false)$", "0")
        other, decimals = ".,".replace(self.mark, ""), rf"[{self.mark}]\d*"
        sure = f"[{space}'’{other if self.decimal else ''}]"
        # Where the decimal mark is not certain, the cell itself must show what the other one is.
        shown = rf"[{other}]\d{{3}}(([{other}]\d{{3}})+({decimals})?|{decimals})"
        groups = rf"({sure}\d{{3}})+({decimals})?|{shown}"
        grouped = pc.match_substring_regex(cells, rf"^[-+]?[1-9]\d{{0,2}}({groups})$")
        joined = pc.replace_substring_regex(cells, f"[{space}'’{other}]", "")
        return pc.if_else(grouped, joined, cells)

    def blank_out(self, numbers: np.ndarray) -> None:
        """Turn the numbers that stand for a gap, such as -999, into NaN, in place."""
        for text in self.missing:
            try:
                numbers[numbers == float(text.replace(",", "."))] = np.nan
            except ValueError:
                continue


def _decimal_mark(columns: Sequence[Sequence[str]], separator: str) -> tuple[str, bool]:
    """The mark of most decimals, and whether a cell such as 1,234.5 makes it certain.

    1.234 is evidence for neither. Where it may well be thousands, the other mark is chosen, so that
    reading it is an error.
    """
    marked = (c for c in chain.from_iterable(zip(*columns, strict=True)) if "," in c or "." in c)
    cells = [re.sub(r"[^\d.,e]", "", c) for c in islice(filter(looks_numeric, marked), _MOST_VOTES)]
    marks = [re.sub("[^.,]", "", cell) for cell in cells if not _EITHER_MARK.fullmatch(cell)]
    marks = [each for each in marks if each != "..."]  # as likely an IP address
    if not marks:
        thousands = separator == ";" or (bool(cells) and any(map(_has_dotted_thousands, columns)))
        return "," if thousands else ".", False
    # The last mark is the decimal one, unless it is repeated.
    for_comma = {each for each in marks if each.endswith(",") != each.endswith(each[-1] * 2)}
    comma = 2 * sum(each in for_comma for each in marks) > len(marks)
    certain = any(len(each) > 1 for each in marks if (each in for_comma) == comma)
    return "," if comma else ".", certain


def _has_dotted_thousands(column: Sequence[str]) -> bool:
    """Whether a column has cells such as 1.125, beside whole numbers in the hundreds."""
    hundreds = sum(len(cell) == 3 and cell.isdecimal() for cell in column)
    return hundreds > 1 and any("." in cell and _EITHER_MARK.fullmatch(cell) for cell in column)


def _has_sign(column: Sequence[str], sign: str) -> bool:
    """Whether nearly all of a column's numbers, other than 0, have that sign."""
    if sign not in "".join(column):
        return False
    numbers = [cell for cell in column if looks_numeric(cell) and cell != "0"]
    return sum(sign in cell for cell in numbers) > 0.9 * len(numbers)
