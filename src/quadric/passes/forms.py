"""Linear forms of a block of rows."""

import numpy as np

from quadric.data.device import HOST, Array, Device
from quadric.lazy import cached
from quadric.passes.compiled import in_lines, kernel
from quadric.passes.operands import Constants, centred_lines, padded, strips

_TINY = 1 << 11  # multiply-adds below which the number of calls is all that matters
_MANY = 48  # forms past which each row's values lie together, as they will in the result


class LinearForms:
    """matrix (x − origin) + intercept, for a matrix of outputs × features."""

    def __init__(self, matrix: np.ndarray, origin: np.ndarray, intercept: np.ndarray) -> None:
        self.work = matrix.size / 4 + 2 * matrix.shape[1]
        # Subtracting the origin costs a sweep, and only matters where it would cancel digits.
        self._centres = (np.abs(matrix) @ np.abs(origin)).max(initial=0) > 1e3
        folded = intercept if self._centres else intercept - matrix @ origin
        self._constants = Constants(np.ascontiguousarray(matrix), origin[:, None], folded[:, None])
        # The first of two classes' forms is a constant, and needs no product.
        self._first = int(len(matrix) == 2 and not matrix[0].any())

    def __call__(self, block: Array, device: Device = HOST, cells: int = 0) -> Array:
        """Outputs × rows. `cells` is the size of the whole job, which may warrant a kernel."""
        matrix, origin, intercept = self._constants.on(device)
        block = centred_lines(block, origin, device).T if self._centres else block
        if device is not HOST:
            return matrix @ device.widen(block).T + intercept
        if len(block) * matrix.size <= _TINY:
            return matrix.dot(block.T) + intercept
        if len(matrix) > _MANY:
            values = (device.widen(block) @ matrix.T).T
            values += intercept
            return values
        values = np.empty((len(matrix), len(block)))
        values[: self._first] = intercept[0]
        self._write(in_lines(block), values[self._first :], cells)
        return values

    def _write(self, block: np.ndarray, out: np.ndarray, cells: int) -> None:
        """The forms that are not constants."""
        matrix, _, intercept = self._constants.arrays
        matrix, intercept = matrix[self._first :], intercept[self._first :]
        name = _kernel_name(block, len(out))
        saving = (2e-10 if block.itemsize == 8 else 6e-10) * block.size + 4e-10 * out.size
        if compiled := kernel(f"scoring.{name}", block.dtype, saving, cells / block.size):
            forms = self._strips if name == "forms_by_tiles" else self._lines
            compiled(block, forms, intercept, out)
            return
        step = len(block) if block.itemsize == 8 else max(64, (1 << 15) // block.shape[1])
        for start in range(0, len(block), step):  # rows are widened while they are in the cache
            part = slice(start, start + step)
            np.matmul(matrix, HOST.widen(block[part]).T, out=out[:, part])
        out += intercept

    @cached
    def _strips(self) -> np.ndarray:
        return strips(self._constants.arrays[0][None, self._first :], triangular=False)

    @cached
    def _lines(self) -> np.ndarray:
        return padded(self._constants.arrays[0][self._first :])


def _kernel_name(block: np.ndarray, forms: int) -> str:
    """Few forms of many features would not repay the copy into a tile."""
    if block.strides[0] == block.itemsize:
        few = forms <= 8 and block.shape[1] >= 8 * forms
        return "forms_by_columns" if few else "forms_by_tiles"
    return "forms_by_rows" if block.shape[1] >= max(6 * forms, 24) else "forms_by_tiles"
