"""What the columns of a file's first rows are like, against which an odd row shows."""

from collections import Counter
from collections.abc import Sequence

from quadric.tables.cells import USUAL_GAPS, looks_numeric

Row = Sequence[str]

_OUTER_COLUMNS = 100


def is_word(cell: str) -> bool:
    """Whether a cell is neither a number nor a gap."""
    return cell.lower() not in USUAL_GAPS and not looks_numeric(cell)


def cell_of(row: Row, column: int) -> str:
    """A cell of a row that may be too short."""
    return row[column] if column < len(row) else ""


class Profile:
    """The columns of some rows. Of a very wide table, those at either end stand for all.

    Attributes:
        values: For each column, how often each value other than a gap occurs.
        numeric: The columns that hold mostly numbers.
        repeating: The columns of text whose values recur, as labels do.
    """

    def __init__(self, rows: Sequence[Row], width: int) -> None:
        self.rows, self.width = rows, width
        self.values: dict[int, Counter[str]] = {}
        self.numeric: list[int] = []
        self.repeating: list[int] = []
        for at in sorted({*range(width)[:_OUTER_COLUMNS], *range(width)[-_OUTER_COLUMNS:]}):
            cells = (cell_of(row, at) for row in rows)
            values = self.values[at] = Counter(c for c in cells if c.lower() not in USUAL_GAPS)
            numbers = sum(count for value, count in values.items() if looks_numeric(value))
            if 2 * numbers >= values.total() > 0:
                self.numeric.append(at)
            elif 0 < 3 * len(values) <= 2 * values.total():
                self.repeating.append(at)

    def numbers_in(self, row: Row) -> list[int]:
        """The numeric columns in which `row` has a number."""
        return [at for at in self.numeric if looks_numeric(cell_of(row, at))]

    def words_in(self, row: Row) -> list[int]:
        """The numeric columns in which `row` has a word."""
        return [at for at in self.numeric if is_word(cell_of(row, at))]

    def familiar_in(self, row: Row) -> list[int]:
        """The repeating columns in which `row` has one of the known values."""
        return [at for at in self.repeating if cell_of(row, at) in self.values[at]]
