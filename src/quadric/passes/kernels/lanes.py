"""A vector register as a Numba value: `LANES` float64 numbers with +, − and *.

Numba's own vectoriser handles long loops only, and keeps no block of a product in registers. The
arrays here are matrices of floats whose rows are contiguous. No index is checked or wrapped.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from quadric.passes.hashes import MIXER

_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = binding.get_host_cpu_features().flatten() if _FEATURES is None else _FEATURES
LANES = 8 if "+avx512f" in _FEATURES else 4

_VECTOR, _INDEX, _WORD = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(64), ir.IntType(32)


class _Lanes(types.Type):
    pass


_lanes = _Lanes("quadric.lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _repeated(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _WORD(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_WORD, LANES)(None))


class _Matrix:
    """Emits the instructions that read and write a matrix's cells (i, j) to (i, j + LANES)."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        array = context.make_array(kind)(context, builder, value)
        self.builder, self.data = builder, array.data
        self.shape = cgutils.unpack_tuple(builder, array.shape)
        self.stride = builder.extract_value(array.strides, 0)
        self.vector = ir.VectorType(context.get_data_type(kind.dtype), LANES)
        self.suffix = f"v{LANES}f{kind.dtype.bitwidth}.p0"

    def address(self, i: Any, j: Any) -> Any:
        builder = self.builder
        start = builder.bitcast(self.data, ir.IntType(8).as_pointer())
        row = builder.bitcast(builder.gep(start, [builder.mul(i, self.stride)]), self.data.type)
        return builder.gep(row, [j])

    def holds(self, i: Any, j: Any, height: int) -> Any:
        """Whether that many whole vectors lie inside, from row i down."""
        builder, ends = self.builder, zip((i, j), (height, LANES), self.shape, strict=True)
        inside = (builder.icmp_signed("<=", builder.add(a, _INDEX(b)), c) for a, b, c in ends)
        return builder.and_(*inside)

    def load(self, i: Any, j: Any, whole: bool) -> Any:
        builder, place = self.builder, self._place(i, j, whole)
        if whole:
            cells = builder.load(place, align=1)
        else:
            arguments = place, _WORD(1), self._inside(i, j), self.vector(None)
            cells = self._call("load", self.vector, *arguments)
        return cells if self.vector == _VECTOR else builder.fpext(cells, _VECTOR)

    def store(self, i: Any, j: Any, cells: Any, whole: bool) -> None:
        if whole:
            self.builder.store(cells, self._place(i, j, whole), align=1)
        else:
            arguments = cells, self._place(i, j, whole), _WORD(1), self._inside(i, j)
            self._call("store", ir.VoidType(), *arguments)

    def _place(self, i: Any, j: Any, whole: bool) -> Any:
        builder = self.builder
        if not whole:  # even a masked move is slow on memory that is not mapped
            i = builder.select(builder.icmp_signed("<", i, self.shape[0]), i, _INDEX(0))
        return builder.bitcast(self.address(i, j), self.vector.as_pointer())

    def _inside(self, i: Any, j: Any) -> Any:
        builder, (rows, width) = self.builder, self.shape
        room = builder.select(builder.icmp_signed("<", i, rows), builder.sub(width, j), _INDEX(0))
        steps = ir.VectorType(_INDEX, LANES)(list(range(LANES)))
        return builder.icmp_signed("<", steps, _repeated(builder, room))

    def _call(self, verb: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [each.type for each in arguments])
        name = f"llvm.masked.{verb}.{self.suffix}"
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, arguments)


def _instruction(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Makes `emit(builder, ...)` callable from kernels, with each matrix as a `_Matrix`."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            pairs = zip(signature.args[0], cgutils.unpack_tuple(builder, packed[0]), strict=True)
            arguments = [
                _Matrix(context, builder, kind, value) if isinstance(kind, types.Array) else value
                for kind, value in pairs
            ]
            return emit(builder, *arguments)

        def typed(typing: Any, *kinds: Any) -> Any:
            return result(types.StarArgTuple.from_types(kinds)), generate

        return intrinsic(typed)

    return decorate


def _by_cases(builder: Any, whole: Any, emit: Callable[[bool], None]) -> None:
    """Masked moves are slow on some processors, so they are kept for the edges."""
    with builder.if_else(whole, likely=True) as cases:
        for case, is_whole in zip(cases, (True, False), strict=True):
            with case:
                emit(is_whole)


@_instruction(_lanes)
def repeated(builder: Any, number: Any) -> Any:
    """A float64 in every lane."""
    return _repeated(builder, number)


@_instruction(types.float64)
def summed(builder: Any, cells: Any) -> Any:
    """The sum of the lanes."""
    return reduce(builder.fadd, (builder.extract_element(cells, _WORD(at)) for at in range(LANES)))


@_instruction(_lanes)
def cell(builder: Any, matrix: _Matrix, i: Any, j: Any) -> Any:
    """A float64 matrix[i, j] in every lane."""
    return _repeated(builder, builder.load(matrix.address(i, j)))


@_instruction(_lanes)
def load_whole(builder: Any, matrix: _Matrix, i: Any, j: Any) -> Any:
    """matrix[i, j : j + LANES], which must all lie inside."""
    return matrix.load(i, j, True)


@_instruction(_lanes)
def load(builder: Any, matrix: _Matrix, i: Any, j: Any) -> Any:
    """matrix[i, j : j + LANES], with zeros past the matrix's edges."""
    if "+avx" in _FEATURES:  # elsewhere, as on ARM, a masked load takes a branch for each lane
        return matrix.load(i, j, False)
    cells = cgutils.alloca_once(builder, _VECTOR)
    _by_cases(
        builder, matrix.holds(i, j, 1), lambda whole: builder.store(matrix.load(i, j, whole), cells)
    )
    return builder.load(cells)


@_instruction(types.void)
def store_whole(builder: Any, matrix: _Matrix, i: Any, j: Any, cells: Any) -> None:
    """matrix[i, j : j + LANES] = cells, which must all lie inside."""
    matrix.store(i, j, cells, True)


@_instruction(types.void)
def store(builder: Any, matrix: _Matrix, i: Any, j: Any, cells: Any) -> None:
    """matrix[i, j : j + LANES] = cells, but for those past the matrix's edges."""
    _by_cases(builder, matrix.holds(i, j, 1), lambda whole: matrix.store(i, j, cells, whole))


@_instruction(types.void)
def transpose(
    builder: Any, source: _Matrix, i: Any, j: Any, target: _Matrix, m: Any, n: Any
) -> None:
    """Turn the square of cells at (i, j) over into the one at (m, n), as `load` and `store` do."""
    steps = [_INDEX(step) for step in range(LANES)]

    def swap_corners(rows: list[Any], size: int) -> list[Any]:
        """Swap the two off-diagonal quarters of each square of 2 × size: one shuffle a row."""
        upper = [at - size + LANES if at & size else at for at in range(LANES)]
        orders = [ir.VectorType(_WORD, LANES)([at + by for at in upper]) for by in (0, size)]
        return [
            builder.shuffle_vector(rows[at & ~size], rows[at | size], orders[bool(at & size)])
            for at in range(LANES)
        ]

    def emit(whole: bool) -> None:
        rows = [source.load(builder.add(i, step), j, whole) for step in steps]
        for power in range(LANES.bit_length() - 1):
            rows = swap_corners(rows, 1 << power)
        for step, row in zip(steps, rows, strict=True):
            target.store(builder.add(m, step), n, row, whole)

    _by_cases(builder, builder.and_(source.holds(i, j, LANES), target.holds(m, n, LANES)), emit)


@_instruction(types.void)
def prefetch(builder: Any, matrix: _Matrix, i: Any, j: Any) -> None:
    """Ask for the cache line of matrix[i, j]. Any place will do, since this never faults."""
    place = builder.bitcast(matrix.address(i, j), ir.IntType(8).as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [place.type, _WORD, _WORD, _WORD])
    function = builder.module.declare_intrinsic("llvm.prefetch", [place.type], kind)
    builder.call(function, [place, _WORD(0), _WORD(2), _WORD(1)])


@_instruction(_lanes)
def hashes_of(builder: Any, cells: Any) -> Any:
    """What `hashes.hashes_of` gives."""
    bits = builder.bitcast(cells, ir.VectorType(_INDEX, LANES))
    folded = builder.xor(bits, builder.lshr(bits, _repeated(builder, _INDEX(32))))
    words = builder.trunc(folded, ir.VectorType(_WORD, LANES))
    return builder.sitofp(builder.mul(words, _repeated(builder, _WORD(MIXER))), _VECTOR)


def _define(symbols: tuple[Any, ...], name: str) -> None:
    apply = _instruction(_lanes)(
        lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])
    )
    for symbol in symbols:
        overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _lanes else None)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub,), "fsub")
_define((operator.mul,), "fmul")
