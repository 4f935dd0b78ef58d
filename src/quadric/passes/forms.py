"""Linear forms of a block of rows."""

import numpy as np

from quadric.data.device import HOST, Array, Device
from quadric.lazy import cached
from quadric.passes.compiled import kernel
from quadric.passes.operands import WIDEST, Constants, centred_lines, in_lines, padded, strips

_TINY = 1 << 11  # multiply-adds below which the number of calls is all that matters
_MANY = 48  # forms past which BLAS puts each row's values together, as they will be in the result
_WIDEST_TILE = 768  # features past which a tile and its forms outgrow the cache
_CACHED = 1 << 15  # cells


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
        name = _kernel_name(block := in_lines(block), len(matrix) - self._first)
        saving = 7e-10 * block.size + 4e-10 * len(matrix) * len(block)
        calls = cells / (len(block) * max(matrix.shape))
        compiled = name and kernel(f"scoring.{name}", block.dtype, saving, calls)
        if not compiled and len(matrix) > _MANY:
            values = (device.widen(block) @ matrix.T).T
            values += intercept
            return values
        values, first = np.empty((len(matrix), len(block))), self._first
        values[:first] = intercept[0]
        if compiled:
            forms = self._lines if name == "forms_by_rows" else self._strips
            compiled(block, forms, intercept[first:], values[first:])
        else:
            _multiply(matrix[first:], block, values[first:])
            values[first:] += intercept[first:]
        return values

    @cached
    def _strips(self) -> np.ndarray:
        return strips(self._constants.arrays[0][None, self._first :], triangular=False)

    @cached
    def _lines(self) -> np.ndarray:
        return padded(self._constants.arrays[0][self._first :])


def _kernel_name(block: np.ndarray, forms: int) -> str | None:
    """None where BLAS does as well. Few forms of many features would not repay a copy in a tile."""
    width = block.shape[1]
    if forms > 255 or width > WIDEST or (forms == 1 and block.dtype == np.float64):
        return None
    if block.strides[0] == block.itemsize:
        few = "forms_by_columns" if forms <= 24 and width >= 16 else None
    else:
        few = "forms_by_rows" if forms <= _MANY and width >= max(6 * forms, 24) else None
    return few or ("forms_by_tiles" if width <= _WIDEST_TILE else None)


def _multiply(matrix: np.ndarray, block: np.ndarray, out: np.ndarray) -> None:
    """out = matrix @ block.T. Rows that are read more than once go a cacheful at a time."""
    # BLAS copies both matrices of a product, which takes as long as a few products with a vector.
    singly = 1 < len(matrix) <= 4 and block.shape[1] >= 16
    if singly:
        matrix, out = matrix[:, None], out[:, None]
    read_once = block.dtype == np.float64 and not singly
    step = len(block) if read_once else max(64, _CACHED // block.shape[1])
    for start in range(0, len(block), step):
        part = slice(start, start + step)
        np.matmul(matrix, HOST.widen(block[part]).T, out=out[..., part])
