"""A model's arrays, laid out for whatever multiplies rows by them: a device, NumPy or a kernel."""

from typing import Literal

import numpy as np

from quadric.data.device import HOST, Array, Device

WIDEST = 4096
"""Features past which a tile of rows outgrows the cache, and BLAS does better than a kernel."""

_NARROW = 12  # features up to which NumPy does better to turn rows than to loop along each


class Constants:
    """Host arrays, sent to each device once."""

    def __init__(self, *arrays: np.ndarray) -> None:
        self.arrays = arrays
        self._sent: dict[tuple[str, str], tuple[Array, ...]] = {}

    def on(self, device: Device) -> tuple[Array, ...]:
        """The arrays, on that device."""
        if device is HOST:
            return self.arrays
        if (key := (device.xp.__name__, str(device.place))) not in self._sent:
            self._sent[key] = tuple(device.put(array) for array in self.arrays)
        return self._sent[key]


def for_each_class(values: np.ndarray) -> np.ndarray:
    """One value for each class, to meet classes × rows. NumPy is quickest with a lone number."""
    return values.reshape((-1, 1) if len(values) > 1 else ())


def in_lines(block: np.ndarray) -> np.ndarray:
    """The block, or a copy if neither its rows nor its columns are contiguous, as kernels need."""
    return block if block.itemsize in block.strides else np.ascontiguousarray(block)


def centred_lines(block: Array, origin: Array, device: Device = HOST) -> Array:
    """(block − origin).T in float64, for an origin of d × 1. Its memory order is the quickest."""
    if device is not HOST:
        return device.less(block.T, origin)
    return np.subtract(block.T, origin, order=line_order(block))


def line_order(block: np.ndarray) -> Literal["C", "F"]:
    """The memory order for a copy of the block as features × rows."""
    return "F" if block.shape[1] > _NARROW and block.strides[1] == block.itemsize else "C"


def strips(matrices: np.ndarray, triangular: bool) -> np.ndarray:
    """Each four rows of each matrix, transposed and stacked, in the order that kernels read."""
    count, height, width = matrices.shape
    tops = range(0, height, 4)
    depths = [min(top + 4, width) if triangular else width for top in tops]
    stacked, at = np.zeros((count, sum(depths), 4)), 0
    for top, depth in zip(tops, depths, strict=True):
        stacked[:, at : at + depth, : height - top] = matrices[:, top : top + 4, :depth].mT
        at += depth
    return stacked.reshape(-1, 4)


def padded(matrix: np.ndarray) -> np.ndarray:
    """The matrix amid zeros: a multiple of three rows, each an odd number of whole cache lines."""
    height, line = -(-len(matrix) // 3) * 3, 8 * (matrix.shape[1] // 8 + 1 | 1)
    cells = np.zeros(height * line + 8)
    start = -cells.ctypes.data % 64 // 8
    lines = cells[start : start + height * line].reshape(height, line)
    lines[: len(matrix), : matrix.shape[1]] = matrix
    return lines
