"""The fitting and scoring passes for rows on a device, such as a GPU, through the array API.

Waiting for a result stalls the device, so nothing is read back until a pass is over.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from quadric.data.device import BLOCK_CELLS, Array, Device, to_host
from quadric.data.rows import Rows


def sum_on_device(
    shift: np.ndarray, rows: Rows, codes: np.ndarray, weights: np.ndarray | None, matrices: int
) -> tuple[np.ndarray, np.ndarray]:
    """With r = row − shift: the sums (classes × 4 × features), and that many matrices Σ w r rᵀ.

    The sums are Σ w r, then Σ w r² if there are no matrices, then NaN for the two of hashes.
    """
    (classes, width), device, xp = shift.shape, rows.device, rows.device.xp
    origins = device.put(shift)
    firsts: dict[int, Array] = defaultdict(float)
    seconds: dict[int, Array] = defaultdict(float)
    for k, block, roots in _blocks_of_one_class(rows, codes, weights):
        residuals = device.less(block, origins[k, :])
        if roots is not None:
            residuals *= roots[:, None]
        firsts[k] += xp.sum(residuals, axis=0) if roots is None else roots @ residuals
        if matrices:
            seconds[k if matrices > 1 else 0] += residuals.T @ residuals
        else:
            seconds[k] += xp.sum(residuals * residuals, axis=0)
    sums = np.zeros((classes, 4, width))
    products = np.zeros((matrices, width, width) if matrices else (1, 0, 0))
    sums[:, 2:] = np.nan
    for totals, place in (firsts, sums[:, 0]), (seconds, products if matrices else sums[:, 1]):
        for k, total in totals.items():
            place[k] = to_host(total)
    return sums, products


def _blocks_of_one_class(
    rows: Rows, codes: np.ndarray, weights: np.ndarray | None
) -> Iterator[tuple[int, Array, Array]]:
    """A class, some of its rows that have weight, and the roots of their weights or None."""
    device, xp = rows.device, rows.device.xp
    for start, stop in _spans(rows.length, rows.width):
        block, own, roots = device.floats(rows.block(start, stop)), codes[start:stop], None
        if weights is not None:  # rows without weight sort first, and are passed over
            own = np.where(weights[start:stop] > 0, own, -1)
            roots = device.put(np.sqrt(weights[start:stop]))
        if own.min() == own.max() >= 0:
            yield int(own[0]), block, roots
            continue
        order = xp.argsort(device.put(own), stable=True)
        edges = np.bincount(own + np.int32(1)).cumsum().tolist()
        for k in np.flatnonzero(np.diff(edges)).tolist():
            index = order[edges[k] : edges[k + 1]]
            chosen_roots = None if roots is None else xp.take(roots, index, axis=0)
            yield k, xp.take(block, index, axis=0), chosen_roots


def score_on_device(
    rows: Rows,
    measure: Callable[[Array, Device, int], Array],
    correct: Callable[[np.ndarray, np.ndarray], np.ndarray],
    finish: Callable[[Array, Device, int], Array],
    outputs: int,
    bound: float,
) -> Array:
    """`score.score_rows`. A block with a gap or a remote row is corrected on the host."""
    device, xp = rows.device, rows.device.xp

    def finished(values: Array) -> Array:
        values = finish(values, device, 0)
        return values if values.ndim == 1 else values.T

    def corrected(start: int, stop: int) -> Array:
        block = rows.on_host(start, stop)
        rows.refuse_infinity(block, start)
        values = np.array(to_host(measure(rows.block(start, stop), device, 0)))
        return device.put(correct(block, values))

    if not rows.length:
        return finished(device.zeros(outputs, 1))[:0, ...]
    spans, answers, sizes = _spans(rows.length, 2 * (rows.width + outputs)), [], []
    with np.errstate(all="ignore"):
        for span in spans:
            values = measure(rows.block(*span), device, 0)
            sizes.append(xp.linalg.vector_norm(values))
            answers.append(finished(values))
        for at in np.flatnonzero(~(to_host(xp.stack(sizes)) < bound)):
            answers[at] = finished(corrected(*spans[at]))
    return xp.concat(answers)


def _spans(length: int, cells_per_row: int) -> list[tuple[int, int]]:
    step = max(1, BLOCK_CELLS // cells_per_row)
    return [(start, min(start + step, length)) for start in range(0, length, step)]
