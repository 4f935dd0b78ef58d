"""The scoring pass: squared distances or linear forms of rows, block by block.

Values travel as classes × rows, so that NumPy's inner loops run over rows.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from quadric.data.device import HOST, Array, Device, to_host
from quadric.data.rows import Rows
from quadric.lazy import cached
from quadric.passes.compiled import WIDEST, Kernel, copy_transposed, in_lines, kernel
from quadric.passes.threads import over_spans

_TINY = 1 << 13  # multiply-adds below which the number of calls is all that matters
FAR = 1e3
"""Whitened distance between a centre and the origin past which an expanded square cancels."""


class _Constants:
    """Host arrays, sent to each device once."""

    def __init__(self, *arrays: np.ndarray) -> None:
        self._on: dict[Any, tuple[Array, ...]] = {None: arrays}

    def on(self, device: Device) -> tuple[Array, ...]:
        key = None if device is HOST else (device.xp.__name__, str(device.place))
        if key not in self._on:
            self._on[key] = tuple(device.put(array) for array in self._on[None])
        return self._on[key]


class LinearForms:
    """matrix (x − origin) + intercept, for a matrix of outputs × features."""

    def __init__(self, matrix: np.ndarray, origin: np.ndarray, intercept: np.ndarray) -> None:
        self.work = matrix.size / 4 + 2 * matrix.shape[1]
        # Subtracting the origin costs a sweep, and only matters where it would cancel digits.
        self._centres = (np.abs(matrix) @ np.abs(origin)).max(initial=0) > 1e3
        folded = intercept if self._centres else intercept - matrix @ origin
        self._constants = _Constants(np.ascontiguousarray(matrix), origin, folded[:, None])

    def __call__(self, block: Array, device: Device = HOST, cells: int = 0) -> Array:
        """Outputs × rows. `cells` is the size of the whole job, which may warrant a kernel."""
        matrix, origin, intercept = self._constants.on(device)
        block = device.less(block, origin) if self._centres else block
        if compiled := _kernel_for("linear_forms", block, device, cells):
            values = np.empty((len(matrix), len(block)))
            compiled(in_lines(block), self._strips, intercept, values)
            return values
        block = device.widen(block)
        # With many outputs, each row's values lie together, as they will in the result.
        values = (block @ matrix.T).T if matrix.shape[0] > 48 else matrix @ block.T
        values += intercept
        return values

    @cached
    def _strips(self) -> np.ndarray:
        return _strips(self._constants.on(HOST)[0][None], triangular=False)


class Distances:
    """|factor_k (x − centre_k)|² for each class k.

    `factors` holds lower triangles (classes × d × d) or diagonals (classes × d). A single factor
    serves all classes.
    """

    def __init__(self, centres: np.ndarray, factors: np.ndarray) -> None:
        self.centres, self.factors = centres, factors
        self.classes, self.width = centres.shape
        self.diagonal = factors.ndim == 2
        self.shared = len(factors) < self.classes
        self._multiplies = max(factors.size, centres.size)
        self.work = self._multiplies / 8 + centres.size
        turned = factors[:, None, :] if self.diagonal else factors.swapaxes(1, 2)
        self._plain = _Constants(centres[:, None, :], turned)

    def __call__(self, block: Array, device: Device = HOST, cells: int = 0) -> Array:
        """Classes × rows. `cells` is the size of the whole job, which may warrant a kernel."""
        if block.shape[0] * self._multiplies <= _TINY:
            return self._about_each_centre(block, device, slice(None))
        # Whitening about a common origin cancels half the digits that an expanded square does.
        if self.shared and not self.diagonal and self.separation <= FAR**2:
            whiten, whitened = self._whitening
            return whitened(whiten(block, device, cells).T, device, cells)
        name = "diagonal_distances" if self.diagonal else "distances"
        if compiled := _kernel_for(name, block, device, cells):
            out = np.empty((self.classes, len(block)))
            compiled(in_lines(block), *self._packed, out)
            return out
        if self.separation > (FAR if self.diagonal else FAR**2):
            return self.directly(block, device)
        if self.diagonal:
            return self._by_expansion(block, device)
        return self._by_panels(block, device)

    def directly(self, block: Array, device: Device = HOST) -> Array:
        """The same distances by their definition, a class at a time."""
        each = [
            self._about_each_centre(block, device, slice(k, k + 1)) for k in range(self.classes)
        ]
        return device.xp.concat(each)

    @cached
    def origin(self) -> np.ndarray:
        """A point amid the centres."""
        return self.centres[0] + (self.centres - self.centres[0]).mean(axis=0)

    @cached
    def whitened_centres(self) -> np.ndarray:
        """factor_k (centre_k − origin), classes × d."""
        apart = self.centres - self.origin
        if self.diagonal:
            return apart * self.factors
        if self.shared:
            return apart @ self.factors[0].T
        return (self.factors @ apart[:, :, None])[:, :, 0]

    @cached
    def separation(self) -> float:
        """The largest whitened coordinate of a centre."""
        return float(np.abs(self.whitened_centres).max())

    def _about_each_centre(self, block: Array, device: Device, chosen: slice) -> Array:
        centres, turned = self._plain.on(device)
        if chosen.stop is not None:
            centres = centres[chosen, ...]
            turned = turned if self.shared else turned[chosen, ...]
        centred = device.less(block, centres)
        whitened = centred * turned if self.diagonal else centred @ turned
        return device.xp.vecdot(whitened, whitened)

    @cached
    def _whitening(self) -> tuple[LinearForms, "Distances"]:
        whiten = LinearForms(self.factors[0], self.origin, np.zeros(self.width))
        return whiten, Distances(self.whitened_centres, np.ones((1, self.width)))

    @cached
    def _packed(self) -> tuple[np.ndarray, np.ndarray]:
        factors = np.broadcast_to(self.factors, (self.classes, *self.factors.shape[1:]))
        packed = (
            np.array(factors, order="C") if self.diagonal else _strips(factors, triangular=True)
        )
        return np.ascontiguousarray(self.centres), packed

    @cached
    def _expansion(self) -> _Constants:
        whitened = self.whitened_centres
        constant = np.vecdot(whitened, whitened)[:, None]
        return _Constants(self.origin, self.factors**2, -2 * whitened * self.factors, constant)

    def _by_expansion(self, block: Array, device: Device) -> Array:
        origin, squares, linear, constant = self._expansion.on(device)
        centred = device.less(block, origin)
        out = linear @ centred.T
        centred *= centred
        out += squares @ centred.T
        out += constant
        return device.xp.abs(out)  # rounding may leave a row at a centre just below zero

    @cached
    def _low_panels(self) -> _Constants:
        # Lower bands skip more zeros, and taller ones go over the rows less often.
        return self._panels(8 * max(1, round((self.width / self.classes / 8) ** 0.5)))

    @cached
    def _tall_panels(self) -> _Constants:
        return self._panels(64 * (1 + self.width // 512))

    def _panels(self, height: int) -> _Constants:
        """The origin, then bands of all the triangles, each cut off where its zeros begin.

        A band's first column holds −factor (centre − origin), to meet a column of ones.
        """
        panels = []
        for top in range(0, self.width, height):
            band = slice(top, top + height)
            parts = [-self.whitened_centres[:, band, None], self.factors[:, band, : band.stop]]
            panels.append(np.concatenate(parts, axis=2))
        return _Constants(self.origin, *panels)

    def _by_panels(self, block: Array, device: Device) -> Array:
        xp, length = device.xp, block.shape[0]
        origin, *panels = (self._low_panels if device is HOST else self._tall_panels).on(device)
        centred = device.empty(length, self.width + 1)
        if device is not HOST:
            centred[:, 1:] = device.less(block, origin)
        else:
            centred = centred if block.flags.c_contiguous else centred.reshape(-1, length).T
            np.subtract(block, origin, out=centred[:, 1:])
        centred[:, 0] = 1.0
        out = device.zeros(self.classes, length)
        for panel in panels:
            _, height, reach = panel.shape
            group = max(
                1, max(1 << 17 if device is HOST else 1 << 27, 256 * length) // length // height
            )
            for first in range(0, self.classes, group):
                chosen = slice(first, min(first + group, self.classes))
                whitened = xp.reshape(panel[chosen, ...], (-1, reach)) @ centred[:, :reach].T
                whitened = xp.reshape(whitened, (-1, height, length))
                if device is HOST:
                    out[chosen] += np.einsum("khn,khn->kn", whitened, whitened)
                else:
                    out[chosen, :] += xp.linalg.vector_norm(whitened, axis=1) ** 2
        return out


def _kernel_for(name: str, block: Array, device: Device, cells: int) -> Kernel | None:
    if device is not HOST or block.shape[1] > WIDEST:
        return None
    return kernel(f"scoring.{name}", block.dtype, 4e-9 * block.size, cells / max(block.size, 1))


def _strips(matrices: np.ndarray, triangular: bool) -> np.ndarray:
    """Each eight rows of each matrix, transposed and stacked, in the order that kernels read."""
    count, height, width = matrices.shape
    tops = range(0, height, 8)
    depths = [min(top + 8, width) if triangular else width for top in tops]
    strips, at = np.zeros((count, sum(depths), 8)), 0
    for top, depth in zip(tops, depths, strict=True):
        strips[:, at : at + depth, : height - top] = matrices[:, top : top + 8, :depth].mT
        at += depth
    return strips.reshape(-1, 8)


Measure = Callable[[Array, Device, int], Array]


def score_rows(
    rows: Rows,
    measure: Measure,
    correct: Callable[[np.ndarray, np.ndarray], np.ndarray],
    finish: Measure,
    outputs: int,
    work: float,
    bound: float = 1e150,
) -> Array:
    """`finish(measure(block))` for all rows: rows × outputs, or a vector if `finish` gives one.

    `measure` gives outputs × rows, at `work` multiply-adds a row. Inputs are not checked in a
    sweep of their own. Instead, a block whose values are not together below `bound` in size is
    looked at on the host, and `mend(block, values)` corrects them for gaps and overflow.
    """
    device, cells = rows.device, rows.length * max(rows.width, outputs)
    if device is not HOST and (direct := rows.direct()) is not rows:
        answers = score_rows(direct, measure, correct, finish, outputs, work, bound)
        return device.xp.asarray(answers, device=device.place)
    # A block fits the cache unless BLAS needs it taller. Powers of two would collide in the cache.
    across = rows.width + outputs
    tall = min(512, (1 << 21) // across, max((1 << 17) // outputs, 80))
    step = max(min((1 << 19) // across, (1 << 16) // outputs), tall, 1)
    step = step // 80 * 80 + 40 if step >= 80 else step
    if device is not HOST:
        step = max(1, (1 << 25) // across)
    totals: dict[int, Array] = {}

    def score_block(start: int, stop: int, checked: bool = device is HOST) -> Array:
        values = measure(rows.block(start, stop), device, cells)
        if not checked:
            totals[start] = device.xp.sum(values)  # read at the end, so that no block waits
        elif device is not HOST or not (flat := values.ravel("K")) @ flat < bound**2:
            block = rows.on_host(start, stop)
            rows.refuse_infinity(block, start)
            values = device.put(correct(block, np.array(to_host(values))))
        return finish(values, device, cells)

    def score_span(start: int, stop: int) -> None:
        with np.errstate(all="ignore"):
            for first in range(start, stop, step):
                last = min(first + step, stop)
                store(first, last, score_block(first, last))

    def store(start: int, stop: int, values: Array) -> None:
        if values.ndim == 1:
            out[start:stop] = values
        elif device is HOST:
            copy_transposed(values, out[start:stop], cells)
        else:
            out[start:stop, :] = values.T

    with np.errstate(all="ignore"):
        if device is HOST and rows.length <= step:
            return np.ascontiguousarray(score_block(0, rows.length).T)
        like = finish(device.zeros(outputs, 1), device, cells)
        out = device.xp.empty(
            (rows.length, *like.shape[:-1]), dtype=like.dtype, device=device.place
        )
        over_spans(score_span, rows.length, rows.length * (work + 8 * outputs) * (device is HOST))
        if totals:
            for start, total in zip(
                totals, to_host(device.xp.stack([*totals.values()])), strict=True
            ):
                if not abs(total) < bound:
                    stop = min(start + step, rows.length)
                    store(start, stop, score_block(start, stop, checked=True))
    return out


def unchanged(values: Array, device: Device, cells: int) -> Array:
    """The `finish` that does nothing."""
    return values
