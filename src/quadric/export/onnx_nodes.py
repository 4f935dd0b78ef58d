"""The ONNX back end. Values travel as columns × rows, so that inner loops run over rows.

Inputs and outputs are rows × columns. Nodes that turn out not to be needed are dropped at the end.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto, TensorProto, defs, helper, numpy_helper

from quadric.data.levels import Category
from quadric.errors import InputError
from quadric.export.features import spellings
from quadric.export.program import Program
from quadric.export.values import Backend

OPSET, TEXT_OPSET = 13, 20
"""The oldest operator sets that can hold a model, and one that reads text."""

_LONG_ROW = 8  # from this many columns, an inner loop over them beats a transposition
_OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "larger": "Max",
    "smaller": "Min",
    "abs": "Abs",
    "sqrt": "Sqrt",
    "log": "Log",
    "exp": "Exp",
}


class Input(NamedTuple):
    """A tensor of the graph that holds some `columns` of the schema.

    Numbers are rows × columns, of any type. Text is one column, in any shape.
    """

    name: str
    columns: list[int]
    kind: int


class Tensor(NamedTuple):
    """`width` × rows. Where a tensor of rows × `width` holds the same, `by_row` names that."""

    name: str
    width: int
    by_row: str | None = None


class Nodes(Backend[Tensor]):
    """Collects the `nodes` and `constants` of a graph. `unique` makes up names for its tensors."""

    def __init__(self, inputs: list[Input], opset: int, unique: Callable[[str], str]) -> None:
        super().__init__()
        needed = TEXT_OPSET if any(each.kind == TensorProto.STRING for each in inputs) else OPSET
        if opset < needed:
            raise InputError(f"This model needs a target_opset of {needed} or more, not {opset}.")
        self._inputs, self._opset, self._unique = inputs, opset, unique
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._positions: dict[str, str] = {}

    def answers(
        self, program: Program, names: list[str], kind: int
    ) -> tuple[list[NodeProto], list[TensorProto]]:
        """All that the label and the results need, which get these `names`. Results are `kind`."""
        results = [self.built(value) for value in program.results.values()]
        outputs = [self._label(program, results[0])]
        for result in results:
            rows = self._flat(result.name) if program.classes is None else self._by_row(result)
            outputs.append(
                rows if kind == TensorProto.DOUBLE else self._node("Cast", rows, to=kind)
            )
        for old, new in zip(outputs, names, strict=True):
            self._rename(old, new)
        needed, nodes = set(names), []
        for node in reversed(self._nodes):
            if node.output[0] in needed:
                needed.update(node.input)
                nodes.append(node)
        return nodes[::-1], [each for each in self._constants if each.name in needed]

    def numbers(self, columns: list[int], negligible: np.ndarray | None = None) -> Tensor:
        parts, places = [], []
        for name, own, kind in self._inputs:
            if not {*own}.isdisjoint(columns):
                is_double = kind == TensorProto.DOUBLE
                rows = name if is_double else self._node("Cast", name, to=TensorProto.DOUBLE)
                parts.append(self._of_rows(rows, len(own)))
                places += own
        whole = parts[0] if len(parts) == 1 else self.concat(*parts)
        if places == columns:
            return whole
        where = {column: at for at, column in enumerate(places)}
        return self.take(whole, np.array([where[column] for column in columns]))

    def code(self, column: int, category: Category) -> Tensor:
        (source,) = (each for each in self._inputs if column in each.columns)
        if source.kind == TensorProto.STRING:
            return self._of_positions(self._text_codes(source.name, category))
        order = np.argsort(category.identifiers)
        values = category.identifiers[order]
        edges = np.append(-np.inf, np.column_stack([values, np.nextafter(values, np.inf)]))
        codes = np.full(len(edges), len(values))
        codes[1::2] = order
        found = self._search(self.numbers([column]), edges)
        return self._of_positions(self._node("Gather", codes, found))

    def constant(self, values: np.ndarray) -> Tensor:
        column = values[:, None].astype(np.float64)
        return Tensor(self._name_of(column), len(values), self._name_of(column.T))

    def unary(self, function: str, x: Tensor) -> Tensor:
        if function == "square":
            return self.binary("multiply", x, x)
        return Tensor(self._node(_OPERATORS[function], x.name), x.width)

    def binary(self, function: str, left: Tensor, right: Tensor) -> Tensor:
        width = max(left.width, right.width)
        if function == "below":
            less = self._node("Less", left.name, right.name)
            return Tensor(self._node("Cast", less, to=TensorProto.DOUBLE), width)
        if left.by_row and right.by_row and left.width == right.width >= _LONG_ROW:
            return self._of_rows(self._node(_OPERATORS[function], left.by_row, right.by_row), width)
        return Tensor(self._node(_OPERATORS[function], left.name, right.name), width)

    def linear(self, x: Tensor, matrix: np.ndarray, intercepts: np.ndarray) -> Tensor:
        # Not MatMul: onnxruntime folds a neighbouring factor into that, in single precision.
        matrix, added = matrix * 1.0, [intercepts] * bool(intercepts.any())
        if x.by_row:
            return self._of_rows(self._node("Gemm", x.by_row, matrix.T, *added), len(matrix))
        added = [each[:, None] for each in added]
        return Tensor(self._node("Gemm", matrix, x.name, *added), len(matrix))

    def take(self, x: Tensor, columns: np.ndarray) -> Tensor:
        return Tensor(self._node("Gather", x.name, columns), len(columns))

    def concat(self, *parts: Tensor) -> Tensor:
        name = self._node("Concat", *(part.name for part in parts), axis=0)
        return Tensor(name, sum(part.width for part in parts))

    def sum(self, x: Tensor, groups: int) -> Tensor:
        return self._reduced("ReduceSum", x, groups)

    def max(self, x: Tensor, groups: int) -> Tensor:
        return self._reduced("ReduceMax", x, groups)

    def softmax(self, x: Tensor) -> Tensor:
        return self._of_rows(self._node("Softmax", self._by_row(x), axis=1), x.width)

    def lookup(self, position: Tensor, table: np.ndarray) -> Tensor:
        if position.name not in self._positions:
            flat = self._flat(position.name)
            self._positions[position.name] = self._node("Cast", flat, to=TensorProto.INT64)
        rows = self._node("Gather", table * 1.0, self._positions[position.name])
        return self._of_rows(rows, table.shape[1])

    def piecewise(self, x: Tensor, edges: np.ndarray, coefficients: np.ndarray) -> Tensor:
        found = self._search(x, edges)
        step = self._node("Sub", x.name, self._node("Gather", edges, found))
        total, *lower = (self._node("Gather", each, found) for each in coefficients.T[::-1])
        for coefficient in lower:
            total = self._node("Add", self._node("Mul", total, step), coefficient)
        return Tensor(total, 1)

    def _label(self, program: Program, witness: Tensor) -> str:
        """The last label, for a row whose `witness` is NaN."""
        best = self._node("ArgMax", self._by_row(self.built(program.merits)), axis=1, keepdims=0)
        total = self._node("ReduceSum", self._by_row(witness), np.array([1]), keepdims=0)
        chosen = self._node("Where", self._node("Equal", total, total), best, np.array(-1))
        labels = labels_of(program.outcomes)
        if labels.dtype.kind == "i" and labels.tolist() == [*range(len(labels) - 1), -1]:
            return chosen
        return self._node("Gather", labels, chosen)

    def _of_rows(self, rows: str, width: int) -> Tensor:
        return Tensor(self._node("Transpose", rows), width, rows)

    def _by_row(self, x: Tensor) -> str:
        return x.by_row or self._node("Transpose", x.name)

    def _rename(self, old: str, new: str) -> None:
        for names in (each for node in self._nodes for each in (node.input, node.output)):
            names[:] = [new if name == old else name for name in names]

    def _search(self, x: Tensor, edges: np.ndarray) -> str:
        """(n,), the position of the last edge that is not above x, or else 0: by bisection."""
        rounds = max(len(edges) - 1, 1).bit_length()
        padded = self._name_of(np.append(edges, np.full(2**rounds - len(edges), np.nan)))
        flat, found = self._flat(x.name), self._name_of(np.array(0))
        for step in 2 ** np.arange(rounds)[::-1]:
            trial = self._node("Add", found, np.array(step))
            passed = self._node("GreaterOrEqual", flat, self._node("Gather", padded, trial))
            found = self._node("Where", passed, trial, found)
        return found

    def _text_codes(self, name: str, category: Category) -> str:
        """Splitting a text into at most one word trims it. A blank text has none."""
        words = self._node("StringSplit", self._flat(name), maxsplit=0)
        self._nodes[-1].output.append(self._unique("count"))
        known, unseen = spellings(category), len(category.levels)
        codes = self._node(
            "LabelEncoder",
            words,
            domain="ai.onnx.ml",
            keys_strings=list(known),
            values_int64s=[at - unseen for at in known.values()],
            default_int64=0,
        )
        padded = self._node("Pad", codes, np.array([0, 0, 0, 1]))
        return self._node(
            "Add", self._node("Gather", padded, np.array(0), axis=1), np.array(unseen)
        )

    def _of_positions(self, positions: str) -> Tensor:
        row = self._node("Reshape", positions, np.array([1, -1]))
        name = self._node("Cast", row, to=TensorProto.DOUBLE)
        self._positions[name] = positions
        return Tensor(name, 1)

    def _reduced(self, operator: str, x: Tensor, groups: int) -> Tensor:
        whole = groups == 1
        shape = np.array([groups, x.width // groups, -1])
        runs, axes = x.name if whole else self._node("Reshape", x.name, shape), [int(not whole)]
        if "axes" in defs.get_schema(operator, self._opset).attributes:
            return Tensor(self._node(operator, runs, axes=axes, keepdims=int(whole)), groups)
        return Tensor(self._node(operator, runs, np.array(axes), keepdims=int(whole)), groups)

    def _flat(self, name: str) -> str:
        return self._node("Reshape", name, np.array([-1]))

    def _node(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._name_of(each) for each in inputs]
        name = self._unique(operator.lower())
        self._nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def _name_of(self, constant: np.ndarray) -> str:
        self._constants.append(numpy_helper.from_array(constant, self._unique("constant")))
        return self._constants[-1].name


def labels_of(outcomes: np.ndarray) -> np.ndarray:
    """The outcomes in a type of ONNX, and last the label of a row that has no answer."""
    if outcomes.dtype.kind == "f":
        return np.append(outcomes.astype(np.float64), np.nan)
    if outcomes.dtype.kind in "biu" and np.abs(outcomes * 1.0).max() < 2.0**63:
        whole = outcomes.astype(np.int64)
        return np.append(whole, min(whole.min(), 0) - 1)
    return np.array([*map(str, outcomes), ""], object)
