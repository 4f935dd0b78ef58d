"""Squared Mahalanobis distances of a block of rows from each class's centre."""

import numpy as np

from quadric.data.device import HOST, Array, Device
from quadric.lazy import cached
from quadric.passes.compiled import Kernel, kernel
from quadric.passes.forms import LinearForms
from quadric.passes.operands import (
    WIDEST,
    Constants,
    centred_lines,
    for_each_class,
    in_lines,
    line_order,
    strips,
)

_TINY = 1 << 13  # multiply-adds below which the number of calls is all that matters
FAR = 1e3
"""Whitened distance between a centre and the origin past which an expanded square cancels."""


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

    def __call__(self, block: Array, device: Device = HOST, cells: int = 0) -> Array:
        """Classes × rows. `cells` is the size of the whole job, which may warrant a kernel."""
        if self.width == 1 and device is HOST:
            return self._of_one_feature(block)
        lone = self.classes == 1 and not self.diagonal and device is HOST
        if block.shape[0] * self._multiplies <= (4 * _TINY if lone else _TINY):
            return self._of_one_class(block) if lone else self._about_each_centre(block, device)
        # Whitening about a common origin cancels half the digits that an expanded square does.
        if self.shared and not self.diagonal and self.separation <= FAR**2:
            whiten, whitened = self._whitening
            return whitened(whiten(block, device, cells).T, device, cells)
        if device is HOST and (compiled := self._kernel(block, cells)):
            out = np.empty((self.classes, len(block)))
            compiled(in_lines(block), *self._packed, out)
            return out
        if lone and self.width <= 24:
            return self._of_one_class(block)
        if self.separation > (FAR if self.diagonal else FAR**2):
            each = [self._about_each_centre(block, device, k) for k in range(self.classes)]
            return device.xp.concat(each)
        if self.diagonal:
            return self._by_expansion(block, device)
        return self._by_panels(block, device)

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

    def _of_one_feature(self, block: np.ndarray) -> np.ndarray:
        centres, factors = self._numbers
        whitened = block.T - centres
        whitened *= factors
        whitened *= whitened
        return whitened

    @cached
    def _numbers(self) -> tuple[np.ndarray, np.ndarray]:
        return for_each_class(self.centres), for_each_class(self.factors)

    def _of_one_class(self, block: np.ndarray) -> np.ndarray:
        centre, factor, ones = self._lone
        whitened = factor.dot(centred_lines(block, centre))
        whitened *= whitened
        return ones.dot(whitened)

    @cached
    def _lone(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.centres.T, self.factors[0], np.ones((1, self.width))

    def _about_each_centre(self, block: Array, device: Device, only: int | None = None) -> Array:
        """The distances by their definition, of all classes or of `only` one."""
        centres, turned = self._plain.on(device)
        if only is not None:
            centres = centres[only : only + 1, ...]
            turned = turned if self.shared else turned[only : only + 1, ...]
        centred = device.less(block, centres)
        whitened = centred * turned if self.diagonal else centred @ turned
        return device.xp.vecdot(whitened, whitened)

    @cached
    def _plain(self) -> Constants:
        turned = self.factors[:, None, :] if self.diagonal else self.factors.mT
        return Constants(self.centres[:, None, :], turned)

    @cached
    def _whitening(self) -> tuple[LinearForms, "Distances"]:
        whiten = LinearForms(self.factors[0], self.origin, np.zeros(self.width))
        return whiten, Distances(self.whitened_centres, np.ones((1, self.width)))

    def _kernel(self, block: np.ndarray, cells: int) -> Kernel | None:
        if self.width > WIDEST:
            return None
        name = "scoring.diagonal_distances" if self.diagonal else "scoring.distances"
        saving = block.size * (1e-9 + (not self.diagonal) * 7e-10 * self.classes)
        calls = cells / (len(block) * max(self.width, self.classes))
        return kernel(name, block.dtype, saving, calls)

    @cached
    def _packed(self) -> tuple[np.ndarray, np.ndarray]:
        factors = np.broadcast_to(self.factors, (self.classes, *self.factors.shape[1:]))
        packed = np.array(factors, order="C") if self.diagonal else strips(factors, triangular=True)
        return np.ascontiguousarray(self.centres), packed

    def _by_expansion(self, block: Array, device: Device) -> Array:
        origin, squares, linear, constant = self._expansion.on(device)
        centred = centred_lines(block, origin, device)
        out = linear @ centred
        centred *= centred
        out += squares @ centred
        out += constant
        return device.xp.abs(out)  # rounding may leave a row at a centre just below zero

    @cached
    def _expansion(self) -> Constants:
        whitened = self.whitened_centres
        constant = np.vecdot(whitened, whitened)[:, None]
        linear = -2 * whitened * self.factors
        return Constants(self.origin[:, None], self.factors**2, linear, constant)

    def _by_panels(self, block: Array, device: Device) -> Array:
        """Many classes' triangles in one product, a band of their rows at a time."""
        origin, *panels = (self._low_panels if device is HOST else self._tall_panels).on(device)
        lines, (length, _) = _under_ones(block, origin, device), block.shape
        cells = max(1 << 17 if device is HOST else 1 << 27, 256 * length)
        group, parts = max(1, cells // length // panels[0].shape[1]), []
        for first in range(0, self.classes, group):
            chosen = slice(first, min(first + group, self.classes))
            parts.append(_sums_of_squares(panels[0][chosen, ...], lines, device))
            for panel in panels[1:]:
                parts[-1] += _sums_of_squares(panel[chosen, ...], lines, device)
        return parts[0] if len(parts) == 1 else device.xp.concat(parts)

    @cached
    def _low_panels(self) -> Constants:
        # Lower bands skip more zeros, and taller ones go over the rows less often.
        return self._panels(8 * max(1, round((self.width / self.classes / 8) ** 0.5)))

    @cached
    def _tall_panels(self) -> Constants:
        return self._panels(64 * (1 + self.width // 512))

    def _panels(self, height: int) -> Constants:
        """The origin, then bands of all the triangles, each cut off where its zeros begin.

        A band's first column holds −factor (centre − origin), to meet a line of ones.
        """
        panels = []
        for top in range(0, self.width, height):
            band = slice(top, top + height)
            parts = [-self.whitened_centres[:, band, None], self.factors[:, band, : band.stop]]
            panels.append(np.concatenate(parts, axis=2))
        return Constants(self.origin[:, None], *panels)


def _under_ones(block: Array, origin: Array, device: Device) -> Array:
    """A line of ones, and then `centred_lines`."""
    if device is not HOST:
        ones = device.zeros(1, block.shape[0]) + 1
        return device.xp.concat([ones, centred_lines(block, origin, device)])
    lines = np.empty((block.shape[1] + 1, len(block)), order=line_order(block))
    lines[0] = 1
    np.subtract(block.T, origin, out=lines[1:], order=line_order(block))
    return lines


def _sums_of_squares(panel: Array, lines: Array, device: Device) -> Array:
    """Classes × rows: the squared lengths of a panel's bands times the lines that they reach."""
    xp, (classes, height, reach) = device.xp, panel.shape
    whitened = xp.reshape(panel, (-1, reach)) @ lines[:reach, :]
    whitened = xp.reshape(whitened, (classes, height, -1))
    if device is HOST:
        return np.einsum("khn,khn->kn", whitened, whitened)
    return xp.linalg.vector_norm(whitened, axis=1) ** 2
