"""Tables as aligned text."""

import math
from collections.abc import Sequence

from quadric.text import printable

Cells = Sequence[object]


def aligned(rows: Sequence[Cells]) -> list[str]:
    """A line for each row, with the first column to the left and the others to the right."""
    cells = [[printable(shown(cell)) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        pads = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        rest = (f"  {pad}{cell}" for pad, cell in zip(pads[1:], row[1:], strict=True))
        lines.append(f"{row[0]}{pads[0]}{''.join(rest)}".rstrip())
    return lines


def shown(value: object, digits: int = 5) -> str:
    """A cell's text. A number that does not exist is a dash."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)


def amount(count: float) -> str:
    """A number of rows, which weights can make fractional."""
    return f"{count:,.0f}" if count >= 1e4 else f"{count:,.5g}"


def counted(count: float, one: str, many: str = "") -> str:
    """A count with its noun.

    >>> counted(1, "class", "classes"), counted(1200, "row")
    ('1 class', '1,200 rows')
    """
    return f"{amount(count)} {one if count == 1 else many or one + 's'}"


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
