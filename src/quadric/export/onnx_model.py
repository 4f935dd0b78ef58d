"""A program as an ONNX model of its own."""

import json
from collections.abc import Callable
from itertools import count

import numpy as np
from onnx import ModelProto, TensorProto, checker, helper

from quadric import __version__
from quadric.errors import InputError
from quadric.export.features import is_numeric
from quadric.export.onnx_nodes import OPSET, TEXT_OPSET, Input, Nodes, labels_of
from quadric.export.program import Program


def onnx_model(program: Program) -> ModelProto:
    """With "X" for all columns of numbers, and one more input for each category of text."""
    schema, outputs = program.schema, ["label", *program.results]
    names, unique = schema.shown_names, _namer({"X", *outputs})
    texts = [at for at, category in schema.categories.items() if not is_numeric(category)]
    plain = [at for at in range(schema.width) if at not in texts]
    inputs = [Input("X", plain, TensorProto.DOUBLE)] * bool(plain)
    inputs += [Input(unique(names[at]), [at], TensorProto.STRING) for at in texts]
    opset = TEXT_OPSET if texts else OPSET
    nodes, constants = Nodes(inputs, opset, unique).answers(program, outputs, TensorProto.DOUBLE)
    if (size := sum(len(each.raw_data) for each in constants)) > 0.99 * checker.MAXIMUM_PROTOBUF:
        raise InputError(
            f"This model takes {size / 2**30:.1f} GiB, and an ONNX file holds 2. "
            "Use fewer features, or the linear model."
        )
    labels = labels_of(program.outcomes)
    shape: list[str | int] = ["rows"] if program.classes is None else ["rows", len(program.classes)]
    graph = helper.make_graph(
        nodes,
        "quadric",
        [helper.make_tensor_value_info(each.name, each.kind, _shape(each)) for each in inputs],
        [
            helper.make_tensor_value_info("label", _kind_of(labels), ["rows"]),
            *(helper.make_tensor_value_info(n, TensorProto.DOUBLE, shape) for n in outputs[1:]),
        ],
        constants,
    )
    opsets = [helper.make_opsetid("", opset), *[helper.make_opsetid("ai.onnx.ml", 2)] * bool(texts)]
    model = helper.make_model_gen_version(
        graph, opset_imports=opsets, producer_name="quadric", producer_version=__version__
    )
    facts = {"inputs": {each.name: [names[at] for at in each.columns] for each in inputs}}
    if program.classes is not None:
        facts["classes"] = labels[: len(program.classes)].tolist()
    helper.set_model_props(model, {name: json.dumps(fact) for name, fact in facts.items()})
    return model


def _kind_of(array: np.ndarray) -> int:
    """An array's type in ONNX."""
    return helper.np_dtype_to_tensor_dtype(array.dtype)


def _shape(source: Input) -> list[str | int]:
    return ["rows"] if source.kind == TensorProto.STRING else ["rows", len(source.columns)]


def _namer(taken: set[str]) -> Callable[[str], str]:
    """Gives a name as it is asked for, or with a number if it is taken."""
    serial = count(1)

    def unique(wanted: str) -> str:
        name = wanted
        while not name or name in taken:
            name = f"{wanted}_{next(serial)}"
        taken.add(name)
        return name

    return unique
