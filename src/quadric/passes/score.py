"""The scoring pass: something measured of each row, block by block.

Values travel as classes × rows, so that NumPy's inner loops run over rows.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from quadric.data.device import HOST, Array, Device
from quadric.data.rows import Rows
from quadric.passes.compiled import copy_transposed
from quadric.passes.on_device import score_on_device
from quadric.passes.threads import over_spans

Measure = Callable[[Array, Device, int], Array]
Correction = Callable[[np.ndarray, np.ndarray], np.ndarray]

SMALL = 1 << 13
"""Cells that are scored as one block, whatever their shape."""

_FEW_ROWS = 48  # what a kernel takes at a time
_BUFFER = 512  # cells. NumPy copies an operand that it broadcasts along a line shorter than this


def score_rows(
    rows: Rows,
    measure: Measure,
    correct: Correction,
    finish: Measure,
    outputs: int,
    work: float,
    bound: float = 1e150,
) -> Array:
    """`finish(measure(block))` for all rows: rows × outputs, or a vector if `finish` gives one.

    `measure` gives outputs × rows, at `work` multiply-adds a row. Inputs are not checked in a
    sweep of their own. Instead, a block whose values are not together below `bound` in size is
    looked at on the host, and `correct(block, values)` deals with gaps and overflow.
    """
    if rows.device is not HOST:
        if (direct := rows.direct()) is rows:
            return score_on_device(rows, measure, correct, finish, outputs, bound)
        answers = score_rows(direct, measure, correct, finish, outputs, work, bound)
        return rows.device.answer(answers)
    score_block = partial(_score_block, rows, measure, correct, finish, bound)
    if rows.length * (rows.width + outputs) <= SMALL or rows.length <= _step(rows.width, outputs):
        return np.ascontiguousarray(score_block(0, rows.length, 0).T)
    like = finish(np.zeros((outputs, 1)), HOST, 0)
    out = np.empty((rows.length, *like.shape[:-1]), like.dtype)
    score_span = partial(_score_span, score_block, rows, outputs, out)
    over_spans(score_span, rows.length, rows.length * (work + 8 * outputs))
    return out


@np.errstate(all="ignore")
def measured_if_plain(block: np.ndarray, measure: Measure) -> np.ndarray | None:
    """`measure(block)`, unless it needs a correction. For a `SMALL` block, calls are the cost."""
    values = measure(block, HOST, 0)
    return values if (flat := values.ravel("K")).dot(flat) < np.inf else None


def unchanged(values: Array, device: Device, cells: int) -> Array:
    """The `finish` that does nothing."""
    return values


def only_output(values: Array, device: Device, cells: int) -> Array:
    """The `finish` that gives a vector for a single output."""
    return values[0, :]


@np.errstate()  # restores the size of the buffer
def _score_span(
    score_block: Callable[[int, int, int], np.ndarray],
    rows: Rows,
    outputs: int,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    step, cells = _step(rows.width, outputs), rows.length * max(rows.width, outputs)
    np.setbufsize(_BUFFER)
    for first in range(start, stop, step):
        last = min(first + step, stop)
        values = score_block(first, last, cells)
        if values.flags.f_contiguous:
            out[first:last] = values.T
        else:
            copy_transposed(values, out[first:last], out.size)


@np.errstate(all="ignore")
def _score_block(
    rows: Rows,
    measure: Measure,
    correct: Correction,
    finish: Measure,
    bound: float,
    start: int,
    stop: int,
    cells: int,
) -> np.ndarray:
    block = rows.block(start, stop)
    values = measure(block, HOST, cells)
    if not (flat := values.ravel("K")).dot(flat) < bound * bound:
        rows.refuse_infinity(block, start)
        values = correct(HOST.widen(block), values)
    return finish(values, HOST, cells)


def _step(width: int, outputs: int) -> int:
    """A block fits the cache unless BLAS needs it taller. Powers of two would collide in it."""
    across = width + outputs
    tall = min(512, (1 << 21) // across, max((1 << 17) // outputs, 2 * _FEW_ROWS))
    step = max(min((1 << 19) // across, (1 << 16) // outputs), tall, 1)
    return (step // _FEW_ROWS | 1) * _FEW_ROWS if step >= _FEW_ROWS else step
