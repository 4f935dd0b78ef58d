"""skl2onnx's converter for the classifiers, the detector and the stepwise selector."""

from typing import Any

import numpy as np
import skl2onnx
from onnx import ModelProto, TensorProto
from skl2onnx.common import data_types
from sklearn.exceptions import NotFittedError

from quadric.errors import InputError
from quadric.export.onnx_nodes import Input, Nodes, labels_of
from quadric.export.program import core_of, program_of

# skl2onnx hands these to the last step of any pipeline. The outputs are always plain tensors.
_OPTIONS = {"zipmap": [True, False], "nocl": [True, False]}
_PASSING_ON = ("SklearnIdentity", "SklearnCast")


def pipeline_model(pipeline: Any) -> ModelProto:
    """Of a pipeline that takes one array of numbers."""
    if not hasattr(pipeline, "n_features_in_"):
        raise NotFittedError("This pipeline is not fitted yet. Call fit first.")
    rows = data_types.DoubleTensorType([None, pipeline.n_features_in_])
    try:
        return skl2onnx.to_onnx(pipeline, initial_types=[("X", rows)])
    except RuntimeError as error:
        raise InputError(
            f"skl2onnx cannot convert this pipeline for one array of numbers: {error}\n"
            "If its steps need named columns or text, call skl2onnx.to_onnx(pipeline, frame)."
        ) from error


def outputs_of(estimator: Any, scope: Any, inputs: list[Any]) -> list[Any]:
    """Declare an estimator's outputs. Only a registered class may be given options."""
    kind = type(estimator)
    if kind not in scope.registered_models["aliases"]:
        alias = f"Quadric{kind.__name__}"
        skl2onnx.update_registered_converter(
            kind, alias, set_shapes, convert, parser=_parse, options=_OPTIONS
        )
    kinds = {type(each.type) for each in inputs} - {data_types.StringTensorType}
    single = kinds == {data_types.FloatTensorType}
    numbers = data_types.FloatTensorType if single else data_types.DoubleTensorType
    if _is_selector(estimator):
        return [scope.declare_local_variable(*each) for each in _selected(estimator, inputs)]
    program = program_of(core_of(estimator), strict=False)
    label = data_types.guess_data_type(labels_of(program.outcomes))[0][1]
    shape = [None] if program.classes is None else [None, len(program.classes)]
    typed = {"label": type(label)([None])} | {name: numbers(shape) for name in program.results}
    return [scope.declare_local_variable(name, each) for name, each in typed.items()]


def set_shapes(operator: Any) -> None:
    """They were declared with the outputs. A label is no input for a further step."""
    further = [each.type for each in operator.outputs[0].operators_inputs_]
    if not _is_selector(operator.raw_operator) and {*further} - {*_PASSING_ON}:
        name = type(operator.raw_operator).__name__
        raise InputError(f"A {name} converts only as the last step of a pipeline.")


def convert(scope: Any, operator: Any, container: Any) -> None:
    """Add an estimator's nodes to skl2onnx's graph."""
    estimator, names = operator.raw_operator, [each.full_name for each in operator.outputs]
    if _is_selector(estimator):
        return _convert_selector(scope, operator, container)
    model = core_of(estimator)
    inputs = _inputs(operator.inputs, model.schema.names, model.schema.width)
    graph = Nodes(inputs, container.target_opset_onnx, scope.get_unique_variable_name)
    kind = data_types.guess_proto_type(operator.outputs[1].type)
    nodes, constants = graph.answers(program_of(model, strict=False), names, kind)
    container.nodes.extend(nodes)
    container.initializers.extend(constants)
    container.node_domain_version_pair_sets |= {
        (node.domain, 2 if node.domain else container.target_opset_onnx) for node in nodes
    }


def _parse(scope: Any, estimator: Any, inputs: list[Any], custom_parsers: Any = None) -> list[Any]:
    operator = scope.declare_local_operator(skl2onnx.get_model_alias(type(estimator)), estimator)
    operator.inputs = inputs
    operator.outputs.extend(outputs_of(estimator, scope, inputs))
    return operator.outputs


def _inputs(variables: list[Any], names: tuple[str, ...] | None, width: int) -> list[Input]:
    """A table's columns are found by name, and an array's by position."""
    by_name = {each.raw_name: each for each in variables if each.type.shape[1:] in ([1], [])}
    if names and by_name.keys() >= {*names}:
        variables = [by_name[name] for name in names]
    widths = [width] if len(variables) == 1 else [1] * len(variables)
    widths = [
        (each.type.shape[1:] or [1])[0] or w for each, w in zip(variables, widths, strict=True)
    ]
    if sum(widths) != width:
        raise InputError(f"The model takes {width} columns, but it is given {sum(widths)}.")
    columns = np.split(np.arange(width), np.cumsum(widths)[:-1])
    return [
        Input(each.full_name, own.tolist(), data_types.guess_proto_type(each.type))
        for each, own in zip(variables, columns, strict=True)
    ]


def _is_selector(estimator: Any) -> bool:
    return hasattr(estimator, "get_support")


def _chosen(selector: Any, variables: list[Any]) -> list[Any]:
    """Of a table, whose columns come one by one."""
    columns = getattr(selector, "feature_names_in_", None)
    inputs = _inputs(
        variables, columns if columns is None else tuple(columns), len(selector.support_)
    )
    by_name = {each.full_name: each for each in variables}
    return [by_name[name] for name, (at,), _ in inputs if selector.support_[at]]


def _selected(selector: Any, variables: list[Any]) -> list[tuple[str, Any]]:
    if len(variables) == 1:
        return [("selected", type(variables[0].type)([None, int(selector.support_.sum())]))]
    return [(each.raw_name, each.type) for each in _chosen(selector, variables)]


def _convert_selector(scope: Any, operator: Any, container: Any) -> None:
    selector, outputs = operator.raw_operator, [each.full_name for each in operator.outputs]
    if len(operator.inputs) > 1:
        for source, name in zip(_chosen(selector, operator.inputs), outputs, strict=True):
            container.add_node("Identity", source.full_name, name)
        return
    columns, name = np.flatnonzero(selector.support_), scope.get_unique_variable_name("columns")
    container.add_initializer(name, TensorProto.INT64, columns.shape, columns)
    container.add_node("Gather", [operator.inputs[0].full_name, name], outputs, axis=1)
