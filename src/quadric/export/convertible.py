"""The methods by which skl2onnx finds an estimator's converter, with nothing to register."""

from collections.abc import Callable
from functools import partial
from typing import Any


class Convertible:
    """skl2onnx calls these; nothing is imported until it does."""

    def onnx_parser(self) -> Callable[..., list[Any]]:
        from quadric.export.pipelines import outputs_of

        return partial(outputs_of, self)

    def onnx_shape_calculator(self) -> Callable[..., None]:
        from quadric.export.pipelines import set_shapes

        return set_shapes

    def onnx_converter(self) -> Callable[..., None]:
        from quadric.export.pipelines import convert

        return convert
